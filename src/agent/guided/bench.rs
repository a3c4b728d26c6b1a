//! Runs the tests for the search, in throwaway copies.

use std::time::Duration;

use serde_json::json;
use similar::TextDiff;

use super::candidates::Candidate;
use super::files::Files;
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::policy::Decision;
use crate::protocol::{CallStatus, CommandSource, Confinement, Effect, GuardianLevel};
use crate::tools::{Data, TRY_TESTS, TryTests};
use crate::verify::{Census, Finding, Scope};

pub struct Bench {
    pub command: String,
    /// Whether the user gave the command, or it was found in the project's files.
    pub source: CommandSource,
}

/// A failing run of the tests on the project as it is.
pub struct Baseline {
    pub output: String,
    pub census: Census,
    pub took: Duration,
}

pub enum Standing {
    Passing,
    Failing(Box<Baseline>),
    /// The tests could not start, did not end, or did not all run.
    Unknown,
}

pub struct Run<'a> {
    /// They run at once. In each, some drafts take the place of their files.
    pub variants: Vec<&'a [Candidate]>,
    pub scope: Scope,
    /// Only the files in which its tests failed are run.
    pub focus: Option<&'a Census>,
    pub limit: Duration,
    pub is_shown: bool,
}

impl Run<'_> {
    pub fn of(scope: Scope, limit: Duration) -> Self {
        Self { variants: vec![&[]], scope, focus: None, limit, is_shown: true }
    }
}

/// From what the project holds to `text`.
pub fn diff(path: &str, stored: Option<&str>, text: &str) -> String {
    let lines = TextDiff::from_lines(stored.unwrap_or_default(), text);
    lines.unified_diff().header(&format!("a/{path}"), &format!("b/{path}")).to_string()
}

impl Bench {
    /// The user's command needs no approval. But where an edit does, so does running that edit.
    async fn source_for(&self, turn: &Turn<'_>, paths: &[&str]) -> CommandSource {
        let effects = Vec::from_iter(paths.iter().map(|path| Effect::Write { path: path.into() }));
        let is_watched = turn.gate.levels().guardian != GuardianLevel::Off
            || turn.gate.services.settings.saved.diff_review;
        let is_free = paths.is_empty()
            || !is_watched && turn.gate.decision(&effects).await == Some(Decision::Allow);
        if is_free { self.source } else { CommandSource::Model }
    }

    /// Whether a run with edits to `paths` would be put neither to the user nor to Guardian.
    pub async fn is_unasked(&self, turn: &Turn<'_>, paths: &[&str]) -> bool {
        let (command, source) = (self.command.clone(), self.source_for(turn, paths).await);
        let run = Effect::Run { command, source, confinement: Confinement::Sandbox };
        (source == CommandSource::User || turn.gate.levels().guardian != GuardianLevel::All)
            && turn.gate.decision(&[run]).await == Some(Decision::Allow)
    }

    /// On the files as the search has them. Gives what a model may be told, and the finding of each
    /// variant. None if the run was refused, or could not start.
    pub async fn run_all(
        &self,
        turn: &mut Turn<'_>,
        files: &Files,
        Run { variants, scope, focus, limit, is_shown }: Run<'_>,
    ) -> Result<Option<(String, Vec<Finding>)>, Stop> {
        let mut changes = String::new();
        let drafted = |drafts: &[Candidate]| {
            let mut texts = Vec::new();
            for (at, file) in files.0.iter().enumerate() {
                let own = drafts.iter().find(|it| it.file == at).map(|it| &it.text);
                if let Some(text) = own.or(file.is_changed().then_some(&file.text)) {
                    changes += &diff(&file.path, file.stored.as_deref(), text);
                    texts.push((file.path.clone(), text.clone()));
                }
            }
            texts
        };
        let variants = Vec::from_iter(variants.into_iter().map(drafted));
        let paths = Vec::from_iter(variants.iter().flatten().map(|(path, _)| path.as_str()));
        let (command, source) = (self.command.clone(), self.source_for(turn, &paths).await);
        let arguments = json!({ "command": command, "diff": changes });
        let (diff, focus) = (changes, focus.cloned());
        let action = TryTests { command, source, variants, diff, scope, focus, limit, is_shown };
        let passed = turn.own_action(TRY_TESTS, arguments, Box::new(action)).await?;
        match passed.data {
            _ if passed.result.status == CallStatus::Cancelled => Err(Stop::cancelled()),
            Data::Findings(findings) => Ok(Some((passed.result.text, findings))),
            _ => Ok(None),
        }
    }

    /// Of the project as it is. A pass must have the tests that ran `before`.
    pub async fn standing(
        &self,
        turn: &mut Turn<'_>,
        limit: Duration,
        before: Option<&Census>,
    ) -> Result<Standing, Stop> {
        let run = self.run(turn, &Files::default(), Run::of(Scope::All, limit)).await?;
        let Some((_, Finding { trial, took, .. })) = run else { return Ok(Standing::Unknown) };
        Ok(match trial.exit_code() {
            Some(0) if trial.fault(before).is_none() => Standing::Passing,
            // With 126 and 127 the shell says that there is no such program.
            None | Some(0 | 126 | 127) => Standing::Unknown,
            Some(_) => {
                let (output, census) = (trial.outcome.output, trial.census);
                Standing::Failing(Box::new(Baseline { output, census, took }))
            }
        })
    }

    /// As `run_all`, of one variant.
    pub async fn run(
        &self,
        turn: &mut Turn<'_>,
        files: &Files,
        run: Run<'_>,
    ) -> Result<Option<(String, Finding)>, Stop> {
        Ok(self
            .run_all(turn, files, run)
            .await?
            .and_then(|(text, mut all)| Some((text, all.pop()?))))
    }
}
