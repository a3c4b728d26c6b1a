//! What `tera-pilot run` puts in the log.

use super::*;

/// The records of the log that a run's report points to, which must verify.
#[track_caller]
fn logged(trail: &Trail, run: &Ended) -> Vec<Value> {
    let path = run.report()["audit_ref"].as_str().unwrap().to_owned();
    trail.audit(&["verify", &path]).exits(0);
    records(path)
}

/// These fields of the `data` of each record of a kind. A field may be a path, as in `usage/cost`.
fn rows(records: &[Value], kind: &str, fields: &[&str]) -> Value {
    let row = |record: &Value| -> Value {
        let field = |name| record.pointer(&format!("/data/{name}")).cloned().unwrap_or_default();
        fields.iter().map(field).collect()
    };
    records.iter().filter(|record| record["kind"] == kind).map(row).collect()
}

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({ "path": path, "content": content }))
}

#[test]
fn every_step_of_a_run_is_logged_in_order_with_its_true_status() {
    let trail = Trail::new();
    trail.world.write("a.txt", "old");
    let model = Model::script([
        shell("printf new > a.txt; exit 3"),
        call("execute_command", json!({ "command": "sleep 60", "timeout": 1 })),
        write("../escape.txt", "x"),
        call("read_file", json!({ "path": "a.txt" })),
        call("no_such_tool", json!({})),
        say("A private answer."),
    ]);
    let run = trail.world.ask(&model, "A private prompt.", &["--json"]).finish().exits(0);
    let log = logged(&trail, &run);

    let kinds = log.iter().map(|record| record["kind"].as_str().unwrap());
    let kinds: Vec<_> = kinds.filter(|kind| *kind != "connection").collect();
    let expected = "turn_started model_request tool_intent files_changed tool_result \
        model_request tool_intent tool_result model_request refusal \
        model_request tool_intent tool_result model_request refusal model_request turn_done";
    assert_eq!(kinds.join(" "), expected);

    let sandbox = &run.report()["metadata"]["sandbox"];
    assert_eq!(
        rows(&log, "turn_started", &["prompt/sha256", "autonomy", "sandbox"]),
        json!([[sha256("A private prompt."), "sandboxed", sandbox]])
    );
    assert_eq!(
        rows(&log, "tool_intent", &["arguments/command", "confined/by", "confined/level"]),
        json!([
            ["printf new > a.txt; exit 3", "sandbox", sandbox],
            ["sleep 60", "sandbox", sandbox],
            [null, "agent", null],
        ])
    );
    assert_eq!(rows(&log, "tool_result", &["status"]), json!([["error"], ["timeout"], ["ok"]]));
    assert_eq!(rows(&log, "tool_result", &["output/sha256"])[2][0], sha256(&model.results()[3]));
    assert_eq!(
        rows(&log, "refusal", &["tool", "arguments/path"]),
        json!([["write_file", "../escape.txt"], ["no_such_tool", null]])
    );
    assert_eq!(
        rows(&log, "files_changed", &["changes/0/path", "changes/0/before", "changes/0/after"]),
        json!([["a.txt", sha256("old"), sha256("new")]])
    );
    assert_eq!(
        rows(&log, "model_request", &["provider", "model", "usage/output_tokens"]),
        json!(vec![json!(["local", "mock", 10]); 6])
    );
    assert_eq!(rows(&log, "turn_done", &["status"]), json!([["success"]]));

    let export = trail.export(&[]);
    assert_lacks(&export, "A private");
    assert_eq!(trail.node_verdicts(&[trail.save("export.json", export)]), [true]);
    let shown = trail.audit(&["show"]).exits(0).stdout;
    assert_eq!(shown.lines().filter(|line| line.starts_with(' ')).count(), log.len());
    for line in ["turn 1 started: sandboxed", "modified a.txt", "write_file refused", "10 out"] {
        assert_has(&shown, line);
    }
}

#[test]
fn an_approval_says_who_gave_it() {
    let trail = Trail::new();
    let flags = ["--json", "--autonomy", "always_ask"];
    let approvals = |run| rows(&logged(&trail, &run), "approval", &["approved", "by", "scope"]);

    let model = Model::script([shell("touch a")]);
    let unattended = trail.world.run(&model, &flags).finish().exits(1);
    assert_eq!(approvals(unattended), json!([[false, "nobody", null]]));

    let model = Model::script([shell("mkdir b"), shell("touch a"), shell("touch a")]);
    let running = trail.world.run(&model, &flags).start_in_terminal();
    for (number, keys) in ["n\n", "s\n"].into_iter().enumerate() {
        running.wait_for("Allow?", number + 1);
        running.type_keys(keys);
    }
    assert_eq!(
        approvals(running.finish()),
        json!([[false, "user", null], [true, "user", "session"], [true, "rule", null]])
    );
}

