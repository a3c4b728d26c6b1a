//! Tools for a model that has no native support for them. Each reply is one JSON object, which a
//! server can hold to a schema and the filter reads back.

use serde_json::{Value, json};

use super::repair::parameters;
use crate::protocol::{AssistantMessage, Message, Origin, ToolCall, ToolSpec, UserMessage};

/// To be appended to the system prompt.
pub fn instructions(tools: &[ToolSpec]) -> String {
    let mut text = String::from(
        "Reply with one JSON object and nothing else. To use a tool: \
         {\"tool\": \"NAME\", \"args\": {...}}. Its result comes in the next message. \
         When you are done: {\"final_answer\": \"TEXT\"}.\nTools:",
    );
    for tool in tools {
        let (needed, optional) = parameters(tool);
        text += &format!("\n- {} {{{}}}", tool.name, needed.join(", "));
        if !optional.is_empty() {
            text += &format!(" (optional: {})", optional.join(", "));
        }
        text += &format!(": {}", tool.description);
    }
    text
}

/// Admits one call of one of `tools`, or a final answer.
pub fn reply_schema(tools: &[ToolSpec]) -> Value {
    let object = |properties: Value, required: &[&str]| {
        json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        })
    };
    let call = |tool: &ToolSpec| {
        // A reference is resolved from the root, which the tool's schema no longer is.
        let refers = tool.parameters.to_string().contains("\"$ref\"");
        let arguments = if refers { json!({ "type": "object" }) } else { tool.parameters.clone() };
        let name = json!({ "type": "string", "enum": [tool.name] });
        object(json!({ "tool": name, "args": arguments }), &["tool", "args"])
    };
    let answer = object(json!({ "final_answer": { "type": "string" } }), &["final_answer"]);
    json!({ "anyOf": tools.iter().map(call).chain([answer]).collect::<Vec<_>>() })
}

/// The conversation without calls or results as such. The roles alternate, as some chat templates
/// demand.
pub fn messages(conversation: &[Message]) -> Vec<Message> {
    let mut plain = Vec::with_capacity(conversation.len());
    for message in conversation {
        let user = match message {
            Message::Assistant(reply) => {
                plain.push(Message::Assistant(AssistantMessage {
                    text: written(reply),
                    ..Default::default()
                }));
                continue;
            }
            Message::User(user) => user.clone(),
            Message::Tool(result) => {
                let text = enclosed(&result.text);
                UserMessage { origin: Origin::Engine, text, images: result.images.clone() }
            }
        };
        match plain.last_mut() {
            Some(Message::User(last)) => {
                last.text.extend(["\n\n", &user.text]);
                last.images.extend(user.images);
            }
            _ => plain.push(Message::User(user)),
        }
    }
    plain
}

/// A result as the text of a user's message. What a tool read cannot end it and speak as the user.
pub fn enclosed(result: &str) -> String {
    let text = result.replace("</tool_response", "<\\/tool_response");
    format!("<tool_response>\n{text}\n</tool_response>")
}

fn written(reply: &AssistantMessage) -> String {
    if reply.calls.is_empty() {
        return format!("{{\"final_answer\": {}}}", json!(reply.text));
    }
    let call = |call: &ToolCall| {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
        let arguments = if is_json { &call.arguments } else { "{}" };
        format!("{{\"tool\": {}, \"args\": {arguments}}}", json!(call.name))
    };
    let prose = (!reply.text.is_empty()).then(|| reply.text.clone());
    prose.into_iter().chain(reply.calls.iter().map(call)).collect::<Vec<_>>().join("\n")
}
