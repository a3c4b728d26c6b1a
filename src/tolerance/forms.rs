//! The forms in which models write tool calls as text.
//!
//! A call is a body, with or without tags around it. The bodies are read alike under every tag, as
//! models mix them and servers strip the special tokens.

use serde_json::{Map, Value};

use super::literal::{Cursor, Dialect, Flaw};
use super::repair::UNREADABLE;
use super::{MAX_TEXT_CALLS, alias};
use crate::protocol::{ToolCall, ToolSpec};
use crate::text;

/// Stands in for a name that could not be read.
pub(super) const NAMELESS: &str = "unreadable_call";
pub(super) const ARGUMENT_KEYS: [&str; 5] = ["arguments", "parameters", "args", "input", "params"];
const NAME_KEYS: [&str; 4] = ["name", "tool", "tool_name", "function"];
/// Keys that may stand beside a call's name without making it data.
const SIDE_KEYS: [&str; 5] = ["id", "type", "index", "thought", "reasoning"];

/// Tags that come before a body.
pub(super) const OPENERS: [&str; 9] = [
    "<tool_call>",
    "<function_call>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|python_tag|>",
    "<|tool_call_start|>",
    "<|tool_call>",
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>",
];
/// Bodies that are unmistakable without a tag.
pub(super) const FUNCTION: &str = "<function=";
pub(super) const RECIPIENT: &str = "to=functions.";

const CLOSERS: [&str; 11] = [
    "</tool_call>",
    "</function_call>",
    "[END_TOOL_REQUEST]",
    "<|tool_call_end|>",
    "<tool_call|>",
    "<｜tool▁call▁end｜>",
    "<｜tool▁calls▁end｜>",
    "<|call|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "</function>",
];
const SEPARATOR: &str = "<｜tool▁sep｜>";
/// What may follow a tool's name in a body that starts with it.
pub(super) const AFTER_NAME: [&str; 5] = ["{", "[ARGS]", "[CALL_ID]", "<arg_key>", SEPARATOR];

/// What stands at a place where a call might begin.
pub(super) enum Found {
    Calls(Vec<ToolCall>),
    /// The text of a `final_answer`.
    Answer(String),
    /// A call that cannot be run. Where it ends is unknown, so it takes the rest of the reply: what
    /// looks like a further call may be part of its arguments.
    Broken(ToolCall),
    /// Whole JSON that is no call, so nothing inside it is one either.
    Data,
    Nothing,
}

/// Whether the text around a body says that it is a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    Tagged,
    Bare,
}

/// Reads what `text` starts with. Returns the bytes that it takes too.
pub(super) fn read(text: &str, evidence: Evidence, known: &[ToolSpec]) -> (Found, usize) {
    let mut reader = Reader { cursor: Cursor(text), name: None, calls: Vec::new() };
    while OPENERS.iter().any(|tag| reader.cursor.eat(tag)) {}
    let start = reader.cursor;
    let outcome = reader.body(evidence);
    let used = |cursor: Cursor| text.len() - cursor.0.len();
    let is_known = |name: &str| alias::tool(name, known).is_some();
    let flaw = match outcome {
        Ok(Body::Answer(answer)) => return (Found::Answer(answer), used(reader.cursor)),
        Ok(Body::Data) if evidence == Evidence::Bare => return (Found::Data, used(reader.cursor)),
        Ok(Body::Data) => Flaw::Malformed("it needs a name and arguments"),
        Ok(Body::Calls) => {
            let body_end = used(reader.cursor);
            while CLOSERS.iter().any(|tag| reader.cursor.eat(tag)) {}
            let all_known = reader.calls.iter().all(|(name, _)| is_known(name));
            let stands_alone = used(reader.cursor) > body_end || ends_line(&mut reader.cursor);
            if evidence == Evidence::Bare && !(all_known && stands_alone) {
                return (Found::Data, body_end);
            }
            let call = |(name, arguments): (String, Value)| match alias::tool(&name, known) {
                Some(spec) => new_call(&spec.name, arguments.to_string()),
                None => broken(Some(&name), "there is no such tool", ""),
            };
            return (
                Found::Calls(reader.calls.into_iter().map(call).collect()),
                used(reader.cursor),
            );
        }
        Err(flaw) => flaw,
    };
    if let Some(answer) = unfinished_answer(start) {
        return (Found::Answer(answer), text.len());
    }
    let name = reader.name.or_else(|| leading_name(start, evidence));
    if evidence == Evidence::Bare && !name.as_deref().is_some_and(is_known) {
        return (Found::Nothing, 0);
    }
    let spec = name.as_deref().and_then(|name| alias::tool(name, known));
    let name = spec.map(|spec| spec.name.as_str()).or(name.as_deref());
    (Found::Broken(broken(name, &flaw.to_string(), text)), text.len())
}

