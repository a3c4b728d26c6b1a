//! A stored conversation, shown as it was.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde_json::Value;

use super::{Ended, Transcript};
use crate::protocol::{Message, Origin, Usage};
use crate::session::{Record, Replacement};
use crate::text::count;

const MAX_RECORDS: usize = 400;

/// What is shown of a stored session. However long that is, only its end is held.
pub struct Past {
    records: VecDeque<Record<'static>>,
    skipped: usize,
    /// Of all its turns.
    pub usage: Usage,
}

impl FromIterator<Record<'static>> for Past {
    fn from_iter<I: IntoIterator<Item = Record<'static>>>(records: I) -> Self {
        let mut past = Self { records: VecDeque::new(), skipped: 0, usage: Usage::ZERO };
        for mut record in records {
            match &mut record {
                Record::Done { usage, .. } => past.usage += *usage,
                // A whole conversation, which is not shown again.
                Record::Replaced { messages, .. } => *messages = Cow::Owned(Vec::new()),
                _ => {}
            }
            if past.records.len() == MAX_RECORDS {
                past.records.pop_front();
                past.skipped += 1;
            }
            past.records.push_back(record);
        }
        past
    }
}

/// The argument that says most about a call.
fn gist(arguments: &str) -> String {
    let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
    let mut telling = ["command", "pattern", "path", "url", "query", "goal", "id"]
        .into_iter()
        .filter_map(|key| arguments.get(key)?.as_str());
    telling.next().unwrap_or_default().into()
}

impl Transcript {
    pub fn replay(&mut self, past: &Past) {
        if past.skipped > 0 {
            self.note(&format!(
                "{} not shown: `tera-pilot sessions show` prints all.",
                count(past.skipped, "earlier record")
            ));
        }
        for record in &past.records {
            match record {
                Record::Message { message } => self.replay_message(message),
                Record::Replaced { cause: Replacement::Compaction, .. } => {
                    self.note("The conversation was compacted.")
                }
                Record::Replaced { cause: Replacement::Rewind, .. } => {
                    self.note("The conversation was rewound.")
                }
                _ => {}
            }
        }
        self.abandon_calls();
    }

    fn replay_message(&mut self, message: &Message) {
        match message {
            Message::User(user) if user.origin == Origin::Prompt => self.user(&user.text),
            Message::User(user) if user.origin == Origin::Interjection => {
                for quoted in user.text.split("<user_query>\n").skip(1) {
                    self.user(quoted.split("\n</user_query>").next().unwrap_or(quoted));
                }
            }
            Message::User(_) => {}
            Message::Assistant(reply) => {
                self.think(&reply.reasoning);
                self.text(&reply.text);
                self.end_reply();
                for call in &reply.calls {
                    self.start_call(call.id.clone(), call.name.clone(), gist(&call.arguments));
                }
            }
            Message::Tool(result) => {
                let ended =
                    Ended { status: result.status, result: &result.text, diff: None, seconds: 0.0 };
                self.end_call(&result.call_id, ended);
            }
        }
    }
}
