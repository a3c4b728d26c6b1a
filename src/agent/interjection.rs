//! Messages that the user sends while a turn runs, kept in order for the model's next step.

use std::sync::Mutex;

use jiff::Timestamp;

use super::Held;
use crate::protocol::{Image, Message, Origin, UserMessage};

const MAX_CODE_POINTS: usize = 25_000;
const LEAD_IN: &str = "The user sent this while you were working:";

#[derive(Clone, Debug, PartialEq)]
pub struct Interjection {
    pub id: u64,
    pub received_at_unix_millis: i64,
    pub raw_text: String,
    pub truncated: bool,
    pub attachment: Option<Image>,
}

#[derive(Debug, Default)]
pub struct InterjectionBuffer(Mutex<Queue>);

#[derive(Debug, Default)]
struct Queue {
    last_id: u64,
    pending: Vec<Interjection>,
}

impl InterjectionBuffer {
    /// Returns the message's id. Ids count from 1.
    pub fn push(&self, mut text: String, attachment: Option<Image>) -> u64 {
        let cut = text.char_indices().nth(MAX_CODE_POINTS).map(|(at, _)| text.truncate(at));
        let mut queue = self.0.held();
        queue.last_id += 1;
        let (id, received_at_unix_millis) = (queue.last_id, Timestamp::now().as_millisecond());
        queue.pending.push(Interjection {
            id,
            received_at_unix_millis,
            raw_text: text,
            truncated: cut.is_some(),
            attachment,
        });
        id
    }

    pub fn pending_count(&self) -> usize {
        self.0.held().pending.len()
    }

    pub fn drain(&self) -> Vec<Interjection> {
        std::mem::take(&mut self.0.held().pending)
    }

    /// Everything pending as one message for the model, if anything is.
    pub fn drain_formatted(&self) -> Option<Message> {
        let pending = self.drain();
        let format = |item: &Interjection| {
            let note = item.truncated.then(|| format!("\n[cut at {MAX_CODE_POINTS} characters]"));
            format!(
                "{LEAD_IN}\n<user_query>\n{}\n</user_query>{}",
                item.raw_text,
                note.unwrap_or_default()
            )
        };
        let text = pending.iter().map(format).collect::<Vec<_>>().join("\n\n");
        let images = pending.into_iter().filter_map(|item| item.attachment).collect();
        (!text.is_empty()).then_some(Message::User(UserMessage {
            origin: Origin::Interjection,
            text,
            images,
        }))
    }
}
