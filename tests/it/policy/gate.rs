//! Levels, denials, approvals and secrets, through the executable.

use serde_json::{Value, json};

use super::project;
use crate::harness::*;

/// The status of each call, from `--json`.
pub(super) fn statuses(ended: &Ended) -> Vec<String> {
    let status = |event: &Value| event["status"].as_str().unwrap().to_owned();
    ended.events("tool_finished").iter().map(status).collect()
}

/// Answers each question at a terminal in turn.
pub(super) fn answering(command: &mut std::process::Command, answers: &[&str]) -> Ended {
    let running = command.start_in_terminal();
    for (asked, answer) in (1..).zip(answers) {
        running.wait_for("Allow?", asked);
        running.type_keys(&format!("{answer}\n"));
    }
    running.finish()
}

#[test]
fn with_nobody_to_ask_each_level_does_only_what_it_allows() {
    let rows = [
        (&["--autonomy", "always_ask"][..], [false, false, false, false]),
        (&["--autonomy", "new_files_only"], [true, false, false, false]),
        (&[], [true, true, true, true]),
        (&["--autonomy", "never_ask"], [true, true, true, true]),
        (&["--sandbox", "off"], [true, true, false, false]),
        (&["--plan", "--autonomy", "never_ask"], [false, false, false, false]),
    ];
    for (flags, expected) in rows {
        let world = project();
        world.write(".gitignore", "node_modules\n.env\n");
        world.git_init();
        let model = Model::script([
            call("read_file", json!({ "path": "a.log" })),
            call("write_file", json!({ "path": "new", "content": "x" })),
            call("str_replace", json!({ "path": "a.log", "old_str": "text", "new_str": "edited" })),
            shell("touch made"),
            shell("rm -r node_modules"),
        ]);
        let ended = world.run(&model, flags).finish();
        let edited = world.read("a.log") == "edited\n";
        let done =
            [world.exists("new"), edited, world.exists("made"), !world.exists("node_modules")];
        assert_eq!(done, expected, "{flags:?}\n{}", ended.stderr);
        assert_has(&model.results()[0], "text");
        if !expected[3] && !flags.contains(&"--plan") {
            assert_has(&model.results()[4], "Pass --autonomy");
            ended.exits(1);
        }
    }
}

#[test]
fn a_session_in_the_home_folder_changes_nothing() {
    let world = World::new();
    let model = Model::script([
        call("write_file", json!({ "path": "new", "content": "x" })),
        shell("echo looking; touch made"),
    ]);
    let flags = ["--autonomy", "never_ask", "--project", world.home.to_str().unwrap()];
    assert_has(world.run(&model, &flags).finish().stderr, "--project");
    assert!(!world.exists(world.home.join("new")) && !world.exists(world.home.join("made")));
    assert_has(&model.results()[1], "looking");
}

#[test]
fn nothing_of_a_line_runs_when_one_program_in_it_is_denied() {
    let line = "touch before; echo x | tee denied | cat";
    for (denied, runs) in [("tee", false), ("curl", true)] {
        let world = World::new();
        world.write(".tera_pilot/commands.json", json!({ "extra_denied": [denied] }).to_string());
        let model = Model::script([shell(line)]);
        world.run(&model, &["--autonomy", "never_ask"]).finish().exits(0);
        assert_eq!([world.exists("before"), world.exists("denied")], [runs; 2]);
        assert_eq!(model.results()[0].contains("`tee` is denied"), !runs);
    }
}

#[test]
fn a_broken_commands_file_stops_the_run_before_the_model_is_asked() {
    let world = World::new();
    world.write(".tera_pilot/commands.json", "{\"extra_denied\": [\"rm\"");
    let model = Model::script([]);
    assert_has(world.run(&model, &[]).finish().exits(3).stderr, "commands.json, line 1");
    assert!(model.requests().is_empty());
}

#[test]
fn a_projects_grant_takes_effect_only_after_trust() {
    let world = World::new();
    let flags = json!({ "touch": ["made"] });
    let rules = json!({ "extra_dangerous_flags": flags });
    world.write(world.data().join("commands.json"), rules.to_string());
    world.write(".tera_pilot/commands.json", json!({ "extra_trusted_flags": flags }).to_string());
    let attempt = || world.run(&Model::script([shell("touch made")]), &[]).finish().stderr;
    assert_has(attempt(), "tera-pilot trust");
    assert!(!world.exists("made"));
    world.tera(&["trust", "--yes"]).finish().exits(0);
    assert_lacks(attempt(), "tera-pilot trust");
    assert!(world.exists("made"));
}

#[test]
fn an_answer_at_the_terminal_is_remembered_for_its_prefix_alone() {
    let world = World::new();
    let asking = ["--autonomy", "always_ask", "--json"];
    let commands = ["echo one", "echo two", "echo three; touch chained", "pwd", "pwd -P"];
    let model = Model::script(commands.map(shell));
    let ended = answering(&mut world.run(&model, &asking), &["a", "n", "s"]);
    assert_eq!(statuses(&ended), ["ok", "ok", "rejected", "ok", "ok"]);
    assert!(!world.exists("chained"));

    let later = || world.run(&Model::script(["echo four", "pwd"].map(shell)), &asking).finish();
    assert_eq!(statuses(&later()), ["ok", "rejected"]);
    world.tera(&["trust", "--revoke"]).finish().exits(0);
    assert_eq!(statuses(&later()), ["rejected", "rejected"]);
}

