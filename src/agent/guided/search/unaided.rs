//! What the search does without the model: it probes the suspect lines, and tries the usual slips.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::super::bench::Run;
use super::super::candidates::{Candidate, is_sound};
use super::super::failure::Failure;
use super::super::lead::Diversion;
use super::super::slips::{self, Patch};
use super::{PATIENCE, Search};
use crate::agent::Held;
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::protocol::SandboxLevel;
use crate::verify::{Finding, LANES, Scope};

const PROBING_TIME: Duration = Duration::from_secs(15);
/// Of the turn's time, one part in so many at most.
const PROBING_SHARE: u32 = 8;
const MAX_LEADS: usize = 3;
/// In all.
const SLIPS_TIME: Duration = Duration::from_secs(75);
/// Until the model has had its attempts, slips get as much time as those took, up to this. The
/// likely ones are tried by then, and the rest get one part in so many.
const EARLY_TIME: Duration = Duration::from_secs(20);
const LATE_SHARE: u32 = 7;
/// Less is not worth a start.
const LEAST_TIME: Duration = Duration::from_secs(3);
const ATTEMPTS_BEFORE_SLIPS: u32 = 4;
/// Many of these patches never end. One gets this much beyond `PATIENCE`, and more while no run has
/// shown how long all tests take.
const SPARE_TIME: Duration = Duration::from_secs(1);
const UNKNOWN_TIME: Duration = Duration::from_secs(15);
/// These runs are too many to show, so their number is told this often.
const PROGRESS_TIME: Duration = Duration::from_secs(15);
/// Of the patches that mend some tests, and so are tried together.
const MAX_PARTIAL: usize = 6;
/// Slower tests are likely to use several cores themselves, or to need a build in each copy.
const LIGHT_TESTS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Slips {
    /// The likeliest last. None until they are needed for the files as they now are.
    untried: Option<Vec<Patch>>,
    partial: Vec<Patch>,
    tried: usize,
    spent: Duration,
    /// The longest run that got to the end of the tests.
    slowest: Option<Duration>,
    /// How many are tested at once. None until that has been tried.
    lanes: Option<usize>,
}

impl Slips {
    /// For files that have changed.
    pub fn renew(&mut self) {
        (self.untried, self.partial) = (None, Vec::new());
    }
}

impl Search {
    /// Few tests would let a wrong patch pass. With no sandbox, a patch that swaps two variables could
    /// have the tests delete the wrong folder.
    pub(super) fn may_patch(&self, turn: &Turn<'_>) -> bool {
        let is_confined = turn.gate.turn.ledger.held().sandbox != SandboxLevel::None;
        is_confined && !self.is_tiny
    }

    fn time_for_a_patch(&self) -> Duration {
        match self.slips.slowest.max(self.is_complete().then_some(self.tests_took)) {
            Some(took) => took.max(self.tests_took) * PATIENCE + SPARE_TIME,
            None => self.tests_took * PATIENCE + UNKNOWN_TIME,
        }
    }

    /// One for each core, unless the tests are seen to get in each other's way, as on a fixed port.
    pub(super) async fn lanes(&mut self, turn: &mut Turn<'_>) -> Result<usize, Stop> {
        if let Some(lanes) = self.slips.lanes {
            return Ok(lanes);
        }
        let cores = std::thread::available_parallelism().map_or(1, |it| it.get().min(LANES));
        // Any other kind of copy costs each lane a walk of the project.
        let has_overlays = turn.gate.turn.ledger.held().sandbox == SandboxLevel::Namespaces;
        let mut lanes = 1;
        if cores > 1
            && has_overlays
            && self.census.counts.is_some()
            && self.tests_took < LIGHT_TESTS
        {
            let (variants, limit) = (vec![&[][..]; cores], self.time_for_a_patch());
            let run = Run { variants, scope: Scope::All, limit, is_shown: false };
            let is_same = |it: &Finding| it.trial.census.is_like(&self.census);
            let found = self.bench.run_all(turn, &self.files, run).await?;
            if found.is_some_and(|(_, all)| all.iter().all(is_same)) {
                lanes = cores;
            }
        }
        Ok(*self.slips.lanes.insert(lanes))
    }

