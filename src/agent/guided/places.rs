//! Weighs each line by the evidence that it is at fault, and cuts passages around the heaviest.
//!
//! The trace counts most, from 0 to 1. With no trace, nearness to the failing tests by calls takes
//! its place. Frames and the words of the task and the failure are added to that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::failure::Failure;
use super::file::File;
use super::files::{FailingTest, Files};
use super::lead::Lead;
use super::words::{indentation, is_code, is_word, mentions, terms, words};
use crate::code::{Definition, Kind};

const MAX_PASSAGES: usize = 16;
/// Lines of code. A longer function is shown in part.
const PASSAGE_LINES: usize = 24;
/// Of those, after the heaviest. A wrong turn is mostly taken before the line that shows it.
const LINES_AFTER: usize = 8;
/// For a function that the failing tests call, for one that it calls, and so on.
const NEARNESS: [f64; 4] = [0.5, 0.4, 0.3, 0.2];
const NAMED_BY_TASK: f64 = 0.4;
const IN_NAMED_FILE: f64 = 0.2;
/// With a trace, the most that the name of a function adds, and the share of the other two that counts.
const BESIDE_A_TRACE: f64 = 0.2;
const FUNCTION_WORDS: f64 = 0.25;
const LINE_WORDS: f64 = 0.1;
/// For the line that raised, and half of it for its function.
const RAISED: f64 = 0.3;
const ON_THE_STACK: f64 = 0.1;
/// For the best lead, and a part of it for each of the others.
const LED: f64 = 0.25;
/// For a line that compares or calculates.
const DECIDES: f64 = 0.08;
const OPERATORS: [&str; 11] =
    [" < ", " > ", "<=", ">=", "==", "!=", " + ", " - ", "&&", "||", "if "];
/// What a function weighs less if it only hands its arguments on.
const FORWARDS: f64 = 0.15;
/// What a constant weighs less than the heaviest line that uses it.
const USED_VALUE: f64 = 0.12;
/// For each doubling of a passage's heavy lines.
const BREADTH: f64 = 0.02;
/// A line that weighs 0.1 less is about half as likely to be at fault.
const SHARPNESS: f64 = 6.0;

#[derive(Clone)]
pub struct Passage {
    /// Its place in `Files`.
    pub file: usize,
    /// The function or value that it is, or is part of.
    pub owner: Option<Definition>,
    pub lines: Range<usize>,
    /// With their weights, the heaviest first.
    pub suspects: Vec<(usize, f64)>,
    pub weight: f64,
}

struct Function<'a> {
    file: usize,
    definition: &'a Definition,
    by_names: f64,
    by_task: f64,
    terms: BTreeSet<String>,
}

/// By file and line.
type Weights = BTreeMap<(usize, usize), f64>;

/// How likely a line of that weight is to be at fault, compared with others.
pub fn odds(weight: f64) -> f64 {
    (weight * SHARPNESS).exp()
}

fn raise(weights: &mut Weights, place: (usize, usize), weight: f64) {
    let known = weights.entry(place).or_default();
    *known = known.max(weight);
}

fn owner(file: &File, line: usize) -> Option<&Definition> {
    file.around(line).rfind(|it| matches!(it.kind, Kind::Function | Kind::Value))
}

