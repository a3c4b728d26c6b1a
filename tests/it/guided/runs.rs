//! Which tests a candidate is given, where some of them are slow.

use super::hunks::script;
use super::slips::{SOURCE, shop};
use super::*;
use crate::verify::lacks;

/// `fee(1)` is to be 5 and `fee(2)` 6. Only a slow test in another file has `fee(3)`, which is 9.
/// The first reply mends one test and breaks both others, and the second breaks only the slow one.
const REPLIES: [&str; 3] = ["n * 0 + 5", "n + 4", "n * n - 2 * n + 6"];

fn told(ended: &Ended) -> Vec<String> {
    let runs = ended.events("tool_finished").into_iter().map(|it| it.to_string());
    let ending = |it: String| Some(it.split_once("In a copy, ")?.1.split('.').next()?.to_owned());
    runs.filter_map(ending).collect()
}

fn mends_by_the_third_reply(world: &World, test: &str, (path, end): (&str, &str)) {
    let before = world.read(path);
    let model = Model::script(REPLIES.map(|it| code(&format!("return {it}{end}"))));
    let ended = guided(world, &model, "Mend it.", test, &[]).exits(0);
    assert_eq!(world.read(path), before.replace("n * 3", REPLIES[2]), "{test}");
    assert_eq!(told(&ended)[0], "1 test failed", "{test}");
    assert!(!world.exists(".tera-trace"));
}

#[test]
fn other_python_files_are_tested_only_once_those_with_failing_tests_pass() {
    for runner in ["python3 -m unittest", "pytest -q"] {
        if runner.starts_with("pytest") && lacks("pytest") {
            continue;
        }
        let near = ["assertEqual(fee(1), 5)", "assertEqual(fee(2), 6)"];
        let world = shop("def fee(n):\n    return n * 3\n", &near);
        let slow = ["assertEqual(time.sleep(4) or fee(3), 9)"];
        world.write("test_slow.py", unittest("import time\nfrom shop import *", &slow));
        mends_by_the_third_reply(&world, &format!("PYTHONPATH=src {runner}"), (SOURCE, ""));
    }
}

#[test]
fn other_javascript_files_are_tested_only_once_those_with_failing_tests_pass() {
    let source = "exports.fee = function (n) {\n  return n * 3;\n};\n";
    let world = script(source, &["equal(it.fee(1), 5)", "equal(it.fee(2), 6)"]);
    let slow = "import { test } from 'node:test';\nimport { equal } from 'assert';\nimport it from './it.js';\n\
        test('slow', (_, done) => { equal(it.fee(3), 9); setTimeout(done, 4000); });\n";
    world.write("slow.test.mjs", slow);
    mends_by_the_third_reply(&world, "node --test", ("it.js", ";"));
}

#[test]
fn of_a_table_in_pytest_only_the_failing_rows_run_first() {
    if lacks("pytest") {
        return;
    }
    let world = shop("def fee(n):\n    return n * 3\n", &[]);
    let tests = "import pytest, time\nfrom shop import *\n\n\
        @pytest.mark.parametrize('n, due', [(1, 5), (2, 6)], ids=['a - \"b\" $c', 'slow'])\n\
        def test_fee(n, due):\n    time.sleep(n - 1)\n    assert fee(n) == due\n";
    world.write("test_shop.py", tests);
    let model = Model::script([code("return n * 4"), code("return n + 4")]);
    let ended = guided(&world, &model, "Mend it.", "PYTHONPATH=src pytest", &[]).exits(0);
    assert_eq!(told(&ended)[0], "1 test failed");
    assert_has(world.read(SOURCE), "n + 4");
}

#[test]
fn a_fix_that_needs_what_another_file_sets_up_is_not_lost() {
    let world =
        shop("RATES = {}\n\ndef fee(n):\n    return n * 3\n", &["assertEqual(fee(10), 73)"]);
    let import = "import time, shop\nshop.RATES['k'] = 7";
    world.write("test_early.py", unittest(import, &["assertFalse(time.sleep(2))"]));
    let runner = if lacks("pytest") { "python3 -m unittest" } else { "pytest" };
    let model = Model::script([code("return n * RATES['k'] + 3")]);
    guided(&world, &model, "Mend it.", &format!("PYTHONPATH=src {runner}"), &[]).exits(0);
    assert_has(world.read(SOURCE), "RATES['k'] + 3");
}

#[test]
fn a_change_that_breaks_another_test_of_tape_is_not_built_on() {
    let world = World::new();
    world.write("fee.js", "exports.fee = function (n) {\n  return n * 3;\n};\n");
    let runner = "const { fee } = require('./fee'), rows = [[1, 5], [2, 5], [3, 9]];\nlet failed = 0;\n\
        for (const [n, due] of rows) {\n  failed += fee(n) !== due;\n\
        console.log(`# of ${n}\\n${fee(n) === due ? '' : 'not '}ok ${n} should be equal`);\n}\n\
        console.log(`# pass ${3 - failed}\\n# fail ${failed}`);\nprocess.exitCode = failed;\n";
    world.write("test.js", runner);
    for (fee, is_kept) in [("5", false), ("n > 1 ? n * 3 : 5", true)] {
        let model =
            Model::script([code(&format!("exports.fee = function (n) {{\n  return {fee};\n}};"))]);
        let ended =
            guided(&world, &model, "Mend fee.js.", "node test.js", &["--max-iterations", "1"]);
        assert_eq!(ended.stdout.contains("fewer tests fail"), is_kept, "{fee}");
    }
}
