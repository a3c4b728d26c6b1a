//! The one path that every tool call takes:
//!
//! ```text
//! parse -> policy -> hooks -> Guardian -> approval -> checkpoint -> audit (intent)
//!   -> run, confined -> record what changed -> hooks -> audit (result) -> bounded result
//! ```
//!
//! Any error on the way to `run` is a refusal.

mod consent;
mod hooks;
mod hosts;
mod losses;
mod perform;
mod running;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::questions::Questions;
use super::services::Services;
use super::subagent::Subagent;
use super::turn_state::TurnState;
use super::verification::TestJudge;
use super::{EngineError, Held, Levels, OWN_CALL_PREFIX, blocking};
use crate::protocol::{
    CallStatus, CommandSource, Effect, Event, FileChange, Mode, ToolCall, ToolResult, ToolSpec,
};
use crate::text::{clip, head_and_tail};
use crate::tolerance::{self, BadCall};
use crate::tools::{
    Action, Assignment, CallContext, Callers, Data, Failure, Output, Tool, ToolError,
};
use crate::workspace::Workspace;

/// What a name that is no tool's is called in reports, as a model may put anything there.
const UNKNOWN_TOOL: &str = "unknown";

const ONLY_READS: &str = "You may only read. Describe the change in your answer.";

const MADE_FOLLOWED: usize = 1000;

/// Runs a subagent to its end. The loop that does so lies above the gate, which is handed this.
pub type Delegate =
    for<'a> fn(&'a Gate, &'a str, &'a Assignment) -> BoxFuture<'a, Result<String, ToolError>>;

/// Judges and runs the calls of one agent: the session's own, or a subagent.
#[derive(Clone)]
pub struct Gate {
    pub services: Arc<Services>,
    pub turn: Arc<TurnState>,
    pub subagent: Option<Arc<Subagent>>,
    /// It knows which files this agent has read.
    pub workspace: Arc<Workspace>,
    reached: Arc<Mutex<BTreeSet<PathBuf>>>,
    delegate: Delegate,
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
        self.work.as_ref().is_ok_and(|work| work.action.only_reads(&work.effects))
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

/// What came of a call.
pub struct Passed {
    /// What the model is told: the output, with the words of hooks around it.
    pub result: ToolResult,
    pub data: Data,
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

/// Neither hooks nor Guardian watch a command that the user typed, as with `--test`.
fn is_users_own(effects: &[Effect]) -> bool {
    effects.iter().any(|effect| matches!(effect, Effect::Run { source: CommandSource::User, .. }))
}

impl Gate {
    pub fn new(services: Arc<Services>, turn: Arc<TurnState>, delegate: Delegate) -> Self {
        #[cfg(unix)]
        services.policy.secrets().expect_loose_files(crate::sandbox::plan::loose_files);
        let workspace = services.project.workspace.clone();
        Self { services, turn, subagent: None, workspace, reached: Arc::default(), delegate }
    }

    pub fn for_subagent(&self, subagent: Arc<Subagent>, workspace: Arc<Workspace>) -> Self {
        Self { subagent: Some(subagent), workspace, reached: Arc::default(), ..self.clone() }
    }

    /// The paths that calls have read or changed since this was last asked.
    pub fn take_reached(&self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut *self.reached.held())
    }

    pub fn test_judge(&self) -> TestJudge {
        TestJudge::new(self.services.clone(), self.turn.clone())
    }

    fn questions(&self, call_id: &str, tool: &str) -> Questions {
        let subagent = self.subagent.as_ref().map(|it| it.number);
        Questions::new(&self.services, &self.turn, subagent, call_id, tool)
    }

    /// The session's as they are now, so a subagent never has more rights than its parent.
    pub fn levels(&self) -> Levels {
        let levels = *self.services.controls.levels.held();
        if self.only_reads() { Levels { mode: Mode::Plan, ..levels } } else { levels }
    }

    fn only_reads(&self) -> bool {
        self.subagent.as_ref().is_some_and(|subagent| subagent.only_reads())
    }

