//! Traced runs of files in which the engine has put calls that note some values.

use std::time::Duration;

use super::super::bench::Run;
use super::super::candidates::Candidate;
use super::super::oddities;
use super::Search;
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::verify::Finding;

const WATCHING_TIME: Duration = Duration::from_secs(20);
/// For plain tests. With slower ones, no such run is made.
const SLOW_TESTS: Duration = Duration::from_secs(6);

impl Search {
    pub(super) fn may_watch(&self, turn: &Turn<'_>) -> bool {
        self.may_patch(turn) && self.runs.took() <= SLOW_TESTS
    }

    pub(super) async fn watch(
        &self,
        turn: &mut Turn<'_>,
        texts: Vec<(usize, String)>,
    ) -> Result<Option<Finding>, Stop> {
        let drafts = Vec::from_iter(texts.into_iter().map(|(file, text)| Candidate { file, text }));
        let paths = Vec::from_iter(drafts.iter().map(|it| &*self.files.0[it.file].path));
        if drafts.is_empty() || !self.bench.is_unasked(turn, &paths).await {
            return Ok(None);
        }
        let run = Run { variants: vec![&drafts], is_shown: false, ..self.traced(WATCHING_TIME) };
        Ok(self.bench.run(turn, &self.files, run).await?.map(|(_, it)| it))
    }

    pub(super) async fn find_oddities(&mut self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        if !self.may_watch(turn) || !self.files.are_traced() {
            return Ok(());
        }
        let passages = self.passages(&turn.gate.turn.request);
        // If the tests end otherwise, a read has had an effect, and only variables are read again.
        for has_parts in [true, false] {
            let (subjects, drafts) = oddities::watching(&self.files, &passages, has_parts);
            let finding = self.watch(turn, drafts).await?;
            let Some(it) = finding.filter(|it| it.trial.exit_code().is_some()) else { break };
            if it.trial.census.failures() == self.census.failures() {
                self.oddities = oddities::oddities(&subjects, &it.traits);
                break;
            }
        }
        if let Some(it) = self.oddities.first() {
            let (path, line) = (&self.files.0[it.file].path, it.line + 1);
            let notice =
                format!("unusual in the failing tests: `{}` at {path}:{line}", it.check.holds);
            turn.gate.services.recorder.events.inform(notice);
        }
        Ok(())
    }
}
