//! The lines of a session file, and reading them back.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SessionError;
use crate::protocol::{Message, RunStatus, Usage};

pub const FORMAT_VERSION: u32 = 1;

/// A line may hold a whole conversation, images included.
pub const MAX_LINE_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record<'a> {
    /// The first line.
    Session {
        version: u32,
        id: String,
        project: String,
        created_at: Timestamp,
    },
    Turn {
        turn: u32,
        at: Timestamp,
    },
    Message {
        message: Cow<'a, Message>,
    },
    /// From here on the conversation is `messages`.
    Replaced {
        cause: Replacement,
        messages: Cow<'a, [Message]>,
    },
    /// Content hashes of files as the model last saw them. Null forgets one.
    Seen {
        files: Seen,
    },
    Done {
        status: RunStatus,
        provider: Option<String>,
        model: Option<String>,
        usage: Usage,
    },
}

pub type Seen = BTreeMap<String, Option<String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Replacement {
    Compaction,
    Rewind,
    /// Results were put back behind their calls, in a file that somebody had edited.
    Repair,
}

/// Where a session stands after some of its records.
#[derive(Debug, Default)]
pub struct State {
    pub messages: Vec<Message>,
    /// The number of the latest turn. Numbers are never used twice, even after a rewind.
    pub turn: u32,
    pub seen: Seen,
}

impl State {
    pub fn apply(&mut self, record: Record<'_>) {
        match record {
            Record::Turn { turn, .. } => self.turn = turn,
            Record::Message { message } => self.messages.push(message.into_owned()),
            Record::Replaced { messages, .. } => self.messages = messages.into_owned(),
            Record::Seen { files } => self.seen.extend(files),
            Record::Session { .. } | Record::Done { .. } => {}
        }
    }
}

/// Reads records one at a time. It ends quietly at a torn last line.
pub struct Records {
    path: PathBuf,
    reader: BufReader<File>,
    line: usize,
    /// Whether a record has been read. Blank lines may come before the first.
    begun: bool,
    /// The bytes that hold the whole records read so far.
    pub(super) whole: u64,
    /// Whether those end without a newline, as after an editor that trims it.
    pub(super) unterminated: bool,
}

impl Records {
    pub fn open(path: &Path) -> Result<Self, SessionError> {
        let file = File::open(path).map_err(SessionError::io("read", path))?;
        Ok(Self::of(path, file))
    }

    pub(super) fn of(path: &Path, file: File) -> Self {
        Self {
            path: path.into(),
            reader: BufReader::new(file),
            line: 0,
            begun: false,
            whole: 0,
            unterminated: false,
        }
    }

    fn read(&mut self) -> Result<Option<Record<'static>>, SessionError> {
        let mut bytes = Vec::new();
        loop {
            bytes.clear();
            self.line += 1;
            let mut bounded = self.reader.by_ref().take(MAX_LINE_BYTES + 1);
            let length = bounded
                .read_until(b'\n', &mut bytes)
                .map_err(SessionError::io("read", &self.path))? as u64;
            if length > MAX_LINE_BYTES {
                return Err(self.damaged(format!("it is longer than {MAX_LINE_BYTES} bytes")));
            }
            let terminated = bytes.ends_with(b"\n");
            let json = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).trim_ascii();
            if json.is_empty() && terminated {
                self.whole += length;
                continue;
            }
            if !std::mem::replace(&mut self.begun, true) {
                self.check_version(json)?;
            }
            return match serde_json::from_slice(json) {
                Ok(record) => {
                    self.whole += length;
                    self.unterminated = !terminated;
                    Ok(Some(record))
                }
                Err(error) if terminated || error.is_data() => {
                    Err(self.damaged(format!("this is no session record ({error})")))
                }
                Err(_) => Ok(None),
            };
        }
    }

    /// Looks at the version alone, as a newer format may have changed the rest of the line.
    fn check_version(&self, json: &[u8]) -> Result<(), SessionError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice(json) {
            Ok(Versioned { version }) if version > FORMAT_VERSION => {
                Err(SessionError::Newer { path: self.path.clone(), version })
            }
            _ => Ok(()),
        }
    }

    fn damaged(&self, cause: String) -> SessionError {
        SessionError::Damaged { path: self.path.clone(), line: self.line, cause }
    }
}

impl Iterator for Records {
    type Item = Result<Record<'static>, SessionError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
