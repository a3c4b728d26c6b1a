//! A scripted reply on each wire, and a scripted server's way of counting tokens.

use serde_json::{Value, json};
use tera_pilot::provider::Wire;

use crate::harness::{Reply, http};
use crate::provider::events;

/// Four ASCII characters or one other to a token, and one for each field. It shares nothing with
/// the product's estimate.
pub fn tokens(value: &Value) -> u64 {
    match value {
        Value::String(text) => {
            text.chars().map(|c| if c.is_ascii() { 1 } else { 4 }).sum::<u64>().div_ceil(4)
        }
        Value::Array(items) => items.iter().map(tokens).sum(),
        Value::Object(fields) => fields.values().map(|field| 1 + tokens(field)).sum(),
        _ => 1,
    }
}

pub struct Said {
    pub serial: usize,
    pub input_tokens: u64,
    pub text: String,
    pub calls: Vec<(&'static str, Value)>,
}

impl Said {
    /// With reasoning that must go back to this wire's model, and to no other.
    pub fn on(self, wire: Wire) -> Reply {
        let Self { serial, input_tokens, text, calls } = self;
        let calls = calls
            .iter()
            .enumerate()
            .map(|(at, (name, arguments))| (at, format!("call_{serial}_{at}"), name, arguments));
        let body = match wire {
            Wire::Chat => {
                // An id that the other wires do not allow.
                let calls = calls.map(|(index, id, name, arguments)| {
                    let function = json!({ "name": name, "arguments": arguments.to_string() });
                    json!({ "index": index, "id": format!("functions.{id}:0"), "function": function })
                });
                let delta = json!({ "content": text, "reasoning_content": "Hmm.", "tool_calls": calls.collect::<Vec<_>>() });
                let choice = json!({ "delta": delta, "finish_reason": "stop" });
                events([json!({ "choices": [choice], "usage": { "prompt_tokens": input_tokens } })])
                    + "data: [DONE]\n\n"
            }
            Wire::Ollama => {
                let calls = calls.map(|(_, _, name, arguments)| json!({ "function": { "name": name, "arguments": arguments } }));
                let message = json!({ "content": text, "thinking": "Hmm.", "tool_calls": calls.collect::<Vec<_>>() });
                json!({ "message": message, "done": true, "done_reason": "stop", "prompt_eval_count": input_tokens }).to_string() + "\n"
            }
            Wire::Anthropic => {
                let thinking = (
                    json!({ "type": "thinking", "thinking": "" }),
                    json!({ "type": "signature_delta", "signature": "c2ln" }),
                );
                let text = (
                    json!({ "type": "text", "text": "" }),
                    json!({ "type": "text_delta", "text": text }),
                );
                let calls = calls.map(|(_, id, name, arguments)| {
                    let delta = json!({ "type": "input_json_delta", "partial_json": arguments.to_string() });
                    (json!({ "type": "tool_use", "id": id, "name": name, "input": {} }), delta)
                });
                let blocks = [thinking, text].into_iter().chain(calls).enumerate().flat_map(|(index, (block, delta))| {
                    [
                        json!({ "type": "content_block_start", "index": index, "content_block": block }),
                        json!({ "type": "content_block_delta", "index": index, "delta": delta }),
                        json!({ "type": "content_block_stop", "index": index }),
                    ]
                });
                let start = json!({ "type": "message_start", "message": { "usage": { "input_tokens": input_tokens } } });
                let end = [
                    json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" } }),
                    json!({ "type": "message_stop" }),
                ];
                events([start].into_iter().chain(blocks).chain(end))
            }
            Wire::Responses => {
                let reasoning = json!({ "type": "reasoning", "id": format!("rs_{serial}"), "summary": [], "encrypted_content": "ZW5j" });
                let message = json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] });
                let calls = calls.map(|(_, id, name, arguments)| {
                    json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string() })
                });
                let items = [reasoning, message].into_iter().chain(calls).enumerate();
                let items = items.map(|(index, item)| json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
                let end = json!({ "type": "response.completed", "response": { "usage": { "input_tokens": input_tokens } } });
                events(items.chain([end]))
            }
        };
        http(200, "text/event-stream", body)
    }
}
