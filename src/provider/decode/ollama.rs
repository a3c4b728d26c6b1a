//! The lines of Ollama's `/api/chat` and `/api/generate`. Each call comes whole.

use serde_json::Value;

use super::{Reading, Sink, items, odds};
use crate::provider::Stop;
use crate::provider::fault::Fault;

pub(super) fn read(reading: &mut Reading, line: &Value, sink: Sink<'_>) -> Result<(), Fault> {
    let message = &line["message"];
    reading.think(&message["thinking"], sink);
    reading.draft.memo.echo_reasoning = !reading.draft.reasoning.is_empty();
    reading.say(&message["content"], sink);
    odds::read(&line["logprobs"], sink);
    reading.say(&line["response"], sink);
    for call in items(&message["tool_calls"]) {
        let at = reading.open_call(None, &call["id"], &call["function"]["name"]);
        reading.extend_call(at, &call["function"]["arguments"]);
    }
    if line["done"] == true {
        let draft = &mut reading.draft;
        draft.stop = Some(if line["done_reason"] == "length" { Stop::Length } else { Stop::End });
        draft.tokens.input = line["prompt_eval_count"].as_u64();
        draft.tokens.cache_read = line["prompt_eval_cached_count"].as_u64().unwrap_or(0);
        draft.tokens.output = line["eval_count"].as_u64();
        reading.closed = true;
    }
    Ok(())
}
