//! The engine's compaction strategies, with a JavaScript function as the model.

use napi::bindgen_prelude::{FnArgs, Promise};
use napi::threadsafe_function::ThreadsafeFunction;
use napi::{Result, Status};
use napi_derive::napi;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tera_pilot::embed::CompactionError;
use tera_pilot::embed::strategy::{self, SampleError, Sampler};
use tera_pilot::protocol::CompactionStrategy;

use crate::boundary::{Millis, decode, encode, failure, invalid};

/// The prompt, and the most tokens for the reply.
type Question = FnArgs<(String, f64)>;
/// It gives the summary, or null if the prompt does not fit the model's window.
type Ask = ThreadsafeFunction<Question, Promise<Option<String>>, Question, Status, false>;

struct Script(Ask);

#[async_trait::async_trait]
impl Sampler for Script {
    async fn sample(
        &self,
        prompt: String,
        max_tokens: u64,
    ) -> std::result::Result<String, SampleError> {
        let failed = |error: napi::Error| SampleError::Failed(error.reason.clone());
        let asked = self.0.call_async_catch((prompt, max_tokens as f64).into()).await;
        asked.map_err(failed)?.await.map_err(failed)?.ok_or(SampleError::Overflow)
    }
}

#[derive(Serialize, Deserialize)]
struct Item {
    role: String,
    content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<u64>,
}

fn items(json: &str) -> Result<Vec<strategy::Item>> {
    let item = |Item { role, content, tokens }| strategy::Item { role, content, tokens };
    Ok(decode::<Vec<Item>>(json)?.into_iter().map(item).collect())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Wishes {
    strategy: Option<CompactionStrategy>,
    keep_recent: Option<usize>,
    chunk_size: Option<std::num::NonZeroUsize>,
    time_budget_ms: Option<Millis>,
}

#[napi(catch_unwind)]
pub async fn compact(conversation: String, wishes: String, ask: Ask) -> Result<String> {
    let (wishes, usual) = (decode::<Wishes>(&wishes)?, strategy::Options::default());
    let options = strategy::Options {
        strategy: wishes.strategy.unwrap_or(usual.strategy),
        keep_recent: wishes.keep_recent.unwrap_or(usual.keep_recent),
        chunk_size: wishes.chunk_size.map_or(usual.chunk_size, usize::from),
        time_budget: wishes.time_budget_ms.map_or(usual.time_budget, |Millis(limit)| limit),
    };
    let done = strategy::summarise(&items(&conversation)?, options, &Script(ask)).await;
    let done = done.map_err(|error| {
        let code = match error {
            CompactionError::TooShort { .. } => "ERR_TOO_SHORT",
            CompactionError::TimedOut(_) => "ERR_TIMED_OUT",
            _ => "ERR_COMPACTION",
        };
        failure(code, error)
    })?;
    let item = |strategy::Item { role, content, tokens }| Item { role, content, tokens };
    let items = Vec::from_iter(done.items.into_iter().map(item));
    encode(&json!({ "summary": done.summary, "items": items }))
}

#[napi(catch_unwind)]
pub fn compaction_is_due(conversation: String, window: String) -> Result<bool> {
    let window = serde_json::from_str(&window)
        .map_err(|_| invalid("expected a window of 0 or more tokens"))?;
    Ok(strategy::is_due(&items(&conversation)?, window))
}
