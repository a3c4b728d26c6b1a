//! Which diffs are begun, and how often. The figures are odds, beside those of the suspect line.

use std::collections::HashMap;

use super::super::files::Files;
use super::super::hunk::Hunk;
use super::super::lead::{Diversion, Lead};
use super::super::places::{Passage, odds};
use super::super::words::{indentation, is_comment};
use super::{Question, Spot, split_views, spots};
use crate::code::{Piece, Role, Source};

const REPLACED: f64 = 1.0;
/// Before the line, and again after it.
const ADDED: f64 = 0.25;
const CHECKED: f64 = 0.3;
/// For the condition that a probe has shown to be missing.
const LED: f64 = 0.5;
/// What is left of the odds after each visit, and for each view that the server has yet to read.
const REVISITED: f64 = 0.55;
const UNREAD: f64 = 0.75;
/// Replies in one visit. Reading another diff's start takes as long as writing one.
const REPLIES: usize = 2;
/// Longer lines are data, or made by a program.
const MAX_LINE_BYTES: usize = 240;
/// How a line of a chain starts, and how another branch before it would.
const CHAINED: [(&str, &str); 6] = [
    ("elif ", "elif"),
    ("else:", "elif"),
    ("else ", "else if"),
    ("} else ", "} else if"),
    ("case ", "case"),
    ("default:", "case"),
];

/// `pieces` are those that start in the line.
fn around(lines: &[&str], line: usize, pieces: &[&Piece], led: &[&Diversion]) -> Vec<(Hunk, f64)> {
    let (text, depth) = (lines[line], indentation(lines[line]));
    let is_filled = |at: &usize| !lines[*at].trim().is_empty() && !is_comment(lines[*at]);
    let gap = (0..line).rfind(is_filled).map_or(0, |at| at + 1);
    let before = |start| Hunk { removed: gap..gap, start };
    let instead = |start| Hunk { removed: line..line + 1, start };
    let after = Hunk { removed: line + 1..line + 1, start: String::new() };
    let mut all =
        vec![(instead(String::new()), REPLACED), (before(String::new()), ADDED), (after, ADDED)];

    let is_statement = pieces.iter().any(|it| matches!(it.role, Role::Statement { .. }));
    let chained = CHAINED.iter().find(|(own, _)| text.trim_start().starts_with(own));
    let word = chained.map(|(_, other)| *other).or(is_statement.then_some("if"));
    let check = word.map(|word| format!("{depth}{word}"));
    all.extend(check.clone().map(|start| (before(start), CHECKED)));
    let condition = pieces.iter().find(|it| it.role == Role::Condition).map(|it| it.span.text);
    let end = condition.and_then(|it| Some(text.rfind(it)? + it.len()));
    let hunk = |diversion: &&Diversion| match diversion {
        Diversion::Forced(truth) => {
            let is_python = text.trim_end().ends_with(':');
            let joint = [["&&", "||"], ["and", "or"]][usize::from(is_python)][usize::from(*truth)];
            end.map(|end| instead(format!("{} {joint}", &text[..end])))
        }
        Diversion::Skipped => check.clone().map(instead),
        Diversion::Left(_) => check.clone().map(before),
    };
    all.extend(led.iter().filter_map(hunk).map(|it| (it, LED)));
    all
}

/// At most `most`, the likeliest first. `passages` has that order too.
pub fn hunks(files: &Files, passages: &[Passage], leads: &[Lead], most: usize) -> Vec<Question> {
    let (views, _) = split_views(files, passages);
    let (mut sources, mut all) = (HashMap::new(), Vec::<(f64, Spot, Hunk)>::new());
    for at in 0..views.len() {
        for (weight, spot) in spots(files, &views[..=at], &views[at..=at]) {
            let (place, file) = (spot.passage.file, &files.0[spot.passage.file]);
            let (lines, pieces) = sources.entry(place).or_insert_with(|| {
                let source = Source::of(&file.path, &file.text);
                (file.lines(), source.map(|it| it.pieces()).unwrap_or_default())
            });
            let pieces = Vec::from_iter(pieces.iter().filter(|it| it.line == spot.line));
            let led = leads.iter().filter(|it| (it.file, it.line) == (place, spot.line));
            let led = Vec::from_iter(led.map(|it| &it.diversion));
            for (hunk, own) in around(lines, spot.line, &pieces, &led) {
                // A real fix is often next to the line that shows the fault, so the odds are flattened.
                let own = own * odds(weight).sqrt() * UNREAD.powi(at as i32);
                match all.iter_mut().find(|it| it.1.passage.file == place && it.2 == hunk) {
                    Some(known) => known.0 += own,
                    None if hunk.begun(file).lines().all(|it| it.len() <= MAX_LINE_BYTES) => {
                        all.push((own, spot.clone(), hunk));
                    }
                    None => {}
                }
            }
        }
    }
    let (mut questions, mut read) = (Vec::new(), 0);
    while questions.len() < most
        && let Some((odds, spot, hunk)) = all.iter_mut().min_by(|a, b| b.0.total_cmp(&a.0))
    {
        read = spot.views.len().max(read);
        for _ in 0..REPLIES.min(most - questions.len()) {
            let asked = Spot { views: views[..read].to_vec(), ..spot.clone() };
            questions.push(Question::Hunk(asked, hunk.clone()));
            spot.is_repeat = true;
        }
        *odds *= REVISITED;
    }
    questions
}
