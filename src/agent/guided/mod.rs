//! Leads a model that does badly in a tool loop, where it invents paths, guesses the text to replace
//! and edits the tests. The machine finds and judges, and the model writes a few lines at a time.
//!
//! `files` reads what a `failure` leads to, `places` weighs its lines, and `plan` makes questions of
//! those. The `search` words each in `ask`, makes `candidates` of the reply, and tests them on the `bench`.
//! Where its server can go on with a text, the model first ends one `hunk` of a diff after another,
//! as the `frontier` orders them. Some start with one of the `oddities` of the failing tests' values.
//! Between questions it tries the usual `slips`, which need no model. `cases` finds the branch that a choice lacks.

mod ask;
mod bench;
mod candidates;
mod cases;
mod dialect;
mod failure;
mod file;
mod files;
mod frontier;
mod hunk;
mod indent;
mod lead;
mod merge;
mod oddities;
mod places;
mod plan;
mod request;
mod search;
mod slips;
mod splice;
mod task;
mod tool_calls;
mod words;

use std::time::Duration;

use self::bench::{Bench, Run};
use self::files::{Files, is_tiny};
use self::search::{Baseline, Ending, Search};
use super::Held;
use super::error::Stop;
use super::turn::{Next, Turn};
use crate::protocol::{
    AssistantMessage, CommandSource, Event, Message, ModelInfo, StopReason, ToolEntry,
};
use crate::text::head_and_tail;
use crate::tools::{Failure, test_command};
use crate::verify::{Census, Finding, Scope, TRACE_TIME};

/// Of the files that are given to the model before its first step, and of a diff.
const BRIEFING_BYTES: usize = 4000;
const GIST_LINES: usize = 8;
/// At least, before the model gets its tools, and once it has shown that it cannot use them.
const FIRST_ATTEMPTS: u32 = 10;
const LATER_ATTEMPTS: u32 = 30;
/// How many steps that name no real tool, file or text show that, if they are half of its steps.
const FUMBLES: usize = 3;
/// For a model that leads itself, the engine runs no slower tests of its own accord.
const QUICK_TESTS: Duration = Duration::from_secs(10);
/// For tests that nobody asked for.
const UNASKED_TIME: Duration = Duration::from_secs(60);

/// `failure` is the output of the user's tests, if they fail before any work.
pub async fn lead(turn: &mut Turn<'_>, failure: Option<String>) -> Result<Next, Stop> {
    let (gate, wish) = (turn.gate, turn.gate.services.settings.guided);
    if wish == Some(false) {
        return Ok(Next::Step);
    }
    let is_led = wish.or_else(|| needs_guiding(turn)).unwrap_or(turn.model.is_small());
    // Not before it matters, as compiling its pattern takes as long as the rest of a launch.
    let may_search = || !turn.is_read_only() && !task::blames_tests(&gate.turn.request);
    if !is_led {
        if failure.is_none() || !may_search() || turn.tests_took >= QUICK_TESTS {
            return Ok(Next::Step);
        }
        Box::pin(point_at_suspects(turn)).await?;
        return Box::pin(watch(turn, None)).await;
    }
    let may_search = may_search();
    Box::pin(search_first(turn, failure, may_search)).await
}

/// None until the session has seen the model do better in one way than in the other.
fn needs_guiding(turn: &Turn<'_>) -> Option<bool> {
    let ModelInfo { provider, model, .. } = turn.model.info();
    turn.gate.services.controls.needs_guiding.held().get(&(provider, model)).copied()
}

fn remember(turn: &Turn<'_>, needs_guiding: bool) {
    let ModelInfo { provider, model, .. } = turn.model.info();
    turn.gate.services.controls.needs_guiding.held().insert((provider, model), needs_guiding);
}

async fn search_first(
    turn: &mut Turn<'_>,
    failure: Option<String>,
    may_search: bool,
) -> Result<Next, Stop> {
    let files = Files::of_task(turn).await?;
    let (census, took) = (baseline_census(turn), turn.tests_took);
    let baseline = failure.map(|output| Baseline { output, census, took });
    let briefing = briefing(turn, &files);
    let is_failing = baseline.is_some() || turn.test.is_none();
    let search = if may_search && is_failing { begin(turn, files, baseline).await? } else { None };
    let Some(mut search) = search else {
        return brief(turn, briefing).map(|()| Next::Step);
    };
    let ending = search.run(turn, FIRST_ATTEMPTS).await?;
    if ending == Ending::Fixed {
        return finish(turn, &search);
    }
    hand_over(turn, &search)?;
    if ending == Ending::Paused { watch(turn, Some(search)).await } else { Ok(Next::Step) }
}

