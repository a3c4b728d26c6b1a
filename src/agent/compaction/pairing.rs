//! Every call is followed at once by its result, or providers refuse the whole conversation.

use crate::protocol::{CallStatus, Message, ToolResult};

/// Whether the results of each reply follow it directly, in the order of its calls, with no others.
pub fn is_paired(messages: &[Message]) -> bool {
    let mut rest = messages.iter();
    while let Some(message) = rest.next() {
        let answered = match message {
            Message::User(_) => true,
            Message::Tool(_) => false,
            Message::Assistant(reply) => reply.calls.iter().all(
                |call| matches!(rest.next(), Some(Message::Tool(result)) if result.call_id == call.id),
            ),
        };
        if !answered {
            return false;
        }
    }
    true
}

/// Moves results up to their calls, answers a call that has none, and drops a result that has no
/// call. Returns whether anything changed.
pub fn repair_pairing(messages: &mut Vec<Message>) -> bool {
    if is_paired(messages) {
        return false;
    }
    let mut old = std::mem::take(messages).into_iter().peekable();
    while old.peek().is_some() {
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        let reply = old.next_if(is_reply);
        let (mut results, mut said) = (Vec::new(), Vec::new());
        while let Some(message) = old.next_if(|message| !is_reply(message)) {
            match message {
                Message::Tool(result) => results.push(result),
                user => said.push(user),
            }
        }
        let calls = match &reply {
            Some(Message::Assistant(reply)) => reply.calls.as_slice(),
            _ => &[],
        };
        let answers = calls.iter().map(|call| {
            Message::Tool(match results.iter().position(|result| result.call_id == call.id) {
                Some(at) => results.remove(at),
                None => ToolResult {
                    call_id: call.id.clone(),
                    name: call.name.clone(),
                    status: CallStatus::Interrupted,
                    text: "This call was interrupted. It may have run in part, so check before you repeat it."
                        .into(),
                    images: Vec::new(),
                },
            })
        });
        let answers: Vec<Message> = answers.collect();
        messages.extend(reply.into_iter().chain(answers).chain(said));
    }
    true
}
