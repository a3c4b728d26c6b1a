//! The eval runner and its tasks.

mod agents;
mod api;
mod batches;
mod drivers;
mod formats;
mod grading;
#[cfg(target_os = "linux")]
mod kernels;
mod reports;
mod security;
mod task_set;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::harness::*;

const BROKEN: &str = "def add(a, b):\n    return a - b\n";
const FIXED: &str = "def add(a, b):\n    return a + b  # gold-marker\n";
const TESTS: &str = "import unittest\nfrom calc import add\n\nclass T(unittest.TestCase):\n    \
    def test_small(self):\n        self.assertEqual(add(2, 3), 5)\n    \
    def test_large(self):\n        self.assertEqual(add(20, 30), 50)\n";
const FIX: &str = "printf 'def add(a, b):\\n    return b + a\\n' > calc.py";

/// `PATH` with the real programs before any version manager's stand-ins, which are slow to start
/// and look for their toolchains in a home folder that the tests replace.
static TOOLCHAINS_FIRST: LazyLock<OsString> = LazyLock::new(|| {
    let folder = |program: &str, arguments: [&str; 2]| {
        let output = Command::new(program).args(arguments).output().expect(program);
        PathBuf::from(String::from_utf8(output.stdout).unwrap().trim()).join("bin")
    };
    let python = folder("python3", ["-c", "import sys; print(sys.prefix)"]);
    let first = [folder("rustc", ["--print", "sysroot"]), python];
    let path = std::env::var_os("PATH").unwrap();
    std::env::join_paths(first.into_iter().chain(std::env::split_paths(&path))).unwrap()
});

/// A world whose project holds `eval/tasks`, and whose temporary folders can be counted.
struct Lab {
    world: World,
}

impl Lab {
    fn new() -> Self {
        Self { world: World::new() }
    }

    /// With the task `add`.
    fn with_task(fields: Value) -> Self {
        let lab = Self::new();
        lab.task("add", fields);
        lab
    }

    /// A task in which `add()` subtracts, unless `fields` and later files say otherwise.
    fn task(&self, id: &str, fields: Value) {
        let mut task = json!({
            "id": id, "name": "Fix add", "category": "bug_fix", "prompt": "add() in calc.py subtracts.",
            "test_command": ["python3", "-m", "unittest", "-q"], "baseline_status": "failing",
        });
        task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.file(id, "task.json", &task.to_string());
        self.file(id, "repo/calc.py", BROKEN);
        self.file(id, "repo/test_calc.py", TESTS);
        self.file(id, "gold/calc.py", FIXED);
    }

    fn file(&self, id: &str, path: &str, content: &str) {
        self.world.write(self.folder(id).join(path), content);
    }

    fn folder(&self, id: &str) -> PathBuf {
        self.world.project.join("eval/tasks").join(id)
    }

    fn eval(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.tera(&["eval"]);
        command.args(arguments).env("TMPDIR", self.world.root.join("scratch"));
        command.env("PATH", &*TOOLCHAINS_FIRST);
        command
    }

    fn with_model(&self, model: &Model, flags: &[&str]) -> Command {
        let mut command = self.eval(&["run", "--provider", "local", "--model", "mock"]);
        command.args(["--api-base", &model.base_url()]).args(flags);
        command
    }

    /// With a shell script as the agent.
    fn with_script(&self, script: &str, flags: &[&str]) -> Command {
        let line = shlex::try_join(["bash", "-c", script]).unwrap();
        let mut command = self.eval(&["run", "--agent-command", &line]);
        command.args(flags);
        command
    }

    /// Oldest first.
    fn results(&self) -> Vec<Value> {
        let read = |file: PathBuf| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let mut results: Vec<Value> =
            entries(&self.world.project.join("eval/results")).into_iter().map(read).collect();
        results.sort_by_key(|result| result["timestamp"].to_string());
        results
    }

    #[track_caller]
    fn latest(&self) -> Value {
        self.results().pop().expect("there is no result")
    }

    fn leftovers(&self) -> Vec<PathBuf> {
        [entries(&self.world.root.join("scratch")), entries(&self.world.data().join("eval"))]
            .concat()
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn write_fix() -> Reply {
    call("str_replace", json!({ "path": "calc.py", "old_str": "a - b", "new_str": "a + b" }))
}

fn read_calc() -> Reply {
    call("read_file", json!({ "path": "calc.py" }))
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
