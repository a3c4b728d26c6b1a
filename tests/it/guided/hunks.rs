//! A small model ends diffs, where its server can go on with a text.

use serde_json::json;

use super::slips::{SOURCE, shop};
use super::tracing::{TEST, library};
use super::*;

const FEE: &str = "def fee(n):\n    n = int(n)\n    return n * 2 + 5\n";
const FEES: [&str; 3] =
    ["assertEqual(fee(-1), 7)", "assertEqual(fee(-4), 13)", "assertEqual(fee(3), 11)"];

pub fn prompt(request: &Request) -> &str {
    request.body["prompt"].as_str().unwrap_or_default()
}

/// It answers a chat with no code.
pub fn ollama(parameters: u64, mut end: impl FnMut(&str) -> Reply + Send + 'static) -> Server {
    Server::start(move |request| match &*request.path {
        "/api/show" => {
            http_json(200, json!({ "model_info": { "general.parameter_count": parameters } }))
        }
        "/api/generate" => end(prompt(request)),
        "/api/chat" => http_json(200, json!({ "message": { "content": "(" }, "done": true })),
        _ => http(404, "text/plain", ""),
    })
}

pub fn ended(text: &str) -> Reply {
    http_json(200, json!({ "response": text, "done": true }))
}

/// A small model that has `reply` for the diffs that end in `begun`, and nonsense for the others.
pub fn ending(begun: &'static str, reply: &'static str) -> Server {
    ollama(3_000_000_000, move |text| ended(if text.ends_with(begun) { reply } else { "(" }))
}

pub fn run(world: &World, server: &Server, test: &str, more: &[&str]) -> Ended {
    let mut command = world.tera(&["run", "Mend it.", "--json", "--test", test, "--model", "m"]);
    command.args(["--provider", "ollama", "--api-base", &server.url()]).args(more).finish()
}

pub fn sent(server: &Server, path: &str) -> Vec<Request> {
    server.requests().into_iter().filter(|it| it.path == path).collect()
}

/// `source` is `it` to the tests, of which there is one for each assertion.
pub fn script(source: &str, assertions: &[&str]) -> World {
    let world = World::new();
    world.write("it.js", source);
    (0..4).for_each(|n| world.write(format!("more_{n}.js"), ""));
    let head = "const { test } = require('node:test'), { equal } = require('assert'), it = require('./it');\n";
    let tests =
        assertions.iter().enumerate().map(|(at, it)| format!("test('case {at}', () => {it});\n"));
    world.write("it.test.js", head.to_owned() + &String::from_iter(tests));
    world
}

#[test]
fn a_diff_is_begun_under_the_failure_and_its_end_is_the_fix() {
    let (world, server) = (shop(FEE, &FEES), ending("-    n = int(n)\n+", "    n = abs(int(n))"));
    world.write("AGENTS.md", "Use no lambda.\n");
    let ended = run(&world, &server, TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), FEE.replace("int(n)", "abs(int(n))"));
    assert_has(&ended.stdout, r"-    n = int(n)\n+    n = abs(int(n))\n");
    let requests = sent(&server, "/api/generate");
    let start = |request| prompt(request).split_once("```diff").unwrap().0;
    assert!(requests.iter().all(|it| start(it) == start(&requests[0]) && it.body["raw"] == true));
    for part in ["Use no lambda.", "Mend it.", "fee(-1), 7", "3 != 7", FEE] {
        assert_has(prompt(&requests[0]), part);
    }
    assert!(sent(&server, "/api/chat").is_empty());
}

#[test]
fn added_lines_get_their_depth_and_what_follows_the_fix_is_left_out() {
    let check = " n < 0:\n+      n = -n\n+    return n * 2\n-    return";
    let (world, server) = (shop(FEE, &FEES), ending("n = int(n)\n+    # 0\n+    if", check));
    run(&world, &server, TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), FEE.replace("    ret", "    if n < 0:\n      n = -n\n    ret"));

    let (world, server) = (shop(FEE, &FEES), ending("\n     n = int(n)\n+", "     n = abs(n)"));
    run(&world, &server, TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), FEE.replace("    ret", "    n = abs(n)\n    ret"));
}

