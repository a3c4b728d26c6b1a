//! All that has happened in a chat, kept once for any number of readers.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::Serialize;

use crate::protocol::{Autonomy, Command, Event, GuardianLevel, Mode, RunStatus, Usage};

/// Past this, the oldest frames go. The session's file still has the whole conversation.
const MAX_BYTES: usize = 16 << 20;
const MAX_BYTES_READ: usize = 256 << 10;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Frame {
    Event(Event),
    Note(Note),
}

/// What the page needs to know and the engine does not say.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Note {
    /// Comes first, and whenever a field changes.
    Session(Standing),
    /// The replay is over.
    Ready,
    /// A command was accepted. Its images have no data.
    Sent { command: Command },
    /// Stands for `done` in a turn that was read from disk.
    StoredTurn { status: RunStatus, provider: Option<String>, model: Option<String>, usage: Usage },
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Standing {
    pub id: String,
    pub title: String,
    pub project: String,
    /// A chat of 2.x.
    pub read_only: bool,
    pub busy: bool,
    pub autonomy: Autonomy,
    pub mode: Mode,
    pub guardian: GuardianLevel,
}

impl Frame {
    pub fn sent(command: &Command) -> Self {
        let mut command = command.clone();
        match &mut command {
            Command::Prompt(prompt) => {
                prompt.images.iter_mut().for_each(|image| image.data = String::new())
            }
            Command::Interject { image: Some(image), .. } => image.data = String::new(),
            _ => {}
        }
        Self::Note(Note::Sent { command })
    }

    /// The text of a frame that can be joined to the one before it.
    fn piece(&self) -> Option<&str> {
        match self {
            Self::Event(Event::Text { delta } | Event::Reasoning { delta }) => Some(delta),
            _ => None,
        }
    }
}

/// A place in a feed. Streamed text takes one for each byte, and any other frame takes one. So the
/// pieces of a reply can be stored as one frame, and a reader can still be in the middle of it.
pub type Cursor = u64;

struct Entry {
    start: Cursor,
    end: Cursor,
    bytes: usize,
    frame: Frame,
}

#[derive(Default)]
pub struct Feed {
    entries: VecDeque<Entry>,
    end: Cursor,
    bytes: usize,
    /// Whether the oldest frames have been dropped.
    pub is_cut: bool,
}

impl Feed {
    pub fn start(&self) -> Cursor {
        self.entries.front().map_or(self.end, |entry| entry.start)
    }

    pub fn end(&self) -> Cursor {
        self.end
    }

    pub fn push(&mut self, frame: Frame) {
        let (start, length) = (self.end, frame.piece().map_or(1, str::len));
        self.end += length as u64;
        let joined = self.entries.back_mut().and_then(|last| {
            match (&mut last.frame, &frame) {
                (
                    Frame::Event(Event::Text { delta }),
                    Frame::Event(Event::Text { delta: more }),
                )
                | (
                    Frame::Event(Event::Reasoning { delta }),
                    Frame::Event(Event::Reasoning { delta: more }),
                ) => delta.push_str(more),
                _ => return None,
            }
            (last.end, last.bytes) = (start + length as u64, last.bytes + length);
            Some(length)
        });
        self.bytes += joined.unwrap_or_else(|| {
            let bytes =
                size_of::<Entry>() + serde_json::to_vec(&frame).map_or(0, |json| json.len());
            self.entries.push_back(Entry { start, end: start + length as u64, bytes, frame });
            bytes
        });
        while self.bytes > MAX_BYTES && self.entries.len() > 1 {
            self.bytes -= self.entries.pop_front().map_or(0, |entry| entry.bytes);
            self.is_cut = true;
        }
    }

    /// An empty feed to take this one's place, in which every reader so far has fallen behind.
    pub fn successor(&self) -> Self {
        Self { end: self.end + 1, ..Self::default() }
    }

    /// Some of the frames after the cursor, which it moves. None if the next one is gone.
    pub fn read(&self, cursor: &mut Cursor) -> Option<Vec<Frame>> {
        if *cursor < self.start() {
            return None;
        }
        let first = self.entries.partition_point(|entry| entry.end <= *cursor);
        let (mut frames, mut bytes) = (Vec::new(), 0);
        for entry in self.entries.range(first..) {
            let mut frame = entry.frame.clone();
            if let Frame::Event(Event::Text { delta } | Event::Reasoning { delta }) = &mut frame {
                // A cursor only ever stops at the end of a piece, which is that of a character.
                delta.drain(..cursor.saturating_sub(entry.start) as usize);
            }
            frames.push(frame);
            (*cursor, bytes) = (entry.end, bytes + entry.bytes);
            if bytes > MAX_BYTES_READ {
                break;
            }
        }
        Some(frames)
    }
}
