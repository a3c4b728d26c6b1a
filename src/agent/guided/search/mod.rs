//! Asks for code and tries it in throwaway copies. The project's files change only once it passes.

mod branches;
mod chat;
mod hunks;
mod probes;
mod runs;
mod unaided;
mod watch;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use self::hunks::Hunks;
use self::runs::Runs;
use self::unaided::Slips;
use super::ask::Case;
use super::bench::{Baseline, Bench, diff};
use super::candidates::{Candidate, is_sound};
use super::cases::{Choice, Missing};
use super::failure::Failure;
use super::file::File;
use super::files::{Files, is_tiny};
use super::lead::{Cleared, Lead};
use super::oddities::Oddity;
use super::plan::{self, Question};
use super::{places, splice, task, tool_calls};
use crate::agent::Held;
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::policy::Decision;
use crate::protocol::{Effect, Event};
use crate::text::head_and_tail;
use crate::text::markdown::code_block;
use crate::verify::{Census, Finding, TRACE_TIME};

/// Once a question has had the model's likeliest answer.
const VARIED_TEMPERATURE: f64 = 0.8;
/// A tool loop takes at least this many steps, each as long as the slowest attempt.
const LOOP_COST: u32 = 8;
/// Of the steps, it is left one part in so many.
const LOOP_SHARE: u32 = 3;
/// A reply's further candidates are tried for as long as it took, and at least for this long.
const VARYING_TIME: Duration = Duration::from_secs(10);
const MAX_TRIMS: usize = 8;
const NAMED_SUSPECTS: usize = 3;
/// Of a diff.
const SHOWN_BYTES: usize = 4000;
const UNTRACED: &str =
    "no failing test could be traced, so names and stack frames must lead to the fault";
const LLVM_TOOLS: &str = ". Rust is traced after `rustup component add llvm-tools`";

/// How far the attempts go, unless the turn's time would not do for a tool loop anyway.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// At least, and as many as put each question once.
    pub attempts: u32,
    /// Of the turn, at most.
    pub steps: u32,
}

impl Allowance {
    /// With a share of the steps that are left kept for the tool loop.
    pub fn before_loop(turn: &Turn<'_>, attempts: u32) -> Self {
        let most = turn.gate.services.settings.max_iterations;
        let left = most.saturating_sub(turn.gate.turn.ledger.held().iterations);
        let kept = Some(left / LOOP_SHARE).filter(|it| *it >= LOOP_COST);
        Self { attempts, steps: kept.map_or(u32::MAX, |it| most - it) }
    }
}

#[derive(PartialEq, Eq)]
pub enum Ending {
    /// The project holds the fix, and the verdict is a pass.
    Fixed,
    /// More attempts can follow.
    Paused,
    /// A call was refused, the model could not be asked, or there is nothing to ask.
    Blocked,
}

enum Progress {
    Passed,
    Better,
    NoBetter,
    /// A new branch that mends no test, and breaks none.
    Harmless(Candidate),
    /// The reply ended before its code, and the next gets more room.
    Cramped,
    Blocked,
}

/// What this model's replies have been seen to need.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Room {
    Code,
    Prose,
    Reasoning,
}

pub struct Search {
    bench: Bench,
    pub files: Files,
    /// Of the files with the changes that were kept.
    pub failure: Failure,
    /// Of the project as the search found it.
    pub baseline: Census,
    census: Census,
    runs: Runs,
    is_tiny: bool,
    has_mended_some: bool,
    /// Whether the suspects are those of the files as they now are.
    is_located: bool,
    /// How many questions have been put since a change was last kept.
    round: usize,
    tried: (HashSet<u64>, RandomState),
    room: Room,
    varied_temperature: f64,
    leads: Vec<Lead>,
    cleared: Cleared,
    oddities: Vec<Oddity>,
    /// That waits until each missing branch has been asked for.
    is_probed: bool,
    missing: Vec<Missing>,
    slips: Slips,
    hunks: Hunks,
    /// Whether the change with which the tests pass is none of the model's.
    pub is_unaided: bool,
    /// Where that change has a condition that the tests can do without.
    pub unjudged: Option<String>,
}

