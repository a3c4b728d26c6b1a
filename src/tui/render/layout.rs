//! Wrapping and clipping, by graphemes measured in cells. Every row is made here, and here control
//! characters are spelled out.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::text::harmless_line;

pub type Row = Line<'static>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Break {
    Words,
    /// As `Words`, but the space at a break is kept, as the caret may stand on it.
    Typing,
    /// For code, where every space counts.
    Anywhere,
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    text: &'a str,
    style: Style,
    width: usize,
}

pub fn span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

fn shown(text: &str) -> String {
    harmless_line(&text.replace('\t', "    ")).into_owned()
}

/// The cells that `text` takes once it is shown.
pub fn width_of(text: &str) -> usize {
    shown(text).graphemes(true).map(UnicodeWidthStr::width).sum()
}

fn made_harmless(spans: &[Span<'_>]) -> Vec<(String, Style)> {
    spans.iter().map(|span| (shown(&span.content), span.style)).collect()
}

/// A grapheme that is wider than a whole row becomes an ellipsis.
fn cells(pieces: &[(String, Style)], room: usize) -> impl Iterator<Item = Cell<'_>> {
    pieces.iter().flat_map(move |(text, style)| {
        text.graphemes(true).map(move |text| match UnicodeWidthStr::width(text) {
            width if width > room => Cell { text: "…", style: *style, width: 1 },
            width => Cell { text, style: *style, width },
        })
    })
}

fn join(lead: Option<&Span<'static>>, cells: &[Cell<'_>]) -> Row {
    let runs = cells.chunk_by(|one, next| one.style == next.style);
    let runs =
        runs.map(|run| span(run.iter().map(|cell| cell.text).collect::<String>(), run[0].style));
    Line::from(lead.cloned().into_iter().chain(runs).collect::<Vec<_>>())
}

/// At least one row. `leads` start the first row and the others, and are equally wide. They are left
/// out where they would leave no room.
pub fn wrap(spans: &[Span<'_>], width: usize, leads: [&Span<'static>; 2], at: Break) -> Vec<Row> {
    let indent = Some(width_of(&leads[0].content)).filter(|indent| indent + 2 <= width);
    let room = (width - indent.unwrap_or(0)).max(1);
    let pieces = made_harmless(spans);
    let all: Vec<_> = cells(&pieces, room).collect();
    let (mut rows, mut rest) = (Vec::new(), all.as_slice());
    loop {
        let mut used = 0;
        let fits = |cell: &&Cell<'_>| {
            used += cell.width;
            used <= room
        };
        let mut end = rest.iter().take_while(fits).count();
        let mut next = end;
        if end < rest.len() && at == Break::Words {
            // Text without spaces, such as Chinese, may break after any wide character.
            let opening = |at: &usize| rest[*at].text == " " || rest[*at - 1].width > 1;
            end = (1..=end).rev().find(opening).unwrap_or(end);
            next = end + rest[end..].iter().take_while(|cell| cell.text == " ").count();
        }
        if end < rest.len() && at == Break::Typing {
            let opening = |at: &usize| rest[*at - 1].text == " " || rest[*at - 1].width > 1;
            end = (1..=end).rev().find(opening).unwrap_or(end);
            next = end;
        }
        let lead = indent.map(|_| leads[usize::from(!rows.is_empty())]);
        rows.push(join(lead, &rest[..end]));
        rest = &rest[next..];
        if rest.is_empty() {
            return rows;
        }
    }
}

/// One row, which ends in an ellipsis if something was left out.
pub fn clip(spans: &[Span<'_>], width: usize) -> Row {
    let pieces = made_harmless(spans);
    let (mut kept, mut used) = (Vec::<Cell<'_>>::new(), 0);
    for cell in cells(&pieces, width.max(1)) {
        if used + cell.width > width {
            while used >= width
                && let Some(last) = kept.pop()
            {
                used -= last.width;
            }
            kept.push(Cell { text: "…", style: cell.style, width: 1 });
            break;
        }
        used += cell.width;
        kept.push(cell);
    }
    join(None, &kept)
}
