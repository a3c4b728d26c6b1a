//! One model of one provider, and what is known of it.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use secrecy::SecretString;

use super::discover::{Found, locate};
use super::encode::Limits;
use super::endpoint::Endpoint;
use super::error::{ErrorKind, ProviderError};
use super::fault::Feature;
use super::listing::{Listed, Software, Thinking};
use super::survey::survey;
use super::table::{Hosting, Quirk};
use super::workarounds::Concession;
use crate::config::{Environment, ModelChoice, Price, Settings, Wire};
use crate::net::Net;
use crate::net::breaker::{Breaker, Config};
use crate::protocol::{ModelInfo, ToolSet};
use crate::text::harmless_line;

/// Assumed when neither the server nor the catalogue states a window. An overflow error corrects them.
const VENDOR_WINDOW: u64 = 128_000;
const OTHER_WINDOW: u64 = 32_768;
/// What LM Studio loads a model with by default. It may truncate in silence, so this errs low.
const LM_STUDIO_WINDOW: u64 = 4096;
const MAX_REPLY_RESERVE: u64 = 16_384;

pub struct Model {
    pub(super) endpoint: Endpoint,
    pub(super) listed: Listed,
    pub(super) net: Net,
    pub(super) breaker: Breaker,
    /// What Ollama is asked for. It loads the model again when that changes.
    pub(super) loaded_window: AtomicU64,
    /// Whether the user has chosen the window.
    pub(super) is_window_set: bool,
    /// Shrinks when an overflow error states a smaller one.
    pub(super) window: AtomicU64,
    pub(super) price: Option<Price>,
    /// The estimated tokens of the largest request that was answered.
    pub(super) largest_answered: AtomicU64,
    /// What the latest request did without, on a guess.
    pub(super) guessed: Mutex<Option<Concession>>,
    env: Environment,
    /// `endpoint` with the latest key.
    keyed: Mutex<Arc<Endpoint>>,
    limits: Mutex<Limits>,
    notices: Vec<String>,
}

impl Model {
    /// Drop the future to cancel it.
    pub async fn connect(
        settings: &Settings,
        choice: &ModelChoice,
        net: &Net,
    ) -> Result<Self, ProviderError> {
        let Found { mut endpoint, reason } = locate(settings, choice, net).await?;
        endpoint.authorise(settings).await?;
        let named = choice.model.as_deref().map(str::trim).filter(|name| !name.is_empty());
        let (mut listed, picked) = survey(&mut endpoint, named, net).await?;
        let name = harmless_line(&listed.id).into_owned();
        if listed.detail.relayed && settings.local_only {
            let what = format!("{} relays {name} to a service elsewhere", endpoint.name());
            let advice = "Pick a model that runs on this machine, or turn off local_only.";
            return Err(ProviderError::new(ErrorKind::Setup, what, advice));
        }
        let mut notices = Vec::new();
        let reason = [reason, picked].into_iter().flatten().reduce(|a, b| format!("{a}; {b}"));
        notices.extend(reason.map(|why| format!("Using {name} on {}: {why}.", endpoint.name())));
        let window = settle_window(&endpoint, &listed, choice, &mut notices);
        let limits = known_limits(&endpoint, &listed);
        // A vendor's id on loopback is a proxy to that vendor, and no less costly.
        let free = !listed.detail.relayed
            && match endpoint.row.hosting {
                Hosting::Vendor => false,
                _ => endpoint.is_local() || endpoint.wire == Wire::Ollama && endpoint.key.is_none(),
            };
        let set_price = endpoint.entry.prices.get(&listed.id).copied();
        listed.detail.long_price.take_if(|_| set_price.is_some());
        Ok(Self {
            largest_answered: 0.into(),
            guessed: Mutex::default(),
            env: settings.env.clone(),
            keyed: Arc::new(endpoint.clone()).into(),
            breaker: Breaker::new(
                format!("{}/{name}", endpoint.id),
                Config::default(),
                Arc::new(Instant::now),
            ),
            price: set_price.or(listed.price).or(free.then(Price::default)),
            is_window_set: choice.context_window.or(endpoint.entry.context_window).is_some(),
            endpoint,
            listed,
            net: net.clone(),
            loaded_window: window.into(),
            window: window.into(),
            limits: limits.into(),
            notices,
        })
    }

    pub fn info(&self) -> ModelInfo {
        ModelInfo {
            provider: self.endpoint.id.clone(),
            model: self.listed.id.clone(),
            local: self.endpoint.is_local() && !self.listed.detail.relayed,
            context_window: self.window.load(Ordering::Relaxed),
        }
    }

