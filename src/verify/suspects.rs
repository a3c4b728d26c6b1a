//! Ranks lines by which failing and which passing tests reach them. A tracer that the language's own
//! runtime loads notes that in the throwaway copy, so nothing is installed in the project.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::census::{Census, Ending};
use super::change::{Changes, State};
use super::content::{extension, is_test_file};
use super::planting::{FOLDER, loading, naming_the_folder, planted};
use super::selection::Selection;
use super::traits::{self, Traits};
use super::trial::{Trial, Trials};
use super::{Result, blocking, coverage};
use crate::code::{Kind, MAX_SOURCE_BYTES, Source};
use crate::config::jsonc::read_bounded;

const TRACERS: [(&str, &str); 6] = [
    ("tera_inputs.py", include_str!("tracers/tera_inputs.py")),
    ("tera_traits.py", include_str!("tracers/tera_traits.py")),
    ("traits.cjs", include_str!("tracers/traits.cjs")),
    ("sitecustomize.py", include_str!("tracers/sitecustomize.py")),
    ("tracer.cjs", include_str!("tracers/tracer.cjs")),
    ("tera-cover", include_str!("tracers/tera-cover")),
];
/// What is uncommitted, and the last commit.
const RECENT: &str = r#"for since in HEAD~1 HEAD; do [ -e .git ] && git --no-optional-locks diff -U0 --no-ext-diff --no-textconv --no-color --no-prefix $since -- '*.py' '*js' '*ts' '*.rs' '*.go' >"$TERA_TRACE/recent.diff" 2>/dev/null && break; done"#;
const MAX_TRACE_BYTES: u64 = 64 << 20;
const MAX_SUSPECTS: usize = 2000;
const MAX_SIGHTINGS: usize = 4000;
const MAX_SIGHTING_BYTES: usize = 400;
const MAX_INPUT_BYTES: usize = 600;
/// Under a tracer, `SEE(place, value[, whole])` notes a value that is a short text, and gives it back.
pub const SEE: &str = "_tera_see";
/// What a line gains if it alone was changed lately, and among how many lines it gains half of that.
const RECENT_WEIGHT: f64 = 0.4;
const RECENT_LINES: f64 = 30.0;

#[derive(Clone, Debug)]
pub struct Suspect {
    /// Relative to the project, as the tests' own process names it.
    pub path: String,
    /// Counted from 1.
    pub line: usize,
    /// 1 if every failing test reaches it and no other, and more if it is also new.
    pub score: f64,
}

/// A text that tests brought to a call of `SEE`, each before any of its assertions had failed.
#[derive(Clone, Debug, Deserialize)]
pub struct Sighting {
    pub place: usize,
    pub text: String,
    /// The members of the call's last argument, in brief.
    pub whole: String,
    /// How many tests brought it, of those that failed and of those that passed.
    #[serde(skip)]
    pub failed: usize,
    #[serde(skip)]
    pub passed: usize,
}

/// The likeliest line comes first, and the sighting with which a failing test ended.
#[derive(Default)]
pub(super) struct Traced {
    pub suspects: Vec<Suspect>,
    pub sightings: Vec<Sighting>,
    pub traits: Traits,
    pub inputs: Inputs,
}

/// By the file and the line of a test, the first row of its table that failed there.
pub type Inputs = BTreeMap<(String, usize), String>;
type Lines = BTreeMap<String, BTreeSet<usize>>;

/// A tracer leaves out a test that reaches just the lines that another did.
#[derive(Deserialize)]
struct Trace {
    name: String,
    failed: bool,
    /// The trace ended before the test did, so only the runner knows whether it failed.
    #[serde(default)]
    is_cut: bool,
    lines: Lines,
    /// Those between the assertion that failed and the one before.
    #[serde(default)]
    late: Lines,
    #[serde(default)]
    seen: Vec<Sighting>,
    #[serde(default)]
    inputs: ((String, usize), String),
}

