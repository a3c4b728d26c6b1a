//! Finding, trying and fetching models.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{Outcome, Remote, save};
use crate::cancel::CancelToken;
use crate::config::{ModelChoice, Overrides, Settings};
use crate::net::{self, Net, Reach, Url};
use crate::protocol::{Cause, Message, Origin};
use crate::provider::{self, ErrorKind, Listed, Model, Progress, Request};
use crate::tui::menu::Item;
use crate::tui::render::amount;

const SUGGESTED_PULL: &str = "qwen3-coder";
/// Ollama is silent while it checks a large download.
const PULL_PATIENCE: Duration = Duration::from_secs(600);
const MAX_PULL_LINE_BYTES: usize = 64 << 10;

pub async fn remote(job: Remote, settings: Settings, report: impl Fn(Outcome)) -> Outcome {
    let net = Net::new(&settings.env, Reach::of(&settings), Arc::new(drop));
    let outcome = match job {
        Remote::Connect => match Model::connect(&settings, &settings.model, &net).await {
            Ok(model) => Ok(Outcome::Connected(model.info())),
            Err(error) => {
                report(Outcome::Failure(error.to_string()));
                survey(&settings, &net).await
            }
        },
        Remote::Survey => survey(&settings, &net).await,
        Remote::Models(provider) => models(provider, &settings, &net).await,
        Remote::TryKey { provider, key } => match try_key(&provider, &key, &settings, &net).await {
            Ok(()) => Ok(Outcome::KeySaved(provider)),
            Err(error) => {
                report(Outcome::Failure(format!("The key was not saved: {error:#}")));
                Ok(Outcome::NeedsKey(provider))
            }
        },
        Remote::Pull(model) => {
            pull(&model, &settings, &net, report).await.map(|()| Outcome::Pulled(model))
        }
    };
    outcome.unwrap_or_else(|error| Outcome::Failure(format!("{error:#}")))
}

/// A base URL from a flag belongs to the provider that it was given with.
fn choice(provider: &str, settings: &Settings) -> ModelChoice {
    let api_base = settings
        .model
        .api_base
        .clone()
        .filter(|_| settings.model.provider.as_deref() == Some(provider));
    ModelChoice { provider: Some(provider.into()), api_base, ..ModelChoice::default() }
}

fn model_items(provider: &str, place: &str, models: Vec<Listed>) -> Vec<Item> {
    let item = |model: Listed| {
        let mut facts = vec![place.to_owned()];
        facts.extend(model.context_window.map(|tokens| format!("{} tokens", amount(tokens))));
        facts
            .extend(model.price.map(|price| format!("${} in, ${} out", price.input, price.output)));
        Item::run(
            model.id.as_str(),
            facts.join(" · "),
            format!("/provider {provider} {}", model.id),
        )
    };
    let mut items: Vec<_> =
        models.into_iter().filter(|model| !model.id.contains("embed")).map(item).collect();
    if provider == "ollama" {
        if items.is_empty() {
            let command = format!("/pull {SUGGESTED_PULL}");
            items.push(Item::run(
                format!("Pull {SUGGESTED_PULL}"),
                "Ollama has no model yet; a large download",
                command,
            ));
        }
        items.push(Item::insert("Pull another model", "any name that Ollama knows", "/pull "));
    }
    items
}

async fn survey(settings: &Settings, net: &Net) -> Result<Outcome> {
    let keys = provider::key_presence(settings)?;
    let (mut items, mut known) = (Vec::new(), Vec::new());
    for server in provider::probe_local(settings, net).await {
        if let Ok(models) = server.models {
            items.extend(model_items(
                &server.provider,
                &format!("{} on this machine", server.label),
                models,
            ));
        }
        known.push(server.provider);
    }
    let title = if items.is_empty() {
        "Choose a model (no local server has one)"
    } else {
        "Choose a model"
    };
    known.extend(keys.iter().map(|key| key.provider.clone()));
    let open = |id: &str, detail: &str| Item::run(id, detail, format!("/provider {id}"));
    let configured = settings
        .saved
        .providers
        .iter()
        .filter(|(id, entry)| entry.api_base.is_some() && !known.contains(id));
    items.extend(configured.map(|(id, _)| open(id, "in your config")));
    if !settings.local_only {
        items.extend(
            keys.iter()
                .filter(|key| key.source.is_some())
                .map(|key| open(&key.provider, "a key was found")),
        );
        let lacking = keys.iter().filter(|key| key.source.is_none());
        items.extend(lacking.map(|key| {
            Item::run(key.provider.as_str(), "paste a key", format!("/key {}", key.provider))
        }));
    }
    items.push(Item::run(
        "Look again",
        "after starting Ollama, LM Studio or llama.cpp",
        "/provider",
    ));
    Ok(Outcome::Menu { title: title.into(), items })
}

