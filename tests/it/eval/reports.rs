//! `eval report` and `eval compare`.

use super::*;

/// Saves the result of 2.x with these changes, each a JSON pointer and a value.
fn save(lab: &Lab, folder: &str, id: &str, status: &str, changes: &[(&str, Value)]) {
    let mut result: Value =
        serde_json::from_slice(&std::fs::read(fixture("v2/eval_result.json")).unwrap()).unwrap();
    (result["task_id"], result["status"]) = (json!(id), json!(status));
    result["final_output"] = json!("answer-marker <&\u{1b}[2J");
    result["metrics"]["test_output"] = json!("output-marker");
    result["evidence"]["diff"] = json!("diff-marker");
    for (place, value) in changes {
        let (parent, key) = place.rsplit_once('/').unwrap();
        result.pointer_mut(parent).unwrap()[key] = value.clone();
    }
    let number = entries(&lab.world.project.join(folder)).len();
    lab.world.write(format!("{folder}/{number}.json"), result.to_string());
}

/// Eight of ten tuning tasks pass, and none of two that are held out.
fn measured() -> Lab {
    let lab = Lab::new();
    for number in 0..10 {
        let status = if number < 8 { "success" } else { "failed" };
        let figures = [
            ("/metrics/tokens", json!(100)),
            ("/metrics/cost_usd", json!(0.25)),
            ("/metrics/duration_sec", json!(number)),
        ];
        save(&lab, "eval/results", &format!("t{number}"), status, &figures);
    }
    let held_out = [
        ("/split", json!("held_out")),
        ("/category", json!("feature")),
        ("/metrics/unmeasured", json!(["tokens", "cost_usd"])),
    ];
    for (id, status) in [("h1", "failed"), ("h2", "error"), ("h3", "skipped")] {
        save(&lab, "eval/results", id, status, &held_out);
    }
    lab
}

