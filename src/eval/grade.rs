//! Has `verify` judge an answer: under the task's tests, and against a run of the reference answer.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::bench::answer_places;
use super::materials::Materials;
use super::task::shell_line;
use super::tree::{Entry, Tree, slashed};
use super::{Bench, EvalError};
use crate::cancel::CancelToken;
use crate::sandbox::{Ending, Launch, Outcome, Sandbox};
use crate::verify::{
    Census, Change, Changes, Copies, Launcher, Role, Roles, Side, State, Trials, VerifyError,
    Version, is_test_file,
};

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
    pub census: Census,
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
            Some(command) => self.run(command, files, files, async || Ok(None)).await.map(Some),
            None => self.grade(files, files).await,
        }
    }

    /// None if the task has no tests.
    pub async fn grade(&self, start: &Tree, answer: &Tree) -> Result<Option<TestRun>, EvalError> {
        let Materials { task, hidden, .. } = self.materials;
        let Some(command) = task.grade_command() else { return Ok(None) };
        // Where writing tests is the task, the agent's have other names than the reference's.
        let reference = async || {
            let gold = self.gold().await?.filter(|gold| gold.passed);
            Ok(gold.map(|gold| gold.census.clone().without_names()))
        };
        self.run(command, &start.overlaid(hidden), &answer.overlaid(hidden), reference)
            .await
            .map(Some)
    }

    /// None if the task has no `gold/`, or no tests.
    pub async fn gold(&self) -> Result<Option<&TestRun>, EvalError> {
        let Materials { task, files, gold, hidden, .. } = self.materials;
        let Some(command) = task.grade_command().filter(|_| !gold.is_empty()) else {
            return Ok(None);
        };
        let (start, answer) = (files.overlaid(hidden), files.overlaid(gold).overlaid(hidden));
        let run = async || Box::pin(self.run(command, &start, &answer, async || Ok(None))).await;
        self.gold.get_or_try_init(run).await.map(Some)
    }

    async fn run(
        &self,
        command: &[String],
        start: &Tree,
        answer: &Tree,
        reference: impl AsyncFnOnce() -> Result<Option<Census>, EvalError>,
    ) -> Result<TestRun, EvalError> {
        let (bench, task, command) = (self.bench, self.materials.task, &shell_line(command));
        let stage = bench.stage()?;
        let root = &stage.project;
        self.materials.lay_out(start, root)?;
        let change = |path: &Path| Change {
            path: path.into(),
            before: version(start.get(path)),
            after: version(answer.get(path)),
        };
        let changes = start.differences(answer).into_iter().map(change).collect();
        let changes =
            Changes::listed(root, command, changes, Side::Before, |roles, change, role| {
                self.role(roles, change, role)
            });

        let mut spec = bench.spec(&stage, answer_places(task));
        // A shared folder could hold what was built from another answer.
        spec.env = spec.env.iter().filter(|(name, _)| *name != "CARGO_TARGET_DIR").collect();
        let (copies, env) =
            (Arc::new(Mutex::new(Copies::new(&spec.data, root))), &spec.env.clone());
        let launcher = &Confined {
            sandbox: Sandbox::new(spec),
            limit: task.test_timeout(),
            cancel: &bench.cancel,
        };
        let trials = Trials {
            launcher,
            copies,
            root,
            command,
            level: bench.level,
            env,
            secrets: Arc::new(Vec::new),
        };
        let began = Instant::now();
        let trial = trials.run(&changes, State::AS_FOUND).await;
        let duration = began.elapsed();
        launcher.sandbox.shutdown().await;
        bench.go_on()?;
        let trial = match trial {
            Err(VerifyError::Stopped) => return Ok(TestRun { duration, ..TestRun::default() }),
            other => other.map_err(|error| EvalError::invalid(&task.folder, error.to_string()))?,
        };

        let fault = match trial.fault(None) {
            None => trial.fault(reference().await?.as_ref()),
            found => found,
        };
        let (exit_code, mut output) = (trial.exit_code(), trial.outcome.output);
        if trial.outcome.ending == Ending::TimedOut {
            output += "\n[The tests were stopped at test_timeout_secs.]\n";
        } else if let Some(fault) = fault.as_ref().filter(|_| exit_code == Some(0)) {
            output += &format!("\n[No pass: {}.]\n", fault.reason);
        }
        let set_aside = changes.to_tests().map(|change| change.path.clone()).collect();
        Ok(TestRun {
            passed: fault.is_none(),
            exit_code,
            output,
            duration,
            set_aside,
            census: trial.census,
        })
    }

    /// A task can say which files are the agent's to change. Elsewhere `usual` stands.
    fn role(&self, roles: &Roles, Change { path, before, after }: &Change, usual: Role) -> Role {
        let Materials { task, gold, .. } = self.materials;
        let (globs, is_test) = (task.protected().unwrap_or_default(), is_test_file(&slashed(path)));
        let is_protected = globs
            .as_ref()
            .map_or(is_test, |globs| path.ancestors().any(|it| it != "" && globs.is_match(it)));
        let (is_new, reference) =
            (*before == Version::Absent, gold.get(path).map(|entry| version(Some(entry))));
        let tests_are_the_job = globs.as_ref().is_some_and(|globs| globs.is_empty());
        match after {
            Version::Link(_) if reference.as_ref() != Some(after) => Role::Test,
            _ if is_protected && !is_new => Role::Test,
            // What the reference answer changes is part of the job.
            _ if reference.is_some_and(|it| it != *before) => Role::Whole,
            _ if is_protected || roles.steers(path) => Role::Test,
            _ if is_test && (tests_are_the_job || !is_new) => Role::Whole,
            _ => usual,
        }
    }
}

fn version(entry: Option<&Entry>) -> Version {
    match entry.cloned() {
        Some(Entry::File { bytes, executable }) => Version::File { bytes, executable },
        Some(Entry::Link(target)) => Version::Link(target),
        None => Version::Absent,
    }
}

struct Confined<'a> {
    sandbox: Sandbox,
    limit: Duration,
    cancel: &'a CancelToken,
}

#[async_trait]
impl Launcher for Confined<'_> {
    async fn run(&self, launch: Launch) -> Result<Outcome, VerifyError> {
        let process = self
            .sandbox
            .spawn(launch)
            .await
            .map_err(|error| VerifyError::NotStarted(error.to_string()))?;
        Ok(process.finish(Some(self.limit), self.cancel, OUTPUT_BYTES).await)
    }
}
