//! Fits an entry of any size into records of a bounded size.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Entry;
use super::canonical::MAX_INTEGER;

/// The most that a line of the log takes, in bytes.
pub const MAX_RECORD: usize = 256 << 10;
/// The most that an entry's list of changes adds to one record, and the most that the rest does.
const MAX_PART: usize = 120 << 10;
/// A string of more bytes than this was cut.
const MAX_STRING: usize = 4096;
const MAX_DEPTH: usize = 16;

/// One or more objects of `kind` and `data`. Changes that do not fit in the first follow it.
/// `filter` sees the data before any of it is cut.
pub fn fit(entry: &Entry, filter: impl FnOnce(&mut Value)) -> serde_json::Result<Vec<Value>> {
    let mut first = serde_json::to_value(entry)?;
    filter(&mut first["data"]);
    let Some(data) = first["data"].as_object_mut() else { return Ok(vec![first]) };
    data.values_mut().for_each(|value| bound(value, 1));
    let changes = data.remove("changes");
    shrink(data);
    let Some(Value::Array(changes)) = changes else { return Ok(vec![first]) };

    let call_id = data.get("call_id").cloned();
    let mut lists = split(changes).into_iter();
    data.insert("changes".into(), lists.next().unwrap_or_default().into());
    let rest = lists.map(
        |list| json!({ "kind": "files_changed", "data": { "call_id": call_id, "changes": list } }),
    );
    Ok([first].into_iter().chain(rest).collect())
}

/// Cuts long strings, and turns into text what JSON tools would not carry unchanged.
fn bound(value: &mut Value, depth: usize) {
    match value {
        Value::String(text) => cut(text),
        Value::Number(number) => {
            if number.as_i64().is_none_or(|integer| integer.unsigned_abs() > MAX_INTEGER) {
                spell_out(value);
            }
        }
        Value::Array(_) | Value::Object(_) if depth > MAX_DEPTH => spell_out(value),
        Value::Array(items) => items.iter_mut().for_each(|item| bound(item, depth + 1)),
        Value::Object(fields) => fields.values_mut().for_each(|field| bound(field, depth + 1)),
        Value::Null | Value::Bool(_) => {}
    }
}

fn spell_out(value: &mut Value) {
    let mut text = value.to_string();
    cut(&mut text);
    *value = text.into();
}

/// The result is longer than `MAX_STRING`, so no string that was kept whole can pass for a cut one.
fn cut(text: &mut String) {
    if text.len() > MAX_STRING {
        let note =
            format!("…[{} bytes, sha256 {}]", text.len(), hex::encode(Sha256::digest(&*text)));
        text.truncate(text.floor_char_boundary(MAX_STRING));
        text.push_str(&note);
    }
}

/// Turns the largest lists and objects into cut text until the rest fits. No entry has enough
/// fields to exceed `MAX_PART` with strings alone.
fn shrink(data: &mut Map<String, Value>) {
    while data.values().map(size).sum::<usize>() > MAX_PART {
        let nested = data.values_mut().filter(|value| value.is_array() || value.is_object());
        match nested.max_by_key(|value| size(value)) {
            Some(largest) => spell_out(largest),
            None => return,
        }
    }
}

fn split(changes: Vec<Value>) -> Vec<Vec<Value>> {
    let (mut lists, mut list, mut used) = (Vec::new(), Vec::new(), 0);
    for change in changes {
        let needed = size(&change) + 1;
        if used + needed > MAX_PART {
            lists.push(std::mem::take(&mut list));
            used = 0;
        }
        used += needed;
        list.push(change);
    }
    lists.push(list);
    lists
}

fn size(value: &Value) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}
