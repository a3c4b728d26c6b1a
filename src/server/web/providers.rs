//! Setting up a provider. A key goes in here and never comes out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::hub::Hub;
use crate::cancel::CancelToken;
use crate::config::jsonc::Document;
use crate::config::{ConfigError, ModelChoice, Overrides, Settings};
use crate::net::{Net, Reach, Url};
use crate::protocol::{Message, ModelInfo, Origin};
use crate::provider::{self, KeySource, Known, Listed, Model, Progress, ProviderError, Request};
use crate::server::http::{Call, Done, Failure, Result, blocking};

/// Less than a connection may stay silent.
const PATIENCE: Duration = Duration::from_secs(100);

#[derive(Serialize, JsonSchema)]
pub struct Provider {
    id: String,
    label: String,
    /// A server that the user runs.
    local: bool,
    needs_key: bool,
    #[schemars(with = "Option<String>")]
    key_source: Option<KeySource>,
    key_variable: Option<String>,
    /// As saved, less a user name, password and query, which may be secret.
    api_base: Option<String>,
    default_api_base: Option<&'static str>,
    model: Option<String>,
    default_model: Option<&'static str>,
    capabilities: [&'static str; 3],
    active: bool,
    /// It has a key, or needs none.
    configured: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct ProviderList {
    providers: Vec<Provider>,
}

pub fn active(settings: &Settings) -> Option<&str> {
    settings.model.provider.as_deref().or(settings.saved.active_provider.as_deref())
}

fn parse(base: &str) -> Option<Url> {
    let scheme = if base.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{base}")).ok()?;
    (["http", "https"].contains(&url.scheme()) && url.has_host()).then_some(url)
}

fn shown(base: &str) -> Option<String> {
    let url = parse(base)?;
    let is_bare = !base.contains(['@', '?']);
    Some(if is_bare { base.into() } else { url.origin().ascii_serialization() + url.path() })
}

pub fn all(settings: &Settings) -> Result<Vec<Provider>> {
    let keys = provider::key_presence(settings)?;
    let describe = |known: Known| {
        let key = keys.iter().find(|key| key.provider == known.id);
        let key_source = key.and_then(|key| key.source);
        Provider {
            label: known.label,
            local: known.is_own_server,
            needs_key: known.is_vendor,
            key_source,
            key_variable: key.and_then(|key| key.variable.clone()),
            api_base: known.entry.api_base.as_deref().and_then(shown),
            default_api_base: known.default_base,
            model: known.entry.model,
            default_model: known.default_model,
            capabilities: ["chat", "streaming", "tool_calling"],
            active: active(settings) == Some(known.id.as_str()),
            configured: key_source.is_some() || !known.is_vendor,
            id: known.id,
        }
    };
    Ok(provider::known_providers(settings)?.into_iter().map(describe).collect())
}

pub fn list(hub: &Hub, _: Call) -> Result<Json<ProviderList>> {
    Ok(Json(ProviderList { providers: all(&hub.settings()?)? }))
}

fn net(settings: &Settings) -> Net {
    Net::new(&settings.env, Reach::of(settings), Arc::new(drop))
}

/// The value, or why there is none.
async fn attempt<T>(
    work: impl Future<Output = Result<T, ProviderError>>,
) -> (Option<T>, Option<String>) {
    match tokio::time::timeout(PATIENCE, work).await {
        Ok(Ok(value)) => (Some(value), None),
        Ok(Err(error)) => (None, Some(error.to_string())),
        Err(_) => {
            let seconds = PATIENCE.as_secs();
            (None, Some(format!("No answer in {seconds} s. If a model is loading, try again.")))
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ModelInUse {
    model: Option<ModelInfo>,
    error: Option<String>,
}

pub async fn model(hub: Arc<Hub>, _: Call) -> Result<Json<ModelInUse>> {
    let (model, error) = match blocking(move || hub.settings()).await {
        Ok(settings) => attempt(Model::connect(&settings, &settings.model, &net(&settings))).await,
        Err(failure) => (None, Some(failure.error)),
    };
    Ok(Json(ModelInUse { model: model.map(|model| model.info()), error }))
}

#[derive(Serialize, JsonSchema)]
pub struct LocalServers {
    servers: Vec<LocalServer>,
}

#[derive(Serialize, JsonSchema)]
struct LocalServer {
    provider: String,
    label: String,
    url: String,
    #[schemars(with = "Vec<Map<String, Value>>")]
    models: Vec<Listed>,
}

pub async fn local(hub: Arc<Hub>, _: Call) -> Result<Json<LocalServers>> {
    let settings = blocking(move || hub.settings()).await?;
    let found = provider::probe_local(&settings, &net(&settings)).await;
    let answering = |provider::LocalServer { provider, label, url, models }| {
        Some(LocalServer { provider, label, url, models: models.ok()? })
    };
    Ok(Json(LocalServers { servers: found.into_iter().filter_map(answering).collect() }))
}

/// What is left out stays as it is.
#[derive(Deserialize, JsonSchema)]
pub struct ProviderChange {
    /// A new id, with `api_base`, defines a provider.
    provider_id: String,
    /// Empty unsets it.
    model: Option<String>,
    /// Empty unsets it. On another host, the saved key and headers are dropped.
    api_base: Option<String>,
    /// Empty keeps the saved one.
    api_key: Option<String>,
    #[serde(default)]
    remove_key: bool,
    temperature: Option<f64>,
    max_tokens: Option<u64>,
}

impl ProviderChange {
    fn id(&self) -> String {
        self.provider_id.trim().to_lowercase()
    }

    fn key(&self) -> Option<&str> {
        self.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty())
    }

    /// The entry's keys that change, and whether the provider moves to another host.
    fn values(&self, settings: &Settings) -> Result<(Vec<(&'static str, Value)>, bool)> {
        let id = self.id();
        let known = provider::known_providers(settings)?.into_iter().find(|known| known.id == id);
        let saved = known.as_ref().and_then(|known| known.entry.api_base.as_deref());
        let usual = known.as_ref().and_then(|known| known.default_base);
        // The page sends back what it was shown, which must not strip the saved address.
        let base = self.api_base.as_deref().map(str::trim);
        let base = base.filter(|base| saved.and_then(shown).as_deref() != Some(*base));
        let is_id = (1..=64).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if known.is_none() && (!is_id || base.is_none_or(str::is_empty)) {
            return Err(Failure::bad(
                "there is no such provider. To define one, give an id of letters, digits, _ or -, and api_base.",
            ));
        }
        if base.is_some_and(|base| !base.is_empty() && parse(base).is_none()) {
            return Err(Failure::bad("api_base: expected an http or https address."));
        }
        if self.key().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Failure::bad("api_key holds a character that no key has. Paste it again."));
        }
        if self.temperature.is_some_and(|value| !(0.0..=2.0).contains(&value)) {
            return Err(Failure::bad("temperature: expected a number from 0 to 2."));
        }
        let origin = |base: Option<&str>| {
            parse(base.filter(|base| !base.is_empty()).or(usual)?).map(|url| url.origin())
        };
        let moves = base.is_some() && origin(saved).is_some_and(|old| Some(old) != origin(base));
        let text = |text: &str| json!(Some(text.trim()).filter(|text| !text.is_empty()));
        let dropped: &[&'static str] = match (moves, self.remove_key) {
            (true, _) => &["api_key", "api_key_command", "headers"],
            (false, true) => &["api_key"],
            (false, false) => &[],
        };
        let given = [
            ("api_base", base.map(text)),
            ("api_key", self.key().map(text)),
            ("model", self.model.as_deref().map(text)),
            ("temperature", self.temperature.map(Value::from)),
            ("max_tokens", self.max_tokens.map(Value::from)),
        ];
        let given = given.into_iter().filter_map(|(key, value)| Some((key, value?)));
        Ok((dropped.iter().map(|key| (*key, Value::Null)).chain(given).collect(), moves))
    }

    fn apply(&self, document: Document, values: &[(&str, Value)]) -> Result<Document, ConfigError> {
        let id = self.id();
        let set = |document: Document, (key, value): &(&str, Value)| {
            document.with(&["providers", &id, *key], value)
        };
        values.iter().try_fold(document, set)
    }

    /// The settings as they would be after this change, and the model that it means. Blocks.
    fn trial(&self, hub: &Hub) -> Result<(Settings, ModelChoice)> {
        let settings = hub.settings()?;
        let (mut values, moves) = self.values(&settings)?;
        values.push(("max_retries", 0.into()));
        // Neither does a key from the environment go to an address that is only being tried.
        let withheld = if moves { provider::key_variables(&settings) } else { Vec::new() };
        let env =
            settings.env.iter().filter(|(name, _)| !withheld.iter().any(|key| **name == **key));
        let document = self.apply(settings.document.clone(), &values)?;
        let trial = Settings::of(document, env.collect(), Overrides::default())?;
        let model = self.model.clone().filter(|name| !name.trim().is_empty());
        Ok((trial, ModelChoice { provider: Some(self.id()), model, ..ModelChoice::default() }))
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ModelList {
    ok: bool,
    #[schemars(with = "Vec<Map<String, Value>>")]
    models: Vec<Listed>,
    error: Option<String>,
}

pub async fn models(hub: Arc<Hub>, call: Call<ProviderChange>) -> Result<Json<ModelList>> {
    let (settings, choice) = blocking(move || call.input.trial(&hub)).await?;
    let net = net(&settings);
    let listing = async { provider::list_models(&settings, &choice, &net).await?.models };
    let (models, error) = attempt(listing).await;
    let mut models: Vec<Listed> = models.unwrap_or_default();
    models.sort_by(|one, other| one.id.cmp(&other.id));
    Ok(Json(ModelList { ok: error.is_none(), models, error }))
}

#[derive(Serialize, JsonSchema)]
pub struct Tested {
    ok: bool,
    model: Option<ModelInfo>,
    elapsed_ms: u64,
    error: Option<String>,
}

/// Some providers list their models to anybody, so only a real request shows that a key works.
pub async fn test(hub: Arc<Hub>, call: Call<ProviderChange>) -> Result<Json<Tested>> {
    let (settings, choice) = blocking(move || call.input.trial(&hub)).await?;
    let (net, start) = (net(&settings), Instant::now());
    let (model, error) = attempt(async {
        let model = Model::connect(&settings, &choice, &net).await?;
        let request = Request {
            system: "Answer in one word.",
            messages: &[Message::user(Origin::Prompt, "Say OK.")],
            max_tokens: Some(16),
            ..Request::default()
        };
        model.complete(request, &|_: Progress<'_>| {}, &CancelToken::new()).await?;
        Ok(model.info())
    })
    .await;
    let elapsed_ms = start.elapsed().as_millis() as u64;
    Ok(Json(Tested { ok: error.is_none(), model, elapsed_ms, error }))
}

pub fn configure(hub: &Hub, call: Call<ProviderChange>) -> Result<Json<Done>> {
    let (change, settings) = (call.input, hub.settings()?);
    let (values, _) = change.values(&settings)?;
    hub.save(|document| change.apply(document, &values))?;
    if active(&settings) == Some(change.id().as_str()) {
        let is_set =
            |key: &str| values.iter().any(|(known, value)| *known == key && !value.is_null());
        hub.change_flags(|flags| {
            flags.model.model.take_if(|_| is_set("model"));
            flags.model.api_base.take_if(|_| is_set("api_base"));
        });
        hub.forget_models();
    }
    Done::plain()
}

#[derive(Deserialize, JsonSchema)]
pub struct ProviderChoice {
    provider_id: String,
}

pub fn activate(hub: &Hub, call: Call<ProviderChoice>) -> Result<Json<Done>> {
    let (id, settings) = (call.input.provider_id.trim().to_lowercase(), hub.settings()?);
    let ids: Vec<_> =
        provider::known_providers(&settings)?.into_iter().map(|known| known.id).collect();
    if !ids.contains(&id) {
        return Err(Failure::bad(format!(
            "there is no such provider. Use one of {}.",
            ids.join(", ")
        )));
    }
    hub.save(|document| document.with(&["active_provider"], &json!(id)))?;
    if settings.model != ModelChoice::default() && settings.model.provider.as_ref() != Some(&id) {
        hub.change_flags(|flags| {
            flags.model = ModelChoice { provider: Some(id), ..ModelChoice::default() }
        });
    }
    hub.forget_models();
    Done::plain()
}
