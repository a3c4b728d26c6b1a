//! Turns records into the entries of 2.x, where a call's intent and result are one entry.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::message;
use crate::audit::record::Record;
use crate::audit::timeline::summary;
use crate::audit::{AuditError, Key};

pub struct Writer<'a, F> {
    key: Option<&'a Key>,
    emit: F,
    head: String,
    /// Intents of the current turn that wait for their result.
    waiting: Vec<(Record, Value)>,
}

impl<'a, F: FnMut(&[u8]) -> Result<(), AuditError>> Writer<'a, F> {
    /// Without a key the entries are not signed.
    pub fn new(key: Option<&'a Key>, emit: F) -> Self {
        Self { key, emit, head: String::new(), waiting: Vec::new() }
    }

    pub fn add(&mut self, record: &Record) -> Result<(), AuditError> {
        let data = record.fields();
        if record.seq == 0 || record.kind.starts_with("turn_") {
            self.finish()?;
        }
        if record.kind == "tool_intent" {
            self.waiting.push((record.clone(), data));
            return Ok(());
        }
        let is_its_intent = |(_, intent): &(Record, Value)| {
            record.kind == "tool_result" && intent["call_id"] == data["call_id"]
        };
        let intent = self.waiting.iter().position(is_its_intent).map(|at| self.waiting.remove(at));
        self.write(entry(record, &data, intent.as_ref().map(|(_, intent)| intent)))
    }

    /// Writes the calls that got no result, as pending.
    pub fn finish(&mut self) -> Result<(), AuditError> {
        let waiting = std::mem::take(&mut self.waiting);
        waiting.iter().try_for_each(|(record, data)| self.write(entry(record, data, Some(data))))
    }

    fn write(&mut self, mut entry: Value) -> Result<(), AuditError> {
        if let Some(key) = self.key {
            let message = message(&self.head, &serde_json::from_str(&entry.to_string())?)?;
            let hash = hex::encode(Sha256::digest(&message));
            entry["_signature"] = hex::encode(key.sign(&message)).into();
            entry["_hash"] = hash.clone().into();
            entry["_prev_hash"] = std::mem::replace(&mut self.head, hash).into();
        }
        (self.emit)(entry.to_string().as_bytes())
    }
}

fn entry(record: &Record, data: &Value, intent: Option<&Value>) -> Value {
    let tool = data["tool"].as_str().unwrap_or_default();
    let (kind, category) = match record.kind.as_str() {
        "tool_intent" | "tool_result" | "refusal" => (tool, category(tool)),
        "turn_started" => ("run_started", "info"),
        "turn_done" if data["stop_reason"] == "cancelled" => ("run_cancelled", "info"),
        "turn_done" => ("run_done", "info"),
        kind @ ("files_changed" | "restore_intent" | "restore_result") => (kind, "file"),
        kind @ "test_run" => (kind, "verify"),
        kind @ "connection" => (kind, "web"),
        kind => (kind, "info"),
    };
    let summary_line = summary(&record.kind, data);
    let title = intent.map_or_else(|| summary_line.clone(), |data| summary("tool_intent", data));
    let arguments = &intent.unwrap_or(data)["arguments"];
    let time: jiff::Timestamp = record.time.parse().unwrap_or_default();
    let id = Sha256::digest(format!("{} {}", record.session, record.seq));
    json!({
        "id": format!("evt_{}", hex::encode(&id[..5])),
        "ts": time.as_microsecond() as f64 / 1e6,
        "ts_iso": format!("{time:.3}"),
        "category": category,
        "kind": kind,
        "tool": tool,
        "title": title,
        "summary": summary_line,
        "status": status(&record.kind, data),
        "args": arguments.as_object().cloned().unwrap_or_default(),
        "result_preview": data["output"]["preview"].as_str().unwrap_or_default(),
        "duration_ms": data["duration_ms"],
        "section": "general",
        "chat_id": record.session,
        "iteration": null,
        "path": arguments["path"].as_str(),
        "command": arguments["command"].as_str().or(data["command"].as_str()),
        "diff_stat": null,
        "meta": { "seq": record.seq },
    })
}

fn category(tool: &str) -> &'static str {
    match tool {
        "execute_command" => "shell",
        "read_file" | "write_file" | "str_replace" | "apply_diff" | "delete_file"
        | "rename_file" | "list_files" => "file",
        "self_verify" => "verify",
        "spawn_subagent" => "subagent",
        "update_plan" => "plan",
        _ if tool.starts_with("git_") => "git",
        _ if tool.starts_with("web_") => "web",
        _ if tool.starts_with("mcp_") => "mcp",
        _ => "other",
    }
}

fn status<'a>(kind: &str, data: &'a Value) -> &'a str {
    match kind {
        "tool_intent" | "restore_intent" => "pending",
        "tool_result" if data["status"] == "interrupted" => "error",
        "tool_result" => data["status"].as_str().unwrap_or("error"),
        "refusal" => "rejected",
        "approval" if data["approved"] != true => "rejected",
        "guardian" if data["verdict"] == "REJECT" => "rejected",
        "connection" if data["outcome"] == "refused" => "rejected",
        "connection" if data["outcome"] == "failed" => "error",
        "test_run" if data["passed"] != true => "error",
        "turn_done" if data["stop_reason"] == "cancelled" => "cancelled",
        "turn_done" if data["stop_reason"] == "time_limit" => "timeout",
        "turn_done" if data["status"] != "success" => "error",
        _ if !data["error"].is_null() => "error",
        _ => "ok",
    }
}
