//! Stored sessions and the chats of 2.x, as the frames that they would have sent. It all blocks.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::feed::{Feed, Frame, Note};
use crate::config::DataDir;
use crate::config::jsonc::read_bounded;
use crate::protocol::{Command, Event, Message, Origin, Prompt, Severity};
use crate::server::http::{Failure, Result};
use crate::session::{Record, Records, Replacement};
use crate::text::clip;

/// Starts the id of a chat of 2.x.
pub const OLD_PREFIX: &str = "v2-";

const MAX_OLD_CHAT_BYTES: u64 = 16 << 20;
const TITLE_CHARACTERS: usize = 80;

pub fn title(prompt: &str) -> String {
    clip(prompt.trim().lines().next().unwrap_or_default(), TITLE_CHARACTERS).into()
}

pub fn notice(severity: Severity, text: impl ToString) -> Frame {
    Frame::Event(Event::Notice { severity, text: text.to_string() })
}

/// As far as the file can be read. What stops it is the last frame.
pub fn replay(path: &Path, feed: &mut Feed) {
    let records = match Records::open(path) {
        Ok(records) => records,
        Err(error) => return feed.push(notice(Severity::Warning, error)),
    };
    let mut iteration = 0;
    for record in records {
        match record {
            Ok(Record::Turn { .. }) => iteration = 0,
            Ok(Record::Message { message }) => {
                add_message(feed, message.into_owned(), &mut iteration)
            }
            Ok(Record::Replaced { cause: Replacement::Compaction, .. }) => {
                feed.push(notice(Severity::Info, "The conversation was compacted."))
            }
            Ok(Record::Replaced { cause: Replacement::Rewind, .. }) => {
                feed.push(notice(Severity::Info, "The conversation was rewound."))
            }
            Ok(Record::Done { status, provider, model, usage }) => {
                feed.push(Frame::Note(Note::StoredTurn { status, provider, model, usage }))
            }
            Ok(_) => {}
            Err(error) => {
                feed.push(notice(Severity::Warning, error));
                break;
            }
        }
    }
}

fn add_message(feed: &mut Feed, message: Message, iteration: &mut u32) {
    match message {
        Message::User(user) => match user.origin {
            Origin::Prompt => {
                let prompt = Prompt { text: user.text, images: user.images, test: None };
                feed.push(Frame::sent(&Command::Prompt(prompt)));
            }
            Origin::Interjection => {
                for quoted in user.text.split("<user_query>\n").skip(1) {
                    let text = quoted.split("\n</user_query>").next().unwrap_or(quoted).into();
                    feed.push(Frame::sent(&Command::Interject { text, image: None }));
                }
            }
            Origin::Engine | Origin::Summary => {}
        },
        Message::Assistant(reply) => {
            *iteration += 1;
            add_reply(feed, *iteration, reply.reasoning, reply.text);
            for call in reply.calls {
                let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
                let telling = ["command", "pattern", "path", "url", "query"];
                let summary = telling.iter().find_map(|key| arguments.get(key)?.as_str());
                let (call_id, tool, summary) =
                    (call.id, call.name, summary.unwrap_or_default().into());
                feed.push(Frame::Event(Event::ToolStarted { call_id, tool, summary, arguments }));
            }
        }
        Message::Tool(result) => feed.push(Frame::Event(Event::ToolFinished {
            call_id: result.call_id,
            tool: result.name,
            status: result.status,
            result: result.text,
            diff: None,
            duration_ms: 0.0,
        })),
    }
}

fn add_reply(feed: &mut Feed, iteration: u32, reasoning: String, text: String) {
    feed.push(Frame::Event(Event::Step { iteration, max: iteration }));
    if !reasoning.is_empty() {
        feed.push(Frame::Event(Event::Reasoning { delta: reasoning }));
    }
    if !text.is_empty() {
        feed.push(Frame::Event(Event::Text { delta: text }));
    }
}

/// The number of each turn, and the start of what began it.
pub fn turns(path: &Path) -> Vec<(u32, String)> {
    let (mut turns, mut is_titled) = (Vec::<(u32, String)>::new(), true);
    for record in Records::open(path).into_iter().flatten().map_while(|record| record.ok()) {
        match record {
            Record::Turn { turn, .. } => {
                turns.push((turn, String::new()));
                is_titled = false;
            }
            // A turn without the model has only the engine's note of it.
            Record::Message { message } if !is_titled => {
                if let (Message::User(user), Some(last)) = (message.as_ref(), turns.last_mut()) {
                    last.1 = title(user.text.split(". Its output").next().unwrap_or_default());
                    is_titled = user.origin == Origin::Prompt;
                }
            }
            // Later notes, such as an undo's, belong to no turn.
            Record::Done { .. } => is_titled = true,
            _ => {}
        }
    }
    turns
}

/// `chats/<id>.json`.
#[derive(Deserialize)]
pub struct OldChat {
    #[serde(default)]
    pub title: Option<String>,
    #[serde(default)]
    messages: Vec<Value>,
}

impl OldChat {
    /// The id and file of each.
    pub fn list(data: &DataDir) -> Vec<(String, PathBuf)> {
        let entries = std::fs::read_dir(data.path().join("chats")).into_iter().flatten().flatten();
        let named = |entry: std::fs::DirEntry| {
            let name = entry.file_name().to_str()?.strip_suffix(".json")?.to_owned();
            let is_id = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
            is_id.then(|| (format!("{OLD_PREFIX}{name}"), entry.path()))
        };
        entries.filter_map(named).collect()
    }

    pub fn read(path: &Path) -> Result<Self> {
        let unusable = |cause: String| {
            Failure::conflict(format!("cannot read the chat {}: {cause}", path.display()))
        };
        let bytes = read_bounded(path, MAX_OLD_CHAT_BYTES).map_err(|e| unusable(e.to_string()))?;
        serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|e| unusable(e.to_string()))
    }

    pub fn feed(&self) -> Feed {
        let mut feed = Feed::default();
        for message in &self.messages {
            let text = message["content"].as_str().unwrap_or_default().to_owned();
            match message["role"].as_str() {
                Some("user") => {
                    feed.push(Frame::sent(&Command::Prompt(Prompt { text, ..Prompt::default() })))
                }
                Some("assistant") => add_reply(&mut feed, 1, String::new(), text),
                _ => {}
            }
        }
        feed
    }
}