#[test]
fn a_command_without_a_sandbox_is_logged_as_not_confined() {
    let trail = Trail::new();
    let flags = ["--json", "--sandbox", "off", "--autonomy", "never_ask"];
    let run = trail.world.run(&Model::script([shell("true")]), &flags).finish().exits(0);
    assert_eq!(rows(&logged(&trail, &run), "tool_intent", &["confined/by"]), json!([["nothing"]]));
    assert_has(trail.audit(&["show"]).stdout, "execute_command [NOT CONFINED]: true");
}

#[test]
fn a_verdict_of_guardian_is_logged_and_a_rejected_call_has_no_intent() {
    let trail = Trail::new();
    trail.world.config(json!({ "guardian_level": "all" }));
    let verdict = json!({ "verdict": "REJECT", "rationale": "Not asked for." });
    let model = Model::script([shell("rm -r src"), say(&verdict.to_string())]);
    let log = logged(&trail, &trail.world.run(&model, &["--json"]).finish());
    assert_eq!(
        rows(&log, "guardian", &["verdict", "rationale"]),
        json!([["REJECT", "Not asked for."]])
    );
    assert_eq!(rows(&log, "refusal", &["arguments/command"]), json!([["rm -r src"]]));
    assert_eq!(rows(&log, "tool_intent", &[]), json!([]));
}

#[test]
fn a_failed_request_and_a_cancelled_call_are_logged_as_such() {
    let trail = Trail::new();
    let model = Model::script([http_json(400, json!({ "error": { "message": "no way" } }))]);
    let log = logged(&trail, &trail.world.run(&model, &["--json"]).finish().exits(3));
    let request = &rows(&log, "model_request", &["usage", "error"])[0];
    assert!(request[0].is_null() && request[1].is_string(), "{request}");
    assert_eq!(rows(&log, "turn_done", &["status"]), json!([["error"]]));

    let model = Model::script([shell("touch started; sleep 60")]);
    let running = trail.world.run(&model, &["--json"]).start();
    wait_until("the command runs", || trail.world.exists("started"));
    running.signal(rustix::process::Signal::INT);
    let log = logged(&trail, &running.finish().exits(130));
    assert_eq!(rows(&log, "tool_result", &["status"]), json!([["cancelled"]]));
    assert_eq!(rows(&log, "turn_done", &["stop_reason"]), json!([["cancelled"]]));
    trail.audit(&["verify", &trail.save("e.json", trail.export(&[])), "--project", "."]).exits(0);
}

#[test]
fn evidence_ties_a_patch_to_its_tests_and_follows_undo_and_redo() {
    let trail = Trail::new();
    trail.world.write("answer", "41");
    trail.world.write("old/notes", "x");
    let model = Model::script([
        write("answer", "42"),
        shell("mv old new; ln -s answer link; echo > proof"),
    ]);
    let test = "grep -q 42 answer";
    let run = trail.world.run(&model, &["--json", "--test", test]).finish().exits(0);
    let tests = rows(&logged(&trail, &run), "test_run", &["command", "passed", "exit_code"]);
    assert_eq!(tests.as_array().unwrap().last(), Some(&json!([test, true, 0])));

    let evidence = trail.save("evidence.json", trail.export(&[]));
    let (reviewer, key) = (Trail::new(), trail.public_key_file());
    reviewer.world.sh(&format!("cp -a {}/. .", trail.world.project.display()));
    let review =
        || reviewer.audit(&["verify", &evidence, "--pubkey", key.to_str().unwrap(), "-w", "."]);
    review().exits(0);
    reviewer.world.sh("echo 43 > answer; rm proof");
    let shown = review().exits(1).stdout;
    assert_has(&shown, "answer: its content differs");
    assert_has(&shown, "proof: it is missing");

    for (action, old_evidence) in [("undo", 1), ("redo", 0)] {
        trail.world.tera(&[action]).finish().exits(0);
        let fresh = trail.save("fresh.json", trail.export(&[]));
        trail.audit(&["verify", &fresh, "--project", "."]).exits(0);
        trail.audit(&["verify", &evidence, "--project", "."]).exits(old_evidence);
    }
    assert_eq!(
        rows(&logged(&trail, &run), "restore_result", &["action", "error"]),
        json!([["undo", null], ["redo", null]])
    );
}

