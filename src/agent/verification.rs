//! The verdict on a turn: has `verify` judge its changes, puts changed tests to the user, and makes
//! sure that the project still is the code that was tested.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::evidence::{Evidence, TestBench};
use super::questions::{Consent, Questions, Subject};
use super::services::Services;
use super::turn_state::TurnState;
use super::{EngineError, Held, OWN_CALL_PREFIX, blocking};
use crate::checkpoint::Found;
use crate::policy::Question;
use crate::protocol::VerdictStatus;
use crate::tools::SELF_VERIFY;
use crate::verify::{
    self, Change, Changes, Judged, Launcher, Role, Stamp, Standard, Trials, VerifyError, Version,
};
use crate::workspace::shown;

#[derive(Clone)]
pub struct TestJudge {
    services: Arc<Services>,
    turn: Arc<TurnState>,
}

impl TestJudge {
    pub fn new(services: Arc<Services>, turn: Arc<TurnState>) -> Self {
        Self { services, turn }
    }

    fn found(&self, path: &Path) -> Version {
        match self.turn.checkpoint.found(path) {
            Ok(Found::Nothing) => Version::Absent,
            Ok(Found::Folder) => Version::Folder,
            Ok(Found::File { bytes, mode }) => {
                Version::File { bytes: bytes.into(), executable: mode & 0o100 != 0 }
            }
            Ok(Found::Link(target)) => Version::Link(target),
            Ok(Found::NotKept) | Err(_) => Version::Unknown,
        }
    }

    /// Blocks. Ignored files that no build explains have the role `unbuilt`.
    fn changes(&self, command: &str, unbuilt: Role) -> Result<Changes, VerifyError> {
        let root = self.services.project.root();
        if let Some(proposal) = &self.services.tests.judging.proposal {
            return Ok(proposal.judged(root, command));
        }
        let mut paths = self.turn.checkpoint.changed_paths();
        // No command can read a secret file, and no copy may hold one.
        paths.retain(|path| !self.services.project.workspace.is_hidden(path));
        Changes::of_turn(root, command, &paths, &|path| self.found(path), unbuilt)
    }

    /// Runs `command` to learn something. That is no verdict.
    pub async fn experiment(
        &self,
        command: &str,
        launcher: &dyn Launcher,
        experiment: verify::Experiment,
    ) -> Result<verify::Finding, VerifyError> {
        let TestBench { copies, env, .. } = &self.services.tests;
        let copies = &copies[experiment.lane];
        let (root, level) = (self.services.project.root(), self.turn.ledger.held().sandbox);
        let secrets = self.services.policy.secrets().clone();
        let secrets = Arc::new(move || secrets.project_files());
        let trials =
            Trials { launcher, copies: copies.clone(), root, command, level, env, secrets };
        verify::experiment(trials, experiment).await
    }

    /// Runs `command` on as many states of the project as a verdict needs.
    pub async fn run(&self, command: &str, launcher: &dyn Launcher) -> Result<Judged, VerifyError> {
        let TestBench { judging, copies: [copies, ..], env, watch } = &self.services.tests;
        let (judge, line) = (self.clone(), command.to_owned());
        let first = self.turn.evidence.held().first.clone();
        // In this order, so that a change in between outdates the verdict.
        let read = move || {
            (
                Arc::new(Stamp::of(judge.services.project.root(), first.as_deref())),
                judge.changes(&line, Role::Test),
            )
        };
        let (stamp, changes) =
            tokio::task::spawn_blocking(read).await.map_err(|_| VerifyError::Stopped)?;
        let (changes, secrets) = (changes?, self.services.policy.secrets().clone());
        watch.compare(&stamp, &self.services.recorder.events);
        let first = self.turn.evidence.held().first.clone();
        if first.is_some() || !changes.is_empty() {
            let backdated = stamp.backdated(first.as_deref()).into_iter();
            copies
                .held()
                .refresh(backdated.filter(|path| !self.services.project.workspace.is_hidden(path)));
        }
        // A yes holds for the diff that was shown. Most verdicts need none.
        let is_wanted = self.turn.evidence.held().answered.is_some();
        let diff = if is_wanted { changes.test_diff() } else { String::new() };
        let (level, mut baseline, was_allowed) = {
            let (ledger, evidence) = (self.turn.ledger.held(), self.turn.evidence.held());
            let Evidence { baseline, answered, .. } = &*evidence;
            let baseline =
                baseline.clone().filter(|(own, _)| own == command).map(|(_, census)| census);
            (
                ledger.sandbox,
                baseline,
                answered.as_ref().is_some_and(|(shown, yes)| *yes && *shown == diff),
            )
        };
        let root = self.services.project.root();
        let secrets = Arc::new(move || secrets.project_files());
        let trials =
            Trials { launcher, copies: copies.clone(), root, command, level, env, secrets };
        let standard = Standard {
            allows_test_changes: judging.allow_test_changes || was_allowed,
            trusts_first_tests: !self.services.tools.test_command.is_given(),
            tries_without_fix: judging.proposal.is_some(),
        };
        let judged = verify::judge(&trials, &changes, &mut baseline, standard).await?;
        let is_asked = judged.verdict.status == VerdictStatus::TestsChanged;
        let diff = if is_asked && !is_wanted { changes.test_diff() } else { diff };
        let evidence = &mut *self.turn.evidence.held();
        evidence.baseline = baseline.map(|census| (command.to_owned(), census));
        evidence.first.get_or_insert_with(|| stamp.clone());
        (evidence.tested, evidence.diff) = (Some(stamp), diff);
        Ok(judged)
    }

