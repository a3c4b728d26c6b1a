//! The attempts in which the model ends a diff. They are many and short, so their runs are not shown.

use std::time::{Duration, Instant};

use super::super::candidates::{Candidate, ended, is_sound};
use super::super::failure::Failure;
use super::super::frontier::{Frontier, Next};
use super::super::places::Passage;
use super::super::plan::{self, Hints, Spot};
use super::super::request::{Asking, Wanted, request};
use super::super::slips;
use super::super::words::words;
use super::{Progress, Search};
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::protocol::Event;
use crate::text::markdown::code_block;
use crate::verify::Finding;

/// In a row. More follow once each question has been put in a chat.
const MAX_HUNKS: usize = 90;
const HUNK_TOKENS: u64 = 56;
/// With slow tests there are as many as can be tested in this time.
const TESTING_TIME: Duration = Duration::from_secs(240);
const VARIED_TEMPERATURE: f64 = 0.9;
/// For small changes of a reply, and again after each that makes fewer tests fail.
const VARYING_TIME: Duration = Duration::from_secs(3);
/// For the small changes that are tried in place of a reply that passes.
const MAX_GENTLER: usize = 30;
const GENTLER_TIME: Duration = Duration::from_secs(5);
/// A change that mends only some tests waits this many attempts for one that mends more. Among so
/// many replies it is often a lucky one, and there is no way back from it.
const WAITED_ATTEMPTS: usize = 9;
/// If the same test still fails, the change is likely to suit just one of its inputs.
const WAITED_FOR_THE_SAME_TEST: usize = 30;

#[derive(Default)]
pub struct Hunks {
    is_possible: bool,
    /// The server has turned one down.
    is_refused: bool,
    frontier: Frontier,
    /// How many have been ended in a row.
    ended: usize,
    /// With the number of those at which it is kept.
    partial: Option<(Candidate, Finding, usize)>,
}

impl Search {
    /// A larger model does better when it can think, and none is worth a question for each run.
    pub(super) async fn renew_hunks(&mut self, turn: &Turn<'_>) {
        let open = self.files.0.iter().filter(|it| it.may_change()).map(|it| &*it.path);
        self.hunks = Hunks { is_refused: self.hunks.is_refused, ..Hunks::default() };
        self.hunks.is_possible = turn.model.is_small()
            && turn.model.continues_text()
            && self.may_patch(turn)
            && self.bench.is_unasked(turn, &Vec::from_iter(open)).await;
    }

    pub(super) fn plan_hunks(&mut self, task: &str) {
        if self.hunks.is_possible && !self.hunks.is_refused {
            let (title, passages) = (self.case(task).title(), self.passages(task));
            let (leads, oddities, title) = (&*self.leads, &*self.oddities, title.as_deref());
            let (cleared, unraised) = (&self.cleared, self.failure.unraised());
            let hints = Hints { leads, cleared, oddities, title, unraised };
            self.hunks.frontier = Frontier::new(plan::openings(&self.files, &passages, hints));
        }
    }

    fn has_more_hunks(&self) -> bool {
        let most = MAX_HUNKS.min(TESTING_TIME.div_duration_f64(self.runs.took()) as usize);
        self.hunks.ended < most && !self.hunks.is_refused && !self.hunks.frontier.is_empty()
    }

    pub(super) fn next_hunk(&mut self, is_due: bool) -> Option<Next> {
        if is_due && self.has_more_hunks() {
            self.hunks.ended += 1;
            return self.hunks.frontier.take();
        }
        self.hunks.ended = 0;
        None
    }

    /// A model may get a line to pass by leaving out a part that no test covers. A small change that
    /// passes with all of its words is then the safer fix.
    async fn keep_gentler(
        &mut self,
        turn: &mut Turn<'_>,
        spot: &Spot,
        passing: &Candidate,
    ) -> Result<bool, Stop> {
        let file = &self.files.0[passing.file];
        let old = file.part(&(spot.line..spot.line + 1));
        let count = |text: &str, word| words(text).filter(|it| *it == word).count();
        let is_whole = |text: &str| words(&old).all(|it| count(text, it) >= count(&file.text, it));
        if is_whole(&passing.text) {
            return Ok(false);
        }
        let own = [Passage { suspects: vec![(spot.line, 0.0)], ..spot.passage.clone() }];
        let all = slips::corrections(&self.files, &self.failure, &own, &[], &[]).into_iter().rev();
        let all = all.take(MAX_GENTLER).filter(|it| is_whole(&it.candidate(&self.files).text));
        let all = Vec::from_iter(all);
        self.is_unaided = self.keep_one_of(turn, all, Instant::now() + GENTLER_TIME).await?;
        Ok(self.is_unaided)
    }

