//! Long runs of the executable.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::wires::tokens;
use crate::harness::{
    Launch, Model, Reply, Request, World, assert_has, call, http_json, say, shell, wait_until,
};

fn is_summary(request: &Request) -> bool {
    request.tool_names().is_empty()
}

fn world_with_a_long_file() -> World {
    let world = World::new();
    world.write(
        "long.txt",
        (0..2100).map(|line| format!("line {line} of a long file\n")).collect::<String>(),
    );
    world
}

/// A step that says enough for summaries to be needed, and reads something new.
fn read_on(step: usize) -> Reply {
    let arguments = json!({ "path": "long.txt", "offset": step + 1, "limit": 30 }).to_string();
    Reply::Chat { text: "Reading on. ".repeat(30), calls: vec![("read_file".into(), arguments)] }
}

#[test]
fn an_overflow_error_is_answered_with_a_smaller_request() {
    let message = "This model's maximum context length is 128000 tokens. However, your messages \
                   resulted in 131072 tokens. Please reduce the length of the messages.";
    let overflow = http_json(
        400,
        json!({ "error": { "message": message, "code": "context_length_exceeded" } }),
    );
    let filler = (0..12).map(|n| shell(&format!("yes {n}{} | head -c 9000", "x".repeat(98))));
    let model = Model::script(filler.chain([overflow]));
    let ended = World::new().run(&model, &[]).finish().exits(0);
    assert_eq!(ended.stdout.trim(), "Finished.");
    let sizes: Vec<_> =
        model.requests().iter().map(|request| request.body.to_string().len()).collect();
    assert!(sizes.len() == 14 && sizes[12] > 100_000 && sizes[13] < sizes[12] / 2, "{sizes:?}");
}

#[test]
fn a_server_that_always_overflows_ends_the_run_with_an_error() {
    let mut first = Some(call("read_file", json!({ "path": "long.txt" })));
    let overflow = http_json(400, json!({ "error": { "message": "prompt is too long" } }));
    let model = Model::answering(move |_| first.take().unwrap_or(overflow.clone()));
    let ended = world_with_a_long_file().run(&model, &[]).finish().exits(3);
    assert_has(ended.stderr, "too long");
    assert!(model.requests().len() < 20);
}

#[test]
fn instructions_and_the_request_outlast_compactions_in_the_smallest_window() {
    let world = world_with_a_long_file();
    world.write("AGENTS.md", "Never touch the vendor folder.");
    let mut steps = (0..60).map(read_on);
    let model = Model::answering(move |request| match is_summary(request) {
        true => say("<think>Private.</think>Lines were read."),
        false => steps.next().unwrap_or(say("Finished.")),
    });
    let ended = world
        .ask(&model, "Read  it ALL.", &["--context-window", "4096", "--json"])
        .finish()
        .exits(0);
    let (summaries, requests): (Vec<_>, Vec<_>) =
        model.requests().into_iter().partition(is_summary);
    for request in &requests {
        assert_has(&request.texts("system")[0], "Never touch the vendor folder.");
        assert!(request.texts("user").contains(&"Read  it ALL.".into()));
    }
    assert!(summaries.iter().chain(&requests).all(|request| tokens(&request.body) <= 4096));
    assert_has(&requests[60].texts("user")[0], "SUMMARY]\nLines were read.");
    assert!((2..=20).contains(&ended.events("compacted").len()), "{:?}", ended.events("compacted"));
}

#[test]
fn after_a_failed_summary_the_session_resumes_with_nothing_lost() {
    let world = World::new();
    let step = |n: usize| Reply::Chat {
        text: format!("Step {n}. {}", "word ".repeat(300)),
        calls: vec![("glob".into(), json!({ "pattern": n.to_string() }).to_string())],
    };
    let mut steps = (0..40).map(step);
    let failing = Model::answering(move |request| match is_summary(request) {
        true => http_json(400, json!({ "error": { "message": "No." } })),
        false => steps.next().unwrap(),
    });
    let ended = world.run(&failing, &["--context-window", "4096"]).finish().exits(3);
    assert_has(ended.stderr, "HTTP 400");

    let roomy = Model::script([]);
    world.ask(&roomy, "Carry on.", &["--continue"]).finish().exits(0);
    let made = failing.requests().iter().filter(|request| !is_summary(request)).count();
    assert_eq!(roomy.requests()[0].texts("assistant").len(), made);
}

#[test]
fn a_prompt_larger_than_the_window_is_refused_before_any_request() {
    let model = Model::script([]);
    let ended = World::new()
        .ask(&model, &"word ".repeat(5000), &["--context-window", "4096"])
        .finish()
        .exits(3);
    assert_has(ended.stderr, "no room in a window of 4096");
    assert!(model.requests().is_empty());
}

/// The heap and stacks of a process, in KiB. Pages of its executable come and go with the load.
#[cfg(target_os = "linux")]
fn memory(pid: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn two_thousand_steps_in_a_small_window_finish_with_flat_memory() {
    let (pid, step) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicUsize::new(0)));
    let samples = Arc::new(Mutex::new(Vec::new()));
    let shared = (pid.clone(), step.clone(), samples.clone());
    let model = Model::answering(move |request| {
        let (pid, step, samples) = &shared;
        if tokens(&request.body) > 8192 {
            return http_json(
                400,
                json!({ "error": { "message": "This request should not have been sent." } }),
            );
        }
        if is_summary(request) {
            return say(&"Lines were read. ".repeat(50));
        }
        let step = step.fetch_add(1, Ordering::SeqCst);
        if step > 0 && step % 250 == 0 {
            samples.lock().unwrap().push(memory(pid.load(Ordering::SeqCst)));
        }
        if step < 2000 { read_on(step) } else { say("Finished.") }
    });
    let world = world_with_a_long_file();
    let running = world
        .run(&model, &["--context-window", "8192", "--max-iterations", "2001", "--json"])
        .start();
    pid.store(running.pid(), Ordering::SeqCst);
    for goal in (0..=2000).step_by(100) {
        wait_until(&format!("step {goal}"), || step.load(Ordering::SeqCst) > goal);
    }
    let ended = running.finish().exits(0);
    let (samples, compactions) = (samples.lock().unwrap(), ended.events("compacted").len());
    println!("{compactions} compactions; KiB at every 250th step: {samples:?}");
    assert_eq!(ended.report()["tools"].as_array().unwrap().len(), 2000);
    assert!((20..400).contains(&compactions));
    // Keeping the conversation alone would add over 2,000 KiB. The report's line for each call stays.
    assert!(samples[7] < samples[0] + 1500, "{samples:?}");
}
