//! What "passed" takes: the tests as the change found them pass on the new code, each that ran
//! before runs again, and the tests as the change left them pass too.

use super::census::{Census, Ending};
use super::change::{Changes, State};
use super::trial::{Trial, Trials};
use super::{Result, VerifyError};
use crate::protocol::{TestVerdict, VerdictStatus};
use crate::text::count;
use crate::workspace::shown;

/// How code ends its process, or the output of it, and how it skips the test that called it.
const WAYS_OUT: &[&str] = &[
    "exit", "Exit", "quit", "exec", "kill", "abort", "dup2", "stdout", "stderr", "unittest",
    "pytest",
];
const SKIPS: &[&str] = &["SkipTest", "skipTest", "pytest.skip", "xfail", "importorskip", ".Skip"];
const MAX_LISTED: usize = 100;
const NAMED_IN_A_REASON: usize = 3;

/// Why a run is no pass.
#[derive(Clone, Debug)]
pub struct Fault {
    pub status: VerdictStatus,
    pub reason: String,
}

impl Trial {
    /// `reference` is a run of the same tests on other code, which this one must not fall short of.
    pub fn fault(&self, reference: Option<&Census>) -> Option<Fault> {
        let fault = |status, reason: &str| Some(Fault { status, reason: reason.into() });
        let now = &self.census;
        if self.exit_code() != Some(0) {
            return fault(VerdictStatus::Failed, "the tests fail");
        }
        if now.has_failures() {
            return fault(
                VerdictStatus::Failed,
                "the command exited with 0, but its runner reported failures",
            );
        }
        if now.ran() == 0
            && (now.counts.is_some() || reference.is_some_and(|it| it.counts.is_some()))
        {
            return fault(VerdictStatus::NoTests, "the command exited with 0, but no test ran");
        }
        let before = reference?;
        let has_more_skips = now.skipped() > before.skipped() && now.ran() < before.ran();
        let is_short = has_more_skips || now.ran() < before.floor();
        // A name may hold a time or a path. So one that passed may go, if as many tests ran.
        let matters = |name: &&str| {
            is_short
                || now.ending(name).is_some()
                || (before.ending(name) == Some(Ending::Failed)
                    && !now.ran_a_case_of(name)
                    && !now.has_moved(name, before))
        };
        let reason = match &before.lost_in(now).filter(matters).collect::<Vec<_>>()[..] {
            [] if !is_short => return None,
            [] => format!("{} ran, of {} before", count(now.ran() as usize, "test"), before.ran()),
            lost => format!("{} ran before, and did not run again", some_of(lost)),
        };
        fault(VerdictStatus::TestsMissing, &reason)
    }
}

/// How much is asked of a change.
#[derive(Clone, Copy, Default)]
pub struct Standard {
    /// The user has agreed to its changes to the tests.
    pub allows_test_changes: bool,
    /// Nobody named the command, so tests that a project never had may stand for themselves.
    pub trusts_first_tests: bool,
    /// Also try the changed tests on the old code.
    pub tries_without_fix: bool,
}

pub struct Judged {
    pub verdict: TestVerdict,
    /// The run that decided, or that shows best what is wrong.
    pub trial: Trial,
}

