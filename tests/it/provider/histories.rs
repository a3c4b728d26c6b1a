//! Any history, however damaged, makes a request that is valid on every wire.

use std::collections::HashSet;

use fastrand::Rng;
use tera_pilot::protocol::{AssistantMessage, Replay, ToolCall, ToolResult};

use super::requests::{image, result, with_image};
use super::*;

const TEXTS: &[&str] = &["", " \n", "Text.", "文 \0 \"quoted\""];
const IDS: &[&str] = &["", "call_0", "functions.read:0", "abcDEF123", "toolu_01-x", "é"];
const NAMES: &[&str] = &["read_file", "read_file", "", "functions.read file"];
const ARGUMENTS: &[&str] = &[
    r#" {"path": "a"} "#,
    r#"{"path":"a",}"#,
    r#"{"path":"cut"#,
    r#"{"path":"\ud800"}"#,
    "",
    "[1]",
    "null",
];

/// One more piece of history: a user's message, or a reply and what follows it.
fn grow(rng: &mut Rng, id: &str, history: &mut Vec<Message>) {
    let mut pick = |from: &[&str]| from[rng.usize(..from.len())].to_owned();
    let mut calls: Vec<_> = (0..3)
        .map(|_| ToolCall { id: pick(IDS), name: pick(NAMES), arguments: pick(ARGUMENTS) })
        .collect();
    let (text, provider) = (pick(TEXTS), pick(&[id, "other"]));
    match rng.u8(..20) {
        0..3 => return history.push(Message::user(Origin::Summary, text)),
        3..5 => return history.push(with_image(&text)),
        5 => calls[0].id = "long".repeat(30),
        6 => calls[0].arguments = format!("{}1{}", "{\"a\":".repeat(200), "}".repeat(200)),
        _ => {}
    }
    calls.truncate(rng.usize(..4));
    let thinking = json!({ "type": "thinking", "thinking": "", "signature": "c2ln" });
    let reasoning = json!({ "type": "reasoning", "id": "rs", "encrypted_content": "ZW5j" });
    let (thinking, reasoning) = (json!({ "verbatim": thinking }), json!({ "verbatim": reasoning }));
    let slots = json!([thinking, reasoning, { "text": { "bytes": 1 } }, "call", thinking, { "text": { "bytes": 99 } }, reasoning]);
    let data =
        rng.choice([json!({ "layout": slots }), json!("unknown"), json!({ "extras": [null, {}] })]);
    let replay = Some(Replay { provider, model: "mock".into(), data: data.unwrap() });
    let mut after: Vec<_> = (calls.iter().map(result))
        .map(|result| {
            let images = if rng.u8(..6) == 0 { vec![image()] } else { Vec::new() };
            Message::Tool(ToolResult { text: text.clone(), images, ..result })
        })
        .collect();
    match rng.u8(..8) {
        0 => drop(after.pop()),
        1 => after.insert(0, Message::user(Origin::Interjection, "Wait.")),
        2 => after.extend(after.first().cloned()),
        3 => calls.clear(),
        _ => {}
    }
    rng.shuffle(&mut after);
    history.push(Message::Assistant(AssistantMessage {
        text,
        reasoning: "Hm.".into(),
        calls,
        replay,
    }));
    history.extend(after);
}

/// The conversation as one list of parts, the same on every wire.
#[derive(Debug, PartialEq)]
pub enum Part {
    User(Value),
    Text(Value),
    Thought(Value),
    Call { id: String, name: String, arguments: Value },
    Result { id: String, text: String },
}

fn parts(body: &Value) -> Vec<Part> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let call = |id: &Value, name: &Value, arguments: &Value| {
        let arguments = match arguments {
            Value::String(text) => serde_json::from_str(text).unwrap(),
            parsed => parsed.clone(),
        };
        Part::Call { id: text(id), name: text(name), arguments }
    };
    let result = |id: &Value, content: &Value| Part::Result { id: text(id), text: text(content) };
    let mut parts = Vec::new();
    for item in body.get("messages").unwrap_or(&body["input"]).as_array().unwrap() {
        let blocks = item["content"].as_array().map_or(std::slice::from_ref(item), Vec::as_slice);
        assert!(!blocks.is_empty());
        for block in blocks {
            let words =
                block.get("text").or(block.get("content")).unwrap_or(&block["type"]).clone();
            let (kind, role) = (block["type"].as_str(), item["role"].as_str());
            parts.extend(match (kind.unwrap_or_default(), role.unwrap_or_default()) {
                (_, "system") => None,
                ("thinking" | "reasoning", _) => Some(Part::Thought(block.clone())),
                ("tool_use", _) => Some(call(&block["id"], &block["name"], &block["input"])),
                ("function_call", _) => {
                    Some(call(&block["call_id"], &block["name"], &block["arguments"]))
                }
                ("tool_result", _) => Some(result(&block["tool_use_id"], &words)),
                ("function_call_output", _) => Some(result(&block["call_id"], &block["output"])),
                (_, "tool") => Some(result(&block["tool_call_id"], &words)),
                (_, "user") => Some(Part::User(words)),
                _ if words == "" && item["tool_calls"].is_array() => None,
                _ => Some(Part::Text(words)),
            });
        }
        for it in item["tool_calls"].as_array().into_iter().flatten() {
            parts.push(call(&it["id"], &it["function"]["name"], &it["function"]["arguments"]));
        }
    }
    parts
}

