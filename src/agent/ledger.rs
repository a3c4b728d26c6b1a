//! What one turn has done and spent. The report is made from this alone, never from what the model says.

use std::path::Path;
use std::time::Instant;

use super::EngineError;
use crate::protocol::{
    FileChange, Metadata, ModelInfo, Report, RunStatus, SandboxLevel, StopReason, TestResult,
    ToolEntry, Usage, Verification, VerificationStatus,
};
use crate::provider::{ErrorKind, ProviderError};
use crate::text::head_and_tail;
use crate::tools::test_command::is_test_file;
use crate::tools::{Failure, Finished, SELF_VERIFY};

const MAX_TEST_OUTPUT: usize = 20_000;

/// Why a turn ends other than with an answer. The message is fit for the report: it holds no arguments.
#[derive(Debug)]
pub struct Stop {
    pub reason: StopReason,
    pub message: String,
}

impl Stop {
    pub fn new(reason: StopReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn cancelled() -> Self {
        Self::new(StopReason::Cancelled, "cancelled")
    }
}

impl From<EngineError> for Stop {
    fn from(error: EngineError) -> Self {
        Self::new(StopReason::Error, error.0)
    }
}

impl From<ProviderError> for Stop {
    fn from(error: ProviderError) -> Self {
        match error.kind {
            ErrorKind::Cancelled => Self::cancelled(),
            _ => Self::new(StopReason::Error, error.summary()),
        }
    }
}

/// What is known of the tests, for the files as they are now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tests {
    NotRequested,
    NoneFound,
    CouldNotRun,
    Passed,
    Failed,
    /// Files changed after they ran.
    Outdated,
}

pub struct Ledger {
    pub turn: u32,
    pub sandbox: SandboxLevel,
    pub iterations: u32,
    pub usage: Usage,
    /// The model that gave the latest reply.
    pub served_by: Option<ModelInfo>,
    pub answer: String,
    pub tests: Tests,
    /// How often they ran to an end.
    pub test_runs: u32,
    pub baseline_passed: Option<bool>,
    /// Whether an action needed an approval that nobody could give.
    pub went_unanswered: bool,
    started: Instant,
    tools: Vec<ToolEntry>,
    last_test: Option<TestResult>,
    /// Whether the `self_verify` call under way has run the tests.
    just_tested: bool,
}

impl Ledger {
    pub fn new(turn: u32) -> Self {
        Self {
            turn,
            sandbox: SandboxLevel::None,
            iterations: 0,
            usage: Usage::ZERO,
            served_by: None,
            answer: String::new(),
            tests: Tests::NotRequested,
            test_runs: 0,
            baseline_passed: None,
            went_unanswered: false,
            started: Instant::now(),
            tools: Vec::new(),
            last_test: None,
            just_tested: false,
        }
    }

    pub fn tests_ran(&mut self, command: &str, run: &Finished, output: &str) {
        self.test_runs += 1;
        let passed = run.failure.is_none();
        let output = head_and_tail(output, MAX_TEST_OUTPUT).into_owned();
        self.last_test =
            Some(TestResult { command: argv(command), passed, exit_code: run.exit_code, output });
        (self.tests, self.just_tested) = (if passed { Tests::Passed } else { Tests::Failed }, true);
    }

    pub fn call_finished(&mut self, tool: &str, failure: Option<Failure>, duration_ms: f64) {
        let error = failure.map(|failure| failure.as_str().to_owned());
        self.tools.push(ToolEntry { tool: tool.to_owned(), error, duration_ms });
        if tool == SELF_VERIFY && !std::mem::take(&mut self.just_tested) && self.last_test.is_none()
        {
            self.tests = if failure.is_some() { Tests::CouldNotRun } else { Tests::NoneFound };
        }
    }

    /// What the tests themselves write does not outdate their result.
    pub fn files_changed(&mut self) {
        if self.last_test.is_some() && !self.just_tested {
            self.tests = Tests::Outdated;
        }
    }

    /// Files changed while both the tests and a background job ran, so nobody knows what was tested.
    pub fn tests_overlapped(&mut self) {
        if self.just_tested {
            self.tests = Tests::Outdated;
        }
    }

    /// Whether a turn that came to an answer is a success.
    fn judge(&self) -> Result<(), Stop> {
        if self.last_test.as_ref().is_some_and(|test| !test.passed) {
            return Err(Stop::new(StopReason::TestsFailed, "the tests fail"));
        }
        if self.went_unanswered && self.tests != Tests::Passed {
            let message = "an action needed an approval that nobody gave. Run it where you can be asked, or \
                allow it with --autonomy or --allow-host, as the refusal says";
            return Err(Stop::new(StopReason::ApprovalNeeded, message));
        }
        Ok(())
    }

    pub fn report(
        &self,
        outcome: Result<(), Stop>,
        session: &str,
        project: &Path,
        changes: &[FileChange],
    ) -> Report {
        let stop = outcome.and_then(|()| self.judge()).err();
        let stop_reason = stop.as_ref().map_or(StopReason::Finished, |stop| stop.reason);
        let status = match self.tests {
            Tests::NotRequested => VerificationStatus::NotRequested,
            Tests::NoneFound => VerificationStatus::Ran,
            Tests::Passed => VerificationStatus::Passed,
            Tests::Failed => VerificationStatus::Failed,
            Tests::CouldNotRun | Tests::Outdated => VerificationStatus::Unknown,
        };
        Report {
            schema_version: 1,
            ok: matches!(
                stop_reason,
                StopReason::Finished | StopReason::TestsFailed | StopReason::ApprovalNeeded
            ),
            status: match stop_reason {
                StopReason::Finished => RunStatus::Success,
                StopReason::Error => RunStatus::Error,
                _ => RunStatus::Failed,
            },
            workspace: project.to_string_lossy().into_owned(),
            provider: self.served_by.as_ref().map(|model| model.provider.clone()),
            model: self.served_by.as_ref().map(|model| model.model.clone()),
            iterations: self.iterations,
            duration_sec: self.started.elapsed().as_millis() as f64 / 1000.0,
            tokens: self.usage.total_tokens(),
            cost_usd: self.usage.cost_usd,
            tools: self.tools.clone(),
            verification: Verification {
                self_verify_called: self.tests != Tests::NotRequested,
                status,
            },
            test_result: self.last_test.clone(),
            final_output: self.answer.clone(),
            error: stop.map(|stop| stop.message),
            audit_ref: None,
            metadata: Metadata {
                session: session.to_owned(),
                turn: self.turn,
                stop_reason,
                sandbox: self.sandbox,
                total_tokens_in: self.usage.input_tokens,
                total_tokens_out: self.usage.output_tokens,
                cached_tokens: self.usage.cached_tokens,
                changed_files: changes.iter().map(|change| change.path.clone()).collect(),
                test_files_changed: changes.iter().any(|change| is_test_file(&change.path)),
                baseline_passed: self.baseline_passed,
            },
            tool_calls: self.tools.clone(),
            output: self.answer.clone(),
        }
    }
}

/// A command's words if it is no more than words, and otherwise the shell that takes it whole.
fn argv(command: &str) -> Vec<String> {
    let plain = |c: char| c.is_alphanumeric() || " -_./:,+@=".contains(c);
    let words: Vec<_> = command.split_whitespace().map(str::to_owned).collect();
    if command.chars().all(plain) && words.first().is_some_and(|program| !program.contains('=')) {
        return words;
    }
    vec!["sh".into(), "-c".into(), command.into()]
}
