//! Totals of the connections in a log.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{AuditError, Defect, PublicKey, Source};
use crate::protocol::{Cause, Connection, ConnectionOutcome};

#[derive(Clone, Debug, Serialize)]
pub struct Egress {
    pub sessions: Vec<String>,
    /// In the order of host, then cause.
    pub totals: Vec<HostTotal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HostTotal {
    pub host: String,
    pub cause: Cause,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Traffic {
    pub ports: BTreeSet<u16>,
    pub allowed: u64,
    pub refused: u64,
    pub failed: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

/// Fails unless every record verifies: a total of part of them would mislead.
pub fn egress(source: &Source, key: &PublicKey) -> Result<Egress, AuditError> {
    let mut totals = BTreeMap::<_, Traffic>::new();
    let verified = source.read(key, Some("connections"), |record| {
        if record.kind == "connection" {
            let connection: Connection =
                serde_json::from_str(record.data.get()).map_err(Defect::from)?;
            let host = connection.host.to_ascii_lowercase();
            totals.entry((host, connection.cause)).or_default().add(&connection);
        }
        Ok(())
    })?;
    let total = |((host, cause), traffic)| HostTotal { host, cause, traffic };
    Ok(Egress {
        sessions: verified.sessions.into_iter().map(|head| head.session).collect(),
        totals: totals.into_iter().map(total).collect(),
    })
}

impl Traffic {
    fn add(&mut self, connection: &Connection) {
        self.ports.insert(connection.port);
        match connection.outcome {
            ConnectionOutcome::Allowed => self.allowed += 1,
            ConnectionOutcome::Refused => self.refused += 1,
            ConnectionOutcome::Failed => self.failed += 1,
        }
        self.bytes_sent = self.bytes_sent.saturating_add(connection.bytes_sent);
        self.bytes_received = self.bytes_received.saturating_add(connection.bytes_received);
    }
}
