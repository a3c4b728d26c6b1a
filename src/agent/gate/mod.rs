//! The one path that every tool call takes:
//!
//! ```text
//! parse -> policy -> Guardian -> approval -> checkpoint -> audit (intent)
//!   -> run, confined -> record what changed -> audit (result) -> bounded result
//! ```
//!
//! Any error on the way to `run` is a refusal.

mod consent;
mod line;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

use self::consent::Consent;
use self::line::Line;
use super::ledger::Ledger;
use super::services::Services;
use super::{EngineError, Held, OWN_CALL_PREFIX, blocking};
use crate::audit::{Confined, Entry, Excerpt, Hashed};
use crate::cancel::CancelToken;
use crate::checkpoint::{self, Scope};
use crate::policy::Grants;
use crate::protocol::{CallStatus, CommandSource, Effect, Event, FileChange, ToolCall, ToolResult};
use crate::text::{clip, head_and_tail};
use crate::tolerance::{self, BadCall};
use crate::tools::{Action, Call, Failure, Output, ToolError};

/// What a name that is no tool's is called in reports, as a model may put anything there.
const UNKNOWN_TOOL: &str = "unknown";

/// The gate of one turn.
#[derive(Clone)]
pub struct Gate {
    pub services: Arc<Services>,
    pub checkpoint: Arc<checkpoint::Turn>,
    pub ledger: Arc<Mutex<Ledger>>,
    /// The user's words, against which Guardian weighs a call.
    pub request: Arc<str>,
    pub cancel: CancelToken,
}

/// A call whose arguments have been read.
pub struct Parsed {
    id: String,
    tool: String,
    arguments: Value,
    work: Result<Work, ToolError>,
}

struct Work {
    action: Box<dyn Action>,
    effects: Vec<Effect>,
}

impl Parsed {
    /// Whether it may run beside other such calls.
    pub fn only_reads(&self) -> bool {
        self.work.as_ref().is_ok_and(|work| {
            !work.effects.is_empty()
                && work.effects.iter().all(|effect| matches!(effect, Effect::Read { .. }))
        })
    }

    /// The user typed its command, which then needs no approval.
    pub fn typed_by_user(mut self) -> Self {
        for effect in self.work.iter_mut().flat_map(|work| &mut work.effects) {
            if let Effect::Run { source, .. } = effect {
                *source = CommandSource::User;
            }
        }
        self
    }

    /// The call goes through the gate to be logged and answered, but will not run.
    pub fn failed(self, error: ToolError) -> Self {
        Self { work: Err(error), ..self }
    }
}

/// What the model can take of a result.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub bytes: usize,
    pub vision: bool,
}

/// Why a call has no output.
enum Halt {
    Tool(ToolError),
    /// The log or the checkpoint failed, so no later call could run either.
    Engine(EngineError),
}

impl From<ToolError> for Halt {
    fn from(error: ToolError) -> Self {
        Self::Tool(error)
    }
}

impl From<EngineError> for Halt {
    fn from(error: EngineError) -> Self {
        Self::Engine(error)
    }
}

fn not_run() -> ToolError {
    Failure::Cancelled.with("Not run: the turn was stopped first.")
}

impl Gate {
    pub fn parse(&self, call: &ToolCall) -> Parsed {
        let (id, toolbox) = (call.id.clone(), &self.services.toolbox);
        let (failure, message) = match tolerance::repair(call, toolbox.served()) {
            Ok(repaired) => {
                let work = self.work(&repaired.name, repaired.arguments.clone());
                return Parsed { id, tool: repaired.name, arguments: repaired.arguments, work };
            }
            Err(BadCall::UnknownTool(message)) => (Failure::UnknownTool, message),
            Err(BadCall::BadArguments(message)) => (Failure::BadArguments, message),
        };
        let tool = clip(&call.name, 64).into_owned();
        Parsed {
            id,
            tool,
            arguments: call.arguments.as_str().into(),
            work: Err(failure.with(message)),
        }
    }

    /// A call that the engine makes by itself. `number` counts those of the turn.
    pub fn parse_own(&self, number: u32, tool: &str, arguments: &Value) -> Parsed {
        let id = format!("{OWN_CALL_PREFIX}{}-{number}", self.ledger.held().turn);
        self.parse(&ToolCall { id, name: tool.into(), arguments: arguments.to_string() })
    }

