//! The attempts in which the model ends a diff. They are many and short, so their runs are not shown.

use std::time::{Duration, Instant};

use super::super::candidates::{Candidate, candidates};
use super::super::hunk::Hunk;
use super::super::places::Passage;
use super::super::plan::{self, Question, Spot};
use super::super::request::{Asking, Wanted, request};
use super::super::slips;
use super::super::words::words;
use super::{Progress, Search};
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::protocol::Event;
use crate::text::markdown::code_block;
use crate::verify::Finding;

const MAX_HUNKS: usize = 60;
/// With slow tests there are as many as can be tested in this time.
const TESTING_TIME: Duration = Duration::from_secs(240);
const VARIED_TEMPERATURE: f64 = 0.9;
/// For a reply's condition at the other leads.
const REARRANGING_TIME: Duration = Duration::from_secs(2);
/// For the small changes that are tried in place of a reply that passes.
const MAX_GENTLER: usize = 30;
const GENTLER_TIME: Duration = Duration::from_secs(5);
/// A change that mends only some tests waits this many attempts for one that mends more. Among so
/// many replies it is often a lucky one, and there is no way back from it.
const WAITED_ATTEMPTS: usize = 9;

#[derive(Default)]
pub struct Hunks {
    is_possible: bool,
    /// The server has turned one down.
    is_refused: bool,
    /// With the round in which it is kept.
    partial: Option<(Candidate, Finding, usize)>,
}

impl Search {
    /// A larger model does better when it can think, and none is worth a question for each run.
    pub(super) async fn renew_hunks(&mut self, turn: &Turn<'_>) {
        let open = self.files.0.iter().filter(|it| it.may_change()).map(|it| &*it.path);
        self.hunks.partial = None;
        self.hunks.is_possible = turn.model.is_small()
            && turn.model.continues_text()
            && self.may_patch(turn)
            && self.bench.is_unasked(turn, &Vec::from_iter(open)).await;
    }

    pub(super) fn plan_hunks(&self, passages: &[Passage]) -> Vec<Question> {
        let most = MAX_HUNKS.min(TESTING_TIME.div_duration_f64(self.tests_took) as usize);
        let is_wanted = self.hunks.is_possible && !self.hunks.is_refused;
        plan::hunks(&self.files, passages, &self.leads, if is_wanted { most } else { 0 })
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
        let all = slips::corrections(&self.files, &self.failure, &own, &[]).into_iter().rev();
        let all = all.take(MAX_GENTLER).filter(|it| is_whole(&it.candidate(&self.files).text));
        let all = Vec::from_iter(all);
        self.is_unaided = self.keep_one_of(turn, all, Instant::now() + GENTLER_TIME).await?;
        Ok(self.is_unaided)
    }

    /// `is_last` if another kind of question follows.
    pub(super) async fn end_hunk(
        &mut self,
        turn: &mut Turn<'_>,
        (spot, hunk): (&Spot, &Hunk),
        is_repeat: bool,
        is_last: bool,
    ) -> Result<Progress, Stop> {
        let (recorder, at) = (&turn.gate.services.recorder, spot.passage.file);
        let (case, question) =
            (self.case(&turn.gate.turn.request), Question::Hunk(spot.clone(), hunk.clone()));
        self.announce(turn, &question)?;
        let rules = turn.conversation.instructions().trim();
        let asking = Asking {
            system: &if rules.is_empty() { String::new() } else { format!("{rules}\n\n") },
            text: &case.message(&question),
            exchanges: Vec::new(),
            temperature: if is_repeat { VARIED_TEMPERATURE } else { 0.0 },
            cap: Some(case.enough(&question)),
            wanted: Wanted::Hunk(hunk.copy(&self.files.0[at])),
        };
        let Some(answer) = request(turn, asking).await? else {
            self.hunks.is_refused = true;
            return Ok(match self.hunks.partial.take() {
                Some((candidate, finding, _)) => self.build_on(turn, candidate, finding),
                None => Progress::Refused,
            });
        };
        let shown = hunk.ended(&self.files.0[at], &answer.text);
        recorder.events.emit(Event::Text { delta: recorder.redact(&code_block("diff", &shown)) });
        let mut all = candidates(&self.files, &question, &answer);
        all.retain(|it| self.is_new(it));
        let first = all.first().filter(|_| !self.leads.is_empty());
        let rearranged = first.map(|it| slips::rearranged(&self.files, it, spot.line, &self.leads));
        while !all.is_empty() {
            let batch = Vec::from_iter(all.drain(..self.lanes(turn).await?.min(all.len())));
            let findings = self.test_each(turn, &batch).await?;
            if findings.is_empty() {
                return Ok(Progress::Blocked);
            }
            for (candidate, finding) in batch.into_iter().zip(findings) {
                let partial = self.hunks.partial.as_ref();
                let rival = partial.map_or(&self.census, |(_, it, _)| &it.trial.census);
                if self.passes(&finding) {
                    if !self.keep_gentler(turn, spot, &candidate).await? {
                        self.trim(turn, candidate).await?;
                    }
                    return Ok(Progress::Passed);
                } else if finding.trial.census.is_milder_than(rival) {
                    let due = partial.map_or(self.round + WAITED_ATTEMPTS, |(.., due)| *due);
                    self.hunks.partial = Some((candidate, finding, due));
                }
            }
        }
        let deadline = Instant::now() + REARRANGING_TIME;
        if self.keep_one_of(turn, rearranged.unwrap_or_default(), deadline).await? {
            return Ok(Progress::Passed);
        }
        Ok(match self.hunks.partial.take_if(|(.., due)| is_last || *due <= self.round) {
            Some((candidate, finding, _)) => self.build_on(turn, candidate, finding),
            None => Progress::NoBetter,
        })
    }
}
