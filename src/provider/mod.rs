//! Model providers: finding one, and getting a whole reply out of it whatever goes wrong on the way.
//!
//! `table` and `registry` say who exists, `endpoint` and `keys` where they are and with which key,
//! `discover`, `survey` and `pick` which model is meant, `listing` and `catalogue` what it can do.
//! A request is made by `encode`, sent by `exchange`, read by `decode`, and tried again by `complete`.

mod advice;
mod catalogue;
mod clouds;
mod complete;
mod decode;
mod discover;
mod encode;
mod endpoint;
mod error;
mod exchange;
mod fault;
mod keys;
mod listing;
mod model;
mod pick;
mod registry;
mod reply;
mod survey;
mod table;
mod workarounds;

use std::time::Duration;

pub use self::decode::{Decoder, Delta, Draft, Token, Tokens};
pub use self::discover::{LocalServer, list_models, probe_local};
pub use self::endpoint::parse_base;
pub use self::error::{ErrorKind, ProviderError, Suspicion};
pub use self::fault::{Cause, Fault, Feature};
pub use self::keys::KeySource;
pub use self::listing::Listed;
pub use self::model::Model;
pub use self::registry::{
    KeyPresence, Known, check_settings, key_presence, key_variables, known_keys, known_providers,
};
use crate::audit::Hashed;
use crate::config::ModelChoice;
pub use crate::config::Wire;
use crate::protocol::{AssistantMessage, Message, ToolSpec, Usage};

/// One without tools is a side request, such as for a summary.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
    /// The tools that a call written as text may name, if they are more than `tools`.
    pub served: &'a [ToolSpec],
    /// A cap on the reply, reasoning included.
    pub max_tokens: Option<u64>,
    /// Used unless the user has set one.
    pub temperature: Option<f64>,
    /// Text at which the reply ends, on the wires of local servers.
    pub stop: &'a [&'a str],
    /// The texts of `system` and of the user's messages are the start of a document, and the reply goes
    /// on with it. No chat template is applied. Only for a model that `continues_text`.
    pub is_document: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    Text(&'a str),
    /// Of a document's reply, if the server tells.
    Token(&'a Token),
    Reasoning(&'a str),
    /// A closing tag has shown that the text so far was reasoning.
    TextWasReasoning,
    /// The text and reasoning so far are void.
    Retrying {
        attempt: u32,
        delay: Duration,
        reason: &'a str,
    },
}

#[derive(Clone, Debug)]
pub struct Reply {
    /// Its call ids are not empty, and occur nowhere else in the conversation.
    pub message: AssistantMessage,
    pub stop: Stop,
    pub usage: Usage,
    /// The body that was sent.
    pub request: Hashed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    End,
    /// The cap or the window cut it off, perhaps inside a call. None of its calls may be run.
    Length,
    /// The model or a content filter refused. It has no calls.
    Declined,
}

/// Reads `provider/model`, or a provider alone. The model's name may hold further slashes.
pub fn parse_choice(text: &str) -> ModelChoice {
    let (provider, model) = text.split_once('/').unwrap_or((text, ""));
    let given = |part: &str| Some(part.trim().to_owned()).filter(|part| !part.is_empty());
    ModelChoice {
        provider: given(provider).map(|id| id.to_lowercase()),
        model: given(model),
        ..ModelChoice::default()
    }
}