/// Whether the text after an opening tag in the middle of a sentence is a body, not more prose.
pub(super) fn starts_body(text: &str) -> bool {
    let mut cursor = Cursor(text);
    let name = cursor.name();
    let follows = |marks: &[&str]| marks.iter().any(|mark| cursor.sees(mark));
    match name {
        "" => cursor.at_end() || follows(&["{", "[", "<function", "<｜tool▁call▁begin"]),
        "call" => follows(&[":"]),
        _ => follows(&AFTER_NAME) || follows(&["</tool_call>"]) || cursor.0.starts_with('('),
    }
}

pub(super) fn too_many() -> ToolCall {
    broken(None, &format!("a reply may hold at most {MAX_TEXT_CALLS} calls"), "")
}

fn new_call(name: &str, arguments: String) -> ToolCall {
    ToolCall { id: String::new(), name: name.into(), arguments }
}

fn broken(name: Option<&str>, why: &str, written: &str) -> ToolCall {
    // The call goes back to the provider in the history, where only such names are valid.
    let valid = |name: &&str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    };
    let arguments = format!("{UNREADABLE}{why}\n{}", text::head_and_tail(written, 600));
    new_call(name.filter(valid).unwrap_or(NAMELESS), arguments)
}

fn ends_line(cursor: &mut Cursor) -> bool {
    let rest = cursor.0.trim_start_matches([' ', '\t', '\r', ';', ',']);
    let ends = rest.is_empty() || rest.starts_with(['\n', '{']);
    if ends {
        cursor.0 = rest;
    }
    ends
}

/// The name at the head of JSON that cannot be read to its end.
fn leading_name(mut cursor: Cursor, evidence: Evidence) -> Option<String> {
    let key = |cursor: &mut Cursor| {
        let key = cursor.value(Dialect::Json).ok()?;
        key.as_str().filter(|_| cursor.eat(":")).map(str::to_owned)
    };
    cursor.eat("[");
    cursor.expect("{", "").ok()?;
    loop {
        let first = key(&mut cursor)?;
        if first == "function" && cursor.eat("{") {
            continue;
        }
        let value = cursor.value(Dialect::Json).ok()?;
        cursor.eat(",");
        if NAME_KEYS.contains(&first.as_str()) {
            let is_data = key(&mut cursor).is_some_and(|next| !ARGUMENT_KEYS.contains(&&*next));
            let is_call = evidence == Evidence::Tagged || first != "name" || !is_data;
            return value.as_str().filter(|_| is_call).map(str::to_owned);
        }
    }
}

/// As much of a `final_answer` as there is. Unlike half a call, half an answer does no harm.
fn unfinished_answer(mut cursor: Cursor) -> Option<String> {
    if !["{", "\"final_answer\"", ":", "\""].iter().all(|token| cursor.eat(token)) {
        return None;
    }
    let written = cursor.0.trim_end();
    let written = written.strip_suffix('}').map_or(written, str::trim_end);
    let written = written.trim_end_matches(['"', '\\']);
    let decoded = super::literal::parse(&format!("\"{written}\""));
    Some(decoded.ok().as_ref().and_then(Value::as_str).unwrap_or(written).into())
}

enum Body {
    Calls,
    Answer(String),
    Data,
}

struct Reader<'a> {
    cursor: Cursor<'a>,
    /// The name of the call being read, for the error if it is broken.
    name: Option<String>,
    calls: Vec<(String, Value)>,
}

