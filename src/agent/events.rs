//! The queue of events to the front end. The engine never waits for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::mpsc;

use crate::protocol::{Event, Severity};

/// Live output is the only kind of event without a bound, so it is dropped past this backlog.
const MAX_BACKLOG_FOR_OUTPUT: usize = 64;

pub fn channel() -> (EventSink, EventReader) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let backlog = Arc::new(AtomicUsize::new(0));
    (EventSink { sender, backlog: backlog.clone() }, EventReader { receiver, backlog })
}

#[derive(Clone)]
pub struct EventSink {
    sender: mpsc::UnboundedSender<Event>,
    backlog: Arc<AtomicUsize>,
}

impl EventSink {
    pub fn emit(&self, event: Event) {
        if matches!(event, Event::ToolOutput { .. })
            && self.backlog.load(Ordering::Relaxed) > MAX_BACKLOG_FOR_OUTPUT
        {
            return;
        }
        self.backlog.fetch_add(1, Ordering::Relaxed);
        // A front end that has gone away is no fault of the engine's.
        let _ = self.sender.send(event);
    }

    pub fn inform(&self, text: impl Into<String>) {
        self.emit(Event::Notice { severity: Severity::Info, text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(Event::Notice { severity: Severity::Warning, text: text.into() });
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
