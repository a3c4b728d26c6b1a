//! The daemon's tasks, streams and commands.

use serde_json::{Value, json};

use super::client::{Client, Response, named, names};
use super::{Served, TOKEN, create, each, pause, world};
use crate::harness::*;

impl Client {
    /// Returns the task's id.
    #[track_caller]
    pub fn submit(&self, task: Value) -> String {
        self.call("POST /task", task).json(201)["id"].as_str().unwrap().into()
    }

    pub fn task(&self, id: &str) -> Value {
        self.get(&format!("/task/{id}"))
    }

    /// The task, once its stream has ended.
    pub fn ended(&self, id: &str) -> Value {
        self.open(&format!("/stream/{id}")).for_each(drop);
        self.task(id)
    }

    pub fn replay(&self, id: &str, after: &str) -> Response {
        self.send(&format!("GET /stream/{id}"), &[("Last-Event-ID", after)], "")
    }
}

/// Pauses at the first request of each task.
pub fn pausing() -> Model {
    Model::answering(
        |request| if request.texts("tool").is_empty() { pause() } else { say("Done.") },
    )
}

#[test]
fn a_task_runs_and_has_its_counts_report_diff_and_signed_log() {
    let model = Model::script([create("a.txt", "hello\n"), say("Made it.")]);
    let world = world(&model, json!({}));
    let daemon = Served::daemon(&world, &["--no-confirm"]);
    let body =
        json!({ "prompt": "Make it.", "test": "test -e a.txt", "model": "chosen", "source": "ci" });
    let created = daemon.call("POST /task", body).json(201);
    assert_eq!((&created["state"], &created["started_at"]), (&json!("pending"), &Value::Null));
    let id = created["id"].as_str().unwrap();
    let task = daemon.ended(id);
    assert_eq!([&task["state"], &task["result"]], ["completed", "Made it."]);
    assert_eq!((id.len(), &task["workspace"]), (12, &json!(world.project)));
    assert!(task["token_count"].as_u64() > Some(20) && task["tools_used"].as_u64() >= Some(1));
    assert!(task["completed_at"].as_f64() > task["created_at"].as_f64());
    assert_eq!(
        (&task["files_changed"], &model.requests()[0].body["model"]),
        (&json!(1), &json!("chosen"))
    );
    assert_eq!(daemon.get(&format!("/task/{id}/report"))["verification"]["status"], "passed");
    world.write("../export.json", daemon.open(&format!("/task/{id}/audit")).text(200));
    world.tera(&["audit", "verify", "../export.json", "--project", "."]).finish().exits(0);
    world.tera(&["undo"]).finish().exits(0);
    assert_has(daemon.open(&format!("/task/{id}/diff")).text(200), "+hello");
    assert!(daemon.get("/health")["uptime"].as_f64() < Some(1000.0));
    assert_has(daemon.call(&format!("POST /task/{id}/cancel"), json!({})).error(400), "has ended");
    assert_has(daemon.call(&format!("POST /task/{id}/resume"), json!({})).error(409), "completed");
}

#[test]
fn tasks_with_worktrees_run_side_by_side_and_each_result_is_applied_by_its_id() {
    let model = Model::answering(|request| match request.texts("tool").len() {
        0 => create(&request.texts("user")[0], "x\n"),
        1 => pause(),
        _ => say("Done."),
    });
    let world = world(&model, json!({}));
    world.write(".gitignore", "waiting\ngo\n");
    world.git_init();
    // Git fails if it adds two worktrees in the same instant, and this one makes that instant long.
    let (path, bin) = (std::env::var("PATH").unwrap(), world.home.join("bin"));
    let adding = r#"mkdir "$0.busy" && sleep 0.5 && rmdir "$0.busy" || exit 128"#;
    let git =
        format!("case $* in *'worktree add'*) {adding};; esac\nPATH='{path}' exec git \"$@\"");
    world.write(bin.join("git"), format!("#!/bin/sh\n{git}\n"));
    world.sh("chmod +x ~/bin/git");
    let mut command = world.tera(&["daemon", "--port", "0", "--no-confirm"]);
    command.env("TERA_PILOT_TOKEN", TOKEN).env("PATH", format!("{}:{path}", bin.display()));
    let daemon = Served::start(&mut command);
    let ids = ["a", "b"].map(|name| daemon.submit(json!({ "prompt": name, "worktree": true })));
    let places =
        ids.each_ref().map(|id| daemon.task(id)["worktree_path"].as_str().unwrap().to_owned());
    wait_until("both run", || {
        for task in ids.iter().map(|id| daemon.task(id)) {
            assert!(task["completed_at"].is_null(), "{task}");
        }
        places.iter().all(|it| world.exists(format!("{it}/waiting")))
    });
    places.iter().for_each(|it| world.write(format!("{it}/go"), ""));
    for (id, name) in ids.iter().zip(["a", "b"]) {
        assert_eq!(daemon.ended(id)["state"], "completed");
        assert_has(daemon.open(&format!("/task/{id}/diff")).text(200), &format!("b/{name}"));
        daemon.open(&format!("/task/{id}/audit")).text(200);
        assert!(!world.exists(name));
        world.tera(&["worktree", "apply", id]).finish().exits(0);
    }
    assert_eq!(world.sh("git status --porcelain"), "?? a\n?? b\n");
}