impl<'a> Reader<'a> {
    fn body(&mut self, evidence: Evidence) -> Result<Body, Flaw> {
        let mut ahead = self.cursor;
        if ahead.eat("[") && !ahead.name().is_empty() && ahead.sees("(") {
            self.cursor.eat("[");
            let mut cursor = self.cursor;
            let read = cursor.list("]", |cursor| self.python(cursor));
            self.cursor = cursor;
            return read.map(|()| Body::Calls);
        }
        if self.cursor.sees("{") || self.cursor.sees("[") {
            let value = self.cursor.value(Dialect::Json)?;
            return Ok(self.json(value, evidence));
        }
        let arguments = if self.cursor.eat(FUNCTION) {
            self.function()?
        } else if ["<|start|>", "<|channel|>", RECIPIENT].iter().any(|tag| self.cursor.sees(tag)) {
            self.harmony()?
        } else {
            let mut cursor = self.cursor;
            if !cursor.name().is_empty() && cursor.sees("(") {
                cursor = self.cursor;
                self.python(&mut cursor)?;
                self.cursor = cursor;
                return Ok(Body::Calls);
            }
            self.name_first()?
        };
        self.calls.push((self.name.take().unwrap_or_default(), arguments));
        Ok(Body::Calls)
    }

    fn read_name(&mut self) -> Result<(), Flaw> {
        match self.cursor.name() {
            "" if self.cursor.at_end() => Err(Flaw::CutOff),
            "" => Err(Flaw::Malformed("the tool's name is missing")),
            name => {
                self.name = Some(name.into());
                Ok(())
            }
        }
    }

    fn object(&mut self) -> Result<Value, Flaw> {
        let mut ahead = self.cursor;
        ahead.expect("{", "its arguments are not a JSON object")?;
        self.cursor.value(Dialect::Json)
    }

    /// Hermes, Llama, older Mistral, LM Studio and our own form.
    fn json(&mut self, value: Value, evidence: Evidence) -> Body {
        let items = match value {
            Value::Array(items) => items,
            Value::Object(mut fields) => {
                let alone =
                    fields.keys().filter(|key| !SIDE_KEYS.contains(&key.as_str())).count() == 1;
                if alone && let Some(Value::String(answer)) = fields.get_mut("final_answer") {
                    return Body::Answer(std::mem::take(answer));
                }
                match fields.get_mut("tool_calls") {
                    Some(Value::Array(items)) if alone => std::mem::take(items),
                    _ => vec![fields.into()],
                }
            }
            _ => Vec::new(),
        };
        let calls: Option<Vec<_>> =
            items.into_iter().map(|item| envelope(item, evidence)).collect();
        self.calls = calls.unwrap_or_default();
        if self.calls.is_empty() { Body::Data } else { Body::Calls }
    }

    /// LFM2: `read(path="a")`.
    fn python(&mut self, cursor: &mut Cursor) -> Result<(), Flaw> {
        const BY_NAME: &str = "each argument needs its name";
        let name = cursor.name().to_owned();
        self.name = Some(name.clone());
        cursor.expect("(", "its arguments are missing")?;
        let mut arguments = Map::new();
        cursor.list(")", |cursor| {
            let key = cursor.name();
            cursor.expect("=", BY_NAME)?;
            arguments.insert(key.into(), cursor.value(Dialect::Python)?);
            Ok(())
        })?;
        self.calls.push((name, arguments.into()));
        Ok(())
    }

    /// Qwen3-Coder's `read><parameter=path>a</parameter></function>` and Llama's `read>{...}`.
    fn function(&mut self) -> Result<Value, Flaw> {
        self.read_name()?;
        self.cursor.expect(">", "the function tag is not closed")?;
        if self.cursor.sees("{") {
            return self.object();
        }
        let mut arguments = Map::new();
        while self.cursor.eat("<parameter=") {
            let key = self.cursor.name();
            self.cursor.expect(">", "a parameter tag is not closed")?;
            let value =
                self.raw_value("</parameter>", &["<parameter=", "</function>", "</tool_call>"])?;
            let value = value.strip_prefix("\r\n").or(value.strip_prefix('\n')).unwrap_or(value);
            let value = value.strip_suffix("\r\n").or(value.strip_suffix('\n')).unwrap_or(value);
            arguments.insert(key.into(), value.into());
        }
        // Without its end, more parameters may have been coming.
        if !self.cursor.sees("</tool_call>") {
            self.cursor.expect("</function>", "</function> is missing")?;
        }
        Ok(arguments.into())
    }