/// Asserts that a request body is valid for that provider and wire.
pub fn check(id: &str, wire: Wire, body: &Value) -> Vec<Part> {
    let parts = parts(body);
    let plain = |text: &str, most| {
        (1..=most).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let (mut open, mut seen) = (Vec::new(), HashSet::new());
    assert!(matches!(parts[0], Part::User(_)));
    assert!(matches!(parts.last().unwrap(), Part::User(_) | Part::Result { .. }));
    for (at, part) in parts.iter().enumerate() {
        match part {
            Part::User(words) | Part::Text(words) => {
                assert!(!words.as_str().unwrap().trim().is_empty());
                assert!(
                    open.is_empty() || matches!(part, Part::Text(_)),
                    "a call lacks its result"
                );
            }
            Part::Thought(block) => {
                assert_eq!(block["type"] == "thinking", wire == Wire::Anthropic);
                assert!(matches!(
                    parts[at + 1],
                    Part::Text(_) | Part::Thought(_) | Part::Call { .. }
                ));
            }
            Part::Call { id: call, name, arguments } => {
                assert!(plain(name, 64) && arguments.is_object() && seen.insert(call));
                assert!(body["tools"].is_array());
                assert!(match wire {
                    _ if id == "mistral" =>
                        call.len() == 9 && call.chars().all(char::is_alphanumeric),
                    Wire::Chat | Wire::Ollama => (1..=40).contains(&call.len()),
                    _ => plain(call, 64),
                });
                open.push(call);
            }
            Part::Result { id, text } => assert!(open.remove(0) == id && !text.trim().is_empty()),
        }
    }
    assert!(open.is_empty());
    let messages = body["messages"].as_array().map_or(&[][..], Vec::as_slice);
    for pair in messages.windows(2).filter(|_| id == "mistral" || wire == Wire::Anthropic) {
        let roles = [0, 1].map(|at| pair[at]["role"].as_str().unwrap());
        assert!(!matches!(roles, ["user" | "tool", "user"] | ["assistant", "assistant"]));
    }
    assert!(body.to_string().matches("cache_control").count() <= 4);
    assert!(id != "deepseek" || !body.to_string().contains(&image().data), "it has no vision");
    parts
}

#[tokio::test]
async fn any_history_is_valid_on_every_wire_and_extends_the_request_before() {
    for (id, wire, entry) in [
        ("local", Wire::Chat, json!({ "vision": true })),
        ("mistral", Wire::Chat, json!({ "vision": true })),
        ("deepseek", Wire::Chat, json!({})),
        ("gemini", Wire::Chat, json!({})),
        ("ollama", Wire::Ollama, json!({})),
        ("anthropic", Wire::Anthropic, json!({})),
        ("openai", Wire::Responses, json!({ "wire": "responses" })),
    ] {
        let last = Arc::new(Mutex::new(Value::Null));
        let (keep, answer) = (last.clone(), sample(wire, "answer"));
        let server = Server::start(move |request| match &*request.path {
            "/api/show" if wire == Wire::Ollama => {
                http_json(200, json!({ "capabilities": ["completion", "tools", "vision"] }))
            }
            _ if !is_completion(request) => http_json(404, json!({})),
            _ => {
                *keep.lock().unwrap() = request.body.clone();
                stream(answer.clone())
            }
        });
        let client = connected(id, &server, entry).await;
        for seed in 0..12 {
            println!("{id}, seed {seed}");
            let (mut rng, mut history, mut before) = (Rng::with_seed(seed), Vec::new(), Vec::new());
            for _ in 0..8 {
                grow(&mut rng, id, &mut history);
                client.send(&history, tools()).await.unwrap();
                let mut now = check(id, wire, &last.lock().unwrap());
                assert!(now.starts_with(&before), "{before:#?}\n{now:#?}");
                // Only there to give the user the last word.
                now.pop_if(|part| *part == Part::User("Continue.".into()));
                before = now;
            }
            client.send(&history, Vec::new()).await.unwrap();
            check(id, wire, &last.lock().unwrap());
        }
    }
}
