//! The request of one attempt. What attempts share comes first, so that a server reads it once.

use std::collections::BTreeSet;
use std::ops::Range;

use super::cases::{Example, Missing};
use super::failure::Failure;
use super::file::{File, language};
use super::files::{FailingTest, Files};
use super::hunk::Hunk;
use super::lead::Diversion;
use super::merge::MAX_DOCSTRING_LINES;
use super::places::Passage;
use super::plan::{Question, Spot};
use super::words::{indentation, is_code, is_word};
use crate::agent::compaction::estimate;
use crate::code::{Definition, Kind};
use crate::text::markdown::code_block;
use crate::text::{clip, head_and_tail};

pub const SYSTEM: &str = "You are an expert programmer. Reply with code only.";

/// In a tiny project a file up to this size is shown whole.
const WHOLE_BYTES: usize = 1100;
/// For the tests, and again for the code that a function uses.
const TINY_ROOM_BYTES: usize = 1500;
const ROOM_BYTES: usize = 500;
const TINY_GIST_LINES: usize = 8;
const GIST_LINES: usize = 4;
/// Of a long test, before and after the line that failed.
const TEST_LEAD_LINES: usize = 8;
const TEST_TRAIL_LINES: usize = 6;
const MAX_TASK_BYTES: usize = 3000;
const MAX_REMINDER_BYTES: usize = 400;
const MAX_LINE_CHARACTERS: usize = 240;
const MAX_TITLE_CHARACTERS: usize = 80;
/// Tokens of a reply: for a few lines, and beyond twice the code that it replaces.
const LINE_TOKENS: u64 = 80;
const SPARE_TOKENS: u64 = 300;

type Lines = BTreeSet<usize>;

/// What all attempts on one state of the files are about.
pub struct Case<'a> {
    pub files: &'a Files,
    pub task: &'a str,
    pub failure: &'a Failure,
    pub is_tiny: bool,
}

/// A definition's first lines, and those of what it is in.
fn heads(file: &File, own: &Definition) -> Lines {
    let docstring = file.docstring(own);
    let end =
        if docstring.len() > MAX_DOCSTRING_LINES { docstring.start + 1 } else { docstring.end };
    file.around(own.name_line).map(|it| it.name_line).chain(own.name_line..end).collect()
}

/// `gap` stands in for the lines `hidden`.
fn listing(file: &File, shown: &Lines, (hidden, gap): (Range<usize>, &str)) -> String {
    let (lines, mut text, mut next) = (file.lines(), String::new(), None);
    let docstrings = file.definitions.iter().map(|it| file.docstring(it));
    let long = Vec::from_iter(docstrings.filter(|it| it.len() > MAX_DOCSTRING_LINES));
    let is_whole = shown.len() == lines.len();
    for (at, line) in shown.iter().filter_map(|&at| Some((at, *lines.get(at)?))) {
        let (depth, mut skipped) = (indentation(line), next.replace(at + 1).unwrap_or(at)..at);
        if skipped.any(|at| is_code(lines[at]) && !long.iter().any(|it| it.contains(&at))) {
            text += &format!("{depth}...\n");
        }
        if hidden.contains(&at) {
            text.extend((at == hidden.start).then(|| format!("{depth}{gap}\n")));
        } else if !is_whole && long.iter().any(|it| it.start == at) {
            let words = line.trim().trim_start_matches('r').trim_matches(['"', '\'']);
            let words = if words.is_empty() { lines[at + 1].trim() } else { words };
            text += &format!("{depth}\"\"\"{words}\"\"\"\n");
        } else if is_whole || !line.trim().is_empty() {
            text.extend([&*clip(line.trim_end(), MAX_LINE_CHARACTERS), "\n"]);
        }
    }
    text
}

const NO_GAP: (Range<usize>, &str) = (0..0, "");

