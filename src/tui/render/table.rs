//! Tables, whose widest columns wrap first.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Break, Look, Row, span, width_of, wrap};

const GUTTER: usize = 2;
const NARROWEST: usize = 4;

pub type Cell = Vec<Span<'static>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// The first row is the heading.
pub fn render(cells: &[Vec<Cell>], aligns: &[Align], look: Look) -> Vec<Row> {
    let none = span("", Style::new());
    let fold = |cell: &Cell, width: usize| wrap(cell, width, [&none, &none], Break::Words);
    let measure =
        |spans: &[Span<'_>]| spans.iter().map(|span| width_of(&span.content)).sum::<usize>();
    let columns = cells.iter().map(Vec::len).max().unwrap_or(0);
    let widest =
        |at: usize| cells.iter().filter_map(|row| row.get(at)).map(|cell| measure(cell)).max();
    let natural: Vec<usize> = (0..columns).map(|at| widest(at).unwrap_or(0).max(1)).collect();
    let total = |cap: usize| natural.iter().map(|width| cap.min(*width) + GUTTER).sum::<usize>();
    let Some(cap) = (NARROWEST..=look.width).rev().find(|cap| total(*cap) <= look.width + GUTTER)
    else {
        return cells.iter().flatten().flat_map(|cell| fold(cell, look.width)).collect();
    };
    let widths: Vec<usize> = natural.iter().map(|width| cap.min(*width)).collect();

    let mut rows = Vec::new();
    for (number, row) in cells.iter().enumerate() {
        let folded: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| fold(cell, *width)).collect();
        for depth in 0..folded.iter().map(Vec::len).max().unwrap_or(0) {
            let (mut spans, mut owed) = (Vec::new(), 0);
            for (at, cell) in folded.iter().enumerate() {
                let part = cell.get(depth).map(|line| line.spans.clone()).unwrap_or_default();
                let spare = widths[at].saturating_sub(measure(&part));
                let before = if aligns.get(at) == Some(&Align::Right) { spare } else { 0 };
                if spare < widths[at] {
                    spans.push(span(" ".repeat(std::mem::take(&mut owed) + before), Style::new()));
                    let style = if number == 0 { look.theme.bold } else { Style::new() };
                    spans.extend(part.into_iter().map(|span| span.patch_style(style)));
                    owed += spare - before + GUTTER;
                } else {
                    owed += spare + GUTTER;
                }
            }
            rows.push(Line::from(spans));
        }
        if number == 0 {
            let rules: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            rows.push(look.row(rules.join(&" ".repeat(GUTTER)), look.theme.dim));
        }
    }
    rows
}

pub fn plain(texts: &[Vec<String>], look: Look) -> Vec<Row> {
    let cell = |text: &String| vec![span(text.as_str(), Style::new())];
    let cells: Vec<Vec<Cell>> = texts.iter().map(|row| row.iter().map(cell).collect()).collect();
    render(&cells, &[], look)
}
