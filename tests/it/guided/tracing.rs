//! The fault is found by what failing and passing tests reach, where no name leads to it.

use serde_json::json;

use super::*;

/// `__lt__` is wrong, and no test names it.
pub fn library() -> World {
    let world = World::new();
    let item = "class Item:\n    def __init__(self, n):\n        self.n = n\n\n    def __lt__(self, other):\n        return self.n > other.n\n";
    world.write("src/shop/item.py", item);
    let shelf = "from .item import Item\n\ndef stock(ns):\n    return [Item(n) for n in ns]\n\ndef cheapest(items):\n    return min(items).n\n";
    world.write("src/shop/__init__.py", shelf);
    (0..4).for_each(|n| world.write(format!("src/shop/more_{n}.py"), ""));
    let assertions =
        ["assertEqual(cheapest(stock([2, 1])), 1)", "assertEqual(cheapest(stock([3])), 3)"];
    world.write("test_shop.py", unittest("from shop import *", &assertions));
    world
}

pub const TEST: &str = "PYTHONPATH=src python3 -m unittest";

#[test]
fn a_python_fault_is_asked_for_first_and_the_project_keeps_no_trace() {
    let (world, model) =
        (library(), Model::script([code("def __lt__(self, other):\n    return self.n < other.n")]));
    let report = guided(&world, &model, "Mend it.", TEST, &[]).exits(0).report();
    assert_has(asked(&model.requests()[0]), "return self.n > other.n");
    assert_eq!(report["metadata"]["changed_files"], json!(["src/shop/item.py"]));
    assert!(!world.exists(".tera-trace"));
}

#[test]
fn a_javascript_fault_is_asked_for_first() {
    let world = World::new();
    let source = "function Bag(items) {\n  this.items = items;\n}\n\nBag.prototype.size = function () {\n  return this.items.length;\n};\n\n\
        Bag.prototype.toString = function () {\n  return this.items.join('-');\n};\n\nmodule.exports = Bag;\n";
    world.write("lib/bag.js", source);
    (0..4).for_each(|n| world.write(format!("lib/more_{n}.js"), ""));
    let tests = "const { test } = require('node:test'), { equal } = require('assert'), Bag = require('./lib/bag');\n\
        test('counts', () => equal(new Bag([1]).size(), 1));\ntest('shows', () => equal(`${new Bag([1, 2])}`, '1,2'));\n";
    world.write("bag.test.js", tests);
    let fix = "Bag.prototype.toString = function () {\n  return this.items.join(',');\n};";
    let model = Model::script([code(fix)]);
    guided(&world, &model, "Mend it.", "node --test", &[]).exits(0);
    assert_has(asked(&model.requests()[0]), "join('-')");
    assert_eq!(world.read("lib/bag.js"), source.replace('-', ","));
}

#[test]
fn any_model_can_ask_where_the_fault_is_and_that_is_no_verdict() {
    let model = Model::script([call("self_verify", json!({ "locate": true }))]);
    let flags = ["--test", TEST, "--test-retries", "0", "--json"];
    let report = library().run(&model, &flags).finish().exits(1).report();
    assert_has(model.results()[0].lines().nth(1).unwrap(), "src/shop/item.py:6");
    assert_eq!(report["verdict"]["status"], "failed");
}

#[test]
fn a_long_function_is_asked_for_around_its_suspect_lines() {
    let world = library();
    let steps = |range: std::ops::Range<u32>| {
        String::from_iter(range.map(|n| format!("    step_{n} = {n}\n")))
    };
    let source = |sign| {
        format!(
            "def fee(n):\n{}    if n > 9:\n        n = n {sign} 1\n{}    return n\n",
            steps(0..60),
            steps(60..120)
        )
    };
    world.write("src/shop/__init__.py", source('-'));
    world.write(
        "test_shop.py",
        unittest("from shop import *", &["assertEqual(fee(1), 1)", "assertEqual(fee(10), 11)"]),
    );
    let model = Model::script([code("n = n + 1")]);
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    assert_eq!((world.read("src/shop/__init__.py"), model.requests().len()), (source('+'), 1));
    assert_lacks(asked(&model.requests()[0]), "step_100");
}