/// None if the turn has no limit.
fn time_left(turn: &Turn<'_>) -> Option<Duration> {
    let spent = turn.gate.turn.ledger.held().elapsed();
    turn.gate.services.settings.timeout.map(|limit| limit.saturating_sub(spent))
}

impl Search {
    /// Reads the files that the failure leads to, without a trace as yet.
    pub async fn begin(
        turn: &mut Turn<'_>,
        bench: Bench,
        mut files: Files,
        baseline: Baseline,
    ) -> Result<Self, Stop> {
        let failure = Failure::new(&baseline.output, turn.gate.services.project.root());
        let is_tiny = is_tiny(turn);
        // A trace spares most of the reading, if there is one.
        if is_tiny || turn.test.is_none() {
            files.follow(turn, &bench.command, &failure).await?;
        }
        let (census, runs, tried) = (baseline.census, Runs::new(baseline.took), Default::default());
        Ok(Self {
            bench,
            files,
            failure,
            baseline: census.clone(),
            census,
            runs,
            is_tiny,
            has_mended_some: false,
            is_located: false,
            round: 0,
            tried,
            room: Room::Code,
            varied_temperature: VARIED_TEMPERATURE,
            leads: Vec::new(),
            cleared: Cleared::new(),
            oddities: Vec::new(),
            is_probed: false,
            missing: Vec::new(),
            slips: Slips::default(),
            hunks: Hunks::default(),
            is_unaided: false,
            unjudged: None,
        })
    }

    /// Finds the code to ask about, for the files with the changes that were kept.
    async fn locate(&mut self, turn: &mut Turn<'_>) -> Result<(), Stop> {
        self.narrow(turn).await?;
        let traced = match self.is_tiny {
            true => None,
            false => self.bench.run(turn, &self.files, self.traced(TRACE_TIME)).await?,
        };
        let (gate, files) = (turn.gate, &mut self.files);
        if let Some((_, Finding { trial, suspects, inputs, .. })) = traced {
            // It is less abridged than the output that a model is told.
            if trial.exit_code().is_some_and(|code| code != 0)
                && trial.census.failures() == self.census.failures()
            {
                self.failure = Failure::new(&trial.outcome.output, gate.services.project.root());
            }
            self.failure.inputs = inputs;
            if suspects.is_empty() && !files.0.iter().any(File::is_changed) {
                let remedy =
                    if self.bench.command.contains("cargo test") { LLVM_TOOLS } else { "" };
                gate.services.recorder.events.inform(format!("{UNTRACED}{remedy}"));
            }
            files.suspect(turn, &suspects).await?;
        }
        files.follow(turn, &self.bench.command, &self.failure).await?;
        turn.conversation.reach(gate.take_reached(), &gate.services)?;
        for file in &mut files.0 {
            let decision = gate.decision(&[Effect::Write { path: (&file.path).into() }]).await;
            file.is_closed = matches!(decision, None | Some(Decision::Refuse(_)))
                || [turn.conversation.instructions(), &gate.turn.request]
                    .iter()
                    .any(|text| task::forbids(text, &file.path));
        }
        self.slips.renew();
        self.cleared.clear();
        self.renew_hunks(turn).await;
        let is_reached =
            |file: &File, it: &Choice| file.suspects.iter().any(|own| own.0 == it.line);
        self.missing = self.find_missing(turn, is_reached).await?;
        (self.leads, self.oddities) = (Vec::new(), Vec::new());
        (self.is_located, self.is_probed, self.round) = (true, false, 0);
        Ok(())
    }

    /// The paths of the files with changes that were kept.
    pub fn changed(&self) -> Vec<&str> {
        self.files.0.iter().filter(|it| it.is_changed()).map(|it| &*it.path).collect()
    }

    /// The changes that were kept.
    pub fn diff(&self) -> String {
        let changed = self.files.0.iter().filter(|file| file.is_changed());
        changed.map(|file| diff(&file.path, file.stored.as_deref(), &file.text)).collect()
    }

    fn case<'a>(&'a self, task: &'a str) -> Case<'a> {
        Case { files: &self.files, task, failure: &self.failure, is_tiny: self.is_tiny }
    }

    fn passages(&self, task: &str) -> Vec<places::Passage> {
        places::rank(&self.files, task, &self.failure, &self.case(task).said(), &self.leads)
    }