    /// gpt-oss: a header with `to=functions.read` somewhere in it, then the arguments.
    fn harmony(&mut self) -> Result<Value, Flaw> {
        self.cursor.until("to=")?;
        self.read_name()?;
        let rest = [
            "<|channel|>",
            "<|constrain|>",
            "<|message|>",
            "commentary",
            "analysis",
            "json",
            "code",
        ];
        while rest.iter().any(|word| self.cursor.eat(word)) {}
        self.object()
    }

    /// GLM, newer Mistral, Gemma and DeepSeek.
    fn name_first(&mut self) -> Result<Value, Flaw> {
        let mut ahead = self.cursor;
        let typed = ahead.eat("function") && ahead.eat(SEPARATOR);
        if typed {
            self.cursor = ahead;
        }
        self.cursor.eat("call:");
        self.read_name()?;
        if self.cursor.sees("<arg_key>") || self.cursor.sees("</tool_call>") {
            return self.key_value_tags();
        }
        if self.cursor.eat("[CALL_ID]") {
            self.cursor.name();
        }
        let _ = self.cursor.eat("[ARGS]") || self.cursor.eat(SEPARATOR);
        // Early DeepSeek models fence the arguments.
        let fenced = typed && self.cursor.eat("```json");
        let arguments = self.object()?;
        if fenced {
            self.cursor.eat("```");
        }
        Ok(arguments)
    }

    fn key_value_tags(&mut self) -> Result<Value, Flaw> {
        let mut arguments = Map::new();
        while self.cursor.eat("<arg_key>") {
            let key = self.cursor.name();
            self.cursor.expect("</arg_key>", "</arg_key> is missing")?;
            self.cursor.expect("<arg_value>", "<arg_value> is missing")?;
            let value = self.raw_value("</arg_value>", &["<arg_key>", "</tool_call>"])?;
            arguments.insert(key.into(), value.into());
        }
        let mut ahead = self.cursor;
        ahead.expect("</tool_call>", "</tool_call> is missing")?;
        Ok(arguments.into())
    }

    /// A value that has no escapes. It may hold its own closing tag, so it ends only at one that is
    /// followed by what may come `next`. It stays a string until `repair` types it by the schema.
    fn raw_value(&mut self, close: &str, next: &[&str]) -> Result<&'a str, Flaw> {
        let text = self.cursor.0;
        let after = |at: usize| Cursor(&text[at + close.len()..]);
        let mut ends = text.match_indices(close).map(|(at, _)| at);
        let end =
            ends.find(|at| next.iter().any(|tag| after(*at).sees(tag))).ok_or(Flaw::CutOff)?;
        // A value that swallowed the next opening tag has lost its own end.
        if text[..end].matches(next[0]).count() > text[..end].matches(close).count() {
            return Err(Flaw::Malformed("a value lacks its closing tag"));
        }
        self.cursor = after(end);
        Ok(&text[..end])
    }
}

/// The name and arguments of one JSON call, or None for other data.
fn envelope(value: Value, evidence: Evidence) -> Option<(String, Value)> {
    let Value::Object(mut fields) = value else { return None };
    if fields.get("function").is_some_and(Value::is_object) {
        return envelope(fields.shift_remove("function")?, evidence);
    }
    // `name` comes last: beside `tool`, a `name` is an argument.
    let key =
        NAME_KEYS.into_iter().rev().find(|key| fields.get(*key).is_some_and(Value::is_string))?;
    let name = fields.shift_remove(key)?.as_str()?.to_owned();
    let is_call = evidence == Evidence::Tagged || key == "tool";
    match ARGUMENT_KEYS.iter().find_map(|key| fields.shift_remove(*key)) {
        Some(arguments) => {
            let plain = fields.keys().all(|key| SIDE_KEYS.contains(&key.as_str()));
            (is_call || plain).then_some((name, arguments))
        }
        None => is_call.then(|| (name, fields.into())),
    }
}