#[test]
fn a_stream_replays_from_its_last_event_and_ends_after_the_last() {
    let model = pausing();
    let world = world(&model, json!({}));
    let daemon = Served::daemon(&world, &["--no-confirm"]);
    let id = daemon.submit(json!({ "prompt": "Go.\n\nevent: completed" }));
    let mut events = daemon.open(&format!("/stream/{id}")).until("tool_called");
    let lost_after = events[events.len() - 1].id.unwrap().to_string();
    let mut rest = daemon.replay(&id, &lost_after);
    assert_eq!(rest.wait("state")["state"], "running");
    world.write("go", "");
    events.extend(rest);
    let expected = "state started iteration_start tool_called tool_result iteration_end iteration_start iteration_end done completed";
    assert_eq!(names(&events).join(" "), expected);
    assert!(events[1..].iter().map(|event| event.id.unwrap()).eq(1..=9));
    assert_eq!(named(&events, "completed"), [&daemon.task(&id)]);
    assert_eq!(daemon.replay(&id, "0").collect::<Vec<_>>()[1..], events[1..]);
    for after in ["", "9", "1000"] {
        assert_eq!(names(&daemon.replay(&id, after).collect::<Vec<_>>()), ["state"]);
    }
    assert_has(daemon.replay(&id, "x").error(400), "Last-Event-ID");
}

#[test]
fn only_a_success_completes_a_task() {
    let failing = || http_json(400, json!({ "error": { "message": "broken model" } }));
    let rows: [(Reply, Value, &[&str], &str); 6] = [
        (failing(), json!({}), &[], "error"),
        (say("Done."), json!({ "test": "false" }), &[], "tests_failed"),
        (say("Done."), json!({ "provider": "nobody" }), &[], "error"),
        (Reply::Hang, json!({ "timeout": 0.2 }), &[], "time_limit"),
        (shell("true"), json!({ "max_iterations": 1 }), &[], "iteration_limit"),
        (
            shell("true"),
            json!({ "max_iterations": 9 }),
            &["--max-iterations", "1"],
            "iteration_limit",
        ),
    ];
    for (reply, mut body, flags, reason) in rows {
        let model = Model::answering(move |_| reply.clone());
        let world = world(&model, json!({ "test_retries": 0 }));
        let daemon = Served::daemon(&world, &[&["--no-confirm"], flags].concat());
        body["prompt"] = "Go.".into();
        let id = daemon.submit(body);
        let (last, task) = (daemon.replay(&id, "0").last().unwrap(), daemon.task(&id));
        assert_eq!([&task["state"], &task["stop_reason"]], ["failed", reason]);
        assert!(task["error"].is_string());
        assert_eq!(daemon.open(&format!("/task/{id}/diff")).text(200), "");
        assert_eq!(
            (&*last.name, last.data),
            ("error", json!({ "task_id": id, "error": task["error"] }))
        );
    }
}

