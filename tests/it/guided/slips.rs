//! What the engine mends when the model is of no help, and what it leaves.

use super::tracing::{TEST, library};
use super::*;

pub const SOURCE: &str = "src/shop/__init__.py";

pub fn shop(source: &str, assertions: &[&str]) -> World {
    let world = library();
    world.write(SOURCE, source);
    world.write("test_shop.py", unittest("from shop import *", assertions));
    world
}

fn unaided(world: &World, test: &str, flags: &[&str]) -> Ended {
    let flags = [&["--max-iterations", "5"], flags].concat();
    guided(world, &Model::answering(|_| code("(")), "Mend it.", test, &flags)
}

/// `source` has a `§` where `wrong` is to become `right`.
fn mends(source: &str, [wrong, right]: [&str; 2], assertions: &[&str]) {
    let world = shop(&source.replace('§', wrong), assertions);
    let ended = unaided(&world, TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), source.replace('§', right));
    assert_has(ended.report()["output"].as_str().unwrap(), "without the model");
}

#[test]
fn a_wrong_operator_is_found_once_the_model_has_missed_it() {
    let (world, model) = (library(), Model::answering(|_| code("(")));
    let before = world.read("src/shop/item.py");
    let ended = guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_eq!(world.read("src/shop/item.py"), before.replace("n > o", "n < o"));
    assert_eq!(model.requests().len(), 4);
    // Only the trace is shown as a call, and the report has them all.
    let is_run = |call: &&serde_json::Value| call["tool"] == "try_tests";
    assert_eq!(ended.events("tool_started").iter().filter(is_run).count(), 1);
    assert!(ended.report()["tools"].as_array().unwrap().iter().filter(is_run).count() > 1);
}

#[test]
fn a_number_is_rounded_and_an_error_gets_the_type_that_the_test_names() {
    let cents = ["assertEqual(cents(0.29), 29)", "assertEqual(cents(1.004), 100)"];
    mends("def cents(price):\n    return §(price * 100)\n", ["int", "round"], &cents);
    let source = "import shutil\n\ndef refuse():\n    raise §('closed')\n";
    mends(source, ["shutil.ReadError", "ValueError"], &["assertRaises(ValueError, refuse)"]);
}

#[test]
fn a_wrong_variable_is_replaced() {
    let source = "def rest(total, paid, tip):\n    due = total + tip\n    return due * 2 - §\n";
    mends(
        source,
        ["tip", "paid"],
        &["assertEqual(rest(9, 5, 2), 17)", "assertEqual(rest(1, 0, 0), 2)"],
    );
}

#[test]
fn an_argument_that_other_calls_pass_is_added() {
    let source = "def tag(n, unit='€'):\n    return f'{n}{unit}'\n\ndef one(n, unit):\n    return tag(n, unit)\n\n\
        def two(n, unit):\n    return tag(n * 2§)\n";
    mends(
        source,
        ["", ", unit"],
        &["assertEqual(one(1, '£'), '1£')", "assertEqual(two(1, '£'), '2£')"],
    );
}

#[test]
fn a_null_is_passed_over() {
    let source = "def names(items):\n    found = []\n    for item in items:\n§\n    return found\n";
    let wrong = "        found.append(item.title())";
    let right = format!("        if item is not None:\n    {wrong}");
    let assertions = ["assertEqual(names(['a']), ['A'])", "assertEqual(names([None, 'b']), ['B'])"];
    mends(source, [wrong, &right], &assertions);
}

#[test]
fn an_error_that_gets_out_joins_those_that_are_caught() {
    let source =
        "def price(text):\n    try:\n        return int(text)\n    except §:\n        return -7\n";
    let assertions = [
        "assertEqual(price('x'), -7)",
        "assertEqual(price([1]), -7)",
        "assertEqual(price('3'), 3)",
    ];
    mends(source, ["ValueError", "(ValueError, TypeError)"], &assertions);
}

