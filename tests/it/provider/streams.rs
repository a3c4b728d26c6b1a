//! The stream decoders: real captures, and the ways in which servers bend the formats.

use tera_pilot::provider::{Cause, Decoder, Delta, Draft, Fault, Stop};

use super::*;

const PIECE: usize = 101;

fn decode<'a>(wire: Wire, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Draft, Fault> {
    let (mut text, mut reasoning) = (String::new(), String::new());
    let mut sink = |delta: Delta<'_>| match delta {
        Delta::Text(piece) => text += piece,
        Delta::Token(_) => {}
        Delta::Reasoning(piece) => reasoning += piece,
    };
    let mut decoder = Decoder::new(wire);
    for piece in pieces {
        decoder.push(piece, &mut sink)?;
    }
    let draft = decoder.finish(&mut sink)?;
    assert_eq!(
        (&draft.text, &draft.reasoning),
        (&text, &reasoning),
        "deltas differ from the draft"
    );
    Ok(draft)
}

/// Decodes it whole, then a byte at a time, then with a cut at every byte between longer pieces.
#[track_caller]
fn at_every_split(wire: Wire, bytes: &[u8]) -> Result<Draft, Fault> {
    let whole = decode(wire, [bytes]);
    assert_eq!(decode(wire, bytes.chunks(1)), whole, "a byte at a time");
    for at in 0..bytes.len().min(PIECE) {
        let pieces = [&bytes[..at]].into_iter().chain(bytes[at..].chunks(PIECE));
        assert_eq!(decode(wire, pieces), whole, "cut at {at} and every {PIECE} bytes on");
    }
    whole
}

fn calls(draft: &Draft) -> Vec<String> {
    draft.calls.iter().map(|call| format!("{} {} {}", call.id, call.name, call.arguments)).collect()
}

#[test]
fn every_capture_reads_the_same_however_it_is_split() {
    let mut seen = Vec::new();
    for entry in std::fs::read_dir(harness::fixture("wire")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let wire = match name.rsplit('.').next().unwrap() {
            "sse" => Wire::Chat,
            "ndjson" => Wire::Ollama,
            _ => continue,
        };
        let summary = match at_every_split(wire, &capture(&name)) {
            Err(fault) => format!("{:?}", fault.cause),
            Ok(Draft { text, calls, stop, tokens, .. }) => {
                let calls: Vec<_> =
                    calls.iter().map(|c| format!("{}{}", c.name, c.arguments)).collect();
                let (input, output) = (tokens.input.unwrap(), tokens.output.unwrap());
                let text: String = text.chars().take(30).collect();
                format!(
                    "{:?} {input}({})+{output} {text:?} {}",
                    stop.unwrap(),
                    tokens.cache_read,
                    calls.join(" ")
                )
            }
        };
        seen.push(format!("{name}: {}", summary.trim_end()));
    }
    seen.sort();
    assert_eq!(seen.join("\n"), include_str!("captures.txt").trim_end());
}