/// Those that may be changed, weighed by the calls that lead to them and by what the task names.
fn functions<'a>(files: &'a Files, task: &str, tests: &[FailingTest<'a>]) -> Vec<Function<'a>> {
    let mut all = Vec::new();
    for (at, file) in files.0.iter().enumerate().filter(|(_, file)| file.may_change()) {
        let lines = file.lines();
        for definition in file.of_kind(Kind::Function).filter(|it| !file.is_in_test(it.name_line)) {
            let text = lines.get(definition.lines.clone()).unwrap_or_default().join("\n");
            all.push(Function {
                file: at,
                definition,
                by_names: 0.0,
                by_task: 0.0,
                terms: terms(&text),
            });
        }
    }
    let in_tests: BTreeSet<&str> =
        tests.iter().flat_map(FailingTest::uses).map(|it| &*it.name).collect();
    let mut used = in_tests.clone();
    for nearness in NEARNESS {
        let mut next = BTreeSet::new();
        for function in all.iter_mut().filter(|it| it.by_names == 0.0) {
            let (file, own) = (&files.0[function.file], function.definition);
            let is_maker = ["__init__", "constructor"].contains(&own.name.as_str());
            if used.contains(file.group_of(own).filter(|_| is_maker).unwrap_or(&own.name)) {
                function.by_names = nearness;
                next.extend(file.uses(&own.lines).iter().map(|it| &*it.name));
            }
        }
        used = next;
    }
    let spoken = terms(task);
    for function in &mut all {
        let (file, own) = (&files.0[function.file], function.definition);
        let echoes = terms(&own.name).intersection(&spoken).count() as f64;
        let is_of_tested_group = file.group_of(own).is_some_and(|it| in_tests.contains(it));
        function.by_task = NAMED_BY_TASK * (f64::from(mentions(task, &own.name)) + echoes / 2.0);
        function.by_names += IN_NAMED_FILE * f64::from(mentions(task, file.name()))
            + IN_NAMED_FILE * f64::from(is_of_tested_group) / 2.0;
    }
    all
}

/// The line that opens the block of `line`, unless that is its function's body.
fn opening(file: &File, lines: &[&str], line: usize) -> Option<usize> {
    let body = owner(file, line).map_or(line, |it| it.body.start);
    let depth = indentation(lines.get(line)?).len();
    (body..line).rfind(|&at| is_code(lines[at]) && indentation(lines[at]).len() < depth)
}

/// What the trace says. A line also answers for the block that it opens.
fn traced(files: &Files) -> Weights {
    let scores = files.0.iter().filter(|it| it.may_change()).flat_map(|file| &file.suspects);
    let (best, mut weights) = (scores.map(|(_, it)| *it).fold(0.0, f64::max), Weights::new());
    for (at, file) in files.0.iter().enumerate().filter(|(_, file)| file.may_change()) {
        let lines = file.lines();
        for &(line, score) in file.suspects.iter().filter(|(line, _)| *line < lines.len()) {
            raise(&mut weights, (at, line), score / best);
            if let Some(opening) = opening(file, &lines, line) {
                raise(&mut weights, (at, opening), score / best);
            }
        }
    }
    weights
}

/// What each frame adds to its line, and to its function's other lines.
fn raised(files: &Files, failure: &Failure) -> Vec<(usize, Range<usize>, f64)> {
    let frames = failure.frames.iter().filter_map(|it| Some((files.of_frame(it)?, it.line)));
    let mut frames: Vec<_> = frames.collect();
    // Python names the innermost last.
    if frames.first().is_some_and(|(at, _)| files.0[*at].path.ends_with(".py")) {
        frames.reverse();
    }
    let (mut found, mut is_innermost) = (Vec::new(), true);
    for (at, line) in frames {
        let file = &files.0[at];
        let was_innermost = std::mem::replace(&mut is_innermost, file.is_in_test(line));
        if !is_innermost && file.may_change() {
            let weight = if was_innermost { RAISED } else { ON_THE_STACK };
            // A line that only raises is seldom wrong. What let it run is.
            let lines = file.lines();
            let word = lines.get(line).and_then(|it| words(it).next());
            let raises = matches!(word, Some("raise" | "throw" | "panic"));
            let blamed = opening(file, &lines, line).filter(|_| raises).unwrap_or(line);
            found.push((at, blamed..blamed + 1, weight));
            found.extend(owner(file, line).map(|it| (at, it.lines.clone(), weight / 2.0)));
        }
    }
    found
}

/// Whether a line is made of calls and names alone.
fn only_calls(line: &str) -> bool {
    line.contains('(')
        && line.chars().all(|c| is_word(c) || " \t().,:;&".contains(c))
        && !["&&", "not ", " and ", " or ", " if ", " in ", " is "]
            .iter()
            .any(|it| line.contains(it))
}

/// `said` is the text whose words count.
fn weights(files: &Files, task: &str, failure: &Failure, said: &str) -> Weights {
    let functions = functions(files, task, &files.failing_tests(failure));
    let frames = raised(files, failure);
    let (mut weights, is_traced) = (traced(files), files.are_traced());
    for function in functions.iter().filter(|it| it.by_names + it.by_task > 0.0 && !is_traced) {
        weights.extend(function.definition.lines.clone().map(|it| ((function.file, it), 0.0)));
    }
    for (at, lines, _) in frames.iter().filter(|(_, lines, _)| !is_traced || lines.len() == 1) {
        lines.clone().for_each(|line| raise(&mut weights, (*at, line), 0.0));
    }

    // A word counts by how few functions have it.
    let rarity = |term: String| {
        let having = functions.iter().filter(|it| it.terms.contains(&term)).count();
        (term, ((functions.len() + 1) as f64 / (having + 1) as f64).ln())
    };
    let rarities: BTreeMap<_, _> = terms(said).into_iter().map(rarity).collect();
    let echo = |terms: &BTreeSet<String>| {
        let shared: f64 = terms.iter().filter_map(|it| rarities.get(it)).map(|it| it * it).sum();
        shared / (terms.len() as f64 + 10.0).sqrt()
    };
    let loudest = functions.iter().map(|it| echo(&it.terms)).fold(1.0, f64::max);
    let texts = Vec::from_iter(files.0.iter().map(File::lines));
    weights.retain(|&(at, line), _| {
        texts[at].get(line).is_some_and(|it| is_code(it)) && !files.0[at].is_in_test(line)
    });
    for (&(at, line), weight) in &mut weights {
        let text = texts[at][line];
        let framed = frames.iter().filter(|(file, lines, _)| *file == at && lines.contains(&line));
        let decides = OPERATORS.iter().any(|it| text.contains(it));
        *weight += framed.map(|(.., weight)| *weight).fold(0.0, f64::max)
            + LINE_WORDS * (echo(&terms(text)) / loudest).min(1.0)
            + DECIDES * f64::from(decides);
        let is_own = |it: &&Function| it.file == at && it.definition.lines.contains(&line);
        if let Some(function) = functions.iter().rfind(is_own) {
            let body = &function.definition.body;
            let code = || body.clone().filter_map(|it| texts[at].get(it)).filter(|it| is_code(it));
            *weight -=
                FORWARDS * f64::from(code().nth(1).is_none() && code().any(|it| only_calls(it)));
            *weight += FUNCTION_WORDS * echo(&function.terms) / loudest
                + match is_traced {
                    true => {
                        function.by_names * BESIDE_A_TRACE + function.by_task.min(BESIDE_A_TRACE)
                    }
                    false => function.by_names + function.by_task,
                };
        }
    }

    // No test reaches a constant, as it is made when its module loads.
    let mut used = BTreeMap::<&str, f64>::new();
    for (&(at, line), &weight) in &weights {
        for own in files.0[at].uses(&(line..line + 1)) {
            let known = used.entry(&own.name).or_default();
            *known = known.max(weight);
        }
    }
    for (at, file) in files.0.iter().enumerate().filter(|(_, file)| file.may_change()) {
        for value in file.of_kind(Kind::Value).filter(|it| !file.is_in_test(it.name_line)) {
            if let Some(weight) = used.get(&*value.name) {
                raise(&mut weights, (at, value.name_line), weight - USED_VALUE);
            }
        }
    }
    weights
}

/// The lines around `line` within `bounds`, or all of those if they are few.
fn window(lines: &[&str], bounds: Range<usize>, line: usize) -> Range<usize> {
    let code: Vec<_> = bounds.clone().filter(|&at| is_code(lines[at])).collect();
    let end = (code.partition_point(|&at| at <= line) + LINES_AFTER).max(PASSAGE_LINES);
    let start = end.min(code.len()).saturating_sub(PASSAGE_LINES);
    let first = if start == 0 { bounds.start } else { code[start] };
    first..code.get(end).copied().unwrap_or(bounds.end)
}

/// The likeliest first.
pub fn rank(
    files: &Files,
    task: &str,
    failure: &Failure,
    said: &str,
    leads: &[Lead],
) -> Vec<Passage> {
    let mut weights = weights(files, task, failure, said);
    for (lead, rank) in leads.iter().zip(1..) {
        weights.entry((lead.file, lead.line)).and_modify(|it| *it += LED / f64::from(rank).sqrt());
    }
    let mut heaviest = Vec::from_iter(weights);
    heaviest.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut passages: Vec<Passage> = Vec::new();
    for &((at, line), weight) in &heaviest {
        let neighbours = || passages.iter().filter(|it| it.file == at).map(|it| &it.lines);
        if passages.len() == MAX_PASSAGES || neighbours().any(|it| it.contains(&line)) {
            continue;
        }
        let (file, text) = (&files.0[at], files.0[at].lines());
        let owner = owner(file, line);
        let mut bounds = match owner {
            Some(own) if own.kind == Kind::Function && !own.body.is_empty() => own.body.clone(),
            Some(own) => own.lines.clone(),
            None => 0..text.len(),
        };
        bounds.end = bounds.end.min(text.len());
        // Code outside any definition ends at the next one.
        let others = file.definitions.iter().map(|it| &it.lines).filter(|_| owner.is_none());
        for taken in neighbours().chain(others).filter(|it| !it.contains(&line)) {
            match taken.start > line {
                true => bounds.end = bounds.end.min(taken.start),
                false => bounds.start = bounds.start.max(taken.end),
            }
        }
        let lines = window(&text, bounds, line);
        let own = heaviest.iter().filter(|((file, line), _)| *file == at && lines.contains(line));
        let suspects: Vec<_> = own.map(|&((_, line), weight)| (line, weight)).collect();
        let is_known = |it: &Passage| it.file == at && it.lines == lines;
        if !suspects.is_empty() && !passages.iter().any(is_known) {
            let heavy = suspects.iter().filter(|(_, own)| *own > weight - 0.1).count();
            let weight = weight + BREADTH * (heavy.max(1) as f64).log2();
            passages.push(Passage { file: at, owner: owner.cloned(), lines, suspects, weight });
        }
    }
    passages.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    passages
}