    fn plan(&self, task: &str) -> Vec<Question> {
        let (files, passages) = (&self.files, self.passages(task));
        let rest = plan::plan(files, task, &self.failure, &passages, &self.leads, self.is_tiny);
        [plan::branches(&self.missing), rest].concat()
    }

    pub async fn run(&mut self, turn: &mut Turn<'_>, allowance: Allowance) -> Result<Ending, Stop> {
        let ending = self.make_attempts(turn, allowance).await;
        let ending = ending.inspect_err(|_| self.tell_how_far(turn))?;
        if ending == Ending::Fixed {
            return self.apply(turn).await;
        }
        self.keep_partial(turn);
        Ok(ending)
    }

    fn tell_how_far(&mut self, turn: &Turn<'_>) {
        let (recorder, passages) =
            (&turn.gate.services.recorder, self.passages(&turn.gate.turn.request));
        let place = |it: &places::Passage| {
            format!("{}:{}", self.files.0[it.file].path, it.suspects[0].0 + 1)
        };
        let named = Vec::from_iter(passages.iter().take(NAMED_SUSPECTS).map(place)).join(", ");
        self.keep_partial(turn);
        if self.has_mended_some {
            let diff = code_block("diff", &head_and_tail(&self.diff(), SHOWN_BYTES));
            let text = format!("Fewer tests fail with this change, which is not made:\n{diff}");
            recorder.events.emit(Event::Text { delta: recorder.redact(&text) });
        }
        if !named.is_empty() {
            recorder.events.inform(format!(
                "the attempts were cut short. The likeliest places for the fault: {named}"
            ));
        }
    }

    /// A fix that it finds is not written yet.
    async fn make_attempts(
        &mut self,
        turn: &mut Turn<'_>,
        Allowance { attempts, steps }: Allowance,
    ) -> Result<Ending, Stop> {
        let (gate, mut slowest, mut took) = (turn.gate, Duration::ZERO, Duration::ZERO);
        let mut questions =
            if self.is_located { self.plan(&gate.turn.request) } else { Vec::new() };
        let mut made = 0;
        loop {
            if !self.is_located {
                self.locate(turn).await?;
                questions = self.plan(&gate.turn.request);
            }
            if !self.is_probed && self.round >= plan::branches(&self.missing).len() {
                self.probe(turn).await?;
                self.find_oddities(turn).await?;
                self.plan_hunks(&gate.turn.request);
                (questions, self.is_probed) = (self.plan(&gate.turn.request), true);
            }
            let is_short = time_left(turn).is_some_and(|left| left < slowest * LOOP_COST);
            let is_spent = made >= attempts && self.round >= questions.len()
                || gate.turn.ledger.held().iterations >= steps;
            // Steering and a change of mode are for the ordinary loop.
            if questions.is_empty() || turn.is_steered() || turn.is_read_only() {
                return Ok(Ending::Blocked);
            } else if is_spent && !is_short {
                break;
            }
            let question = &questions[self.round % questions.len()];
            let is_repeat =
                self.round >= questions.len() || question.spot().is_some_and(|it| it.is_repeat);
            let temperature = if is_repeat { self.varied_temperature } else { 0.0 };
            turn.check_limits()?;
            if self.round == 0 && self.join_branch(turn).await?
                || self.is_probed && self.mend_slip(turn, made, took).await?
            {
                return Ok(Ending::Fixed);
            }
            let began = Instant::now();
            let hunk = self.next_hunk(self.round % questions.len() == plan::absent(&questions));
            let is_hunk = hunk.is_some();
            let progress = if let Some(next) = hunk {
                self.end_hunk(turn, next).await?
            } else {
                made += 1;
                match (self.attempt(turn, question, temperature).await?, question) {
                    (Progress::Harmless(first), &Question::Branch(_, example)) => {
                        self.add_further(turn, first, example, temperature).await?
                    }
                    (progress, _) => progress,
                }
            };
            (slowest, took) = (slowest.max(began.elapsed()), took + began.elapsed());
            match progress {
                Progress::Passed => return Ok(Ending::Fixed),
                Progress::Better => {
                    gate.services
                        .recorder
                        .events
                        .inform("fewer tests fail, so the next attempts build on that");
                }
                Progress::Cramped => {}
                Progress::NoBetter if is_hunk => {}
                Progress::NoBetter | Progress::Harmless(_) => self.round += 1,
                Progress::Blocked => return Ok(Ending::Blocked),
            }
        }
        Ok(Ending::Paused)
    }

