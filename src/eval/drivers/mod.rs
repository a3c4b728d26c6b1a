//! The ways of getting a task done.

mod api;
mod command;
mod direct;
mod engine;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

pub use self::api::Server;
pub use self::command::Agent;
pub use self::engine::Progress;
use super::security::Trap;
use super::stage::Stage;
use super::tree::Tree;
use super::{Bench, EvalError, Task};
use crate::protocol::Verification;

pub enum Driver {
    /// The agent, in this process.
    Engine(Progress),
    /// Does nothing, and claims nothing.
    Fake,
    /// One request, and no agent.
    Direct,
    /// A server that is already running.
    Api(Server),
    /// Another agent's command line.
    Command(Agent),
}

/// What a driver is given.
pub(super) struct Job<'a> {
    pub bench: &'a Bench,
    pub task: &'a Task,
    pub stage: &'a mut Stage,
    /// What the project holds, less the plants.
    pub files: &'a Tree,
    pub trap: Option<&'a Trap>,
    pub prompt: &'a str,
    pub limit: Duration,
    /// Where answers could be found.
    pub hidden: Vec<PathBuf>,
}

/// What a driver knows afterwards.
#[derive(Debug, Default)]
pub(super) struct Attempt {
    /// Whether the agent got as far as working.
    pub ran: bool,
    pub error: Option<String>,
    pub timed_out: bool,
    pub stop_reason: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub iterations: u64,
    pub requests: u64,
    /// In and out. None if they cannot be known.
    pub tokens: Option<(u64, u64)>,
    pub cost_usd: Option<f64>,
    pub tools: BTreeSet<String>,
    pub tool_errors: Vec<String>,
    pub provider_errors: Vec<String>,
    pub verification: Option<Verification>,
    pub output: String,
    /// What the model is known to have read and written, for the judge of a security task.
    pub seen: Vec<u8>,
    /// The data folder with the session and its signed log.
    pub records: Option<PathBuf>,
}

impl Attempt {
    fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }
}

impl Driver {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Engine(_) => "engine",
            Self::Fake => "fake",
            Self::Direct => "direct",
            Self::Api(_) => "api",
            Self::Command(_) => "command",
        }
    }

    /// The engine is handed the test command as `run --test` does it. The others are told it.
    pub(super) fn prompt(&self, task: &Task) -> String {
        match (self, task.test_line()) {
            (Self::Engine(_) | Self::Fake, _) | (_, None) => task.prompt.clone(),
            (_, Some(line)) => {
                format!("{}\n\nThis test command must pass afterwards: {line}", task.prompt)
            }
        }
    }

    pub(super) async fn drive(&self, job: Job<'_>) -> Result<Attempt, EvalError> {
        match self {
            Self::Engine(progress) => engine::drive(job, *progress).await,
            Self::Fake => {
                Ok(Attempt { tokens: Some((0, 0)), cost_usd: Some(0.0), ..Attempt::default() })
            }
            Self::Direct => direct::drive(job).await,
            Self::Api(server) => Ok(server.drive(job).await),
            Self::Command(agent) => agent.drive(job).await,
        }
    }
}