async fn models(provider: String, settings: &Settings, net: &Net) -> Result<Outcome> {
    let choice = choice(&provider, settings);
    let keys = provider::key_presence(settings)?;
    if choice.api_base.is_none()
        && keys.iter().any(|key| key.provider == provider && key.source.is_none())
    {
        return Ok(Outcome::NeedsKey(provider));
    }
    let server = provider::list_models(settings, &choice, net).await?;
    let mut models = server.models.with_context(|| {
        format!("No list of models; name one with `/provider {provider} MODEL`")
    })?;
    models.sort_by(|one, other| one.id.cmp(&other.id));
    let mut items = model_items(&provider, &server.label, models);
    items.push(Item::insert("Another model", "type its name", format!("/provider {provider} ")));
    Ok(Outcome::Menu { title: format!("Choose a model of {}", server.label), items })
}

/// Some providers list their models to anybody, so only a real request shows that a key works.
async fn try_key(provider: &str, key: &SecretString, settings: &Settings, net: &Net) -> Result<()> {
    let (keys, key) = (["providers", provider, "api_key"], json!(key.expose_secret()));
    let document = settings
        .document
        .with(&keys, &key)?
        .with(&["providers", provider, "max_retries"], &json!(0))?;
    let trial = Settings::of(document, settings.env.clone(), Overrides::default())?;
    let (messages, cancel) = ([Message::user(Origin::Prompt, "Say OK.")], CancelToken::new());
    let request = Request {
        system: "Answer in one word.",
        messages: &messages,
        max_tokens: Some(16),
        ..Request::default()
    };
    let answer = match Model::connect(&trial, &choice(provider, settings), net).await {
        Ok(model) => model.complete(request, &|_: Progress<'_>| {}, &cancel).await.map(drop),
        Err(error) => Err(error),
    };
    match answer {
        // These come only once the key has been accepted.
        Err(error) if !matches!(error.kind, ErrorKind::UnknownModel | ErrorKind::RateLimit) => {
            Err(error.into())
        }
        _ => Ok(save(&settings.data, &keys, &key)?),
    }
}

async fn pull(model: &str, settings: &Settings, net: &Net, report: impl Fn(Outcome)) -> Result<()> {
    let server = provider::list_models(settings, &choice("ollama", settings), net).await?;
    server.models?;
    let url = Url::parse(&server.url)?.join("/api/pull")?;
    let request = net::Request::post_json(url, json!({ "model": model }).to_string());
    let (mut response, mut pending) = (net.send(Cause::Provider, request).await?, Vec::new());
    loop {
        let chunk = tokio::time::timeout(PULL_PATIENCE, response.chunk()).await;
        let chunk = chunk.context("Ollama has gone silent; /pull again carries on")??;
        pending.extend_from_slice(chunk.as_deref().unwrap_or(b"\n".as_slice()));
        while let Some(end) = memchr::memchr(b'\n', &pending) {
            let line: Value = serde_json::from_slice(&pending[..end]).unwrap_or_default();
            pending.drain(..=end);
            let number = |key: &str| line[key].as_u64().unwrap_or(0);
            match (line["error"].as_str(), line["status"].as_str()) {
                (Some(error), _) => bail!("Ollama could not pull {model}: {error}"),
                (_, Some("success")) => return Ok(()),
                (_, Some(status)) => report(Outcome::Progress {
                    label: if number("total") > 0 {
                        format!("Pulling {model}")
                    } else {
                        format!("Pulling {model}: {status}")
                    },
                    done: number("completed"),
                    total: number("total"),
                }),
                _ => {}
            }
        }
        if chunk.is_none() || pending.len() > MAX_PULL_LINE_BYTES {
            bail!(
                "The pull of {model} ended early (HTTP {}); /pull again carries on",
                response.status.as_u16()
            );
        }
    }
}