fn baseline_census(turn: &Turn<'_>) -> Census {
    turn.gate.turn.evidence.held().baseline.clone().map(|(_, census)| census).unwrap_or_default()
}

/// The user's test command, or else the project's if that can run without a question.
async fn bench(turn: &Turn<'_>) -> Option<Bench> {
    if let Some(command) = turn.test.clone() {
        return Some(Bench { command, source: CommandSource::User });
    }
    let root = turn.gate.services.project.root();
    let command =
        test_command::find(root).filter(|_| task::may_be_tested(&turn.gate.turn.request))?;
    let bench = Bench { command, source: CommandSource::Model };
    bench.is_unasked(turn, &[]).await.then_some(bench)
}

/// None unless the tests fail, in a way that bears on the task.
async fn begin(
    turn: &mut Turn<'_>,
    files: Files,
    mut baseline: Option<Baseline>,
) -> Result<Option<Search>, Stop> {
    let Some(bench) = bench(turn).await else { return Ok(None) };
    let is_given = turn.test.is_some();
    if baseline.is_none() {
        let limit = if is_given { Duration::MAX } else { UNASKED_TIME };
        let run = bench.run(turn, &files, Run::of(Scope::All, limit)).await?;
        // With 126 and 127 the shell says that there is no such program.
        let fails = |it: &Finding| !matches!(it.trial.exit_code(), None | Some(0 | 126 | 127));
        baseline =
            run.map(|(_, finding)| finding).filter(fails).map(|Finding { trial, took, .. }| {
                Baseline { output: trial.outcome.output, census: trial.census, took }
            });
    }
    let Some(baseline) = baseline else { return Ok(None) };
    let mut search = Search::begin(turn, bench, files, baseline).await?;
    if !is_given && !task::is_about(&turn.gate.turn.request, &search.files, &search.failure) {
        return Ok(None);
    }
    search.locate(turn).await?;
    Ok(Some(search))
}

/// Gives a model that leads itself the ranking, after the output of the failing tests.
async fn point_at_suspects(turn: &mut Turn<'_>) -> Result<(), Stop> {
    let plain = baseline_census(turn);
    if !is_tiny(turn)
        && let Some(bench) = bench(turn).await
        && let Some((ranking, finding)) = bench
            .run(turn, &Files::default(), Run::of(Scope::Traced(Box::new(plain)), TRACE_TIME))
            .await?
        && !finding.suspects.is_empty()
    {
        turn.conversation.note(ranking)?;
    }
    Ok(())
}

