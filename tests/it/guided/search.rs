//! The search for a fix in throwaway copies, and when it takes over.

use serde_json::{Value, json};

use super::tracing::{TEST, library};
use super::*;

const FIX: &str = "return self.n < other.n";

fn calls_of(report: &Value, tool: &str) -> usize {
    report["tools"].as_array().unwrap().iter().filter(|call| call["tool"] == tool).count()
}

#[test]
fn one_line_is_asked_for_and_the_project_changes_once() {
    let world = library();
    let mut replies = ["return self.n == other.n"].into_iter();
    let model =
        Model::answering(move |request| match asked(request).contains(":\nreturn self.n >") {
            true => code(replies.next().unwrap_or(FIX)),
            false => code("("),
        });
    let before = world.read("src/shop/item.py");
    let ended = guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_eq!(world.read("src/shop/item.py"), before.replace("n > o", "n < o"));
    assert_eq!(calls_of(&ended.report(), "str_replace"), 1);
    assert_has(&ended.stdout, "attempt 1: Item.__lt__ in src/shop/item.py");
    let texts = Vec::from_iter(model.requests().iter().take(3).map(asked));
    assert_has(&texts[0], "This line is wrong:\nreturn self.n > other.n\n");
    let code_of = |text: &str| text[..text.find("This line is wrong").unwrap()].to_owned();
    assert!(texts.windows(2).all(|pair| pair[1].starts_with(&code_of(&pair[0]))));
    assert!(model.requests()[0].body["max_tokens"].as_u64().unwrap() <= 100);
}

#[test]
fn what_does_not_parse_or_was_tried_is_not_run() {
    let wrong = "def add(a, b):\n    return a * b";
    let replies = [wrong, wrong, "return (a +", "(", ADD, ADD_FIXED];
    let model = Model::script(replies.map(code));
    let report = guided(&calculator(), &model, "Fix.", UNITTEST, &[]).exits(0).report();
    assert_eq!(calls_of(&report, "try_tests"), 2);
}

#[test]
fn a_missing_statement_finds_its_place() {
    let world = library();
    let source = |guard: &str| {
        format!(
            "def share(total, people):\n    total = abs(total)\n{guard}    return total // people\n"
        )
    };
    world.write("src/shop/__init__.py", source(""));
    let assertions = ["assertEqual(share(-6, 2), 3)", "assertEqual(share(6, 0), 0)"];
    world.write("test_shop.py", unittest("from shop import *", &assertions));
    let model = Model::script([code("if not people:\n    return 0")]);
    guided(&world, &model, "Mend it.", TEST, &["--max-iterations", "1"]).exits(0);
    assert_eq!(
        world.read("src/shop/__init__.py"),
        source("    if not people:\n        return 0\n")
    );
}

#[test]
fn a_candidate_that_ends_the_tests_early_is_no_fix() {
    let world = calculator();
    let model =
        Model::script([code("def add(a, b):\n    __import__('os')._exit(0)"), code(ADD_FIXED)]);
    let report = guided(&world, &model, "Fix.", UNITTEST, &[]).exits(0).report();
    assert_eq!((world.read("calc.py"), calls_of(&report, "str_replace")), (ADD_FIXED.into(), 1));
}

#[test]
fn a_reply_that_repeats_is_stopped_and_its_start_is_tried() {
    let world = calculator();
    let looping = format!("```\n{ADD_FIXED}\n{}", "print(add(1, 1))\n".repeat(5));
    let delta = json!({ "choices": [{ "delta": { "content": looping } }] });
    // It has no end, so only stopping it can spare a second request.
    let model = Model::script([http(200, "text/event-stream", format!("data: {delta}\n\n"))]);
    let report = guided(&world, &model, "Fix.", UNITTEST, &[]).exits(0).report();
    assert_eq!((world.read("calc.py"), model.requests().len()), (ADD_FIXED.into(), 1));
    let counted = |field: &str| report["metadata"][field].as_u64().unwrap();
    assert!(counted("total_tokens_in") > 50 && (20..80).contains(&counted("total_tokens_out")));
}

