//! `self_verify`: runs the project's tests. The model cannot choose the command, or a pass would
//! prove nothing.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Action, CallContext, Output, Tool, ToolError, test_command};
use crate::protocol::{CommandSource, Confinement, Effect, ToolSpec};
use crate::verify::{Experiment, Scope, Suspect, TRACE_TIME};
use crate::workspace::Workspace;

pub const SELF_VERIFY: &str = "self_verify";

/// The test command that the user gave for this turn, if any. Clones share it.
#[derive(Clone, Default)]
pub struct TestCommand(Arc<Mutex<Option<String>>>);

impl TestCommand {
    pub fn is_given(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    /// A blank command would pass and prove nothing, so it counts as none.
    pub fn set(&self, command: Option<String>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            command.filter(|text| !text.trim().is_empty());
    }
}

pub struct Verifier(pub TestCommand);

impl Tool for Verifier {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: SELF_VERIFY.into(),
            description:
                "Run the project's tests. With locate, rank the lines that failing ones reach."
                    .into(),
            parameters: json!({ "type": "object", "properties": { "locate": { "type": "boolean" } } }),
        }
    }

    fn parse(&self, arguments: Value) -> Result<Box<dyn Action>, serde_json::Error> {
        let given = self.0.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        // The caller would take the result of one command for that of another.
        if arguments["command"].as_str().is_some_and(|named| Some(named) != given.as_deref()) {
            let advice = "it takes no command. Leave that out, or run it with execute_command";
            return Err(serde::de::Error::custom(advice));
        }
        Ok(Box::new(SelfVerify {
            given,
            found: OnceLock::new(),
            locates: arguments["locate"] == true,
        }))
    }
}

struct SelfVerify {
    given: Option<String>,
    /// Looked for once, so that what runs is what policy judged.
    found: OnceLock<Option<String>>,
    locates: bool,
}

impl SelfVerify {
    fn command(&self) -> Option<&str> {
        self.given.as_deref().or_else(|| self.found.get()?.as_deref())
    }
}

#[async_trait]
impl Action for SelfVerify {
    fn summary(&self) -> String {
        self.command().unwrap_or("no test command").to_owned()
    }

    fn effects(&self, workspace: &Workspace) -> Result<Vec<Effect>, ToolError> {
        let source = if self.given.is_some() {
            CommandSource::User
        } else {
            self.found.get_or_init(|| test_command::find(workspace.root()));
            CommandSource::Model
        };
        let run = |command: &str| Effect::Run {
            command: command.into(),
            source,
            confinement: Confinement::Sandbox,
        };
        Ok(Vec::from_iter(self.command().map(run)))
    }

    async fn run(&self, call: &CallContext) -> Result<Output, ToolError> {
        let Some(command) = self.command() else {
            let advice = "No tests were run: the project's files name no test command. Check your work another way, and say so.";
            return Ok(advice.to_owned().into());
        };
        if self.locates {
            let traced = Experiment {
                scope: Scope::Traced(Box::default()),
                limit: TRACE_TIME,
                ..Experiment::default()
            };
            return Ok(ranking(&call.channel.experiment(command, traced).await?.suspects).into());
        }
        call.channel.test(command).await?.into_result()
    }
}

/// Neighbouring lines with one score are one place.
pub(super) fn ranking(suspects: &[Suspect]) -> String {
    const SHOWN: usize = 12;
    let places =
        suspects.chunk_by(|a, b| a.path == b.path && a.score == b.score && b.line <= a.line + 3);
    let place = |lines: &[Suspect]| {
        let (Suspect { path, line, score }, last) = (&lines[0], lines[lines.len() - 1].line);
        let to = if last > *line { format!("-{last}") } else { String::new() };
        format!("\n{}:{line}{to} ({score:.2})", crate::text::harmless_line(path))
    };
    match places.take(SHOWN).map(place).collect::<String>() {
        list if list.is_empty() => {
            "No line stands out: no test fails, or these tests cannot be traced.".into()
        }
        list => format!(
            "Where to look, by how much more the failing tests reach it than the passing ones:{list}"
        ),
    }
}
