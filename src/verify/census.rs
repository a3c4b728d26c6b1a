//! Which tests one run reported, and how each ended.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::content::is_javascript;
use crate::protocol::TestCounts;
use crate::text::clip;

const MAX_NAMES: usize = 200_000;
const MAX_CASES: usize = 1000;
const MAX_NAME_CHARACTERS: usize = 200;

/// Of two tests with one name, the later variant counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Skipped,
    Passed,
    Failed,
}

#[derive(Clone, Debug, Default)]
pub struct Census {
    /// None if no runner reported anything.
    pub counts: Option<TestCounts>,
    /// Files or packages whose tests could not be loaded.
    pub(super) unloaded: Vec<String>,
    /// Files of tests that node loaded, and that ended before they had declared one.
    pub(super) hollow: Vec<String>,
    names: BTreeMap<String, Ending>,
    /// Of the tests that were named.
    pub(super) named: TestCounts,
    pub(super) skips: BTreeSet<Skip>,
    /// How many subtests each test had. Only our own reporter tells, and then for all tests.
    subtests: BTreeMap<String, u64>,
    /// Each subtest that failed: its test, which pytest reports as passed, and such as `(n=2)`.
    pub(super) failed_cases: Vec<(String, String)>,
    /// Where TAP names no test, the comments under which an assertion failed.
    pub(super) failed_titles: BTreeSet<String>,
    /// The sources that the output of a failing run names.
    pub(super) mentioned: Vec<PathBuf>,
    /// Those in which it has a frame, as JavaScript writes them.
    pub(super) framed: BTreeSet<PathBuf>,
    /// The first report with a failure, if the run wrote those to files.
    pub(super) failing_file: Option<PathBuf>,
    /// How many times failures were counted.
    failing_reports: u64,
}

/// What a runner says of a skip. Either part may be empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Skip {
    /// Where it was raised.
    pub file: PathBuf,
    pub reason: String,
}

impl Census {
    pub(super) fn name(&mut self, name: &str, ending: Ending) {
        add(&mut self.named, ending, 1);
        if self.names.len() < MAX_NAMES {
            let known =
                self.names.entry(clip(name.trim(), MAX_NAME_CHARACTERS).into()).or_insert(ending);
            *known = ending.max(*known);
        }
    }

    /// For a runner whose totals are not read.
    pub(super) fn name_and_count(&mut self, name: &str, ending: Ending) {
        self.name(name, ending);
        self.count(ending, 1);
    }

    pub(super) fn count(&mut self, ending: Ending, number: u64) {
        self.failing_reports += u64::from(ending == Ending::Failed && number > 0);
        add(self.counts.get_or_insert_default(), ending, number);
    }

    pub(super) fn note_skip(&mut self, file: &str, reason: &str) {
        if self.skips.len() < MAX_NAMES {
            self.skips.insert(Skip { file: file.into(), reason: reason.into() });
        }
    }

    pub(super) fn note_subtests(&mut self, test: &str, number: u64) {
        if self.subtests.len() < MAX_NAMES {
            let known = self.subtests.entry(clip(test, MAX_NAME_CHARACTERS).into()).or_default();
            *known = known.saturating_add(number);
        }
    }

    pub(super) fn note_failed_case(&mut self, test: &str, description: &str) {
        if self.failed_cases.len() < MAX_CASES && !description.is_empty() {
            let clipped = |text| clip(text, MAX_NAME_CHARACTERS).into();
            self.failed_cases.push((clipped(test), clipped(description)));
        }
    }

    pub(super) fn note_failed_title(&mut self, title: &str) {
        if self.failed_titles.len() < MAX_CASES {
            self.failed_titles.insert(clip(title, MAX_NAME_CHARACTERS).into());
        }
    }

    /// A test that failed here and has fewer subtests `later`, with both numbers.
    pub(super) fn fewer_cases_in(&self, later: &Self) -> Option<(&str, u64, u64)> {
        self.with(Ending::Failed).find_map(|test| {
            let (then, now) =
                (*self.subtests.get(test)?, later.subtests.get(test).map_or(0, |it| *it));
            (now < then).then_some((test, then, now))
        })
    }

    /// As if these tests had not been there.
    pub(super) fn without(&self, is_gone: impl Fn(&str, Ending) -> bool) -> Self {
        let mut rest = self.clone();
        for (name, ending) in self.names.iter().filter(|(name, it)| is_gone(name, **it)) {
            rest.names.remove(name);
            for counts in rest.counts.iter_mut().chain([&mut rest.named]) {
                let count = count_of(counts, *ending);
                *count = count.saturating_sub(1);
            }
        }
        rest
    }

