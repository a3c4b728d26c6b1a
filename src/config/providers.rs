//! The `providers` section of the config file.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

/// What the user has set for one provider. 2.x writes an entry for every provider, so having one
/// does not mean that the provider is in use.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ProviderEntry {
    pub model: Option<String>,
    #[serde(deserialize_with = "secret")]
    pub api_key: Option<SecretString>,
    pub api_base: Option<String>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
    pub top_p: Option<f64>,
    pub reasoning_effort: Option<String>,
    pub context_window: Option<u64>,
}

impl ProviderEntry {
    /// Drops blank values, and those that 2.x wrote into every config by itself.
    pub(super) fn without_placeholders(mut self) -> Self {
        for text in [&mut self.model, &mut self.api_base, &mut self.reasoning_effort] {
            *text = text.take().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        }
        self.api_key.take_if(|key| key.expose_secret().is_empty());
        self.temperature.take_if(|value| *value == 0.2);
        self.max_tokens.take_if(|value| *value == 4096);
        self
    }
}

fn secret<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<SecretString>, D::Error> {
    // The usual type error would quote the value.
    let text =
        String::deserialize(from).map_err(|_| serde::de::Error::custom("expected a string"))?;
    Ok(Some(text.trim().into()))
}
