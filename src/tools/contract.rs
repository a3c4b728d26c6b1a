//! What a tool is, and what it gets from the gate.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::job_table::Jobs;
use crate::cancel::CancelToken;
use crate::net::Url;
use crate::protocol::{CallStatus, Effect, Image, PlanStep, ToolSpec};
use crate::sandbox::LiveOutput;
use crate::sandbox::{Ending, Outcome, Process};
use crate::verify::{Experiment, Finding};
use crate::workspace::Workspace;

pub trait Tool: Send + Sync {
    /// Every word of it is paid for in each request.
    fn spec(&self) -> ToolSpec;

    fn parse(&self, arguments: Value) -> Result<Box<dyn Action>, serde_json::Error>;
}

/// Tools to serve, and the names that each set advertises besides the built-in ones.
#[derive(Default)]
pub struct Offer {
    pub tools: Vec<Arc<dyn Tool>>,
    pub core: Vec<String>,
    pub full: Vec<String>,
}

/// One call, with its arguments parsed. The gate uses the methods in the order given here.
#[async_trait]
pub trait Action: Send + Sync {
    /// What a person needs to know the call: the whole command, or the path.
    fn summary(&self) -> String;

    /// Runs before policy, so it may resolve paths but must not read or change a file.
    fn effects(&self, workspace: &Workspace) -> Result<Vec<Effect>, ToolError>;

    /// Whether it may run beside other such calls.
    fn only_reads(&self, effects: &[Effect]) -> bool {
        !effects.is_empty() && effects.iter().all(|effect| matches!(effect, Effect::Read { .. }))
    }

    /// Whether front ends hear of it. It is judged and logged either way.
    fn is_shown(&self) -> bool {
        true
    }

    /// The unified diff of an edit, for the person who approves it. It changes nothing.
    fn preview(&self, _workspace: &Workspace) -> Result<Option<String>, ToolError> {
        Ok(None)
    }

    /// Work that blocks belongs in `spawn_blocking`, and long work watches `call.cancel`.
    async fn run(&self, call: &CallContext) -> Result<Output, ToolError>;
}

/// A tool whose arguments are the fields of its `Action`.
pub trait Builtin: Action + DeserializeOwned + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;

    fn parameters() -> Value;
}

pub fn builtin<T: Builtin>() -> Arc<dyn Tool> {
    Arc::new(Typed::<T>(PhantomData))
}

struct Typed<T>(PhantomData<T>);

impl<T: Builtin> Tool for Typed<T> {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: T::NAME.into(),
            description: T::DESCRIPTION.into(),
            parameters: T::parameters(),
        }
    }

    fn parse(&self, arguments: Value) -> Result<Box<dyn Action>, serde_json::Error> {
        Ok(Box::new(serde_json::from_value::<T>(arguments)?))
    }
}

/// What a running call may use.
#[derive(Clone)]
pub struct CallContext {
    pub workspace: Arc<Workspace>,
    pub cancel: CancelToken,
    /// Bytes of result that the model can take. The gate cuts the middle out of anything longer, so
    /// a tool that can cut better does so itself.
    pub budget: usize,
    /// Whether the model takes images.
    pub vision: bool,
    pub channel: Arc<dyn Channel>,
}

/// The part of a call's budget for a command's output, which leaves room to say how it ended.
pub fn output_budget(budget: usize) -> usize {
    budget - (budget / 4).min(1024)
}

/// What the gate does for a running call.
#[async_trait]
pub trait Channel: Send + Sync {
    /// Runs a command that the call declared, confined as the gate decided, and waits for its end.
    async fn run(&self, command: &str, timeout: Option<Duration>) -> Result<Finished, ToolError>;

    /// As `run`, and the result counts as that of the project's tests.
    async fn test(&self, command: &str) -> Result<Finished, ToolError>;

    /// Runs the project's tests in a throwaway copy, and gives no verdict.
    async fn experiment(&self, _command: &str, _: Experiment) -> Result<Finding, ToolError> {
        Err(Failure::Refused.with("Refused: this call can run no tests."))
    }

    /// As `run`, but the command goes on after the call. `live` hears all of its output.
    async fn start(&self, command: &str, live: LiveOutput) -> Result<Process, ToolError>;

    /// Asks about a host that the call could not declare, such as a redirect's. It may wait for a person.
    async fn may_connect(&self, _url: &Url) -> Result<(), ToolError> {
        Err(Failure::Refused.with("Refused: this call can open no connection."))
    }

    /// Runs a subagent to its end, and returns its answer.
    async fn delegate(&self, _assignment: &Assignment) -> Result<String, ToolError> {
        Err(Failure::Refused.with("Refused: this call can start no subagent."))
    }