    pub(super) fn could_not_load(&mut self, name: &str) {
        self.counts.get_or_insert_default();
        if self.unloaded.len() < MAX_NAMES {
            self.unloaded.push(clip(name.trim(), MAX_NAME_CHARACTERS).into());
        }
    }

    /// For a comparison with tests that may rightly have other names.
    pub fn without_names(self) -> Self {
        Self { counts: self.counts, ..Self::default() }
    }

    /// It asks of another run only that it reports tests, if this one did.
    pub(super) fn emptied(&self) -> Self {
        Self { counts: self.counts.map(|_| TestCounts::default()), ..Self::default() }
    }

    pub(super) fn ran(&self) -> u64 {
        self.counts.map_or(0, |counts| counts.passed.saturating_add(counts.failed))
    }

    /// How many tests must run again. Many runners count one test's failure several times, for its
    /// subtests, its assertions or a hook. And a command may run its tests again if they fail.
    pub(super) fn floor(&self) -> u64 {
        let Some(counts) = self.counts else { return 0 };
        let [passed, failed] =
            [Ending::Passed, Ending::Failed].map(|it| self.with(it).count() as u64);
        let runs = counts.failed.checked_div(failed).unwrap_or(1).min(self.failing_reports).max(1);
        (counts.passed / runs)
            .max(passed.min(counts.passed))
            .saturating_add(counts.failed.min(failed))
    }

    pub(super) fn skipped(&self) -> u64 {
        self.counts.map_or(0, |counts| counts.skipped)
    }

    /// Whether a test of this name passed in another module, where `earlier` had none.
    pub(super) fn has_moved(&self, name: &str, earlier: &Self) -> bool {
        let Some((_, own)) = name.rsplit_once("::") else { return false };
        let mut new = self.with(Ending::Passed).filter(|it| earlier.ending(it).is_none());
        new.any(|it| it.rsplit("::").next() == Some(own))
    }

    pub(super) fn has_failures(&self) -> bool {
        self.counts.is_some_and(|counts| counts.failed > 0) || !self.unloaded.is_empty()
    }

    /// Whether a test that is not named here did not pass. Most runners name only failures unasked.
    pub(super) fn names_all(&self) -> bool {
        self.counts.is_some_and(|counts| self.named.passed >= counts.passed)
    }

    pub(super) fn ending(&self, name: &str) -> Option<Ending> {
        self.names.get(name).copied()
    }

    pub(super) fn with(&self, ending: Ending) -> impl Iterator<Item = &str> {
        self.names.iter().filter(move |(_, own)| **own == ending).map(|(name, _)| &**name)
    }

    /// The tests that ran here, and are known not to have run in `later`.
    pub(super) fn lost_in<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a str> {
        let ran = self.with(Ending::Failed).chain(self.with(Ending::Passed));
        ran.filter(|name| later.ending(name).map_or(later.names_all(), |it| it == Ending::Skipped))
    }

    /// The files that did not load here, and of whose tests `later` may have run none.
    pub(super) fn unheard_in(&self, later: &Self) -> Vec<String> {
        let is_unheard = |file: &&String| match later.names_all() {
            _ if is_javascript(file.as_ref()) => later.hollow.contains(file),
            true => !later.names.keys().any(|it| it.starts_with(*file)),
            false => later.ran() <= self.ran(),
        };
        self.unloaded.iter().filter(is_unheard).cloned().collect()
    }

    /// Whether a case of the same test ran. The names of cases may come from the code.
    pub(super) fn ran_a_case_of(&self, name: &str) -> bool {
        let Some((test, _)) = name.split_once('[') else { return false };
        let start = format!("{test}[");
        let mut cases =
            self.names.range(start.clone()..).take_while(|(it, _)| it.starts_with(&start));
        cases.any(|(_, ending)| *ending != Ending::Skipped)
    }
}

fn count_of(counts: &mut TestCounts, ending: Ending) -> &mut u64 {
    match ending {
        Ending::Passed => &mut counts.passed,
        Ending::Failed => &mut counts.failed,
        Ending::Skipped => &mut counts.skipped,
    }
}

fn add(counts: &mut TestCounts, ending: Ending, number: u64) {
    let count = count_of(counts, ending);
    *count = count.saturating_add(number);
}
