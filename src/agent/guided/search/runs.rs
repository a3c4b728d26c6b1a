//! Which tests a candidate is given. Most fail where the code failed before, so they start with the
//! failing tests, go on to the files of those, and come to all only if they do better there.

use std::time::Duration;

use super::super::bench::Run;
use super::super::candidates::Candidate;
use super::super::failure::{Failure, errors};
use super::{Search, time_left};
use crate::agent::Held;
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::protocol::SandboxLevel;
use crate::verify::{Census, Finding, LANES, Narrowed, Scope, TRACE_TIME};

/// A candidate may never end. It gets this many times what the tests took, and some seconds.
const PATIENCE: u32 = 5;
const SPARE_TIME: Duration = Duration::from_secs(10);
/// The same for the many runs that are not shown, and more while none has shown how long all tests take.
const BRIEF_PATIENCE: u32 = 3;
const BRIEF_SPARE_TIME: Duration = Duration::from_secs(1);
const UNKNOWN_TIME: Duration = Duration::from_secs(15);
/// The verdict on a fix is left this many times what the tests took, and `SPARE_TIME`.
const VERDICT_RUNS: u32 = 3;
/// Quicker tests are not worth starting twice.
const QUICK_TESTS: Duration = Duration::from_secs(1);
/// Of the time of all tests, the most that their failing files may take.
const NEAR_SHARE: f64 = 0.7;
/// Quicker tests are traced whole, as each that passes tells where the fault is not.
const TRACED_WHOLE: Duration = Duration::from_secs(3);
/// Slower tests are likely to use several cores themselves, or to need a build in each copy.
const LIGHT_TESTS: Duration = Duration::from_secs(5);
/// Of the turn's time, one part in so many.
const RECHECK_SHARE: u32 = 20;
const GIST_LINES: usize = 4;

pub struct Runs {
    all_took: Duration,
    /// A run of the failing tests' files alone, and its time, if that is a fair and quicker sample.
    near: Option<(Census, Duration)>,
    /// The longest that got to the end of the tests.
    slowest: Option<Duration>,
    /// How many are made at once. None until that has been tried.
    lanes: Option<usize>,
    rechecked: Duration,
    has_fix: bool,
}

impl Runs {
    pub fn new(all_took: Duration) -> Self {
        Self {
            all_took,
            near: None,
            slowest: None,
            lanes: None,
            rechecked: Duration::ZERO,
            has_fix: false,
        }
    }

    /// From now on the turn can do without any run but the verdict's.
    pub fn note_fix(&mut self, finding: &Finding) {
        (self.has_fix, self.all_took) = (true, self.all_took.max(finding.took));
    }

    /// Of the tests that most candidates get at most.
    pub fn took(&self) -> Duration {
        self.near.as_ref().map_or(self.all_took, |(_, took)| *took)
    }
}

impl Search {
    /// For the files as they now are.
    pub(super) async fn narrow(&mut self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        let (root, took) = (turn.gate.services.project.root(), self.runs.all_took);
        self.runs.near = None;
        if self.is_tiny
            || took < QUICK_TESTS
            || Narrowed::to_their_files(&self.bench.command, root, &self.census).is_none()
            || !self.bench.is_unasked(turn, &self.changed()).await
        {
            return Ok(());
        }
        let run = Run::of(Scope::All, took.mul_f64(NEAR_SHARE).min(TRACE_TIME));
        let run = Run { focus: Some(&self.census), is_shown: false, ..run };
        let found = self.bench.run(turn, &self.files, run).await?;
        let fair = found.map(|(_, it)| it).filter(|it| {
            it.trial.exit_code().is_some() && it.trial.census.fails_like(&self.census)
        });
        self.runs.near = fair.map(|it| (it.trial.census, it.took));
        Ok(())
    }

    fn focus(&self) -> Option<&Census> {
        self.runs.near.as_ref().map(|_| &self.census)
    }

    /// What a candidate's run of the failing tests' files is compared with.
    pub(super) fn near_census(&self) -> &Census {
        self.runs.near.as_ref().map_or(&self.census, |(census, _)| census)
    }

