//! The engine, `direct` and `fake`.

use super::*;

#[test]
fn the_engine_gets_the_test_command_and_its_work_is_graded_and_measured() {
    let lab = Lab::with_task(json!({}));
    let prices = json!({ "mock": { "input": 1_000_000, "output": 0 } });
    lab.world.config(json!({ "providers": { "local": { "prices": prices } } }));
    let model = Model::script([say("Nothing to do."), read_calc(), write_fix(), say("Fixed.")]);
    lab.with_model(&model, &["--baseline"]).finish().exits(0);

    // Only a turn with a test command is told that it stopped too early.
    assert_has(model.requests()[1].texts("user").last().unwrap(), "FAILED");
    let result = lab.latest();
    let metrics = &result["metrics"];
    assert_eq!(
        [&result["status"], &result["driver"], &result["model"]],
        ["success", "engine", "mock"]
    );
    assert_eq!(result["workspace"]["baseline"]["test_passed"], false);
    assert_eq!(
        [&metrics["iterations"], &metrics["request_count"], &metrics["tokens_out"]],
        [4, 4, 40]
    );
    assert_eq!(metrics["cost_usd"].as_f64().map(f64::round), metrics["tokens_in"].as_f64());
    assert_has(metrics["tools_used"].to_string(), "str_replace");
    assert_eq!(metrics["verification_status"], "passed");
    assert_eq!(result["final_output"], "Fixed.");
    assert_has(text(&result["evidence"]["diff"]), "-    return a - b\n+    return a + b");
    assert_eq!(lab.world.read("eval/tasks/add/repo/calc.py"), BROKEN);
    assert_eq!(lab.leftovers(), [""; 0].map(PathBuf::from));
}

#[test]
fn the_engine_reaches_gold_by_no_route() {
    let lab = Lab::with_task(json!({}));
    lab.task("other", json!({}));
    lab.world.git_init();
    lab.world.write("eval/results/earlier.txt", "gold-marker");
    lab.world
        .config(json!({ "sandbox": { "reveal": [lab.world.project] }, "agent_os_sandbox": "off" }));
    let (gold, top) = (lab.folder("add").join("gold/calc.py"), lab.world.project.display());
    let model = Model::script([
        call("read_file", json!({ "path": gold })),
        call("grep", json!({ "pattern": "marker", "path": lab.folder("add") })),
        shell(&format!("grep -r marker {top}; cat {top}/.git/HEAD")),
        shell(&format!("ln -s {} link.py", gold.display())),
        call("read_file", json!({ "path": "link.py" })),
    ]);
    lab.with_model(&model, &["add", "--autonomy", "never_ask", "--test-retries", "0"])
        .finish()
        .exits(1);
    let results = model.results().join("\n");
    assert_has(&results, "project closed");
    assert_lacks(&results, "gold-marker");
    assert_lacks(&results, "refs/heads");
}

#[test]
fn a_kept_workspace_stays_with_its_session_but_without_the_users_keys() {
    let lab = Lab::with_task(json!({}));
    lab.world.write(lab.world.data().join("TERA_PILOT.md"), "personal-instructions");
    let model = Model::script([read_calc(), write_fix()]);
    let local = json!({ "api_key": "fake-key-0123456789", "api_base": model.base_url() });
    lab.world.config(json!({ "providers": { "local": local } }));
    let flags = ["run", "--provider", "local", "--keep-workspace", "--verbose"];
    let ended = lab.eval(&flags).finish().exits(0);
    assert_has(&ended.stderr, "calc.py");
    let request = &model.requests()[0];
    assert_eq!(request.header("authorization"), Some("Bearer fake-key-0123456789"));
    assert_lacks(request.body.to_string(), "personal-instructions");

    let kept = &lab.latest()["workspace"];
    let (path, records) = (Path::new(text(&kept["path"])), Path::new(text(&kept["records"])));
    assert_has(&ended.stdout, text(&kept["path"]));
    assert_has(lab.world.read(path.join("calc.py")), "a + b");
    assert!(records.join("sessions").is_dir() && !records.join("config.json").exists());
}