/// How many tests reach a line.
#[derive(Default)]
struct Reach {
    failed: f64,
    passed: f64,
}

#[derive(Default)]
struct Spectrum {
    failing: f64,
    lines: BTreeMap<String, BTreeMap<usize, Reach>>,
    recent: Lines,
    /// By the place and the text, each with its order among those of failing tests.
    sightings: BTreeMap<(usize, String), (usize, Sighting)>,
    traits: Traits,
    inputs: Inputs,
}

/// Runs the tests. There is no suspect if no failing test was traced.
pub(super) async fn trace(
    trials: &Trials<'_>,
    mut changes: Changes,
    plain: Census,
) -> Result<(Trial, Traced)> {
    changes.planted.extend(TRACERS.map(planted));
    let start = format!("{}; {RECENT}", naming_the_folder());
    let command = format!("{start}; {}", loading(trials.command, "tracer.cjs"));
    let trial = trials.of(&command).run(&changes, State::AFTER).await?;
    let selection = Selection::of_failing(trials.command, trials.root, &trial.census);
    let written = match selection.and_then(|it| coverage::script(&it, trials.command)) {
        Some(script) => {
            trials.of(&format!("{start}; {script}")).run(&changes, State::AFTER).await?.written
        }
        None => trial.written.clone(),
    };
    let root = trials.root.to_owned();
    blocking(move || {
        let census = if plain.has_failures() { &plain } else { &trial.census };
        let mut spectrum = Spectrum::read(&written, &root, census);
        let mut sightings = Vec::from_iter(std::mem::take(&mut spectrum.sightings).into_values());
        sightings.sort_by_key(|(order, _)| *order);
        let sightings = sightings.into_iter().map(|(_, it)| it).collect();
        let traits = std::mem::take(&mut spectrum.traits);
        let inputs = std::mem::take(&mut spectrum.inputs);
        Ok((trial, Traced { suspects: spectrum.ranked(), sightings, traits, inputs }))
    })
    .await
}

impl Spectrum {
    fn read(written: &[PathBuf], root: &Path, census: &Census) -> Self {
        let (mut spectrum, mut traces, mut room) =
            (Self::default(), Vec::<Trace>::new(), MAX_TRACE_BYTES);
        for file in written.iter().filter(|it| it.parent().is_some_and(|it| it.ends_with(FOLDER))) {
            let bytes = read_bounded(file, room).unwrap_or_default();
            room -= bytes.len() as u64;
            let text = String::from_utf8_lossy(&bytes);
            match extension(file) {
                "jsonl" => traces.extend(text.lines().flat_map(serde_json::from_str::<Trace>)),
                "traits" => traits::add(&mut spectrum.traits, &text),
                "diff" => spectrum.recent = changed_lines(&text),
                "failed" => {
                    spectrum.failing = 1.0;
                    coverage::read(&text, root, &mut |path, line, _| {
                        spectrum.at(path, line).failed = 1.0
                    });
                }
                // How often a line ran stands for how many tests reach it.
                "passed" => coverage::read(&text, root, &mut |path, line, count| {
                    let reach = spectrum.at(path, line);
                    reach.passed = reach.passed.max((count as f64).sqrt())
                }),
                _ => {}
            }
        }
        // A test may be meant to fail, or catch an assertion on purpose. The runner knows.
        let is_blamed = |it: &Trace| census.with(Ending::Failed).any(|own| own.contains(&it.name));
        traces.retain(|trace| !trace.is_cut || is_blamed(trace));
        if traces.iter().any(|trace| trace.failed && is_blamed(trace)) {
            traces.retain(|trace| !trace.failed || is_blamed(trace));
        }
        traces.iter().for_each(|trace| spectrum.add(trace));
        for (path, lines) in spectrum.lines.iter_mut().filter(|(path, _)| path.ends_with(".rs")) {
            let tests = inline_tests(&root.join(path));
            lines.retain(|line, _| !tests.iter().any(|it| (it.start + 1..=it.end).contains(line)));
        }
        spectrum
    }

