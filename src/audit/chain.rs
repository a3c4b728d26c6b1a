//! The order of records: one session's unbroken chain after another, all of one project.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::record::{NO_HASH, Record, Signed};
use super::{Defect, Fault, Place};

/// How far a session's chain goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SessionHead {
    pub session: String,
    pub count: u64,
    /// The hash of its last record.
    pub head: String,
}

#[derive(Default)]
pub struct Chain {
    pub project: String,
    pub sessions: Vec<SessionHead>,
    seen: HashSet<String>,
}

impl Chain {
    pub fn follow(&mut self, signed: &Signed, record: &Record) -> Result<(), Defect> {
        if self.sessions.is_empty() {
            self.project.clone_from(&record.project);
        } else if record.project != self.project {
            return Err(Defect::Foreign);
        }
        match self.sessions.last_mut().filter(|current| current.session == record.session) {
            Some(current) if (record.seq, &record.prev) == (current.count, &current.head) => {
                (current.count, current.head) = (current.count + 1, signed.hash());
            }
            Some(_) => return Err(Defect::Link),
            None if record.seq != 0 || record.prev != NO_HASH => return Err(Defect::Link),
            None if !self.seen.insert(record.session.clone()) => return Err(Defect::Link),
            None => {
                let session = record.session.clone();
                self.sessions.push(SessionHead { session, count: 1, head: signed.hash() });
            }
        }
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.sessions.iter().map(|session| session.count).sum()
    }

    pub fn head(&self) -> &str {
        self.sessions.last().map_or(NO_HASH, |session| &session.head)
    }

    /// The first record at which this chain and the sealed one part.
    pub fn departure_from(&self, sealed: &[SessionHead]) -> Option<Fault> {
        let same = self.sessions.iter().zip(sealed).take_while(|(ours, theirs)| ours == theirs);
        let (index, start) = same.fold((0, 0), |(index, sum), (s, _)| (index + 1, sum + s.count));
        let (offset, defect) = match (self.sessions.get(index), sealed.get(index)) {
            (None, None) => return None,
            (None, Some(_)) => (0, Defect::Missing),
            (Some(ours), Some(theirs)) if ours.session == theirs.session => {
                match ours.count.cmp(&theirs.count) {
                    std::cmp::Ordering::Less => (ours.count, Defect::Missing),
                    std::cmp::Ordering::Equal => (0, Defect::Foreign),
                    std::cmp::Ordering::Greater => (theirs.count, Defect::NotSealed),
                }
            }
            (Some(ours), _) if sealed.iter().any(|later| later.session == ours.session) => {
                (0, Defect::Missing)
            }
            (Some(_), _) => (0, Defect::Foreign),
        };
        Some(Fault { place: Place::Record(start + offset), defect })
    }
}
