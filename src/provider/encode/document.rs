//! The body of a request to go on with a document: to Ollama's `/api/generate`, or to `completions`.

use serde_json::json;

use super::history::Turn;
use super::{Plan, ollama, write};
use crate::config::Wire;
use crate::provider::decode::RIVALS;

pub(super) fn body(plan: &Plan<'_>) -> serde_json::Result<Vec<u8>> {
    let mut prompt = String::from(plan.system);
    for turn in &plan.turns {
        if let Turn::User { text, .. } = turn {
            prompt += text;
        }
    }
    let mut head = match plan.target.endpoint.wire {
        Wire::Ollama => ollama::head(plan),
        _ => json!({
            "model": plan.target.model.id,
            "stream": plan.target.endpoint.entry.stream.unwrap_or(true) && plan.streams(),
            "max_tokens": plan.max_tokens,
            "temperature": plan.temperature,
            "top_p": plan.top_p,
            "stop": plan.stop,
        }),
    };
    // Code repeats its names and brackets, which these servers penalise by default.
    match head.get_mut("options") {
        Some(options) => {
            options["repeat_penalty"] = 1.into();
            head["raw"] = true.into();
            (head["logprobs"], head["top_logprobs"]) = (true.into(), RIVALS.into());
        }
        None => (head["repeat_penalty"], head["logprobs"]) = (1.into(), RIVALS.into()),
    }
    write(head, "prompt", &prompt)
}