/// A long test by its first line and those around the failure.
fn test_lines(test: &FailingTest) -> Lines {
    let Range { start, end } = test.lines;
    let Some(at) = test.at.filter(|_| end - start > TEST_LEAD_LINES + 2) else {
        return (start..end).take(2 * TEST_LEAD_LINES).collect();
    };
    let (lines, mut open) = (test.file.lines(), 0);
    let balance = |line: &str| line.matches('(').count() as i64 - line.matches(')').count() as i64;
    let closes = |&line: &usize| {
        open += balance(lines[line]);
        open <= 0
    };
    let limit = end.min(at + TEST_TRAIL_LINES).min(lines.len());
    let last = (at..limit).find(closes).map_or(limit, |line| line + 1);
    let first = test.definition.map(|it| it.name_line);
    // A test of an unknown form starts at the margin.
    let margin = (start..at).rfind(|&line| lines[line].starts_with(is_word));
    let margin = margin.filter(|_| first.is_none() && !lines[at].starts_with(is_word));
    let from = at.saturating_sub(TEST_LEAD_LINES).max(margin.unwrap_or(start));
    // The assertions before it have passed, and a small model would take them for the task.
    let callee = |line: usize| lines[line].trim_start().split(['(', ' ']).next();
    let is_passed =
        |&line: &usize| line + 1 < at && callee(line) == callee(at) && balance(lines[line]) == 0;
    first.or(margin).into_iter().chain((from..last).filter(|it| !is_passed(it))).collect()
}

fn branch_request(condition: &str) -> String {
    format!("Write the branch for `{condition}`.")
}

/// The one with that number, after the next.
fn examples(missing: &Missing, number: usize) -> Vec<&Example> {
    let all = missing.examples();
    (0..all.len().min(2)).rev().map(|step| all[(number + step) % all.len()]).collect()
}

