//! The kinds of value that only failing tests bring to a line.

use super::hunks::{ended, ending, ollama, prompt, run, script, sent};
use super::slips::{SOURCE, shop};
use super::tracing::TEST;
use super::*;

const LABEL: &str = "def label(value):\n    text = str(value)\n    return text.upper()\n";
const USUAL: [&str; 3] = [
    "assertEqual(label('a'), 'A')",
    "assertEqual(label('b c'), 'B C')",
    "assertEqual(label(1), '1')",
];

/// All that a model of no help is shown of the begun diffs.
fn begun(world: &World, test: &str) -> String {
    let server = ending("never", "");
    run(world, &server, test, &["--max-iterations", "23"]);
    let requests = sent(&server, "/api/generate");
    requests.iter().map(|it| prompt(it).split_once("```diff").unwrap().1).collect()
}

#[test]
fn each_kind_of_python_value_gets_its_condition() {
    for (value, condition) in [
        ("None", "value is None"),
        ("''", "value == ''"),
        ("'\\\\\"'", "value == '\\\\\"'"),
        ("[]", "not value"),
        ("-3", "value < 0"),
        ("b'a'", "isinstance(value, bytes)"),
        ("'#a'", "value.startswith('#')"),
        ("'a\\tb'", "'\\t' in value"),
    ] {
        let failing = format!("assertEqual(label({value}), 'other')");
        let world = shop(LABEL, &[&USUAL[..], &[&failing]].concat());
        assert_has(begun(&world, TEST), &format!("+    if {condition}:\n+"));
    }
}

#[test]
fn each_kind_of_javascript_value_gets_its_condition() {
    let source = "exports.label = function (value) {\n  return String(value).toUpperCase();\n};\n";
    for (value, condition) in [
        ("undefined", "value == null"),
        ("'--'", "value === '--'"),
        ("[1]", "Array.isArray(value)"),
        ("7", "typeof value === 'number'"),
        ("'a='", "value.endsWith('=')"),
    ] {
        let failing = format!("equal(it.label({value}), 'other')");
        let usual =
            ["a", "b", "c"].map(|it| format!("equal(it.label('{it}'), '{}')", it.to_uppercase()));
        let world = script(source, &[&usual[0], &usual[1], &usual[2], &failing]);
        assert_has(begun(&world, "node --test"), &format!("+  if ({condition}) {{\n+"));
    }
}

#[test]
fn earlier_assertions_of_the_failing_test_count_as_passing() {
    let all =
        [&USUAL[..], &["assertEqual(label('a.b c'), 'other')"]].concat().join("\n        self.");
    let shown = begun(&shop(LABEL, &[&all]), TEST);
    assert_has(&shown, "if '.' in value:");
    assert_lacks(&shown, "' ' in");
}

#[test]
fn the_words_of_a_value_are_never_shown() {
    let failing = "assertEqual(label(open('name.txt').read()), 'other')";
    let world =
        shop(LABEL, &[&USUAL[..], &[&failing.replace("), 'other'", ") * 0, 'other'")]].concat());
    world.write("name.txt", "private:words");
    let server = ending("never", "");
    let ended = run(&world, &server, TEST, &["--max-iterations", "23"]);
    let all = String::from_iter(sent(&server, "/api/generate").iter().map(prompt));
    assert_has(&all, "':' in value");
    assert_lacks(all + &ended.stdout, "private");
    assert_eq!(world.read(SOURCE), LABEL);
}

#[test]
fn the_line_becomes_the_else_of_the_model_s_branch() {
    let world = shop(LABEL, &[&USUAL[..], &["assertEqual(label(None), 'UNSET')"]].concat());
    let server = ending("(value):\n+    if value is None:\n+", "        text = 'unset'\n+    else");
    let ended = run(&world, &server, TEST, &[]).exits(0);
    let branch = "    if value is None:\n        text = 'unset'\n    else:\n        text =";
    assert_eq!(world.read(SOURCE), LABEL.replace("    text =", branch));
    assert_has(&ended.stdout, "unusual in the failing tests: `value is None`");
}

#[test]
fn a_branch_with_a_wrong_number_that_comes_too_late_is_put_right() {
    let source = |check: &str| {
        format!(
            "def label(value):\n{check}    if value[-1].isdigit():\n        return 'number'\n    return value.upper()\n"
        )
    };
    let check = "    if value.startswith('#'):\n        return value[1:].lower()\n";
    let failing = ["assertEqual(label('#Ab'), 'ab')", "assertEqual(label('#A1'), 'a1')"];
    let usual = ["a", "b", "c", "d"].map(|it| format!("assertTrue(label('{it}'))"));
    let usual = Vec::from_iter(usual.iter().map(String::as_str));
    let world =
        shop(&source(""), &[&usual[..], &failing, &["assertEqual(label('1'), 'number')"]].concat());
    let begun = "'number'\n+    if value.startswith('#'):\n+";
    run(&world, &ending(begun, "        return value[2:].lower()"), TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), source(check));
}

#[test]
fn a_branch_for_a_sign_does_not_give_the_result_that_the_test_expects() {
    for (expected, written) in
        [("'mailed'", "'marked'"), ("'no'", "'x'"), ("8", "7"), ("8", "8"), ("['a']", "['a']")]
    {
        let failing = format!("assertEqual(label('a@b'), {expected})");
        let world = shop(LABEL, &[&USUAL[..], &[&failing]].concat());
        let server =
            ollama(3_000_000_000, move |text| match text.ends_with("if '@' in value:\n+") {
                true => ended(&format!("        return {written}")),
                false => ended("("),
            });
        run(&world, &server, TEST, &["--max-iterations", "23"]).exits(1);
        assert!(sent(&server, "/api/generate").iter().any(|it| prompt(it).ends_with("value:\n+")));
    }
}

#[test]
fn a_read_that_has_an_effect_is_left_out() {
    let source = "from collections import defaultdict\n\ndef label(value):\n    known = defaultdict(list)\n    if value in known and known[value]:\n        return 'known'\n    return str(value).upper() + 'x' * len(known)\n";
    let world = shop(source, &[&USUAL[..], &["assertEqual(label(None), 'other')"]].concat());
    let shown = begun(&world, TEST);
    assert_has(&shown, "if value is None:");
    assert_lacks(&shown, "not known[value]");
}

#[test]
fn the_cases_of_a_match_are_left_whole() {
    let source = LABEL.replace(
        "    text =",
        "    match value:\n        case 5:\n            return 5\n    text =",
    );
    let world = shop(&source, &[&USUAL[..], &["assertEqual(label(None), 'other')"]].concat());
    assert_has(begun(&world, TEST), "if value is None:");
}

#[test]
fn a_condition_is_closed_to_an_edge_value_without_the_model() {
    let source = |check: &str| {
        format!(
            "def value(words):\n    word = words[1]\n    if {check}word.islower() or len(word) > 1:\n        return word\n    return 'yes'\n"
        )
    };
    let usual =
        ["ab", "b", "-c", "1-"].map(|it| format!("assertEqual(value(['-a', '{it}']), '{it}')"));
    let mut all = Vec::from_iter(usual.iter().map(String::as_str));
    all.push("assertEqual(value(['-a', '--']), 'yes')");
    let world = shop(&source(""), &all);
    let model = Model::answering(|_| code("("));
    guided(&world, &model, "Mend it.", TEST, &["--max-iterations", "5"]).exits(0);
    assert_has(world.read(SOURCE), "word != '--' and (");
}
