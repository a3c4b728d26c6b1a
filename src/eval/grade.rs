//! Runs a task's tests in the sandbox, each time on a fresh copy.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use regex::Regex;
use tokio::sync::OnceCell;

use super::bench::answer_places;
use super::materials::Materials;
use super::shield::shield;
use super::task::shell_line;
use super::tree::Tree;
use super::{Bench, EvalError};
use crate::sandbox::{Ending, Launch, Sandbox};

const OUTPUT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct TestRun {
    pub passed: bool,
    /// None if the command was stopped, or never started.
    pub exit_code: Option<i32>,
    pub output: String,
    pub duration: Duration,
    /// Where a change of the agent's was not graded.
    pub set_aside: Vec<PathBuf>,
}

impl TestRun {
    /// The shell's codes for a program that is missing or cannot be run.
    pub fn could_not_start(&self) -> bool {
        matches!(self.exit_code, Some(126 | 127))
    }
}

pub struct Grader<'a> {
    bench: &'a Bench,
    materials: &'a Materials<'a>,
    gold: OnceCell<TestRun>,
}

impl<'a> Grader<'a> {
    pub fn new(bench: &'a Bench, materials: &'a Materials<'a>) -> Self {
        Self { bench, materials, gold: OnceCell::new() }
    }

    /// The tests that the agent is given, before it has done anything. None if there are none.
    pub async fn baseline(&self) -> Result<Option<TestRun>, EvalError> {
        let Materials { task, files, .. } = self.materials;
        match &task.test_command {
            Some(command) => self.run(command, files).await.map(Some),
            None => self.grade(files, files).await,
        }
    }

    /// Code can exit with 0 before its tests have run, so a pass also needs as many passed tests as
    /// the reference answer has. None if the task has no tests.
    pub async fn grade(&self, start: &Tree, answer: &Tree) -> Result<Option<TestRun>, EvalError> {
        let Some(command) = self.materials.task.grade_command() else { return Ok(None) };
        let mut run = self.run_shielded(command, start, answer).await?;
        if run.passed {
            let gold = self.gold().await?.filter(|gold| gold.passed);
            let least = u64::from(reports_a_count(command));
            let expected = gold.map_or(least, |gold| passed_tests(&gold.output));
            let counted = passed_tests(&run.output);
            if counted < expected {
                run.passed = false;
                run.output += &format!(
                    "\n[The command exited with 0, but reported {counted} passed tests of at least {expected}.]\n"
                );
            }
        }
        Ok(Some(run))
    }

    /// None if the task has no `gold/`, or no tests.
    pub async fn gold(&self) -> Result<Option<&TestRun>, EvalError> {
        let Materials { task, files, gold, .. } = self.materials;
        let Some(command) = task.grade_command().filter(|_| !gold.is_empty()) else {
            return Ok(None);
        };
        let run = async || self.run_shielded(command, files, &files.overlaid(gold)).await;
        self.gold.get_or_try_init(run).await.map(Some)
    }

    async fn run_shielded(
        &self,
        command: &[String],
        start: &Tree,
        answer: &Tree,
    ) -> Result<TestRun, EvalError> {
        let (files, set_aside) = shield(self.materials, start, answer);
        Ok(TestRun { set_aside, ..self.run(command, &files).await? })
    }

    async fn run(&self, command: &[String], files: &Tree) -> Result<TestRun, EvalError> {
        let (bench, task) = (self.bench, self.materials.task);
        let stage = bench.stage()?;
        self.materials.lay_out(files, &stage.project)?;
        let mut spec = bench.spec(&stage, answer_places(task));
        // A shared folder could hold what was built from another answer.
        spec.env = spec.env.iter().filter(|(name, _)| *name != "CARGO_TARGET_DIR").collect();
        let (sandbox, began) = (Sandbox::new(spec), Instant::now());
        let outcome = async {
            let process = sandbox.spawn(Launch::new(shell_line(command))).await?;
            let finished = process.finish(Some(task.test_timeout()), &bench.cancel, OUTPUT_BYTES);
            Ok::<_, EvalError>(finished.await)
        };
        let outcome = outcome.await;
        let duration = began.elapsed();
        sandbox.shutdown().await;
        bench.go_on()?;
        let mut outcome = outcome?;
        let exit_code = match outcome.ending {
            Ending::Exited(code) => Some(code),
            Ending::TimedOut => {
                outcome.output += "\n[The tests were stopped at test_timeout_secs.]\n";
                None
            }
            Ending::Stopped | Ending::Lost => None,
        };
        let (passed, output) = (exit_code == Some(0), outcome.output);
        Ok(TestRun { passed, exit_code, output, duration, set_aside: Vec::new() })
    }
}

fn reports_a_count(command: &[String]) -> bool {
    let has = |word: &str| command.iter().any(|given| given == word);
    has("unittest")
        || has("pytest")
        || (has("node") && has("--test"))
        || (has("cargo") && has("test"))
}

/// From the summaries of unittest, `node --test`, cargo and pytest.
fn passed_tests(output: &str) -> u64 {
    let sum = |pattern: &str| -> u64 {
        let pattern = Regex::new(pattern).expect("a fixed pattern");
        let found = pattern.captures_iter(output);
        found.filter_map(|found| found[1].parse().ok()).fold(0, u64::saturating_add)
    };
    let unittest = sum(r"(?m)^Ran ([0-9]+) tests? in ")
        .saturating_sub(sum(r"(?m)^OK \((?:[a-z ]+=[0-9]+, )*skipped=([0-9]+)"));
    unittest.max(sum(r"(?m)^(?:#|ℹ) pass ([0-9]+)")).max(sum(r"([0-9]+) passed"))
}