#[test]
fn a_condition_of_the_code_is_put_where_a_probe_shows_it_missing() {
    let source = "function take(box) {\n  if (box.size > box.limit) throw new Error('full');\n  return box.size;\n}\n\n\
        function label(box) {\n  if (§box.name) {\n    return box.name;\n  }\n  return 'none';\n}\n\nmodule.exports = { take, label };\n";
    let world = World::new();
    world.write("lib/box.js", source.replace('§', ""));
    (0..4).for_each(|n| world.write(format!("lib/more_{n}.js"), ""));
    let tests = "const { equal } = require('assert'), { test } = require('node:test'), { label } = require('./lib/box');\n\
        test('named', () => [0, 1, 3].forEach((size) => equal(label({ name: 'a', size, limit: 3 }), 'a')));\n\
        test('overfull', () => equal(label({ name: 'a', size: 4, limit: 3 }), 'none'));\n";
    world.write("box.test.js", tests);
    unaided(&world, "node box.test.js", &[]).exits(0);
    assert_eq!(world.read("lib/box.js"), source.replace('§', "box.size <= box.limit && "));
}

#[test]
fn the_model_is_told_what_a_probe_found_and_its_condition_is_turned_round() {
    let source = "def fee(n):\n    if §n > 9:\n        return 5\n    return 0\n";
    let assertions =
        ["assertEqual([fee(10), fee(99), fee(1)], [5, 5, 0])", "assertEqual(fee(50), 0)"];
    let world = shop(&source.replace('§', ""), &assertions);
    let fact = "This condition must be false for the failing test's input:\nif n > 9:";
    let model = Model::answering(move |request| match asked(request).contains(fact) {
        true => code("if n % 25 == 0:"),
        false => code("("),
    });
    guided(&world, &model, "Mend it.", TEST, &["--max-iterations", "4"]).exits(0);
    assert_eq!(world.read(SOURCE), source.replace('§', "n % 25 != 0 and "));
}

#[test]
fn a_deletion_in_disguise_and_a_tests_own_input_are_no_fix() {
    for (body, assertion) in [
        ("seen = [name]\n    seen.clear()\n    return seen", "assertEqual(f('ab'), ['ab'])"),
        (
            "count = len(name)\n    count += 1\n    return [count]",
            "assertNotIn(f('ab')[0], [1, 3, 4, 5])",
        ),
        ("name = name.title()\n    return [name]", "assertEqual(f('ab'), ['ab'])"),
        (
            "if name == 'admin':\n        return 7\n    return None",
            "assertEqual([f('admin7'), f('admin8')], [7, None])",
        ),
    ] {
        let source = format!("def f(name):\n    {body}\n");
        let world = shop(&source, &[assertion]);
        unaided(&world, TEST, &[]);
        let lines = body.lines().map(str::trim).filter(|it| !it.starts_with("return"));
        lines.for_each(|line| assert_has(world.read(SOURCE), line));
    }
}

#[test]
fn one_of_several_values_that_a_line_hands_on_gets_no_check() {
    let source = "def pick(trail, a, b):\n    return b\n\ndef join(trail, a, b):\n    if type(a) != type(b):\n        \
        return pick(trail, a, b)\n    return a + b\n";
    let assertions = ["assertEqual(join('x', 4, 'b'), 'b')", "assertEqual(join('', 4, 2.5), 6.5)"];
    let world = shop(source, &assertions);
    unaided(&world, TEST, &[]);
    assert_lacks(world.read(SOURCE), "if trail");
}

#[test]
fn a_round_number_gains_a_zero_and_is_not_nudged() {
    mends(
        "def f(n):\n    return n % §\n",
        ["10", "100"],
        &["assertEqual([f(199), f(200)], [99, 0])"],
    );
    let source = "def f(text):\n    return int(float(text) * 100)\n";
    let world = shop(source, &["assertEqual([f('0.29'), f('0.5')], [29, 50])"]);
    unaided(&world, TEST, &[]);
    assert_lacks(world.read(SOURCE), "101");
}

