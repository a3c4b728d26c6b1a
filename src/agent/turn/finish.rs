//! What stands between the model's answer and the end of its turn: the tests, then the hooks.

use super::{Next, Turn};
use crate::agent::ledger::{Stop, Tests};
use crate::agent::{Held, prompt};
use crate::config::HookEvent;
use crate::protocol::{CallStatus, StopReason};
use crate::text::head_and_tail;
use crate::tools::SELF_VERIFY;

impl Turn<'_> {
    /// The model says that it has finished.
    pub(super) async fn conclude(&mut self) -> Result<Next, Stop> {
        self.continuations = 0;
        if self.gate.subagent.is_some() {
            return Ok(Next::Finish);
        }
        let waiting = || self.gate.services.controls.interjections.pending_count() > 0;
        if waiting() {
            return Ok(Next::Step);
        }
        let outdated = || self.gate.ledger.held().tests == Tests::Outdated;
        if self.test.is_some() || outdated() {
            let mut failure = self.run_tests().await?;
            // A background job changed files under them.
            if outdated() && failure.is_none() {
                failure = self.run_tests().await?;
            }
            if let Some((output, command)) = failure.zip(self.test.as_ref())
                && self.test_retries > 0
                && !self.is_read_only()
            {
                self.test_retries -= 1;
                self.conversation.note(prompt::tests_failed(command, &output))?;
                return Ok(Next::Step);
            }
        }
        Ok(if waiting() { Next::Step } else { Next::Finish })
    }

    /// The work is done, unless a hook objects.
    pub(super) async fn hand_in(&mut self, retries: &mut u32) -> Result<Next, Stop> {
        let gate = self.gate;
        if !gate.has_hooks(HookEvent::TurnEnd) {
            return Ok(Next::Finish);
        }
        let findings = gate.at_turn_end().await?;
        if gate.cancel.is_cancelled() {
            return Err(Stop::cancelled());
        }
        let text = head_and_tail(&findings.text, self.allowance(1).bytes).into_owned();
        if findings.objects && *retries > 0 && !self.is_read_only() {
            *retries -= 1;
            self.conversation.note(prompt::hooks_object(&text))?;
            return Ok(Next::Step);
        }
        if findings.objects {
            gate.services.recorder.events.warn("the turn ends although a hook objects");
        }
        if !text.is_empty() {
            self.conversation.note(text.trim_start())?;
        }
        // A formatter may have changed what was tested.
        let outdated = gate.ledger.held().tests == Tests::Outdated;
        if outdated { self.conclude().await } else { Ok(Next::Finish) }
    }

    /// Returns the output of the tests if they did not pass.
    pub async fn run_tests(&mut self) -> Result<Option<String>, Stop> {
        let before = self.gate.ledger.held().test_runs;
        let allowance = self.allowance(1);
        let result = self.own_call(SELF_VERIFY, serde_json::json!({}), allowance).await?.result;
        match result.status {
            CallStatus::Ok => Ok(None),
            CallStatus::Cancelled => Err(Stop::cancelled()),
            _ if self.test.is_some() && self.gate.ledger.held().test_runs == before => {
                Err(Stop::new(StopReason::TestsFailed, "the test command could not be run"))
            }
            _ => Ok(Some(result.text)),
        }
    }
}
