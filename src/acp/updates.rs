//! What the editor is shown of a session: live events, and a stored conversation.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{
    ClientCapabilities, ContentBlock, ContentChunk, Cost, ImageContent, Notice, NoticeSeverity,
    Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionId, SessionNotification,
    SessionUpdate, UsageUpdate,
};
use serde_json::Value;

use super::Connection;
use super::calls::Calls;
use super::log::LogLevel;
use super::markdown::{code_block, plain};
use crate::protocol::{
    ChangeKind, Event, Message, Origin, PlanStep, Restoration, STALE_NOTICE, Severity, StepStatus,
    ToolCall,
};
use crate::text::{count, harmless_line};

/// How the editor takes what is no part of the conversation.
#[derive(Clone, Copy)]
enum Notices {
    Apart,
    AsMessages,
}

pub struct Updates {
    pub connection: Connection,
    pub session: SessionId,
    pub calls: Calls,
    pub log: LogLevel,
    notices: Notices,
    context_window: u64,
    /// None once a price is unknown.
    cost_usd: Option<f64>,
    /// Whether the last thing shown is a message, which more text would run into.
    in_message: bool,
}

fn chunk(content: impl Into<ContentBlock>) -> ContentChunk {
    ContentChunk::new(content.into())
}

impl Updates {
    pub fn new(
        connection: Connection,
        session: SessionId,
        folder: PathBuf,
        editor: &ClientCapabilities,
        log: LogLevel,
    ) -> Self {
        let notices = match editor.session.as_ref().and_then(|session| session.notices.as_ref()) {
            Some(_) => Notices::Apart,
            None => Notices::AsMessages,
        };
        let (calls, cost_usd) = (Calls::new(folder), Some(0.0));
        Self {
            connection,
            session,
            calls,
            log,
            notices,
            context_window: 0,
            cost_usd,
            in_message: false,
        }
    }

    /// An editor that has gone away ends the connection, and with it the session.
    pub fn send(&mut self, updates: impl IntoIterator<Item = SessionUpdate>) {
        for update in updates {
            match update {
                SessionUpdate::AgentMessageChunk(_) => self.in_message = true,
                SessionUpdate::ToolCall(_) => self.in_message = false,
                _ => {}
            }
            let notification = SessionNotification::new(self.session.clone(), update);
            let _ = self.connection.send_notification(notification);
        }
    }

    /// Markdown of our own, set apart from the model's.
    fn say(&mut self, markdown: &str) {
        let before = if self.in_message { "\n\n" } else { "" };
        let text = format!("{before}{}\n\n", markdown.trim_end());
        self.send([SessionUpdate::AgentMessageChunk(chunk(text))]);
        self.in_message = false;
    }

    pub fn notice(&mut self, severity: Severity, text: &str) {
        let (level, severity) = match severity {
            Severity::Info => (LogLevel::Info, NoticeSeverity::Info),
            Severity::Warning => (LogLevel::Warning, NoticeSeverity::Warning),
        };
        self.log.write(level, text);
        let text = harmless_line(text);
        match self.notices {
            Notices::Apart => self.send([SessionUpdate::Notice(Notice::new(severity, text))]),
            Notices::AsMessages => self.say(&format!("> {}", plain(&text))),
        }
    }

    /// Closes what a turn left open.
    pub fn end_turn(&mut self) {
        let abandoned = self.calls.abandon();
        self.send(abandoned);
        self.in_message = false;
    }

