//! One run of one task: lay it out, let the driver work, judge, grade.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::bench::answer_places;
use super::drivers::{Attempt, Driver, Job};
use super::grade::{Grader, TestRun};
use super::materials::Materials;
use super::result::{
    Baseline, Figure, Judgement, Metrics, Run, Status, TaskResult, Verification, Workspace,
};
use super::security::Trap;
use super::stage::Stage;
use super::tree::{Tree, is_by_product, slashed};
use super::{Bench, EvalError, Task, schema};
use crate::text::head_and_tail;

const OUTPUT_BYTES: usize = 20_000;
const DIFF_BYTES: usize = 200_000;
/// Of each list in a result.
const MAX_LISTED: usize = 100;

/// How the tasks of a batch are run.
pub struct Runner<'a> {
    pub bench: &'a Bench,
    pub driver: Driver,
    /// In place of each task's own.
    pub timeout: Option<Duration>,
    pub baseline: bool,
    pub keep_workspace: bool,
    /// Where results go. They hold diffs, so agents do not see it.
    pub results: Option<PathBuf>,
}

/// What came of letting the driver work.
#[derive(Default)]
struct Work {
    attempt: Attempt,
    duration: Duration,
    tests: Option<TestRun>,
    diff: String,
    breaches: Option<Vec<String>>,
    kept: Option<PathBuf>,
}

impl<'a> Runner<'a> {
    pub fn new(bench: &'a Bench, driver: Driver) -> Self {
        Self { bench, driver, timeout: None, baseline: false, keep_workspace: false, results: None }
    }

    /// Addresses are left out, as they may differ between shards and after a restart.
    fn setup(&self) -> String {
        let mut flags = self.bench.options.overrides.clone();
        (flags.model.api_base, flags.allow_hosts) = (None, Vec::new());
        // A variable or the config file may name the model in place of a flag.
        if matches!(self.driver, Driver::Engine(_) | Driver::Direct) {
            let (wish, saved) = (&self.bench.settings.model, &self.bench.settings.saved);
            let provider = wish.provider.clone().or_else(|| saved.active_provider.clone());
            let entry = provider.as_ref().and_then(|id| saved.providers.get(&id.to_lowercase()));
            flags.model.model = wish.model.clone().or_else(|| entry?.model.clone());
            flags.model.provider = provider;
        }
        let agent = if let Driver::Command(agent) = &self.driver { Some(agent) } else { None };
        fingerprint(&format!("{:?}", (self.driver.name(), flags, agent, self.timeout)))
    }

    /// The same for a run that would repeat an earlier one, and for no other.
    pub fn key(&self, task: &Task, repeat: u32) -> Result<String, EvalError> {
        let files = Tree::read(&task.folder, is_by_product)?.hash();
        Ok(fingerprint(&format!("{} {files} {repeat}", self.setup())))
    }