#[test]
fn each_wire_yields_reasoning_text_calls_and_tokens() {
    for wire in Wire::ALL {
        let draft = at_every_split(wire, &sample(wire, "calls")).unwrap();
        assert_eq!(
            (&*draft.reasoning, &*draft.text),
            ("Two files to read.", "Reading both: 文 🙂")
        );
        let expected =
            [r#"call_a read_file {"path":"é.txt"}"#, r#"call_b read_file {"path":"b.txt"}"#];
        assert_eq!(calls(&draft), expected);
        assert_eq!((draft.tokens.input, draft.tokens.output), (Some(120), Some(30)));
        assert_eq!(draft.tokens.cache_read, if wire == Wire::Ollama { 0 } else { 100 });
    }
}

#[test]
fn a_stream_that_ends_at_any_byte_is_either_whole_or_cut() {
    for wire in Wire::ALL {
        let bytes = sample(wire, "calls");
        let whole = decode(wire, [&bytes[..]]).unwrap();
        let mut cut = 0;
        for end in 0..bytes.len() {
            match decode(wire, [&bytes[..end]]) {
                Ok(draft) => assert_eq!((&draft.calls, &draft.text), (&whole.calls, &whole.text)),
                Err(fault) => {
                    assert_eq!(fault.cause, Cause::Cut, "{wire:?} at {end}");
                    cut += 1;
                }
            }
        }
        assert!(cut > bytes.len() * 3 / 4);
    }
}

#[test]
fn fragments_of_calls_are_joined_however_a_server_labels_them() {
    let part = |index: Value, id: Value, name: Value, arguments: Value| {
        let function = json!({ "name": name, "arguments": arguments });
        json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] })
    };
    let cases = json!([
        ["the id comes once", [[0, "a", "f", "{\"x\""], [0, null, null, ":1}"]], ["a f {\"x\":1}"]],
        ["empty means absent", [[0, "a", "f", "{"], [0, "", "", "}"]], ["a f {}"]],
        ["id and name repeat", [[0, "a", "f", "{"], [0, "a", "f", "}"], [0, "a", "f", ""]], ["a f {}"]],
        ["each fragment has a new id", [[0, "a", "f", "{"], [0, "b", null, "}"]], ["a f {}"]],
        ["the name comes late", [[0, "a", null, "{"], [0, null, "f", "}"]], ["a f {}"]],
        ["interleaved", [[0, "a", "f", "{"], [1, "b", "g", "{ "], [0, null, null, "}"], [1, null, null, "}"]], ["a f {}", "b g { }"]],
        ["no index", [[null, "a", "f", "{"], [null, null, null, "}"], [null, "b", "f", "{}"]], ["a f {}", "b f {}"]],
        ["one index for all", [[0, "a", "f", "{}"], [0, "b", "f", "{"], [0, null, null, "}"]], ["a f {}", "b f {}"]],
        ["no index and no id", [[null, "", "f", "{}"], [null, "", "f", "{ }"], [null, "", "g", ""]], [" f {}", " f { }", " g {}"]],
        ["braces inside a string", [[0, "a", "f", "{\"x\":\"}"], [0, "a", "f", "{\"}"]], ["a f {\"x\":\"}{\"}"]],
        ["the whole call again", [[0, "a", "f", "{"], [0, null, null, "}"], [0, "a", "f", "{}"]], ["a f {}"]],
        ["arguments as an object", [[0, "a", "f", { "x": 1 }]], ["a f {\"x\":1}"]],
        ["a huge index", [[u64::MAX, "a", "f", null]], ["a f {}"]],
    ]);
    for case in cases.as_array().unwrap() {
        let parts = case[1].as_array().unwrap().iter();
        let parts = parts.map(|p| part(p[0].clone(), p[1].clone(), p[2].clone(), p[3].clone()));
        let draft = at_every_split(Wire::Chat, deltas(parts.collect(), "stop").as_bytes());
        assert_eq!(json!(calls(&draft.unwrap())), case[2], "{}", case[0]);
    }
}

#[test]
fn loose_framing_is_accepted() {
    let plain = deltas(json!([{ "content": "é" }]), "stop");
    let whole = json!({ "choices": [{ "message": { "content": "é" } }] });
    for body in [
        plain.replace('\n', "\r\n"),
        plain.replace("data: ", "data:"),
        format!("\u{feff}: OPENROUTER PROCESSING\n\nevent: ping\ndata: ping\n\n{plain}"),
        plain.replace("data: [DONE]\n\n", ""),
        plain.replace("\n\ndata: [DONE]\n\n", ""),
        deltas(json!([{ "content": "é" }]), ""),
        format!("{plain}data: trailing rubbish\n\n"),
        format!("\n\n{whole:#}"),
    ] {
        assert_eq!(at_every_split(Wire::Chat, body.as_bytes()).unwrap().text, "é", "{body}");
    }
}

#[test]
fn reasoning_and_usage_are_found_under_any_name() {
    let thinking = json!([{ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] }]);
    for delta in [
        json!({ "reasoning_content": "hm", "reasoning": "hm" }),
        json!({ "reasoning_content": "", "reasoning": "hm" }),
        json!({ "reasoning_text": "hm" }),
        json!({ "content": thinking }),
    ] {
        let draft = decode(Wire::Chat, [deltas(json!([delta]), "stop").as_bytes()]).unwrap();
        assert_eq!((&*draft.reasoning, &*draft.text), ("hm", ""));
    }
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 14, "prompt_cache_hit_tokens": 4 });
    for event in [
        json!({ "choices": [{ "finish_reason": "stop", "usage": usage }] }),
        json!({ "choices": [{ "finish_reason": "stop" }], "x_groq": { "usage": usage } }),
    ] {
        let tokens = decode(Wire::Chat, [events([event]).as_bytes()]).unwrap().tokens;
        assert_eq!((tokens.input, tokens.cache_read, tokens.output), (Some(9), 4, Some(5)));
    }
}

