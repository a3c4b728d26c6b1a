//! How the code of a reply gets into a file.

use super::*;

/// One reply must make the tests pass, and leave `file` as `expected`.
fn check(
    file: (&str, Option<&str>),
    test: (&str, &str),
    command: &str,
    reply: &str,
    expected: &str,
) {
    let (world, model) = (World::new(), Model::script([code(reply)]));
    file.1.inspect(|text| world.write(file.0, text));
    world.write(test.0, test.1);
    guided(&world, &model, &format!("Mend {}.", file.0), command, &["--max-iterations", "1"])
        .exits(0);
    assert_eq!(world.read(file.0), expected);
}

fn python(source: &str, assertions: &[&str], reply: &str, expected: &str) {
    let tests = unittest("from m import *", assertions);
    check(("m.py", Some(source)), ("test_m.py", &tests), UNITTEST, reply, expected);
}

#[test]
fn a_dropped_docstring_stays_and_examples_and_damaged_copies_are_left_out() {
    let rest = "\n\ndef keep():\n    return 1\n";
    let reply = "from m import add\n\ndef add(a, b):\n    return a + b\n\ndef keep():\n    return 2\n\na = add(1, 2)\nprint(a)";
    python(
        &format!("{ADD}{rest}"),
        &["assertEqual(add(2, 3), 5)"],
        reply,
        &format!("{ADD_FIXED}{rest}"),
    );
}

#[test]
fn a_method_is_indented_and_brings_the_imports_and_helpers_that_it_uses() {
    python(
        "class Box:\n    def size(self):\n        return 0\n",
        &["assertEqual(Box().size(), 3)"],
        "import math\nimport os\n\ndef nine():\n    return 9\n\ndef size(self):\n    return math.isqrt(nine())",
        "import math\n\nclass Box:\n    def size(self):\n        return math.isqrt(nine())\n\n\ndef nine():\n    return 9\n",
    );
}

#[test]
fn a_function_that_is_missing_goes_after_the_others() {
    let main = "\n\nif __name__ == \"__main__\":\n    print(add(1, 1))\n";
    let double = "def double(a):\n    return 2 * a\n";
    python(
        &format!("{ADD}{main}"),
        &["assertEqual(double(2), 4)"],
        double,
        &format!("{ADD}\n\n{double}{main}"),
    );
}

#[test]
fn the_fix_is_taken_from_a_reply_that_also_breaks_a_line() {
    let with = |split: &str, key: &str| {
        format!(
            "def pair(line):\n    key, value = line.split({split})\n    key = key{key}\n    return key, value\n"
        )
    };
    let assertions = ["assertEqual(pair('a =b=c'), ('a', 'b=c'))"];
    python(
        &with("'='", ".strip()"),
        &assertions,
        &with("'=', 1", ".title()"),
        &with("'=', 1", ".strip()"),
    );
}

#[test]
fn a_change_that_the_tests_did_not_need_is_put_back() {
    let with = |lookup: &str, sign: &str| {
        format!("def has(stock, item):\n    count = stock{lookup}\n    return count {sign} 1\n")
    };
    let assertions = ["assertTrue(has({'a': 1}, 'a'))"];
    python(
        &with(".get(item, 0)", ">"),
        &assertions,
        &with("[item]", ">="),
        &with(".get(item, 0)", ">="),
    );
}

#[test]
fn a_file_keeps_its_line_endings_and_its_mark() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    python(&windows(ADD), &["assertEqual(add(2, 3), 5)"], ADD_FIXED, &windows(ADD_FIXED));
}

#[test]
fn a_file_keeps_its_tabs_or_spaces_and_a_text_its_own() {
    let usage = "'''Usage:\n a\n b\n c\n'''\n";
    let old = "def f(n):\n§return 'big'\n";
    let new = "def f(n):\n§if n < 0:\n§§return '''a\n    b'''\n§return 'big'\n";
    let assertions = [r"assertEqual([f(1), f(-1)], ['big', 'a\n    b'])"];
    for (own, foreign) in [("\t", "    "), ("\t", "   "), ("\t", "\t"), ("  ", "\t")] {
        let [old, reply, new] = [(old, own), (new, foreign), (new, own)];
        let with = |(text, step): (&str, &str)| text.replace('§', step);
        let file = |text| format!("{usage}{}", with(text));
        python(&file(old), &assertions, &with(reply), &file(new));
    }
}

#[test]
fn a_text_of_several_lines_is_not_moved_with_its_code() {
    let with = |value: &str| format!("class Make:\n    def rule(self):\n        return {value}\n");
    let (text, assertions) =
        ("'''all:\n\techo'''", [r"assertEqual(Make().rule(), 'all:\n\techo')"]);
    for reply in [format!("return {text}"), format!("def rule(self):\n    return {text}")] {
        python(&with("'''all: echo'''"), &assertions, &reply, &with(text));
    }
}

#[test]
fn a_file_that_the_task_names_is_made() {
    let tests = unittest("from maths import add", &["assertEqual(add(2, 3), 5)"]);
    check(("maths.py", None), ("test_m.py", &tests), UNITTEST, ADD_FIXED, ADD_FIXED);
}

#[test]
fn a_file_without_functions_is_written_whole() {
    check(
        ("limit.txt", Some("4\n")),
        ("check.sh", "grep -qx 5 limit.txt"),
        "sh check.sh",
        "5",
        "5\n",
    );
}

#[test]
fn a_javascript_function_keeps_its_export() {
    let tests = "import assert from 'node:assert';\nimport { test } from 'node:test';\nimport { add } from './m.mjs';\n\ntest('adds', () => {\n  assert.equal(add(2, 3), 5);\n});\n";
    let with = |sign: &str| {
        format!(
            "/** The sum. */\nexport function add(a, b) {{\n  return a {sign} b;\n}}\n\nexport const one = 1;\n"
        )
    };
    check(
        ("m.mjs", Some(&with("-"))),
        ("m.test.mjs", tests),
        "node --test",
        "function add(a, b) {\n  return a + b;\n}",
        &with("+"),
    );
}

#[test]
fn tests_in_the_same_file_are_not_replaced() {
    let with = |sign: &str, sum: u8| {
        format!(
            "def add(a, b):\n    return a {sign} b\n\n\ndef test_add():\n    assert add(2, 3) == {sum}\n\n\ntest_add()\n"
        )
    };
    check(
        ("m.py", Some(&with("-", 5))),
        ("other.txt", ""),
        "python3 -c 'import m'",
        &with("+", 0),
        &with("+", 5),
    );
}

#[test]
fn of_two_methods_with_one_name_the_one_asked_for_is_replaced() {
    let with = |value: u8| {
        format!(
            "class Low:\n    def run(self):\n        return 1\n\n\nclass High:\n    def run(self):\n        return {value}\n"
        )
    };
    python(&with(1), &["assertEqual(High().run(), 2)"], "def run(self):\n    return 2", &with(2));
}

#[test]
fn code_is_found_whichever_fences_it_has() {
    for (before, after) in
        [("", ""), ("", "```"), ("```python\n", "```\nThat adds them."), ("So:\n```\n", "")]
    {
        let (world, model) =
            (calculator(), Model::script([say(&format!("{before}{ADD_FIXED}{after}"))]));
        guided(&world, &model, "Fix.", UNITTEST, &["--max-iterations", "1"]).exits(0);
        assert_eq!(world.read("calc.py"), ADD_FIXED);
    }
}
