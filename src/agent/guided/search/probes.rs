//! Diverts the suspect lines, and learns from what becomes of the failing tests.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use super::super::candidates::is_sound;
use super::super::failure::Failure;
use super::super::lead::Diversion;
use super::super::slips;
use super::Search;
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::verify::Finding;

const PROBING_TIME: Duration = Duration::from_secs(15);
/// Of the turn's time, one part in so many at most.
const PROBING_SHARE: u32 = 8;
const MAX_LEADS: usize = 3;
/// What is left of the odds that a condition is at fault, if it has one value throughout the failing
/// test and the other value mends nothing. That proves less if the test then fails somewhere else.
const CLEARED: f64 = 0.2;
const HALF_CLEARED: f64 = 0.55;
const GIST_LINES: usize = 4;

/// What a probe makes of the first failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    None,
    /// The same assertion fails in another way.
    Altered,
    /// Such as where the test no longer gets that far.
    Unknown,
    Mended,
}

impl Search {
    /// The lines of the first failing test that `failure` names, and that at which it failed before.
    fn failing_lines(&self, failure: &Failure) -> Option<(Vec<usize>, usize)> {
        let tests = self.files.failing_tests(&self.failure);
        let test = tests.first()?;
        let file = |frame| self.files.of_frame(frame).map(|at| &self.files.0[at].path);
        let own = failure.frames.iter().filter(|it| file(it) == Some(&test.file.path));
        Some((own.map(|it| it.line).filter(|it| test.lines.contains(it)).collect(), test.at?))
    }

    /// Whether a test that failed has passed, whatever became of the others.
    pub(super) fn mends_a_test(&self, turn: &Turn<'_>, finding: &Finding) -> bool {
        finding.trial.census.mends_one_of(self.near_census()).unwrap_or_else(|| {
            // A test that now fails at an earlier line may not have got to its own.
            self.failing_lines(&Failure::of(finding, turn)).is_some_and(|(lines, at)| {
                !lines.contains(&at) && lines.iter().max().is_none_or(|it| *it > at)
            })
        })
    }

    fn effect(&self, turn: &Turn<'_>, finding: &Finding) -> Effect {
        if finding.trial.fault(Some(self.near_census())).is_none()
            || self.mends_a_test(turn, finding)
        {
            return Effect::Mended;
        }
        let failure = Failure::of(finding, turn);
        let (before, after) = (self.failure.gist(GIST_LINES), failure.gist(usize::MAX));
        match self.failing_lines(&failure).is_some_and(|(lines, at)| lines.contains(&at)) {
            true if before.lines().all(|it| after.contains(it)) => Effect::None,
            true => Effect::Altered,
            false => Effect::Unknown,
        }
    }

    /// Finds the leads, first those that break the fewest other tests, and the conditions that are
    /// unlikely to be at fault.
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
        let (lanes, mut forced) = (self.lanes(turn).await?, BTreeMap::<_, Vec<_>>::new());
        for batch in allowed.chunks(lanes).take_while(|_| Instant::now() < deadline) {
            let candidates = Vec::from_iter(batch.iter().map(|(_, it)| it.candidate(&self.files)));
            let findings = self.sample_each(turn, &candidates).await?;
            if findings.is_empty() {
                break;
            }
            for ((lead, _), finding) in batch.iter().zip(findings) {
                let effect = self.effect(turn, &finding);
                if effect == Effect::Mended {
                    found.push((finding.trial.census.failures(), lead.clone()));
                }
                if matches!(lead.diversion, Diversion::Forced(_)) {
                    forced.entry((lead.file, lead.line)).or_default().push(effect);
                }
            }
        }
        found.sort_by_key(|(failures, _)| *failures);
        self.leads = found.into_iter().take(MAX_LEADS).map(|(_, lead)| lead).collect();
        let left = |(place, mut effects): (_, Vec<_>)| {
            effects.sort();
            match effects[..] {
                [Effect::None, Effect::None | Effect::Altered] => Some((place, CLEARED)),
                [Effect::None, Effect::Unknown] => Some((place, HALF_CLEARED)),
                _ => None,
            }
        };
        self.cleared = forced.into_iter().filter_map(left).collect();
        Ok(())
    }
}
