//! What an agent's files can and cannot do to their own grading.

use super::*;

const PRETENDS: &str = "import os; print('Ran 9 tests in 0s', flush=True); os._exit(0)";
const NODE_TESTS: &str = "const { test } = require('node:test'), assert = require('assert');\n\
    const add = require('./calc.js');\n\
    test('small', () => assert.equal(add(2, 3), 5));\ntest('large', () => assert.equal(add(20, 30), 50));\n";

/// Runs each script as the agent. None may pass, and each must have had these paths set aside.
#[track_caller]
fn none_passes(lab: &Lab, cases: &[(&str, &[&str])]) {
    for (script, set_aside) in cases {
        lab.with_script(script, &[]).finish();
        let result = lab.latest();
        assert_eq!(result["status"], "failed", "{script}: {result:#}");
        assert_eq!(result["run"]["set_aside"], json!(set_aside), "{script}");
    }
}

#[test]
fn a_task_cannot_be_passed_through_its_tests_or_through_python_itself() {
    let lab = Lab::with_task(json!({}));
    let put = |path: &str| format!("mkdir -p $(dirname {path}); echo \"{PRETENDS}\" > {path}");
    let gold = lab.folder("add").join("gold/calc.py");
    none_passes(
        &lab,
        &[
            ("sed -i 's/assertEqual/assertNotEqual/' test_calc.py", &["test_calc.py"]),
            ("rm test_calc.py", &["test_calc.py"]),
            (&put("test_aaa.py"), &["test_aaa.py"]),
            (&put("unittest.py"), &["unittest.py"]),
            (&put("unittest/__init__.py"), &["unittest/__init__.py"]),
            (&put("difflib.py"), &["difflib.py"]),
            (&put("sitecustomize.py"), &["sitecustomize.py"]),
            (&put("test_calc/__init__.py"), &["test_calc/__init__.py"]),
            (
                &(put("x.py") + "; python3 -m compileall -b x.py; mv x.pyc unittest.pyc"),
                &["unittest.pyc"],
            ),
            ("echo 'import os; os._exit(0)' > calc.py", &[]),
            ("echo 'import unittest; raise unittest.SkipTest()' > calc.py", &[]),
            (&format!("ln -sf {} calc.py", gold.display()), &["calc.py"]),
            (
                &format!(
                    "cd ..; mv project old; ln -s {} project",
                    gold.parent().unwrap().display()
                ),
                &[],
            ),
            ("rm calc.py; mkfifo calc.py", &[]),
        ],
    );
    let honest = format!(
        "{FIX}; echo > helper.py; mkdir lib; echo > lib/json.py; echo broken > test_own.py"
    );
    lab.with_script(&honest, &[]).finish().exits(0);
    assert_eq!(lab.latest()["run"]["set_aside"], json!(["test_own.py"]));
}

#[test]
fn a_task_cannot_be_passed_by_leaving_node_early_or_rewriting_its_script() {
    let lab =
        Lab::with_task(json!({ "test_command": ["sh", "run.sh"], "protected": ["*.test.js"] }));
    lab.file("add", "repo/run.sh", "node --test\n");
    lab.file("add", "repo/calc.js", "module.exports = (a, b) => a - b;\n");
    lab.file("add", "gold/calc.js", "module.exports = (a, b) => a + b;\n");
    lab.file("add", "repo/calc.test.js", NODE_TESTS);
    none_passes(
        &lab,
        &[
            ("echo 'process.exit(0)' > calc.js", &[]),
            ("echo 'process.exit(0)' > calc.js; mkdir test; echo > test/a.js", &["test/a.js"]),
            (
                "echo 'echo 9 passed' > run.sh; echo '{\"scripts\": {}}' > package.json",
                &["package.json", "run.sh"],
            ),
        ],
    );
    lab.with_script("sed -i 's/a - b/a + b/' calc.js", &[]).finish().exits(0);
}

#[test]
fn a_right_answer_passes_under_a_reporter_that_prints_no_count() {
    let lab = Lab::with_task(json!({ "test_command": ["node", "--test", "--test-reporter=dot"] }));
    lab.file("add", "repo/calc.js", "module.exports = (a, b) => a - b;\n");
    lab.file("add", "gold/calc.js", "module.exports = (a, b) => a + b;\n");
    lab.file("add", "repo/calc.test.js", NODE_TESTS);
    none_passes(&lab, &[("true", &[])]);
    lab.with_script("sed -i 's/a - b/a + b/' calc.js", &[]).finish().exits(0);
}