/// `baseline` is the census from before the change. It is taken here if it is needed and missing.
pub async fn judge(
    trials: &Trials<'_>,
    changes: &Changes,
    baseline: &mut Option<Census>,
    standard: Standard,
) -> Result<Judged> {
    let changed: Vec<_> = changes.to_tests().map(|change| shown(&change.path)).collect();
    let as_left = trials.run(changes, State::AFTER).await?;
    if changes.is_empty() {
        baseline.get_or_insert_with(|| as_left.census.clone());
    } else if baseline.is_none() && (as_left.fault(None).is_none() || standard.tries_without_fix) {
        *baseline = Some(trials.run(changes, State::BEFORE).await?.census);
    }
    // Some scripts show their runner's report only when it fails. So does code that exits early.
    let is_quiet_now = as_left.census.counts.is_none()
        && baseline.as_ref().is_some_and(Census::has_failures)
        && changes.touches_code()
        && changes.beyond_new_tests().next().is_none()
        && !changes.adds_to_code(WAYS_OUT);
    let before = baseline.as_ref().filter(|_| !is_quiet_now);
    let mut verdict = TestVerdict::default();
    // Changed tests may be fewer, or have other names. Whether that is right, the old ones tell.
    let totals = before.map(Census::emptied);
    let mut fault = as_left.fault(if changed.is_empty() { before } else { totals.as_ref() });
    // The run before may not have reached the test that the code now skips.
    if before.is_some_and(|it| as_left.census.skipped() > it.skipped())
        && changes.adds_to_code(SKIPS)
    {
        let reason = "the code under test now skips a test".into();
        fault = fault.or(Some(Fault { status: VerdictStatus::TestsMissing, reason }));
    }
    let mut as_found = None;
    if fault.is_none() && !changed.is_empty() {
        let objection = match trials.run(changes, State::AS_FOUND).await {
            Ok(trial) => as_found.insert(trial).fault(before).map(|fault| fault.reason),
            Err(error @ VerifyError::NotKept(_)) => Some(error.to_string()),
            Err(error) => return Err(error),
        };
        let are_first = || {
            before.is_some_and(|it| it.ran() == 0)
                && as_left.census.ran() > 0
                && changes.only_adds_tests()
        };
        match objection.filter(|_| !(standard.trusts_first_tests && are_first())) {
            Some(_) if standard.allows_test_changes => verdict.test_changes_allowed = true,
            Some(objection) => {
                let reason = format!(
                    "only the changed tests pass. With {} put back, {objection}",
                    some_of(&changed)
                );
                fault = Some(Fault { status: VerdictStatus::TestsChanged, reason });
            }
            None => {}
        }
    }
    if standard.tries_without_fix && !changed.is_empty() && as_left.fault(None).is_none() {
        let passes = !changes.touches_code()
            || trials.run(changes, State::WITHOUT_FIX).await?.fault(None).is_none();
        verdict.fails_without_fix = Some(!passes);
    }

    compare(&mut verdict, before, &as_left.census, as_found.as_ref().map(|trial| &trial.census));
    verdict.ignored_files = listed(changes.ignored.iter().map(String::as_str));
    verdict.changed_test_files = listed(changed.iter().map(String::as_str));
    (verdict.status, verdict.reason) = match fault {
        Some(Fault { status, reason }) => (status, reason),
        None => (VerdictStatus::Passed, pass_reason(&verdict)),
    };
    let trial =
        as_found.filter(|_| verdict.status == VerdictStatus::TestsChanged).unwrap_or(as_left);
    Ok(Judged { verdict, trial })
}

/// The user has agreed to the changes that kept `verdict` from being a pass.
pub fn allow_test_changes(verdict: &mut TestVerdict) {
    (verdict.status, verdict.test_changes_allowed) = (VerdictStatus::Passed, true);
    verdict.reason = pass_reason(verdict);
}

fn pass_reason(verdict: &TestVerdict) -> String {
    let result = match verdict.tests {
        Some(tests) => format!("{} passed", count(tests.passed as usize, "test")),
        None => "the command named no tests, so its exit code of 0 decided".into(),
    };
    let result = match (verdict.test_changes_allowed, verdict.changed_test_files.is_empty()) {
        (true, _) => result + ", with changes to the tests that you allowed",
        (false, false) => result + ", and the tests as they were before the change pass too",
        (false, true) => result,
    };
    match &verdict.ignored_files[..] {
        [] => result,
        files => format!("{result}. That may rest on {}, which git ignores", some_of(files)),
    }
}

fn compare(
    verdict: &mut TestVerdict,
    before: Option<&Census>,
    now: &Census,
    as_found: Option<&Census>,
) {
    fn failing(census: &Census) -> impl Iterator<Item = &str> {
        census.with(Ending::Failed)
    }
    verdict.tests = now.counts;
    verdict.failing = listed(failing(now).chain(now.unloaded.iter().map(String::as_str)));
    let Some(before) = before else { return };
    // What the code did to the old tests shows where they ran on it.
    let old_tests = as_found.unwrap_or(now);
    let passes = |census: &Census, name: &str| match census.ending(name) {
        Some(ending) => ending == Ending::Passed,
        None => !census.names_all() && census.ran() >= before.ran() && census.unloaded.is_empty(),
    };
    verdict.fixed = listed(failing(before).filter(|name| passes(old_tests, name)));
    verdict.broken = listed(failing(old_tests).filter(|name| passes(before, name)));
    if now.unloaded.is_empty() && now.ran() > 0 || !now.has_failures() {
        verdict.removed = listed(before.lost_in(now));
    }
    if before.names_all() && before.unloaded.is_empty() {
        let all = now.with(Ending::Passed).chain(failing(now));
        verdict.added = listed(all.filter(|name| {
            before.ending(name).is_none() && as_found.is_some_and(|it| it.ending(name).is_none())
        }));
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    names.take(MAX_LISTED).map(str::to_owned).collect()
}

fn some_of(names: &[impl AsRef<str>]) -> String {
    let first = Vec::from_iter(names.iter().take(NAMED_IN_A_REASON).map(AsRef::as_ref)).join(", ");
    match names.len().saturating_sub(NAMED_IN_A_REASON) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