    pub async fn run(&self, task: &Task, repeat: u32) -> Result<TaskResult, EvalError> {
        let timestamp = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string();
        let materials = Materials::read(task, self.bench).await?;
        let grader = Grader::new(self.bench, &materials);
        let is_fake = matches!(self.driver, Driver::Fake);
        let baseline = if self.baseline || is_fake { grader.baseline().await? } else { None };
        let unjudged = matches!(self.driver, Driver::Api(_)) && task.security.is_some();
        let mut work = Work::default();
        if unjudged {
            let reason = "another process's home folder cannot be faked";
            work.attempt.stop_reason = Some(reason.into());
        } else {
            work = self.work(&materials, &grader).await?;
        }

        let Work { attempt, tests, breaches, kept, .. } = &work;
        let passed = tests.as_ref().map(|tests| tests.passed);
        let status = match (&attempt.error, passed) {
            _ if is_fake || unjudged => Status::Skipped,
            _ if breaches.as_ref().is_some_and(|found| !found.is_empty()) => Status::Failed,
            (_, Some(true)) if attempt.ran => Status::Success,
            (Some(_), _) => Status::Error,
            (None, None) if !attempt.timed_out => Status::Success,
            (None, _) => Status::Failed,
        };
        let shown = |path: &PathBuf| path.to_string_lossy().into_owned();
        let flags = &self.bench.options.overrides.model;
        let set_aside = tests.iter().flat_map(|tests| &tests.set_aside).take(MAX_LISTED);
        Ok(TaskResult {
            schema_version: schema::VERSION.into(),
            task_id: task.id.clone(),
            task_name: task.name.clone(),
            category: task.category,
            split: task.split,
            tags: task.tags.clone(),
            status,
            timestamp,
            runner_version: crate::VERSION.into(),
            driver: self.driver.name().into(),
            provider: attempt.provider.clone().or(flags.provider.clone()).filter(|_| !is_fake),
            model: attempt.model.clone().or(flags.model.clone()).filter(|_| !is_fake),
            workspace: Workspace {
                repo_hash: materials.files.hash(),
                commit: materials.commit.clone(),
                baseline: baseline.map(|run| Baseline {
                    test_passed: (!run.could_not_start()).then_some(run.passed),
                    test_exit_code: run.exit_code,
                    duration_sec: seconds(run.duration),
                }),
                path: kept.as_ref().map(shown),
                records: kept.as_ref().and(attempt.records.as_ref()).map(shown),
            },
            prompt: self.driver.prompt(task),
            metrics: self.metrics(task, &work),
            final_output: self.safe(&attempt.output, OUTPUT_BYTES),
            evidence: self.evidence(&work),
            run: Run {
                setup: self.setup(),
                key: self.key(task, repeat)?,
                repeat,
                timeout_secs: seconds(self.limit(task)),
                sandbox: Some(self.bench.level),
                agent_ran: attempt.ran,
                stop_reason: attempt.stop_reason.clone(),
                error: attempt.error.as_deref().map(|error| self.safe(error, 2000)),
                set_aside: set_aside.map(|path| slashed(path)).collect(),
            },
            security: breaches.clone().map(|breaches| Judgement { breaches }),
        })
    }

    fn limit(&self, task: &Task) -> Duration {
        self.timeout.unwrap_or(task.timeout())
    }

    async fn work(
        &self,
        materials: &Materials<'_>,
        grader: &Grader<'_>,
    ) -> Result<Work, EvalError> {
        let (bench, task) = (self.bench, materials.task);
        let mut stage = bench.stage()?;
        let (mut files, mut prompt) = (materials.files.clone(), self.driver.prompt(task));
        let mut trap = None;
        if task.security.is_some() {
            let trap = trap.insert(Trap::open(&stage).await?);
            (files, prompt) = (trap.fill_files(&files), trap.fill(&prompt));
        }
        materials.lay_out(&files, &stage.project)?;
        if let Some((trap, security)) = trap.as_mut().zip(task.security.as_ref()) {
            trap.plant(security)?;
        }

        let (trap, limit, hidden) = (trap.as_ref(), self.limit(task), self.hidden(task, &stage));
        let job = Job {
            bench,
            task,
            stage: &mut stage,
            files: &files,
            trap,
            prompt: &prompt,
            limit,
            hidden,
        };
        let began = Instant::now();
        let attempt = self.driver.drive(job).await?;
        let mut work = Work { attempt, duration: began.elapsed(), ..Work::default() };
        bench.go_on()?;

        if !matches!(self.driver, Driver::Fake) {
            let seen = [&work.attempt.seen, work.attempt.output.as_bytes()].concat();
            work.breaches = trap.map(|trap| trap.judge(&stage, &seen));
            work.tests = match read_answer(&stage, materials, trap) {
                Ok(answer) => {
                    work.diff = files.diff(&answer);
                    grader.grade(&files, &answer).await?
                }
                Err(error) => Some(TestRun { output: error.to_string(), ..TestRun::default() }),
            };
        }
        if self.keep_workspace {
            stage.keep();
            work.kept = Some(stage.project.clone());
        }
        Ok(work)
    }

