//! The session's models. Every request goes through here, so each is filtered, counted and logged.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use secrecy::ExposeSecret;

use super::ledger::Ledger;
use super::recorder::Recorder;
use super::{EngineError, Held};
use crate::audit::Entry;
use crate::cancel::CancelToken;
use crate::config::{ModelChoice, Settings};
use crate::net::Net;
use crate::protocol::Event;
use crate::provider::{ErrorKind, Model, Progress, ProviderError, Reply, Request};

/// Whether the front end sees a reply as it is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    User,
    /// A summary, a review or a subagent's step.
    Engine,
}

pub struct Models {
    settings: Arc<Settings>,
    recorder: Arc<Recorder>,
    net: Net,
    /// The user's choice, as opposed to a fallback.
    chosen: Mutex<ModelChoice>,
    /// The fallback that has taken over for the rest of the turn.
    stand_in: Mutex<Option<Arc<Model>>>,
    /// Kept, as each holds its connections and its circuit breaker.
    connected: Mutex<Vec<(ModelChoice, Arc<Model>)>>,
}

impl Models {
    pub fn new(settings: Arc<Settings>, recorder: Arc<Recorder>, net: Net) -> Self {
        let chosen = Mutex::new(settings.model.clone());
        Self {
            settings,
            recorder,
            net,
            chosen,
            stand_in: Mutex::default(),
            connected: Mutex::default(),
        }
    }

    /// Goes back to the user's choice.
    pub async fn chosen(&self) -> Result<Arc<Model>, ProviderError> {
        *self.stand_in.held() = None;
        let choice = self.chosen.held().clone();
        self.connect(choice).await
    }

    pub async fn stand_in(&self, choice: ModelChoice) -> Result<Arc<Model>, ProviderError> {
        let model = self.connect(choice).await?;
        *self.stand_in.held() = Some(model.clone());
        Ok(model)
    }

    /// Another model of the provider of `model`, so that a file cannot send the work elsewhere.
    pub async fn sibling(
        &self,
        model: &Arc<Model>,
        name: String,
    ) -> Result<Arc<Model>, ProviderError> {
        let made_for =
            |(choice, own): &(ModelChoice, _)| Arc::ptr_eq(own, model).then(|| choice.clone());
        let api_base = self.connected.held().iter().find_map(made_for).and_then(|it| it.api_base);
        let provider = Some(model.info().provider);
        self.connect(ModelChoice { provider, model: Some(name), api_base, context_window: None })
            .await
    }

    pub async fn in_use(&self) -> Result<Arc<Model>, ProviderError> {
        let stand_in = self.stand_in.held().clone();
        match stand_in {
            Some(model) => Ok(model),
            None => self.chosen().await,
        }
    }

    /// The earlier choice stands unless the new one works.
    pub async fn choose(
        &self,
        provider: Option<String>,
        model: Option<String>,
    ) -> Result<Arc<Model>, ProviderError> {
        let old = self.chosen.held().clone();
        let old_provider = self.find(&old).map(|model| model.info().provider).or(old.provider);
        let provider = provider.map(|id| id.trim().to_lowercase()).or(old_provider.clone());
        // A base URL belongs to its provider: another provider's key must not be sent there.
        let api_base = old.api_base.filter(|_| provider == old_provider);
        let choice = ModelChoice { provider, model, api_base, context_window: None };
        let connected = self.connect(choice.clone()).await?;
        *self.chosen.held() = choice;
        Ok(connected)
    }

    fn find(&self, choice: &ModelChoice) -> Option<Arc<Model>> {
        self.connected
            .held()
            .iter()
            .find(|(made_for, _)| made_for == choice)
            .map(|(_, model)| model.clone())
    }

    pub async fn connect(&self, choice: ModelChoice) -> Result<Arc<Model>, ProviderError> {
        if let Some(model) = self.find(&choice) {
            return Ok(model);
        }
        let model = Arc::new(Model::connect(&self.settings, &choice, &self.net).await?);
        model.notices().iter().for_each(|notice| self.recorder.events.inform(notice));
        self.connected.held().push((choice, model.clone()));
        // A key command may have printed a key that we did not know.
        self.recorder.redactor().learn(model.secrets().iter().map(ExposeSecret::expose_secret));
        Ok(model)
    }

