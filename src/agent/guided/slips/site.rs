//! A suspect line, and what a change of it can be made of.

use std::ops::Range;

use super::super::words::{indentation, mentions, words};
use super::Patch;
use super::clues::Clues;
use super::dialect::Dialect;
use crate::code::{Piece, Role, Source, Span};

/// Before and after the line. What is further away is seldom borrowed.
const NEARBY_LINES: usize = 250;
const MAX_ALTERNATIVES: usize = 40;
const MAX_LINE_BYTES: usize = 400;

/// Each once, in their order, and no more than are worth trying.
pub fn distinct<T: PartialEq>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for one in all {
        if kept.len() < MAX_ALTERNATIVES && !kept.contains(&one) {
            kept.push(one);
        }
    }
    kept
}

/// Those that are at least `least` alike to `text`, the most alike first.
pub fn alike<'a>(text: &str, least: f64, all: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let all = all.filter(|it| *it != text && it.len().max(text.len()) <= MAX_LINE_BYTES);
    let mut all = Vec::from_iter(all.map(|it| (strsim::sorensen_dice(text, it), it)));
    all.retain(|(likeness, _)| *likeness >= least);
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    distinct(all.into_iter().map(|(_, it)| it))
}

pub struct Site<'a> {
    pub file: usize,
    pub line: usize,
    odds: f64,
    pub dialect: Dialect,
    pub clues: &'a Clues,
    /// Of the file.
    pub text: &'a str,
    /// The pieces that start in the line.
    pub own: &'a [Piece<'a>],
    /// Those and their surroundings, in the order of the text.
    pub around: &'a [Piece<'a>],
    /// The same, the nearest first.
    pub near: Vec<&'a Piece<'a>>,
}

impl<'a> Site<'a> {
    /// None if no code starts in the line.
    pub fn new(
        source: &Source<'a>,
        pieces: &'a [Piece<'a>],
        clues: &'a Clues,
        (file, line, odds): (usize, usize, f64),
    ) -> Option<Self> {
        let within = |lines: Range<usize>| {
            let before = |line| pieces.partition_point(|it| it.line < line);
            &pieces[before(lines.start)..before(lines.end)]
        };
        let (own, text) = (within(line..line + 1), source.text());
        let around = within(line.saturating_sub(NEARBY_LINES)..line + NEARBY_LINES);
        let mut near = Vec::from_iter(around);
        near.sort_by_key(|it| it.line.abs_diff(line));
        let dialect = Dialect(source.language());
        (!own.is_empty() && text.lines().nth(line)?.len() <= MAX_LINE_BYTES).then_some(Self {
            file,
            line,
            odds,
            dialect,
            clues,
            text,
            own,
            around,
            near,
        })
    }

    pub fn patch(&self, odds: f64, edits: Vec<(Range<usize>, String)>) -> Patch {
        Patch { file: self.file, edits, odds: self.odds * odds }
    }

    /// Each of `texts` in place of `old`. The first has `odds`, the second half of that, and so on.
    pub fn instead<T: Into<String>>(
        &self,
        old: Span,
        odds: f64,
        texts: impl IntoIterator<Item = T>,
    ) -> Vec<Patch> {
        let texts = distinct(texts.into_iter().map(T::into).filter(|it| it != old.text));
        let patch = |(text, rank)| self.patch(odds / f64::from(rank), vec![(old.bytes(), text)]);
        texts.into_iter().zip(1..).map(patch).collect()
    }

    /// Whether the piece is in the line's own function, and in none within that.
    pub fn shares_scope(&self, piece: &Piece) -> bool {
        piece.scope == self.own[0].scope
    }

    /// The variables that the functions around the line have declared by then, the last used first.
    pub fn variables(&self) -> Vec<&'a str> {
        let start = self.own[0].span.start;
        let is_visible = |it: &&&Piece| {
            it.role == Role::Binding && it.scope.contains(&start) && it.line <= self.line
        };
        let bound = self
            .near
            .iter()
            .filter(is_visible)
            .filter(|it| it.scope.start > 0 || self.shares_scope(it));
        let bound = Vec::from_iter(bound.map(|it| it.span.text));
        let used = self.near.iter().filter(|it| matches!(it.role, Role::Variable | Role::Binding));
        let used = used.map(|it| it.span.text).filter(|it| !["self", "cls", "_"].contains(it));
        distinct(used.filter(|it| bound.contains(it)))
    }

    /// Whether code from elsewhere names no variable that the line cannot see.
    pub fn can_use(&self, code: &str) -> bool {
        let start = self.own[0].span.start;
        words(code).all(|word| {
            let is_member = !mentions(&code.replace(&format!(".{word}"), ""), word);
            let bindings = self.around.iter().filter(|it| it.role == Role::Binding);
            let mut bindings = bindings.filter(|it| it.span.text == word).peekable();
            is_member
                || bindings.peek().is_none()
                || bindings.any(|it| it.scope.contains(&start) && it.line < self.line)
        })
    }

    /// The indentation of a piece, if nothing goes before it in its line.
    pub fn depth(&self, span: Span) -> Option<&'a str> {
        let before = self.text[..span.start].rsplit('\n').next()?;
        before.trim().is_empty().then_some(before)
    }

    /// The statement with which the line starts, with its indentation and one level of that.
    pub fn statement(&self) -> Option<(&'a Piece<'a>, (&'a str, &'a str))> {
        let own = self.own.iter().find(|it| matches!(it.role, Role::Statement { .. }))?;
        let depth = self.depth(own.span)?;
        let earlier = self.text[..own.span.start].lines().rev().filter(|it| !it.trim().is_empty());
        let outer = earlier.map(indentation).find(|it| it.len() < depth.len());
        Some((own, (depth, depth.get(outer?.len()..)?)))
    }

    /// The statements of one line with which the line's function is left elsewhere.
    pub fn exits(&self) -> Vec<&'a str> {
        let leaves = |it: &&&Piece| {
            matches!(it.role, Role::Statement { .. })
                && it.line != self.line
                && self.shares_scope(it)
                && matches!(words(it.span.text).next(), Some("return" | "raise" | "throw"))
        };
        let all = self.near.iter().filter(leaves).map(|it| it.span.text);
        distinct(all.filter(|it| !it.contains('\n') && self.can_use(it)))
    }
}
