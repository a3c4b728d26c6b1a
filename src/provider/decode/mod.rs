//! Turns the bytes of a reply into deltas and a draft. Pure, and blind to how the bytes are split.

mod anthropic;
mod chat;
mod odds;
mod ollama;
mod responses;

use std::mem::take;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sse_core::{SseDecoder, SseEvent};

pub use self::odds::{RIVALS, Token};
use super::Stop;
use super::fault::{Cause, Fault};
use crate::config::Wire;
use crate::protocol::ToolCall;

/// One event or line, or a whole reply that is not streamed. JSON may nest 128 deep.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();
/// All events of a reply together. Framing is some hundred bytes a token.
const MAX_STREAM_BYTES: usize = 128 << 20;
/// Text, reasoning and arguments together.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Calls in a reply, and also its other blocks.
const MAX_PARTS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delta<'a> {
    Text(&'a str),
    /// It comes before its text.
    Token(&'a Token),
    Reasoning(&'a str),
}

/// A whole reply, as the server gave it. Call ids may be empty or repeated.
#[derive(Debug, Default, PartialEq)]
pub struct Draft {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    pub stop: Option<Stop>,
    pub tokens: Tokens,
    pub(super) memo: Memo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// Those read from and written to the cache included.
    pub input: Option<u64>,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: Option<u64>,
    pub charged: Option<f64>,
}

/// What `Replay::data` holds. Text and calls are only pointed at, so that the message stays the one
/// source of them when it is edited later.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Memo {
    /// The reasoning came in a field that the server also reads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub echo_reasoning: bool,
    /// The same, where that field is `reasoning` and not `reasoning_content`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub echo_as_reasoning: bool,
    /// The reasoning came as a chunk of the content, with this signature. That may be empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking_chunk: Option<String>,
    /// Chat Completions: extra fields of the message.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
    /// Chat Completions: each call's `extra_content`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extras: Vec<Value>,
    /// Messages and Responses: the blocks in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layout: Vec<Slot>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Slot {
    Verbatim(Value),
    Text { bytes: usize, phase: Option<String> },
    Call,
}

type Sink<'a> = &'a mut dyn FnMut(Delta<'_>);

/// The draft so far, and what the wires need to continue it.
#[derive(Default)]
struct Reading {
    draft: Draft,
    /// The server's index of each call.
    indexes: Vec<Option<u64>>,
    /// Bytes of output so far.
    produced: usize,
    /// The wire's closing event has come.
    closed: bool,
    /// Responses: the length of the text and reasoning when the last item ended.
    settled: (usize, usize),
}

impl Reading {
    fn say(&mut self, text: &Value, sink: Sink<'_>) {
        if let Some(text) = filled(text) {
            self.produced += text.len();
            self.draft.text.push_str(text);
            sink(Delta::Text(text));
        }
    }

    fn think(&mut self, text: &Value, sink: Sink<'_>) {
        if let Some(text) = filled(text) {
            self.produced += text.len();
            self.draft.reasoning.push_str(text);
            sink(Delta::Reasoning(text));
        }
    }

    fn open_call(&mut self, index: Option<u64>, id: &Value, name: &Value) -> usize {
        let text = |value| filled(value).unwrap_or_default().to_owned();
        let call = ToolCall { id: text(id), name: text(name), arguments: String::new() };
        self.produced += call.id.len() + call.name.len();
        self.draft.calls.push(call);
        self.indexes.push(index);
        self.indexes.len() - 1
    }

    fn call_at(&self, index: Option<u64>) -> Option<usize> {
        self.indexes.iter().rposition(|known| *known == index)
    }

    /// Takes a piece of JSON text, or arguments that are already parsed.
    fn extend_call(&mut self, call: usize, piece: &Value) {
        let arguments = &mut self.draft.calls[call].arguments;
        let before = arguments.len();
        match piece {
            Value::Null => {}
            Value::String(piece) => arguments.push_str(piece),
            whole => arguments.push_str(&whole.to_string()),
        }
        self.produced += arguments.len() - before;
    }

    fn event(&mut self, wire: Wire, data: &[u8], sink: Sink<'_>) -> Result<(), Fault> {
        let data = data.trim_ascii();
        if self.closed || data.is_empty() {
            return Ok(());
        }
        if data == b"[DONE]" {
            // The other wires have a closing event of their own, without which a reply is not whole.
            self.closed = wire == Wire::Chat;
            return Ok(());
        }
        let event: Value = serde_json::from_slice(data).map_err(|error| {
            Fault::saying(if error.is_eof() { Cause::Cut } else { Cause::Garbled }, "")
        })?;
        let first = event.get(0).unwrap_or(&event);
        if !first["error"].is_null() || first["type"] == "error" || first["object"] == "error" {
            return Err(Fault::of_event(first));
        }
        match wire {
            Wire::Chat => chat::read(self, &event, sink),
            Wire::Ollama => ollama::read(self, &event, sink),
            Wire::Anthropic => anthropic::read(self, &event, sink),
            Wire::Responses => responses::read(self, &event, sink),
        }?;
        let parts = self.draft.calls.len().max(self.draft.memo.layout.len());
        if self.produced > MAX_OUTPUT_BYTES || parts > MAX_PARTS {
            return Err(Cause::TooLarge.into());
        }
        Ok(())
    }
}

/// Servers send empty strings where they mean nothing.
fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// The items of an array, up to one more than a reply may have.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().take(MAX_PARTS + 1)
}

/// Appends to a string field of an object.
fn append(object: &mut Value, field: &str, piece: &str) {
    if let Some(object) = object.as_object_mut() {
        match object.entry(field).or_insert(Value::Null) {
            Value::String(text) => text.push_str(piece),
            other => *other = piece.into(),
        }
    }
}

/// Told by the first byte, since servers label their replies loosely and may ignore `stream`.
enum Framing {
    Undecided,
    Events(Box<SseDecoder>),
    Lines(Vec<u8>),
    Whole(Vec<u8>),
}

pub struct Decoder {
    wire: Wire,
    framing: Framing,
    received: usize,
    reading: Reading,
}

impl Decoder {
    pub fn new(wire: Wire) -> Self {
        Self { wire, framing: Framing::Undecided, received: 0, reading: Reading::default() }
    }

    /// Whether the wire's closing event has come. Later bytes are ignored.
    pub(super) fn is_closed(&self) -> bool {
        self.reading.closed
    }

    /// Grows whenever the model is at work. Comments, which any proxy may send, do not count.
    pub(super) fn produced(&self) -> usize {
        self.reading.produced
    }

    pub fn push(&mut self, mut bytes: &[u8], sink: Sink<'_>) -> Result<(), Fault> {
        let Self { wire, framing, received, reading } = self;
        *received += bytes.len();
        if *received > MAX_STREAM_BYTES {
            return Err(Cause::TooLarge.into());
        }
        if matches!(framing, Framing::Undecided) {
            let leads = |byte: &u8| byte.is_ascii_whitespace() || b"\xef\xbb\xbf".contains(byte);
            bytes = &bytes[bytes.iter().take_while(|byte| leads(byte)).count()..];
            *framing = match bytes.first() {
                None => return Ok(()),
                Some(b'<') => return Err(Fault::saying(Cause::Rejected, "it sent a web page")),
                Some(_) if *wire == Wire::Ollama => Framing::Lines(Vec::new()),
                Some(b'{' | b'[') => Framing::Whole(Vec::new()),
                Some(_) => Framing::Events(Box::new(SseDecoder::with_limit(MAX_EVENT_BYTES))),
            };
        }
        let gather = |buffer: &mut Vec<u8>, bytes: &[u8]| {
            if buffer.len() + bytes.len() > MAX_EVENT_BYTES.get() {
                return Err(Fault::from(Cause::TooLarge));
            }
            buffer.extend_from_slice(bytes);
            Ok(())
        };
        match framing {
            Framing::Undecided => {}
            Framing::Events(events) => {
                while let Some(event) = events.next(&mut bytes) {
                    match event.map_err(|_| Cause::TooLarge)? {
                        SseEvent::Message(message)
                            if message.event == "error" && !reading.closed =>
                        {
                            let parsed = serde_json::from_str(&message.data);
                            return Err(Fault::of_event(&parsed.unwrap_or(message.data.into())));
                        }
                        // A model that thinks in private sends nothing else.
                        SseEvent::Message(message)
                            if matches!(&*message.event, "ping" | "keepalive") =>
                        {
                            reading.produced += 1
                        }
                        SseEvent::Message(message) => {
                            reading.event(*wire, message.data.as_bytes(), sink)?;
                        }
                        _ => {}
                    }
                }
            }
            Framing::Lines(line) => {
                for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                    gather(line, piece)?;
                    if piece.ends_with(b"\n") {
                        reading.event(*wire, &take(line), sink)?;
                    }
                }
            }
            Framing::Whole(body) => gather(body, bytes)?,
        }
        Ok(())
    }

    /// Ends the reply. One that never said why it stopped was cut, and none of it may be used.
    pub fn finish(mut self, sink: Sink<'_>) -> Result<Draft, Fault> {
        match &mut self.framing {
            Framing::Undecided => {}
            // The last event may lack its blank line. If it is torn, what came before decides.
            Framing::Events(_) => match self.push(b"\n\n", sink) {
                Err(Fault { cause: Cause::Cut | Cause::Garbled, .. }) => {}
                other => other?,
            },
            Framing::Lines(rest) => self.reading.event(self.wire, rest, sink)?,
            Framing::Whole(body) => {
                self.reading.event(self.wire, body, sink)?;
                if !self.reading.closed && self.reading.draft.stop.is_none() {
                    return Err(Cause::Garbled.into());
                }
            }
        }
        let Reading { mut draft, closed, .. } = self.reading;
        if !closed && draft.stop.is_none() {
            return Err(Cause::Cut.into());
        }
        if draft.stop != Some(Stop::Length) {
            for call in draft.calls.iter_mut().filter(|call| call.arguments.trim().is_empty()) {
                call.arguments = "{}".into();
            }
        }
        // Without signed blocks or phases, the plain order of text and then calls will do.
        let plain = |slot: &Slot| matches!(slot, Slot::Call | Slot::Text { phase: None, .. });
        if draft.memo.layout.iter().all(plain) {
            draft.memo.layout.clear();
        }
        Ok(draft)
    }
}
