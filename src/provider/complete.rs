//! A request from start to end: attempts, the waits between them, and doing without what the server
//! will not take. Nothing of a failed attempt reaches the caller, so nothing can be run twice.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use bytes::Bytes;

use super::advice::describe;
use super::decode::{Delta, Draft};
use super::encode::{CHARGED_REPLY_CAP, Limits, Target, encode, estimate_prompt};
use super::endpoint::Endpoint;
use super::error::{ErrorKind, ProviderError, Suspicion};
use super::exchange::{exchange, route};
use super::fault::{Cause, Fault, Feature};
use super::model::Model;
use super::table::Quirk;
use super::workarounds::{Concession, Workarounds};
use super::{Progress, Reply, Request};
use crate::audit::Hashed;
use crate::cancel::CancelToken;
use crate::config::Wire;
use crate::net::breaker::Sample;
use crate::tolerance::{self, Filter, Piece};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for a longer wait gets no retry, so that a fallback model can take over.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);
/// A smaller window in an error message is a misreading.
const SMALLEST_WINDOW: u64 = 128;
/// The least that Ollama is asked for, where memory is short.
const SMALLEST_LOADED: u64 = 4096;
/// Hardly any window is smaller, so a request of this size is refused for something else.
const SUSPECT_TOKENS: u64 = 3500;
/// Other requests get about half a minute to leave a cache that they share with this one.
const WAITS_FOR_ROOM: u32 = 5;

