//! Finds the cases that the code lacks, and adds one branch after another where a test needs several.

use std::time::Duration;

use super::super::candidates::{Candidate, is_sound};
use super::super::cases::{self, Choice, Missing};
use super::super::file::File;
use super::super::plan::Question;
use super::{Progress, Search};
use crate::agent::error::Stop;
use crate::agent::turn::Turn;

/// For the runs that try a text in each branch there is.
const JOINING_TIME: Duration = Duration::from_secs(20);
/// After the first, for one test.
const MAX_FURTHER: usize = 9;

/// What `new` has more than `old`, in one piece.
fn addition<'a>(old: &str, new: &'a str) -> &'a str {
    let same = old.chars().zip(new.chars()).take_while(|(a, b)| a == b);
    let start = same.map(|(c, _)| c.len_utf8()).sum();
    new.get(start..start + new.len().saturating_sub(old.len())).unwrap_or_default()
}

impl Search {
    pub(super) async fn find_missing(
        &self,
        turn: &mut Turn<'_>,
        wanted: impl Fn(&File, &Choice) -> bool,
    ) -> Result<Vec<Missing>, Stop> {
        if !self.may_watch(turn) {
            return Ok(Vec::new());
        }
        let choices = cases::choices(&self.files, wanted);
        let finding = self.watch(turn, cases::watching(&self.files, &choices)).await?;
        Ok(finding.map(|it| cases::missing(&choices, &it.sightings)).unwrap_or_default())
    }

    /// Gives the first missing text to a branch that exists, if the tests pass with just one of them.
    /// Where several do, the tests say too little about it.
    pub(super) async fn join_branch(&mut self, turn: &mut Turn<'_>) -> Result<bool, Stop> {
        let Some(missing) = self.missing.first() else { return Ok(false) };
        let (at, file) = (missing.choice.file, &self.files.0[missing.choice.file]);
        let texts = missing.joined(file).filter(|text| is_sound(file, text));
        let mut all = Vec::from_iter(texts.map(|text| Candidate { file: at, text }));
        all.retain(|it| self.is_new(it));
        if all.is_empty() || self.runs.took() * all.len() as u32 > JOINING_TIME {
            return Ok(false);
        }
        let mut passing = Vec::new();
        for batch in all.chunks(self.lanes(turn).await?) {
            turn.check_limits()?;
            let findings = self.test_each(turn, batch).await?;
            if findings.is_empty() {
                return Ok(false);
            }
            passing.extend(batch.iter().zip(findings).filter(|(_, it)| self.passes(it)));
        }
        let [(only, finding)] = &passing[..] else { return Ok(false) };
        self.runs.note_fix(finding);
        self.files.0[at].set(only.text.clone());
        self.is_unaided = true;
        Ok(true)
    }

    /// Goes on from a branch that breaks nothing, while the failing tests come to another missing
    /// case. Unless fewer fail in the end, none of those branches is kept.
    pub(super) async fn add_further(
        &mut self,
        turn: &mut Turn<'_>,
        first: Candidate,
        example: usize,
        temperature: f64,
    ) -> Result<Progress, Stop> {
        let (file, before) = (first.file, self.files.0[first.file].text.clone());
        let (mut progress, mut added) = (Progress::Harmless(first), Vec::new());
        while let Progress::Harmless(Candidate { text, .. }) = &progress
            && added.len() < MAX_FURTHER
        {
            added.push(addition(&self.files.0[file].text, text).to_owned());
            self.files.0[file].set(text.clone());
            let missing = self.find_missing(turn, |_, choice| choice.file == file).await?;
            let Some(next) = missing.into_iter().next() else { break };
            progress = self.attempt(turn, &Question::Branch(next, example), temperature).await?;
        }
        match progress {
            Progress::Passed => self.drop_unneeded(turn, file, &added).await?,
            Progress::Better => {}
            _ => self.files.0[file].set(before),
        }
        Ok(progress)
    }

    /// A text may have been meant for the last `else`.
    async fn drop_unneeded(
        &mut self,
        turn: &mut Turn<'_>,
        file: usize,
        added: &[String],
    ) -> Result<(), Stop> {
        for branch in added {
            let without = Candidate { file, text: self.files.0[file].text.replacen(branch, "", 1) };
            if self.test(turn, &without, false).await?.is_some_and(|it| self.passes(&it)) {
                self.files.0[file].set(without.text);
            }
        }
        Ok(())
    }
}
