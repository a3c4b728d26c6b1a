//! A subagent is the turn loop on a conversation of its own. Its gate is a copy of its parent's, so
//! the two share their rights, limits, cancellation, checkpoint and log.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::sync::Semaphore;

use super::conversation::Conversation;
use super::gate::Gate;
use super::instructions::Instructions;
use super::turn::Turn;
use super::{EngineError, blocking, prompt};
use crate::protocol::StopReason;
use crate::session::Journal;
use crate::tools::{Assignment, Failure, SELF_VERIFY, ToolError};

const AT_ONCE: u32 = 4;
const DEFAULT_STEPS: u32 = 50;

/// They would start more subagents, or replace the parent's plan.
const WITHHELD: [&str; 3] = ["spawn_subagent", "spawn_multi_agents", "update_plan"];
/// Policy would let these through. Tests that fail for want of write access would fail the turn.
const WITHHELD_FROM_READERS: [&str; 2] = [SELF_VERIFY, "job_stop"];
/// Policy refuses these, so there is no use in offering them.
const WRITING: [&str; 7] = [
    "write_file",
    "str_replace",
    "apply_diff",
    "delete_file",
    "rename_file",
    "git_stage",
    "git_commit",
];

/// The subagents of one turn.
pub struct Crew {
    started: AtomicU32,
    seats: Semaphore,
}

impl Default for Crew {
    fn default() -> Self {
        Self { started: AtomicU32::new(0), seats: Semaphore::new(AT_ONCE as usize) }
    }
}

pub struct Subagent {
    pub parent_call: String,
    pub number: u32,
    pub max_steps: u32,
    may_write: bool,
}

impl Subagent {
    pub fn only_reads(&self) -> bool {
        !self.may_write
    }

    pub fn withholds(&self, tool: &str) -> bool {
        WITHHELD.contains(&tool) || (self.only_reads() && WITHHELD_FROM_READERS.contains(&tool))
    }

    pub fn is_offered(&self, tool: &str) -> bool {
        !(self.withholds(tool) || (self.only_reads() && WRITING.contains(&tool)))
    }

    /// The reason for one of its questions, as the user sees it.
    pub fn mark(&self, reason: &str) -> String {
        format!("Subagent {} asks. {reason}", self.number)
    }

    /// Some servers number their calls from 0 in each conversation.
    pub fn qualify(&self, call_id: &str) -> String {
        format!("{}/{}/{call_id}", self.parent_call, self.number)
    }
}

pub async fn run(parent: &Gate, call_id: &str, task: &Assignment) -> Result<String, ToolError> {
    let stopped = || Failure::Cancelled.with("The subagent was stopped with the turn.");
    let subagent = Arc::new(Subagent {
        parent_call: call_id.into(),
        number: parent.crew.started.fetch_add(1, Ordering::Relaxed) + 1,
        max_steps: task.max_iterations.filter(|steps| *steps > 0).unwrap_or(DEFAULT_STEPS),
        may_write: task.write,
    });
    // One that writes works alone, or the others would read files that are half changed.
    let seats = parent.crew.seats.acquire_many(if task.write { AT_ONCE } else { 1 });
    let _seats = parent.cancel.guard(seats).await.ok_or_else(stopped)?;

    let services = parent.services.clone();
    let (workspace, instructions) = blocking(move || {
        let unusable = |error| EngineError(format!("cannot open the project: {error}"));
        let workspace = services.workspace.fork().map_err(unusable)?;
        let instructions = Instructions::read(&services.settings.data, &workspace);
        Ok::<_, EngineError>((Arc::new(workspace), instructions))
    })
    .await?;
    let journal = Journal::unsaved(&parent.services.settings.data, workspace.root());
    let mut conversation = Conversation::new(
        journal,
        Vec::new(),
        0,
        instructions,
        parent.services.recorder.events.clone(),
    )
    .of(subagent.clone());
    let gate =
        Gate { workspace, subagent: Some(subagent), reached: Arc::default(), ..parent.clone() };

    let may_write = gate.services.policy.read_only(gate.levels().mode).is_none();
    let brief = if may_write { prompt::SUBAGENT } else { prompt::READING_SUBAGENT };
    let outcome = Turn::assist(&gate, &mut conversation, prompt::assignment(brief, task)).await;
    outcome.map_err(|stop| match stop.reason {
        StopReason::Cancelled => stopped(),
        _ => {
            let changes = if task.write { " What it changed stays changed." } else { "" };
            Failure::Unfinished
                .with(format!("The subagent gave no answer: {}.{changes}", stop.message))
        }
    })
}