#[test]
fn a_model_that_leads_itself_gets_the_ranking_with_the_failing_output() {
    for (flags, expected) in [(&[][..], true), (&["--guided", "off"], false)] {
        let model = Model::script([say("No idea.")]);
        let flags = [&["--test", TEST, "--test-retries", "0"], flags].concat();
        library().run(&model, &flags).finish().exits(1);
        let text = asked(&model.requests()[0]);
        assert_has(&text, "AssertionError");
        assert_eq!(text.contains("passing ones:\nsrc/shop/item.py:6"), expected, "{text}");
    }
}

/// The first place in the ranking that `self_verify` gives.
fn first_suspect(world: &World, test: &str) -> String {
    let model = Model::script([call("self_verify", json!({ "locate": true }))]);
    let flags = ["--test", test, "--test-retries", "0", "--guided", "off"];
    world.run(&model, &flags).finish().exits(1);
    model.results()[0].lines().nth(1).unwrap_or_default().into()
}

const STEPS: &str =
    "def first(n):\n    return n\n\ndef second(n):\n    return n\n\ndef third(n):\n    return n\n";

#[test]
fn what_led_to_the_failing_assertion_counts_more_than_what_the_test_did_before() {
    let world = World::new();
    world.write("m.py", STEPS);
    let both = "assertEqual(first(1), 1)\n        self.assertEqual(second(1), 2)";
    world.write("test_m.py", unittest("from m import *", &[both]));
    assert_has(first_suspect(&world, UNITTEST), "m.py:5 (1.00)");
}

#[test]
fn of_equal_lines_one_that_was_changed_lately_comes_first() {
    let world = World::new();
    world.write("m.py", STEPS);
    world.write(
        "test_m.py",
        unittest("from m import *", &["assertEqual(first(second(third(1))), 1)"]),
    );
    world.git_init();
    world.write("m.py", STEPS.replace("second(n):\n    return n", "second(n):\n    return -n"));
    assert_has(first_suspect(&world, UNITTEST), "m.py:5 ");
}

#[test]
fn python_is_traced_through_what_tests_commonly_do() {
    if crate::verify::lacks("pytest") {
        return;
    }
    let source = "import asyncio\n\ndef fee(n):\n    if n > 9:\n        return n - 1\n    return n\n\n\
        async def due(n):\n    await asyncio.sleep(0)\n    if n > 9:\n        raise ValueError(n)\n\n\
        def down(n):\n    if n > 9:\n        return down(n + 1)\n";
    let plain = "def test_small(§):\n    assert fee(1) == 1\n\ndef test_large(§):\n    assert fee(10) == 11\n";
    let fixture = |name: &str, body: &str| {
        format!("@pytest.fixture\ndef {name}():\n    {body}\n\n{}", plain.replace('§', name))
    };
    let awaiting = "class T(unittest.IsolatedAsyncioTestCase):\n    async def test_a(self):\n        await due(10)\n\n\
        \x20   async def test_b(self):\n        await due(1)\n";
    for (tests, place) in [
        (fixture("test_client", "yield"), "m.py:5 (1.00)"),
        (
            fixture("no_files", "with mock.patch('builtins.open', side_effect=OSError): yield"),
            "m.py:5 (1.00)",
        ),
        (fixture("covered", "sys.settrace(lambda *_: None)"), "m.py:5 (1.00)"),
        (awaiting.into(), "m.py:11 (1.00)"),
        ("def test_a():\n    down(1)\n\ndef test_b():\n    down(10)\n".into(), "m.py:15 (1.00)"),
    ] {
        let world = World::new();
        world.write("m.py", source);
        let head = "import pytest, sys, unittest\nfrom unittest import mock\nfrom m import *\n\n";
        world.write("test_m.py", format!("{head}{tests}"));
        assert_has(first_suspect(&world, "pytest -q --tb=line"), place);
    }
}