    fn tool(&self, name: &str) -> Result<(&dyn Tool, &ToolSpec), ToolError> {
        let is_among = |callers| self.subagent.as_ref().is_none_or(|it| it.is_among(callers));
        let is_given = |spec| self.subagent.as_ref().is_none_or(|it| it.has(spec));
        match self.services.tools.toolbox.get(name).filter(|(_, spec, _)| is_given(*spec)) {
            Some((tool, spec, callers)) if is_among(callers) => Ok((tool, spec)),
            Some((.., Callers::Writers)) => {
                Err(Failure::Refused.with(format!("Refused. {ONLY_READS}")))
            }
            _ => Err(Failure::UnknownTool.with("You have no such tool. Do without it.")),
        }
    }

    pub fn parse(&self, call: &ToolCall) -> Parsed {
        let (id, toolbox) = (call.id.clone(), &self.services.tools.toolbox);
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
        let id = format!("{OWN_CALL_PREFIX}{}-{number}", self.turn.number);
        self.parse(&ToolCall { id, name: tool.into(), arguments: arguments.to_string() })
    }

    /// The turn's one call, of something that is no tool.
    pub fn own_action(&self, name: &str, action: Box<dyn Action>) -> Parsed {
        let arguments = serde_json::json!({ "target": action.summary() });
        self.own_work(1, name, arguments, action)
    }

    /// `number` counts the engine's own calls of the turn, and `arguments` are for the log.
    pub fn own_work(
        &self,
        number: u32,
        name: &str,
        arguments: Value,
        action: Box<dyn Action>,
    ) -> Parsed {
        let work = action.effects(&self.workspace).map(|effects| Work { effects, action });
        let id = format!("{OWN_CALL_PREFIX}{}-{number}", self.turn.number);
        Parsed { id, tool: name.into(), arguments, work }
    }

    fn work(&self, tool: &str, arguments: Value) -> Result<Work, ToolError> {
        let (tool, spec) = self.tool(tool)?;
        let wrong = |error| {
            Failure::BadArguments
                .with(format!("Bad arguments: {error}. {}", tolerance::right_form(spec)))
        };
        let action = tool.parse(arguments).map_err(wrong)?;
        Ok(Work { effects: action.effects(&self.workspace)?, action })
    }

    /// Every call gets a result. With an error beside it, the turn cannot go on.
    pub async fn pass(
        &self,
        call: Parsed,
        allowance: Allowance,
    ) -> (Passed, Result<(), EngineError>) {
        let Parsed { id, tool, arguments, work } = call;
        let recorder = &self.services.recorder;
        let summary =
            work.as_ref().map_or_else(|_| arguments.to_string(), |work| work.action.summary());
        let logged_id = self.subagent.as_ref().map_or_else(|| id.clone(), |it| it.qualify(&id));
        let (mut facts, is_parsed) = (Facts::new(logged_id, tool, arguments), work.is_ok());
        if let Ok(work) = &work {
            (facts.secret, facts.effects) = (self.touches_secret(work), work.effects.clone());
        }
        let is_shown = work.as_ref().map_or(true, |work| work.action.is_shown());
        if is_shown && self.subagent.is_none() {
            recorder.events.emit(Event::ToolStarted {
                call_id: id.clone(),
                tool: facts.tool.clone(),
                summary: summary.clone(),
                arguments: facts.arguments.clone(),
            });
        }

        // Lets the other calls of a batch start before this one can finish.
        tokio::task::yield_now().await;

        let (output, failure, mut health) = match self.attempt(&mut facts, work, allowance).await {
            Ok(output) => (output, None, Ok(())),
            Err(Halt::Tool(error)) => (error.message.into(), Some(error.failure), Ok(())),
            Err(Halt::Engine(error)) if facts.began.is_some() => {
                (format!("It ran, but: {error}").into(), Some(Failure::Io), Err(error))
            }
            Err(Halt::Engine(error)) => {
                (format!("Not run: {error}").into(), Some(Failure::Refused), Err(error))
            }
        };
        let (status, duration_ms) =
            (failure.map_or(CallStatus::Ok, Failure::status), facts.duration_ms());
        let reported = if is_parsed || self.services.tools.toolbox.get(&facts.tool).is_some() {
            &facts.tool
        } else {
            UNKNOWN_TOOL
        };
        // Before the hooks, as what they change outdates a run of the tests.
        self.turn.ledger.held().call_finished(reported, failure, duration_ms);
        for effect in
            facts.effects.iter().filter(|_| status == CallStatus::Rejected && facts.began.is_none())
        {
            if let Effect::Connect { host, port, .. } = effect {
                recorder.refused(host, *port);
            }
        }

        self.services.policy.secrets().learn_from_diffs(&output.text);
        let text = format!("{}{}", facts.note, recorder.redact(&output.text));
        let mut findings = hooks::Findings::default();
        if health.is_ok() && !self.turn.cancel.is_cancelled() {
            health = self.after_call(&facts, status, &text).await.map(|found| findings = found);
        }
        let found = head_and_tail(&findings.text, allowance.bytes / 2).into_owned();
        let text =
            head_and_tail(&text, allowance.bytes.saturating_sub(found.len())).into_owned() + &found;
        health = health.and(self.log_end(&facts, status, duration_ms, &text));

        let (tool, diff) = (facts.tool, output.diff);
        let finished = match &self.subagent {
            None => Event::ToolFinished {
                call_id: id.clone(),
                tool: tool.clone(),
                status,
                result: text.clone(),
                diff,
                duration_ms,
            },
            Some(subagent) => Event::Subagent {
                call_id: subagent.parent_call.clone(),
                agent: subagent.number,
                tool: tool.clone(),
                summary,
                status,
                diff,
            },
        };
        if is_shown {
            recorder.events.emit(finished);
        }
        self.announce(&findings);
        let result = ToolResult { call_id: id, name: tool, status, text, images: output.images };
        (Passed { result, data: output.data }, health)
    }

