//! Colour for a terminal, and none for anything else.

use std::io::IsTerminal;

use crate::config::Environment;
use crate::text::harmless;

/// Each method also makes its text harmless, so nothing reaches the terminal as a sequence.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    coloured: bool,
}

impl Style {
    pub fn of(stream: &impl IsTerminal, env: &Environment) -> Self {
        Self {
            coloured: stream.is_terminal()
                && env.get("NO_COLOR").is_none()
                && env.get("TERM") != Some("dumb"),
        }
    }

    fn paint(self, code: &str, text: &str) -> String {
        let text = harmless(text);
        if self.coloured { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into_owned() }
    }

    pub fn bold(self, text: &str) -> String {
        self.paint("1", text)
    }

    pub fn dim(self, text: &str) -> String {
        self.paint("2", text)
    }

    pub fn red(self, text: &str) -> String {
        self.paint("31", text)
    }

    pub fn green(self, text: &str) -> String {
        self.paint("32", text)
    }

    pub fn yellow(self, text: &str) -> String {
        self.paint("33", text)
    }

    /// A unified diff, indented, each line ended.
    pub fn diff(self, diff: &str) -> String {
        let line = |line: &str| match line.as_bytes() {
            [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] | [b'@', ..] => {
                self.dim(line)
            }
            [b'+', ..] => self.green(line),
            [b'-', ..] => self.red(line),
            _ => harmless(line).into_owned(),
        };
        diff.lines().map(|text| format!("  {}\n", line(text))).collect()
    }
}