#[test]
fn a_script_that_is_compiled_as_it_loads_has_no_lines_ranked() {
    let source =
        "exports.fee = function (n) {\n  if (n > 9) {\n    return n - 1;\n  }\n  return n;\n};\n";
    let world = super::hunks::script(source, &["equal(it.fee(1), 1)", "equal(it.fee(10), 11)"]);
    assert_has(first_suspect(&world, "node it.test.js"), "it.js:3 ");
    let hook = "const own = module.constructor.prototype, compile = own._compile;\n\
        own._compile = function (code, file) { return compile.call(this, code.replace(/^ +/gm, ''), file); };\n";
    world.write("hook.cjs", hook);
    assert_lacks(first_suspect(&world, "node -r ./hook.cjs it.test.js"), "it.js:");
}

#[test]
fn a_go_fault_is_ranked_by_coverage() {
    if crate::verify::lacks("go") {
        return;
    }
    let world = World::new();
    world.write("go.mod", "module m\n\ngo 1.20\n");
    let source = "package m\n\nfunc Fee(n int) int {\n\tn *= 2\n\tif n > 9 {\n\t\treturn n - 1\n\t}\n\treturn n\n}\n";
    world.write("m.go", source);
    let test = |name, n, due| {
        format!(
            "\nfunc Test{name}(t *testing.T) {{\n\tif Fee({n}) != {due} {{\n\t\tt.Fail()\n\t}}\n}}\n"
        )
    };
    let (small, large) = (test("Small", 1, 2), test("Large", 5, 11));
    world.write("m_test.go", format!("package m\n\nimport \"testing\"\n{small}{large}"));
    assert_has(first_suspect(&world, "go test -vet=off ./..."), "m.go:6-7 (1.00)");
}

/// By coverage where LLVM's tools are there, and otherwise by the calls in the test.
#[test]
fn a_rust_fault_is_mended_and_the_tests_in_its_file_are_no_suspects() {
    let world = World::new();
    let source = |sign: char| {
        format!(
            "pub fn fee(n: u32) -> u32 {{\n    if n > 9 {{\n        return n {sign} 1;\n    }}\n    n\n}}\n\n\
            #[test]\nfn small() {{\n    assert_eq!(fee(1), 1);\n}}\n\n#[test]\nfn large() {{\n    assert_eq!(fee(10), 11);\n}}\n"
        )
    };
    world.write("Cargo.toml", "[package]\nname = 'm'\nedition = '2021'\n[workspace]\n");
    world.write("src/lib.rs", source('-'));
    (0..4).for_each(|n| world.write(format!("src/more_{n}.rs"), ""));
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let test = format!("PATH={toolchain}:$PATH cargo test --offline --lib");
    let model = Model::script([code("return n + 1;")]);
    guided(&world, &model, "Mend it.", &test, &["--max-iterations", "1"]).exits(0);
    assert_eq!(world.read("src/lib.rs"), source('+'));
    assert_lacks(asked(&model.requests()[0]), "fn small");
}

#[test]
fn each_row_of_a_table_counts_as_a_test() {
    let source = "def size(n):\n    if n < 10:\n        return 's'\n    if n < 20:\n        return §\n    return 'l'\n";
    let rows = "for n, size_of_n in [(1, 's'), (30, 'l'), (15, 'm'), (2, 's')]:\n            with self.subTest(n):\n                self.assertEqual(size(n), size_of_n)";
    for wrong in ["'x'", "'m' + n"] {
        let (world, model) =
            (library(), Model::script([call("self_verify", json!({ "locate": true }))]));
        world.write("src/shop/__init__.py", source.replace('§', wrong));
        world.write("test_shop.py", unittest("from shop import *", &["§"]).replace("self.§", rows));
        world.run(&model, &["--test", TEST, "--test-retries", "0"]).finish().exits(1);
        assert_eq!(model.results()[0].lines().nth(1).unwrap(), "src/shop/__init__.py:5 (1.00)");
    }
}