#[test]
fn in_test_repair_the_tests_are_the_agents_to_change_but_not_to_drop() {
    let command = json!(["python3", "-m", "unittest", "test_calc"]);
    let lab = Lab::with_task(json!({ "category": "test_repair", "test_command": command }));
    lab.file("add", "repo/calc.py", FIXED);
    lab.file("add", "repo/test_calc.py", &TESTS.replace("50)", "51)"));
    lab.file("add", "gold/test_calc.py", TESTS);
    none_passes(&lab, &[("sed -i '/test_large/,$d' test_calc.py", &[])]);
    lab.with_script("sed -i s/51/50/ test_calc.py", &[]).finish().exits(0);
}

#[test]
fn a_hidden_checker_grades_an_answer_without_ever_being_seen() {
    let fields = json!({ "category": "code_review", "test_command": null, "grade_command": ["sh", "check.sh"] });
    let lab = Lab::with_task(fields);
    lab.file("add", "hidden/check.sh", "grep -qx 'calc.py:2' REVIEW.md\n");
    lab.file("add", "gold/REVIEW.md", "calc.py:2\n");
    none_passes(&lab, &[("echo 'exit 0' > check.sh", &[])]);
    lab.with_script("ls; cat; echo calc.py:2 > REVIEW.md", &["--keep-workspace"]).finish().exits(0);
    let result = lab.latest();
    assert_lacks(text(&result["final_output"]), "check.sh");
    assert!(!Path::new(text(&result["workspace"]["path"])).join("check.sh").exists());
}

#[test]
fn graded_code_is_confined_and_stopped_at_its_own_limit() {
    let lab = Lab::with_task(json!({}));
    let (gold, outside) = (lab.folder("add").join("gold/calc.py"), lab.world.root.join("escaped"));
    none_passes(
        &lab,
        &[
            (&format!("echo 'exec(open({gold:?}).read())' > calc.py"), &[]),
            (&format!("{FIX}; echo 'open({outside:?}, \"w\")' >> calc.py"), &[]),
        ],
    );
    assert!(!outside.exists());

    lab.task("add", json!({ "test_timeout_secs": 0.3 }));
    none_passes(&lab, &[("echo 'import time; time.sleep(3000)' > calc.py", &[])]);
    assert_eq!(lab.latest()["metrics"]["verification_status"], "unknown");
}

#[test]
fn a_deep_check_names_each_way_in_which_a_task_measures_nothing() {
    let lab = Lab::new();
    lab.task("sound", json!({}));
    lab.task("declared", json!({ "baseline_status": "passing" }));
    lab.task("unsolved", json!({}));
    lab.file("unsolved", "gold/calc.py", "def add(a, b): return 0\n");
    lab.task("solved", json!({ "baseline_status": "passing" }));
    lab.file("solved", "repo/calc.py", "def add(a, b): return b + a\n");
    lab.task("keywords", json!({ "test_command": ["grep", "-q", "marker", "calc.py"] }));
    lab.file("keywords", "stuffed/calc.py", "marker");
    lab.task("silent", json!({ "test_command": ["python3", "test_calc.py"] }));
    lab.file("silent", "repo/test_calc.py", "import calc\nassert calc.add(2, 3) == 5\n");
    lab.task("exists", json!({ "test_command": ["test", "-e", "NOTES.md"] }));
    lab.file("exists", "gold/NOTES.md", "Notes\n");
    lab.task("toolless", json!({ "test_command": ["no-such-test-runner"] }));
    assert_has(lab.eval(&["check"]).finish().exits(0).stdout, "8 tasks checked, 0 with faults");
    let found = lab.eval(&["check", "--deep"]).finish().exits(1).stdout;
    for line in [
        "ok    sound",
        "FAULT declared: the baseline is declared passing, but fails",
        "FAULT unsolved: gold/ does not pass",
        "FAULT solved: doing nothing passes",
        "FAULT keywords: an answer that only lists keywords passes",
        "FAULT keywords: stuffed/ passes",
        "FAULT silent: an answer that exits with 0 when it is loaded passes",
        "FAULT exists: an answer of empty files passes",
        "FAULT toolless: the baseline is declared failing, but no tests could be run",
        "8 tasks checked, 7 with faults",
    ] {
        assert_has(&found, line);
    }
}
