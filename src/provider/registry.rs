//! The providers that exist: the table's, and those that the user has defined.

use std::collections::BTreeMap;

use super::endpoint::{Endpoint, parse_base};
use super::error::{ErrorKind, ProviderError};
use super::parse_choice;
use super::table::{Hosting, ROWS, Row, USER_DEFINED};
use crate::config::{ProviderEntry, Settings, read_providers_yaml};
use crate::text::clip;

const OLLAMA_PORT: u16 = 11434;

/// Every provider's row and entry: the built-in ones in their order, then the user's own.
pub(super) struct Registry(pub Vec<(String, Row, ProviderEntry)>);

impl Registry {
    pub fn load(settings: &Settings) -> Result<Self, ProviderError> {
        Ok(Self::with(settings, read_providers_yaml(&settings.data)?))
    }

    pub fn with(settings: &Settings, mut entries: BTreeMap<String, ProviderEntry>) -> Self {
        for (id, entry) in &settings.saved.providers {
            let (old, new) = (entries.remove(id).unwrap_or_default(), entry.clone());
            let merged = ProviderEntry {
                label: new.label.or(old.label),
                model: new.model.or(old.model),
                api_base: new.api_base.or(old.api_base),
                api_key_env: new.api_key_env.or(old.api_key_env),
                context_window: new.context_window.or(old.context_window),
                ..new
            };
            entries.insert(id.clone(), merged);
        }
        let mut all: Vec<_> = ROWS
            .iter()
            .map(|row| (row.id.to_owned(), *row, entries.remove(row.id).unwrap_or_default()))
            .collect();
        all.extend(entries.into_iter().map(|(id, entry)| (id, USER_DEFINED, entry)));
        Self(all)
    }

    fn ids(&self) -> String {
        self.0.iter().map(|(id, ..)| id.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// The provider at its saved base, without credentials so far.
    pub fn endpoint(&self, settings: &Settings, id: &str) -> Result<Endpoint, ProviderError> {
        let id = id.trim().to_lowercase();
        let Some((_, row, entry)) = self.0.iter().find(|(known, ..)| *known == id) else {
            return Err(ProviderError::new(
                ErrorKind::Setup,
                format!("there is no provider {:?}", clip(&id, 60)),
                format!("Use one of {}, or define it in the config.", self.ids()),
            ));
        };
        // 2.x wrote the default base into the config by itself.
        let saved = entry.api_base.as_deref();
        let saved = saved.filter(|base| base.trim_end_matches("/v1") != row.base || id != "ollama");
        let base = match (saved, settings.env.get("OLLAMA_HOST").filter(|_| id == "ollama")) {
            (Some(saved), _) => parse_base(saved, None, &format!("providers.{id}.api_base"))?,
            (None, Some(host)) => parse_base(host, Some(OLLAMA_PORT), "OLLAMA_HOST")?,
            (None, None) if row.base.is_empty() => {
                let advice = format!("Set providers.{id}.api_base in the config.");
                return Err(ProviderError::new(
                    ErrorKind::Setup,
                    format!("{id} has no address"),
                    advice,
                ));
            }
            (None, None) => parse_base(row.base, None, "the built-in base")?,
        };
        Ok(Endpoint::new(id, *row, entry.clone(), base))
    }
}

/// Checks that each provider named in the config exists, and that each saved base is an address.
/// A provider of the user's may still lack its base, as `config set` adds one key at a time.
pub fn check_settings(settings: &Settings) -> Result<(), ProviderError> {
    let (registry, saved) = (Registry::load(settings)?, &settings.saved);
    let named = (saved.active_provider.iter().map(|id| ("active_provider", id.clone())))
        .chain(saved.fallback_models.iter().map(|text| ("fallback_models", provider_of(text))))
        .chain(saved.guardian_model.iter().map(|text| ("guardian_model", provider_of(text))));
    for (key, id) in named {
        if !registry.0.iter().any(|(known, ..)| *known == id) {
            let cause =
                format!("there is no provider {:?}; there are {}", clip(&id, 60), registry.ids());
            return Err(settings.document.fault(&[key], cause).into());
        }
    }
    for (id, entry) in &saved.providers {
        if entry.api_base.as_deref().is_some_and(|base| parse_base(base, None, "").is_err()) {
            let cause = "expected an http or https address";
            return Err(settings.document.fault(&["providers", id, "api_base"], cause).into());
        }
    }
    Ok(())
}

fn provider_of(choice: &str) -> String {
    parse_choice(choice).provider.unwrap_or_default()
}

/// A provider that can be chosen.
pub struct Known {
    pub id: String,
    pub label: String,
    pub is_own_server: bool,
    pub is_vendor: bool,
    pub default_base: Option<&'static str>,
    pub default_model: Option<&'static str>,
    pub entry: ProviderEntry,
}

pub fn known_providers(settings: &Settings) -> Result<Vec<Known>, ProviderError> {
    let known = |(id, row, entry): (String, Row, ProviderEntry)| Known {
        label: entry.label.clone().unwrap_or_else(|| {
            if row.hosting == Hosting::Unknown { id.clone() } else { row.label.into() }
        }),
        is_own_server: row.hosting == Hosting::Own,
        is_vendor: row.hosting == Hosting::Vendor,
        default_base: Some(row.base).filter(|base| !base.is_empty()),
        default_model: row.model,
        id,
        entry,
    };
    Ok(Registry::load(settings)?.0.into_iter().map(known).collect())
}
