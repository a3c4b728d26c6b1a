//! Turns a conversation into the body of a request. Pure: the same input gives the same bytes, and
//! a longer conversation repeats the shorter one's messages.

mod anthropic;
mod chat;
mod document;
mod history;
mod ollama;
mod responses;
mod roles;
mod schema;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde::Serialize;
use serde_json::Value;

use self::history::Turn;
use super::Request;
use super::endpoint::Endpoint;
use super::fault::Feature;
use super::listing::Listed;
use super::table::{Hosting, Quirk};
use crate::config::Wire;
use crate::protocol::{AssistantMessage, Image, Message, ToolCall, ToolSpec};
use crate::tolerance::plain;

const BYTES_PER_TOKEN: usize = 4;
/// For a hosted model whose own limit is not known, and the most that any is given.
const USUAL_REPLY_CAP: u64 = 16_384;
const LARGEST_REPLY_CAP: u64 = 64_000;
/// Where the cap counts against the allowance for a minute.
pub(super) const CHARGED_REPLY_CAP: u64 = 8192;

/// What a session has found that its server will not take.
#[derive(Clone, Debug, Default)]
pub(super) struct Limits {
    pub dropped: Vec<Feature>,
    /// By `replay_mark`. Several conversations can share a model, so a position would not do.
    pub refused_replays: BTreeSet<u64>,
    /// The most images of one request, if the server has stated that.
    pub most_images: Option<usize>,
    /// The most tokens of a reply that an allowance or the credit covers.
    pub longest_reply: Option<u64>,
    /// An overflow has shown that the window is a real limit, which a cap counts against.
    pub is_window_stated: bool,
    /// By `fingerprint`.
    pub refused_images: BTreeSet<u64>,
}

impl Limits {
    pub fn allows(&self, feature: Feature) -> bool {
        !self.dropped.contains(&feature)
    }
}

/// The model that a request is for.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub endpoint: &'a Endpoint,
    pub model: &'a Listed,
    pub window: u64,
    pub limits: &'a Limits,
}

/// A request that is ready for any wire.
struct Plan<'a> {
    target: Target<'a>,
    system: &'a str,
    turns: Vec<Turn<'a>>,
    tools: &'a [ToolSpec],
    /// For a model without native tools, what its reply is held to.
    reply_schema: Option<Value>,
    max_tokens: Option<u64>,
    stop: Option<&'a [&'a str]>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    effort: Option<String>,
}

impl Plan<'_> {
    /// Whether to send a field that only the vendor's own wire has.
    fn hints(&self, quirk: Quirk) -> bool {
        let Target { endpoint, limits, .. } = self.target;
        let is_own = endpoint.wire == endpoint.row.wire
            || endpoint.cloud().is_some() && endpoint.wire == Wire::Anthropic;
        endpoint.has(quirk) && is_own && limits.allows(Feature::Hints)
    }

    /// Most models need their reasoning back only beside calls. Kimi K3 needs all of it.
    fn wants_reasoning(&self, answer: &history::Answer<'_>) -> bool {
        !answer.calls.is_empty() || self.target.model.id.to_lowercase().contains("kimi-k3")
    }

    /// Whether the model is of that family, in that version or a later one.
    fn is_at_least(&self, family: &str, version: f32) -> bool {
        let name = self.target.model.id.to_lowercase();
        let own = name.split_once(family).and_then(|(_, rest)| rest.split(['-', ':']).next());
        own.and_then(|it| it.replace('p', ".").parse::<f32>().ok()).is_some_and(|it| it >= version)
    }

    fn streams(&self) -> bool {
        self.target.limits.allows(Feature::Streaming)
    }

    /// Sends a conversation's requests to the server that has cached its start.
    fn cache_key(&self) -> Option<String> {
        let Some(Turn::User { text, .. }) = self.turns.first() else { return None };
        self.hints(Quirk::CacheKey).then(|| fresh_id((self.system, text), |_| false))
    }
}

pub(super) fn encode(target: Target<'_>, request: Request<'_>) -> serde_json::Result<Vec<u8>> {
    let (entry, limits) = (&target.endpoint.entry, target.limits);
    let constrained = !request.tools.is_empty() && !limits.allows(Feature::NativeTools);
    let system = match constrained {
        true => format!("{}\n\n{}", request.system, plain::instructions(request.tools)).into(),
        false => Cow::Borrowed(request.system),
    };
    // Servers reject calls in a request that declares no tools.
    let has_calls = |m: &Message| matches!(m, Message::Assistant(reply) if !reply.calls.is_empty());
    let messages =
        if constrained || request.tools.is_empty() && request.messages.iter().any(has_calls) {
            Cow::Owned(plain::messages(request.messages))
        } else {
            Cow::Borrowed(request.messages)
        };
    let sampled = |value: Option<f64>| value.filter(|_| limits.allows(Feature::Sampling));
    let effort = entry.reasoning_effort.as_ref().filter(|_| limits.allows(Feature::Thinking));
    let plan = Plan {
        target,
        system: &system,
        turns: history::turns(&messages, request.tools, target),
        tools: if constrained { &[] } else { request.tools },
        reply_schema: (constrained && limits.allows(Feature::ReplySchema))
            .then(|| plain::reply_schema(request.tools)),
        max_tokens: cap(target, request),
        stop: Some(request.stop)
            .filter(|stop| !stop.is_empty() && limits.allows(Feature::Sampling)),
        temperature: sampled(entry.temperature.or(request.temperature)),
        top_p: sampled(entry.top_p),
        effort: effort.map(|effort| effort.to_ascii_lowercase()).map(|effort| {
            if limits.allows(Feature::ExactEffort) { effort } else { nearest(&effort).into() }
        }),
    };
    match target.endpoint.wire {
        _ if request.is_document => document::body(&plan),
        Wire::Chat => chat::body(&plan),
        Wire::Ollama => ollama::body(&plan),
        Wire::Anthropic => anthropic::body(&plan),
        Wire::Responses => responses::body(&plan),
    }
}

