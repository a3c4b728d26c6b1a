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

/// Also corrects the endpoint's wire, unless the user chose it. An Ollama gets its own, since its
/// compatible route cannot set the window and truncates in silence. A server saved as `ollama` that
/// is none gets Chat Completions, as it did in 2.x.
pub(super) async fn survey(
    endpoint: &mut Endpoint,
    named: Option<&str>,
    net: &Net,
) -> Result<Listed, ProviderError> {
    // 2.x saved Ollama's default model by itself, so that is a preference and not a choice.
    let saved = endpoint.entry.model.as_deref().filter(|name| Some(*name) != endpoint.row.model);
    let default = endpoint.row.model.filter(|_| endpoint.row.hosting == Hosting::Vendor);
    let wanted = named.or(saved).or(default).map(str::to_owned);
    let wanted = wanted.as_deref();
    let may_switch = endpoint.entry.wire.is_none();

    if endpoint.wire == Wire::Ollama {
        let catalog = Catalog { endpoint, net, patience: PATIENCE };
        let answer = match wanted {
            Some(name) => catalog.ollama(name).await.map(Ok),
            None => catalog.list_in_full().await.map(|models| pick(models, endpoint)),
        };
        match answer {
            Ok(model) => return model,
            Err(fault) if may_switch && is_no_ollama(&fault, catalog).await => {}
            Err(fault) => return Err(ProviderError::of(&fault, endpoint, wanted.unwrap_or(""))),
        }
        endpoint.wire = Wire::Chat;
    }

    let catalog = Catalog { endpoint, net, patience: PATIENCE };
    let model = find_in_list(catalog, wanted).await?;
    if model.detail.software == Some(Software::LlamaCpp) {
        return Ok(catalog.llama_cpp(model.clone()).await.unwrap_or(model));
    }
    let is_described = model.context_window.is_some() || model.detail.software.is_some();
    let may_be_own = endpoint.is_self_hosted() || endpoint.base.scheme() == "http";
    if is_described || !may_be_own || endpoint.wire != Wire::Chat {
        return Ok(model);
    }
    let (ollama, lm_studio, llama_cpp) = tokio::join!(
        catalog.ollama(&model.id),
        catalog.lm_studio(),
        catalog.llama_cpp(model.clone())
    );
    if let Some(described) = ollama.ok().filter(|_| may_switch) {
        endpoint.wire = Wire::Ollama;
        return Ok(described);
    }
    let lm_studio = lm_studio.into_iter().flatten().find(|known| known.id == model.id);
    Ok(lm_studio.or(llama_cpp).unwrap_or(model))
}

/// Ollama answers 404 for a model that it lacks, but always has its list.
async fn is_no_ollama(fault: &Fault, catalog: Catalog<'_>) -> bool {
    let no_route = |fault: &Fault| matches!(fault.status, Some(404 | 405 | 501));
    no_route(fault) && catalog.list().await.is_err_and(|fault| no_route(&fault))
}

async fn find_in_list(catalog: Catalog<'_>, wanted: Option<&str>) -> Result<Listed, ProviderError> {
    let endpoint = catalog.endpoint;
    let error = |fault| ProviderError::of(&fault, endpoint, wanted.unwrap_or_default());
    let Some(name) = wanted else {
        let models = list_once_loaded(catalog).await.map_err(|fault| {
            ProviderError::of_listing(fault, endpoint).advising("Name a model with --model.")
        });
        return pick(models?, endpoint);
    };
    let models = if endpoint.is_at_vendor() && !endpoint.has(Quirk::ListsLimits) {
        Vec::new()
    } else {
        match list_once_loaded(catalog).await {
            Ok(models) => models,
            Err(fault) if fault.cause == Cause::Forbidden => return Err(error(fault)),
            Err(fault) if fault.cause == Cause::NoConnection && endpoint.is_self_hosted() => {
                return Err(error(fault));
            }
            // Many servers have no list. If anything else is wrong, the first request says so.
            Err(_) => Vec::new(),
        }
    };
    // llama.cpp serves its one model under any name.
    let is_sole = |m: &&Listed| models.len() == 1 && m.detail.software == Some(Software::LlamaCpp);
    let found = models.iter().find(|model| same_model(&model.id, name) || is_sole(model));
    Ok(Listed { id: name.to_owned(), ..found.cloned().unwrap_or_default() })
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