    async fn attempt(
        &self,
        facts: &mut Facts,
        work: Result<Work, ToolError>,
        allowance: Allowance,
    ) -> Result<Output, Halt> {
        self.services.project.check()?;
        let secrets = self.services.policy.secrets();
        // A command's start does the same.
        if facts.effects.iter().any(|effect| effect.path().is_some()) {
            let secrets = secrets.clone();
            blocking(move || {
                secrets.search();
                Ok::<_, EngineError>(())
            })
            .await?;
        }
        let (work, grants) = self.obtain_consent(facts, work?).await?;
        facts.secret |= !grants.reveal.is_empty() || self.touches_secret(&work);
        let Work { action, effects } = work;
        facts.effects = effects;
        let (workspace, cancel) = (self.workspace.clone(), self.turn.cancel.clone());
        let Allowance { bytes: budget, vision } = allowance;
        let run = |channel: Arc<running::RunningCall>| async move {
            action.run(&CallContext { workspace, cancel, budget, vision, channel }).await
        };
        let knows_no_secret = grants.reveal.is_empty() && !grants.outside;
        let output = self.perform(facts, grants, budget, run).await;
        for change in facts.changes.iter().filter(|_| knows_no_secret).take(MADE_FOLLOWED) {
            secrets.changed(change.path.as_ref(), change.kind);
        }
        output
    }

    fn touches_secret(&self, work: &Work) -> bool {
        work.effects.iter().filter_map(Effect::path).any(|path| self.workspace.is_hidden(path))
    }
}

/// What the log and the front end are told of a call.
struct Facts {
    id: String,
    tool: String,
    arguments: Value,
    effects: Vec<Effect>,
    /// Set once its intent is in the log.
    began: Option<Instant>,
    /// Whether it reads or writes a secret file, whose content must stay out of the log.
    secret: bool,
    /// Goes before its result.
    note: String,
    changes: Vec<FileChange>,
}

impl Facts {
    fn new(id: String, tool: String, arguments: Value) -> Self {
        let (effects, note, changes) = Default::default();
        Self { id, tool, arguments, effects, began: None, secret: false, note, changes }
    }

    fn duration_ms(&self) -> f64 {
        self.began.map_or(0.0, |began| began.elapsed().as_micros() as f64 / 1000.0)
    }
}