/// Of the two levels that most models have.
fn nearest(effort: &str) -> &'static str {
    if ["none", "minimal", "low"].contains(&effort) { "low" } else { "high" }
}

fn cap(target: Target<'_>, request: Request<'_>) -> Option<u64> {
    let Target { endpoint, limits, .. } = target;
    let most =
        endpoint.entry.max_tokens.or_else(|| request.max_tokens.and(own_cap(target, request)));
    let set = request.max_tokens.into_iter().chain(most).min();
    let fitted =
        |cap: u64| if limits.is_window_stated { cap.min(room(target, request)) } else { cap };
    let wanted = set.map(fitted).or_else(|| own_cap(target, request));
    wanted.into_iter().chain(limits.longest_reply).min()
}

/// Prompt and cap must fit the window together, and the prompt is only estimated.
fn room(target: Target<'_>, request: Request<'_>) -> u64 {
    (target.window.saturating_sub(estimate_prompt(request)) / 2).max(256)
}

/// The cap on a reply when nobody has set one.
fn own_cap(target: Target<'_>, request: Request<'_>) -> Option<u64> {
    let Target { endpoint, model, window, limits } = target;
    // A small model may never end its reply, and a local server sets no limit.
    if model.is_small(endpoint) {
        return Some(window / 4);
    }
    // Left to themselves, some vendors stop at a few thousand tokens. OpenRouter does not, and
    // refuses a cap that the credit would not cover.
    let is_needed = endpoint.wire == Wire::Chat
        && endpoint.row.hosting == Hosting::Vendor
        && !endpoint.has(Quirk::ReportsCost)
        && limits.allows(Feature::ReplyCap);
    is_needed.then(|| {
        let most =
            if endpoint.has(Quirk::ChargesCap) { CHARGED_REPLY_CAP } else { LARGEST_REPLY_CAP };
        model.detail.max_output.unwrap_or(USUAL_REPLY_CAP).min(most).min(room(target, request))
    })
}

pub(super) fn fingerprint(image: &Image) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(&image.data)
}

pub(super) fn replay_mark(reply: &AssistantMessage) -> u64 {
    let data = reply.replay.as_ref().map(|it| &it.data);
    let call = reply.calls.first().map(|it| &it.id);
    BuildHasherDefault::<DefaultHasher>::default().hash_one((data, call, &reply.reasoning))
}

/// Writes the fields of `head` that are not null, then the conversation, which is borrowed and not
/// built as a tree because it is written again at every step.
fn write(
    mut head: Value,
    field: &str,
    conversation: &impl Serialize,
) -> serde_json::Result<Vec<u8>> {
    drop_nulls(&mut head);
    let mut body = serde_json::to_vec(&head)?;
    body.pop();
    body.extend_from_slice(format!(",\"{field}\":").as_bytes());
    serde_json::to_writer(&mut body, conversation)?;
    body.push(b'}');
    Ok(body)
}

fn drop_nulls(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
}

/// Null in place of an empty list, which servers reject.
fn list(items: impl Iterator<Item = Value>) -> Option<Vec<Value>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

/// Nine letters and digits, which every wire takes as a call id, and that `is_taken` does not know.
pub(super) fn fresh_id(seed: impl Hash, is_taken: impl Fn(&str) -> bool) -> String {
    let seed = BuildHasherDefault::<DefaultHasher>::default().hash_one(seed);
    let mut digits = fastrand::Rng::with_seed(seed);
    loop {
        let id: String = (0..9).map(|_| digits.alphanumeric()).collect();
        if !is_taken(&id) {
            return id;
        }
    }
}

pub(super) fn estimate(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

pub(super) fn call_bytes(calls: &[ToolCall]) -> usize {
    calls.iter().map(|call| call.name.len() + call.arguments.len()).sum()
}

/// Of the text alone: what an image costs differs too much between models.
pub(super) fn estimate_prompt(request: Request<'_>) -> u64 {
    let messages = request.messages.iter().map(|message| match message {
        Message::User(user) => user.text.len(),
        Message::Assistant(reply) => reply.text.len() + call_bytes(&reply.calls),
        Message::Tool(result) => result.text.len(),
    });
    let tools = request
        .tools
        .iter()
        .map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
    estimate(request.system.len() + messages.chain(tools).sum::<usize>())
}
