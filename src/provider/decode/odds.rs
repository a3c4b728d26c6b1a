//! The `logprobs` of a document's reply, which Ollama and llama.cpp give in one form.

use serde_json::Value;

use super::{Delta, Sink, items};

/// How many are asked for at each token, and kept.
pub const RIVALS: usize = 6;
const MAX_TOKEN_BYTES: usize = 200;

/// A token of a reply, and those that the model would as soon have written there.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub text: String,
    pub probability: f64,
    /// With their probabilities. It may be among them.
    pub rivals: Vec<(String, f64)>,
}

fn weighed(entry: &Value) -> Option<(String, f64)> {
    let text = entry["token"].as_str().filter(|it| it.len() <= MAX_TOKEN_BYTES)?;
    Some((text.into(), entry["logprob"].as_f64()?.min(0.0).exp()))
}

pub(super) fn read(entries: &Value, sink: Sink<'_>) {
    for entry in items(entries) {
        let Some((text, probability)) = weighed(entry) else { return };
        let rivals = items(&entry["top_logprobs"]).take(RIVALS).filter_map(weighed).collect();
        sink(Delta::Token(&Token { text, probability, rivals }));
    }
}
