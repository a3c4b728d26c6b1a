//! A suspect line, and what a change of it can be made of.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::super::dialect::Dialect;
use super::super::words::{indentation, mentions, words};
use super::clues::Clues;
use super::{Patch, distinct};
use crate::code::{Piece, Role, Source, Span};

/// Before and after the line. What is further away is seldom borrowed.
const NEARBY_LINES: usize = 250;
const MAX_NEAR_PIECES: usize = 1500;
const MAX_LINE_BYTES: usize = 400;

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
    /// Those that the functions around the line have declared by then, the nearest in use first.
    pub variables: Vec<&'a str>,
    /// Each name that the surroundings declare, and whether the line can see it.
    visible: HashMap<&'a str, bool>,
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
        let start = own.first()?.span.start;
        if text.lines().nth(line)?.len() > MAX_LINE_BYTES {
            return None;
        }
        let mut visible = HashMap::new();
        for bound in around.iter().filter(|it| it.role == Role::Binding) {
            *visible.entry(bound.span.text).or_default() |=
                bound.scope.contains(&start) && bound.line < line;
        }
        let mut near = Vec::from_iter(around);
        near.sort_by_key(|it| it.line.abs_diff(line));
        near.truncate(MAX_NEAR_PIECES);
        let dialect = Dialect(source.language());
        let mut site = Self {
            file,
            line,
            odds,
            dialect,
            clues,
            text,
            own,
            around,
            near,
            visible,
            variables: Vec::new(),
        };
        site.variables = site.find_variables();
        Some(site)
    }

    pub fn patch(&self, odds: f64, edits: Vec<(Range<usize>, String)>) -> Patch {
        Patch { file: self.file, edits, odds: self.odds * odds, is_plausible: false }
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

    fn find_variables(&self) -> Vec<&'a str> {
        let start = self.own[0].span.start;
        let is_local = |it: &&Piece| {
            it.role == Role::Binding
                && it.line <= self.line
                && it.scope.contains(&start)
                && (it.scope.len() < self.text.trim().len() || self.shares_scope(it))
        };
        let bound: HashSet<_> =
            self.around.iter().filter(is_local).map(|it| it.span.text).collect();
        let used = self.near.iter().filter(|it| matches!(it.role, Role::Variable | Role::Binding));
        let used = used.map(|it| it.span.text).filter(|it| !["self", "cls", "_"].contains(it));
        distinct(used.filter(|it| bound.contains(it)))
    }

    /// Whether the code nearby declares a variable of that name.
    pub fn is_declared(&self, word: &str) -> bool {
        self.visible.contains_key(word)
    }

    /// Whether code from elsewhere names no variable that the line cannot see.
    pub fn can_use(&self, code: &str) -> bool {
        let is_member = |word: &str| !mentions(&code.replace(&format!(".{word}"), ""), word);
        words(code).all(|word| self.visible.get(word) != Some(&false) || is_member(word))
    }

    /// Not if a string goes on over its lines, as that would change too.
    pub fn can_indent(&self, code: Span) -> bool {
        let is_long = |it: &Piece| it.role == Role::Text && it.span.text.contains('\n');
        !code.text.contains('\n')
            || !self.around.iter().any(|it| code.bytes().contains(&it.span.start) && is_long(it))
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