    fn work(&self, tool: &str, arguments: Value) -> Result<Work, ToolError> {
        let (tool, spec) = self
            .services
            .toolbox
            .get(tool)
            .ok_or_else(|| Failure::UnknownTool.with("There is no such tool."))?;
        let wrong = |error| {
            Failure::BadArguments
                .with(format!("Bad arguments: {error}. {}", tolerance::right_form(spec)))
        };
        let action = tool.parse(arguments).map_err(wrong)?;
        Ok(Work { effects: action.effects(&self.services.workspace)?, action })
    }

    /// Every call gets a result. With an error beside it, the turn cannot go on.
    pub async fn pass(
        &self,
        call: Parsed,
        allowance: Allowance,
    ) -> (ToolResult, Result<(), EngineError>) {
        let Parsed { id, tool, arguments, work } = call;
        let recorder = &self.services.recorder;
        let summary =
            work.as_ref().map_or_else(|_| arguments.to_string(), |work| work.action.summary());
        let mut facts = Facts {
            id,
            tool: recorder.redact(&tool),
            arguments,
            began: None,
            secret: work.as_ref().is_ok_and(|work| self.touches_secret(work)),
            note: String::new(),
        };
        recorder.events.emit(Event::ToolStarted {
            call_id: facts.id.clone(),
            tool: facts.tool.clone(),
            summary: recorder.redact(&summary),
            arguments: recorder.redact_all(facts.arguments.clone()),
        });

        // Lets the other calls of a batch start before this one can finish.
        tokio::task::yield_now().await;

        let (mut output, failure, mut health) =
            match self.attempt(&mut facts, work, allowance).await {
                Ok(output) => (output, None, Ok(())),
                Err(Halt::Tool(error)) => (error.message.into(), Some(error.failure), Ok(())),
                Err(Halt::Engine(error)) if facts.began.is_some() => {
                    (format!("It ran, but: {error}").into(), Some(Failure::Io), Err(error))
                }
                Err(Halt::Engine(error)) => {
                    (format!("Not run: {error}").into(), Some(Failure::Refused), Err(error))
                }
            };
        let logged_arguments = facts.began.is_none().then(|| self.logged_arguments(&facts));
        let Facts { id, tool, began, note, secret, .. } = facts;
        let status = failure.map_or(CallStatus::Ok, Failure::status);
        let text =
            head_and_tail(&recorder.redact(&(note + &output.text)), allowance.bytes).into_owned();
        let duration_ms = began.map_or(0.0, |began| began.elapsed().as_micros() as f64 / 1000.0);

        let (call_id, name) = (id.clone(), tool.clone());
        health = health.and(recorder.record(match logged_arguments {
            None => Entry::ToolResult {
                call_id,
                tool: name,
                status,
                duration_ms: duration_ms as u64,
                output: if secret { Excerpt::withheld(&text) } else { Excerpt::of(&text) },
            },
            Some(arguments) => {
                Entry::Refusal { call_id, tool: name, arguments, reason: text.clone() }
            }
        }));
        let reported =
            if self.services.toolbox.get(&tool).is_some() { &tool } else { UNKNOWN_TOOL };
        self.ledger.held().call_finished(reported, failure, duration_ms);
        let diff = output.diff.take().map(|diff| recorder.redact(&diff));
        recorder.events.emit(Event::ToolFinished {
            call_id: id.clone(),
            tool: tool.clone(),
            status,
            result: text.clone(),
            diff,
            duration_ms,
        });
        (ToolResult { call_id: id, name: tool, status, text, images: output.images }, health)
    }