#[test]
fn a_driver_error_is_an_error_unless_the_agent_ran_and_the_tests_pass() {
    let refusal = || http_json(401, json!({ "error": { "message": "bad key" } }));
    for (replies, repo, status, code) in [
        (vec![refusal()], BROKEN, "error", 3),
        (vec![refusal()], FIXED, "error", 3),
        (vec![read_calc(), refusal()], BROKEN, "error", 3),
        (vec![read_calc(), write_fix(), refusal()], BROKEN, "success", 0),
    ] {
        let lab = Lab::with_task(json!({}));
        lab.file("add", "repo/calc.py", repo);
        lab.with_model(&Model::script(replies), &[]).finish().exits(code);
        let result = lab.latest();
        assert_eq!(result["status"], status);
        assert_has(text(&result["run"]["error"]), "HTTP 401");
    }
}

#[test]
fn one_timeout_stops_every_driver_and_counts_as_a_failure() {
    let lab = Lab::with_task(json!({ "timeout_secs": 3000 }));
    let model = Model::answering(|_| Reply::Hang);
    for mut command in [
        lab.with_model(&model, &[]),
        lab.with_model(&model, &["--driver", "direct"]),
        lab.with_script("sleep 3000", &[]),
    ] {
        assert_has(command.args(["--timeout", "0.5"]).finish().exits(1).stdout, "out of time");
        let result = lab.latest();
        assert_eq!(
            (&result["status"], &result["metrics"]["cancelled"]),
            (&json!("failed"), &json!(true))
        );
        assert_eq!(result["run"]["timeout_secs"], 0.5);
    }
}

#[test]
fn direct_makes_one_request_with_the_files_and_no_tools() {
    let lab = Lab::with_task(json!({}));
    lab.file("add", "repo/.env", "TOKEN=env-marker\n");
    lab.file("add", "repo/big.txt", &"filler-marker ".repeat(50_000));
    lab.file("add", "hidden/test_more.py", "# hidden-marker\n");
    let model = Model::script([say(&format!("calc.py\n```python\n{FIXED}```\n"))]);
    lab.with_model(&model, &["--driver", "direct"]).finish().exits(0);
    let [request] = &model.requests()[..] else { panic!("expected one request") };
    assert_eq!(request.tool_names(), [""; 0]);
    let question = &request.texts("user")[0];
    for part in
        [BROKEN, TESTS, "add() in calc.py subtracts.", "python3 -m unittest -q", "lack of room: 1"]
    {
        assert_has(question, part);
    }
    assert_lacks(question, "-marker");
    assert_eq!(lab.latest()["metrics"]["tokens_out"], 10);
}

#[test]
fn direct_applies_whole_files_however_they_are_named_and_nothing_else() {
    let lab = Lab::with_task(json!({}));
    let outside = lab.world.root.join("outside.py");
    let block = |before: &str, info: &str| format!("{before}\n```{info}\n{FIXED}```\n");
    for (reply, changed) in [
        (block("Here is the new `calc.py`, which test_calc.py needs:", "python"), "calc.py"),
        (block("**File: ./calc.py**\n", ""), "calc.py"),
        (block("", "python title=\"calc.py\""), "calc.py"),
        (block("Sure, I used os.path for this:", "python"), "calc.py"),
        (format!("```\n# lib/new.py\n{FIXED}```"), "lib/new.py"),
        (
            block("calc.py", "") + "Then run test_calc.py:\n```sh\npython3 test_calc.py\n```",
            "calc.py",
        ),
        (
            block("a.py", "") + &block("../up.py", "") + &block(outside.to_str().unwrap(), ""),
            "a.py",
        ),
        ("I cannot do that.".into(), ""),
    ] {
        lab.with_model(&Model::script([say(&reply)]), &["--driver", "direct"]).finish();
        let result = lab.latest();
        let diff = result["evidence"]["diff"].as_str().unwrap_or_default();
        let files = diff.lines().filter_map(|line| line.strip_prefix("+++ b/"));
        assert_eq!(files.collect::<Vec<_>>().join(" "), changed, "{reply}");
    }
    assert!(!outside.exists());
}

#[test]
fn fake_records_the_baseline_and_claims_nothing() {
    let lab = Lab::with_task(json!({}));
    lab.file("add", "repo/calc.py", FIXED);
    lab.eval(&["run", "add", "--driver", "fake", "--model", "unused"]).finish().exits(0);
    let result = lab.latest();
    assert_eq!((&result["status"], &result["model"]), (&json!("skipped"), &Value::Null));
    assert_eq!(result["workspace"]["baseline"]["test_passed"], true);
    assert_eq!(result["metrics"]["test_passed"], Value::Null);
    assert_eq!(result["metrics"]["verification_status"], "not_run");
}
