//! One open session: a task that takes the editor's orders, and shows it the engine's events.

use std::collections::VecDeque;
use std::time::Duration;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    self, PromptResponse, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse,
};
use agent_client_protocol::{BoxFuture, Error};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;

use super::log::LogLevel;
use super::permission::{self, Choices};
use super::updates::Updates;
use super::{failed, invalid};
use crate::agent::Session;
use crate::protocol::{
    Answer, ApprovalRequest, CallStatus, Command, Event, Report, Severity, StopReason,
};

const MAX_WAITING_PROMPTS: usize = 16;
const LIVE_OUTPUT_PERIOD: Duration = Duration::from_millis(100);

/// Orders share one queue, so a cancel cannot overtake the prompt that it is meant for.
pub enum Order {
    Prompt(Command, Box<Responder<PromptResponse>>),
    Cancel,
}

/// A `session/prompt` that has no response yet.
struct Pending {
    responder: Box<Responder<PromptResponse>>,
    /// A turn may compact too, which does not end it.
    is_compaction: bool,
    cancelled: bool,
}

struct Question {
    id: u64,
    call_id: String,
    /// Whether the call was shown only for the question's sake, as a subagent's is.
    stands_in: bool,
    /// None once the editor's choice no longer matters. Dropping it withdraws the request.
    waiting: Option<(Choices, BoxFuture<'static, Result<RequestPermissionResponse, Error>>)>,
}

struct Driver {
    session: Session,
    updates: Updates,
    pending: VecDeque<Pending>,
    question: Option<Question>,
}

/// Runs until `orders` is closed, and then closes the session.
pub async fn drive(session: Session, updates: Updates, mut orders: mpsc::UnboundedReceiver<Order>) {
    let mut driver = Driver { session, updates, pending: VecDeque::new(), question: None };
    let mut period = tokio::time::interval(LIVE_OUTPUT_PERIOD);
    period.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // Warnings from opening wait for the first prompt, as a message belongs to a turn.
    let mut prompted = false;
    loop {
        let oldest = driver.pending.front().filter(|pending| !pending.cancelled);
        let withdrawal = oldest.map(|pending| pending.responder.cancellation());
        let waiting = driver.question.as_mut().and_then(|question| question.waiting.as_mut());
        tokio::select! {
            order = orders.recv() => match order {
                Some(Order::Prompt(command, responder)) => {
                    prompted = true;
                    driver.prompt(command, responder);
                }
                Some(Order::Cancel) => driver.cancel(),
                None => break,
            },
            event = driver.session.next_event(), if prompted => match event {
                Some(event) => driver.event(event),
                None => break,
            },
            Some(choice) = async move { Some(waiting?.1.as_mut().await) } => driver.chosen(choice),
            Some(()) = async move { withdrawal?.cancelled().await; Some(()) } => driver.cancel(),
            _ = period.tick(), if driver.updates.calls.has_news() => {
                let news = driver.updates.calls.news();
                driver.updates.send(news);
            }
        }
    }
    let Driver { session, mut updates, pending, question } = driver;
    drop(question);
    session.close().await;
    updates.end_turn();
    for Pending { responder, .. } in pending {
        let _ = responder.respond(PromptResponse::new(schema::StopReason::Cancelled));
    }
}

impl Driver {
    fn prompt(&mut self, command: Command, responder: Box<Responder<PromptResponse>>) {
        if self.pending.len() > MAX_WAITING_PROMPTS {
            let _ = responder.respond_with_error(invalid("too many prompts wait. Cancel, or wait"));
            return;
        }
        let is_compaction = command == Command::Compact;
        self.pending.push_back(Pending { responder, is_compaction, cancelled: false });
        self.session.send(command);
    }

    fn cancel(&mut self) {
        self.pending.iter_mut().for_each(|pending| pending.cancelled = true);
        if let Some(question) = &mut self.question {
            question.waiting = None;
        }
        self.session.send(Command::Cancel { reason: String::new() });
    }

