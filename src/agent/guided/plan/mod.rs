//! What to ask the model, and in which order. Each token costs a small model a part of a second,
//! so a line comes before a function, and code that the server has read is asked about again.

mod hunks;

use std::collections::HashSet;

pub use self::hunks::{Hints, Opening, openings};
use super::cases::Missing;
use super::failure::Failure;
use super::file::File;
use super::files::{FailingTest, Files};
use super::lead::{Diversion, Lead};
use super::places::Passage;
use super::words::{mentions, words};
use crate::code::{Definition, Kind};

/// The largest file that is asked for whole.
const MAX_WHOLE_BYTES: usize = 2000;
/// Lines of code in a function that is asked for whole, and in one whose body is left out. A longer
/// one has too much in it that its tests may not show.
const MAX_REWRITTEN_LINES: usize = 24;
const MAX_BLANKED_LINES: usize = 18;
/// Of the functions of a tiny project.
const MAX_TARGETS: usize = 3;
/// Short passages share a request, if their weights are near.
const VIEW_BYTES: usize = 1600;
const VIEW_PASSAGES: usize = 4;
const NEAR: f64 = 0.2;
/// How many views are shown together, unless they are far lighter than the first, and how many in all.
const FIRST_VIEWS: usize = 3;
const FAR: f64 = 0.45;
const MAX_VIEWS: usize = 7;
/// Of the first views' lines, how many are asked about: at least, and at most if they are near.
const FEW_LINES: usize = 12;
const MANY_LINES: usize = 20;
/// Of each later view's.
const LATER_LINES: usize = 2;
/// Before how many lines something may be missing.
const ADDITIONS: usize = 3;
const LINES_BETWEEN: usize = 2;
const REWRITTEN_FUNCTIONS: usize = 3;
/// How many times in all the likeliest lines are asked about again, between the others.
const REPEATS: usize = 8;
/// Questions for missing branches.
const BRANCHES: usize = 3;

/// Passages that are shown as one.
pub type View = Vec<Passage>;

/// A line that the model is pointed to. Left to find one, a small model rewrites all that it sees.
#[derive(Clone)]
pub struct Spot {
    /// They only grow from one question to the next, so that a server reads each once.
    pub views: Vec<View>,
    pub passage: Passage,
    pub line: usize,
    /// The model's likeliest answer has been had, and another is wanted.
    pub is_repeat: bool,
}

fn place(files: &Files, passage: &Passage) -> String {
    match (&files.0[passage.file].path, &passage.owner) {
        (path, Some(owner)) => format!("{} in {path}", owner.qualified),
        (path, None) => path.clone(),
    }
}

impl Spot {
    /// For a person.
    pub fn subject(&self, files: &Files) -> String {
        let again = if self.is_repeat { ", again" } else { "" };
        format!("{}, line {}{again}", place(files, &self.passage), self.line + 1)
    }
}

#[derive(Clone)]
pub enum Question {
    /// What should this line be?
    Mend(Spot),
    /// What is missing before it?
    Add(Spot),
    /// For which inputs should it be diverted?
    Divert(Spot, Diversion),
    /// What is the branch for this case? The number says which of its examples is shown last.
    Branch(Missing, usize),
    Rewrite(Passage, Definition),
    /// The same, with the body left out, as a small model tends to copy the fault.
    Blank(Passage, Definition),
    /// A function that the tests call and that does not exist, and the file for it.
    New(usize, String),
    Whole(usize),
}

impl Question {
    /// None unless it is about one line.
    pub fn spot(&self) -> Option<&Spot> {
        match self {
            Self::Mend(it) | Self::Add(it) | Self::Divert(it, _) => Some(it),
            _ => None,
        }
    }

    /// Its place in `Files`.
    pub fn file(&self) -> usize {
        match self {
            Self::Mend(it) | Self::Add(it) | Self::Divert(it, _) => it.passage.file,
            Self::Rewrite(it, _) | Self::Blank(it, _) => it.file,
            Self::Branch(it, _) => it.choice.file,
            Self::New(file, _) | Self::Whole(file) => *file,
        }
    }

    /// For a person.
    pub fn subject(&self, files: &Files) -> String {
        match self {
            Self::Mend(it) | Self::Add(it) | Self::Divert(it, _) => it.subject(files),
            Self::Rewrite(it, _) | Self::Blank(it, _) => place(files, it),
            Self::Branch(it, _) => {
                format!("a branch for {} in {}", it.condition(), files.0[it.choice.file].path)
            }
            Self::New(file, name) => format!("a new {name} in {}", files.0[*file].path),
            Self::Whole(file) => files.0[*file].path.clone(),
        }
    }
}