    /// At once. There is no finding if the run was refused.
    pub(super) async fn test_each(
        &mut self,
        turn: &mut Turn<'_>,
        candidates: &[Candidate],
    ) -> Result<Vec<Finding>, Stop> {
        let variants = candidates.iter().map(std::slice::from_ref).collect();
        let scope = Scope::FailingFirst(Box::new(self.census.clone()));
        let run = Run { variants, scope, limit: self.time_for_a_patch(), is_shown: false };
        let (_, findings) = self.bench.run_all(turn, &self.files, run).await?.unwrap_or_default();
        let is_complete = |it: &&Finding| it.trial.census.counts.is_some_and(|it| it.passed > 0);
        let has_ended = |it: &&Finding| it.trial.exit_code().is_some();
        let took = findings.iter().filter(is_complete).filter(has_ended).map(|it| it.took).max();
        self.slips.slowest = self.slips.slowest.max(took);
        Ok(findings)
    }

    async fn test_patched(
        &mut self,
        turn: &mut Turn<'_>,
        candidate: &Candidate,
    ) -> Result<Option<Finding>, Stop> {
        Ok(self.test_each(turn, std::slice::from_ref(candidate)).await?.pop())
    }

    /// Whether a test that failed has passed, whatever became of the others.
    pub(super) fn mends_a_test(&self, turn: &Turn<'_>, Finding { trial, .. }: &Finding) -> bool {
        trial.census.mends_one_of(&self.census).unwrap_or_else(|| {
            let failure = Failure::new(&trial.outcome.output, turn.gate.services.project.root());
            self.files.failing_tests(&self.failure).first().is_some_and(|test| {
                let file = |frame| self.files.of_frame(frame).map(|at| &self.files.0[at].path);
                let own = failure.frames.iter().filter(|it| file(it) == Some(&test.file.path));
                let lines =
                    Vec::from_iter(own.map(|it| it.line).filter(|it| test.lines.contains(it)));
                // A test that now fails at an earlier line may not have got to its own.
                let has_passed =
                    |at| !lines.contains(&at) && lines.iter().max().is_none_or(|it| *it > at);
                test.at.is_some_and(has_passed)
            })
        })
    }

    /// Finds the leads: those that break the fewest other tests first.
    pub(super) async fn probe(&mut self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        if !self.may_patch(turn) {
            return Ok(());
        }
        let allowed =
            turn.gate.services.settings.timeout.map_or(PROBING_TIME, |it| it / PROBING_SHARE);
        let (deadline, mut found) = (Instant::now() + allowed.min(PROBING_TIME), Vec::new());
        let probes = slips::probes(&self.files, &self.passages(&turn.gate.turn.request));
        let (mut exits, mut allowed) = (HashSet::new(), Vec::new());
        for (lead, patch) in probes {
            let candidate = patch.candidate(&self.files);
            // The same way out does the same at the next line.
            let is_known =
                matches!(&lead.diversion, Diversion::Left(way) if !exits.insert(way.clone()));
            if !self.may_vary(turn, &candidate, deadline).await {
                break;
            } else if !is_known && is_sound(&self.files.0[candidate.file], &candidate.text) {
                allowed.push((lead, patch));
            }
        }
        if allowed.is_empty() {
            return Ok(());
        }
        turn.gate.services.recorder.events.inform("probing the suspect lines, without the model");
        let lanes = self.lanes(turn).await?;
        for batch in allowed.chunks(lanes).take_while(|_| Instant::now() < deadline) {
            let candidates = Vec::from_iter(batch.iter().map(|(_, it)| it.candidate(&self.files)));
            let findings = self.test_each(turn, &candidates).await?;
            if findings.is_empty() {
                break;
            }
            for ((lead, _), finding) in batch.iter().zip(findings) {
                if self.passes(&finding) || self.mends_a_test(turn, &finding) {
                    found.push((finding.trial.census.failures(), lead.clone()));
                }
            }
        }
        found.sort_by_key(|(failures, _)| *failures);
        self.leads = found.into_iter().take(MAX_LEADS).map(|(_, lead)| lead).collect();
        Ok(())
    }