    pub(super) async fn end_hunk(
        &mut self,
        turn: &mut Turn<'_>,
        Next { spot, hunk, is_drawn, oddity }: Next,
    ) -> Result<Progress, Stop> {
        let (recorder, at) = (&turn.gate.services.recorder, spot.passage.file);
        Self::announce(turn, &spot.subject(&self.files))?;
        let rules = turn.conversation.instructions().trim();
        let asking = Asking {
            system: &if rules.is_empty() { String::new() } else { format!("{rules}\n\n") },
            text: &self.case(&turn.gate.turn.request).document(&spot, &hunk),
            exchanges: Vec::new(),
            temperature: if is_drawn { VARIED_TEMPERATURE } else { 0.0 },
            cap: Some(HUNK_TOKENS),
            wanted: Wanted::Hunk(&hunk),
        };
        let Some(answer) = request(turn, asking).await? else {
            self.hunks.is_refused = true;
            return Ok(self.keep_partial(turn));
        };
        let shown = hunk.ended(&self.files.0[at], &answer.text);
        recorder.events.emit(Event::Text { delta: recorder.redact(&code_block("diff", &shown)) });
        self.hunks.frontier.hear(&answer.text, &answer.tokens);
        let texts = ended(&hunk, &self.files.0[at], &spot.passage, &answer).into_iter();
        let mut all = Vec::from_iter(texts.map(|text| Candidate { file: at, text }));
        if oddity.as_ref().is_some_and(|it| !it.is_edge) {
            all.retain(|it| !slips::is_canned(&self.files, it));
        }
        if let Some(ending) = self.test_ends(turn, &spot, all, oddity.is_some()).await? {
            return Ok(ending);
        }
        let is_last = !self.has_more_hunks();
        let is_due = self.hunks.partial.as_ref().is_some_and(|(.., due)| *due <= self.hunks.ended);
        Ok(if is_last || is_due { self.keep_partial(turn) } else { Progress::NoBetter })
    }

    /// How long a change that leaves the failure `after` waits.
    fn wait(&self, after: &Failure) -> usize {
        let first = |failure| {
            let all = self.files.failing_tests(failure);
            all.first().map(|it| (&it.file.path, it.lines.clone()))
        };
        if first(after) == first(&self.failure) {
            WAITED_FOR_THE_SAME_TEST
        } else {
            WAITED_ATTEMPTS
        }
    }

    /// The change that has waited for a better one, if there is any.
    pub(super) fn keep_partial(&mut self, turn: &Turn<'_>) -> Progress {
        match self.hunks.partial.take() {
            Some((candidate, finding, _)) => self.build_on(turn, candidate, finding),
            None => Progress::NoBetter,
        }
    }

    /// Tests what one reply may mean, and then for a moment what is near to that. None unless one
    /// passes, or the runs are refused. `has_run` if the failing tests are sure to reach its lines.
    async fn test_ends(
        &mut self,
        turn: &mut Turn<'_>,
        spot: &Spot,
        mut untried: Vec<Candidate>,
        has_run: bool,
    ) -> Result<Option<Progress>, Stop> {
        let (mut near, mut is_retouched, mut deadline) = (Vec::new(), false, None);
        loop {
            if untried.is_empty() {
                untried = std::mem::take(&mut near);
                untried.retain(|it| is_sound(&self.files.0[it.file], &it.text));
                deadline.get_or_insert_with(|| Instant::now() + VARYING_TIME);
            }
            if untried.is_empty() || deadline.is_some_and(|it| it < Instant::now()) {
                return Ok(None);
            }
            let (lanes, mut batch) = (self.lanes(turn).await?, Vec::new());
            while batch.len() < lanes && !untried.is_empty() {
                batch.extend(Some(untried.remove(0)).filter(|it| self.is_new(it)));
            }
            if batch.is_empty() {
                continue;
            }
            let findings = self.test_each(turn, &batch).await?;
            if findings.is_empty() {
                return Ok(Some(Progress::Blocked));
            }
            for (candidate, finding) in batch.into_iter().zip(findings) {
                let finding = self.recheck(turn, &candidate, finding).await?;
                if self.passes(&finding) {
                    self.runs.note_fix(&finding);
                    if !self.keep_gentler(turn, spot, &candidate).await? {
                        self.trim(turn, candidate).await?;
                    }
                    return Ok(Some(Progress::Passed));
                } else if self.mends_a_test(turn, &finding) {
                    self.hunks.frontier.warm();
                }
                let (census, partial) = (&finding.trial.census, self.hunks.partial.as_ref());
                if !is_retouched
                    && census.failures().is_some_and(|it| Some(it) <= self.census.failures())
                {
                    let after = Failure::of(&finding, turn);
                    near =
                        slips::retouched(&self.files, &candidate, [&self.failure, &after], has_run);
                    is_retouched = !near.is_empty();
                }
                if census.is_milder_than(partial.map_or(&self.census, |it| &it.1.trial.census)) {
                    let repeated = slips::repeated(&self.files, &candidate).into_iter();
                    near.splice(0..0, repeated.chain(slips::hoisted(&self.files, &candidate)));
                    if deadline.take().is_some() {
                        untried.clear();
                    }
                    let due = self.hunks.ended + self.wait(&Failure::of(&finding, turn));
                    let due = partial.map_or(due, |(.., known)| due.min(*known));
                    self.hunks.partial = Some((candidate, finding, due));
                }
            }
        }
    }
}