/// A file or a function that the failure says is not there.
fn missing(files: &Files, task: &str, failure: &Failure) -> Option<Question> {
    let sources = || files.0.iter().enumerate().filter(|(_, file)| file.may_change());
    if let Some((at, _)) =
        sources().find(|(_, it)| it.stored.is_none() && failure.misses(it.stem()))
    {
        return Some(Question::Whole(at));
    }
    let tests = files.failing_tests(failure);
    let mut called = tests.iter().flat_map(FailingTest::uses).filter(|it| it.is_call);
    let name = &called.find(|it| !files.define(&it.name) && failure.misses(&it.name))?.name;
    let (home, _) =
        sources().filter(|(_, file)| !file.definitions.is_empty()).min_by_key(|(_, it)| {
            (!mentions(task, it.name()), !mentions(&failure.output, it.stem()))
        })?;
    Some(Question::New(home, name.clone()))
}

fn whole(files: &Files, task: &str) -> Option<Question> {
    let is_named = |file: &File| mentions(task, file.name());
    let fits = |file: &File| {
        file.may_change()
            && (file.stored.is_some() && file.text.len() <= MAX_WHOLE_BYTES)
            && (file.is_code() || is_named(file))
            && file.of_kind(Kind::Test).next().is_none()
    };
    let all = files.0.iter().enumerate().filter(|(_, file)| fits(file));
    all.min_by_key(|(_, file)| !is_named(file)).map(|(at, _)| Question::Whole(at))
}

/// The ways of asking for the passage's whole function, if that is short.
fn rewrites(files: &Files, passage: &Passage) -> Vec<Question> {
    let Some(own) = passage.owner.as_ref().filter(|it| it.kind == Kind::Function) else {
        return Vec::new();
    };
    let size = files.0[passage.file].size(own);
    let rewrite =
        (size <= MAX_REWRITTEN_LINES).then(|| Question::Rewrite(passage.clone(), own.clone()));
    let blank = (1..=MAX_BLANKED_LINES)
        .contains(&size)
        .then(|| Question::Blank(passage.clone(), own.clone()));
    rewrite.into_iter().chain(blank).collect()
}

/// Those that are shown together, and the later ones.
fn split_views(files: &Files, passages: &[Passage]) -> (Vec<View>, Vec<View>) {
    let bytes = |it: &Passage| {
        files.0[it.file].part(&it.lines).lines().map(|line| line.trim().len() + 2).sum::<usize>()
    };
    let mut views: Vec<View> = Vec::new();
    for passage in passages {
        let has_room = |view: &&mut View| {
            view.len() < VIEW_PASSAGES
                && view[0].weight - passage.weight < NEAR
                && view.iter().chain([passage]).map(bytes).sum::<usize>() <= VIEW_BYTES
        };
        match views.iter_mut().find(has_room) {
            Some(view) => view.push(passage.clone()),
            None => views.push(vec![passage.clone()]),
        }
    }
    views.truncate(MAX_VIEWS);
    let near = views.iter().take_while(|view| passages[0].weight - view[0].weight < FAR).count();
    let later = views.split_off(near.min(FIRST_VIEWS));
    (views, later)
}

/// The lines of `among` with their weights, the heaviest first, but for such as `else:`.
fn spots(files: &Files, views: &[View], among: &[View]) -> Vec<(f64, Spot)> {
    let mut spots = Vec::new();
    for passage in among.iter().flatten() {
        let lines = files.0[passage.file].lines();
        let full = passage.suspects.iter().filter(|(at, _)| words(lines[*at]).count() > 1);
        let any = passage.suspects.iter().take(usize::from(full.clone().next().is_none()));
        for &(line, weight) in full.chain(any).take(MANY_LINES) {
            let (views, passage) = (views.to_vec(), passage.clone());
            spots.push((weight, Spot { views, passage, line, is_repeat: false }));
        }
    }
    spots.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut known = HashSet::new();
    spots.retain(|(_, it)| known.insert((it.passage.file, it.line)));
    spots
}

