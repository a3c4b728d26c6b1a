//! Whole runs of the executable against servers that misbehave as real ones do.

use rustix::process::Signal;

use super::connecting::ollama_routes;
use super::discovery::Machine;
use super::faults::{AT_ONCE, failure, groq_failure};
use super::*;
use crate::harness::{Ended, Launch, Reply, assert_has, assert_lacks, say};

const ARGUMENTS: [&str; 2] = [r#"{"command":"echo once"#, r#" >> log"}"#];

fn run(world: &World, id: &str, server: &Server, flags: &[&str]) -> std::process::Command {
    let mut command = world.tera(&["run", "Do it.", "--provider", id, "--model", "mock"]);
    command.args(["--api-base", &server.url(), "--autonomy", "never_ask"]).args(flags);
    command
}

fn play(replies: impl IntoIterator<Item = Reply>) -> (World, Server, Ended) {
    let (world, server) = (World::new(), serve_mock(replies));
    let ended = run(&world, "local", &server, &[]).finish();
    (world, server, ended)
}

/// The call in two fragments, which have these further fields.
fn fragments(mut first: Value, mut second: Value) -> Value {
    first["function"] = json!({ "name": "execute_command", "arguments": ARGUMENTS[0] });
    second["function"]["arguments"] = ARGUMENTS[1].into();
    json!([{ "tool_calls": [first] }, { "tool_calls": [second] }])
}

#[test]
fn a_call_runs_exactly_once_however_it_arrives() {
    let plain = fragments(json!({ "index": 0, "id": "a" }), json!({ "index": 0 }));
    let blank = json!({ "index": 0, "id": "", "function": { "name": "" } });
    let signed = json!({ "extra_content": { "google": { "thought_signature": "c2ln" } } });
    let whole = stream(deltas(plain.clone(), "tool_calls"));
    let unfinished = deltas(plain.clone(), "").replace("data: [DONE]", "");
    let written = format!("<function=execute_command>{}</function>", ARGUMENTS.concat());
    for (case, replies) in [
        ("the id comes once", vec![whole.clone()]),
        ("empty ids", vec![stream(deltas(fragments(blank.clone(), blank), "tool_calls"))]),
        ("no index", vec![stream(deltas(fragments(json!({ "id": "a" }), signed), "tool_calls"))]),
        ("it ends in stop", vec![stream(deltas(plain, "stop"))]),
        ("the stream is cut after it", vec![stream(unfinished), whole.clone()]),
        ("the server could not parse it", vec![groq_failure(&written)]),
        ("nor can we", vec![groq_failure("Failed to call a function."), whole.clone()]),
        ("after a rate limit", vec![failure(429, "Slow down.", AT_ONCE), whole]),
    ] {
        let (world, server, ended) = play(replies.into_iter().chain([say("Done.")]));
        assert_eq!(ended.exits(0).stdout.trim(), "Done.", "{case}");
        assert_eq!(world.read("log"), "once\n", "{case}");
        let last = bodies(&server).pop().unwrap();
        histories::check("local", Wire::Chat, &last);
        assert_eq!(last.to_string().contains("c2ln"), case == "no index");
    }
}

#[test]
fn a_finish_reason_of_tool_calls_without_any_ends_the_turn() {
    let (_, server, ended) = play([stream(deltas(json!([{ "content": "Done." }]), "tool_calls"))]);
    assert_eq!((ended.exits(0).stdout.trim(), bodies(&server).len()), ("Done.", 1));
}

#[test]
fn a_call_in_a_reply_cut_by_the_token_cap_is_not_run() {
    let call = fragments(json!({ "index": 0, "id": "a" }), json!({ "index": 0 }));
    let (world, server, ended) = play([stream(deltas(call, "length")), say("Done.")]);
    ended.exits(0);
    assert!(!world.exists("log") && bodies(&server).len() == 2);
}

#[test]
fn a_lasting_error_ends_the_run_at_once_with_its_own_advice() {
    let quota = json!({ "error": { "message": "No more.", "type": "insufficient_quota" } });
    for (reply, advice) in [
        (http_json(429, quota), "Add credit"),
        (failure(401, "Who are you?", &[]), "TERA_PILOT_API_KEY"),
        (failure(404, "model 'mock' not found", &[]), "`tera-pilot models --provider local`"),
        (failure(429, "Slow down.", &[("Retry-After", "900")]), "Try again in 900 s"),
    ] {
        let (_, server, ended) = play([reply]);
        assert_has(ended.exits(3).stderr, advice);
        assert_eq!(bodies(&server).len(), 1);
    }
}

#[test]
fn a_wait_is_shown_and_a_signal_ends_it() {
    let (world, server) =
        (World::new(), serve_mock([failure(429, "Wait.", &[("Retry-After", "119")])]));
    let running = run(&world, "local", &server, &[]).start();
    running.wait_for("has hit a rate limit", 1);
    running.signal(Signal::TERM);
    running.finish().exits(143);
    assert_eq!(bodies(&server).len(), 1);
}

#[test]
fn a_fallback_takes_over_only_when_listed_and_gets_only_its_own_key() {
    let (down, spare) = (serve_mock([failure(503, "Busy.", AT_ONCE)]), serve_mock([say("Spare.")]));
    let world = World::new();
    let mut command = run(&world, "local", &down, &[]);
    command.env("TERA_PILOT_API_KEY", "fake-local-key").env("GROQ_API_KEY", "fake-groq-key");
    let providers = json!({ "groq": { "api_base": spare.url() } });

    world.config(json!({ "providers": providers }));
    command.finish().exits(3);
    assert!(spare.requests().is_empty());

    world.config(json!({ "providers": providers, "fallback_models": ["groq/mock"] }));
    assert_eq!(command.finish().exits(0).stdout.trim(), "Spare.");
    for (server, key) in [(down, "Bearer fake-local-key"), (spare, "Bearer fake-groq-key")] {
        assert!(
            server.requests().iter().all(|request| request.header("authorization") == Some(key))
        );
    }
}

#[test]
fn one_session_moves_through_every_wire() {
    let world = World::new();
    world.write("b.txt", "second file\n");
    let prices = json!({ "mock": { "input": 1000, "output": 1000 } });
    for (turn, wire) in Wire::ALL.into_iter().enumerate() {
        let server = serve_mock([stream(sample(wire, "calls")), stream(sample(wire, "answer"))]);
        let id = format!("via_{}", wire_name(wire));
        let entry = json!({ "wire": wire_name(wire), "api_base": server.url(), "prices": prices });
        world.config(json!({ "providers": { &id: entry } }));
        let flags = &["--json", "--continue"][..if turn == 0 { 1 } else { 2 }];
        let report = run(&world, &id, &server, flags).finish().exits(0).report();
        assert_eq!((&report["provider"], &report["tokens"]), (&json!(id), &json!(300)));
        assert!((report["cost_usd"].as_f64().unwrap() - 0.3).abs() < 1e-9);
        let last = bodies(&server).pop().unwrap();
        histories::check(&id, wire, &last);
        assert_eq!(last.to_string().matches("second file").count(), turn + 1);
        assert_eq!(last.to_string().matches("Two files to read.").count(), 1);
    }
}

#[test]
fn a_prompt_above_ollamas_window_is_an_error_and_never_an_answer_to_half_of_it() {
    let refusal =
        http(400, "application/json", capture("ollama-135m-chat-overflow-truncate-false.ndjson"));
    let (world, server) = (World::new(), serve(ollama_routes("ollama-show.json"), [refusal]));
    let ended = run(&world, "local", &server, &[]).finish();
    assert!(ended.code != 0 && ended.stdout.is_empty(), "{ended:?}");
    assert_has(ended.stderr, "window");
    let bodies = bodies(&server);
    assert!(bodies[0]["truncate"] == false && bodies[0]["options"]["num_ctx"] == 4096);
}

#[test]
fn with_no_flags_it_uses_the_running_ollama_and_says_so() {
    let (world, machine) = (World::new(), Machine::running(&[]));
    let elsewhere = json!({ "api_base": machine.url("nothing") });
    world.config(json!({ "providers": { "lmstudio": elsewhere, "local": elsewhere } }));
    let mut command = world.tera(&["run", "Do it."]);
    let stderr = command.env("OLLAMA_HOST", machine.url("nothing")).finish().exits(3).stderr;
    assert_has(&stderr, "\n  - install Ollama");
    assert_lacks(&stderr, "\\n");

    let answer = stream(capture("ollama-135m-chat-plain.ndjson"));
    let server = serve(ollama_routes("ollama-show.json"), [answer]);
    let ended = command.env("OLLAMA_HOST", server.url()).finish().exits(0);
    assert_has(ended.stdout, "The capital of France is Paris");
    assert_has(ended.stderr, "Using smollm2-tools:latest on Ollama");
}
