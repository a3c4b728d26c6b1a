//! The calls of a guided turn. They pass the gate like the model's, so policy, hooks, undo and the
//! log treat them alike.

use serde_json::{Value, json};

use crate::agent::error::Stop;
use crate::agent::gate::Allowance;
use crate::agent::turn::Turn;
use crate::protocol::CallStatus;
use crate::tools::Data;
use crate::workspace::shown;

/// Of one file. The model sees only a part of it.
const MAX_RESULT_BYTES: usize = 256 << 10;

/// None if the call did not succeed.
async fn call(turn: &mut Turn<'_>, tool: &str, arguments: Value) -> Result<Option<Data>, Stop> {
    let allowance = Allowance { bytes: MAX_RESULT_BYTES, vision: false };
    let passed = turn.own_call(tool, arguments, allowance).await?;
    match passed.result.status {
        CallStatus::Ok => Ok(Some(passed.data)),
        CallStatus::Cancelled => Err(Stop::cancelled()),
        _ => Ok(None),
    }
}

pub async fn read(turn: &mut Turn<'_>, path: &str) -> Result<Option<String>, Stop> {
    Ok(match call(turn, "read_file", json!({ "path": path })).await? {
        Some(Data::WholeText(text)) => Some(turn.gate.services.recorder.redact(&text)),
        _ => None,
    })
}

fn paths(found: Option<Data>) -> Vec<String> {
    match found {
        Some(Data::Paths(paths)) => paths.iter().map(|path| shown(path)).collect(),
        _ => Vec::new(),
    }
}

/// The paths of the files whose names match one of `globs`.
pub async fn named(turn: &mut Turn<'_>, globs: &[String]) -> Result<Vec<String>, Stop> {
    if globs.is_empty() {
        return Ok(Vec::new());
    }
    let found =
        call(turn, "glob", json!({ "pattern": format!("{{{}}}", globs.join(",")) })).await?;
    Ok(paths(found))
}

/// The paths of the files that seem to define one of `names`. Their syntax then tells.
pub async fn defining(turn: &mut Turn<'_>, names: &[String]) -> Result<Vec<String>, Stop> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let pattern = format!(
        r"\b(def|fn|func|function|class|struct|const)\s+({0})\b|^func \(.*\) ({0})\b|\b({0}) ?[=:] ?(async )?function\b|^\s*(\w\S* )*({0})\(.*\)[^;]*\{{$",
        names.join("|")
    );
    let found = call(turn, "grep", json!({ "pattern": pattern, "case_sensitive": true })).await?;
    Ok(paths(found))
}

/// The paths of the files in which `text` is the whole of a string.
pub async fn quoting(turn: &mut Turn<'_>, text: &str) -> Result<Vec<String>, Stop> {
    let pattern = format!("['\"`]{}['\"`]", regex::escape(text));
    let found = call(turn, "grep", json!({ "pattern": pattern, "case_sensitive": true })).await?;
    Ok(paths(found))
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
            let (old, new) = difference(from, to);
            ("str_replace", json!({ "path": path, "old_str": old, "new_str": new }))
        }
    };
    Ok(call(turn, tool, arguments).await?.is_some())
}

/// The fewest whole lines of `old` that hold every difference and occur once, and what `new` has there.
fn difference<'a>(old: &'a str, new: &'a str) -> (&'a str, &'a str) {
    let (before, after): (Vec<_>, Vec<_>) =
        (old.split_inclusive('\n').collect(), new.split_inclusive('\n').collect());
    let mut lead = before.iter().zip(&after).take_while(|(a, b)| a == b).count();
    let ends = before[lead..].iter().rev().zip(after[lead..].iter().rev());
    let mut tail = ends.take_while(|(a, b)| a == b).count();
    // The tool reads a last line as if it had its end.
    let searched = format!("{old}\n");
    loop {
        let bytes = |lines: &[&str]| lines.iter().map(|line| line.len()).sum::<usize>();
        let (start, rest) = (bytes(&before[..lead]), bytes(&before[before.len() - tail..]));
        let quoted = &old[start..old.len() - rest];
        let is_unique =
            !quoted.trim().is_empty() && searched.find(quoted) == searched.rfind(quoted);
        if is_unique || lead + tail == 0 {
            return (quoted, &new[start..new.len() - rest]);
        }
        (lead, tail) = (lead.saturating_sub(1), tail.saturating_sub(1));
    }
}
