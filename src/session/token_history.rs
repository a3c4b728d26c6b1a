//! `token_history.jsonl`: a line for each model request, in the form that 2.x wrote.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::json;

use crate::config::{DataDir, private_file};
use crate::protocol::{ModelInfo, Usage};

pub fn append_token_history(
    data: &DataDir,
    session: &str,
    model: &ModelInfo,
    usage: &Usage,
) -> io::Result<()> {
    let line = json!({
        "ts": Timestamp::now().as_duration().as_secs_f64(),
        "provider": model.provider,
        "model": model.model,
        "tokens_in": usage.input_tokens,
        "tokens_out": usage.output_tokens,
        "chat_id": session,
        "session_id": session,
        "cost": usage.cost_usd,
    });
    let mut file =
        private_file().create(true).append(true).open(data.path().join("token_history.jsonl"))?;
    // One write, so that the lines of two processes do not mix.
    file.write_all(format!("{line}\n").as_bytes())
}