    pub(super) fn traced(&self, limit: Duration) -> Run<'_> {
        let focus = self.focus().filter(|_| self.runs.all_took > TRACED_WHOLE);
        Run { focus, ..Run::of(Scope::Traced(Box::new(self.census.clone())), limit) }
    }

    pub(super) fn passes(&self, finding: &Finding) -> bool {
        finding.is_whole && finding.trial.fault(Some(&self.census)).is_none()
    }

    /// Tests that stop at their first failure have not shown how long they take.
    fn is_complete(&self) -> bool {
        self.census.counts.is_some_and(|counts| counts.passed > 0)
    }

    /// How long a run may take without costing a fix that has been found its verdict.
    pub(super) fn spare_time(&self, turn: &Turn<'_>) -> Duration {
        let kept = self.runs.all_took * VERDICT_RUNS + SPARE_TIME;
        let left = time_left(turn).filter(|_| self.runs.has_fix);
        left.map_or(Duration::MAX, |it| it.saturating_sub(kept))
    }

    fn patience(&self, turn: &Turn<'_>, took: Duration) -> Duration {
        let more = if self.is_complete() { SPARE_TIME } else { TRACE_TIME };
        self.spare_time(turn).min(took * PATIENCE + more)
    }

    fn brief_patience(&self, turn: &Turn<'_>) -> Duration {
        let took = self.runs.took();
        self.spare_time(turn).min(match self.runs.slowest.max(self.is_complete().then_some(took)) {
            Some(slowest) => slowest.max(took) * BRIEF_PATIENCE + BRIEF_SPARE_TIME,
            None => took * PATIENCE + UNKNOWN_TIME,
        })
    }

    /// A run of all tests in place of `finding`, if that is of some files, and better there.
    async fn widen(
        &self,
        turn: &mut Turn<'_>,
        candidate: &Candidate,
        finding: Finding,
    ) -> Result<Option<Finding>, Stop> {
        let (trial, before) = (&finding.trial, self.near_census());
        if finding.is_whole || trial.exit_code() != Some(0) && !trial.census.is_milder_than(before)
        {
            return Ok(Some(finding));
        }
        self.test_whole(turn, candidate).await
    }

    /// A test may need what another has set up. So if a reply fails among some tests with a new kind of
    /// error, it gets all of them, for a small share of the turn's time.
    pub(super) async fn recheck(
        &mut self,
        turn: &mut Turn<'_>,
        candidate: &Candidate,
        finding: Finding,
    ) -> Result<Finding, Stop> {
        let (spent, after) = (turn.gate.turn.ledger.held().elapsed(), Failure::of(&finding, turn));
        let is_new = errors(&after.gist(GIST_LINES)).any(|it| !self.failure.output.contains(it));
        if finding.is_whole || !is_new || self.runs.rechecked * RECHECK_SHARE > spent {
            return Ok(finding);
        }
        let whole = self.test_whole(turn, candidate).await?.unwrap_or(finding);
        self.runs.rechecked += whole.took;
        Ok(whole)
    }

    async fn test_whole(
        &self,
        turn: &mut Turn<'_>,
        candidate: &Candidate,
    ) -> Result<Option<Finding>, Stop> {
        let run = Run::of(Scope::All, self.patience(turn, self.runs.all_took));
        let run = Run { variants: vec![std::slice::from_ref(candidate)], is_shown: false, ..run };
        Ok(self.bench.run(turn, &self.files, run).await?.map(|(_, finding)| finding))
    }

    /// A run that is shown. With `is_thorough`, it goes on though as many tests fail as before.
    pub(super) async fn test(
        &self,
        turn: &mut Turn<'_>,
        candidate: &Candidate,
        is_thorough: bool,
    ) -> Result<Option<Finding>, Stop> {
        let scope = match is_thorough || self.runs.took() < QUICK_TESTS {
            true => Scope::All,
            false => Scope::FailingFirst(Box::new(self.census.clone())),
        };
        let (variants, focus) = (vec![std::slice::from_ref(candidate)], self.focus());
        let run = Run { variants, focus, ..Run::of(scope, self.patience(turn, self.runs.took())) };
        let Some((_, finding)) = self.bench.run(turn, &self.files, run).await? else {
            return Ok(None);
        };
        self.widen(turn, candidate, finding).await
    }

    /// One for each core, unless the tests are seen to get in each other's way, as on a fixed port.
    pub(super) async fn lanes(&mut self, turn: &mut Turn<'_>) -> Result<usize, Stop> {
        if let Some(lanes) = self.runs.lanes {
            return Ok(lanes);
        }
        let cores = std::thread::available_parallelism().map_or(1, |it| it.get().min(LANES));
        // Any other kind of copy costs each lane a walk of the project.
        let has_overlays = turn.gate.turn.ledger.held().sandbox == SandboxLevel::Namespaces;
        let mut lanes = 1;
        if cores > 1
            && has_overlays
            && self.census.counts.is_some()
            && self.runs.took() < LIGHT_TESTS
        {
            let (variants, focus) = (vec![&[][..]; cores], self.focus());
            let limit = self.brief_patience(turn);
            let run = Run { variants, scope: Scope::All, focus, limit, is_shown: false };
            let is_same = |it: &Finding| it.trial.census.is_like(self.near_census());
            let found = self.bench.run_all(turn, &self.files, run).await?;
            if found.is_some_and(|(_, all)| all.iter().all(is_same)) {
                lanes = cores;
            }
        }
        Ok(*self.runs.lanes.insert(lanes))
    }

    /// At once, and on the failing tests' files at most. There is no finding if the run was refused.
    pub(super) async fn sample_each(
        &mut self,
        turn: &mut Turn<'_>,
        candidates: &[Candidate],
    ) -> Result<Vec<Finding>, Stop> {
        let variants = candidates.iter().map(std::slice::from_ref).collect();
        let (scope, focus) = (Scope::FailingFirst(Box::new(self.census.clone())), self.focus());
        let run = Run { variants, scope, focus, limit: self.brief_patience(turn), is_shown: false };
        let (_, findings) = self.bench.run_all(turn, &self.files, run).await?.unwrap_or_default();
        let is_complete = |it: &&Finding| it.trial.census.counts.is_some_and(|it| it.passed > 0);
        let has_ended = |it: &&Finding| it.trial.exit_code().is_some();
        let took = findings.iter().filter(is_complete).filter(has_ended).map(|it| it.took).max();
        self.runs.slowest = self.runs.slowest.max(took);
        Ok(findings)
    }

    /// The same, and then all tests for each that does better.
    pub(super) async fn test_each(
        &mut self,
        turn: &mut Turn<'_>,
        candidates: &[Candidate],
    ) -> Result<Vec<Finding>, Stop> {
        let mut findings = Vec::new();
        for (candidate, sample) in candidates.iter().zip(self.sample_each(turn, candidates).await?)
        {
            let Some(finding) = self.widen(turn, candidate, sample).await? else {
                return Ok(Vec::new());
            };
            findings.push(finding);
        }
        Ok(findings)
    }
}
