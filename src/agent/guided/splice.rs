//! Finds where the lines of a reply go. A small model copies text badly, so it never has to say:
//! each likely place gives a candidate, and the tests choose.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::file::File;
use super::indent::indented;
use super::places::Passage;
use super::words::{indentation, is_word};

/// How much of a line must stay for another to be a rewording of it.
const ALIKE: f64 = 0.6;
/// The same for a reply and the lines that it is tried in place of.
const AKIN: f64 = 0.4;
/// How much less alike than the best a place may be.
const MARGIN: f64 = 0.2;
const MAX_REPLACED: usize = 3;
/// How many lines a reply may have added or dropped.
const SLACK: usize = 6;
/// Of what is compared.
const MAX_COMPARED_BYTES: usize = 2000;

pub type Edit = (Range<usize>, Vec<String>);

/// The first fenced block, which the stop sequence leaves open. Models also write code with no
/// fence, or with the closing one alone.
pub fn code_of(reply: &str) -> Vec<&str> {
    let lines: Vec<_> = reply.lines().collect();
    let mut pieces = lines.split(|line| line.trim_start().starts_with("```"));
    let before = pieces.next().unwrap_or_default();
    let inside = pieces.next().filter(|piece| piece.iter().any(|line| !line.trim().is_empty()));
    let mut code = Vec::from_iter(inside.unwrap_or(before).iter().copied().skip_while(is_blank));
    while code.pop_if(|line| is_blank(&*line)).is_some() {}
    if let [line] = &mut code[..] {
        *line = line.strip_prefix('`').and_then(|it| it.strip_suffix('`')).unwrap_or(line);
    }
    code
}

fn is_blank(line: &&str) -> bool {
    line.trim().is_empty()
}

/// The file with `code` in place of some lines, or before one if `place` is empty.
pub fn replaced(file: &File, place: Range<usize>, code: &[&str]) -> String {
    let lines = file.lines();
    let first = lines[place.start..].iter().find(|line| !is_blank(line));
    let depth = first.map_or("", |line| indentation(line));
    let mut text = indented(file, code, depth);
    // Models often leave out the indentation of their first line alone.
    let mut rest = code.iter().skip(1).filter(|line| !is_blank(line));
    if !depth.is_empty() && indentation(code[0]).is_empty() && rest.all(|it| it.starts_with(depth))
    {
        let opens = code[0].trim_end().ends_with([':', '{', '(', '[']);
        if !opens || code.get(1).is_some_and(|it| indentation(it).len() > depth.len()) {
            text.splice(1.., code[1..].iter().map(|line| line.to_string()));
        }
    }
    edited(&file.text, vec![(place, text)])
}

pub fn is_rewording(old: &str, new: &str) -> bool {
    strsim::normalized_levenshtein(old.trim(), new.trim()) >= ALIKE
}

fn likeness(old: &[&str], new: &[&str]) -> f64 {
    let squeezed = |lines: &[&str]| {
        String::from_iter(lines.iter().flat_map(|it| it.chars()).take(MAX_COMPARED_BYTES))
    };
    strsim::sorensen_dice(&squeezed(old), &squeezed(new))
}

/// The file with `code` in place of the lines of the passage that are most like it, the likeliest first.
pub fn placements(file: &File, passage: &Passage, code: &[&str]) -> Vec<String> {
    let (lines, Range { start, end }) = (file.lines(), passage.lines.clone());
    let start =
        passage.owner.as_ref().filter(|it| it.body.start == start).map_or(start, |it| it.name_line);
    let mut alike = Vec::new();
    for first in (start..end).filter(|&at| !is_blank(&lines[at])) {
        let head = likeness(&lines[first..=first], &code[..1]);
        for last in (first..end.min(first + code.len() + SLACK)).filter(|&at| !is_blank(&lines[at]))
        {
            let tail = likeness(&lines[last..=last], &code[code.len() - 1..]);
            if head.max(tail) >= AKIN {
                let whole = likeness(&lines[first..=last], code);
                alike.push((0.6 * whole + 0.2 * (head + tail), first..last + 1));
            }
        }
    }
    alike.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = alike.first().map_or(0.0, |(score, _)| *score);
    alike.retain(|(score, _)| *score >= AKIN.max(best - MARGIN));
    alike.into_iter().take(MAX_REPLACED).map(|(_, place)| replaced(file, place, code)).collect()
}

/// The edits' ranges do not overlap. Of two insertions at one place, the earlier comes first.
pub fn edited(source: &str, mut edits: Vec<Edit>) -> String {
    if edits.is_empty() {
        return source.into();
    }
    let mut lines: Vec<_> = source.lines().map(str::to_owned).collect();
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    for (range, text) in edits.into_iter().rev() {
        lines.splice(range, text);
    }
    lines.join("\n") + if source.is_empty() || source.ends_with('\n') { "\n" } else { "" }
}

/// `old` with one small change each, of those that lead to `new`: a line reworded, or lines added.
pub fn parts(old: &str, new: &str) -> Vec<String> {
    let (before, after): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let text = |range: Range<usize>| after[range].iter().map(|line| line.to_string()).collect();
    let mut changes = Vec::<Edit>::new();
    for step in capture_diff_slices(Algorithm::Myers, &before, &after) {
        match step.as_tag_tuple() {
            (DiffTag::Insert, from, to) => changes.push((from, text(to))),
            (DiffTag::Replace, from, to) => changes.extend(from.filter_map(|at| {
                let line = before[at];
                let level =
                    to.clone().filter(|&other| indentation(after[other]) == indentation(line));
                let likeness = |other: usize| {
                    (strsim::normalized_levenshtein(line.trim(), after[other].trim()), other)
                };
                let (score, other) = level.map(likeness).max_by(|a, b| a.0.total_cmp(&b.0))?;
                (score >= ALIKE).then(|| (at..at + 1, text(other..other + 1)))
            })),
            (DiffTag::Equal | DiffTag::Delete, ..) => {}
        }
    }
    changes.retain(|(_, text)| text.iter().any(|line| !line.trim().is_empty()));
    changes.into_iter().map(|change| edited(old, vec![change])).filter(|part| part != new).collect()
}

/// `new` with one call each put back, of those in `old` in whose place it does something else.
pub fn with_dropped_calls(old: &str, new: &str) -> Vec<String> {
    let (before, after): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let mut texts = Vec::new();
    for step in capture_diff_slices(Algorithm::Myers, &before, &after) {
        let (DiffTag::Replace, from, to) = step.as_tag_tuple() else { continue };
        for line in &before[from] {
            let Some((callee, _)) = line.trim().split_once('(') else { continue };
            let is_call = callee.chars().all(|c| is_word(c) || c == '.');
            let is_kept = |it: &&str| it.contains(callee) || is_rewording(line, it);
            if is_call && !after[to.clone()].iter().any(is_kept) {
                texts.push(edited(new, vec![(to.start..to.start, vec![line.to_string()])]));
            }
        }
    }
    texts
}

/// `text` with each addition at its byte. Those at one byte keep their order.
pub fn inserted(text: &str, mut additions: Vec<(usize, String)>) -> String {
    let mut text = text.to_owned();
    additions.sort_by_key(|(byte, _)| *byte);
    additions.iter().rev().for_each(|(byte, addition)| text.insert_str(*byte, addition));
    text
}