#[test]
fn a_block_that_the_model_leaves_open_is_closed() {
    let world = World::new();
    let source = |check: &str| {
        format!("exports.quote = function (text) {{\n{check}  return text.toUpperCase();\n}};\n")
    };
    world.write("quote.js", source(""));
    (0..4).for_each(|n| world.write(format!("more_{n}.js"), ""));
    let tests = "const { test } = require('node:test'), { equal } = require('assert'), { quote } = require('./quote');\n\
        test('word', () => equal(quote('a'), 'A'));\ntest('long', () => equal(quote('abcd'), '...'));\n";
    world.write("quote.test.js", tests);
    let server = ending("+  if", " (text.length > 3) {\n+    return '...';");
    run(&world, &server, "node --test", &[]).exits(0);
    assert_eq!(
        world.read("quote.js"),
        source("  if (text.length > 3) {\n    return '...';\n  }\n")
    );
}

#[test]
fn a_change_that_mends_some_tests_waits_for_one_that_mends_all() {
    let mut replies = ["    n = 1 if n == -1 else n", "    n = abs(int(n))"].into_iter();
    let server = ollama(3_000_000_000, move |text| match text.ends_with("-    n = int(n)\n+") {
        true => ended(replies.next().unwrap_or("(")),
        false => ended("("),
    });
    let world = shop(FEE, &FEES);
    let ended = run(&world, &server, TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), FEE.replace("int(n)", "abs(int(n))"));
    assert_lacks(&ended.stdout, "fewer tests fail");
}

#[test]
fn a_secret_in_the_code_is_not_in_the_diff() {
    let key = "sk-ant-api03-abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJ";
    let world = shop(&FEE.replace("int(n)", &format!("int(n) or '{key}'")), &FEES);
    let server = ending("never", "");
    run(&world, &server, TEST, &["--max-iterations", "8"]).exits(1);
    let all = String::from_iter(sent(&server, "/api/generate").iter().map(prompt));
    assert_has(&all, "-    n = int(n) or");
    assert_lacks(&all, key);
}

#[test]
fn a_server_that_refuses_and_a_larger_model_are_asked_in_a_chat() {
    for (parameters, tries) in [(3_000_000_000, 1), (8_000_000_000, 0)] {
        let server = ollama(parameters, |_| http(404, "text/plain", ""));
        let flags = ["--guided", "on", "--max-iterations", "2"];
        run(&shop(FEE, &FEES), &server, TEST, &flags).exits(1);
        assert_eq!(sent(&server, "/api/generate").len(), tries);
        assert_has(asked(&sent(&server, "/api/chat")[0]), "This line is wrong");
    }
}

#[test]
fn llama_cpp_goes_on_with_the_text_at_its_own_route() {
    let server = Server::start(|request| match &*request.path {
        "/v1/models" => {
            http_json(200, json!({ "data": [{ "id": "m-3b", "owned_by": "llamacpp" }] }))
        }
        "/v1/completions" => {
            let text = "        return self.n < other.n";
            let chunk = json!({ "choices": [{ "text": text, "finish_reason": "stop" }] });
            http(200, "text/event-stream", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
        }
        _ => http(404, "text/plain", ""),
    });
    let world = library();
    let before = world.read("src/shop/item.py");
    let mut command = world.tera(&["run", "Mend it.", "--json", "--test", TEST, "--model", "m-3b"]);
    let ended =
        command.args(["--provider", "local", "--api-base", &server.url()]).finish().exits(0);
    assert_eq!(world.read("src/shop/item.py"), before.replace("n > o", "n < o"));
    assert_lacks(ended.report()["output"].as_str().unwrap(), "without the model");
}

#[test]
fn a_reply_that_passes_by_dropping_a_part_of_the_line_gives_way_to_one_that_keeps_it() {
    let source = "def fits(n, most, extra):\n    return n < most + extra\n";
    let world = shop(source, &["assertTrue(fits(3, 3, 0))", "assertFalse(fits(4, 3, 0))"]);
    run(&world, &ending("extra\n+", "    return n <= most"), TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), source.replace('<', "<="));
}

#[test]
fn added_lines_do_not_take_the_place_of_others() {
    let source = "def total(ns):\n    count = 0\n    ns = {*ns}\n    return count + sum(ns)\n";
    let world = shop(source, &["assertEqual(total([1, 1]), 2)", "assertEqual(total([]), 0)"]);
    let server = ending(" def total(ns):\n+", "    count = 0 * 1\n+    return count + sum(ns)");
    run(&world, &server, TEST, &["--max-iterations", "90"]);
    assert!(sent(&server, "/api/generate").iter().any(|it| prompt(it).ends_with("(ns):\n+")));
    assert_has(world.read(SOURCE), "{*ns}");
}