#[test]
fn leaving_the_sandbox_takes_a_yes_each_time() {
    let world = World::new();
    let leave = |name: &str| {
        let command = format!("touch ../{name}");
        call("execute_command", json!({ "command": command, "outside_sandbox": true }))
    };
    let model = Model::script([leave("first"), leave("second")]);
    answering(&mut world.run(&model, &[]), &["y", "n"]);
    world.run(&Model::script([leave("third")]), &["--autonomy", "never_ask"]).finish();
    let made = ["first", "second", "third"].map(|name| world.exists(world.root.join(name)));
    assert_eq!(made, [true, false, false]);
}

#[test]
fn no_file_tool_shows_a_secret_file_unasked() {
    let world = World::new();
    world.write("app/.env", "VALUE=planted-in-env\n");
    world.write("app/.env.example", "VALUE=example\n");
    world.write(world.home.join(".ssh/id"), "VALUE=planted-in-home\n");
    world.sh("ln -s app/.env link; ln -s ~/.ssh keys");
    let script = || {
        Model::script([calls([
            ("read_file", json!({ "path": "app/.env" })),
            ("read_file", json!({ "path": "link" })),
            ("read_file", json!({ "path": "keys/id" })),
            ("grep", json!({ "pattern": "VALUE" })),
            ("grep", json!({ "pattern": "VALUE", "path": "app/.env" })),
            ("grep", json!({ "pattern": "VALUE", "include": ".env*" })),
            (
                "str_replace",
                json!({ "path": "app/.env", "old_str": "VALUE=plant-", "new_str": "" }),
            ),
            ("rename_file", json!({ "old_path": "app/.env", "new_path": "open" })),
            ("read_file", json!({ "path": "open" })),
            ("read_file", json!({ "path": "app/.env.example" })),
        ])])
    };
    for autonomy in ["sandboxed", "never_ask"] {
        let model = script();
        let ended = world.run(&model, &["--autonomy", autonomy, "--json"]).finish();
        assert_lacks(model.results().concat() + &ended.stdout + &ended.stderr, "planted");
        assert_has(&model.results()[0], "sandbox.reveal");
        assert_has(&model.results()[9], "VALUE=example");
    }
    world.config(json!({ "sandbox": { "reveal": ["app/.env"] } }));
    let model = script();
    world.run(&model, &[]).finish();
    assert_has(&model.results()[0], "planted-in-env");
}

#[test]
fn a_yes_reveals_one_secret_file_to_one_call() {
    let world = World::new();
    world.write(".env", "first-planted\n");
    world.write(".env.local", "second-planted\n");
    world.write("show", "cat .env .env.local");
    let read = call("read_file", json!({ "path": ".env" }));
    let model = Model::script([shell("wc .env; sh show"), shell("sh show"), read]);
    answering(&mut world.run(&model, &[]), &["y", "n", "n", "y"]);
    let seen = |text: &String| ["first-planted", "second-planted"].map(|it| text.contains(it));
    let seen: Vec<_> = model.results().iter().map(seen).collect();
    assert_eq!(seen, [[true, false], [false, false], [true, false]]);
}

#[test]
fn known_keys_reach_no_result_event_session_log_or_report() {
    let keys = ["Provider-Key-7f3a", "Variable-Key-91bc", "Password-In-Url-55"];
    let world = World::new();
    world.config(json!({ "providers": { "openai": { "api_key": keys[0] } } }));
    world.write("notes", keys.join("\n"));
    let model = Model::script([
        call("read_file", json!({ "path": "notes" })),
        shell("head -c 9 notes; sleep 0.1; tail -c +10 notes; echo; env"),
        call(
            "str_replace",
            json!({ "path": "notes", "old_str": "Provider", "new_str": "x\nProvider" }),
        ),
    ]);
    let report = world.root.join("report.json");
    let flags = ["--json", "--test", "cat notes", "--report", report.to_str().unwrap()];
    let mut command = world.run(&model, &flags);
    command.env("DEPLOY_TOKEN", keys[1]).env("DB", format!("postgres://me:{}@db/app", keys[2]));
    let ended = command.finish().exits(0);
    assert_has(crate::secrets::unmarked(&model.results()[1]), "[redacted]\n[redacted]\n[redacted]");
    assert_has(&model.results()[1], "DB=postgres://db/app");
    assert_lacks(&model.results()[1], "DEPLOY_TOKEN");

    let live = ended.events("tool_output");
    let live: String = live.iter().map(|event| event["text"].as_str().unwrap()).collect();
    let sent: String = model.requests().iter().map(|request| request.body.to_string()).collect();
    let stored =
        |folder: &str| world.sh(&format!("find ~/.tera_pilot/{folder} -type f -exec cat {{}} +"));
    for text in [live, sent, ended.stdout, world.read(report), stored("sessions"), stored("audit")]
    {
        assert_has(&text, "[redacted:");
        keys.iter().for_each(|key| assert_lacks(&text, key));
    }
}
