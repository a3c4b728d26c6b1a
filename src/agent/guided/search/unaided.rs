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
use crate::verify::{Finding, Scope};

const PROBING_TIME: Duration = Duration::from_secs(15);
/// Of the turn's time, one part in so many at most.
const PROBING_SHARE: u32 = 8;
const MAX_LEADS: usize = 3;
/// In all. Until the model has had its attempts, slips get no more time than those took.
const SLIPS_TIME: Duration = Duration::from_secs(75);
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

#[derive(Default)]
pub struct Slips {
    /// The likeliest last. None until they are needed for the files as they now are.
    untried: Option<Vec<Patch>>,
    partial: Vec<Patch>,
    tried: u32,
    spent: Duration,
    /// The longest run that got to the end of the tests.
    slowest: Option<Duration>,
}

impl Slips {
    /// For files that have changed.
    pub fn renew(&mut self) {
        (self.untried, self.partial) = (None, Vec::new());
    }
}

impl Search {
    /// Few tests would let a wrong patch pass, and without a trace the lines are too many. With no
    /// sandbox, a patch that swaps two variables could have the tests delete the wrong folder.
    pub(super) fn may_patch(&self, turn: &Turn<'_>) -> bool {
        let is_confined = turn.gate.turn.ledger.held().sandbox != SandboxLevel::None;
        is_confined && !self.is_tiny && self.files.are_traced()
    }

    /// None if the run was refused.
    async fn test_patched(
        &mut self,
        turn: &mut Turn<'_>,
        candidate: &Candidate,
    ) -> Result<Option<Finding>, Stop> {
        let known = self.slips.slowest.max(self.is_complete().then_some(self.tests_took));
        let limit = match known {
            Some(took) => took.max(self.tests_took) * PATIENCE + SPARE_TIME,
            None => self.tests_took * PATIENCE + UNKNOWN_TIME,
        };
        let scope = Scope::FailingFirst(Box::new(self.census.clone()));
        let run = Run { draft: Some(candidate), scope, limit, is_shown: false };
        let finding = self.bench.run(turn, &self.files, run).await?.map(|(_, finding)| finding);
        let is_complete = |it: &&Finding| it.trial.census.counts.is_some_and(|it| it.passed > 0);
        let took = finding.as_ref().filter(is_complete).map(|it| it.took);
        self.slips.slowest = self.slips.slowest.max(took);
        Ok(finding)
    }

    /// Whether a test that failed has passed, whatever became of the others.
    fn mends_a_test(&self, turn: &Turn<'_>, Finding { trial, .. }: &Finding) -> bool {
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
        self.leads.clear();
        if !self.may_patch(turn) {
            return Ok(());
        }
        let allowed =
            turn.gate.services.settings.timeout.map_or(PROBING_TIME, |it| it / PROBING_SHARE);
        let (deadline, mut found) = (Instant::now() + allowed.min(PROBING_TIME), Vec::new());
        let probes = slips::probes(&self.files, &self.passages(&turn.gate.turn.request));
        let mut exits = HashSet::new();
        let mut notice = Some("probing the suspect lines, without the model");
        for (lead, patch) in probes {
            let candidate = patch.candidate(&self.files);
            if !self.may_vary(turn, &candidate, deadline).await {
                break;
            }
            // The same way out does the same at the next line.
            let is_known =
                matches!(&lead.diversion, Diversion::Left(way) if !exits.insert(way.clone()));
            if is_known || !is_sound(&self.files.0[candidate.file], &candidate.text) {
                continue;
            }
            notice.take().inspect(|it| turn.gate.services.recorder.events.inform(*it));
            let Some(finding) = self.test_patched(turn, &candidate).await? else { break };
            if self.passes(&finding) || self.mends_a_test(turn, &finding) {
                found.push((finding.trial.census.failures(), lead));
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
        patches: Vec<Patch>,
        deadline: Instant,
    ) -> Result<bool, Stop> {
        for patch in patches {
            let candidate = patch.candidate(&self.files);
            if !self.may_vary(turn, &candidate, deadline).await {
                break;
            } else if self.is_new(&candidate)
                && is_sound(&self.files.0[patch.file], &candidate.text)
                && self.test_patched(turn, &candidate).await?.is_some_and(|it| self.passes(&it))
                && !self.is_void(turn, &patch).await?
            {
                self.files.0[patch.file].set(candidate.text);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Keeps the first slip's correction with which all tests pass. The model has made `attempts`,
    /// which `took` so long.
    pub(super) async fn mend_slip(
        &mut self,
        turn: &mut Turn<'_>,
        attempts: u32,
        took: Duration,
    ) -> Result<bool, Stop> {
        let share =
            if attempts < ATTEMPTS_BEFORE_SLIPS { took.min(SLIPS_TIME) } else { SLIPS_TIME };
        let (began, left) = (Instant::now(), share.saturating_sub(self.slips.spent));
        if !self.may_patch(turn) || left < LEAST_TIME + self.tests_took {
            return Ok(false);
        }
        let mut untried = self.slips.untried.take().unwrap_or_else(|| {
            let passages = self.passages(&turn.gate.turn.request);
            slips::corrections(&self.files, &self.failure, &passages, &self.leads)
        });
        let mut told = None;
        while let Some(patch) = untried.pop() {
            let candidate = patch.candidate(&self.files);
            let is_steered = turn.gate.services.controls.interjections.pending_count() > 0;
            if is_steered || !self.may_vary(turn, &candidate, began + left).await {
                untried.push(patch);
                break;
            } else if !self.is_new(&candidate)
                || !is_sound(&self.files.0[patch.file], &candidate.text)
            {
                continue;
            }
            turn.check_limits()?;
            if told.is_none_or(|at: Instant| at.elapsed() > PROGRESS_TIME) {
                let tried = self.slips.tried;
                let notice = format!("trying small changes without the model ({tried} so far)");
                turn.gate.services.recorder.events.inform(notice);
                told = Some(Instant::now());
            }
            self.slips.tried += 1;
            let Some(finding) = self.test_patched(turn, &candidate).await? else { break };
            if self.passes(&finding) {
                if self.is_void(turn, &patch).await? {
                    continue;
                }
                self.files.0[patch.file].set(candidate.text);
                self.is_unaided = true;
                return Ok(true);
            } else if finding.trial.census.is_milder_than(&self.census)
                && self.slips.partial.len() < MAX_PARTIAL
            {
                untried.extend(self.slips.partial.iter().filter_map(|it| it.with(&patch)));
                self.slips.partial.push(patch);
            }
        }
        (self.slips.untried, self.slips.spent) =
            (Some(untried), self.slips.spent + began.elapsed());
        Ok(false)
    }
}
