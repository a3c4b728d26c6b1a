//! Lines on stderr, which editors keep in their own log. No line holds a prompt or a file's text.

use std::fmt::Display;
use std::io::{self, Write};
use std::str::FromStr;

use crate::text::harmless_line;

/// The least level that is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Debug,
    Info,
    #[default]
    Warning,
    Error,
    Off,
}

impl FromStr for LogLevel {
    type Err = &'static str;

    /// Python's names are among them, as 2.x took those.
    fn from_str(given: &str) -> Result<Self, &'static str> {
        match given.to_ascii_lowercase().as_str() {
            "debug" | "trace" => Ok(Self::Debug),
            "info" => Ok(Self::Info),
            "warning" | "warn" => Ok(Self::Warning),
            "error" => Ok(Self::Error),
            "off" | "critical" => Ok(Self::Off),
            _ => Err("expected debug, info, warning, error or off"),
        }
    }
}

impl LogLevel {
    pub(super) fn write(self, level: Self, text: impl Display) {
        if level >= self {
            let name = format!("{level:?}").to_lowercase();
            let _ = writeln!(io::stderr(), "{name}: {}", harmless_line(&text.to_string()));
        }
    }
}
