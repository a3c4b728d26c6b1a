//! What the search does without the model: it tries the usual slips.

use std::time::{Duration, Instant};

use super::super::candidates::{Candidate, is_sound};
use super::super::slips::{self, Patch};
use super::Search;
use crate::agent::Held;
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::protocol::SandboxLevel;
use crate::verify::Finding;

/// In all.
const SLIPS_TIME: Duration = Duration::from_secs(75);
/// Until the model has had its attempts, slips get as much time as those took, up to this. The
/// likely ones are tried by then, and the rest get one part in so many.
const EARLY_TIME: Duration = Duration::from_secs(20);
const LATE_SHARE: u32 = 7;
/// Less is not worth a start.
const LEAST_TIME: Duration = Duration::from_secs(3);
const ATTEMPTS_BEFORE_SLIPS: u32 = 4;
/// These runs are too many to show, so their number is told this often.
const PROGRESS_TIME: Duration = Duration::from_secs(15);
/// Of the patches that mend some tests, and so are tried together.
const MAX_PARTIAL: usize = 6;
/// For the runs that ask whether the tests need the conditions of a fix.
const JUDGING_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Slips {
    /// The likeliest last. None until they are needed for the files as they now are.
    untried: Option<Vec<Patch>>,
    partial: Vec<Patch>,
    tried: usize,
    spent: Duration,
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

    async fn test_patched(
        &mut self,
        turn: &mut Turn<'_>,
        candidate: &Candidate,
    ) -> Result<Option<Finding>, Stop> {
        Ok(self.test_each(turn, std::slice::from_ref(candidate)).await?.pop())
    }

    /// Whether the tests would pass as well with the patch's line out of action, or that is not known.
    async fn is_void(&mut self, turn: &mut Turn<'_>, patch: &Patch) -> Result<bool, Stop> {
        for void in patch.voids(&self.files) {
            let finding = self.test_patched(turn, &void.candidate(&self.files)).await?;
            if finding.is_none_or(|it| self.passes(&it)) || self.spare_time(turn).is_zero() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Keeps a patch with which the tests pass, if they can judge it. Any other that does better is
    /// tried again if the model writes it.
    async fn takes(
        &mut self,
        turn: &mut Turn<'_>,
        patch: &Patch,
        finding: &Finding,
    ) -> Result<bool, Stop> {
        let (candidate, passes) = (patch.candidate(&self.files), self.passes(finding));
        if passes && !self.is_void(turn, patch).await? {
            self.runs.note_fix(finding);
            self.files.0[candidate.file].set(candidate.text);
            return Ok(true);
        } else if passes || finding.trial.census.is_milder_than(&self.census) {
            self.tried.0.remove(&self.hash(&candidate));
        }
        Ok(false)
    }

    /// The place of a changed condition that can be made constant while the tests still pass.
    pub(super) async fn find_unjudged(
        &mut self,
        turn: &mut Turn<'_>,
    ) -> Result<Option<String>, Stop> {
        let deadline = Instant::now() + JUDGING_TIME;
        let probes = if self.may_patch(turn) { slips::of_changes(&self.files) } else { Vec::new() };
        for (lead, patch) in probes {
            let (candidate, file) = (patch.candidate(&self.files), &self.files.0[lead.file]);
            let place = format!("{}:{}", file.path, lead.line + 1);
            if is_sound(file, &candidate.text)
                && self.may_vary(turn, &candidate, deadline).await
                && self.test_patched(turn, &candidate).await?.is_some_and(|it| self.passes(&it))
            {
                return Ok(Some(place));
            }
        }
        Ok(None)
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
                if self.takes(turn, patch, &finding).await? {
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
            if turn.is_steered()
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
        if !self.may_patch(turn) || left < LEAST_TIME + self.runs.took() {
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
                if self.takes(turn, &patch, &finding).await? {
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
