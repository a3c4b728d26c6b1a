//! Chat Completions chunks and whole replies, as every compatible server bends them.

use serde_json::Value;

use super::{MAX_PARTS, Reading, Sink, Tokens, append, filled, items, odds};
use crate::provider::Stop;
use crate::provider::fault::{Cause, Fault};

pub(super) fn read(reading: &mut Reading, event: &Value, sink: Sink<'_>) -> Result<(), Fault> {
    let choice = &event["choices"][0];
    if !choice["error"].is_null() {
        return Err(Fault::of_event(choice));
    }
    if let Some(why) = filled(&event["x_groq"]["error"]) {
        return Err(Fault::saying(Cause::Cut, why));
    }
    let usages = [&event["usage"], &choice["usage"], &event["x_groq"]["usage"]];
    if let Some(usage) = usages.into_iter().find(|usage| usage.is_object()) {
        reading.draft.tokens = tokens(usage);
    }
    let whole = !choice["delta"].is_object() && choice["message"].is_object();
    let delta = &choice[if whole { "message" } else { "delta" }];

    // Some servers send the same reasoning under two names.
    let thoughts = ["reasoning_content", "reasoning", "reasoning_text"].map(|name| &delta[name]);
    if let Some(thought) = thoughts.into_iter().find(|thought| filled(thought).is_some()) {
        reading.think(thought, sink);
    }
    reading.draft.memo.echo_reasoning |= filled(thoughts[0]).is_some();
    reading.draft.memo.echo_as_reasoning |= filled(thoughts[1]).is_some();
    reading.say(&delta["content"], sink);
    if !delta.is_object() {
        odds::read(&choice["logprobs"]["content"], sink);
        reading.say(&choice["text"], sink);
    }
    for part in items(&delta["content"]) {
        items(&part["thinking"]).for_each(|thought| reading.think(&thought["text"], sink));
        if part["thinking"].is_array() {
            let signature = reading.draft.memo.thinking_chunk.get_or_insert_default();
            if let Some(given) = filled(&part["signature"]) {
                *signature = given.into();
            }
        }
        reading.say(&part["text"], sink);
    }
    if filled(&delta["refusal"]).is_some() {
        reading.say(&delta["refusal"], sink);
        reading.draft.stop = Some(Stop::Declined);
    }
    for fragment in items(&delta["tool_calls"]) {
        if !whole && is_repeat(reading, fragment) {
            continue;
        }
        let known = if whole { None } else { continued_call(reading, fragment) };
        take_fragment(reading, known, fragment, &fragment["function"]);
    }
    if delta["function_call"].is_object() {
        let known = reading.draft.calls.len().checked_sub(1);
        take_fragment(reading, known, &Value::Null, &delta["function_call"]);
    }
    for detail in items(&delta["reasoning_details"]) {
        keep_detail(reading, detail)?;
    }

    let reason = filled(&choice["finish_reason"]).map(str::to_ascii_lowercase);
    let stop = match reason.as_deref() {
        None if !whole => return Ok(()),
        Some("model_context_window_exceeded") if reading.produced == 0 => {
            return Err(Cause::Overflow { window: None }.into());
        }
        Some("length" | "max_tokens" | "model_length" | "model_context_window_exceeded") => {
            Stop::Length
        }
        Some(
            "safety" | "recitation" | "sensitive" | "prohibited_content" | "blocklist" | "spii",
        ) => Stop::Declined,
        Some("error" | "network_error" | "insufficient_system_resource" | "abort" | "aborted") => {
            return Err(Cause::Server.into());
        }
        Some(reason)
            if reason.ends_with("malformed_function_call")
                || reason.ends_with("unexpected_tool_call") =>
        {
            return Err(Cause::BadGeneration { text: None }.into());
        }
        Some(reason) if reason.starts_with("content_filter") => Stop::Declined,
        // `stop` and `tool_calls` are mixed up too often to mean more than this.
        _ => Stop::End,
    };
    if matches!(reading.draft.stop, None | Some(Stop::End)) {
        reading.draft.stop = Some(stop);
    }
    Ok(())
}

/// Whether a fragment only says again, id and all, what the last call already holds.
fn is_repeat(reading: &Reading, fragment: &Value) -> bool {
    let function = &fragment["function"];
    reading.draft.calls.last().is_some_and(|call| {
        filled(&fragment["id"]) == Some(&call.id)
            && function["name"] == *call.name
            && function["arguments"] == *call.arguments
            && call.arguments.ends_with('}')
    })
}

