//! The calls of a guided turn. They pass the gate like the model's, so policy, hooks, undo and the
//! log treat them alike.

use serde_json::{Value, json};

use super::splice;
use crate::agent::gate::Allowance;
use crate::agent::ledger::Stop;
use crate::agent::turn::Turn;
use crate::protocol::CallStatus;

/// Of one file. The model sees only a part of it.
const MAX_RESULT_BYTES: usize = 256 << 10;

/// The tool's output, without what hooks said of it. None if the call did not succeed.
async fn call(turn: &mut Turn<'_>, tool: &str, arguments: Value) -> Result<Option<String>, Stop> {
    let allowance = Allowance { bytes: MAX_RESULT_BYTES, vision: false };
    let passed = turn.own_call(tool, arguments, allowance).await?;
    match passed.result.status {
        CallStatus::Ok => Ok(Some(passed.output)),
        CallStatus::Cancelled => Err(Stop::cancelled()),
        _ => Ok(None),
    }
}

pub async fn read(turn: &mut Turn<'_>, path: &str) -> Result<Option<String>, Stop> {
    let text = call(turn, "read_file", json!({ "path": path })).await?;
    Ok(text.map(|text| if text == format!("[{path} is empty.]") { String::new() } else { text }))
}

/// The paths of the files whose names match one of `globs`.
pub async fn named(turn: &mut Turn<'_>, globs: &[String]) -> Result<Vec<String>, Stop> {
    if globs.is_empty() {
        return Ok(Vec::new());
    }
    let found =
        call(turn, "glob", json!({ "pattern": format!("{{{}}}", globs.join(",")) })).await?;
    Ok(found.unwrap_or_default().lines().map(str::to_owned).collect())
}

/// The paths of the files that define one of `names`.
pub async fn defining(turn: &mut Turn<'_>, names: &[String]) -> Result<Vec<String>, Stop> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let pattern = format!(
        r"\b(def|fn|func|function|class|struct)\s+({0})\b|^(export )?const ({0}) =",
        names.join("|")
    );
    let found = call(turn, "grep", json!({ "pattern": pattern, "case_sensitive": true })).await?;
    let found = found.unwrap_or_default();
    Ok(found.lines().filter_map(|line| Some(line.split_once(':')?.0.to_owned())).collect())
}

/// Takes a file from one text to another, where None is no file. Returns whether that was done.
pub async fn change(
    turn: &mut Turn<'_>,
    path: &str,
    from: Option<&str>,
    to: Option<&str>,
) -> Result<bool, Stop> {
    let (tool, arguments) = match (from, to) {
        _ if from == to => return Ok(true),
        (_, None) => ("delete_file", json!({ "path": path })),
        (None | Some(""), Some(text)) => ("write_file", json!({ "path": path, "content": text })),
        (Some(from), Some(to)) => {
            let (old, new) = splice::difference(from, to);
            ("str_replace", json!({ "path": path, "old_str": old, "new_str": new }))
        }
    };
    Ok(call(turn, tool, arguments).await?.is_some())
}