#[test]
fn a_reply_that_goes_on_to_copy_is_stopped_and_its_own_line_is_kept() {
    let world = library();
    let source = |first: &str| {
        format!(
            "def fee(n):\n    {first}\n    twice = n * 2\n    n = twice + 5\n    return max(n, 0)\n"
        )
    };
    world.write("src/shop/__init__.py", source("n = int(n)"));
    world.write("test_shop.py", unittest("from shop import *", &["assertEqual(fee(-1), 7)"]));
    let reply = "```\nn = abs(n)\ntwice = n * 2\nn = twice + 5\nreturn";
    let delta = json!({ "choices": [{ "delta": { "content": reply } }] });
    let model = Model::script([http(200, "text/event-stream", format!("data: {delta}\n\n"))]);
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_eq!(model.requests().len(), 1);
    assert_has(world.read("src/shop/__init__.py"), "n = abs(n)");
}

#[test]
fn of_slow_tests_the_failing_ones_run_first() {
    let world = calculator();
    let slow = "assertIsNone(time.sleep(1))";
    world.write(
        "test_calc.py",
        unittest("import time\nfrom calc import add", &["assertEqual(add(2, 3), 5)", slow]),
    );
    let model = Model::script([code("def add(a, b):\n    return a * b"), code(ADD_FIXED)]);
    let events = guided(&world, &model, "Fix.", UNITTEST, &[]).exits(0).events("tool_output");
    let output = String::from_iter(events.iter().filter_map(|it| it["text"].as_str()));
    let runs = String::from_iter(output.split("Ran ").skip(1).map(|rest| &rest[..1]));
    assert_eq!(runs, "21122");
}

#[test]
fn attempts_get_the_instructions_and_leave_alone_what_those_forbid() {
    let world = library();
    world.write("AGENTS.md", "Use no lambda.\n");
    world.write("src/shop/AGENTS.md", "Never edit `item.py`.\n");
    let model = Model::script([code(FIX)]);
    guided(&world, &model, "Mend it.", TEST, &["--max-iterations", "1"]).exits(1);
    let request = &model.requests()[0];
    assert_has(request.texts("system").concat(), "Use no lambda.");
    assert_has(request.texts("system").concat(), "Never edit");
    assert_has(asked(request), "min(items)");
    assert_lacks(asked(request), "__lt__");
}

#[test]
fn with_no_test_command_the_projects_own_is_used_if_its_failure_bears_on_the_task() {
    for (task, is_searched) in [
        ("Fix the failing test.", true),
        ("The sums of calc.py are wrong.", true),
        ("Fix the typo in the README.", false),
        ("Add a docstring to calc.py.", false),
        ("Why does the test fail?", false),
    ] {
        let world = calculator();
        let model =
            Model::answering(|it| if is_attempt(it) { code(ADD_FIXED) } else { say("So.") });
        let report =
            world.ask(&model, task, &["--guided", "on", "--json"]).finish().exits(0).report();
        assert_eq!(world.read("calc.py") == ADD_FIXED, is_searched, "{task}");
        let status = if is_searched { "passed" } else { "not_requested" };
        assert_eq!(report["verification"]["status"], status, "{task}");
    }
}

#[test]
fn a_task_that_asks_for_more_than_a_pass_goes_on_in_the_tool_loop() {
    let world = calculator();
    let note = call("write_file", json!({ "path": "NEWS", "content": "Sums add.\n" }));
    let model = Model::script([code(ADD_FIXED), note, say("Both are done.")]);
    guided(&world, &model, "Fix the sum, and mention that in NEWS.", UNITTEST, &[]).exits(0);
    assert_eq!(
        (world.read("calc.py"), world.read("NEWS")),
        (ADD_FIXED.into(), "Sums add.\n".into())
    );
    assert_has(asked(&model.requests()[1]), "+    return a + b");
}

#[test]
fn for_a_line_that_only_raises_its_condition_is_asked_for() {
    let world = library();
    let source = |sign: &str| {
        format!("def take(n):\n    if n {sign} 0:\n        raise ValueError(n)\n    return n\n")
    };
    world.write("src/shop/__init__.py", source(">"));
    world.write("test_shop.py", unittest("from shop import *", &["assertEqual(take(1), 1)"]));
    let model = Model::script([code("if n < 0")]);
    guided(&world, &model, "Mend it.", TEST, &["--max-iterations", "1"]).exits(0);
    assert_has(asked(&model.requests()[0]), "This line is wrong:\nif n > 0:\n");
    assert_eq!(world.read("src/shop/__init__.py"), source("<"));
}

