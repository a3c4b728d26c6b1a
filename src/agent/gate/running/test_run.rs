//! A call that runs the project's tests, and what the model is told of their verdict.

use std::time::Duration;

use async_trait::async_trait;

use super::RunningCall;
use crate::agent::Held;
use crate::audit::{Entry, Excerpt};
use crate::protocol::VerdictStatus;
use crate::sandbox::{Launch, Outcome};
use crate::tools::{Failure, Finished, ToolError, describe_outcome};
use crate::verify::{Experiment, Finding, Judged, Launcher, VerifyError};

/// The report keeps this much of the tests' output, however little the model can take.
const OUTPUT_BYTES: usize = 20_000;
/// No model reads an experiment's output as it is, and a failure may stand in its middle.
const EXPERIMENT_BYTES: usize = 1 << 20;

struct TestRun<'a> {
    call: &'a RunningCall,
    command: &'a str,
    timeout: Duration,
    bytes: usize,
}

#[async_trait]
impl Launcher for TestRun<'_> {
    async fn run(&self, launch: Launch) -> Result<Outcome, VerifyError> {
        let ended = self.call.follow(self.command, launch, self.timeout, self.bytes).await;
        let (process, outcome) = ended.map_err(|error| VerifyError::NotStarted(error.message))?;
        process.stop().await;
        Ok(outcome)
    }
}

pub async fn experiment(
    call: &RunningCall,
    command: &str,
    experiment: Experiment,
) -> Result<Finding, ToolError> {
    let (gate, seconds) = (&call.gate, call.gate.services.settings.saved.test_timeout.get());
    let timeout = experiment.limit.min(Duration::from_secs(seconds));
    let launcher = TestRun { call, command, timeout, bytes: EXPERIMENT_BYTES };
    let finding = gate.test_judge().experiment(command, &launcher, experiment).await;
    let failure = if gate.turn.cancel.is_cancelled() { Failure::Cancelled } else { Failure::Io };
    let mut finding = finding.map_err(|error| failure.with(error.to_string()))?;
    finding.trial.outcome.output = gate.services.recorder.redact(&finding.trial.outcome.output);
    finding.inputs.retain(|_, row| gate.services.recorder.redact(row) == *row);
    finding.sightings.retain_mut(|seen| {
        seen.whole = gate.services.recorder.redact(&seen.whole);
        gate.services.recorder.redact(&seen.text) == seen.text
    });
    Ok(finding)
}

pub async fn run(call: &RunningCall, command: &str) -> Result<Finished, ToolError> {
    let (gate, recorder) = (&call.gate, &call.gate.services.recorder);
    let seconds = gate.services.settings.saved.test_timeout.get();
    let timeout = Duration::from_secs(seconds);
    let launcher = TestRun { call, command, timeout, bytes: OUTPUT_BYTES };
    let Judged { verdict, trial } = match gate.test_judge().run(command, &launcher).await {
        Ok(judged) => judged,
        Err(error) if gate.turn.cancel.is_cancelled() => {
            return Err(Failure::Cancelled.with(error.to_string()));
        }
        Err(error) => return Err(Failure::Io.with(error.to_string())),
    };
    let mut finished = describe_outcome(trial.outcome);
    let (passed, exit_code, reason) = (verdict.passed(), finished.exit_code, &verdict.reason);
    if passed {
        finished.text =
            format!("{}\n[`{command}` passed]", finished.output.trim_end()).trim_start().into();
    } else if exit_code == Some(0) || verdict.status == VerdictStatus::TestsChanged {
        finished.text = format!("{}\n[No pass: {reason}.]", finished.text.trim_end());
    } else if finished.failure == Some(Failure::Timeout) {
        let advice = "If the tests are only slow, the user can raise test_timeout in the config";
        finished.text += &format!("\n[timed out after {seconds} s. {advice}]");
    }
    finished.failure = finished.failure.or((!passed).then_some(Failure::CommandFailed));
    let output = recorder.redact(&finished.output);
    recorder.record(Entry::TestRun {
        command: command.into(),
        passed,
        exit_code,
        output: Excerpt::of(&output),
    })?;
    gate.turn.ledger.held().tests_ran(command, exit_code, &output, verdict);
    Ok(finished)
}