#[test]
fn each_way_to_end_is_told_apart() {
    use Wire::*;
    let chat = |reason| (Chat, deltas(json!([]), reason));
    let anthropic = |reason| {
        (
            Anthropic,
            events([json!({ "type": "message_delta", "delta": { "stop_reason": reason } })]),
        )
    };
    let incomplete = |reason| {
        let response = json!({ "incomplete_details": { "reason": reason } });
        (Responses, events([json!({ "type": "response.incomplete", "response": response })]))
    };
    let failed = json!({ "error": { "code": "context_length_exceeded", "message": "Too long." } });
    let overloaded = json!({ "type": "error", "error": { "type": "overloaded_error" } });
    let bad_generation = Cause::BadGeneration { text: None };
    for ((wire, body), expected) in [
        (chat("tool_calls"), Ok(Stop::End)),
        (chat("MAX_TOKENS"), Ok(Stop::Length)),
        (chat("content_filter"), Ok(Stop::Declined)),
        (chat("RECITATION"), Ok(Stop::Declined)),
        (chat("error"), Err(Cause::Server)),
        (chat("model_context_window_exceeded"), Err(Cause::Overflow { window: None })),
        (
            (Chat, deltas(json!([{ "content": "Half" }]), "model_context_window_exceeded")),
            Ok(Stop::Length),
        ),
        (
            (
                Chat,
                events([json!({ "x_groq": { "error": "over_capacity" } })]) + "data: [DONE]\n\n",
            ),
            Err(Cause::Cut),
        ),
        (chat("aborted"), Err(Cause::Server)),
        (chat("PROHIBITED_CONTENT"), Ok(Stop::Declined)),
        (chat("function_call_filter: MALFORMED_FUNCTION_CALL"), Err(bad_generation.clone())),
        ((Chat, deltas(json!([{ "refusal": "No." }]), "stop")), Ok(Stop::Declined)),
        (
            (Chat, events([json!({ "error": { "code": 429, "message": "Wait" } })])),
            Err(Cause::RateLimit),
        ),
        ((Chat, "event: error\ndata: it broke\n\n".into()), Err(Cause::Server)),
        ((Chat, "data: {]\n\n".into()), Err(Cause::Garbled)),
        ((Chat, "{\"status\": \"ok\"}".into()), Err(Cause::Garbled)),
        ((Chat, "<!doctype html>".into()), Err(Cause::Rejected)),
        (anthropic("max_tokens"), Ok(Stop::Length)),
        (anthropic("model_context_window_exceeded"), Ok(Stop::Length)),
        (anthropic("refusal"), Ok(Stop::Declined)),
        ((Anthropic, format!("event: error\ndata: {overloaded}\n\n")), Err(Cause::Busy)),
        (incomplete("max_output_tokens"), Ok(Stop::Length)),
        (incomplete("content_filter"), Ok(Stop::Declined)),
        (
            (Responses, events([json!({ "type": "response.failed", "response": failed })])),
            Err(Cause::Overflow { window: None }),
        ),
        (
            (Responses, events([json!({ "type": "error", "code": "server_error" })])),
            Err(Cause::Server),
        ),
        ((Ollama, r#"{"done":true,"done_reason":"length"}"#.into()), Ok(Stop::Length)),
        ((Ollama, r#"{"error":"error parsing tool call: raw='x'"}"#.into()), Err(bad_generation)),
    ] {
        let ended = at_every_split(wire, body.as_bytes());
        assert_eq!(ended.map(|draft| draft.stop.unwrap()).map_err(|f| f.cause), expected, "{body}");
    }
}

#[test]
fn a_reply_past_a_limit_is_refused() {
    let refusal =
        |wire, body: String| decode(wire, body.as_bytes().chunks(1 << 16)).unwrap_err().cause;
    let endless = "x".repeat(17 << 20);
    assert_eq!(refusal(Wire::Chat, format!("data: {endless}")), Cause::TooLarge);
    assert_eq!(refusal(Wire::Chat, format!("{{{endless}")), Cause::TooLarge);
    assert_eq!(refusal(Wire::Ollama, format!("{{{endless}")), Cause::TooLarge);
    let piece = format!("{{\"message\":{{\"content\":\"{}\"}}}}\n", &endless[..1 << 20]);
    assert_eq!(refusal(Wire::Ollama, piece.repeat(17)), Cause::TooLarge);
    let many = (0..513).map(|index| json!({ "tool_calls": [{ "index": index }] }));
    assert_eq!(refusal(Wire::Chat, deltas(many.collect(), "stop")), Cause::TooLarge);
    assert_eq!(refusal(Wire::Chat, format!("data: {}\n\n", "[".repeat(100_000))), Cause::Garbled);
}
