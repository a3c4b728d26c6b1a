//! `try_tests`: runs the tests in a throwaway copy, on drafts of some files, and gives no verdict.
//! Only the engine makes this call.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::verify::ranking;
use super::{Action, CallContext, Data, Output, ToolError, files};
use crate::protocol::{CommandSource, Confinement, Effect};
use crate::text::count;
use crate::verify::{Census, Experiment, Finding, Scope};
use crate::workspace::Workspace;

pub const TRY_TESTS: &str = "try_tests";

pub struct TryTests {
    pub command: String,
    pub source: CommandSource,
    /// They run at once, and are `LANES` at most. Each has paths, with their text as a model sees it.
    pub variants: Vec<Vec<(String, String)>>,
    /// From the project to each variant.
    pub diff: String,
    pub scope: Scope,
    pub focus: Option<Census>,
    pub limit: Duration,
    pub is_shown: bool,
}

fn ending(Finding { trial, .. }: &Finding) -> String {
    match (trial.exit_code(), trial.census.failures()) {
        (None, _) => "they ran out of time".into(),
        (_, Some(failures)) => format!("{} failed", count(failures as usize, "test")),
        (Some(code), None) => format!("they ended with exit code {code}"),
    }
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
        let run = async |lane: usize| {
            let files = self.variants[lane].iter().map(draft).collect::<Result<_, _>>()?;
            let (scope, focus) = (self.scope.clone(), self.focus.clone());
            let experiment = Experiment { files, scope, focus, limit: self.limit, lane };
            call.channel.experiment(&self.command, experiment).await
        };
        let findings = join_all((0..self.variants.len()).map(|lane| run(lane))).await;
        let findings = findings.into_iter().collect::<Result<Vec<_>, _>>()?;
        let told = |finding: &Finding| match self.scope {
            Scope::Traced(_) => ranking(&finding.suspects),
            _ => format!("In a copy, {}.", ending(finding)),
        };
        let text = Vec::from_iter(findings.iter().map(told)).join("\n");
        Ok(Output { text, data: Data::Findings(findings), ..Output::default() })
    }
}
