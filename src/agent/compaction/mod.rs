//! Keeps a conversation inside the window.
//!
//! [`compact`] is the engine's one entry. It drops old tool output first, as that needs no model,
//! and asks for a summary only if that frees too little. It returns a new list and never touches
//! the old one, so a failure loses nothing. [`strategy`] knows no messages and stands by itself.

mod gauge;
mod pairing;
mod shrink;
pub mod strategy;
mod tokens;

pub use gauge::Gauge;
pub use pairing::{is_paired, repair_pairing};
pub use shrink::{Compaction, Trigger, compact};
pub use strategy::{SampleError, Sampler};
pub use tokens::{estimate, fixed_tokens, message_tokens};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompactionError {
    #[error(
        "There is too little to compact: it takes {needed} or more messages, and there are {found}."
    )]
    TooShort { needed: usize, found: usize },
    #[error(
        "The instructions, the tools and the current request take about {needed} tokens, which \
         leaves no room in a window of {window}. Shorten the request or the instruction files, use \
         --tools core, or give the model a larger --context-window."
    )]
    NoRoom { needed: u64, window: u64 },
    #[error(
        "The server says that the request is too long, and compaction can free no more of its \
         {tokens} or so tokens. Shorten the request, or give the model a larger window."
    )]
    StillTooLong { tokens: u64 },
    #[error("Compacting would not shorten the conversation, so it stays at {tokens} or so tokens.")]
    NothingToFree { tokens: u64 },
    #[error("The summary failed, and the conversation is unchanged: {0}")]
    Summary(#[from] SampleError),
    #[error(
        "The summary was empty, and the conversation is unchanged. Try again, or use another model."
    )]
    EmptySummary,
    #[error("The summary took over {0:?}, and the conversation is unchanged.")]
    TimedOut(std::time::Duration),
}
