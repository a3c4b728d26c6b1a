//! A server that is slow, crashes or floods costs a warning, and leaves no process behind.

use rustix::process::Signal;
use serde_json::json;

use super::Stage;
use crate::harness::{Launch, Model, Reply, assert_has, assert_lacks, call, say, wait_until};

fn use_tool(name: &str) -> Reply {
    call(&format!("mcp__test__{name}"), json!({}))
}

#[test]
fn a_server_that_does_not_come_up_costs_a_warning_and_no_other_server() {
    let cases = [
        ("dead", json!({}), "it exited with code 1. Its log ends: cannot find its database"),
        ("babbling", json!({}), "it sent more than 10,000 messages"),
        ("endless", json!({}), "it lists more than 1000 tools or 100 pages"),
        ("plain", json!({ "command": ["no-such-program"] }), "no-such-program is not on PATH"),
        ("plain", json!({ "cwd": "absent" }), "there is no folder"),
    ];
    for (mode, more, warning) in cases {
        let stage = Stage::new();
        let (bad, test) = (stage.entry(mode, more), stage.entry("plain", json!({})));
        stage.servers(json!({ "bad": bad, "test": test }));
        let played = stage.play([use_tool("echo")], &[]).succeeded();
        assert_has(&played.ended.stderr, &format!("MCP server bad: {warning}"));
        assert_eq!(played.ended.stderr.matches("MCP server").count(), 1, "{}", played.ended.stderr);
        assert_eq!((played.tools("mcp__").len(), &*played.results()[0]), (9, "echo got {}"));
        assert_eq!(played.tools("_mcp_"), ["list_mcp_tools", "call_mcp_tool"]);
        assert_eq!(stage.survivors(), [""; 0]);
    }
}

#[test]
fn after_a_failed_call_the_next_one_works() {
    // The tool, what the model is told, whether the user is warned, and the starts that it takes.
    let cases = [
        ("fail", "The tool failed: no such row", false, 1),
        ("reject", "not served here", false, 1),
        ("huge", "more than 16 MiB", true, 1),
        ("crash", "it exited with code 1. Its log ends: fatal: bad token [redacted:", true, 2),
        ("flood", "it sent more than 10,000 messages", true, 2),
    ];
    for (tool, told, warned, starts) in cases {
        let stage = Stage::with("plain", json!({ "env": { "SERVICE_TOKEN": "fake-Token-77" } }));
        let played = stage.play([use_tool(tool), use_tool("echo")], &[]).succeeded();
        assert_has(&played.results()[0], told);
        assert_eq!(played.results()[1], "echo got {}", "{tool}");
        let warning = played.ended.stderr.lines().find(|line| line.contains("warning"));
        assert_eq!(warning.is_some_and(|line| line.contains(told)), warned, "{:?}", played.ended);
        assert_lacks(&played.ended.stderr, "fake-Token-77");
        assert_eq!(stage.notes().matches(&format!("tools/call {tool}")).count(), 1);
        assert_eq!((stage.processes().len(), stage.survivors().len()), (starts, 0), "{tool}");
    }
}

#[test]
fn a_call_that_takes_too_long_is_cancelled_at_the_server() {
    let stage = Stage::with("plain", json!({ "timeout": 0.5 }));
    let model = Model::script([use_tool("hang"), Reply::Hang]);
    let run = stage.run(&model, &[]).start();
    run.wait_for("no answer in 0.5 s. If it is only slow, raise its timeout", 1);
    wait_until("the server hears of it", || stage.notes().contains("notifications/cancelled"));
}

#[test]
fn a_server_that_keeps_crashing_is_paused() {
    let stage = Stage::with("plain", json!({}));
    let replies = (0..4).map(|n| call("mcp__test__crash", json!({ "n": n })));
    let results = stage.play(replies, &[]).results();
    assert_has(&results[1], "it exited with code 1");
    assert_has(&results[2], "it has been failing, so calls to it are paused");
    assert_eq!(stage.processes().len(), 2);
}

#[test]
fn a_server_that_stays_silent_is_stopped_when_it_is_paused() {
    let stage = Stage::with("plain", json!({ "timeout": 0.2 }));
    let calls = (0..2).map(|n| call("mcp__test__hang", json!({ "n": n })));
    let model = Model::script(calls.chain([Reply::Hang]));
    let _run = stage.run(&model, &[]).start();
    wait_until("the session has gone on", || model.requests().len() == 3);
    wait_until("the server is gone", || stage.survivors().is_empty());
    assert_eq!(stage.processes().len(), 1);
}

#[test]
fn a_slow_server_holds_up_no_prompt_and_can_be_used_once_it_is_ready() {
    let stage = Stage::with("slow", json!({ "startup_timeout": 0.2 }));
    let go = stage.root.join("notes.go");
    let any = call("call_mcp_tool", json!({ "server": "test", "tool": "echo" }));
    let mut replies = [call("list_mcp_tools", json!({})), any].into_iter();
    let model = Model::answering(move |_| {
        std::fs::write(&go, "").unwrap();
        replies.next().unwrap_or(say("Done."))
    });
    let ended = stage.run(&model, &[]).finish().exits(0);
    assert_has(ended.stderr, "MCP server test: it is not ready after 0.2 s");
    assert!(model.requests()[0].tool_names().ends_with(&["list_mcp_tools", "call_mcp_tool"]));
    assert_has(&model.results()[0], "[9 tools in all]");
    assert_eq!((&*model.results()[1], stage.processes().len()), ("echo got {}", 1));
}

#[test]
fn a_server_that_is_still_starting_ends_with_the_session() {
    let stage = Stage::with("slow", json!({}));
    let run = stage.run(&Model::script([]), &[]).start();
    wait_until("it has started", || stage.processes().len() == 1);
    run.signal(Signal::INT);
    run.finish().exits(130);
    assert_eq!(stage.survivors(), [""; 0]);
}

#[test]
fn neither_a_stubborn_server_nor_its_children_outlive_us() {
    let stage = Stage::with("stubborn", json!({}));
    stage.play([use_tool("echo")], &[]).succeeded();
    assert_eq!((stage.processes().len(), stage.survivors().len()), (3, 0));

    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let stage = Stage::with("stubborn", json!({}));
        let model = Model::script([use_tool("hang")]);
        let run = stage.run(&model, &[]).start();
        wait_until("the call has begun", || stage.notes().contains("tools/call hang"));
        assert_eq!(stage.survivors().len(), 3);
        run.signal(signal);
        run.finish();
        wait_until("they are gone", || stage.survivors().is_empty());
    }
}

#[test]
fn the_children_of_a_server_that_crashes_go_with_it() {
    let stage = Stage::with("stubborn", json!({}));
    let model = Model::script([use_tool("crash"), Reply::Hang]);
    let run = stage.run(&model, &[]).start();
    run.wait_for("it exited with code 1", 1);
    assert_eq!((stage.processes().len(), stage.survivors().len()), (3, 0));
}
