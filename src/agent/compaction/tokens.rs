//! Estimates tokens without a tokenizer. It errs on the high side; the server's counts correct it.

use crate::protocol::{Message, ToolSpec};
use crate::text::head_and_tail;

/// Role markers, and the wrapping of a call or a tool.
const MESSAGE: u64 = 10;
const CALL: u64 = 20;
/// Providers scale an image down, so its bytes say little about its cost.
const IMAGE: u64 = 1200;

pub fn estimate(text: &str) -> u64 {
    let eighths = |byte: u8| match byte {
        b'a'..=b'z' | b' ' => 2,
        b'A'..=b'Z' => 3,
        // A character counts at its first byte: Cyrillic or Greek, then CJK, then emoji.
        0x80..=0xbf => 0,
        0xe0..=0xef => 8,
        0xf0.. => 16,
        _ => 4,
    };
    text.bytes().map(eighths).sum::<u64>().div_ceil(8)
}

/// What every request carries besides the conversation.
pub fn fixed_tokens(system_prompt: &str, tools: &[ToolSpec]) -> u64 {
    let tool = |tool: &ToolSpec| {
        CALL + estimate(&tool.name)
            + estimate(&tool.description)
            + estimate(&tool.parameters.to_string())
    };
    MESSAGE + estimate(system_prompt) + tools.iter().map(tool).sum::<u64>()
}

pub fn message_tokens(message: &Message) -> u64 {
    let content = match message {
        Message::User(user) => estimate(&user.text) + IMAGE * user.images.len() as u64,
        Message::Tool(result) => {
            estimate(&result.call_id) + estimate(&result.text) + IMAGE * result.images.len() as u64
        }
        Message::Assistant(reply) => {
            let calls = reply
                .calls
                .iter()
                .map(|call| CALL + estimate(&call.name) + estimate(&call.arguments));
            // Reasoning goes back only to a provider that asked for it.
            let reasoning = reply.replay.as_ref().map_or(0, |_| estimate(&reply.reasoning));
            estimate(&reply.text) + reasoning + calls.sum::<u64>()
        }
    };
    MESSAGE + content
}

pub(super) fn total<'a>(messages: impl IntoIterator<Item = &'a Message>) -> u64 {
    messages.into_iter().map(message_tokens).sum()
}

/// The head and tail of `text` within `limit` tokens, or within the note that states the cut.
pub(super) fn cut_to(text: &str, limit: u64) -> String {
    const NOTE_BYTES: usize = 48;
    let (mut cut, mut bytes) = (std::borrow::Cow::Borrowed(text), text.len());
    loop {
        let tokens = estimate(&cut);
        if tokens <= limit || bytes <= NOTE_BYTES {
            return cut.into_owned();
        }
        bytes = ((bytes as u64 * limit / tokens) as usize).max(NOTE_BYTES);
        cut = head_and_tail(text, bytes);
    }
}