    /// The tests, and what steers them, that the model has edited and has not been told of.
    pub async fn newly_edited_tests(&self, command: &str) -> Result<Vec<String>, EngineError> {
        let is_news = std::mem::take(&mut self.turn.ledger.held().has_unread_changes);
        if !is_news || self.services.tests.judging.allow_test_changes {
            return Ok(Vec::new());
        }
        let (judge, command) = (self.clone(), command.to_owned());
        let changes =
            blocking(move || Ok::<_, EngineError>(judge.changes(&command, Role::Product)?)).await?;
        let told = &mut self.turn.evidence.held().told;
        Ok(changes.beyond_new_tests().map(shown).filter(|path| told.insert(path.clone())).collect())
    }

    /// If only the changed tests pass, asks the user. Returns what the model is to be told of a no,
    /// unless it has heard that about the same changes.
    pub async fn settle_test_changes(&self) -> Result<Option<String>, EngineError> {
        let (turn, reason, diff) = {
            let (ledger, evidence) = (self.turn.ledger.held(), self.turn.evidence.held());
            let Evidence { diff, answered, .. } = &*evidence;
            let is_new = answered.as_ref().is_none_or(|(shown, _)| shown != diff);
            match ledger.verdict().filter(|it| it.status == VerdictStatus::TestsChanged && is_new) {
                Some(verdict) => (ledger.turn, verdict.reason, diff.clone()),
                None => return Ok(None),
            }
        };
        let id = format!("{OWN_CALL_PREFIX}{turn}-tests");
        let questions = Questions::new(&self.services, &self.turn, None, &id, SELF_VERIFY);
        let subject = Subject {
            summary: "accept these changes to the tests".into(),
            diff: Some(diff.clone()),
            review: None,
        };
        let remedy = "The user can agree with --allow-test-changes.".into();
        let question = Question { reason: format!("O{}.", &reason[1..]), remember: None, remedy };
        let refusal = match questions.ask(subject, question, &self.turn.cancel).await? {
            Consent::Yes => None,
            Consent::UseFix => Some(String::new()),
            Consent::No(error) | Consent::Unanswered(error) => Some(error.message),
        };
        let mut ledger = self.turn.ledger.held();
        self.turn.evidence.held().answered = Some((diff, refusal.is_none()));
        if refusal.is_none() {
            ledger.allow_test_changes();
        }
        Ok(refusal)
    }

    /// Whether the project still is the code of the latest verdict. The ledger learns the answer.
    pub async fn is_still_tested(&self) -> Result<bool, EngineError> {
        let Some(tested) = self.turn.evidence.held().tested.clone() else { return Ok(true) };
        if self.services.tests.judging.ends_with_turn {
            self.services.sandbox.shutdown().await;
        }
        let judge = self.clone();
        let is_same = blocking(move || {
            let now = Stamp::of(judge.services.project.root(), Some(&tested));
            Ok::<_, EngineError>(tested.differences(&now).is_subset(&judge.logs(&tested, &now)))
        });
        let is_same = is_same.await?;
        self.turn.ledger.held().looked_at_files(is_same);
        Ok(is_same)
    }

    /// A `.txt` file that the turn itself changed may be anything.
    fn logs<'a>(&self, earlier: &Stamp, now: &'a Stamp) -> BTreeSet<&'a Path> {
        let (mut logs, changed) = (earlier.logs(now), self.turn.checkpoint.changed_paths());
        let is_own = |path: &Path| changed.iter().any(|it| it == path) && !now.is_own_output(path);
        logs.retain(|path| path.extension().is_none_or(|it| it != "txt") || !is_own(path));
        logs
    }

    /// The last look at the files, once the turn's work has come to its end or was cut short.
    pub async fn close_verdict(&self, came_to_an_end: bool) -> Result<(), EngineError> {
        let Some(first) = self.turn.evidence.held().first.clone() else { return Ok(()) };
        let judging = &self.services.tests.judging;
        if let Some(mut excluded) = judging.receipt.clone() {
            self.services.sandbox.shutdown().await;
            let judge = self.clone();
            let trees = blocking(move || {
                let (root, now) =
                    (judge.services.project.root(), Stamp::of(judge.services.project.root(), None));
                excluded.extend(judge.logs(&first, &now).into_iter().map(Path::to_owned));
                let paths = judge
                    .turn
                    .checkpoint
                    .changed_paths()
                    .into_iter()
                    .filter(|it| first.holds(it) || now.holds(it));
                let own = || {
                    paths
                        .map(|path| Change {
                            before: judge.found(&path),
                            after: Version::Unknown,
                            path,
                        })
                        .collect()
                };
                let proposal = &judge.services.tests.judging.proposal;
                let changes: Vec<_> = proposal.as_ref().map_or_else(own, |it| it.changes.clone());
                Ok::<_, EngineError>(verify::trees(root, &changes, &excluded)?)
            });
            let trees = trees.await?;
            self.turn.ledger.held().trees = Some(trees);
        }
        if came_to_an_end
            && (judging.receipt.is_some() || !self.turn.ledger.held().files_are_as_seen)
        {
            self.is_still_tested().await?;
        }
        Ok(())
    }

    /// After a pass, tells the front end when the project first differs from what was tested.
    pub fn watch_verdict(&self) {
        let TestBench { judging, watch, .. } = &self.services.tests;
        let (turn, tested) = (self.turn.number, self.turn.evidence.held().tested.clone());
        let Some(tested) = tested.filter(|_| !judging.ends_with_turn) else { return };
        let (root, events) =
            (self.services.project.root().to_owned(), self.services.recorder.events.clone());
        watch.start(turn, tested, root, events, self.services.controls.closed.clone());
    }
}