    /// Whether the tests would pass as well with the patch's line out of action, or that is not known.
    async fn is_void(&mut self, turn: &mut Turn<'_>, patch: &Patch) -> Result<bool, Stop> {
        for void in patch.voids(&self.files) {
            let finding = self.test_patched(turn, &void.candidate(&self.files)).await?;
            if finding.is_none_or(|it| self.passes(&it)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first with which all tests pass.
    pub(super) async fn keep_one_of(
        &mut self,
        turn: &mut Turn<'_>,
        mut patches: Vec<Patch>,
        deadline: Instant,
    ) -> Result<bool, Stop> {
        patches.reverse();
        loop {
            let (batch, candidates) = self.next_batch(turn, &mut patches, deadline).await?;
            if batch.is_empty() {
                return Ok(false);
            }
            for (patch, finding) in batch.iter().zip(self.test_each(turn, &candidates).await?) {
                if self.passes(&finding) && !self.is_void(turn, patch).await? {
                    let Candidate { file, text } = patch.candidate(&self.files);
                    self.files.0[file].set(text);
                    return Ok(true);
                }
            }
        }
    }

    /// Takes from the end of `untried` as many as can be tested at once, and are worth it.
    async fn next_batch(
        &mut self,
        turn: &mut Turn<'_>,
        untried: &mut Vec<Patch>,
        deadline: Instant,
    ) -> Result<(Vec<Patch>, Vec<Candidate>), Stop> {
        let mut batch = Vec::new();
        while let Some(patch) = untried.pop() {
            let candidate = patch.candidate(&self.files);
            let is_steered = turn.gate.services.controls.interjections.pending_count() > 0;
            if is_steered
                || !self.may_vary(turn, &candidate, deadline).await
                || batch.len() == self.lanes(turn).await?
            {
                untried.push(patch);
                break;
            } else if self.is_new(&candidate)
                && is_sound(&self.files.0[patch.file], &candidate.text)
            {
                batch.push((patch, candidate));
            }
        }
        Ok(batch.into_iter().unzip())
    }

    /// Keeps the first slip's correction with which all tests pass. The model has made `attempts`,
    /// which `took` so long.
    pub(super) async fn mend_slip(
        &mut self,
        turn: &mut Turn<'_>,
        attempts: u32,
        took: Duration,
    ) -> Result<bool, Stop> {
        let earned = took.min(EARLY_TIME) + took.saturating_sub(EARLY_TIME) / LATE_SHARE;
        let share =
            if attempts < ATTEMPTS_BEFORE_SLIPS { earned.min(SLIPS_TIME) } else { SLIPS_TIME };
        let (began, left) = (Instant::now(), share.saturating_sub(self.slips.spent));
        if !self.may_patch(turn) || left < LEAST_TIME + self.tests_took {
            return Ok(false);
        }
        let mut untried = self.slips.untried.take().unwrap_or_else(|| {
            let passages = self.passages(&turn.gate.turn.request);
            slips::corrections(&self.files, &self.failure, &passages, &self.leads, &self.oddities)
        });
        let mut told = None;
        loop {
            let (patches, candidates) = self.next_batch(turn, &mut untried, began + left).await?;
            if patches.is_empty() {
                break;
            }
            turn.check_limits()?;
            if told.is_none_or(|at: Instant| at.elapsed() > PROGRESS_TIME) {
                let tried = self.slips.tried;
                let count = if tried > 0 { format!(" ({tried} so far)") } else { String::new() };
                let notice = format!("trying small changes without the model{count}");
                turn.gate.services.recorder.events.inform(notice);
                told = Some(Instant::now());
            }
            self.slips.tried += patches.len();
            let findings = self.test_each(turn, &candidates).await?;
            if findings.is_empty() {
                break;
            }
            for (patch, finding) in patches.into_iter().zip(findings) {
                if self.passes(&finding) {
                    if self.is_void(turn, &patch).await? {
                        continue;
                    }
                    let Candidate { file, text } = patch.candidate(&self.files);
                    self.files.0[file].set(text);
                    self.is_unaided = true;
                    return Ok(true);
                } else if finding.trial.census.is_milder_than(&self.census)
                    && self.slips.partial.len() < MAX_PARTIAL
                {
                    untried.extend(self.slips.partial.iter().filter_map(|it| it.with(&patch)));
                    self.slips.partial.push(patch);
                }
            }
        }
        (self.slips.untried, self.slips.spent) =
            (Some(untried), self.slips.spent + began.elapsed());
        Ok(false)
    }
}
