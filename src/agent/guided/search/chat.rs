//! An attempt in which the model is asked a question, and its reply is tested in each way that it may be meant.

use std::time::Instant;

use super::super::ask::SYSTEM;
use super::super::candidates::{Candidate, candidates};
use super::super::plan::Question;
use super::super::request::{Asking, Wanted, request};
use super::super::slips;
use super::{Progress, Room, Search, VARYING_TIME};
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::verify::Finding;

/// Added for each varied answer that was nothing new, as a small model clings to what it has read.
const WARMING: f64 = 0.1;
const HIGHEST_TEMPERATURE: f64 = 1.2;
/// For a model that explains before it answers.
const PROSE_TOKENS: u64 = 200;

impl Search {
    pub(super) async fn attempt(
        &mut self,
        turn: &mut Turn<'_>,
        question: &Question,
        temperature: f64,
    ) -> Result<Progress, Stop> {
        let (gate, began) = (turn.gate, Instant::now());
        Self::announce(turn, &question.subject(&self.files))?;
        let case = self.case(&gate.turn.request);
        let mut text = case.message(question);
        if temperature > 0.0 || self.files.0.iter().any(|file| file.is_changed()) {
            text += &case.reminder();
        }
        let system = format!("{SYSTEM}{}", turn.conversation.instructions());
        let cap = match self.room {
            Room::Code => Some(case.enough(question)),
            Room::Prose => Some(case.enough(question) + PROSE_TOKENS),
            Room::Reasoning => None,
        };
        let wanted = if question.spot().is_some() { Wanted::Lines } else { Wanted::Code };
        let exchanges = case.exchanges(question);
        let asking = Asking { system: &system, text: &text, exchanges, temperature, cap, wanted };
        let Some(answer) = request(turn, asking).await? else {
            return Ok(Progress::Blocked);
        };
        let has_no_code =
            answer.text.trim().is_empty() || answer.is_cut && !answer.text.contains("```");
        let room = match self.room {
            _ if answer.has_reasoning => Room::Reasoning,
            Room::Code if has_no_code => Room::Prose,
            room => room,
        };
        if std::mem::replace(&mut self.room, room) != room && has_no_code {
            return Ok(Progress::Cramped);
        }

        let deadline = Instant::now() + began.elapsed().max(VARYING_TIME);
        let (mut best, mut is_first): (Option<(Candidate, Finding)>, _) = (None, true);
        let all = candidates(&self.files, question, &answer);
        let rearranged = all.first().zip(question.spot()).filter(|_| self.may_patch(turn));
        let rearranged = rearranged
            .map(|(first, it)| slips::rearranged(&self.files, first, it.line, &self.leads));
        // The same branch may lead on to another than before.
        let is_branch = matches!(question, Question::Branch(..));
        for candidate in all {
            if !is_first && !self.may_vary(turn, &candidate, deadline).await {
                break;
            } else if !self.is_new(&candidate) && !is_branch {
                continue;
            }
            is_first = false;
            let Some(finding) = self.test(turn, &candidate, is_branch).await? else {
                return Ok(Progress::Blocked);
            };
            let finding = self.recheck(turn, &candidate, finding).await?;
            if self.passes(&finding) {
                self.runs.note_fix(&finding);
                self.trim(turn, candidate).await?;
                return Ok(Progress::Passed);
            }
            let rival = best.as_ref().map_or(&self.census, |(_, it)| &it.trial.census);
            if finding.trial.census.is_milder_than(rival) {
                best = Some((candidate, finding));
            } else if is_branch
                && best.is_none()
                && finding.trial.census.is_no_worse_than(self.near_census())
            {
                return Ok(Progress::Harmless(candidate));
            }
        }
        if self.keep_one_of(turn, rearranged.unwrap_or_default(), deadline).await? {
            return Ok(Progress::Passed);
        }
        if is_first && temperature > 0.0 {
            self.varied_temperature = HIGHEST_TEMPERATURE.min(temperature + WARMING);
        }
        let Some((candidate, finding)) = best else {
            let outcome = if is_first { "holds nothing new to test" } else { "is no better" };
            gate.services.recorder.events.inform(format!("that reply {outcome}"));
            return Ok(Progress::NoBetter);
        };
        Ok(self.build_on(turn, candidate, finding))
    }
}
