//! The daemon's queue across kills, signals and damage.

use rustix::process::Signal;
use serde_json::json;

use super::client::names;
use super::daemon::pausing;
use super::{Served, each, world};
use crate::harness::*;

#[test]
fn after_a_kill_finished_tasks_stay_pending_ones_run_and_the_running_one_waits_to_be_resumed() {
    let model = Model::answering(|request| {
        let prompts = request.texts("user");
        match (prompts.as_slice(), request.texts("tool").len()) {
            ([name], 0) => shell(&format!("echo {name} >> ran.txt")),
            ([name], _) if name == "second" => Reply::Hang,
            _ => say("Done."),
        }
    });
    let world = world(&model, json!({}));
    let mut daemon = Served::daemon(&world, &["--no-confirm"]);
    let [first, second, third] =
        ["first", "second", "third"].map(|name| daemon.submit(json!({ "prompt": name })));
    let finished = daemon.ended(&first);
    let seen = daemon.replay(&second, "0").until("tool_result");
    wait_until("the second hangs", || model.requests().len() == 4);
    daemon.signal(Signal::KILL);
    assert_eq!(daemon.exit_code(), None);

    let daemon = Served::daemon(&world, &["--no-confirm"]);
    assert_eq!(daemon.ended(&third)["state"], "completed");
    assert_eq!(daemon.task(&first), finished);
    let interrupted = daemon.task(&second);
    assert_eq!((&interrupted["state"], &interrupted["runs"]), (&json!("failed"), &json!(1)));
    assert_has(interrupted["error"].as_str().unwrap(), "resume it");
    assert_eq!(world.read("ran.txt"), "first\nsecond\nthird\n");
    let replay: Vec<_> = daemon.replay(&second, "0").collect();
    assert_eq!((&replay[1..seen.len()], names(&replay).pop()), (&seen[1..], Some("error")));
    let diff = daemon.open(&format!("/task/{second}/diff")).text(200);
    assert!(diff.ends_with(" first\n+second\n"), "{diff}");
    assert_has(daemon.open(&format!("/task/{second}/report")).error(404), "no report");

    daemon.post(&format!("/task/{second}/resume"), json!({ "prompt": "Be brief." }));
    let resumed = daemon.ended(&second);
    assert_eq!((&resumed["state"], &resumed["runs"]), (&json!("completed"), &json!(2)));
    assert_eq!(each(&daemon.get("/tasks")["tasks"], "prompt"), ["second", "third", "first"]);
    let request = model.requests().pop().unwrap();
    assert_eq!(request.texts("tool").len(), 1);
    assert_has(request.texts("user").pop().unwrap(), "Be brief.");
    assert_eq!(world.read("ran.txt"), "first\nsecond\nthird\n");
}

#[test]
fn sigterm_lets_the_running_task_end_and_keeps_the_others_for_the_next_start() {
    let model = pausing();
    let world = world(&model, json!({}));
    let mut daemon = Served::daemon(&world, &["--no-confirm"]);
    let ids = ["a", "b"].map(|name| daemon.submit(json!({ "prompt": name })));
    let [running, pending] = ids.each_ref().map(|id| daemon.replay(id, "0"));
    wait_until("the command runs", || world.exists("waiting"));
    daemon.signal(Signal::TERM);
    wait_until("it drains", || daemon.get("/health")["draining"] == true);
    assert_has(daemon.call("POST /task", json!({ "prompt": "c" })).error(503), "shutting down");
    world.write("go", "");
    assert_eq!(daemon.exit_code(), Some(0));
    assert_eq!(running.last().unwrap().name, "completed");
    assert_eq!(names(&pending.collect::<Vec<_>>()), ["state"]);
    assert_eq!(Served::daemon(&world, &["--no-confirm"]).ended(&ids[1])["state"], "completed");
}

#[test]
fn a_task_that_outlasts_the_drain_is_stopped_and_can_be_resumed() {
    let model = pausing();
    let world = world(&model, json!({}));
    let mut daemon = Served::daemon(&world, &["--no-confirm", "--drain-timeout", "0.1"]);
    let id = daemon.submit(json!({ "prompt": "a" }));
    wait_until("the command runs", || world.exists("waiting"));
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.exit_code(), Some(0));
    let daemon = Served::daemon(&world, &["--no-confirm"]);
    assert_eq!(
        [&daemon.task(&id)["state"], &daemon.task(&id)["stop_reason"]],
        ["failed", "cancelled"]
    );
    daemon.post(&format!("/task/{id}/resume"), json!({}));
    assert_eq!(daemon.ended(&id)["state"], "completed");
}

#[test]
fn a_queue_that_is_in_use_newer_foreign_or_damaged_is_refused_and_left_as_it_is() {
    let world = World::new();
    let refusal = |file: &str| {
        let before = std::fs::read(world.project.join(file)).unwrap();
        let said = world.tera(&["daemon", "--port", "0", "--queue", file]).finish().exits(3).stderr;
        assert_eq!(std::fs::read(world.project.join(file)).unwrap(), before);
        said
    };
    let _first = Served::daemon(&world, &["--queue", "used"]);
    assert_has(refusal("used"), "another daemon is using it");
    for (file, sql, cause) in [
        ("newer", "PRAGMA user_version = 2", "format 2, from a newer Tera Pilot"),
        ("foreign", "CREATE TABLE other (x)", "another program"),
    ] {
        rusqlite::Connection::open(world.project.join(file)).unwrap().execute_batch(sql).unwrap();
        assert_has(refusal(file), cause);
    }
    world.write("damaged", "not a database, and long enough to show it".repeat(10));
    assert_has(refusal("damaged"), "name another with --queue");
}

#[test]
fn only_the_newest_tasks_are_kept_with_their_events() {
    let model = Model::script([]);
    let world = world(&model, json!({ "daemon": { "keep_tasks": 2 } }));
    let daemon = Served::daemon(&world, &[]);
    for prompt in ["a", "b", "c"] {
        daemon.ended(&daemon.submit(json!({ "prompt": prompt })));
    }
    assert_eq!(each(&daemon.get("/tasks")["tasks"], "prompt"), ["c", "b"]);
    let queue = rusqlite::Connection::open(world.data().join("daemon/queue.sqlite")).unwrap();
    let sql = "SELECT count(DISTINCT task) FROM events";
    assert_eq!(queue.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap(), 2);
}
