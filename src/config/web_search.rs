//! The `web_search` section of the config file.

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSearchSection {
    /// With a `url` alone it is SearXNG.
    pub provider: Option<SearchProvider>,
    pub url: Option<String>,
    /// Brave's.
    #[serde(deserialize_with = "super::providers::secret")]
    pub api_key: Option<SecretString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum SearchProvider {
    Searxng,
    Brave,
}

impl TryFrom<String> for SearchProvider {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.trim().to_lowercase().as_str() {
            "searxng" => Ok(Self::Searxng),
            "brave" => Ok(Self::Brave),
            _ => Err("expected searxng or brave"),
        }
    }
}
