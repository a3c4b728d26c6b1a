//! The two ways out of the engine: events to the front end, and entries to the signed log.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::events::EventSink;
use super::{EngineError, Held};
use crate::audit::{Entry, Log};
use crate::config::DataDir;
use crate::policy::Redactor;
use crate::protocol::{Cause, Connection, ConnectionOutcome, Event};

pub struct Recorder {
    pub events: EventSink,
    data: DataDir,
    project: PathBuf,
    session: String,
    /// Opened by the first entry, so that a session in which nothing happened leaves no log.
    log: Mutex<Option<Arc<Log>>>,
    redactor: Mutex<Redactor>,
}

impl Recorder {
    pub fn new(
        events: EventSink,
        data: DataDir,
        project: PathBuf,
        session: String,
        redactor: Redactor,
    ) -> Self {
        Self {
            events,
            data,
            project,
            session,
            log: Mutex::default(),
            redactor: Mutex::new(redactor),
        }
    }

    /// On an error, whatever the entry announces must not happen.
    pub fn record(&self, entry: Entry) -> Result<(), EngineError> {
        Ok(self.log()?.append(entry)?)
    }

    pub fn log(&self) -> Result<Arc<Log>, EngineError> {
        Ok(match &mut *self.log.held() {
            Some(log) => log.clone(),
            empty => {
                let log = Log::open(&self.data, &self.project, &self.session)?;
                if let Some(warning) = log.key_warning() {
                    self.events.warn(warning);
                }
                empty.insert(Arc::new(log)).clone()
            }
        })
    }

    /// A connection is known only once it is over, so there is nothing left to refuse.
    pub fn connection(&self, connection: Connection) {
        if let Err(error) = self.record(Entry::Connection(connection.clone())) {
            self.events.warn(format!(
                "a connection to {} is missing from the log: {error}",
                connection.host
            ));
        }
        self.events.emit(Event::Connection(connection));
    }

    /// Of a tool's connection that the gate did not let come about.
    pub fn refused(&self, host: &str, port: u16) {
        let (cause, outcome) = (Cause::Tool, ConnectionOutcome::Refused);
        let host = self.redact(host);
        self.connection(Connection {
            host,
            port,
            cause,
            outcome,
            bytes_sent: 0,
            bytes_received: 0,
        });
    }

    pub fn redactor(&self) -> Redactor {
        self.redactor.held().clone()
    }

    pub fn set_redactor(&self, redactor: Redactor) {
        *self.redactor.held() = redactor;
    }

    /// The text without any key that we know.
    pub fn redact(&self, text: &str) -> String {
        self.redactor().redact(text).into_owned()
    }

    /// The same for every string in a value of any shape.
    pub fn redact_all<T: serde::Serialize + serde::de::DeserializeOwned>(&self, whole: T) -> T {
        fn walk(value: &mut Value, redactor: &Redactor) -> bool {
            match value {
                Value::String(text) => match redactor.redact(text) {
                    std::borrow::Cow::Owned(clean) => std::mem::replace(text, clean) != *text,
                    std::borrow::Cow::Borrowed(_) => false,
                },
                Value::Array(items) => {
                    items.iter_mut().fold(false, |found, item| walk(item, redactor) | found)
                }
                Value::Object(map) => {
                    let in_names = map.keys().any(|name| redactor.redact(name) != *name);
                    if in_names {
                        *map = std::mem::take(map)
                            .into_iter()
                            .map(|(name, item)| (redactor.redact(&name).into_owned(), item))
                            .collect();
                    }
                    map.values_mut().fold(in_names, |found, item| walk(item, redactor) | found)
                }
                _ => false,
            }
        }
        let Ok(mut value) = serde_json::to_value(&whole) else { return whole };
        if walk(&mut value, &self.redactor()) {
            serde_json::from_value(value).unwrap_or(whole)
        } else {
            whole
        }
    }
}