    /// What was picked or assumed, to be shown once.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    pub fn is_small(&self) -> bool {
        self.listed.is_small(&self.endpoint)
    }

    /// Whether its server is known to go on with a document, with no chat template around it.
    pub fn continues_text(&self) -> bool {
        let detail = &self.listed.detail;
        !detail.relayed
            && match self.endpoint.wire {
                Wire::Ollama => true,
                Wire::Chat => detail.software.is_some(),
                Wire::Anthropic | Wire::Responses => false,
            }
    }

    pub fn takes_images(&self) -> bool {
        self.limits().allows(Feature::Images)
    }

    pub fn has_native_tools(&self) -> bool {
        self.limits().allows(Feature::NativeTools)
    }

    /// Whether its server is known to pass it the bare prompt.
    pub fn lacks_template(&self) -> bool {
        self.listed.detail.lacks_template
    }

    pub fn price_known(&self) -> bool {
        self.price.is_some() || self.endpoint.has(Quirk::ReportsCost)
    }

    /// In dollars, for a prompt of which nothing is cached.
    pub fn cost_to_read(&self, tokens: u64) -> f64 {
        self.price.map_or(0.0, |price| price.input * tokens as f64 / 1e6)
    }

    pub fn default_tools(&self) -> ToolSet {
        if self.endpoint.row.hosting == Hosting::Own { ToolSet::Core } else { ToolSet::Full }
    }

    /// Tokens of the window to keep free for the reply.
    pub fn reply_reserve(&self) -> u64 {
        let wish = self.endpoint.entry.max_tokens.unwrap_or(MAX_REPLY_RESERVE);
        wish.min(self.window.load(Ordering::Relaxed) / 4)
    }

    /// The key in use, which `known_keys` lacks if a command printed it.
    pub fn secrets(&self) -> Vec<SecretString> {
        self.keyed().key.iter().cloned().collect()
    }

    pub(super) fn keyed(&self) -> Arc<Endpoint> {
        self.keyed.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns whether there is now another key than that of `refused`.
    pub(super) async fn renew_key(&self, refused: &Endpoint) -> bool {
        let Some(renewed) = refused.with_new_key(&self.env).await else { return false };
        *self.keyed.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(renewed);
        true
    }

    pub(super) fn limits(&self) -> MutexGuard<'_, Limits> {
        self.limits.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}

fn settle_window(
    endpoint: &Endpoint,
    listed: &Listed,
    choice: &ModelChoice,
    notices: &mut Vec<String>,
) -> u64 {
    let name = harmless_line(&listed.id);
    let Some(set) = choice.context_window.or(endpoint.entry.context_window).map(u64::from) else {
        if let Some(stated) = listed.context_window {
            return stated;
        }
        let (assumed, why) = match listed.detail.software {
            Some(Software::LmStudio) => (LM_STUDIO_WINDOW, "is not loaded yet"),
            _ if endpoint.row.hosting == Hosting::Vendor => {
                (VENDOR_WINDOW, "is not in the catalogue")
            }
            _ => (OTHER_WINDOW, "has no stated context window"),
        };
        notices.push(format!(
            "{name} {why}, so {assumed} tokens are assumed. Set the real window with --context-window."
        ));
        return assumed;
    };
    // These two would truncate in silence beyond their limit. Others answer with an error.
    let most = match listed.detail.software {
        _ if endpoint.wire == Wire::Ollama => listed.detail.longest,
        Some(Software::LmStudio) => listed.context_window.or(listed.detail.longest),
        _ => None,
    };
    let window = set.min(most.unwrap_or(set));
    if window < set {
        notices.push(format!("{name} cannot take {set} tokens here, so its window is {window}."));
    }
    window
}

fn known_limits(endpoint: &Endpoint, listed: &Listed) -> Limits {
    let entry = &endpoint.entry;
    let features = [
        (Feature::NativeTools, entry.native_tools.or(listed.tools).unwrap_or(true)),
        (Feature::Images, entry.vision.or(listed.vision).unwrap_or(endpoint.has(Quirk::Vision))),
        (Feature::Thinking, listed.detail.thinking != Some(Thinking::Absent)),
        (Feature::StreamOptions, !endpoint.has(Quirk::NoStreamOptions)),
        (Feature::FreeOrder, !endpoint.has(Quirk::Alternation)),
    ];
    let lacking = features.into_iter().filter(|(_, has)| !has);
    Limits { dropped: lacking.map(|(feature, _)| feature).collect(), ..Limits::default() }
}
