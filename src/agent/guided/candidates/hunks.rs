//! Makes the added lines of a diff fit their place. A model leaves to the old lines what it takes them
//! to supply, such as a closing brace, and it may mean to replace more of them, or fewer.

use std::ops::Range;

use super::super::file::File;
use super::super::hunk::Hunk;
use super::super::indent::{indented, restyled};
use super::super::places::Passage;
use super::super::request::Answer;
use super::super::splice::{edited, is_rewording, placements};
use super::super::words::{indentation, is_code, words};
use super::{is_sound, leaves};
use crate::code::{Role, Source};

/// Each is a run of the tests.
const MAX_TEXTS: usize = 4;
const MAX_CLOSED_BLOCKS: usize = 2;

/// `code` as it is, and then with each other ending that it may need.
fn endings(code: &[&str], is_python: bool) -> Vec<Vec<String>> {
    let Some((last, rest)) = code.split_last() else { return Vec::new() };
    let with = |last: String| rest.iter().map(|it| it.to_string()).chain([last]).collect();
    let open = last.trim_end_matches([' ', '{', ':']);
    let mut all: Vec<Vec<String>> = vec![with(last.trim_end().into())];
    // After a whole statement, a brace would open a block that always runs.
    if !open.ends_with(['}', ';']) {
        all.push(with(format!("{open}{}", if is_python { ":" } else { " {" })));
    }
    // Where the condition goes on in the next line.
    all.extend([open, open.strip_suffix(')').unwrap_or(open)].map(|it| with(it.into())));
    let mut closed = all[0].clone();
    let opens = rest.iter().rev().filter(|it| it.ends_with('{') && !is_python);
    for opening in opens.take(MAX_CLOSED_BLOCKS) {
        closed.push(format!("{}}}", indentation(opening)));
        all.push(closed.clone());
    }
    all
}

/// The file with `code` at `depth` in place of some lines, if that can be made to parse.
fn placed(file: &File, place: Range<usize>, depth: &str, code: &[&str]) -> Option<String> {
    let lines = file.lines();
    let next = lines[place.end..].iter().find(|it| !it.trim().is_empty());
    let is_followed = next.is_some_and(|it| is_code(it) && indentation(it) == depth);
    if is_followed && leaves(code) && !leaves(&lines[place.clone()]) {
        return None;
    }
    let text = |code: Vec<String>| {
        let code = Vec::from_iter(code.iter().map(String::as_str));
        edited(&file.text, vec![(place.clone(), indented(file, &code, depth))])
    };
    let mut texts = endings(code, file.path.ends_with(".py")).into_iter().map(text);
    texts.find(|it| *it == file.text || is_sound(file, it)).filter(|it| *it != file.text)
}

/// Those at which lines can be added before `line`, the nearest to `written` first.
fn depths<'a>(lines: &[&'a str], line: usize, written: &'a str) -> Vec<&'a str> {
    let is_filled = |it: &&&str| !it.trim().is_empty();
    let before = lines[..line].iter().rfind(is_filled);
    let after = lines[line..].iter().find(is_filled);
    let is_first = before.is_some_and(|it| it.trim_end().ends_with([':', '{', '(', '[']));
    let mut all = Vec::from_iter(after.into_iter().chain(before.filter(|_| !is_first)));
    all.dedup_by_key(|it| indentation(it));
    let mut all = Vec::from_iter(all.into_iter().map(|it| indentation(it)));
    // The end of a block that lies between the two.
    if let [outer, inner] = all[..]
        && written.len() > outer.len()
        && lines[..line].iter().rev().map(|it| indentation(it)).any(|it| it == written)
        && written.len() < inner.len()
    {
        all.push(written);
    }
    all.sort_by_key(|it| it.len().abs_diff(written.len()));
    all
}

/// Whether a statement starts and ends in the line. A brace after any other would close the wrong block.
fn is_statement(file: &File, line: usize) -> bool {
    let pieces = Source::of(&file.path, &file.text).map(|it| it.pieces()).unwrap_or_default();
    let own = pieces.iter().find(|it| it.line == line && matches!(it.role, Role::Statement { .. }));
    own.is_some_and(|it| !it.span.text.contains('\n'))
}

/// The line under the condition that `code` is, if it is no more.
fn guarded(hunk: &Hunk, file: &File, code: &[&str]) -> Option<String> {
    let (lines, [condition]) = (file.lines(), code) else { return None };
    let at = (hunk.removed.start..lines.len()).find(|&at| is_code(lines[at]))?;
    let (depth, opening) = (indentation(lines[at]), condition.trim_start());
    let outer = lines[..at].iter().filter(|it| is_code(it)).map(|it| indentation(it));
    let step = depth.strip_prefix(outer.rev().find(|it| it.len() < depth.len())?)?;
    let mut new = vec![format!("{depth}{opening}"), format!("{step}{}", lines[at])];
    new.extend(opening.ends_with('{').then(|| format!("{depth}}}")));
    let is_open = opening.starts_with("if") && opening.ends_with(['{', ':']);
    let text = is_open.then(|| edited(&file.text, vec![(at..at + 1, new)]));
    text.filter(|it| is_statement(file, at) && is_sound(file, it))
}

