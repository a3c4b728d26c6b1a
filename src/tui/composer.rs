//! The text being written, its history, and the pastes folded into it.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui_textarea::{CursorMove, DataCursor, TextArea};

use super::render::{Break, Look, Row, span, width_of, wrap};
use crate::text::count;

const FOLD_LINES: usize = 8;
const FOLD_BYTES: usize = 1000;
pub const MAX_PASTE_BYTES: usize = 4 << 20;
const MAX_HISTORY: usize = 1000;

/// Rows, and the row and column of the caret among them.
pub type Field = (Vec<Row>, (usize, usize));

#[derive(Default)]
pub struct Composer {
    area: TextArea<'static>,
    /// Each placeholder, and the text that it stands for.
    folded: Vec<(String, String)>,
    history: Vec<String>,
    /// The entry of the history on show, and the draft that it displaced.
    browsing: Option<(usize, String)>,
}

impl Composer {
    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// As it is shown, with pastes folded.
    pub fn draft(&self) -> String {
        self.area.lines().join("\n")
    }

    /// As it would be sent. What a paste holds is never taken for another's placeholder.
    pub fn text(&self) -> String {
        let draft = self.draft();
        let (mut text, mut rest) = (String::new(), draft.as_str());
        while let Some((at, (label, paste))) = self
            .folded
            .iter()
            .filter_map(|fold| Some((rest.find(&fold.0)?, fold)))
            .min_by_key(|found| found.0)
        {
            text.extend([&rest[..at], paste.as_str()]);
            rest = &rest[at + label.len()..];
        }
        text + rest
    }

    pub fn has_folds(&self) -> bool {
        let draft = self.draft();
        self.folded.iter().any(|(label, _)| draft.contains(label.as_str()))
    }

    pub fn take(&mut self) -> String {
        let text = self.text();
        (self.area, self.folded, self.browsing) = Default::default();
        text
    }

    pub fn set(&mut self, text: &str) {
        self.area = TextArea::default();
        if text.len() > 16 * FOLD_BYTES { self.paste(text) } else { self.insert(text) }
    }

