//! The slips in a model's own lines. A small model often has the shape of the fix, and a number or a
//! sign in it wrong, or puts it too late.

use std::ops::Range;

use super::super::candidates::Candidate;
use super::super::failure::Failure;
use super::super::files::Files;
use super::super::splice::edited;
use super::super::words::{indentation, is_code, is_word, mentions, words};
use super::clues::Clues;
use super::site::Site;
use super::{Patch, swaps};
use crate::code::{Role, Source};

const MAX_RETOUCHES: usize = 10;
const MAX_EARLIER: usize = 6;

/// The lines of `new` from the first that `old` lacks to the last.
pub fn changed_lines(old: &str, new: &str) -> Range<usize> {
    let (old, new) = (Vec::from_iter(old.lines()), Vec::from_iter(new.lines()));
    let same = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let end = old[same..].iter().rev().zip(new[same..].iter().rev()).take_while(|(a, b)| a == b);
    same..new.len() - end.count()
}

/// Whether its new lines return or assign a fixed number or word. Under a condition that only the
/// failing tests meet, the one that they expect would pass.
pub fn is_canned(files: &Files, candidate: &Candidate) -> bool {
    let file = &files.0[candidate.file];
    let Some(source) = Source::of(&file.path, &candidate.text) else { return false };
    let (lines, mut pieces) = (changed_lines(&file.text, &candidate.text), source.pieces());
    let (old, new) = (file.lines(), Vec::from_iter(candidate.text.lines()));
    let is_new =
        |at: usize| lines.contains(&at) && old.iter().all(|it| it.trim() != new[at].trim());
    pieces.retain(|it| is_new(it.line));
    pieces.iter().filter(|it| it.role == Role::Value).any(|value| {
        let parts = || pieces.iter().filter(|it| value.span.bytes().contains(&it.span.start));
        parts().all(|it| !matches!(it.role, Role::Variable | Role::Call { .. }))
            && parts().any(|it| {
                matches!(it.role, Role::Number | Role::Text) && it.span.text.contains(is_word)
            })
    })
}

/// `candidate`, which turned the failure `before` into that `after`, each time with one small change
/// of its own lines. There is none if it raised a new error, or if nothing shows that its lines ran.
pub fn retouched(
    files: &Files,
    candidate: &Candidate,
    [before, after]: [&Failure; 2],
    has_run: bool,
) -> Vec<Candidate> {
    let (file, text) = (&files.0[candidate.file], &candidate.text);
    let (known, clues) = (Clues::of(files, before), Clues::of(files, after));
    let is_near = (has_run || clues.gist != known.gist)
        && clues.raised.iter().all(|it| known.raised.contains(it));
    let Some(source) = Source::of(&file.path, text).filter(|_| is_near) else { return Vec::new() };
    let pieces = source.pieces();
    let sites = changed_lines(&file.text, text)
        .filter_map(|line| Site::new(&source, &pieces, &clues, (candidate.file, line, 1.0)));
    // A condition that picks out the failing tests has done its part.
    let is_action = |site: &Site| site.own.iter().all(|it| it.role != Role::Condition);
    let mut all = Vec::from_iter(sites.filter(is_action).flat_map(|site| swaps::all(&site)));
    let is_known = |word: &str| word.parse::<u32>().is_ok() || mentions(text, word);
    all.retain(|it| it.edits.iter().flat_map(|(_, new)| words(new)).all(is_known));
    all.sort_by(|a, b| b.odds.total_cmp(&a.odds));
    let whole = |it: Patch| Candidate { file: it.file, text: it.applied(text) };
    all.into_iter().take(MAX_RETOUCHES).map(whole).filter(|it| !is_canned(files, it)).collect()
}

/// The check that `candidate` adds, before each earlier check of its block, the nearest first.
pub fn hoisted(files: &Files, candidate: &Candidate) -> Vec<Candidate> {
    let (file, new) = (&files.0[candidate.file], Vec::from_iter(candidate.text.lines()));
    let (old, changed) = (file.lines(), changed_lines(&file.text, &candidate.text));
    let is_check = |line: &str| words(line).next() == Some("if");
    let (start, added) = (changed.start, &new[changed]);
    let is_added = |it: &&&str| is_check(it) && old.len() + added.len() == new.len();
    let Some(depth) = added.first().filter(is_added).map(|it| indentation(it)) else {
        return Vec::new();
    };
    let earlier = (0..start).rev().filter(|&at| is_code(old[at]));
    let own = earlier.take_while(|&at| indentation(old[at]).starts_with(depth));
    let checks = own.filter(|&at| indentation(old[at]) == depth && is_check(old[at]));
    let moved = |at| {
        let lines = added.iter().map(|it| it.to_string()).collect();
        Candidate { file: candidate.file, text: edited(&file.text, vec![(at..at, lines)]) }
    };
    checks.take(MAX_EARLIER).map(moved).collect()
}

/// `candidate` with its change of one line made in each of the failing tests' lines that is the same.
pub fn repeated(files: &Files, candidate: &Candidate) -> Option<Candidate> {
    let (file, new) = (&files.0[candidate.file], Vec::from_iter(candidate.text.lines()));
    let (old, changed) = (file.lines(), changed_lines(&file.text, &candidate.text));
    let own = (changed.len() == 1 && old.len() == new.len()).then_some(changed.start)?;
    let is_reached = |at: usize| at == own || file.suspects.iter().any(|it| it.0 == at);
    let twins = (0..old.len()).filter(|&at| old[at].trim() == old[own].trim() && is_reached(at));
    let edit = |at: usize| (at..at + 1, vec![[indentation(old[at]), new[own].trim()].concat()]);
    Some(Candidate { file: candidate.file, text: edited(&file.text, twins.map(edit).collect()) })
}