/// The `if` block that `code` starts with, and the statement after it as its `else`.
fn otherwise(hunk: &Hunk, file: &File, code: &[&str]) -> Option<String> {
    let (lines, (opening, rest)) = (file.lines(), code.split_first()?);
    let is_inner = |it: &&str| indentation(it).len() > indentation(opening).len();
    let body = Vec::from_iter(rest.iter().copied().take_while(is_inner));
    let step = indentation(body.first()?).strip_prefix(indentation(opening))?;
    let at = (hunk.removed.start..lines.len()).find(|&at| is_code(lines[at]))?;
    let (depth, old) = (indentation(lines[at]), lines[at].trim_start());
    let is_if = |line: &str| words(line).next() == Some("if");
    if !is_if(opening) || leaves(&body) || !is_if(old) && !is_statement(file, at) {
        return None;
    }
    let mut new = indented(file, &code[..=body.len()], depth);
    new.push(match (file.path.ends_with(".py"), is_if(old)) {
        (true, true) => format!("{depth}el{old}"),
        (true, false) => format!("{depth}else:"),
        (false, true) => format!("{depth}}} else {old}"),
        (false, false) => format!("{depth}}} else {{"),
    });
    if !is_if(old) {
        new.push(format!("{depth}{step}{old}"));
        new.extend((!file.path.ends_with(".py")).then(|| format!("{depth}}}")));
    }
    Some(edited(&file.text, vec![(at..at + 1, new)])).filter(|it| is_sound(file, it))
}

/// What `file` may be meant to become, the likeliest first.
pub fn texts(hunk: &Hunk, file: &File, passage: &Passage, answer: &Answer) -> Vec<String> {
    let added = hunk.added(&answer.text, answer.is_cut);
    let code = restyled(file, &Vec::from_iter(added.iter().map(String::as_str)));
    let code = Vec::from_iter(code.iter().map(String::as_str));
    let Some(first) = code.iter().find(|it| is_code(it)) else { return Vec::new() };
    let (lines, Range { start, end }) = (file.lines(), hunk.removed.clone());
    let next = (start..lines.len()).find(|&at| is_code(lines[at]));
    let old = next.map(|at| (at..at + 1, indentation(lines[at])));
    let is_reworded = next.is_some_and(|at| code.iter().any(|it| is_rewording(lines[at], it)));

    // Only in Python does the depth change what a line does.
    let (is_python, written) = (file.path.ends_with(".py"), indentation(first));
    let mut places = Vec::new();
    if start == end {
        let depths = depths(&lines, start, written).into_iter().take(1 + usize::from(is_python));
        places.extend(depths.map(|it| (start..start, it)));
        places.extend(old.filter(|_| is_reworded));
    } else {
        let depth = indentation(lines[start]);
        let is_level = passage.lines.clone().any(|at| indentation(lines[at]) == written);
        // First, as a fix that needs no line dropped is the safer one.
        places.extend((!is_reworded).then_some((start..start, depth)));
        places.push((start..end, depth));
        places.extend((is_python && is_level).then_some((start..end, written)));
    }
    let is_filled = |line: &&str| !line.trim().is_empty();
    let sizes = || {
        let is_end = |&size: &usize| is_filled(&code[size - 1]) && code[..size].contains(first);
        (1..=code.len()).filter(is_end)
    };
    let at = |(place, depth): &(Range<usize>, &str), size: usize| {
        placed(file, place.clone(), depth, &code[..size])
    };
    let longest = places.iter().filter_map(|it| sizes().rev().find_map(|size| at(it, size)));
    // The model often goes on after the fix, with what it has read.
    let whole = |size: &usize| {
        let next = code[*size..].iter().copied().find(is_filled);
        next.is_some_and(|it| is_code(it) && indentation(it) == written)
    };
    let shortest = places.iter().filter_map(|it| at(it, sizes().find(whole)?));
    // A line that the diff does not take away may be reworded, but not dropped.
    let keeps_lines = |text: &String| {
        let is_kept = |old: &str| text.contains(old) || code.iter().any(|it| is_rewording(old, it));
        passage.lines.clone().all(|at| hunk.removed.contains(&at) || is_kept(lines[at].trim()))
    };
    let wider = if code.len() > 1 { placements(file, passage, &code) } else { Vec::new() };
    let wider = wider.into_iter().take(1).filter(|it| keeps_lines(it) && is_sound(file, it));
    let mut all = Vec::new();
    let first = guarded(hunk, file, &code).into_iter().chain(shortest).chain(longest);
    for text in first.chain(otherwise(hunk, file, &code)).chain(wider) {
        if all.len() < MAX_TEXTS && !all.contains(&text) {
            all.push(text);
        }
    }
    all
}