    pub fn show(&mut self, event: Event) {
        let update = match event {
            Event::Text { delta } => Some(SessionUpdate::AgentMessageChunk(chunk(delta))),
            Event::Reasoning { delta } => Some(SessionUpdate::AgentThoughtChunk(chunk(delta))),
            Event::ToolStarted { call_id, tool, summary, arguments } => {
                Some(self.calls.start(&call_id, &tool, &summary, arguments))
            }
            Event::ToolOutput { call_id, text } => return self.calls.add_output(&call_id, &text),
            Event::ToolFinished { call_id, status, result, diff, .. } => {
                self.calls.finish(&call_id, status, &result, diff.as_deref())
            }
            Event::Subagent { agent, tool, summary, status, diff, .. } => {
                let (id, summary) = ("subagent", format!("{summary} (subagent {agent})"));
                let started = self.calls.start(id, &tool, &summary, Value::Null);
                self.send([started]);
                self.calls.finish(id, status, "", diff.as_deref())
            }
            Event::Plan { steps } => {
                Some(SessionUpdate::Plan(Plan::new(steps.into_iter().map(entry).collect())))
            }
            Event::Model(model) => {
                self.context_window = model.context_window;
                None
            }
            Event::Usage { request, context_tokens, .. } => {
                self.cost_usd = self.cost_usd.zip(request.cost_usd).map(|(sum, more)| sum + more);
                let cost = self.cost_usd.filter(|&sum| sum > 0.0).map(|sum| Cost::new(sum, "USD"));
                let usage = UsageUpdate::new(context_tokens, self.context_window).cost(cost);
                Some(SessionUpdate::UsageUpdate(usage))
            }
            // The protocol cannot take back what was streamed.
            Event::TextWasReasoning if self.in_message => return self.say("---"),
            Event::Retrying { reason, .. } => {
                return self.notice(Severity::Warning, &format!("Trying again: {reason}"));
            }
            Event::Compacted { tokens_before, tokens_after } => {
                let text = format!("Compacted from {tokens_before} to {tokens_after} tokens.");
                return self.notice(Severity::Info, &text);
            }
            Event::Notice { severity, text } => return self.notice(severity, &text),
            Event::VerdictStale { .. } => return self.notice(Severity::Warning, STALE_NOTICE),
            Event::Restored(restoration) => return self.say(&restored(&restoration)),
            Event::Diff { diff } => return self.say(&code_block("diff", &diff)),
            Event::CommandFailed { message } => return self.say(&plain(&message)),
            _ => None,
        };
        self.send(update);
    }

    pub fn replay(&mut self, messages: Vec<Message>) {
        for message in messages {
            match message {
                Message::User(user)
                    if matches!(user.origin, Origin::Prompt | Origin::Interjection) =>
                {
                    self.end_turn();
                    let images = user.images.into_iter().map(|image| {
                        ContentBlock::Image(ImageContent::new(image.data, image.media_type))
                    });
                    let text = match user.origin {
                        Origin::Interjection => as_typed(&user.text),
                        _ => user.text,
                    };
                    let blocks = std::iter::once(ContentBlock::from(text)).chain(images);
                    self.send(blocks.map(chunk).map(SessionUpdate::UserMessageChunk));
                }
                Message::User(_) => {}
                Message::Assistant(reply) => {
                    if !reply.reasoning.is_empty() {
                        self.show(Event::Reasoning { delta: reply.reasoning });
                    }
                    if !reply.text.is_empty() {
                        self.show(Event::Text { delta: reply.text });
                    }
                    reply.calls.into_iter().for_each(|call| self.show(started(call)));
                }
                Message::Tool(result) => {
                    let update =
                        self.calls.finish(&result.call_id, result.status, &result.text, None);
                    self.send(update);
                }
            }
        }
        self.end_turn();
    }
}

/// Steering messages, without the words that the engine puts around them for the model.
fn as_typed(stored: &str) -> String {
    let quotes = stored.split("<user_query>\n").skip(1);
    let typed = quotes.filter_map(|quoted| quoted.split("\n</user_query>").next());
    typed.collect::<Vec<_>>().join("\n\n")
}

/// A stored call has no summary, so the argument that says most stands in.
fn started(call: ToolCall) -> Event {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let telling = ["command", "pattern", "path", "url", "query"];
    let summary = telling.into_iter().find_map(|key| arguments[key].as_str());
    let summary = summary.unwrap_or_default().to_owned();
    Event::ToolStarted { call_id: call.id, tool: call.name, summary, arguments }
}

fn entry(step: PlanStep) -> PlanEntry {
    let status = match step.status {
        StepStatus::Pending => PlanEntryStatus::Pending,
        StepStatus::InProgress => PlanEntryStatus::InProgress,
        StepStatus::Completed => PlanEntryStatus::Completed,
    };
    PlanEntry::new(step.step, PlanEntryPriority::Medium, status)
}

fn restored(restoration: &Restoration) -> String {
    let changes = restoration.changes.iter().map(|change| match change.kind {
        ChangeKind::Created => format!("created {}", change.path),
        ChangeKind::Modified => format!("restored {}", change.path),
        ChangeKind::Deleted => format!("deleted {}", change.path),
    });
    let left = restoration.left_alone.iter();
    let left = left.map(|left| format!("left alone {} ({})", left.path, left.reason));
    let lines = changes.chain(left).chain(restoration.notes.iter().cloned());
    let list: String = lines.map(|line| format!("\n- {}", plain(&harmless_line(&line)))).collect();
    format!("Changed {}.\n{list}", count(restoration.changes.len(), "path"))
}
