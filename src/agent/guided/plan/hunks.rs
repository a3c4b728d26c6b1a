//! Which diffs are begun. The figures are odds, beside those of the suspect line.

use std::collections::HashMap;

use super::super::file::File;
use super::super::files::Files;
use super::super::hunk::Hunk;
use super::super::lead::{Cleared, Diversion, Lead};
use super::super::oddities::Oddity;
use super::super::places::{Passage, odds};
use super::super::words::{indentation, is_comment};
use super::{Spot, split_views, spots};
use crate::code::{Piece, Role, Source};

const REPLACED: f64 = 1.0;
/// Before the line, and again after it.
const ADDED: f64 = 0.25;
const CHECKED: f64 = 0.4;
/// For a check that raises the error that a test waits for.
const RAISING: f64 = 1.6;
/// For the condition that a probe has shown to be missing.
const LED: f64 = 0.5;
/// For a check of an oddity at its full strength, and for a change of its line that is told of it.
const ODD_CHECKED: f64 = 2.0;
const ODD_REPLACED: f64 = 1.2;
/// What is left of the odds for each view that the server has yet to read.
const UNREAD: f64 = 0.75;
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

pub struct Opening {
    /// That a diff with this start is the fix, compared with the others.
    pub odds: f64,
    pub spot: Spot,
    pub hunk: Hunk,
    /// That which it names.
    pub oddity: Option<Oddity>,
}

/// What is known of the fix, besides where it may be.
#[derive(Clone, Copy)]
pub struct Hints<'a> {
    pub leads: &'a [Lead],
    pub cleared: &'a Cleared,
    pub oddities: &'a [Oddity],
    /// Of the first failing test.
    pub title: Option<&'a str>,
    /// As `Failure::unraised` gives it.
    pub unraised: Option<&'a str>,
}

/// `pieces` are those that start in the line.
fn around(
    (file, lines): (&File, &[&str]),
    place @ (_, line): (usize, usize),
    pieces: &[&Piece],
    hints: Hints,
) -> Vec<(Hunk, f64)> {
    let (text, depth) = (lines[line], indentation(lines[line]));
    let is_python = file.path.ends_with(".py");
    let remarked = |words: Option<&str>, hunk| {
        let mark = if is_python { "#" } else { "//" };
        Hunk { remark: words.map(|it| format!("{depth}{mark} {it}")), ..hunk }
    };
    let is_filled = |at: &usize| !lines[*at].trim().is_empty() && !is_comment(lines[*at]);
    let gap = (0..line).rfind(is_filled).map_or(0, |at| at + 1);
    let before = |start| Hunk { removed: gap..gap, remark: None, start };
    let instead = |start| Hunk { removed: line..line + 1, remark: None, start };
    let after = Hunk { removed: line + 1..line + 1, remark: None, start: String::new() };
    let left = hints.cleared.get(&place).copied().unwrap_or(1.0);
    let mut all = vec![
        (instead(String::new()), REPLACED * left),
        (before(String::new()), ADDED),
        (after, ADDED),
    ];

    let is_statement = pieces.iter().any(|it| matches!(it.role, Role::Statement { .. }));
    let chained = CHAINED.iter().find(|(own, _)| text.trim_start().starts_with(own));
    let word = chained.map(|(_, other)| *other).or(is_statement.then_some("if"));
    let check = word.map(|word| format!("{depth}{word}"));
    all.extend(check.clone().map(|start| (remarked(hints.title, before(start)), CHECKED)));
    if let Some((error, start)) = hints.unraised.zip(check.clone()) {
        let (verb, error) = (
            if is_python { "Raise" } else { "Throw" },
            if error.is_empty() { "an error" } else { error },
        );
        let remark = format!("{verb} {error} if the input is invalid");
        all.push((remarked(Some(&remark), before(start)), RAISING));
    }
    for Oddity { check: odd, strength, .. } in
        hints.oddities.iter().filter(|it| (it.file, it.line) == place)
    {
        let case = format!("Handle the case where {}", odd.holds);
        all.push((remarked(Some(&case), instead(String::new())), ODD_REPLACED * strength * left));
        let start = check.as_ref().filter(|_| word != Some("case")).map(|check| match is_python {
            true => format!("{check} {}:\n+", odd.holds),
            false => format!("{check} ({}) {{\n+", odd.holds),
        });
        all.extend(start.map(|it| (before(it), ODD_CHECKED * strength)));
    }
    let condition = pieces.iter().find(|it| it.role == Role::Condition).map(|it| it.span.text);
    let end = condition.and_then(|it| Some(text.rfind(it)? + it.len()));
    let hunk = |lead: &Lead| match &lead.diversion {
        Diversion::Forced(truth) => {
            let joint = [["&&", "||"], ["and", "or"]][usize::from(is_python)][usize::from(*truth)];
            end.map(|end| instead(format!("{} {joint}", &text[..end])))
        }
        Diversion::Skipped => check.clone().map(instead),
        Diversion::Left(_) => check.clone().map(before),
    };
    let led = hints.leads.iter().filter(|it| (it.file, it.line) == place);
    all.extend(led.filter_map(hunk).map(|it| (it, LED)));
    all
}

/// `passages` has the likeliest first.
pub fn openings(files: &Files, passages: &[Passage], hints: Hints) -> Vec<Opening> {
    let (views, _) = split_views(files, passages);
    let (mut sources, mut all) = (HashMap::new(), Vec::<Opening>::new());
    for at in 0..views.len() {
        for (weight, spot) in spots(files, &views[..=at], &views[at..=at]) {
            let (place, file) = (spot.passage.file, &files.0[spot.passage.file]);
            let (lines, pieces) = sources.entry(place).or_insert_with(|| {
                let source = Source::of(&file.path, &file.text);
                (file.lines(), source.map(|it| it.pieces()).unwrap_or_default())
            });
            let pieces = Vec::from_iter(pieces.iter().filter(|it| it.line == spot.line));
            for (hunk, own) in around((file, lines), (place, spot.line), &pieces, hints) {
                // A real fix is often next to the line that shows the fault, so the odds are flattened.
                let odds = own * odds(weight).sqrt() * UNREAD.powi(at as i32);
                match all.iter_mut().find(|it| it.spot.passage.file == place && it.hunk == hunk) {
                    Some(known) => known.odds += odds,
                    None if hunk.begun(file).lines().all(|it| it.len() <= MAX_LINE_BYTES) => {
                        let begun = hunk.remark.as_deref().unwrap_or(&hunk.start);
                        let is_named = |it: &&Oddity| {
                            (it.file, it.line) == (place, spot.line)
                                && begun.contains(&it.check.holds)
                        };
                        let oddity = hints.oddities.iter().find(is_named).cloned();
                        all.push(Opening { odds, spot: spot.clone(), hunk, oddity });
                    }
                    None => {}
                }
            }
        }
    }
    all
}
