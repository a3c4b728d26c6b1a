//! Gets the reply of one attempt, outside the conversation, and stops it once it has said all.

use std::sync::Mutex;

use super::hunk::{self, Hunk};
use super::splice::code_of;
use super::words::words;
use crate::agent::Held;
use crate::agent::error::Stop;
use crate::agent::models::Audience;
use crate::agent::turn::Turn;
use crate::protocol::{AssistantMessage, Event, Message, Origin};
use crate::provider::{self, ErrorKind, Progress, Request, Token};

/// The end of a fenced block, after which a model only explains itself.
const END_OF_CODE: &[&str] = &["\n```\n", "\n``` \n"];
/// A reply repeats when it has a line of this length this much oftener than its request has.
const REPEATED_BYTES: usize = 12;
const REPEATS: usize = 3;
/// Asked for a line, a small model goes on to copy what it was shown. It is stopped after this many
/// such lines that follow a line of its own, or this many in all.
const COPIED_AFTER: usize = 2;
const COPIED_ALONE: usize = 5;
/// A server may ignore the cap on a reply.
const MAX_TOKENS: usize = 200;
const MAX_BYTES_A_TOKEN: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted<'a> {
    Code,
    Lines,
    /// The rest of the diff with which the text ends.
    Hunk(&'a Hunk),
}

pub struct Asking<'a> {
    pub system: &'a str,
    pub text: &'a str,
    /// After it: replies that the model is made to have given, each with the next request.
    pub exchanges: Vec<(String, String)>,
    pub temperature: f64,
    /// None for a model that thinks first, and so needs room.
    pub cap: Option<u64>,
    pub wanted: Wanted<'a>,
}

#[derive(Default)]
pub struct Answer {
    pub text: String,
    /// Whether its last line, or more, is missing.
    pub is_cut: bool,
    pub has_reasoning: bool,
    pub tokens: Vec<Token>,
}

fn repeats(reply: &str, request: &str) -> bool {
    let Some(last) = reply.rsplit('\n').nth(1).map(str::trim) else { return false };
    let times = |text: &str| text.lines().filter(|line| line.trim() == last).count();
    last.len() >= REPEATED_BYTES && times(reply) >= times(request) + REPEATS
}

fn only_copies(reply: &str, request: &str) -> bool {
    let code = code_of(reply.rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines));
    let code = Vec::from_iter(code.into_iter().filter(|line| words(line).count() > 1));
    let is_copy = |line: &&&str| {
        request.lines().any(|shown| shown.trim() == line.trim_start_matches('+').trim())
    };
    let copied = code.iter().rev().take_while(is_copy).count();
    copied >= if copied < code.len() { COPIED_AFTER } else { COPIED_ALONE }
}

/// None if the request failed: the ordinary loop then meets the same fault, and knows the ways round it.
pub async fn request(turn: &Turn<'_>, asking: Asking<'_>) -> Result<Option<Answer>, Stop> {
    turn.check_limits()?;
    let (gate, model) = (turn.gate, &*turn.model);
    let (events, ledger) = (&gate.services.recorder.events, &gate.turn.ledger);
    let mut messages = vec![Message::user(Origin::Engine, asking.text)];
    for (text, request) in asking.exchanges {
        messages.push(Message::Assistant(AssistantMessage { text, ..Default::default() }));
        messages.push(Message::user(Origin::Engine, request));
    }
    let is_document = matches!(asking.wanted, Wanted::Hunk(_));
    let cap = asking.cap.unwrap_or(model.reply_reserve());
    let most_bytes = (cap as usize).saturating_mul(MAX_BYTES_A_TOKEN);
    let request = Request {
        system: asking.system,
        messages: &messages,
        temperature: Some(asking.temperature),
        max_tokens: Some(cap),
        stop: match asking.cap {
            _ if is_document => hunk::ENDS,
            Some(_) => END_OF_CODE,
            None => &[],
        },
        is_document,
        ..Request::default()
    };
    let iteration = ledger.held().iterations + 1;
    events.emit(Event::Step { iteration, max: gate.services.settings.max_iterations });
    let (heard, cancel) = (Mutex::new(String::new()), gate.turn.cancel.child());
    let tokens = Mutex::new(Vec::new());
    let listen = |progress: Progress<'_>| {
        let (mut heard, mut tokens) = (heard.held(), tokens.held());
        let delta = match progress {
            _ if cancel.is_cancelled() => return,
            Progress::Text(delta) => delta,
            Progress::Retrying { .. } | Progress::TextWasReasoning => {
                return (*heard, *tokens) = Default::default();
            }
            Progress::Token(it) if tokens.len() < MAX_TOKENS => return tokens.push(it.clone()),
            _ => return,
        };
        heard.push_str(delta);
        let copies = || asking.wanted != Wanted::Code && only_copies(&heard, asking.text);
        if heard.len() > most_bytes
            || delta.contains('\n') && (repeats(&heard, asking.text) || copies())
            || matches!(asking.wanted, Wanted::Hunk(hunk) if hunk.is_over(&heard, asking.text))
        {
            cancel.cancel("the reply has nothing more to say");
        }
    };
    let models = &gate.services.models;
    // Half a diff means nothing by itself.
    let audience = if is_document { Audience::Engine } else { Audience::User };
    let asked = Box::pin(models.listen(model, request, audience, ledger, &cancel, &listen));
    let outcome = asked.await?;
    let tokens = std::mem::take(&mut *tokens.held());
    let mut answer = match outcome {
        Ok(reply) => {
            let (turn, context_tokens) = (ledger.held().usage, reply.usage.input_tokens);
            events.emit(Event::Usage { request: reply.usage, turn, context_tokens });
            Answer {
                is_cut: reply.stop != provider::Stop::End,
                has_reasoning: !reply.message.reasoning.is_empty(),
                text: reply.message.text,
                tokens,
            }
        }
        Err(_) if gate.turn.cancel.is_cancelled() => return Err(Stop::cancelled()),
        Err(error) if error.kind == ErrorKind::Cancelled => {
            Answer { text: heard.held().clone(), is_cut: true, has_reasoning: false, tokens }
        }
        Err(_) => return Ok(None),
    };
    if answer.text.len() > most_bytes {
        answer.text.truncate(answer.text.floor_char_boundary(most_bytes));
        answer.is_cut = true;
    }
    if !is_document {
        let fence = if answer.text.matches("```").count() % 2 == 1 { "\n```" } else { "" };
        events.emit(Event::Text { delta: format!("{fence}\n") });
    }
    let mut ledger = ledger.held();
    (ledger.iterations, ledger.served_by) = (iteration, Some(model.info()));
    Ok(Some(answer))
}