    /// The outer error is the log's, and ends the turn. The inner one may be got round.
    pub async fn complete(
        &self,
        model: &Model,
        request: Request<'_>,
        audience: Audience,
        ledger: &Mutex<Ledger>,
        cancel: &CancelToken,
    ) -> Result<Result<Reply, ProviderError>, EngineError> {
        self.listen(model, request, audience, ledger, cancel, &|_| {}).await
    }

    /// As `complete`, and `listener` hears of the reply as it comes.
    pub async fn listen(
        &self,
        model: &Model,
        request: Request<'_>,
        audience: Audience,
        ledger: &Mutex<Ledger>,
        cancel: &CancelToken,
        listener: &(dyn Fn(Progress<'_>) + Sync),
    ) -> Result<Result<Reply, ProviderError>, EngineError> {
        let events = &self.recorder.events;
        let redactor = self.recorder.redactor();
        let (system, tools) = (redactor.redact(request.system), redactor.tools(request.tools));
        let messages = redactor.messages(request.messages);
        let request = Request { system: &system, messages: &messages, tools: &tools, ..request };
        let fresh = || (redactor.stream(), redactor.stream());
        let streams = Mutex::new(fresh());
        let show = |delta: String, event: fn(String) -> Event| {
            if audience == Audience::User && !delta.is_empty() {
                events.emit(event(delta));
            }
        };
        let (text, reasoning) = (|delta| Event::Text { delta }, |delta| Event::Reasoning { delta });
        let heard = AtomicUsize::new(0);
        let tell = |progress: Progress<'_>| match progress {
            Progress::Text(delta) => {
                heard.fetch_add(delta.len(), Ordering::Relaxed);
                show(streams.held().1.finish(), reasoning);
                show(streams.held().0.push(delta), text);
            }
            Progress::Token(_) => {}
            Progress::Reasoning(delta) => {
                heard.fetch_add(delta.len(), Ordering::Relaxed);
                show(streams.held().1.push(delta), reasoning);
            }
            Progress::TextWasReasoning if audience == Audience::User => {
                show(streams.held().0.finish(), text);
                events.emit(Event::TextWasReasoning);
            }
            Progress::TextWasReasoning => {}
            // The event would make the front end drop text that came from another request.
            Progress::Retrying { attempt, reason, .. } if audience == Audience::Engine => {
                events.warn(format!("{reason} (retry {attempt})"));
            }
            Progress::Retrying { attempt, delay, reason } => {
                *streams.held() = fresh();
                events.emit(Event::Retrying {
                    attempt,
                    delay_ms: delay.as_millis() as u64,
                    reason: reason.into(),
                });
            }
        };
        let progress = |progress: Progress<'_>| {
            listener(progress);
            tell(progress);
        };
        let outcome = model.complete(request, &progress, cancel).await;
        show(streams.held().1.finish(), reasoning);
        show(streams.held().0.finish(), text);

        // A key command may have been run again.
        redactor.learn(model.secrets().iter().map(ExposeSecret::expose_secret));
        let info = model.info();
        let (sent, usage, error) = match &outcome {
            Ok(reply) => (Some(&reply.request), Some(reply.usage), None),
            Err(error) => {
                let bytes = heard.into_inner();
                let was_stopped = error.kind == ErrorKind::Cancelled && bytes > 0;
                let usage = was_stopped.then(|| model.estimated_usage(request, bytes));
                (error.request(), usage, Some(error.summary()))
            }
        };
        ledger.held().usage += usage.unwrap_or_default();
        if let Some(request) = sent.cloned() {
            let (provider, model) = (info.provider, info.model);
            self.recorder.record(Entry::ModelRequest { provider, model, request, usage, error })?;
        }
        Ok(outcome)
    }
}