    fn at(&mut self, path: &str, line: usize) -> &mut Reach {
        self.lines.entry(path.into()).or_default().entry(line).or_default()
    }

    /// A line that a failing test reached only for its earlier assertions counts half.
    fn add(&mut self, Trace { failed, lines, late, seen, inputs: (place, row), .. }: &Trace) {
        if (1..=MAX_INPUT_BYTES).contains(&row.len()) {
            self.inputs.entry(place.clone()).or_insert_with(|| row.clone());
        }
        for (order, one) in seen.iter().enumerate() {
            if self.sightings.len() < MAX_SIGHTINGS
                && one.text.len() + one.whole.len() <= MAX_SIGHTING_BYTES
            {
                let new = || (usize::MAX, one.clone());
                let (first, known) =
                    self.sightings.entry((one.place, one.text.clone())).or_insert_with(new);
                *(if *failed { &mut known.failed } else { &mut known.passed }) += 1;
                if *failed && order < *first {
                    (*first, known.whole) = (order, one.whole.clone());
                }
            }
        }
        self.failing += f64::from(*failed);
        for (path, lines) in lines {
            let own = self.lines.entry(path.clone()).or_default();
            for line in lines {
                let reach = own.entry(*line).or_default();
                let is_late = late.is_empty() || late.get(path).is_some_and(|it| it.contains(line));
                let blame = f64::from(*failed) * if is_late { 1.0 } else { 0.5 };
                (reach.failed, reach.passed) = (reach.failed + blame, reach.passed + 1.0 - blame);
            }
        }
    }

    /// By Ochiai's measure.
    fn ranked(mut self) -> Vec<Suspect> {
        self.recent.retain(|path, _| !is_test_file(path));
        let changed: usize = self.recent.values().map(BTreeSet::len).sum();
        let gain = RECENT_WEIGHT * RECENT_LINES / (RECENT_LINES + changed as f64);
        let mut suspects = Vec::new();
        for (path, lines) in self.lines.iter().filter(|(path, _)| !is_test_file(path)) {
            for (&line, Reach { failed, passed }) in lines {
                let is_recent = self.recent.get(path).is_some_and(|it| it.contains(&line));
                let score = failed / (self.failing * (failed + passed)).sqrt();
                if *failed > 0.0 && line > 0 {
                    let score = score + gain * f64::from(is_recent);
                    suspects.push(Suspect { path: path.clone(), line, score });
                }
            }
        }
        suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
        suspects.truncate(MAX_SUSPECTS);
        suspects
    }
}

/// Their lines, counted from 0.
fn inline_tests(file: &Path) -> Vec<Range<usize>> {
    let bytes = read_bounded(file, MAX_SOURCE_BYTES as u64).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let Some(source) = Source::of(file, &text) else { return Vec::new() };
    let tests =
        source.definitions().iter().filter(|it| it.kind == Kind::Test || it.name == "tests");
    tests.map(|it| it.lines.clone()).collect()
}

/// The new lines of a diff without context, and the line before each removal.
fn changed_lines(diff: &str) -> Lines {
    let (mut changed, mut path) = (Lines::new(), "");
    for line in diff.lines() {
        if let Some(name) = line.strip_prefix("+++ ") {
            path = name.trim_end();
        } else if let Some(range) = line.strip_prefix("@@ ").and_then(|it| it.split(' ').nth(1)) {
            let (first, length) = range.split_once(',').unwrap_or((range, "1"));
            if let (Ok(first), Ok(length)) = (first.parse::<u32>(), length.parse::<u16>()) {
                let lines = (first as usize..).take(length.max(1).into());
                changed.entry(path.into()).or_default().extend(lines);
            }
        }
    }
    changed
}
