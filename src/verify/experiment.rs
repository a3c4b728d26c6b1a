//! A run of the tests that is no verdict: on files that the project does not hold yet, or to learn
//! where its failures come from.

use std::collections::BTreeSet;
use std::path::{Component, PathBuf};
use std::time::{Duration, Instant};

use super::census::{Census, Ending};
use super::change::{Changes, State};
use super::roles::Role;
use super::selection::Narrowed;
use super::suspects::{self, Inputs, Sighting, Suspect, Traced};
use super::traits::Traits;
use super::trial::{Trial, Trials};
use super::version::{Change, Side, Version};
use super::{Result, VerifyError, blocking};

/// Tracing makes tests several times slower. What was traced by then still counts.
pub const TRACE_TIME: Duration = Duration::from_secs(90);
/// How many experiments can run at once.
pub const LANES: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Experiment {
    /// Laid over the project, by relative path.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub scope: Scope,
    /// Leaves out the files of tests in which none failed in this census, if the runner allows.
    pub focus: Option<Census>,
    /// For each run.
    pub limit: Duration,
    /// Below `LANES`. Each has copies of its own.
    pub lane: usize,
}

#[derive(Clone, Debug, Default)]
pub enum Scope {
    #[default]
    All,
    /// All, under a tracer. If this census of a plain run names failures, others are put down to the tracer.
    Traced(Box<Census>),
    /// Those that failed in this census, and the rest only if fewer of them fail now.
    FailingFirst(Box<Census>),
}

#[derive(Debug)]
pub struct Finding {
    pub trial: Trial,
    /// The likeliest first. Empty unless failing tests could be traced.
    pub suspects: Vec<Suspect>,
    pub sightings: Vec<Sighting>,
    pub traits: Traits,
    pub inputs: Inputs,
    pub took: Duration,
    /// Whether the command ran as it was given.
    pub is_whole: bool,
}

impl Census {
    /// None if the runner does not say, or if some tests did not even load.
    pub fn failures(&self) -> Option<u64> {
        self.counts.map(|counts| counts.failed).filter(|&it| it > 0 && self.unloaded.is_empty())
    }

    /// Whether all tests ran, and one that failed `before` no longer does. None if they ran, and the
    /// runner does not name those that fail.
    pub fn mends_one_of(&self, before: &Self) -> Option<bool> {
        let mut failed = before.with(Ending::Failed).peekable();
        let is_complete = self.unloaded.is_empty() && self.ran() >= before.floor().max(1);
        (!is_complete || failed.peek().is_some())
            .then(|| is_complete && failed.any(|it| self.ending(it) != Some(Ending::Failed)))
    }

    /// Whether as many tests pass and fail as in `other`, and the same ones fail.
    pub fn is_like(&self, other: &Self) -> bool {
        self.counts == other.counts && self.with(Ending::Failed).eq(other.with(Ending::Failed))
    }

    /// Whether some tests fail, and the same ones as in `other`.
    pub fn fails_like(&self, other: &Self) -> bool {
        self.failures().is_some_and(|it| Some(it) == other.failures())
            && self.with(Ending::Failed).eq(other.with(Ending::Failed))
    }

    /// Whether no fewer tests pass than in `other`, and none is newly broken.
    pub fn is_no_worse_than(&self, other: &Self) -> bool {
        let known: BTreeSet<_> = other.with(Ending::Failed).collect();
        let passed = |census: &Self| census.counts.map_or(0, |counts| counts.passed);
        passed(self) >= passed(other)
            && self.with(Ending::Failed).all(|name| known.contains(name))
            && (other.counts.is_none() || self.failed_titles.is_subset(&other.failed_titles))
    }

    /// Whether fewer tests fail and none is newly broken. A runner that stops early counts fewer.
    pub fn is_milder_than(&self, other: &Self) -> bool {
        self.failures().zip(other.failures()).is_some_and(|(own, other)| own < other)
            && self.is_no_worse_than(other)
    }
}

pub async fn experiment(trials: Trials<'_>, experiment: Experiment) -> Result<Finding> {
    let Experiment { files, scope, focus, .. } = experiment;
    let root = trials.root.to_owned();
    let change = move |(path, bytes): (PathBuf, Vec<u8>)| {
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(VerifyError::NotStarted("that file is outside the project".into()));
        }
        let before = Version::read(&root, &path)?;
        let executable = matches!(before, Version::File { executable: true, .. });
        let after = Version::File { bytes: bytes.into(), executable };
        Ok((Change { path, before, after }, Role::Whole))
    };
    let changes = blocking(move || files.into_iter().map(change).collect::<Result<Vec<_>>>());
    let (mut changes, began) = (Changes::new(changes.await?, Side::Before), Instant::now());
    let found = |trial, Traced { suspects, sightings, traits, inputs }, is_whole| {
        Ok(Finding { trial, suspects, sightings, traits, inputs, took: began.elapsed(), is_whole })
    };
    if let Scope::FailingFirst(before) = &scope
        && let Some(failing) = Narrowed::to_failing(trials.command, trials.root, before)
    {
        changes.planted = failing.planted;
        let trial = trials.of(&failing.command).run(&changes, State::AFTER).await?;
        let are_as_many = match trial.census.failures() {
            None => !trial.census.unloaded.is_empty() && before.failures().is_some(),
            some => some >= before.failures(),
        };
        if are_as_many || trial.exit_code().is_none() {
            return found(trial, Traced::default(), false);
        }
    }
    let near = focus.and_then(|it| Narrowed::to_their_files(trials.command, trials.root, &it));
    let (command, planted) = near.map(|it| (it.command, it.planted)).unzip();
    let trials = trials.of(command.as_deref().unwrap_or(trials.command));
    changes.planted = planted.unwrap_or_default();
    let (trial, traced) = match scope {
        Scope::Traced(plain) => suspects::trace(&trials, changes, *plain).await?,
        _ => (trials.run(&changes, State::AFTER).await?, Traced::default()),
    };
    found(trial, traced, command.is_none())
}