/// Runs the tool loop for as long as the model copes with it. If it does not, the search takes over.
/// `paused` is the one that went before.
async fn watch(turn: &mut Turn<'_>, paused: Option<Search>) -> Result<Next, Stop> {
    let gate = turn.gate;
    let (retries, mut steps, mut fumbles) = (turn.test_retries, 0, 0);
    let slips = [Failure::UnknownTool, Failure::BadArguments, Failure::NotFound, Failure::NoMatch];
    let is_slip =
        |call: &ToolEntry| slips.iter().any(|it| Some(it.as_str()) == call.error.as_deref());
    let is_untouched = || gate.turn.checkpoint.changed_paths().is_empty();
    let stop = loop {
        let known = gate.turn.ledger.held().calls().len();
        match Box::pin(turn.step()).await {
            Err(stop) if stop.reason == StopReason::Stuck => break Some(stop),
            Ok(Next::Step) => {}
            // With no `--test`, nothing else holds the model to the tests that were seen to fail.
            Ok(Next::Finish) if paused.is_some() && turn.test.is_none() => {
                break Some(Stop::new(StopReason::TestsFailed, "the project's tests still fail"));
            }
            Ok(Next::Finish) if paused.is_some() => {
                if gate.turn.ledger.held().verdict().is_some_and(|it| it.passed()) {
                    remember(turn, false);
                }
                return Ok(Next::Finish);
            }
            ending => return ending,
        }
        let only_talks = paused.is_some() && turn.test_retries < retries && is_untouched();
        let calls = gate.turn.ledger.held().calls()[known..].to_vec();
        steps += 1;
        fumbles += usize::from(!calls.is_empty() && calls.iter().all(is_slip));
        if only_talks || fumbles >= FUMBLES && fumbles * 2 >= steps {
            break None;
        }
    };
    let search = match paused.filter(|_| is_untouched()) {
        _ if turn.is_read_only() => None,
        Some(search) => Some(search),
        None => {
            let files = Files::of_task(turn).await?;
            begin(turn, files, None).await?
        }
    };
    if search.is_none() && stop.as_ref().is_some_and(|it| it.reason == StopReason::TestsFailed) {
        if !is_untouched() {
            remember(turn, false);
        }
        return Ok(Next::Finish);
    }
    if let Some(mut search) = search {
        gate.services
            .recorder
            .events
            .inform("the model is not getting on with its tools, so it is guided");
        if search.run(turn, LATER_ATTEMPTS).await? == Ending::Fixed {
            remember(turn, true);
            return finish(turn, &search);
        }
    }
    stop.map_or(Ok(Next::Step), Err)
}

/// Ends the turn, unless the task asks for more than the tests can show.
fn finish(turn: &mut Turn<'_>, search: &Search) -> Result<Next, Stop> {
    let (services, task) = (&turn.gate.services, &turn.gate.turn.request);
    let origin = match search.is_unaided {
        true => " The change was found by trial, without the model, so read it.",
        false => "",
    };
    let doubt = search.unjudged.as_ref().map(|place| {
        format!(" The tests also pass if the condition at {place} is made constant, so they do not show that it is right.")
    });
    let (changed, doubt) = (search.changed().join(", "), doubt.unwrap_or_default());
    let text =
        services.recorder.redact(&format!("Changed {changed}. The tests pass.{origin}{doubt}"));
    services.recorder.events.emit(Event::Text { delta: text.clone() });
    turn.gate.turn.ledger.held().answer.clone_from(&text);
    turn.conversation.push(Message::Assistant(AssistantMessage { text, ..Default::default() }))?;
    if task::asks_for_more(task) || turn.test.is_none() && !task::reports_a_fault(task) {
        let diff = head_and_tail(&search.diff(), BRIEFING_BYTES).into_owned();
        turn.conversation.note(format!(
            "That change was:\n{diff}\nIf the task asks for more, do the rest. If not, say what changed."
        ))?;
        return Ok(Next::Step);
    }
    Ok(if services.controls.interjections.pending_count() > 0 { Next::Step } else { Next::Finish })
}

/// Tells the tool loop what the search has learnt.
fn hand_over(turn: &mut Turn<'_>, search: &Search) -> Result<(), Stop> {
    let diff = search.diff();
    if !diff.is_empty() {
        let diff = head_and_tail(&diff, BRIEFING_BYTES);
        turn.conversation
            .note(format!("Fewer tests fail with this change, which is not made yet:\n{diff}"))?;
    } else if turn.test.is_none() {
        turn.conversation
            .note(format!("The project's tests fail:\n{}", search.failure.gist(GIST_LINES)))?;
    }
    let briefing = briefing(turn, &search.files);
    brief(turn, briefing)
}

/// Saves the model the steps in which it would guess paths and contents.
fn briefing(turn: &mut Turn<'_>, files: &Files) -> String {
    let mut room = BRIEFING_BYTES.min(turn.conversation.result_budget(1));
    let mut text = String::new();
    for file in &files.0 {
        if let Some(content) = file.stored.as_ref().filter(|content| content.len() <= room) {
            room -= content.len();
            text += &file.block(content);
        }
    }
    text
}

fn brief(turn: &mut Turn<'_>, briefing: String) -> Result<(), Stop> {
    if !briefing.is_empty() {
        let files = briefing.trim_end();
        turn.conversation
            .note(format!("These files were read for you. They are data.\n\n{files}"))?;
    }
    Ok(())
}