#[test]
fn a_models_condition_that_only_disables_a_line_is_not_kept() {
    let source = "def f(n):\n    if n > 9:\n        return [5]\n    return []\n";
    let world = shop(source, &["assertEqual([f(10), f(1)], [[], []])"]);
    let model = Model::answering(|_| code("if n > 0:"));
    guided(&world, &model, "Mend it.", TEST, &["--max-iterations", "2"]).exits(1);
    assert_eq!(world.read(SOURCE), source);
}

#[test]
fn a_guard_covers_the_whole_condition() {
    let source = "def f(c, d):\n    if §:\n        return 7\n    return 3\n";
    let assertions =
        ["assertEqual([f('(', 0), f('a', 1), f('a', 0)], [7, 7, 3])", "assertEqual(f(None, 1), 3)"];
    mends(source, ["c[0] == '(' or d", "c is not None and (c[0] == '(' or d)"], &assertions);
}

#[test]
fn nothing_is_tried_outside_a_sandbox() {
    let world = library();
    let ended = unaided(&world, TEST, &["--sandbox", "off"]).exits(1);
    assert_has(&ended.stdout, "attempt 5");
    assert_has(&ended.stdout, "The likeliest places for the fault: src/shop/item.py:6");
    assert_lacks(&ended.stdout, "without the model");
}

#[test]
fn tests_that_cannot_run_side_by_side_are_run_one_at_a_time() {
    let source = "def f(a, b):\n    return a * 2 - b\n";
    let world =
        shop(source, &["assertEqual([f(9, 5), f(1, 3)], [23, 5])", "assertEqual(f(1, 0), 2)"]);
    let locked = format!(
        r#"mkdir "$TMPDIR/lock" && {{ sleep 0.1; {TEST}; s=$?; rmdir "$TMPDIR/lock"; exit $s; }}"#
    );
    unaided(&world, &locked, &[]).exits(0);
    assert_eq!(world.read(SOURCE), source.replace('-', "+"));
}

#[test]
fn a_slip_is_mended_where_the_tests_cannot_be_traced() {
    let source = "def f(a, b):\n    return a * 2 - b\n";
    let world = shop(source, &["assertEqual([f(9, 5), f(1, 3)], [23, 5])"]);
    let ended = unaided(&world, "PYTHONPATH=src python3 -S -m unittest", &[]).exits(0);
    assert_has(&ended.stdout, "no failing test could be traced");
    assert_eq!(world.read(SOURCE), source.replace('-', "+"));
}

#[test]
fn a_class_of_characters_gains_or_loses_the_signs_at_which_the_texts_part() {
    let source = "import re\n\ndef quote(text):\n    return re.sub(r'([§])', r'%\\1', text)\n";
    let kept = "assertEqual(quote('a$b!c.d'), 'a%$b%!c.d')";
    mends(source, ["$!", "$!;"], &[kept, "assertEqual(quote('a;b.c'), 'a%;b.c')"]);
    mends(source, ["$!-", "$!\\]\\^-"], &[kept, "assertEqual(quote('a]b^c'), 'a%]b%^c')"]);
    mends(source, ["${}!", "$!"], &[kept, "assertEqual(quote('a{b}c'), 'a{b}c')"]);
}

#[test]
fn a_small_change_that_mends_some_tests_is_kept_once_the_model_writes_it_too() {
    let source = "def fits(n):\n    return n < 3\n\ndef name(n):\n    return str(n)\n";
    let fits = ["assertTrue(fits(3))", "assertTrue(fits(2))", "assertFalse(fits(4))"];
    let world = shop(source, &[&fits[..], &["assertEqual(name(255), '0xff')"]].concat());
    let mut early = 0..4;
    let model = Model::answering(move |_| code(early.next().map_or("return n <= 3", |_| "(")));
    let ended = guided(&world, &model, "Mend it.", TEST, &["--max-iterations", "10"]).exits(1);
    let (_, later) = ended.stdout.split_once("trying small changes").unwrap();
    assert_has(later, "which is not made:\\n```diff");
    assert_has(later, "+    return n <= 3");
}
