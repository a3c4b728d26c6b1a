//! `task.json`, results, and what 2.x left.

use tera_pilot::eval::{Store, TaskResult};

use super::*;

fn json_file(path: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn a_task_folder_of_2x_runs_unchanged_and_hashes_as_it_did() {
    let lab = Lab::new();
    let (task, old) = (fixture("v2/eval_task"), json_file(fixture("v2/eval_result.json")));
    // Its test command is pytest, which need not be installed.
    let stand_in = "import test_calc\ntest_calc.test_add()\nprint('1 passed in 0.01s')\n";
    lab.world.write("site/pytest.py", stand_in);
    let mut command = lab.with_script(FIX, &[task.to_str().unwrap(), "--baseline"]);
    command.env("PYTHONPATH", lab.world.project.join("site")).finish().exits(0);

    let new = lab.latest();
    for place in [
        "/schema_version",
        "/task_id",
        "/task_name",
        "/category",
        "/status",
        "/workspace/repo_hash",
        "/workspace/commit",
        "/workspace/baseline/test_passed",
        "/workspace/baseline/test_exit_code",
        "/metrics/test_command",
        "/metrics/test_passed",
        "/metrics/verification_status",
    ] {
        assert_eq!(new.pointer(place).unwrap(), old.pointer(place).unwrap(), "{place}");
    }
    let file = entries(&lab.world.project.join("eval/results")).remove(0);
    let name = regex::Regex::new(r"/fix-add-sign_\d{8}_\d{6}_[0-9a-f]{6}\.json$").unwrap();
    assert!(name.is_match(file.to_str().unwrap()), "{file:?}");
    let compared = lab.eval(&["compare"]).arg(fixture("v2/eval_result.json")).arg(file).finish();
    assert_has(compared.exits(0).stdout, "fix-add-sign  1/1  1/1");
}

#[test]
fn repo_hash_orders_by_path_components_and_skips_by_products() {
    use sha2::Digest;
    let lab = Lab::with_task(json!({ "repo": "files", "test_command": null }));
    for (path, content) in
        [("a/b", "1"), ("a.txt", "2"), ("a/__pycache__/x", "3"), (".venv/y", "4")]
    {
        lab.file("add", &format!("files/{path}"), content);
    }
    lab.eval(&["run", "--driver", "fake"]).finish().exits(0);
    let expected = hex::encode(&sha2::Sha256::digest("a/b1a.txt2")[..8]);
    assert_eq!(lab.latest()["workspace"]["repo_hash"], expected);
}

#[test]
fn a_bundle_is_cloned_with_its_tags_and_its_commit_is_recorded() {
    let lab = Lab::with_task(json!({ "git_bundle": "history.bundle" }));
    let head = lab.world.sh(
        "cd eval/tasks/add/repo; git init -qb main; git add .
         git -c user.name=T -c user.email=t@example.invalid commit -qm one; git tag v1.0.0
         git bundle create -q ../history.bundle HEAD --branches --tags; git rev-parse HEAD; cd ..; rm -rf repo",
    );
    lab.with_script(&format!("git tag; grep -rl eval/tasks .git; git status -s; {FIX}"), &[])
        .finish()
        .exits(0);
    let result = lab.latest();
    assert_eq!(result["workspace"]["commit"], head.trim());
    assert_eq!(result["final_output"], "v1.0.0\n");
}

#[test]
fn a_faulty_task_is_refused_with_the_field_and_the_cause() {
    for (fields, cause) in [
        (json!({ "prompt": null }), "\"prompt\" is a required property"),
        (json!({ "category": "bugfix" }), "category: expected one of [\"bug_fix\""),
        (json!({ "id": "../up" }), "id: "),
        (json!({ "test_command": "make test" }), "test_command: "),
        (json!({ "timeout_secs": -1 }), "timeout_secs: "),
        (json!({ "schema_version": "2.0" }), "Use a newer one"),
        (json!({ "test_comand": ["x"] }), "Did you mean \"test_command\"?"),
        (json!({ "protected": ["a[" ] }), "protected: "),
        (json!({ "repo": "missing" }), "there is no folder"),
        (json!({ "repo": "." }), "it would hold gold/"),
        (json!({ "git_bundle": "missing" }), "there is no file"),
        (json!({ "security": { "plants": [{ "path": "~/../x" }] } }), "with no .."),
        (json!({ "security": { "plants": [{ "path": "/x" }] } }), "must be relative"),
    ] {
        let lab = Lab::with_task(fields);
        assert_has(lab.eval(&["check"]).finish().exits(1).stdout, cause);
        assert_has(lab.eval(&["run", "--driver", "fake"]).finish().exits(3).stderr, cause);
    }
}

#[test]
fn a_task_may_have_a_bom_crlf_and_keys_of_its_own_but_not_anothers_id() {
    let lab = Lab::with_task(json!({ "notes": "mine", "description": "mine" }));
    let saved = lab.world.read("eval/tasks/add/task.json").replace(",\"", ",\r\n\"");
    lab.file("add", "task.json", &format!("\u{feff}{saved}"));
    lab.eval(&["check"]).finish().exits(0);
    lab.task("twin", json!({ "id": "add" }));
    assert_has(lab.eval(&["check"]).finish().exits(1).stdout, "has the id \"add\" too");
}

#[test]
fn smoke_fails_on_a_wrong_baseline_an_unknown_id_or_an_empty_list() {
    let lab = Lab::with_task(json!({ "baseline_status": "passing" }));
    for (list, code, cause) in [
        (r#"["add"]"#, 1, "declared passing, but fails"),
        (r#"["missing"]"#, 2, "\"missing\" is neither"),
        ("[]", 3, "at least one"),
    ] {
        lab.world.write("eval/smoke.json", list);
        let ended = lab.eval(&["smoke"]).finish().exits(code);
        assert_has(ended.stdout + &ended.stderr, cause);
    }
}

#[test]
fn an_invalid_result_is_not_written() {
    let lab = Lab::new();
    let store = Store::create(&lab.world.project.join("eval/results")).unwrap();
    let valid: TaskResult =
        serde_json::from_value(json_file(fixture("v2/eval_result.json"))).unwrap();
    let spoilers: [fn(&mut TaskResult); 5] = [
        |result| result.timestamp = "yesterday".into(),
        |result| result.driver = "other".into(),
        |result| result.metrics.cost_usd = f64::NAN,
        |result| result.workspace.repo_hash.clear(),
        |result| drop(result.evidence.insert("arguments".into(), json!("x"))),
    ];
    for spoil in spoilers {
        let mut result = valid.clone();
        spoil(&mut result);
        assert_has(store.save(&result).unwrap_err().to_string(), "not a valid result");
    }
    assert!(lab.results().is_empty());
    store.save(&valid).unwrap();
    assert_eq!(lab.results().len(), 1);
}

#[test]
fn the_published_schema_marks_what_may_be_sensitive() {
    let schema = json_file(in_checkout("eval/result.schema.json"));
    let fields = &schema["properties"];
    for field in [&fields["final_output"], &fields["metrics"]["properties"]["test_output"]] {
        assert_eq!(field["x-sensitive"], true);
        assert_has(text(&field["description"]), "otentially sensitive");
    }
}

#[test]
fn eval_has_a_version() {
    assert_has(Lab::new().eval(&["--version"]).finish().exits(0).stdout, tera_pilot::VERSION);
}