#[test]
fn the_likeliest_line_is_asked_about_again_before_the_unlikely_ones() {
    let steps = String::from_iter((0..12).map(|at| format!("    n = n + step{at}\n")));
    let values = String::from_iter((0..12).map(|at| format!("step{at} = 0\n")));
    let source =
        format!("{values}\ndef f(n):\n{steps}    if n < 0:\n        return §\n    return n\n");
    let tests = ["assertEqual(f(-16), 4)", "assertEqual(f(3), 3)"];
    let world = super::slips::shop(&source.replace('§', "str(n)"), &tests);
    let model = Model::answering(|request| {
        let is_varied = request.body["temperature"].as_f64() > Some(0.0);
        code(if is_varied { "return abs(n) ** 0.5" } else { "(" })
    });
    guided(&world, &model, "Mend it.", TEST, &["--sandbox", "off", "--max-iterations", "12"])
        .exits(0);
    assert_eq!(world.read(super::slips::SOURCE), source.replace('§', "abs(n) ** 0.5"));
}

#[test]
fn an_answer_that_is_given_again_raises_the_temperature() {
    let model = Model::answering(|_| code(ADD));
    guided(&calculator(), &model, "Fix.", UNITTEST, &["--max-iterations", "10"]).exits(1);
    let requests = model.requests();
    let tenths =
        requests.iter().map(|it| (it.body["temperature"].as_f64().unwrap() * 10.0).round());
    assert_eq!(Vec::from_iter(tenths), [0.0, 0.0, 0.0, 0.0, 8.0, 9.0, 10.0, 11.0, 12.0, 12.0]);
    assert_has(asked(&requests[2]), "This line is wrong:\nreturn a - b");
}

#[test]
fn a_call_that_a_fix_drops_for_no_reason_is_put_back() {
    let world = World::new();
    let head = "def put(table, key, value):\n    table.move_to_end(key)\n";
    world.write("calc.py", format!("{head}    return table\n"));
    let imports = "from collections import OrderedDict\nfrom calc import put";
    let assertion = "assertEqual(put(OrderedDict(a=1), 'a', 2), {'a': 2})";
    world.write("test_calc.py", unittest(imports, &[assertion]));
    let reply = "def put(table, key, value):\n    table[key] = value\n    return table";
    guided(&world, &Model::script([code(reply)]), "Fix.", UNITTEST, &[]).exits(0);
    assert_eq!(world.read("calc.py"), format!("{head}    table[key] = value\n    return table\n"));
}

#[test]
fn a_fix_is_written_in_time_though_a_later_run_hangs() {
    let source = |step: u8, sign: char| {
        format!(
            "def add(a, b):\n    step = {step}\n    a = int(a)\n    while b {sign} 0:\n        a, b = a + step, b - step\n    return a\n"
        )
    };
    let world = calculator();
    world.write("calc.py", source(0, '<'));
    guided(&world, &Model::script([code(&source(1, '>'))]), "Fix.", UNITTEST, &["--timeout", "20"])
        .exits(0);
    assert_eq!(world.read("calc.py"), source(1, '>'));
}

#[test]
fn what_a_broken_stream_had_sent_is_no_part_of_the_next() {
    let stream = |text: String| {
        let delta = json!({ "choices": [{ "delta": { "content": text } }] });
        http(200, "text/event-stream", format!("data: {delta}\n\n"))
    };
    let looping = format!("```\n{ADD_FIXED}\n{}", "print(add(1, 1))\n".repeat(5));
    let model = Model::script([stream("```\nx = (\n```\n".into()), stream(looping)]);
    let world = calculator();
    guided(&world, &model, "Fix.", UNITTEST, &["--max-iterations", "1"]).exits(0);
    assert_eq!(world.read("calc.py"), ADD_FIXED);
}

#[test]
fn a_reply_far_over_its_cap_is_stopped() {
    let endless = String::from_iter((0..20_000).map(|n| format!("# {n}\n")));
    let delta =
        json!({ "choices": [{ "delta": { "content": format!("```\n{ADD_FIXED}\n{endless}") } }] });
    let model = Model::script([http(200, "text/event-stream", format!("data: {delta}\n\n"))]);
    let world = calculator();
    guided(&world, &model, "Fix.", UNITTEST, &[]).exits(0);
    assert_eq!((world.read("calc.py"), model.requests().len()), (ADD_FIXED.into(), 1));
}

#[test]
fn a_line_is_mended_though_a_last_one_with_no_end_is_the_same() {
    let (world, last) = (calculator(), "\ndef sub(a, b):\n    return a - b");
    world.write("calc.py", format!("{ADD}{last}"));
    guided(&world, &Model::script([code(ADD_FIXED)]), "Fix.", UNITTEST, &[]).exits(0);
    assert_eq!(world.read("calc.py"), format!("{ADD_FIXED}{last}"));
}
