//! The body of a request to Ollama's `/api/chat`.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::history::Answer;
use super::{Plan, chat, drop_nulls, list, roles, write};
use crate::protocol::Image;
use crate::provider::listing::KEEP_ALIVE;

#[derive(Serialize)]
struct User<'a> {
    content: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
}

#[derive(Serialize)]
struct Assistant<'a> {
    content: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    thinking: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<WireCall<'a>>,
}

#[derive(Serialize)]
struct ToolMessage<'a> {
    content: &'a str,
    tool_name: &'a str,
    tool_call_id: &'a str,
}

#[derive(Serialize)]
struct WireCall<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a RawValue,
}

/// What each of its routes takes.
pub(super) fn head(plan: &Plan<'_>) -> Value {
    let mut options = json!({
        "num_ctx": plan.target.window,
        "num_predict": plan.max_tokens,
        "temperature": plan.temperature,
        "top_p": plan.top_p,
        "stop": plan.stop,
    });
    drop_nulls(&mut options);
    json!({
        "model": plan.target.model.id,
        "stream": true,
        // An error in place of silently dropping the start of the conversation.
        "truncate": false,
        "shift": false,
        "keep_alive": (!plan.target.model.detail.stays_loaded).then_some(KEEP_ALIVE.as_secs()),
        "options": options,
    })
}

pub(super) fn body(plan: &Plan<'_>) -> serde_json::Result<Vec<u8>> {
    let model = &plan.target.model.id;
    let items = roles::items(
        plan,
        user,
        |answer| assistant(plan, answer),
        |call| ToolMessage { content: &call.result, tool_name: &call.name, tool_call_id: &call.id },
    );
    let think = plan.effort.as_deref().map(|effort| match effort {
        _ if plan.target.model.detail.levels.iter().any(|level| level == effort) => json!(effort),
        "none" => json!(false),
        // Older servers name no levels, and take them from this family alone.
        "medium" if model.contains("gpt-oss") => json!(effort),
        _ if model.contains("gpt-oss") => json!(super::nearest(effort)),
        _ => json!(true),
    });
    let mut head = head(plan);
    (head["think"], head["format"]) = (json!(think), json!(plan.reply_schema));
    head["tools"] = list(plan.tools.iter().map(|spec| chat::tool(plan, spec))).into();
    write(head, "messages", &items)
}

fn user<'a>(text: &'a str, images: &[&'a Image]) -> User<'a> {
    User { content: text, images: images.iter().map(|&image| image.data.as_str()).collect() }
}

fn assistant<'a>(plan: &Plan<'_>, answer: &'a Answer<'a>) -> Assistant<'a> {
    let calls = answer.calls.iter().map(|call| WireCall {
        id: &call.id,
        function: Function { name: &call.name, arguments: &call.arguments },
    });
    Assistant {
        content: answer.text,
        thinking: if plan.wants_reasoning(answer) { answer.reasoning } else { "" },
        tool_calls: calls.collect(),
    }
}