impl Case<'_> {
    fn room(&self) -> usize {
        if self.is_tiny { TINY_ROOM_BYTES } else { ROOM_BYTES }
    }

    fn is_shown_whole(&self, file: &File) -> bool {
        self.is_tiny && file.text.len() <= WHOLE_BYTES
    }

    /// As many failing tests as fit, but for those in a file that is `shown_anyway`.
    fn tests(&self, shown_anyway: Option<&File>) -> String {
        let (mut text, mut listed) =
            (String::new(), Vec::from_iter(shown_anyway.map(|it| &it.path)));
        for test in self.files.failing_tests(self.failure) {
            let file = test.file;
            let code = match self.is_shown_whole(file) {
                _ if listed.contains(&&file.path) => continue,
                true => {
                    listed.push(&file.path);
                    let is_framework = |at: &usize, line: &str| {
                        file.imports.iter().any(|it| it.contains(at))
                            && ["unittest", "node:", "pytest"].iter().any(|it| line.contains(it))
                    };
                    let lines = file.text.lines().take_while(|it| !it.starts_with("if __name__"));
                    let lines = lines.enumerate();
                    let kept =
                        lines.filter(|(at, it)| !it.trim().is_empty() && !is_framework(at, it));
                    Vec::from_iter(kept.map(|(_, line)| line)).join("\n")
                }
                false => {
                    let (mut lines, row) = (test_lines(&test), test.inputs(self.failure));
                    // A decorator's other rows would be taken for the task.
                    let first = test.definition.filter(|_| row.is_some()).map(|it| it.name_line);
                    lines.retain(|&at| first <= Some(at));
                    let row = row.map(|it| format!("# It fails with {it}\n")).unwrap_or_default();
                    listing(file, &lines, NO_GAP) + &row
                }
            };
            if !text.is_empty() && text.len() + code.len() > self.room() {
                break;
            }
            text += &file.block(&head_and_tail(&code, TINY_ROOM_BYTES));
        }
        text
    }

    fn gist(&self) -> String {
        self.failure.gist(if self.is_tiny { TINY_GIST_LINES } else { GIST_LINES })
    }

    /// The words that say what is wrong.
    pub fn said(&self) -> String {
        [self.task, &self.tests(None), &self.gist()].join("\n")
    }

    /// The first failing test, to be read last. Once the model has had its try, it overlooks the
    /// one test among several that it still gets wrong.
    pub fn reminder(&self) -> String {
        let first =
            self.files.failing_tests(self.failure).first().map(|it| it.file.part(&it.lines));
        let short = first.filter(|code| self.is_tiny && code.len() <= MAX_REMINDER_BYTES);
        short.map(|code| format!(" Above all, it must pass this test:\n{code}")).unwrap_or_default()
    }

    /// Each file's passages, under the first lines of their functions.
    fn view(&self, view: &[Passage]) -> String {
        let mut text = String::new();
        for at in BTreeSet::from_iter(view.iter().map(|it| it.file)) {
            let (file, mut shown) = (&self.files.0[at], Lines::new());
            for passage in view.iter().filter(|it| it.file == at) {
                shown.extend(passage.owner.iter().flat_map(|own| heads(file, own)));
                shown.extend(passage.lines.clone());
            }
            text += &file.block(&listing(file, &shown, NO_GAP));
        }
        text
    }

    fn views(&self, spot: &Spot) -> String {
        spot.views.iter().map(|view| self.view(view)).collect()
    }

    /// A function, with as much as fits of its maker and of the functions and values that it uses.
    fn function(&self, at: usize, own: &Definition, hidden: Range<usize>) -> String {
        let (home, mut room, mut text) = (&self.files.0[at], self.room(), String::new());
        let used = BTreeSet::from_iter(home.uses(&own.lines).iter().map(|it| &*it.name));
        let mut excerpt = |file: &File| {
            let mut shown = Lines::new();
            for other in
                file.definitions.iter().filter(|it| matches!(it.kind, Kind::Function | Kind::Value))
            {
                let makes = ["__init__", "constructor"].contains(&&*other.name)
                    && file.path == home.path
                    && other.parent == own.parent;
                if (makes || used.contains(&*other.name)) && other != own {
                    let size = file.part(&other.lines).len();
                    if size <= room {
                        room -= size;
                        shown.extend(heads(file, other).into_iter().chain(other.body.clone()));
                    }
                }
            }
            shown
        };
        let mut shown = Lines::from_iter(0..home.text.lines().count());
        if !self.is_shown_whole(home) {
            let is_used =
                |it: &&Range<usize>| home.uses(it).iter().any(|it| used.contains(&*it.name));
            shown = excerpt(home);
            shown.extend(
                home.imports.iter().filter(is_used).filter(|it| it.len() == 1).map(|it| it.start),
            );
            shown.extend(heads(home, own).into_iter().chain(own.body.clone()));
        }
        for file in self.files.0.iter().filter(|it| it.path != home.path && !it.is_test()) {
            let shown = excerpt(file);
            text.extend((!shown.is_empty()).then(|| file.block(&listing(file, &shown, NO_GAP))));
        }
        let gap = if home.path.ends_with(".py") { "# TODO" } else { "// TODO" };
        text + &home.block(&listing(home, &shown, (hidden, gap)))
    }

    /// The code to show, and what to do with it.
    fn question(&self, question: &Question) -> (String, String) {
        let implement = |name: &str| {
            format!("Implement `{name}` so that the tests pass. Give only that function.")
        };
        let point = |spot: &Spot, before: &str, after: &str| {
            let line = self.files.0[spot.passage.file].part(&(spot.line..spot.line + 1));
            (
                self.views(spot),
                format!("{before}\n{}\n{after}", clip(line.trim(), MAX_LINE_CHARACTERS)),
            )
        };
        match question {
            Question::Mend(spot) => {
                point(spot, "This line is wrong:", "What should it be? Give only the new line.")
            }
            Question::Add(spot) => {
                let request =
                    "Write only the `if` statement that handles the failing test's input.";
                point(spot, "A check is missing before this line:", request)
            }
            Question::Divert(spot, Diversion::Forced(truth)) => {
                let fact = format!("This condition must be {truth} for the failing test's input:");
                point(spot, &fact, "Change it so that it is. Give only the new line.")
            }
            Question::Divert(spot, Diversion::Skipped) => {
                let fact = "This line must not run for the failing test's input:";
                point(spot, fact, "Put it under an `if`. Give only those lines.")
            }
            Question::Divert(spot, Diversion::Left(way)) => {
                let fact =
                    format!("For the failing test's input, `{way}` must run before this line:");
                point(spot, &fact, "Write only the `if` statement that does so.")
            }
            Question::Branch(missing, number) => {
                let file = &self.files.0[missing.choice.file];
                let own = file.around(missing.choice.line).rfind(|it| it.kind == Kind::Function);
                let own =
                    own.map(|it| format!(", in `{}`", clip(&it.signature, MAX_LINE_CHARACTERS)));
                let place = format!("In {}{}:\n", file.path, own.unwrap_or_default());
                (place, branch_request(&examples(missing, *number)[0].condition))
            }
            Question::Rewrite(passage, own) => (
                self.function(passage.file, own, 0..0),
                format!("Rewrite `{}` to do this. Give only that function.", own.name),
            ),
            Question::Blank(passage, own) => {
                let last = self.files.0[passage.file].part(&(own.body.end - 1..own.body.end));
                let end = own.body.end - usize::from(last.trim_start().starts_with('}'));
                (self.function(passage.file, own, own.body.start..end), implement(&own.name))
            }
            Question::New(at, name) => {
                let file = &self.files.0[*at];
                let samples =
                    file.of_kind(Kind::Function).filter(|it| it.lines.len() <= 2 * TEST_LEAD_LINES);
                let shown = match self.is_shown_whole(file) {
                    true => Lines::from_iter(0..file.text.lines().count()),
                    false => samples
                        .take(2)
                        .flat_map(|it| heads(file, it).into_iter().chain(it.body.clone()))
                        .collect(),
                };
                (file.block(&listing(file, &shown, NO_GAP)), implement(name))
            }
            Question::Whole(at) => {
                let file = &self.files.0[*at];
                (
                    file.block(&file.text),
                    format!("Write the whole of {} so that the tests pass.", file.path),
                )
            }
        }
    }

    fn task(&self) -> String {
        format!("Task: {}\n\n", head_and_tail(self.task.trim(), MAX_TASK_BYTES))
    }

    fn failed(&self) -> String {
        format!("The tests fail:\n{}\n\n", self.gist())
    }

    /// The first failing test's name, as words in one line.
    pub fn title(&self) -> Option<String> {
        let name = &self.files.failing_tests(self.failure).first()?.definition?.name;
        let words = name.trim_start_matches("test_").split(|c: char| c == '_' || c.is_whitespace());
        Some(clip(&Vec::from_iter(words).join(" "), MAX_TITLE_CHARACTERS).into())
    }

    /// It ends within the diff.
    pub fn document(&self, spot: &Spot, hunk: &Hunk) -> String {
        let diff = hunk.begun(&self.files.0[spot.passage.file]);
        let end = format!("This patch fixes it:\n\n```diff\n{diff}");
        [self.tests(None), self.failed(), self.task(), self.views(spot), end].concat()
    }

    pub fn message(&self, question: &Question) -> String {
        let ((code, request), task, failed) = (self.question(question), self.task(), self.failed());
        // A tiny project's code is the same in each request.
        let (home, failed) = match question {
            _ if !self.is_tiny => return [self.tests(None), failed, task, code, request].concat(),
            Question::Rewrite(it, _) => (Some(it.file), failed),
            Question::Blank(Passage { file, .. }, _) | Question::New(file, _) => {
                (Some(*file), String::new())
            }
            _ => (None, failed),
        };
        let home = home.map(|at| &self.files.0[at]).filter(|it| self.is_shown_whole(it));
        [self.tests(home), code, failed, task, request].concat()
    }

    /// What follows `message`: pairs of a reply that the model is made to have given, and the next
    /// request. Shown a whole function, a small model writes that again. Shown that it has written two
    /// branches, it writes a third.
    pub fn exchanges(&self, question: &Question) -> Vec<(String, String)> {
        let Question::Branch(missing, number) = question else { return Vec::new() };
        let (examples, path) =
            (examples(missing, *number), &self.files.0[missing.choice.file].path);
        let whole = missing.whole().map(|(name, held)| format!(" There `{name}` is {held}."));
        let last = branch_request(&missing.condition()) + &whole.unwrap_or_default();
        let requests =
            examples.iter().skip(1).map(|it| branch_request(&it.condition)).chain([last]);
        let reply = |it: &&Example| {
            code_block(language(path).unwrap_or_default(), &it.code).trim_end().into()
        };
        examples.iter().map(reply).zip(requests).collect()
    }

    /// How many tokens an answer can need.
    pub fn enough(&self, question: &Question) -> u64 {
        let replaced = match question {
            Question::Mend(_) | Question::Add(_) | Question::Divert(..) => return LINE_TOKENS,
            Question::Branch(missing, number) => {
                return LINE_TOKENS
                    + examples(missing, *number).iter().map(|it| estimate(&it.code)).sum::<u64>();
            }
            Question::Rewrite(it, own) | Question::Blank(it, own) => {
                self.files.0[it.file].part(&own.body)
            }
            Question::New(..) => String::new(),
            Question::Whole(at) => self.files.0[*at].text.clone(),
        };
        SPARE_TOKENS + 2 * estimate(&replaced)
    }
}