#[test]
fn a_reply_may_move_its_line_out_of_a_loop() {
    let source = |last| {
        format!("def fee(ns):\n    t = 0\n    for n in ns:\n        t += n\n{last}\n    return t\n")
    };
    let fees = ["assertEqual(fee([1, 2]), 7)", "assertEqual(fee([1, 2, 3]), 13)"];
    let world = shop(&source("        t = t * 2"), &fees);
    run(&world, &ending("-        t = t * 2\n+", "    t = t * 2 + 1"), TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), source("    t = t * 2 + 1"));
}

#[test]
fn a_reply_that_would_leave_dead_code_is_not_kept() {
    let (world, server) = (shop(FEE, &FEES), ending("int(n)\n+", "    return abs(n) * 2 + 5"));
    run(&world, &server, TEST, &["--max-iterations", "12"]);
    assert!(
        sent(&server, "/api/generate").iter().any(|it| prompt(it).ends_with("-    n = int(n)\n+"))
    );
    assert_eq!(world.read(SOURCE).matches("return").count(), 1);
}

#[test]
fn a_cut_or_endless_reply_keeps_its_whole_lines_and_a_text_its_blank_ones() {
    let endless = "\n+    x = (1".repeat(2000);
    let text = "\n+    fee.__doc__ = '''a \n+\n+b'''";
    for (rest, kept) in [("\n+", ""), (&endless, ""), (&format!("{text}\n+ "), text)] {
        let reply = format!("    n = abs(int(n)){rest}");
        let server = ollama(3_000_000_000, move |begun| {
            let response = if begun.ends_with("-    n = int(n)\n+") { &reply } else { "" };
            http_json(200, json!({ "response": response, "done": true, "done_reason": "length" }))
        });
        let doc = "assertEqual(fee(1) and fee.__doc__, 'a \\n\\nb')";
        let world = shop(FEE, &[FEES[0], FEES[1], if kept.is_empty() { FEES[2] } else { doc }]);
        run(&world, &server, TEST, &[]).exits(0);
        let fix = format!("abs(int(n)){}", kept.replace("\n+", "\n"));
        assert_eq!(world.read(SOURCE), FEE.replace("int(n)", &fix));
    }
}

#[test]
fn a_change_that_waits_is_kept_if_the_server_then_refuses() {
    let mut has_answered = false;
    let server = ollama(3_000_000_000, move |text| match text.ends_with("-    n = int(n)\n+") {
        _ if has_answered => http(400, "text/plain", ""),
        true => {
            has_answered = true;
            ended("    n = 1 if n == -1 else int(n)")
        }
        false => ended("("),
    });
    let ended = run(&shop(FEE, &FEES), &server, TEST, &["--max-iterations", "12"]);
    assert_has(&ended.stdout, "fewer tests fail");
}

#[test]
fn a_line_that_is_indented_with_no_break_spaces_can_be_replaced() {
    let world = World::new();
    let source =
        "exports.fee = function (n) {\n if (n) {\n\u{a0}\u{a0}n = Number(n);\n }\n return n;\n};\n";
    world.write("fee.js", source);
    (0..4).for_each(|n| world.write(format!("more_{n}.js"), ""));
    let test =
        "require('node:test')('fee', () => require('assert').equal(require('./fee').fee(-2), 2));";
    world.write("fee.test.js", test);
    let server = ending("Number(n);\n+", "  n = Math.abs(Number(n));");
    run(&world, &server, "node --test", &[]).exits(0);
    assert_has(world.read("fee.js"), "\u{a0}n = Math.abs(Number(n));");
}

#[test]
fn a_block_in_place_of_a_loop_s_head_does_not_take_the_body_out_of_the_loop() {
    let looped = "  while (runs < n - 9) {\n    runs += 1;\n  }\n";
    let source =
        format!("exports.count = function (n) {{\n  let runs = 1;\n{looped}  return runs;\n}};\n");
    let world = script(&source, &["equal(it.count(5), 3)", "equal(it.count(0), 2)"]);
    let server = ending("n - 9) {\n+", "  if (n) {\n+    runs += 1;\n+  }");
    run(&world, &server, "node --test", &["--max-iterations", "12"]);
    assert!(sent(&server, "/api/generate").iter().any(|it| prompt(it).ends_with("n - 9) {\n+")));
    assert_has(world.read("it.js"), looped);
}

