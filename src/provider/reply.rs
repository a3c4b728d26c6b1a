//! Makes a draft into the message and the usage that a session keeps.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use super::catalogue::share_at;
use super::decode::{Draft, Memo, Tokens};
use super::encode::{call_bytes, estimate, estimate_prompt, fresh_id};
use super::fault::{Cause, Fault};
use super::model::Model;
use super::table::Quirk;
use super::{Request, Stop};
use crate::config::Wire;
use crate::protocol::{AssistantMessage, Message, Replay, ToolCall, Usage};
use crate::tolerance::Filtered;

impl Model {
    pub(super) fn message(
        &self,
        request: Request<'_>,
        draft: Draft,
        filtered: Filtered,
    ) -> (AssistantMessage, Stop) {
        let Draft { mut reasoning, mut calls, stop, memo, .. } = draft;
        let stop = stop.unwrap_or(Stop::End);
        // Opened by a fragment that held only a signature.
        calls.pop_if(|call| call.name.is_empty() && call.arguments == "{}");
        if calls.is_empty() {
            calls = filtered.calls;
        }
        if stop == Stop::Declined || request.tools.is_empty() {
            calls.clear();
        }
        make_ids_unique(&mut calls, request.messages);
        reasoning += &filtered.reasoning;
        let data = Some(memo).filter(|memo| *memo != Memo::default());
        let replay = data.and_then(|memo| serde_json::to_value(memo).ok()).map(|data| Replay {
            provider: self.endpoint.id.clone(),
            model: self.listed.id.clone(),
            data,
        });
        (AssistantMessage { text: filtered.text, reasoning, calls, replay }, stop)
    }

    pub(super) fn usage(&self, request: Request<'_>, draft: &Draft) -> Usage {
        let bytes = draft.text.len() + draft.reasoning.len() + call_bytes(&draft.calls);
        self.usage_by(request, draft.tokens, bytes)
    }

    /// Of a reply that was stopped after `bytes`. It is charged for, though the server's count never comes.
    pub fn estimated_usage(&self, request: Request<'_>, bytes: usize) -> Usage {
        self.usage_by(request, Tokens::default(), bytes)
    }

    fn usage_by(&self, request: Request<'_>, tokens: Tokens, reply_bytes: usize) -> Usage {
        let given = |count: Option<u64>| count.filter(|count| *count > 0);
        let input = given(tokens.input).unwrap_or_else(|| estimate_prompt(request));
        let output = given(tokens.output).unwrap_or_else(|| estimate(reply_bytes));
        let read = tokens.cache_read.min(input);
        let written = tokens.cache_write.min(input - read);
        let long = self.listed.detail.long_price.filter(|(above, _)| input > *above);
        let priced = long.map(|(_, price)| price).or(self.price).map(|price| {
            let parts = [
                (input - read - written, price.input),
                (read, price.cached_input.unwrap_or(price.input)),
                (written, price.cache_write.unwrap_or(price.input)),
                (output, price.output),
            ];
            parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6
        });
        let endpoint = &self.endpoint;
        let is_price_set = endpoint.entry.prices.contains_key(&self.listed.id);
        let priced = match endpoint.has(Quirk::OffPeak) && !is_price_set {
            true => priced.map(|cost| cost * share_at(jiff::Timestamp::now())),
            false => priced,
        };
        // On Chat Completions a cost has no stated unit.
        let is_in_dollars = endpoint.has(Quirk::ReportsCost) || endpoint.wire != Wire::Chat;
        let charged = tokens.charged.filter(|_| is_in_dollars && !is_price_set);
        Usage {
            input_tokens: input,
            cached_tokens: read,
            output_tokens: output,
            cost_usd: charged.or(priced),
        }
    }

    /// An Ollama too old to know `truncate` cuts the prompt to the window, or drops whole messages,
    /// and answers as if nothing had happened. Only its count gives that away.
    pub(super) fn check_not_truncated(
        &self,
        request: Request<'_>,
        draft: &Draft,
    ) -> Result<(), Fault> {
        let Some(read) = draft.tokens.input.filter(|_| self.endpoint.wire == Wire::Ollama) else {
            return Ok(());
        };
        let (window, sent) = (self.loaded_window.load(Ordering::Relaxed), estimate_prompt(request));
        if read == window || sent > window && read < sent / 4 * 3 {
            let cause = Cause::Overflow { window: Some(window) };
            return Err(Fault::saying(cause, "it read only a part of the prompt"));
        }
        Ok(())
    }
}

fn make_ids_unique(calls: &mut [ToolCall], history: &[Message]) {
    let earlier = || {
        history.iter().flat_map(|message| match message {
            Message::Assistant(reply) => reply.calls.as_slice(),
            _ => &[],
        })
    };
    let mut given = HashSet::new();
    for call in calls {
        let is_taken = |id: &str| given.contains(id) || earlier().any(|call| call.id == id);
        if call.id.trim().is_empty() || is_taken(&call.id) {
            // At random, as a compaction takes earlier ids out of sight but not out of the log.
            call.id = fresh_id(fastrand::Rng::new().u64(..), is_taken);
        }
        given.insert(call.id.clone());
    }
}
