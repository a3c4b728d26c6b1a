//! Guided turns, for small models.

mod attempts;
mod cases;
mod choice;
mod edits;
mod forks;
mod hunks;
mod oddities;
mod rescue;
mod runs;
mod search;
mod slips;
mod tracing;

use crate::harness::*;

const UNITTEST: &str = "python3 -m unittest -q";
const ADD: &str = "def add(a, b):\n    \"\"\"The sum.\"\"\"\n    return a - b\n";
const ADD_FIXED: &str = "def add(a, b):\n    \"\"\"The sum.\"\"\"\n    return a + b\n";

/// A test file with one test for each assertion.
fn unittest(import: &str, assertions: &[&str]) -> String {
    let test = |(at, assertion)| format!("    def test_{at}(self):\n        self.{assertion}\n\n");
    let tests: String = assertions.iter().enumerate().map(test).collect();
    format!("import unittest\n{import}\n\n\nclass T(unittest.TestCase):\n{tests}")
}

fn calculator() -> World {
    let world = World::new();
    world.write("calc.py", ADD);
    world.write("test_calc.py", unittest("from calc import add", &["assertEqual(add(2, 3), 5)"]));
    world
}

/// As a server sends it, ended by the stop sequence.
fn code(text: &str) -> Reply {
    say(&format!("Here it is:\n```\n{}", text.trim_end()))
}

fn guided(world: &World, model: &Model, task: &str, test: &str, more: &[&str]) -> Ended {
    world.ask(model, task, &[&["--guided", "on", "--json", "--test", test], more].concat()).finish()
}

fn is_attempt(request: &Request) -> bool {
    request.body.get("tools").is_none()
}

fn asked(request: &Request) -> String {
    request.texts("user").concat()
}