    async fn attempt(
        &self,
        facts: &mut Facts,
        work: Result<Work, ToolError>,
        allowance: Allowance,
    ) -> Result<Output, Halt> {
        let (work, grants) = Consent { gate: self, facts }.obtain(work?).await?;
        facts.secret |= !grants.reveal.is_empty() || self.touches_secret(&work);
        let recorder = &self.services.recorder;

        let beside_a_job = self.services.jobs.any_running();
        let step = match scope(&work.effects, &grants) {
            Some(scope) => {
                let (checkpoint, cancel) = (self.checkpoint.clone(), self.cancel.clone());
                let taken =
                    blocking(move || Ok::<_, EngineError>(checkpoint.before(scope, &cancel)?))
                        .await;
                if self.cancel.is_cancelled() && taken.is_err() {
                    return Err(not_run().into());
                }
                let mut step = taken?;
                self.changed(None, std::mem::take(&mut step.earlier))?;
                Some(step)
            }
            None => None,
        };
        let confined = if work.effects.iter().any(|effect| matches!(effect, Effect::Mcp { .. })) {
            Confined::Nothing
        } else {
            Confined::of(&work.effects, self.ledger.held().sandbox)
        };
        recorder.record(Entry::ToolIntent {
            call_id: facts.id.clone(),
            tool: facts.tool.clone(),
            arguments: self.logged_arguments(facts),
            effects: recorder.redact_all(work.effects.clone()),
            confined,
        })?;

        facts.began = Some(Instant::now());
        let line = Arc::new(Line::new(self.clone(), facts, work.effects, grants, allowance.bytes));
        let workspace = self.services.workspace.clone();
        let call = Call {
            workspace,
            cancel: self.cancel.clone(),
            budget: allowance.bytes,
            vision: allowance.vision,
            channel: line.clone(),
        };
        let output =
            if self.cancel.is_cancelled() { Err(not_run()) } else { work.action.run(&call).await };

        // The step of a job that is still running stays open to the end of the turn.
        if let Some(step) =
            step.filter(|_| !(line.started_job() && self.services.jobs.any_running()))
        {
            let checkpoint = self.checkpoint.clone();
            let changes = blocking(move || Ok::<_, EngineError>(checkpoint.after(step)?)).await?;
            if beside_a_job && !changes.is_empty() {
                self.ledger.held().tests_overlapped();
            }
            self.changed(Some(&facts.id), changes)?;
        }
        Ok(output?)
    }

    fn touches_secret(&self, work: &Work) -> bool {
        work.effects.iter().any(|effect| match effect {
            Effect::Read { path }
            | Effect::Create { path }
            | Effect::Write { path }
            | Effect::Delete { path } => self.services.workspace.is_hidden(path),
            Effect::Run { .. }
            | Effect::Connect { .. }
            | Effect::Search { .. }
            | Effect::Mcp { .. } => false,
        })
    }

    fn logged_arguments(&self, facts: &Facts) -> Value {
        if facts.secret {
            return serde_json::json!({ "withheld": Hashed::of(facts.arguments.to_string()) });
        }
        self.services.recorder.redact_all(facts.arguments.clone())
    }

    /// Without a call, the changes are those of background jobs.
    pub fn changed(
        &self,
        call_id: Option<&str>,
        changes: Vec<FileChange>,
    ) -> Result<(), EngineError> {
        let recorder = &self.services.recorder;
        self.checkpoint.take_notices().into_iter().for_each(|notice| recorder.events.warn(notice));
        if changes.is_empty() {
            return Ok(());
        }
        self.ledger.held().files_changed();
        let call_id = call_id.map(str::to_owned);
        recorder
            .events
            .emit(Event::FilesChanged { call_id: call_id.clone(), changes: changes.clone() });
        recorder.record(Entry::FilesChanged { call_id, changes })
    }
}

/// What the log and the front end are told of a call.
struct Facts {
    id: String,
    tool: String,
    arguments: Value,
    /// Set once its intent is in the log.
    began: Option<Instant>,
    /// Whether it reads or writes a secret file, whose content must stay out of the log.
    secret: bool,
    /// Goes before its result.
    note: String,
}

/// What the call may change.
fn scope(effects: &[Effect], grants: &Grants) -> Option<Scope> {
    let mut paths = Vec::new();
    for effect in effects {
        match effect {
            Effect::Run { .. } if !grants.read_only => return Some(Scope::Project),
            Effect::Create { path } | Effect::Write { path } | Effect::Delete { path } => {
                paths.push(path.clone())
            }
            Effect::Mcp { trusted: true, read_only: true, .. } => {}
            Effect::Mcp { .. } => return Some(Scope::Project),
            Effect::Run { .. }
            | Effect::Read { .. }
            | Effect::Connect { .. }
            | Effect::Search { .. } => {}
        }
    }
    (!paths.is_empty()).then_some(Scope::Paths(paths))
}