/// The call that a fragment belongs to, or `None` if it opens one.
fn continued_call(reading: &mut Reading, fragment: &Value) -> Option<usize> {
    let (calls, id) = (&reading.draft.calls, filled(&fragment["id"]));
    let index = fragment["index"].as_u64();
    let at = match index {
        Some(_) => reading.call_at(index)?,
        None => {
            let by_id = id.and_then(|id| calls.iter().rposition(|call| call.id == id));
            by_id.or(calls.len().checked_sub(1))?
        }
    };
    let (call, function) = (&calls[at], &fragment["function"]);
    let name = filled(&function["name"]).filter(|_| !call.name.is_empty());
    let new_id = id.is_some_and(|id| !call.id.is_empty() && call.id != id);
    if new_id && (name.is_some() || index.is_none()) {
        return None;
    }
    // Some servers give every call the same index, or none, and no id to tell them apart.
    let arguments = &function["arguments"];
    let opens = arguments.is_object() || filled(arguments).is_some_and(|new| new.starts_with('{'));
    if name.is_some_and(|name| opens || name != call.name) && call.arguments.ends_with('}') {
        if serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok() {
            return None;
        }
        // Counted against the limit, so that a stream cannot have this parsed without end.
        reading.produced += call.arguments.len() / 16;
    }
    Some(at)
}

fn take_fragment(reading: &mut Reading, known: Option<usize>, fragment: &Value, function: &Value) {
    let (id, name) = (&fragment["id"], &function["name"]);
    let at = known.unwrap_or_else(|| reading.open_call(fragment["index"].as_u64(), id, name));
    let call = &mut reading.draft.calls[at];
    for (field, given) in [(&mut call.id, id), (&mut call.name, name)] {
        if field.is_empty() {
            field.push_str(filled(given).unwrap_or_default());
        }
    }
    reading.extend_call(at, &function["arguments"]);
    if fragment["extra_content"].is_object() {
        let extras = &mut reading.draft.memo.extras;
        extras.resize(extras.len().max(at + 1), Value::Null);
        extras[at] = fragment["extra_content"].clone();
    }
}

/// OpenRouter streams each of its `reasoning_details` in pieces, and wants it back whole.
fn keep_detail(reading: &mut Reading, detail: &Value) -> Result<(), Fault> {
    let kept = reading.draft.memo.fields.entry("reasoning_details");
    let (Value::Array(kept), Some(fields)) =
        (kept.or_insert(Value::Array(Vec::new())), detail.as_object())
    else {
        return Ok(());
    };
    reading.produced += detail.to_string().len();
    let continues = |last: &&mut Value| {
        detail["data"].is_null() && ["type", "index"].iter().all(|key| last[key] == detail[key])
    };
    match kept.last_mut().filter(continues) {
        None => kept.push(detail.clone()),
        Some(last) => {
            for (name, value) in fields {
                match (name.as_str(), filled(value)) {
                    ("text" | "summary", Some(piece)) => append(last, name, piece),
                    (_, Some(_)) => last[name] = value.clone(),
                    _ => {}
                }
            }
        }
    }
    if kept.len() > MAX_PARTS { Err(Cause::TooLarge.into()) } else { Ok(()) }
}

fn tokens(usage: &Value) -> Tokens {
    let details = &usage["prompt_tokens_details"];
    let input = usage["prompt_tokens"].as_u64();
    // Gemini and xAI leave reasoning out of `completion_tokens`, but not out of the total.
    let rest = usage["total_tokens"].as_u64().zip(input).map(|(all, i)| all.saturating_sub(i));
    let cached = details["cached_tokens"]
        .as_u64()
        .or(usage["prompt_cache_hit_tokens"].as_u64())
        .or(usage["num_cached_tokens"].as_u64())
        .or(usage["cached_tokens"].as_u64());
    // With the user's own key, `cost` is only OpenRouter's fee.
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
    let upstream = if usage["is_byok"] == true { upstream } else { Some(0.0) };
    Tokens {
        input,
        cache_read: cached.unwrap_or(0),
        cache_write: details["cache_write_tokens"].as_u64().unwrap_or(0),
        output: usage["completion_tokens"].as_u64().max(rest),
        charged: usage["cost"]
            .as_f64()
            .zip(upstream)
            .map(|(fee, rest)| fee + rest)
            .filter(|cost| *cost >= 0.0),
    }
}