/// A second answer for the likeliest line is worth more than a first for the tenth, and costs no reading.
fn repeats(spots: &[(f64, Spot)]) -> Vec<Question> {
    let again = |rank: usize| Some(Spot { is_repeat: true, ..spots.get(rank)?.1.clone() });
    let (first, second) = (again(0).map(Question::Mend), again(1).map(Question::Mend));
    let round = [first.clone(), again(0).map(Question::Add), first, second];
    round.into_iter().flatten().cycle().take(REPEATS).collect()
}

/// Each case in turn, with other examples each time.
pub fn branches(cases: &[Missing]) -> Vec<Question> {
    let round = |example: usize| {
        let own = cases.iter().filter(move |it| example < it.examples().len());
        own.map(move |it| Question::Branch(it.clone(), example))
    };
    (0..BRANCHES).flat_map(round).take(BRANCHES).collect()
}

/// `passages` has the likeliest first.
pub fn plan(
    files: &Files,
    task: &str,
    failure: &Failure,
    passages: &[Passage],
    leads: &[Lead],
    is_tiny: bool,
) -> Vec<Question> {
    let mut plan = Vec::from_iter(missing(files, task, failure));
    if !plan.is_empty() && !files.are_traced() {
        return plan;
    }
    let Some(best) = passages.first() else {
        return plan.into_iter().chain(whole(files, task)).collect();
    };
    // In a tiny project the task is as often to add to a function as to correct it.
    if is_tiny && !rewrites(files, best).is_empty() {
        let near = passages.iter().filter(|it| it.weight * 3.0 >= best.weight * 2.0);
        let ways = near.map(|it| rewrites(files, it)).filter(|ways| !ways.is_empty());
        let view = [vec![best.clone()]];
        let line = spots(files, &view, &view).into_iter().take(1);
        let by_line = line.flat_map(|(_, it)| [Question::Mend(it.clone()), Question::Add(it)]);
        return ways.take(MAX_TARGETS).flatten().chain(by_line).collect();
    }
    let (first, later) = split_views(files, passages);
    let mut asked = HashSet::new();
    let mut mend = |(_, spot): (f64, Spot)| {
        asked.insert((spot.passage.file, spot.line)).then_some(Question::Mend(spot))
    };
    let divert = |lead: &Lead, spots: &[(f64, Spot)]| {
        let led = spots.iter().find(|(_, it)| (it.passage.file, it.line) == (lead.file, lead.line));
        led.map(|(_, spot)| Question::Divert(spot.clone(), lead.diversion.clone()))
    };
    let mut leads = leads.to_vec();
    for at in 0..first.len() {
        let own = spots(files, &first[..=at], &first[at..=at]);
        plan.extend(own.first().cloned().and_then(&mut mend));
        // Before the server has more to read.
        let led = leads.iter().position(|it| at == 0 && divert(it, &own).is_some());
        plan.extend(led.and_then(|led| divert(&leads.remove(led), &own)));
    }
    let all = spots(files, &first, &first);
    plan.extend(leads.iter().filter_map(|it| divert(it, &all)));
    let near = all.iter().take_while(|(weight, _)| all[0].0 - weight < NEAR).count();
    let lines = all.iter().take(near.clamp(FEW_LINES, MANY_LINES)).cloned().filter_map(&mut mend);
    let mut lines = Vec::from_iter(lines).into_iter();
    // Real fixes add lines as often as they change one, and a slow model may get to few questions.
    let (mut fresh, mut repeats) = (Vec::new(), repeats(&all).into_iter());
    for (_, spot) in all.into_iter().take(ADDITIONS) {
        fresh.push(Question::Add(spot));
        fresh.extend(lines.by_ref().take(LINES_BETWEEN));
    }
    for (at, question) in fresh.into_iter().chain(lines).enumerate() {
        plan.push(question);
        plan.extend(repeats.by_ref().take(usize::from(at >= LINES_BETWEEN)));
    }
    plan.extend(passages.iter().take(REWRITTEN_FUNCTIONS).flat_map(|it| rewrites(files, it)));
    for view in later.chunks(1) {
        plan.extend(spots(files, view, view).into_iter().take(LATER_LINES).filter_map(&mut mend));
    }
    plan.extend(whole(files, task).filter(|_| best.owner.is_none()));
    plan
}

/// How many of the first `questions` are for code that does not exist yet. The diffs come after those,
/// and not between the others, as a server forgets the code that it has read for one kind.
pub fn absent(questions: &[Question]) -> usize {
    let is_absent = |it: &&Question| {
        matches!(it, Question::Branch(..) | Question::New(..) | Question::Whole(_))
    };
    questions.iter().take_while(is_absent).count()
}
