//! The queue of events to the front end. The engine never waits for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::mpsc;

use crate::policy::Redactor;
use crate::protocol::{ApprovalRequest, Event, Severity};

/// Live output is the only kind of event without a bound, so it is dropped past this backlog.
const MAX_BACKLOG_FOR_OUTPUT: usize = 64;

pub fn channel() -> (EventSink, EventReader) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let backlog = Arc::new(AtomicUsize::new(0));
    (
        EventSink { sender, backlog: backlog.clone(), redactor: Redactor::default() },
        EventReader { receiver, backlog },
    )
}

#[derive(Clone)]
pub struct EventSink {
    sender: mpsc::UnboundedSender<Event>,
    backlog: Arc<AtomicUsize>,
    redactor: Redactor,
}

impl EventSink {
    pub fn filtered_by(self, redactor: Redactor) -> Self {
        Self { redactor, ..self }
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    fn filter(&self, event: Event) -> Event {
        match event {
            // Pieces have passed a `StreamRedactor`, and the rest holds nobody's text.
            Event::Text { .. }
            | Event::Reasoning { .. }
            | Event::ToolOutput { .. }
            | Event::Step { .. }
            | Event::Usage { .. }
            | Event::FilesChanged { .. } => event,
            Event::ApprovalWanted(request) => {
                let summary = self.redactor.redact_known(&request.summary).into_owned();
                let cleaned = self.redactor.cleaned(request);
                cleaned.map_or_else(withheld, |it| {
                    Event::ApprovalWanted(ApprovalRequest { summary, ..it })
                })
            }
            event => self.redactor.cleaned(event).unwrap_or_else(withheld),
        }
    }

    pub fn emit(&self, event: Event) {
        if matches!(event, Event::ToolOutput { .. })
            && self.backlog.load(Ordering::Relaxed) > MAX_BACKLOG_FOR_OUTPUT
        {
            return;
        }
        self.backlog.fetch_add(1, Ordering::Relaxed);
        // A front end that has gone away is no fault of the engine's.
        let _ = self.sender.send(self.filter(event));
    }

    pub fn inform(&self, text: impl Into<String>) {
        self.emit(Event::Notice { severity: Severity::Info, text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(Event::Notice { severity: Severity::Warning, text: text.into() });
    }
}

fn withheld() -> Event {
    Event::CommandFailed {
        message: "an event was withheld, as a secret could not be taken out of it".into(),
    }
}

pub struct EventReader {
    receiver: mpsc::UnboundedReceiver<Event>,
    backlog: Arc<AtomicUsize>,
}

impl EventReader {
    /// What is queued can still be read.
    pub fn close(&mut self) {
        self.receiver.close();
    }

    pub async fn next(&mut self) -> Option<Event> {
        let event = self.receiver.recv().await?;
        self.backlog.fetch_sub(1, Ordering::Relaxed);
        Some(event)
    }
}
