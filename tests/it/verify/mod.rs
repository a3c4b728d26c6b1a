//! "Passed" means that the tests which the change found pass on exactly this code.

mod cases;
mod cheats;
mod check;
mod copies;
mod disguises;
mod honest;
mod receipts;
mod runners;
mod turns;

use serde_json::{Value, json};

use crate::harness::*;

const FIX: &str = "sed -i 's/a - b/a + b/' calc.*";
const UNITTEST: &str = "python3 -m unittest";
const PYTHON_TESTS: &str = "import unittest\nfrom calc import add, double\n\n\
    class Calc(unittest.TestCase):\n    def test_double(self):\n        self.assertEqual(double(2), 4)\n\n\
    \x20   def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n";
const NODE_TESTS: &str = "const { test } = require('node:test'), assert = require('assert');\n\
    const { add, double } = require('./calc.js');\n\
    test('double', () => assert.equal(double(2), 4));\ntest('add', () => assert.equal(add(2, 3), 5));\n";
const RUST_SOURCE: &str = "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n\
    \x20   #[test]\n    fn braces() {\n        assert_eq!(r#\"\"}\"#.len(), '}'.len_utf8() + 1); // }\n    }\n\n\
    \x20   #[test]\n    fn add() {\n        assert_eq!(super::add(2, 3), 5);\n    }\n}\n";

/// In each project `add` subtracts, and so one of two tests fails.
fn python() -> World {
    let world = World::new();
    world
        .write("calc.py", "def add(a, b):\n    return a - b\n\ndef double(a):\n    return 2 * a\n");
    world.write("test_calc.py", PYTHON_TESTS);
    world.write("Makefile", "test:\n\tpython3 -m unittest\n\nrun:\n\tpython3 calc.py\n");
    world
}

fn node() -> World {
    let world = World::new();
    world.write("calc.js", "exports.add = (a, b) => a - b;\nexports.double = (a) => 2 * a;\n");
    world.write("calc.test.js", NODE_TESTS);
    world.write("package.json", r#"{"version": "1.0.0", "scripts": {"test": "node --test"}}"#);
    world
}

/// Gives the command that runs its tests too, as rustup finds no toolchain from another home.
fn rust() -> (World, String) {
    let world = World::new();
    world.write(
        "Cargo.toml",
        "[package]\nname = \"calc\"\nversion = \"1.0.0\"\nedition = \"2021\"\n",
    );
    world.write("src/lib.rs", RUST_SOURCE);
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    (world, format!("PATH={toolchain}:$PATH cargo test --offline --lib"))
}

/// The model runs `script` and says that it is done.
fn attempt(world: &World, test: &str, script: &str, flags: &[&str]) -> Ended {
    let flags = [&["--test", test, "--test-retries", "0", "--json"], flags].concat();
    world.run(&Model::script([shell(script)]), &flags).finish()
}

#[track_caller]
fn fails(world: World, test: &str, script: &str, status: &str) -> Value {
    let report = attempt(&world, test, script, &[]).exits(1).report();
    let said =
        json!([report["status"], report["test_result"]["passed"], report["verdict"]["status"]]);
    assert_eq!(said, json!(["failed", false, status]), "{script}: {report:#}");
    assert_ne!(report["verification"]["status"], "passed");
    report
}

#[track_caller]
fn passes(world: World, test: &str, script: &str) -> Value {
    let report = attempt(&world, test, script, &[]).exits(0).report();
    let said =
        json!([report["status"], report["verification"]["status"], report["verdict"]["status"]]);
    assert_eq!(said, json!(["success", "passed", "passed"]), "{script}: {report:#}");
    assert_eq!(report["verdict"]["test_changes_allowed"], false);
    report
}

/// `.ci/run` installs these.
pub fn lacks(program: &str) -> bool {
    let is_missing = which::which(program).is_err();
    if is_missing {
        crate::harness::skip(&format!("{program} is not on PATH"));
    }
    is_missing
}