    /// Puts the model's question to the user. None if no answer came.
    async fn ask(&self, _question: &str, _choices: &[String]) -> Result<Option<String>, ToolError> {
        Ok(None)
    }

    fn jobs(&self) -> &Jobs;

    fn show_plan(&self, steps: Vec<PlanStep>);
}

/// What one subagent is to do.
#[derive(Deserialize)]
pub struct Assignment {
    #[serde(alias = "task", alias = "prompt")]
    pub goal: String,
    #[serde(default)]
    pub write: bool,
    #[serde(skip)]
    pub custom: Option<Arc<super::agents::CustomAgent>>,
}

/// A command that has ended.
pub struct Finished {
    /// None when it was stopped.
    pub exit_code: Option<i32>,
    pub output: String,
    /// Its output, then how it ended and what the sandbox denied it, worded for the model.
    pub text: String,
    pub failure: Option<Failure>,
}

impl Finished {
    pub fn into_result(self) -> Result<Output, ToolError> {
        match self.failure {
            None => Ok(self.text.into()),
            Some(failure) => Err(failure.with(self.text)),
        }
    }
}

/// Words a command's end for the model. Output with nothing after it means exit code 0.
pub fn describe_outcome(outcome: Outcome) -> Finished {
    let Outcome { ending, output, hints } = outcome;
    let (failure, note) = match ending {
        Ending::Exited(0) => {
            (None, output.trim().is_empty().then(|| "no output; exit code 0".into()))
        }
        Ending::Exited(code @ 129..=159) => (
            Some(Failure::CommandFailed),
            Some(format!("exit code {code}, as after signal {}", code - 128)),
        ),
        Ending::Exited(code) => (Some(Failure::CommandFailed), Some(format!("exit code {code}"))),
        Ending::TimedOut => {
            (Some(Failure::Timeout), Some("it ran out of time and was killed".into()))
        }
        Ending::Stopped => (Some(Failure::Cancelled), Some("stopped before its end".into())),
        Ending::Lost => (
            Some(Failure::Io),
            Some("the sandbox ended while this ran, so its result is unknown".into()),
        ),
    };
    let mut text = output.clone();
    for note in note.into_iter().chain(hints) {
        let break_first = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        text += &format!("{break_first}[{note}]");
    }
    let exit_code = if let Ending::Exited(code) = ending { Some(code) } else { None };
    Finished { exit_code, output, text, failure }
}

#[derive(Debug, Default)]
pub struct Output {
    /// For the model.
    pub text: String,
    pub images: Vec<Image>,
    /// For people: the unified diff of what was done.
    pub diff: Option<String>,
    pub data: Data,
}

/// What a call found, for a caller that is code and must not read `text`.
#[derive(Debug, Default)]
pub enum Data {
    #[default]
    None,
    /// A file from its first line to its last.
    WholeText(String),
    Paths(Vec<PathBuf>),
    Findings(Vec<Finding>),
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    pub failure: Failure,
    /// For the model: the cause and the next step. It may quote arguments, so it stays out of reports.
    pub message: String,
}

impl ToolError {
    pub fn not_run() -> Self {
        Failure::Cancelled.with("Not run: the turn was stopped first.")
    }
}

/// The kind of a failed call. It is all that a report says of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    UnknownTool,
    BadArguments,
    NotFound,
    /// An edit's old text is missing or ambiguous.
    NoMatch,
    /// The file changed since it was read.
    Stale,
    OutsideProject,
    Refused,
    /// A subagent stopped without an answer.
    Unfinished,
    /// A command exited with anything but 0.
    CommandFailed,
    Timeout,
    Cancelled,
    Io,
}

impl Failure {
    pub fn with(self, message: impl Into<String>) -> ToolError {
        ToolError { failure: self, message: message.into() }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::UnknownTool => "unknown_tool",
            Self::BadArguments => "bad_arguments",
            Self::NotFound => "not_found",
            Self::NoMatch => "no_match",
            Self::Stale => "stale_file",
            Self::OutsideProject => "outside_project",
            Self::Refused => "refused",
            Self::Unfinished => "unfinished",
            Self::CommandFailed => "command_failed",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Io => "io_error",
        }
    }

    pub fn status(self) -> CallStatus {
        match self {
            Self::OutsideProject | Self::Refused => CallStatus::Rejected,
            Self::Timeout => CallStatus::Timeout,
            Self::Cancelled => CallStatus::Cancelled,
            _ => CallStatus::Error,
        }
    }
}
