//! Counts one connection's bytes, and reports it on drop, so that no way of ending can skip that.

use std::sync::{Arc, Mutex, PoisonError};

use super::Observer;
use super::endpoint::Endpoint;
use crate::protocol::{Cause, Connection, ConnectionOutcome};

pub(super) struct Meter {
    tally: Tally,
    observer: Observer,
}

/// Adds to a meter without delaying its report.
#[derive(Clone)]
pub(super) struct Tally(Arc<Mutex<Connection>>);

impl Meter {
    /// The connection counts as refused until it is told otherwise.
    pub fn start(observer: &Observer, cause: Cause, to: &Endpoint) -> Self {
        let connection = Connection {
            host: to.host.to_string(),
            port: to.port,
            cause,
            outcome: ConnectionOutcome::Refused,
            bytes_sent: 0,
            bytes_received: 0,
        };
        Self { tally: Tally(Arc::new(Mutex::new(connection))), observer: observer.clone() }
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        (self.observer)(self.tally.update(|connection| connection.clone()));
    }
}

impl Tally {
    fn update<T>(&self, change: impl FnOnce(&mut Connection) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn set(&self, outcome: ConnectionOutcome) {
        self.update(|connection| connection.outcome = outcome);
    }

    pub fn sent(&self, bytes: usize) {
        self.update(|connection| {
            connection.outcome = ConnectionOutcome::Allowed;
            connection.bytes_sent += bytes as u64;
        });
    }

    pub fn received(&self, bytes: usize) {
        self.update(|connection| connection.bytes_received += bytes as u64);
    }

    /// The connection was never made, so whatever was counted ahead of it did not leave.
    pub fn failed(&self) {
        self.update(|connection| {
            connection.outcome = ConnectionOutcome::Failed;
            connection.bytes_sent = 0;
        });
    }
}