#[test]
fn a_failing_test_with_no_frame_is_found_by_its_title() {
    let world = World::new();
    world.write(
        "lib.js",
        "exports.each = function (items, then) {\n  items.slice(1).forEach(then);\n};\n",
    );
    (0..4).for_each(|n| world.write(format!("more_{n}.js"), ""));
    // As tape does it.
    let runner = "let count = 0;\nglobal.test = (title, body) => {\n  let calls = 0;\n  console.log('# ' + title);\n  body(() => calls++);\n\
        console.log(`${calls ? '' : 'not '}ok ${++count} plan != count`);\n  if (!calls) process.exitCode = 1;\n};\nrequire('./test/all');\n";
    world.write("run.js", runner);
    let tests = "const { each } = require('../lib');\ntest('two items', function (done) {\n  each([1, 2], done);\n});\n\
        test('one item', function (done) {\n  each([7], done);\n});\n";
    world.write("test/all.js", tests);
    world.write("check", "exec node run.js\n");
    let model = Model::script([code("items.forEach(then);")]);
    guided(&world, &model, "Mend it.", "sh check", &["--max-iterations", "1"]);
    assert_has(asked(&model.requests()[0]), "each([7], done)");
    assert_lacks(asked(&model.requests()[0]), "each([1, 2], done)");
}

#[test]
fn of_the_assertions_before_the_one_that_fails_only_the_last_is_shown() {
    let world = library();
    let passing =
        [4, 5, 6].map(|n| format!("assertEqual(cheapest(stock([{n}])), {n})\n        self."));
    let test = passing.concat() + "assertEqual(cheapest(stock([2, 1])), 1)\n        self.done = 1";
    let test = format!("a = 1\n{}        self.{test}", "        self.a += 1\n".repeat(6));
    world.write("test_shop.py", unittest("from shop import *", &[&test]));
    let model = Model::script([code("return self.n < other.n")]);
    guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
    let text = asked(&model.requests()[0]);
    assert_eq!([4, 5, 6].map(|n| text.contains(&format!("stock([{n}])"))), [false, false, true]);
    assert_has(text, "self.a += 1");
}

#[test]
fn the_row_at_which_a_test_fails_is_shown_as_far_as_its_file_spells_it_out() {
    let rows = "[([3], 3, 'one'), ([2, 1], 1, 'made'.upper())]";
    let looped = format!(
        "import unittest\nfrom shop import *\nROWS = {rows}\n\nclass T(unittest.TestCase):\n    def test_rows(self):\n        \
        for ns, least, note in ROWS:\n            self.assertEqual(cheapest(stock(ns)), least)\n"
    );
    // The row that is meant to fail comes first.
    let marked = format!(
        "import pytest\nfrom shop import *\nODD = pytest.param([8, 9], 0, '', marks=pytest.mark.xfail)\n\n\
        @pytest.mark.parametrize('ns, least, note', [ODD] + {rows})\ndef test_rows(ns, least, note):\n    assert cheapest(stock(ns)) == least\n"
    );
    for (tests, command) in [(looped, TEST), (marked, "PYTHONPATH=src pytest")] {
        if command != TEST && crate::verify::lacks("pytest") {
            continue;
        }
        let (world, model) = (library(), Model::script([code("return self.n < other.n")]));
        world.write("test_shop.py", tests);
        guided(&world, &model, "Mend it.", command, &[]).exits(0);
        let text = asked(&model.requests()[0]);
        assert_has(&text, "# It fails with ns = [2, 1], least = 1\n");
        assert_lacks(&text, "'one'");
    }
}

#[test]
fn no_row_is_shown_that_did_not_fail_or_that_the_file_lacks() {
    let fails = "self.assertEqual(cheapest(stock([2, 1])), 1)";
    for body in [
        format!("for n in [1, 2]: pass\n        {fails}"),
        format!("for pin in [int('4815' + '1623')]:\n            {fails}"),
        format!("for ns in [[3, 4]]:\n            ns.pop()\n            {fails}"),
    ] {
        let (world, model) = (library(), Model::script([code("return self.n < other.n")]));
        world.write(
            "test_shop.py",
            unittest("from shop import *", &[&format!("a = 1\n        {body}")]),
        );
        guided(&world, &model, "Mend it.", TEST, &[]).exits(0);
        assert_lacks(asked(&model.requests()[0]), "It fails with");
    }
}
