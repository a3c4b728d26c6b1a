//! `try_tests`: runs the tests in a throwaway copy, on drafts of some files, and gives no verdict.
//! Only the engine makes this call.

use std::time::Duration;

use async_trait::async_trait;

use super::verify::ranking;
use super::{Action, CallContext, Data, Output, ToolError, files};
use crate::protocol::{CommandSource, Confinement, Effect};
use crate::text::count;
use crate::verify::{Experiment, Scope};
use crate::workspace::Workspace;

pub const TRY_TESTS: &str = "try_tests";

pub struct TryTests {
    pub command: String,
    pub source: CommandSource,
    /// Each path, with its text as a model sees it.
    pub drafts: Vec<(String, String)>,
    /// From the project to the drafts.
    pub diff: String,
    pub scope: Scope,
    pub limit: Duration,
    pub is_shown: bool,
}

#[async_trait]
impl Action for TryTests {
    fn summary(&self) -> String {
        self.command.clone()
    }

    fn effects(&self, _: &Workspace) -> Result<Vec<Effect>, ToolError> {
        let (command, source) = (self.command.clone(), self.source);
        Ok(vec![Effect::Run { command, source, confinement: Confinement::Sandbox }])
    }

    fn is_shown(&self) -> bool {
        self.is_shown
    }

    fn preview(&self, _: &Workspace) -> Result<Option<String>, ToolError> {
        Ok((!self.diff.is_empty()).then(|| self.diff.clone()))
    }

    async fn run(&self, call: &CallContext) -> Result<Output, ToolError> {
        let draft = |(path, text): &(String, String)| files::drafted(&call.workspace, path, text);
        let files = self.drafts.iter().map(draft).collect::<Result<_, _>>()?;
        let experiment = Experiment { files, scope: self.scope.clone(), limit: self.limit };
        let finding = call.channel.experiment(&self.command, experiment).await?;
        let ending = match (finding.trial.exit_code(), finding.trial.census.failures()) {
            (None, _) => "they ran out of time".into(),
            (_, Some(failures)) => format!("{} failed", count(failures as usize, "test")),
            (Some(code), None) => format!("they ended with exit code {code}"),
        };
        let text = match self.scope {
            Scope::Traced(_) => ranking(&finding.suspects),
            _ => format!("In a copy, {ending}."),
        };
        Ok(Output { text, data: Data::Finding(Box::new(finding)), ..Output::default() })
    }
}