    pub fn insert(&mut self, text: &str) {
        self.area.insert_str(text);
    }

    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let size = match text.lines().count() {
            lines if lines > FOLD_LINES => count(lines, "line"),
            _ if text.len() > FOLD_BYTES => count(text.chars().count(), "character"),
            _ => return self.insert(&text),
        };
        let label = format!("[paste {}: {size}]", self.folded.len() + 1);
        self.insert(&label);
        self.folded.push((label, text));
    }

    pub fn before_caret(&self) -> &str {
        let DataCursor(row, column) = self.area.cursor();
        let line = self.area.lines().get(row).map_or("", String::as_str);
        line.char_indices().nth(column).map_or(line, |(at, _)| &line[..at])
    }

    /// Replaces that many characters before the caret.
    pub fn replace(&mut self, characters: usize, text: &str) {
        for _ in 0..characters {
            self.area.delete_char();
        }
        self.insert(text);
    }

    pub fn history(&self) -> &[String] {
        &self.history
    }

    pub fn is_browsing(&self) -> bool {
        self.browsing.is_some()
    }

    pub fn remember(&mut self, text: &str) {
        self.history.retain(|old| old != text);
        self.history.push(text.into());
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
    }

    /// Puts entries from earlier sessions before those of this one.
    pub fn remember_earlier(&mut self, earlier: Vec<String>) {
        self.browsing = None;
        let later = std::mem::take(&mut self.history);
        earlier.iter().chain(&later).for_each(|text| self.remember(text));
    }

    fn browse(&mut self, key: KeyCode) {
        let at = self.browsing.as_ref().map_or(self.history.len(), |(at, _)| *at);
        let Some(to) = (if key == KeyCode::Up { at.checked_sub(1) } else { Some(at + 1) }) else {
            return;
        };
        let draft = self.browsing.take().map_or_else(|| self.draft(), |(_, draft)| draft);
        match self.history.get(to).cloned() {
            Some(entry) => {
                self.set(&entry);
                self.browsing = Some((to, draft));
            }
            None => self.set(&draft),
        }
    }

    /// A key that would break a paste's label does nothing, as the paste would be lost with it.
    pub fn key(&mut self, key: KeyEvent) {
        let is_history = matches!(key.code, KeyCode::Up | KeyCode::Down);
        if self.folded.is_empty() || is_history {
            return self.edit(key);
        }
        let (area, before) = (self.area.clone(), self.draft());
        self.edit(key);
        let after = self.draft();
        let broken = |(label, _): &(String, String)| {
            before.contains(label)
                && !after.contains(label)
                && after.len() + label.len() > before.len()
        };
        if self.folded.iter().any(broken) {
            self.area = area;
        }
    }

    fn edit(&mut self, key: KeyEvent) {
        let DataCursor(row, _) = self.area.cursor();
        let (control, alt) = (
            key.modifiers.contains(KeyModifiers::CONTROL),
            key.modifiers.contains(KeyModifiers::ALT),
        );
        let fold =
            self.folded.iter().find(|(label, _)| self.before_caret().ends_with(label.as_str()));
        let fold = fold.map(|(label, _)| label.len());
        match key.code {
            KeyCode::Up if row == 0 => return self.browse(key.code),
            KeyCode::Down if row + 1 == self.area.lines().len() => return self.browse(key.code),
            KeyCode::Up | KeyCode::Down => {
                return self.area.move_cursor(if key.code == KeyCode::Up {
                    CursorMove::Up
                } else {
                    CursorMove::Down
                });
            }
            KeyCode::Backspace if fold.is_some() => self.replace(fold.unwrap_or(0), ""),
            KeyCode::Char('w') if control && fold.is_some() => self.replace(fold.unwrap_or(0), ""),
            KeyCode::Left if fold.is_some() => {
                (0..fold.unwrap_or(0)).for_each(|_| self.area.move_cursor(CursorMove::Back));
            }
            // Windows reports AltGr as both.
            KeyCode::Char(c) if control && alt && !c.is_ascii_alphabetic() => {
                self.area.insert_char(c)
            }
            KeyCode::Char('j') if control => self.area.insert_newline(),
            KeyCode::Char('u') if control => drop(self.area.delete_line_by_head()),
            KeyCode::Char('7' | '_') if control => drop(self.area.undo()),
            KeyCode::Left if alt => self.area.move_cursor(CursorMove::WordBack),
            KeyCode::Right if alt => self.area.move_cursor(CursorMove::WordForward),
            // No selection is drawn, so Shift must not start one.
            code => drop(
                self.area.input(KeyEvent::new(code, key.modifiers.difference(KeyModifiers::SHIFT))),
            ),
        }
        self.browsing = None;
    }

    /// At most `height` rows, around the caret.
    pub fn render(&self, placeholder: &str, look: Look, height: usize) -> Field {
        let theme = look.theme;
        let (mark, margin) = (span("› ", theme.bold.patch(theme.accent)), span("  ", theme.plain));
        let indent = if look.width >= 4 { 2 } else { 0 };
        if self.is_empty() {
            let spans = [mark, span(placeholder, theme.dim)];
            let row =
                if indent > 0 { super::render::clip(&spans, look.width) } else { Row::default() };
            return (vec![row], (0, indent));
        }
        let DataCursor(caret_line, _) = self.area.cursor();
        let (mut rows, mut caret) = (Vec::new(), (0, 0));
        let near = self
            .area
            .lines()
            .iter()
            .enumerate()
            .filter(|(at, _)| at.abs_diff(caret_line) <= height);
        for (at, line) in near {
            let leads = [if at == 0 { &mark } else { &margin }, &margin];
            let mut folded =
                wrap(&[span(line.as_str(), theme.plain)], look.width, leads, Break::Typing);
            if at == caret_line {
                let (mut row, mut column, room) =
                    (0, width_of(self.before_caret()), look.width - indent);
                while let Some(used) =
                    folded.get(row).map(|text| text.width().saturating_sub(indent))
                    && column >= used
                    && (row + 1 < folded.len() || used == room)
                {
                    (row, column) = (row + 1, column - used);
                }
                caret = (rows.len() + row, indent + column);
                folded.resize(folded.len().max(row + 1), Row::default());
            }
            rows.extend(folded);
        }
        let first = (caret.0 + 1).saturating_sub(height.max(1));
        (rows.into_iter().skip(first).take(height.max(1)).collect(), (caret.0 - first, caret.1))
    }
}