type Report<'a> = &'a (dyn Fn(Progress<'_>) + Sync);

impl Model {
    pub async fn complete(
        &self,
        request: Request<'_>,
        progress: Report<'_>,
        cancel: &CancelToken,
    ) -> Result<Reply, ProviderError> {
        let cancelled =
            || ProviderError::new(ErrorKind::Cancelled, "the request was cancelled", "");
        let mut sent = None;
        let outcome = cancel.guard(self.persist(request, progress, &mut sent)).await;
        outcome
            .unwrap_or_else(|| Err(cancelled()))
            .map_err(|error| error.after(sent.map(Hashed::of)))
    }

    /// Leaves in `sent` the last body that may have reached the server.
    async fn persist(
        &self,
        request: Request<'_>,
        progress: Report<'_>,
        sent: &mut Option<Bytes>,
    ) -> Result<Reply, ProviderError> {
        self.breaker
            .try_claim()
            .map_err(|paused| ProviderError::new(ErrorKind::BreakerOpen, paused.to_string(), ""))?;
        let limits = || self.limits().clone();
        let mut body = self.body(request, &limits())?;
        let (mut workarounds, mut guess) = (Workarounds::default(), None::<Concession>);
        let windows =
            [&self.window, &self.loaded_window].map(|it| (it, it.load(Ordering::Relaxed)));
        let (mut attempt, mut retries, mut may_renew) = (0, 0, true);
        let size = estimate_prompt(request);
        let guessed = || self.guessed.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let earlier = sent.replace(body.clone());
            let endpoint = self.endpoint_within(&limits());
            let outcome = self.attempt(&endpoint, request, &body, progress).await;
            self.breaker.record(match outcome.as_ref().map_err(|fault| &fault.cause) {
                Err(Cause::RateLimit) => Sample::RateLimited,
                Err(cause) if cause.is_outage() => Sample::Failure,
                // Any other answer shows that the server works.
                _ => Sample::Success,
            });
            let mut fault = match outcome {
                Ok(reply) => {
                    let last = guessed().take();
                    if let Some(sure) = guess.take_if(|it| it.is_of_content() || last == Some(*it))
                    {
                        sure.make(&mut self.limits(), request);
                    }
                    *guessed() = guess;
                    self.largest_answered.fetch_max(size, Ordering::Relaxed);
                    return Ok(reply);
                }
                Err(fault) => fault,
            };
            if matches!(fault.cause, Cause::NoConnection | Cause::Forbidden) {
                *sent = earlier;
            }
            // No wait helps a request that is about as large as a minute's allowance.
            let claimed = match endpoint.has(Quirk::ChargesCap) {
                // These do not count what they have cached, so only a wait can tell.
                true if retries == 0 => 0,
                true => size + CHARGED_REPLY_CAP,
                false => size + size / 4,
            };
            if let Some(window) = fault.allowance.filter(|it| (1..claimed).contains(it)) {
                fault.cause = Cause::Overflow { window: Some(window) };
            }
            if fault.may_be_crowding() && retries < WAITS_FOR_ROOM {
                fault.cause = Cause::Busy;
            }
            if request.tools.is_empty() && fault.cause == (Cause::BadGeneration { text: None }) {
                fault.cause = Cause::Server;
            }
            let largest = self.largest_answered.load(Ordering::Relaxed);
            let failure = || {
                let mut error = ProviderError::of(&fault, &endpoint, &self.listed.id);
                error.suspicion = match largest {
                    _ if !fault.may_be_for_size() || size <= largest.max(SUSPECT_TOKENS) => {
                        Suspicion::None
                    }
                    0 => Suspicion::Large,
                    _ => Suspicion::Grown,
                };
                error
            };
            let mut reason = describe(&fault, &self.endpoint);
            let encode = |limits: &Limits| self.body(request, limits).ok();
            let was_answered = largest > 0 && guessed().is_none();
            let workaround =
                workarounds.next((&fault, &body), was_answered, (&limits(), request), encode);
            let delay = match fault.cause {
                _ if let Some((concession, less)) = workaround => {
                    guess = Some(concession);
                    if let Some(named) =
                        guess.take_if(|it| Concession::named_by(&fault) == Some(*it))
                    {
                        named.make(&mut self.limits(), request);
                    }
                    (body, reason) = (less, format!("{reason}; going on {}", concession.wording()));
                    Duration::ZERO
                }
                Cause::OutOfMemory if endpoint.wire == Wire::Ollama => {
                    let Some(half) = self.halve_window() else {
                        windows.iter().for_each(|(it, was)| it.store(*was, Ordering::Relaxed));
                        return Err(failure());
                    };
                    (body, guess) = (self.body(request, &limits())?, None);
                    reason = format!("{reason}; going on with a window of {half} tokens");
                    Duration::ZERO
                }
                _ if (fault.cause == Cause::BadKey || fault.status == Some(403))
                    && std::mem::take(&mut may_renew) =>
                {
                    if !self.renew_key(&endpoint).await {
                        return Err(failure());
                    }
                    reason = format!("{reason}; going on with a new one from api_key_command");
                    Duration::ZERO
                }
                Cause::Overflow { window: Some(window @ SMALLEST_WINDOW..) } => {
                    self.window.fetch_min(window, Ordering::Relaxed);
                    // The cap on the reply may be all that did not fit.
                    self.limits().is_window_stated = true;
                    let smaller = self.body(request, &limits())?;
                    if smaller == body || size > window / 4 * 3 {
                        return Err(failure());
                    }
                    guess = None;
                    (body, reason) =
                        (smaller, format!("{reason}; going on with a lower max_tokens"));
                    Duration::ZERO
                }
                _ => {
                    retries += 1;
                    self.backoff(&fault, retries).ok_or_else(failure)?
                }
            };
            // The fault says more than that the breaker has now opened.
            if self.breaker.try_claim().is_err() {
                return Err(failure());
            }
            attempt += 1;
            progress(Progress::Retrying { attempt, delay, reason: &reason });
            tokio::time::sleep(delay).await;
        }
    }

    /// A wire that the user has chosen stays.
    fn endpoint_within(&self, limits: &Limits) -> Arc<Endpoint> {
        let usual = self.keyed();
        let is_changed = !limits.allows(Feature::ChatWire)
            && usual.wire == Wire::Chat
            && usual.entry.wire.is_none();
        if is_changed { Arc::new(usual.by_responses()) } else { usual }
    }

    fn body(&self, request: Request<'_>, limits: &Limits) -> Result<Bytes, ProviderError> {
        let (endpoint, model) = (&*self.endpoint_within(limits), &self.listed);
        let window = match endpoint.wire {
            Wire::Ollama => self.loaded_window.load(Ordering::Relaxed),
            _ => self.window.load(Ordering::Relaxed),
        };
        encode(Target { endpoint, model, window, limits }, request).map(Bytes::from).map_err(
            |error| {
                ProviderError::new(
                    ErrorKind::Other,
                    format!("cannot write the request: {error}"),
                    "",
                )
            },
        )
    }

    /// Halves the window that Ollama loads the model with, unless the user has chosen it.
    fn halve_window(&self) -> Option<u64> {
        let half = self.loaded_window.load(Ordering::Relaxed) / 2;
        (!self.is_window_set && half >= SMALLEST_LOADED).then(|| {
            self.loaded_window.store(half, Ordering::Relaxed);
            self.window.fetch_min(half, Ordering::Relaxed);
            half
        })
    }

    /// The wait before that retry, counted from 1, or `None` to give up.
    fn backoff(&self, fault: &Fault, retry: u32) -> Option<Duration> {
        let (most, first_ms) = match fault.cause {
            _ if fault.is_final => return None,
            Cause::RateLimit | Cause::Busy => (8, 1000),
            Cause::NoConnection if self.endpoint.is_local() => (2, 400),
            Cause::NoConnection => (4, 1000),
            Cause::Server | Cause::OutOfMemory | Cause::Cut => (4, 400),
            Cause::Stalled | Cause::Garbled => (2, 200),
            // The agent then tells the model, which the same request cannot.
            Cause::BadGeneration { .. } => (1, 200),
            _ => return None,
        };
        if retry > self.endpoint.entry.max_retries.unwrap_or(most) {
            return None;
        }
        let jitter = fastrand::Rng::new().f64();
        match fault.retry_after.filter(|wait| !wait.is_zero()) {
            Some(wait) if wait > LONGEST_RETRY_AFTER => None,
            Some(wait) => Some(wait + wait.min(Duration::from_secs(2)).mul_f64(jitter / 10.0)),
            None => {
                let full = Duration::from_millis(first_ms << (retry - 1).min(16));
                Some(full.min(LONGEST_BACKOFF).mul_f64(1.0 - jitter / 2.0))
            }
        }
    }

    async fn attempt(
        &self,
        endpoint: &Endpoint,
        request: Request<'_>,
        body: &Bytes,
        progress: Report<'_>,
    ) -> Result<Reply, Fault> {
        let known = match request {
            Request { tools: [], .. } | Request { served: [], .. } => request.tools,
            _ => request.served,
        };
        let show = |pieces: &[Piece]| {
            for piece in pieces {
                progress(match piece {
                    Piece::Text(text) => Progress::Text(text),
                    Piece::Reasoning(text) => Progress::Reasoning(text),
                    Piece::TextWasReasoning => Progress::TextWasReasoning,
                });
            }
        };
        let mut filter = Filter::new(known);
        let mut sink = |delta: Delta<'_>| match delta {
            Delta::Text(text) if request.is_document => progress(Progress::Text(text)),
            Delta::Text(text) => show(&filter.push(text)),
            Delta::Token(token) => progress(Progress::Token(token)),
            Delta::Reasoning(text) => {
                filter.reasoning_came_apart();
                progress(Progress::Reasoning(text));
            }
        };
        // Hashed while the server works on it.
        let hash = async {
            tokio::task::yield_now().await;
            Hashed::of(body)
        };
        let route = route(endpoint, &self.listed.id, request.is_document);
        let sending = exchange(endpoint, &route, &self.net, body.clone(), &mut sink);
        let (outcome, sent) = tokio::join!(sending, hash);
        let draft = outcome.or_else(|fault| {
            let Cause::BadGeneration { text: Some(text) } = &fault.cause else { return Err(fault) };
            let calls = tolerance::filter(text, known).calls;
            let sound = calls.iter().all(|call| tolerance::repair(call, known).is_ok());
            if sound && !calls.is_empty() {
                Ok(Draft { calls, ..Draft::default() })
            } else {
                Err(fault)
            }
        })?;
        let mut filtered = filter.finish();
        if request.is_document {
            filtered.text.clone_from(&draft.text);
        }
        show(&filtered.rest);
        self.check_not_truncated(request, &draft)?;
        let usage = self.usage(request, &draft);
        let (message, stop) = self.message(request, draft, filtered);
        Ok(Reply { message, stop, usage, request: sent })
    }
}