    fn event(&mut self, event: Event) {
        let ends = match &event {
            Event::ApprovalWanted(request) => return self.ask(request),
            Event::ApprovalClosed { approved, .. } => return self.close_question(*approved),
            Event::Done { report } => {
                let ending = self.ending(report);
                return self.respond(ending);
            }
            Event::Compacted { .. } => {
                self.pending.front().is_some_and(|front| front.is_compaction)
            }
            Event::Restored(_) | Event::Diff { .. } | Event::CommandFailed { .. } => true,
            _ => false,
        };
        self.updates.show(event);
        if ends {
            self.respond(Ok(schema::StopReason::EndTurn));
        }
    }

    fn ending(&mut self, report: &Report) -> Result<schema::StopReason, Error> {
        let (reason, turn) = (report.metadata.stop_reason, report.metadata.turn);
        let line = format!("session {}: turn {turn} ended: {reason:?}", self.updates.session);
        self.updates.log.write(LogLevel::Info, line);
        let cause = report.error.as_deref().unwrap_or_default();
        let ending = match reason {
            StopReason::Cancelled => return Ok(schema::StopReason::Cancelled),
            StopReason::Error => {
                self.updates.log.write(LogLevel::Error, cause);
                return Err(failed(cause));
            }
            StopReason::IterationLimit => schema::StopReason::MaxTurnRequests,
            StopReason::Declined => schema::StopReason::Refusal,
            _ => schema::StopReason::EndTurn,
        };
        if !cause.is_empty() {
            self.updates.notice(Severity::Warning, cause);
        } else if let Some(verdict) = &report.verdict {
            self.updates.notice(Severity::Info, &format!("Tests passed: {}.", verdict.reason));
        }
        Ok(ending)
    }

    fn respond(&mut self, ending: Result<schema::StopReason, Error>) {
        self.updates.end_turn();
        let Some(Pending { responder, cancelled, .. }) = self.pending.pop_front() else { return };
        // The protocol wants this reason after a cancel, however the turn ended.
        let ending = if cancelled { Ok(schema::StopReason::Cancelled) } else { ending };
        let _ = responder.respond_with_result(ending.map(PromptResponse::new));
    }

    fn ask(&mut self, request: &ApprovalRequest) {
        let ApprovalRequest { id, call_id, tool, summary, diff, .. } = request;
        if self.pending.front().is_some_and(|front| front.cancelled) {
            return;
        }
        let updates = &mut self.updates;
        let stands_in = !updates.calls.is_open(call_id);
        if stands_in {
            let started = updates.calls.start(call_id, tool, summary, Value::Null);
            updates.send([started]);
        }
        let call =
            updates.calls.in_question(call_id, permission::wording(request), diff.as_deref());
        let waiting = call.map(|call| {
            let choices = Choices::of(request);
            let asked =
                RequestPermissionRequest::new(updates.session.clone(), call, choices.options());
            let choice: BoxFuture<'static, _> =
                Box::pin(updates.connection.send_request(asked).block_task());
            (choices, choice)
        });
        self.question = Some(Question { id: *id, call_id: call_id.clone(), stands_in, waiting });
    }

    fn chosen(&mut self, choice: Result<RequestPermissionResponse, Error>) {
        let Some(Question { id, waiting, .. }) = &mut self.question else { return };
        let Some((choices, _)) = waiting.take() else { return };
        let id = *id;
        let answer = match choice.map(|response| response.outcome) {
            Ok(RequestPermissionOutcome::Selected(chosen)) => choices.answer(&chosen.option_id.0),
            Ok(RequestPermissionOutcome::Cancelled) => return self.cancel(),
            Err(error) if agent_client_protocol::is_incoming_transport_closed(&error) => {
                return self.cancel();
            }
            _ => Answer::No { reason: Some("the editor could not put the question.".into()) },
        };
        self.session.send(Command::Answer { id, answer });
    }

    fn close_question(&mut self, approved: bool) {
        let Some(Question { call_id, stands_in, .. }) = self.question.take() else { return };
        let calls = &mut self.updates.calls;
        let update = match (stands_in, approved) {
            (true, true) => calls.finish(&call_id, CallStatus::Ok, "Allowed.", None),
            (true, false) => calls.finish(&call_id, CallStatus::Rejected, "Not allowed.", None),
            (false, _) => calls.resume(&call_id),
        };
        self.updates.send(update);
    }
}
