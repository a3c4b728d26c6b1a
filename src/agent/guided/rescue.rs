//! Follows the tool loop, and gives the turn to the search if the model does not cope with it.

use std::time::Duration;

use super::bench::Standing;
use super::files::Files;
use super::search::{Allowance, Ending, Search};
use super::{QUICK_TESTS, bench, finish, is_wanted, may_search, remember, task, tell_of_partial};
use crate::agent::Held;
use crate::agent::error::Stop;
use crate::agent::turn::{Next, Turn};
use crate::protocol::{StopReason, ToolEntry};
use crate::tools::Failure;
use crate::verify::{Census, is_test_file};
use crate::workspace::shown;

const ATTEMPTS: u32 = 30;
/// How many steps that name no real tool, file or text show that a model cannot use its tools, if
/// they are half of its steps.
const FUMBLES: usize = 3;

enum Lapse {
    Fumbles,
    Stuck(Stop),
    /// With no `--test`, nothing else holds the model to the tests that were seen to fail.
    Unchecked,
}

enum Stretch {
    Over(Next),
    Lapsed(Lapse),
}

fn is_untouched(turn: &Turn<'_>) -> bool {
    turn.gate.turn.checkpoint.changed_paths().is_empty()
}

fn is_fumble(call: &ToolEntry) -> bool {
    let all = [Failure::UnknownTool, Failure::BadArguments, Failure::NotFound, Failure::NoMatch];
    all.iter().any(|it| Some(it.as_str()) == call.error.as_deref())
}

/// Takes steps until the turn ends, or until the model does not cope and the search `may_rescue` it.
async fn follow(turn: &mut Turn<'_>, has_failed: bool, may_rescue: bool) -> Result<Stretch, Stop> {
    let (ledger, retries) = (&turn.gate.turn.ledger, turn.test_retries);
    let (mut steps, mut fumbles) = (0, 0);
    loop {
        let known = ledger.held().calls().len();
        match Box::pin(turn.step()).await {
            // The search knows only the task as it was first put.
            outcome if turn.is_steered() || turn.is_read_only() => {
                return outcome.map(Stretch::Over);
            }
            Ok(Next::Step) => {}
            Ok(Next::Finish) if has_failed && turn.test.is_none() => {
                return Ok(Stretch::Lapsed(Lapse::Unchecked));
            }
            Ok(Next::Finish) => {
                if has_failed && ledger.held().verdict().is_some_and(|it| it.passed()) {
                    remember(turn, false);
                }
                return Ok(Stretch::Over(Next::Finish));
            }
            Err(stop) if stop.reason == StopReason::Stuck && may_rescue => {
                return Ok(Stretch::Lapsed(Lapse::Stuck(stop)));
            }
            Err(stop) => return Err(stop),
        }
        let only_talks = has_failed && turn.test_retries < retries && is_untouched(turn);
        let calls = ledger.held().calls()[known..].to_vec();
        steps += 1;
        fumbles += usize::from(!calls.is_empty() && calls.iter().all(is_fumble));
        if may_rescue && (only_talks || fumbles >= FUMBLES && fumbles * 2 >= steps) {
            return Ok(Stretch::Lapsed(Lapse::Fumbles));
        }
    }
}

/// Runs the tests, as even a command that changes no file may have mended them. `search` becomes one
/// for their failure, if that bears on the task or is worse than when they `failed`. Returns false if
/// they give no result.
async fn renew(
    turn: &mut Turn<'_>,
    search: &mut Option<Search>,
    failed: Option<&Census>,
) -> Result<bool, Stop> {
    let (earlier, is_due) = (search.take(), failed.is_some() || turn.test.is_some());
    // Or a failure may be the model's work in progress, which a search would take back.
    let is_meant = is_due || task::speaks_of_failing_tests(&turn.gate.turn.request);
    let Some(bench) = bench(turn).await.filter(|_| is_meant && may_search(turn)) else {
        return Ok(false);
    };
    match bench.standing(turn, if is_due { Duration::MAX } else { QUICK_TESTS }, failed).await? {
        Standing::Unknown => return Ok(false),
        Standing::Passing => {}
        Standing::Failing(_) if earlier.is_some() && is_untouched(turn) => *search = earlier,
        Standing::Failing(baseline) => {
            let is_worse = failed.is_some_and(|it| !baseline.census.is_no_worse_than(it));
            let files = Files::of_task(turn).await?;
            let new = Search::begin(turn, bench, files, *baseline).await?;
            *search = Some(new).filter(|it| is_worse || is_wanted(turn, it));
        }
    }
    Ok(true)
}

/// Whether they pass only as the model has changed them, and the user does not agree to that.
async fn needs_changed_tests(turn: &mut Turn<'_>) -> Result<bool, Stop> {
    let gate = turn.gate;
    if gate.turn.checkpoint.changed_paths().iter().any(|it| is_test_file(&shown(it))) {
        turn.run_tests().await?;
        gate.test_judge().settle_test_changes().await?;
    }
    Ok(gate.turn.ledger.held().awaits_test_changes())
}

/// None unless the search finds a fix.
async fn rescue(
    turn: &mut Turn<'_>,
    search: &mut Search,
    lapse: &Lapse,
) -> Result<Option<Next>, Stop> {
    let (events, known) = (&turn.gate.services.recorder.events, search.diff());
    events.inform("the model is not getting on with its tools, so it is guided");
    let has_fumbled = matches!(lapse, Lapse::Fumbles);
    let allowance = match has_fumbled {
        true => Allowance::before_loop(turn, ATTEMPTS),
        false => Allowance { attempts: ATTEMPTS, steps: u32::MAX },
    };
    if search.run(turn, allowance).await? == Ending::Fixed {
        // The best of models can get stuck once.
        if has_fumbled || turn.model.is_small() {
            remember(turn, true);
        }
        return finish(turn, search).map(Some);
    } else if search.diff() != known {
        tell_of_partial(turn, search)?;
    }
    Ok(None)
}

/// `search` is one that has seen the tests fail. If it `may_rescue`, it or another takes over once.
pub async fn watch(
    turn: &mut Turn<'_>,
    mut search: Option<Search>,
    mut may_rescue: bool,
) -> Result<Next, Stop> {
    let mut failed = None;
    loop {
        failed = failed.or_else(|| search.as_ref().map(|it| it.baseline.clone()));
        let lapse = match follow(turn, failed.is_some(), may_rescue).await? {
            Stretch::Over(next) => return Ok(next),
            Stretch::Lapsed(lapse) => lapse,
        };
        let is_known = Box::pin(renew(turn, &mut search, failed.as_ref())).await?;
        if std::mem::take(&mut may_rescue)
            && let Some(search) = &mut search
            && let Some(next) = Box::pin(rescue(turn, search, &lapse)).await?
        {
            return Ok(next);
        }
        let message = match lapse {
            _ if turn.is_steered() => return Ok(Next::Step),
            Lapse::Fumbles => continue,
            Lapse::Stuck(stop) => return Err(stop),
            Lapse::Unchecked if search.is_some() => "the project's tests still fail",
            Lapse::Unchecked if !is_known => "the project's tests failed, and now do not all run",
            Lapse::Unchecked if needs_changed_tests(turn).await? => "only the changed tests pass",
            Lapse::Unchecked => {
                remember(turn, false);
                return Ok(Next::Finish);
            }
        };
        return Err(Stop::new(StopReason::TestsFailed, message));
    }
}