#[test]
fn approvals_fail_closed_whatever_the_config_says_unless_a_flag_or_a_client_answers() {
    let model = Model::answering(|request| {
        if request.texts("tool").is_empty() {
            create(&request.texts("user")[0], "x")
        } else {
            say("Done.")
        }
    });
    let world = world(&model, json!({ "agent_autonomy": "never_ask" }));
    let daemon = Served::daemon(&world, &[]);
    let task = daemon.ended(&daemon.submit(json!({ "prompt": "unasked" })));
    assert_eq!([&task["state"], &task["stop_reason"]], ["failed", "approval_needed"]);
    assert_has(task["error"].as_str().unwrap(), r#""approvals": "ask""#);
    for answer in ["yes", "no"] {
        let id = daemon.submit(json!({ "prompt": answer, "approvals": "ask" }));
        let question = daemon.replay(&id, "0").wait("approval_wanted");
        assert_eq!(daemon.task(&id)["approval"]["summary"], question["summary"]);
        let route = format!("POST /task/{id}/approve");
        let body = |id: &Value| json!({ "id": id, "answer": answer, "scope": "once" });
        assert_has(daemon.call(&route, body(&json!(99))).error(409), "no open question");
        daemon.call(&route, body(&question["id"])).json(200);
        assert_eq!(daemon.ended(&id)["approval"], Value::Null);
    }
    drop(daemon);
    let daemon = Served::daemon(&world, &["--autonomy", "new_files_only"]);
    daemon.ended(&daemon.submit(json!({ "prompt": "flagged" })));
    assert_eq!(
        ["unasked", "yes", "no", "flagged"].map(|path| world.exists(path)),
        [false, true, false, true]
    );
}

#[test]
fn a_workspace_must_lie_under_a_root_when_it_is_sent_and_when_it_runs() {
    let model = pausing();
    let world = world(&model, json!({}));
    world.sh("mkdir one later ../project-2 ../outside; ln -s ../outside link; touch file");
    let daemon = Served::daemon(&world, &["--no-confirm", "--workers", "1"]);
    let send = |body: Value| daemon.call("POST /task", body);
    for workspace in [
        json!(".."),
        json!("link"),
        json!(world.root.join("project-2")),
        json!("one/../../outside"),
    ] {
        assert_has(send(json!({ "prompt": "x", "workspace": workspace })).error(403), "--root");
    }
    for (body, cause) in [
        (json!({ "prompt": " " }), "prompt is empty"),
        (json!({ "prompt": "x", "workspace": "file" }), "not a folder"),
        (json!({ "prompt": "x", "test": "" }), "test is empty"),
        (json!({ "prompt": "x", "tests": "true" }), "no field \"tests\""),
        (json!({ "prompt": "x", "timeout": 0 }), "timeout"),
        (json!({ "prompt": "x", "max_cost": 1 }), "Use max_cost_usd"),
        (json!({ "prompt": "x", "approval": "ask" }), "Use approvals"),
    ] {
        assert_has(send(body).error(400), cause);
    }
    daemon.submit(json!({ "prompt": "x", "workspace": "one" }));
    let later = daemon.submit(json!({ "prompt": "x", "workspace": "later" }));
    world.sh("rmdir later; ln -s ../outside later; touch one/go ../outside/go");
    assert_has(daemon.ended(&later)["error"].as_str().unwrap(), "lies outside");
    assert!(!world.exists("../outside/waiting"));
    drop(daemon);
    let daemon = Served::daemon(&world, &["--root", "../outside"]);
    daemon.submit(json!({ "prompt": "x", "workspace": "link" }));
    assert_eq!(daemon.call("POST /task", json!({ "prompt": "x" })).status, 403);
}

#[test]
fn tasks_that_share_files_run_in_order_and_others_beside_them() {
    let model = pausing();
    let world = world(&model, json!({}));
    world.sh("mkdir -p a/inner b c");
    let daemon = Served::daemon(&world, &["--no-confirm", "--max-queue", "3"]);
    let submit = |workspace| daemon.submit(json!({ "prompt": "x", "workspace": workspace }));
    let first = submit("a");
    wait_until("one runs", || world.exists("a/waiting"));
    let [inner, same, beside] = ["a/inner", "a", "b"].map(submit);
    wait_until("another runs", || world.exists("b/waiting"));
    let last = submit("c");
    let states = each(&daemon.get("/tasks")["tasks"], "state");
    assert_eq!(states, ["pending", "running", "pending", "pending", "running"]);
    let full = daemon.call("POST /task", json!({ "prompt": "x" }));
    assert_has(&full.head, "retry-after");
    assert_has(full.error(429), "--max-queue");
    assert_eq!(each(&daemon.get("/tasks?limit=0")["tasks"], "id"), [last.as_str()]);
    assert_eq!(each(&daemon.get("/tasks?state=running")["tasks"], "id"), [beside.as_str(), &first]);

    for id in [&last, &beside] {
        let stream = daemon.open(&format!("/stream/{id}"));
        assert_eq!(
            daemon.post(&format!("/task/{id}/cancel"), json!({})),
            json!({ "ok": true, "task_id": id })
        );
        assert_eq!(stream.last().unwrap().name, "cancelled");
    }
    assert_eq!(daemon.task(&last)["runs"], 0);
    world.sh("touch a/go a/inner/go");
    let tasks = [first, inner, same].map(|id| daemon.ended(&id));
    assert!(
        tasks
            .windows(2)
            .all(|pair| pair[0]["completed_at"].as_f64() <= pair[1]["started_at"].as_f64())
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_task_that_is_cancelled_while_its_session_opens_begins_no_turn() {
    use std::io::Read;
    use std::process::Stdio;

    // While this holds its lease, whoever opens the file waits.
    const HOLD: &str = "import fcntl, signal, sys
signal.signal(signal.SIGIO, signal.SIG_IGN)
file = open(sys.argv[1])
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True)
sys.stdin.read()";
    let model = Model::script([say("Done.")]);
    let world = world(&model, json!({}));
    let daemon = Served::daemon(&world, &[]);
    let mut python = std::process::Command::new("python3");
    python.args(["-c", HOLD]).arg(world.data().join("config.json"));
    let mut holder = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    holder.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let id = daemon.submit(json!({ "prompt": "Go." }));
    daemon.replay(&id, "0").until("started");
    daemon.post(&format!("/task/{id}/cancel"), json!({}));
    // Waiting closes its input.
    holder.wait().unwrap();
    let task = daemon.ended(&id);
    assert_eq!([&task["state"], &task["stop_reason"]], ["cancelled", "cancelled"]);
    assert_eq!(daemon.get(&format!("/task/{id}/report"))["metadata"]["turn"], 0);
    assert!(model.requests().is_empty());

    daemon.post(&format!("/task/{id}/resume"), json!({}));
    assert_eq!(daemon.ended(&id)["state"], "completed");
    assert_eq!(model.requests()[0].texts("user"), ["Go."]);
}

#[test]
fn notify_posts_each_task_that_ends_and_tries_again() {
    let mut statuses = [503].into_iter();
    let hook = Server::start(move |_| http(statuses.next().unwrap_or(200), "text/plain", ""));
    let model = Model::script([]);
    let world = world(&model, json!({ "daemon": { "webhook": format!("{}/hook", hook.url()) } }));
    let quiet = Served::daemon(&world, &[]);
    quiet.ended(&quiet.submit(json!({ "prompt": "Unannounced." })));
    drop(quiet);
    let daemon = Served::daemon(&world, &["--notify"]);
    let task = daemon.ended(&daemon.submit(json!({ "prompt": "Go." })));
    wait_until("it is posted twice", || hook.requests().len() == 2);
    for posted in hook.requests() {
        assert_eq!((&*posted.path, &posted.body["task"]), ("/hook", &task));
    }
    world.tera(&["daemon", "task", "Alone.", "--notify"]).finish().exits(0);
    assert_eq!(
        [&hook.requests()[2].body["event"], &hook.requests()[2].body["task"]["prompt"]],
        ["completed", "Alone."]
    );
    assert_has(
        World::new().tera(&["daemon", "--notify"]).finish().exits(2).stderr,
        "daemon.webhook",
    );
}

#[test]
fn one_task_runs_from_the_command_line_and_its_exit_code_tells_how_it_went() {
    let failing = http_json(400, json!({ "error": { "message": "broken model" } }));
    let model =
        Model::script([create("a", "x"), say("No."), create("b", "x"), say("Yes."), failing]);
    let world = world(&model, json!({}));
    world.write("../task.txt", "\u{feff}From\r\na file.");
    let tera = |args: &[&str]| world.tera(&["daemon"]).args(args).finish();
    tera(&["task", "Go."]).exits(1);
    assert_has(
        tera(&["task-file", "../task.txt", "--no-confirm", "--workspace", "."]).exits(0).stdout,
        "Yes.",
    );
    assert_eq!(model.requests()[2].texts("user"), ["From\na file."]);
    assert_eq!([world.exists("a"), world.exists("b")], [false, true]);
    assert_has(tera(&["task", "Go."]).exits(3).stderr, "broken model");
    assert_has(tera(&["task-file", "none.txt"]).exits(2).stderr, "none.txt");
    tera(&["task", " "]).exits(2);
    tera(&["--no-confirm", "--autonomy", "always_ask"]).exits(2);
}

#[test]
fn streams_leave_room_for_the_request_that_ends_them() {
    let model = Model::script([Reply::Hang]);
    let world = world(&model, json!({}));
    let daemon = Served::daemon(&world, &[]);
    let id = daemon.submit(json!({ "prompt": "Go." }));
    let follow = || daemon.open(&format!("/stream/{id}"));
    let mut streams: Vec<_> = (0..448).map(|_| follow()).collect();
    assert!(streams.iter().all(|stream| stream.status == 200));
    assert_has(follow().error(429), "streams are open");
    streams.truncate(400);
    wait_until("a client that has gone frees its place", || follow().status == 200);
    daemon.post(&format!("/task/{id}/cancel"), json!({}));
    assert_eq!(streams.remove(0).last().unwrap().name, "cancelled");
}
