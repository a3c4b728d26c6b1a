//! Paints finished rows once, and below them a live area in which only changed rows are redrawn.
//!
//! Every move is relative to the cursor. So the terminal is never asked where that is, no scroll
//! region is set, and the scrollback fills as it would from any other program.

use std::fmt::Write;

use ratatui::style::{Color, Modifier, Style};

use super::app::Frame;
use super::render::Row;
use crate::text::harmless_line;

/// Synchronised output, with the cursor hidden meanwhile for terminals that lack it.
const BEGIN: &str = "\x1b[?2026h\x1b[?25l";
const END: &str = "\x1b[?2026l";
const SHOW_CURSOR: &str = "\x1b[?25h";
/// A terminal may find a row wider than we do. Were it to wrap, the count of rows would be off.
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";
const ERASE_ROW: &str = "\x1b[2K";
const ERASE_BELOW: &str = "\x1b[J";

/// Columns and rows.
type Size = (usize, usize);

/// What the terminal shows. Each method returns what to write to it.
#[derive(Default)]
pub struct Screen {
    live: Vec<Row>,
    /// Row and column in the live area.
    cursor: (usize, usize),
    size: Size,
    /// The alternate screen, while it is up.
    full: Option<(Vec<Row>, Size)>,
}

impl Screen {
    /// Empty if nothing has changed.
    pub fn paint(&mut self, frame: Frame, size: Size) -> String {
        match frame {
            Frame::Full(rows) => self.paint_full(rows, size),
            Frame::Inline { finished, live, cursor } => {
                self.paint_inline(&finished, live, cursor, size)
            }
        }
    }

    /// Removes the live area, and leaves the cursor where it began.
    pub fn clear(&mut self, size: Size) -> String {
        let mut out = String::new();
        self.go_to_top(size, &mut out);
        *self = Self::default();
        out + ERASE_BELOW + SHOW_CURSOR
    }

    fn go_to_top(&mut self, (columns, _): Size, out: &mut String) {
        if self.full.take().is_some() {
            *out += "\x1b[?1049l";
        }
        // A terminal that became narrower has wrapped the rows that no longer fit.
        let (row, column) = self.cursor;
        let above =
            self.live.iter().take(row).map(|row| row.width().div_ceil(columns.max(1)).max(1));
        let written = self.live.get(row).map_or(0, |row| row.width().saturating_sub(1));
        up(above.sum::<usize>() + column.min(written) / columns.max(1), out);
        out.push('\r');
    }

    fn paint_inline(
        &mut self,
        finished: &[Row],
        live: Vec<Row>,
        cursor: (usize, usize),
        size: Size,
    ) -> String {
        let stands = finished.is_empty() && size == self.size && self.full.is_none();
        if stands && live == self.live && cursor == self.cursor {
            return String::new();
        }
        let mut out = String::from(BEGIN);
        self.go_to_top(size, &mut out);
        if !stands {
            out += ERASE_BELOW;
            self.live.clear();
        }
        for row in finished {
            write_row(row, &mut out);
            out += "\r\n";
        }
        out += NO_WRAP;
        for (at, row) in live.iter().enumerate() {
            if at > 0 {
                out += "\r\n";
            }
            if self.live.get(at) != Some(row) {
                out += ERASE_ROW;
                write_row(row, &mut out);
            }
        }
        let mut at = live.len().saturating_sub(1);
        if self.live.len() > live.len() {
            out = out + "\r\n" + ERASE_BELOW;
            at += 1;
        }
        up(at.saturating_sub(cursor.0), &mut out);
        let _ = write!(out, "\x1b[{}G{WRAP}{SHOW_CURSOR}{END}", cursor.1 + 1);
        (self.live, self.cursor, self.size) = (live, cursor, size);
        out
    }

    fn paint_full(&mut self, rows: Vec<Row>, size: Size) -> String {
        let mut out = String::new();
        let shown = match self.full.take() {
            Some((shown, old_size)) if old_size == size => shown,
            Some(_) => Vec::new(),
            None => {
                out += "\x1b[?1049h";
                Vec::new()
            }
        };
        for (at, row) in rows.iter().enumerate().filter(|(at, row)| shown.get(*at) != Some(*row)) {
            let _ = write!(out, "\x1b[{};1H{ERASE_ROW}", at + 1);
            write_row(row, &mut out);
        }
        self.full = Some((rows, size));
        if out.is_empty() { out } else { format!("{BEGIN}{NO_WRAP}{out}{WRAP}{END}") }
    }
}

fn up(rows: usize, out: &mut String) {
    if rows > 0 {
        let _ = write!(out, "\x1b[{rows}A");
    }
}

fn write_row(row: &Row, out: &mut String) {
    for span in row.spans.iter().filter(|span| !span.content.is_empty()) {
        // Layout has done this already. Doing it at the exit too means that no new caller can forget.
        let text = harmless_line(&span.content);
        let _ = match codes(span.style).as_str() {
            "" => write!(out, "{text}"),
            codes => write!(out, "\x1b[{codes}m{text}\x1b[0m"),
        };
    }
}

fn codes(style: Style) -> String {
    let modifiers = [
        (Modifier::BOLD, "1"),
        (Modifier::DIM, "2"),
        (Modifier::ITALIC, "3"),
        (Modifier::UNDERLINED, "4"),
        (Modifier::REVERSED, "7"),
        (Modifier::CROSSED_OUT, "9"),
    ];
    let modifiers =
        modifiers.into_iter().filter(|(modifier, _)| style.add_modifier.contains(*modifier));
    let colours =
        [(style.fg, 3), (style.bg, 4)].into_iter().filter_map(|(colour, layer)| match colour? {
            Color::Indexed(index @ 0..8) => Some(format!("{layer}{index}")),
            Color::Indexed(index) => Some(format!("{layer}8;5;{index}")),
            _ => None,
        });
    modifiers.map(|(_, code)| code.to_owned()).chain(colours).collect::<Vec<_>>().join(";")
}