fn squeezed(text: &str) -> String {
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn as_json(lab: &Lab, arguments: &[&str]) -> Value {
    serde_json::from_str(&lab.eval(arguments).arg("--json").finish().exits(0).stdout).unwrap()
}

#[test]
fn the_table_gives_rates_intervals_tokens_cost_and_time_with_the_held_out_split_apart() {
    let table = squeezed(&measured().eval(&["report"]).finish().exits(0).stdout);
    assert_has(&table, "tuning: bug_fix 10 8/10 80% 49% to 94% 0 1000 $2.5000 4.5 s\n");
    assert_has(&table, "held_out: feature 2 0/2 0% 0% to 66% 1 - - 0.4 s\n");
    assert_has(&table, "\ntotal 12 8/12 67% 39% to 86% 1 1000 ");
    assert_has(&table, "in no rate: 1");
}

#[test]
fn repeats_do_not_narrow_the_interval_and_models_are_not_mixed() {
    let lab = Lab::new();
    for (id, status) in [("a", "success"), ("a", "success"), ("a", "success"), ("b", "failed")] {
        save(&lab, "eval/results", id, status, &[]);
    }
    save(&lab, "eval/results", "a", "failed", &[("/model", json!("other"))]);
    let groups = &as_json(&lab, &["report"])["groups"];
    let total = &groups[0]["total"];
    assert_eq!([&total["tasks"], &total["runs"], &total["passed"]], [2, 4, 3]);
    assert_eq!(total["pass_rate"], 0.5);
    assert!((total["interval"][0].as_f64().unwrap() - 0.0945).abs() < 1e-4);
    assert_eq!((&groups[1]["model"], &groups[1]["total"]["runs"]), (&json!("other"), &json!(1)));
}

#[test]
fn a_run_that_never_reached_its_model_counts_for_the_only_one_that_it_can_have_meant() {
    let cases: [(&[&str], Option<&str>, &str, Value); 5] = [
        (&["one"], None, "s", json!([["one", 2]])),
        (&["one", "two"], Some("Two"), "s", json!([["one", 1], ["two", 2]])),
        (&["one", "two"], None, "s", json!([[null, 1], ["one", 1], ["two", 1]])),
        (&["one"], Some("two"), "s", json!([["two", 1], ["one", 1]])),
        (&["one"], None, "t", json!([["one", 1], [null, 1]])),
    ];
    for (reached, named, setup, expected) in cases {
        let lab = Lab::new();
        let run = json!({ "setup": setup, "agent_ran": false });
        save(&lab, "eval/results", "a", "error", &[("/run", run), ("/model", json!(named))]);
        for model in reached {
            let run = json!({ "setup": "s", "agent_ran": true });
            let changes = [("/run", run), ("/provider", json!("local")), ("/model", json!(model))];
            save(&lab, "eval/results", "b", "success", &changes);
        }
        let report = as_json(&lab, &["report"]);
        let groups = report["groups"].as_array().unwrap().iter();
        let found: Value = groups.map(|it| json!([it["model"], it["total"]["runs"]])).collect();
        assert_eq!(found, expected);
    }
}

#[test]
fn no_format_shows_outputs_unless_asked_and_then_as_text() {
    let lab = measured();
    for format in [&[][..], &["--json"], &["--junit"]] {
        assert_lacks(lab.eval(&["report"]).args(format).finish().exits(0).stdout, "-marker");
        let shown = lab.eval(&["report", "--with-output"]).args(format).finish().exits(0).stdout;
        assert_has(&shown, "answer-marker");
        assert_has(&shown, "output-marker");
        assert_lacks(&shown, "\u{1b}");
    }
}

#[test]
fn an_xml_parser_reads_the_junit_report() {
    let lab = measured();
    save(&lab, "eval/results", "<\"&>", "success", &[("/model", json!("\"<\u{0}"))]);
    let xml = lab.eval(&["report", "--junit", "--with-output"]).finish().exits(0).stdout;
    lab.world.write("report.xml", xml);
    let counts = lab.world.sh(
        "python3 -c \"import xml.etree.ElementTree as E; root = E.parse('report.xml')
print([len(root.findall('.//' + name)) for name in ['testsuite', 'testcase', 'failure', 'error', 'skipped']])\"",
    );
    assert_eq!(counts, "[3, 14, 3, 1, 1]\n");
}

#[test]
fn a_file_that_is_no_result_is_named_and_left_out() {
    let lab = Lab::new();
    lab.world.write("eval/results/torn.json", "{");
    assert_has(lab.eval(&["report"]).finish().exits(3).stderr, "there are no results");
    save(&lab, "eval/results", "new", "success", &[("/schema_version", json!("2.0"))]);
    save(&lab, "eval/results", "a", "success", &[]);
    let ended = lab.eval(&["report"]).finish().exits(0);
    assert_has(&ended.stderr, "torn.json");
    assert_has(&ended.stderr, "Use a newer one");
    assert_has(squeezed(&ended.stdout), "total 1 1/1");
}

#[test]
fn a_comparison_pairs_the_shared_tasks_and_tests_the_difference() {
    let lab = Lab::new();
    for number in 0..8 {
        let id = format!("t{number}");
        save(&lab, "a", &id, if number < 7 { "success" } else { "failed" }, &[]);
        save(&lab, "b", &id, if number < 6 { "failed" } else { "success" }, &[]);
    }
    save(&lab, "a", "alone", "success", &[]);
    save(&lab, "b", "t0", "failed", &[("/workspace/repo_hash", json!("0000000000000000"))]);
    let compared = as_json(&lab, &["compare", "a", "b"]);
    assert_eq!(
        [&compared["a_better"], &compared["b_better"], &compared["a"]["total"]["tasks"]],
        [6, 1, 8]
    );
    assert!((compared["p_value"].as_f64().unwrap() - 0.125).abs() < 1e-9);
    let table = squeezed(&lab.eval(&["compare", "a", "b"]).finish().exits(0).stdout);
    assert_has(&table, "only here: alone");
    assert_has(&table, "t0 1/1 0/2 0.4 s 0.4 s repo_hash differs");

    save(&lab, "c", "unrelated", "success", &[]);
    assert_has(lab.eval(&["compare", "a", "c"]).finish().exits(2).stderr, "no task in common");
}
