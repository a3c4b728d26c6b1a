//! `run` and the engine behind it.

mod approvals;
mod commands;
mod config;
mod demo;
pub mod handle;
mod instructions;
mod outcomes;
mod sessions;
mod verification;

use serde_json::json;

use crate::harness::*;

/// A project whose test, `sh check.sh`, passes once `answer.txt` holds 42.
fn broken_project() -> World {
    let world = World::new();
    world.write("answer.txt", "41\n");
    world.write(
        "check.sh",
        "grep -qx 42 answer.txt || { echo \"expected 42, got $(cat answer.txt)\"; exit 1; }\n",
    );
    world
}

fn change_answer(old: &str, new: &str) -> Reply {
    call("str_replace", json!({ "path": "answer.txt", "old_str": old, "new_str": new }))
}

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({ "path": path, "content": content }))
}

/// A `sleep` whose command line no other process has.
fn marked_sleep() -> String {
    format!("sleep 600.{}", fastrand::u32(..))
}

fn is_running(command: &str) -> bool {
    let wanted = command.replace(' ', "\0") + "\0";
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| {
        std::fs::read(process.path().join("cmdline")).is_ok_and(|line| line == wanted.as_bytes())
    })
}

#[track_caller]
fn assert_extends(before: &Request, after: &Request) {
    let start = after.messages().iter().take(before.messages().len()).collect::<Vec<_>>();
    assert_eq!(json!(start).to_string(), json!(before.messages()).to_string());
    assert!(after.messages().len() > start.len());
    assert_eq!(after.body["tools"].to_string(), before.body["tools"].to_string());
}