#[test]
fn a_change_that_mends_some_tests_is_shown_if_a_limit_ends_the_turn() {
    let world = shop(FEE, &FEES);
    let server = ending("-    n = int(n)\n+", "    n = 1 if n == -1 else n");
    let ended = run(&world, &server, TEST, &["--max-iterations", "8"]).exits(1);
    assert_has(&ended.stdout, "Fewer tests fail with this change, which is not made");
    assert_eq!(world.read(SOURCE), FEE);
}

#[test]
fn a_change_of_one_line_is_repeated_in_its_twins() {
    let source = "def up(n):\n    n = int(n)\n    return n + 9\n\ndef down(n):\n    n = int(n)\n    return n - 9\n";
    let world = shop(source, &["assertEqual(up('f'), 24)", "assertEqual(down('b'), 2)"]);
    let mut replies = ["    n = int(n, 16)"].into_iter();
    let server = ollama(3_000_000_000, move |text| match text.ends_with("-    n = int(n)\n+") {
        true => ended(replies.next().unwrap_or("(")),
        false => ended("("),
    });
    run(&world, &server, TEST, &["--max-iterations", "20"]).exits(0);
    assert_eq!(world.read(SOURCE), source.replace("int(n)", "int(n, 16)"));
}

#[test]
fn a_diff_is_begun_for_the_error_that_a_test_waits_for() {
    let world = shop(FEE, &["assertRaises(KeyError, fee, 99)", "assertEqual(fee(3), 11)"]);
    let begun = "# Raise KeyError if the input is invalid\n+    if";
    let server = ending(begun, " int(n) > 50:\n+        raise KeyError(n)");
    run(&world, &server, TEST, &["--max-iterations", "3"]).exits(0);
    assert_has(world.read(SOURCE), "    if int(n) > 50:\n        raise KeyError(n)\n");
    assert_lacks(world.read(SOURCE), "#");
}

#[test]
fn the_answer_says_where_the_tests_cannot_judge_a_new_condition() {
    let source = "def fee(n):\n    if n * n > 9:\n        raise ValueError(n)\n    return n * 2\n";
    let fees =
        ["assertEqual(fee(-7), -14)", "assertEqual(fee(2), 4)", "assertRaises(ValueError, fee, 4)"];
    for (assertions, is_unjudged) in [(&fees[..2], true), (&fees[..], false)] {
        let world = shop(source, assertions);
        let model = Model::script([code("if n * n > 9 and n > 0:")]);
        let report = guided(&world, &model, "Mend it.", TEST, &[]).exits(0).report();
        let doubt = format!("also pass if the condition at {SOURCE}:2 is made constant");
        assert_eq!(report["output"].as_str().unwrap().contains(&doubt), is_unjudged);
    }
}

#[test]
fn the_head_of_a_loop_does_not_become_an_else() {
    let source = "exports.sum = function (items) {\n  let sum = 0;\n  for (const it of items) {\n    sum += it;\n  }\n  return sum;\n};\n";
    let world = script(source, &["equal(it.sum(4), 4)", "equal(it.sum([1, 2]), 3)"]);
    let server = ending("+  if", " (typeof items === 'number') {\n+    sum = items;");
    run(&world, &server, "node --test", &["--max-iterations", "12"]);
    assert_lacks(world.read("it.js"), "else");
    assert!(sent(&server, "/api/generate").iter().any(|it| prompt(it).ends_with("+  if")));
}

#[test]
fn a_condition_that_mends_nothing_either_way_is_asked_about_late() {
    let source = "def fee(n):\n    rate = pow(n, 2)\n    if n > 100 or n < 0:\n        rate = 1\n    return rate\n";
    let (world, server) = (shop(source, &["assertEqual(fee(3), 81)"]), ending("never", ""));
    run(&world, &server, TEST, &["--max-iterations", "4"]).exits(1);
    let requests = sent(&server, "/api/generate");
    assert!(prompt(&requests[0]).ends_with("-    rate = pow(n, 2)\n+"));
    assert!(!requests.iter().any(|it| prompt(it).contains("\n-    if n > 100")));
}