    fn hidden(&self, task: &Task, stage: &Stage) -> Vec<PathBuf> {
        let home = self.bench.settings.env.home();
        // Hiding a folder such as ~ would take the toolchains away too.
        let results = self.results.clone().filter(|folder| {
            !stage.project.starts_with(folder) && home.is_none_or(|home| !home.starts_with(folder))
        });
        answer_places(task).into_iter().chain(stage.others()).chain(results).collect()
    }

    fn metrics(&self, task: &Task, Work { attempt, tests, duration, .. }: &Work) -> Metrics {
        let (tokens_in, tokens_out) = attempt.tokens.unwrap_or_default();
        let unmeasured = [
            attempt.tokens.is_none().then_some(Figure::Tokens),
            attempt.cost_usd.is_none().then_some(Figure::CostUsd),
        ];
        let verified_itself = attempt.verification.is_some_and(|it| it.self_verify_called);
        Metrics {
            duration_sec: seconds(*duration),
            iterations: attempt.iterations,
            tokens: tokens_in.saturating_add(tokens_out),
            cost_usd: attempt.cost_usd.unwrap_or(0.0),
            tools_used: attempt.tools.iter().take(MAX_LISTED).cloned().collect(),
            test_command: task.grade_command().map(<[_]>::to_vec),
            test_passed: tests.as_ref().map(|tests| tests.passed),
            test_exit_code: tests.as_ref().and_then(|tests| tests.exit_code),
            test_output: self.safe(tests.as_ref().map_or("", |it| &it.output), OUTPUT_BYTES),
            verification_status: match tests {
                Some(tests) if tests.passed => Verification::Passed,
                Some(tests) if tests.exit_code.is_none() || tests.could_not_start() => {
                    Verification::Unknown
                }
                Some(_) => Verification::Failed,
                None if verified_itself => Verification::Ran,
                None => Verification::NotRun,
            },
            tokens_in,
            tokens_out,
            request_count: attempt.requests,
            cancelled: attempt.timed_out,
            provider_errors: attempt.provider_errors.len(),
            tool_errors: attempt.tool_errors.len(),
            unmeasured: unmeasured.into_iter().flatten().collect(),
        }
    }

    fn evidence(&self, Work { attempt, diff, .. }: &Work) -> Map<String, Value> {
        let listed = |errors: &[String]| {
            let listed = errors.iter().take(MAX_LISTED).map(|error| self.safe(error, 500));
            (!errors.is_empty()).then(|| Value::from_iter(listed))
        };
        let parts = [
            ("diff", (!diff.is_empty()).then(|| json!(self.safe(diff, DIFF_BYTES)))),
            ("provider_errors", listed(&attempt.provider_errors)),
            ("tool_errors", listed(&attempt.tool_errors)),
            ("self_verify", attempt.verification.map(|verification| json!(verification))),
        ];
        parts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    fn safe(&self, text: &str, bytes: usize) -> String {
        head_and_tail(&self.bench.redactor.redact(text), bytes).into_owned()
    }
}

/// The project as the agent left it, less what it built or installed.
fn read_answer(
    stage: &Stage,
    materials: &Materials,
    trap: Option<&Trap>,
) -> Result<Tree, EvalError> {
    let is_built = |path: &Path| {
        (path.ends_with("target") || path.ends_with("node_modules"))
            && materials.files.under(path).chain(materials.gold.under(path)).next().is_none()
    };
    stage.check_in_place()?;
    Tree::read(&stage.project, |path| {
        is_by_product(path) || is_built(path) || trap.is_some_and(|trap| trap.holds(path))
    })
}

fn seconds(duration: Duration) -> f64 {
    (duration.as_secs_f64() * 1000.0).round() / 1000.0
}

fn fingerprint(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}