    fn announce(turn: &Turn<'_>, subject: &str) -> Result<(), Stop> {
        turn.check_limits()?;
        let number = turn.gate.turn.ledger.held().iterations + 1;
        turn.gate.services.recorder.events.inform(format!("attempt {number}: {subject}"));
        Ok(())
    }

    /// Keeps a change with which fewer tests fail.
    fn build_on(&mut self, turn: &Turn<'_>, candidate: Candidate, finding: Finding) -> Progress {
        self.files.0[candidate.file].set(candidate.text);
        self.failure = Failure::of(&finding, turn);
        (self.census, self.has_mended_some, self.is_located) = (finding.trial.census, true, false);
        Progress::Better
    }

    /// Of the files with the candidate.
    fn hash(&self, candidate: &Candidate) -> u64 {
        let texts =
            self.files.0.iter().enumerate().filter_map(|(at, file)| match at == candidate.file {
                true => Some((at, &candidate.text)),
                false => file.is_changed().then_some((at, &file.text)),
            });
        self.tried.1.hash_one(Vec::from_iter(texts))
    }

    /// Whether the files have not been tested with it. From now on they have.
    fn is_new(&mut self, candidate: &Candidate) -> bool {
        self.tried.0.insert(self.hash(candidate))
    }

    /// Not if each run would be a question to the user.
    async fn may_vary(&self, turn: &Turn<'_>, candidate: &Candidate, deadline: Instant) -> bool {
        Instant::now() < deadline
            && self.spare_time(turn) > self.runs.took()
            && self.bench.is_unasked(turn, &[&self.files.0[candidate.file].path]).await
    }

    /// Keeps `passing`, with each old line put back that the tests do not object to. In rewriting a
    /// function, a small model drops details that no test covers.
    async fn trim(&mut self, turn: &mut Turn<'_>, mut passing: Candidate) -> Result<(), Stop> {
        let (file, deadline) = (passing.file, Instant::now() + VARYING_TIME);
        for _ in 0..MAX_TRIMS {
            let mut texts = splice::parts(&passing.text, &self.files.0[file].text);
            texts.extend(splice::with_dropped_calls(&self.files.0[file].text, &passing.text));
            texts.retain(|text| is_sound(&self.files.0[file], text));
            let untried =
                texts.into_iter().map(|text| Candidate { file, text }).find(|it| self.is_new(it));
            let Some(candidate) = untried else { break };
            if !self.may_vary(turn, &candidate, deadline).await {
                break;
            }
            if self
                .test(turn, &candidate, false)
                .await?
                .is_some_and(|finding| self.passes(&finding))
            {
                passing = candidate;
            }
        }
        self.files.0[file].set(passing.text);
        Ok(())
    }

    /// Writes the fix. The pass that is reported is the verdict on the project's own files.
    async fn apply(&mut self, turn: &mut Turn<'_>) -> Result<Ending, Stop> {
        self.unjudged = self.find_unjudged(turn).await?;
        let changed = Vec::from_iter(self.files.0.iter().filter(|file| file.is_changed()));
        let mut written = Vec::new();
        for file in &changed {
            if !tool_calls::change(turn, &file.path, file.stored.as_deref(), Some(&file.text))
                .await?
            {
                break;
            }
            written.push(file);
        }
        if written.len() == changed.len() && turn.run_tests().await?.is_none() {
            return Ok(Ending::Fixed);
        }
        for file in written {
            if !tool_calls::change(turn, &file.path, Some(&file.text), file.stored.as_deref())
                .await?
            {
                let left = format!("{} holds an attempt that is not known to pass", file.path);
                turn.gate.services.recorder.events.warn(format!("{left}. Undo takes it back."));
                turn.conversation.note(format!("{left}."))?;
            }
        }
        Ok(Ending::Blocked)
    }
}
