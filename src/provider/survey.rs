//! Settles which model is meant and what it can do, in as few round trips as its server allows.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::catalog::{Catalog, Listed, Software, same_model};
use super::endpoint::Endpoint;
use super::error::{ErrorKind, ProviderError};
use super::fault::{Cause, Fault};
use super::table::{Hosting, Quirk};
use crate::config::Wire;
use crate::net::Net;

const PATIENCE: Duration = Duration::from_secs(10);
/// How long llama.cpp may take to load its model.
const LOADING_PATIENCE: Duration = Duration::from_secs(300);
const LOADING_POLL: Duration = Duration::from_millis(250);

/// Switches the endpoint to Ollama's own wire if that is what the server turns out to be: its
/// compatible route cannot set the window, and truncates in silence.
pub(super) async fn survey(
    endpoint: &mut Endpoint,
    named: Option<&str>,
    net: &Net,
) -> Result<Listed, ProviderError> {
    let vendor = endpoint.row.hosting == Hosting::Vendor;
    // 2.x saved Ollama's default model by itself, so that is a preference and not a choice.
    let saved = endpoint.entry.model.as_deref().filter(|name| Some(*name) != endpoint.row.model);
    let wanted = named.or(saved).or(endpoint.row.model.filter(|_| vendor));
    let unlisted = |id: &str| Listed { id: id.to_owned(), ..Listed::default() };
    let error = |fault| ProviderError::of(&fault, endpoint, wanted.unwrap_or_default());
    let catalog = Catalog { endpoint, net, patience: PATIENCE };

    if endpoint.wire == Wire::Ollama {
        return match wanted {
            Some(name) => catalog.ollama(name).await.map_err(error),
            None => pick(catalog.list_in_full().await.map_err(error)?, endpoint),
        };
    }
    if let Some(name) =
        wanted.filter(|_| endpoint.is_at_vendor() && !endpoint.has(Quirk::ListsLimits))
    {
        return Ok(unlisted(name));
    }
    let model = match (list_once_loaded(catalog).await, wanted) {
        (Ok(models), None) => pick(models, endpoint)?,
        (Err(fault), None) => return Err(error(fault).advising("Name a model with --model.")),
        (Ok(models), Some(name)) => {
            // llama.cpp serves its one model under any name.
            let sole = models.first().filter(|only| {
                models.len() == 1 && only.detail.software == Some(Software::LlamaCpp)
            });
            let found = models.iter().find(|model| same_model(&model.id, name)).or(sole);
            Listed { id: name.to_owned(), ..found.cloned().unwrap_or_default() }
        }
        (Err(fault), Some(_))
            if fault.cause == Cause::Forbidden
                || fault.cause == Cause::NoConnection && endpoint.is_self_hosted() =>
        {
            return Err(error(fault));
        }
        // Many servers have no list. If anything else is wrong, the first request says so.
        (Err(_), Some(name)) => unlisted(name),
    };
    match model.detail.software {
        Some(Software::LlamaCpp) => {
            return Ok(catalog.llama_cpp(model.clone()).await.unwrap_or(model));
        }
        None if model.context_window.is_none() && !vendor => {}
        _ => return Ok(model),
    }
    if !endpoint.is_self_hosted() && endpoint.base.scheme() == "https" {
        return Ok(model);
    }
    let (ollama, lm_studio, llama_cpp) = tokio::join!(
        catalog.ollama(&model.id),
        catalog.lm_studio(),
        catalog.llama_cpp(model.clone())
    );
    if let (Ok(described), None) = (ollama, endpoint.entry.wire) {
        endpoint.wire = Wire::Ollama;
        return Ok(described);
    }
    let lm_studio = lm_studio.into_iter().flatten().find(|known| known.id == model.id);
    Ok(lm_studio.or(llama_cpp).unwrap_or(model))
}

async fn list_once_loaded(catalog: Catalog<'_>) -> Result<Vec<Listed>, Fault> {
    let deadline = Instant::now() + LOADING_PATIENCE;
    loop {
        match catalog.list().await {
            Err(fault) if fault.is_loading() && Instant::now() < deadline => {
                sleep(LOADING_POLL).await;
            }
            listing => return listing,
        }
    }
}

/// The best of a server's models when none is named: the provider's default, then one with tools,
/// then one in memory, then the first listed. Never one that is relayed elsewhere.
fn pick(models: Vec<Listed>, endpoint: &Endpoint) -> Result<Listed, ProviderError> {
    let usable = models.into_iter().filter(|m| !m.detail.cannot_chat && !m.detail.relayed);
    let best = usable.min_by_key(|model| {
        let default = endpoint.row.model.is_some_and(|name| same_model(name, &model.id));
        let unloaded = model.detail.loaded != Some(true);
        // LM Studio tells the window of a loaded model alone, and its user loads the one to use.
        let unknown = unloaded && model.detail.software == Some(Software::LmStudio);
        (!default, unknown, model.tools == Some(false), unloaded)
    });
    best.ok_or_else(|| {
        let advice = match endpoint.wire {
            Wire::Ollama => "Get one, for example with `ollama pull qwen3-coder`.",
            _ => "Load one there, or name it with --model.",
        };
        let what = format!("{} has no model to use", endpoint.name());
        ProviderError::new(ErrorKind::UnknownModel, what, advice)
    })
}
