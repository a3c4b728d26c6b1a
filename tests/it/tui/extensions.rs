//! Subagents, skills, hooks and the web UI, as the terminal shows them.

use std::net::TcpStream;

use serde_json::json;

use super::pty::{Desk, Pty};
use super::stage::Stage;
use crate::harness::*;

#[test]
fn a_subagents_calls_show_under_the_call_that_started_it_and_its_edits_stay() {
    let mut stage = Stage::new();
    let activity = |tool: &str, summary: &str, diff: Option<&str>| json!({ "type": "subagent", "call_id": "c", "agent": 1, "tool": tool, "summary": summary, "status": "ok", "diff": diff });
    stage.prompt("Go.").start("spawn_subagent", "Fix the tax");
    stage.event(activity("read_file", "tax.rs", None));
    assert_has(stage.text(), "Subagent Fix the tax\n  │ ✓ 1: Read tax.rs");
    stage.event(activity(
        "str_replace",
        "tax.rs",
        Some("--- a/tax.rs\n+++ b/tax.rs\n@@ -1 +1 @@\n-old\n+new\n"),
    ));
    let text = stage.finish("ok", "ITS ANSWER", None).text();
    assert_has(&text, "✓ Subagent 1: Edit tax.rs · +1 -1");
    assert_has(&text, "✓ Subagent Fix the tax · 2 calls");
    assert_lacks(&text, "ITS ANSWER");
    assert_has(stage.control('o').text(), "ITS ANSWER");
}

#[test]
fn the_listings_say_what_is_set_up_and_what_waits_for_trust() {
    let model = Model::script([]);
    let desk = Desk::with(&model);
    let pty = desk.open(&[]);
    pty.enter("/skills").settles_on("There are no skills.");
    pty.enter("/hooks").settles_on("There are no hooks.");
    pty.enter("/mcp").settles_on("There are no MCP servers.");
    pty.enter("/websearch").settles_on("No search service is set");

    let world = &desk.world;
    world.write(".agents/skills/release/SKILL.md", "# Cut a release");
    world.write(".tera_pilot/hooks.json", r#"{"hooks": {"turn_end": [{"command": "make lint"}]}}"#);
    world.write(".mcp.json", r#"{"mcpServers": {"db": {"command": "db-server"}}}"#);
    world.tera(&["config", "set", "web_search.url", "http://search.invalid"]).finish().exits(0);
    pty.enter("/skills").settles_on("release  .agents/skills/release  Cut a release");
    pty.enter("/hooks").settles_on("make lint  the project; off until `tera-pilot trust`");
    pty.enter("/mcp").settles_on("db: db-server (project, needs `tera-pilot trust`)");
    pty.enter("/websearch").settles_on("web_search uses http://search.invalid.");
}

#[test]
fn the_web_ui_is_started_once_and_ends_with_the_terminal_ui() {
    let model = Model::script([]);
    let desk = Desk::with(&model);
    // Below the ports that the system hands out, so no other test is given it once it is free.
    let port = fastrand::u16(20_000..30_000);
    let mut command = desk.world.tera(&["tui"]);
    let pty = Pty::start(command.env("TERA_PILOT_PORT", port.to_string()).env("BROWSER", "true"));
    pty.sees("mock · local").keys("\x07").settles_on("http://127.0.0.1:");
    pty.enter("/gui").until("the address again", |text| text.matches("http://").count() == 2);
    let text = pty.text();
    let addresses: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("http://")).collect();
    assert_eq!(addresses[0], addresses[1]);
    let socket = addresses[0].split('/').next().unwrap();
    TcpStream::connect(socket).unwrap();
    pty.quit();
    assert!(TcpStream::connect(socket).is_err());
}