#[test]
fn egress_counts_the_provider_and_a_host_that_a_command_was_refused() {
    let trail = Trail::new();
    let server = Server::start(|_| http(200, "text/plain", "hello"));
    let fetch = format!("curl -s --noproxy '' {}/", server.url());
    let model = Model::script([shell(&fetch)]);
    trail.world.run(&model, &["--autonomy", "never_ask"]).finish();
    assert!(server.requests().is_empty());

    let totals = trail.audit(&["egress", "--json"]).exits(0).report()["totals"].take();
    let [provider, command] = &totals.as_array().unwrap()[..] else { panic!("{totals}") };
    assert_eq!([&provider["host"], &provider["cause"]], ["127.0.0.1", "provider"]);
    let bodies =
        model.requests().iter().map(|request| request.body.to_string().len()).sum::<usize>();
    assert!(provider["bytes_sent"].as_u64().unwrap() >= bodies as u64, "{provider}");
    assert_eq!(
        json!([command["cause"], command["ports"], command["allowed"], command["refused"]]),
        json!(["command", [server.port], 0, 1])
    );
}

#[test]
fn nothing_is_sent_or_run_when_the_log_cannot_be_opened() {
    let trail = Trail::new();
    trail.world.write(trail.world.data().join("audit"), "a file where the folder belongs");
    let model = Model::script([shell("touch ran")]);
    let run = trail.world.run(&model, &[]).finish().exits(3);
    assert_has(run.stderr, "audit log");
    assert!(model.requests().is_empty() && !trail.world.exists("ran"));
}

#[test]
fn a_call_does_not_run_once_the_log_is_gone() {
    let trail = Trail::new();
    let logs = trail.world.data().join("audit");
    let model = Model::answering(move |_| {
        fs::remove_dir_all(&logs).unwrap();
        write("ran", "x")
    });
    assert_has(trail.world.run(&model, &[]).finish().exits(3).stderr, "audit log");
    assert!(!trail.world.exists("ran"));
}

#[test]
fn a_call_whose_intent_does_not_fit_on_the_disk_does_not_run_and_the_session_can_go_on() {
    let trail = Trail::new();
    // Reads make the log longer than the session's other files, so that it meets the limit first.
    let read = ("read_file", json!({ "path": "absent" }));
    let first = trail.world.run(&Model::script([calls(vec![read; 40])]), &["--json"]).finish();
    let path = first.report()["audit_ref"].as_str().unwrap().to_owned();
    // There is room for the start of a turn and a request, but not for this intent.
    let blocks = fs::metadata(&path).unwrap().len() / 512 + 8;
    let model = Model::script([shell(&format!("touch ran # {}", "x".repeat(4000)))]);
    let unlimited = trail.world.run(&model, &["--continue"]);
    let mut limited = trail.world.program("sh");
    limited.args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\""), "sh"]);
    let run = limited.arg(EXECUTABLE).args(unlimited.get_args()).finish().exits(3);
    assert_has(run.stderr, "cannot write the audit log");
    assert!(model.requests().len() == 1 && !trail.world.exists("ran"));
    assert!(fs::read(&path).unwrap().ends_with(b"\n"));

    let model = Model::script([shell("touch ran")]);
    let resumed = trail.world.run(&model, &["--continue", "--json"]).finish().exits(0);
    assert_eq!(resumed.report()["audit_ref"], path);
    assert_eq!(rows(&logged(&trail, &resumed), "turn_started", &["turn"]), json!([[1], [2], [3]]));
}

#[test]
fn processes_that_race_to_make_the_key_all_sign_with_the_same_one() {
    let trail = Trail::new();
    let model = Model::script([]);
    for running in [(); 6].map(|()| trail.world.run(&model, &[]).start()) {
        running.finish().exits(0);
    }
    let export = trail.save("export.json", trail.export(&["--all"]));
    assert_has(trail.audit(&["verify", &export]).exits(0).stdout, "of 6 sessions");
}

#[test]
fn a_compaction_is_logged() {
    let trail = Trail::new();
    let mut steps = 0;
    let model = Model::answering(move |request| {
        steps += usize::from(!request.tool_names().is_empty());
        match steps {
            ..12 if !request.tool_names().is_empty() => {
                shell(&format!("seq {steps}000 {steps}900"))
            }
            _ => say("Numbers were printed."),
        }
    });
    let run = trail.world.run(&model, &["--json", "--context-window", "8000"]).finish().exits(0);
    let sizes = |event: &Value| json!([event["tokens_before"], event["tokens_after"]]);
    let expected: Vec<_> = run.events("compacted").iter().map(sizes).collect();
    assert!(!expected.is_empty());
    let found = rows(&logged(&trail, &run), "compaction", &["tokens_before", "tokens_after"]);
    assert_eq!(found, json!(expected));
}
