//! The history and the store while nobody else can restore from them or prune them.

use super::disk::Disk;
use super::git::Position;
use super::history::{History, HistoryLock, Record};
use super::journal::Opening;
use super::kept::Kept;
use super::lease::Lease;
use super::ledger::{Ledger, Side};
use super::state::State;
use super::store::Store;
use super::{CheckpointError, Checkpoints, Result, at};
use crate::config::create_private_dir;
use crate::protocol::OnConflict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restore {
    /// Takes back the latest turn that changed something. With `Force` straight after an undo that
    /// left paths alone, it takes those instead.
    Undo,
    /// Reverses the latest undo, putting back whatever that replaced.
    Redo,
    /// Undoes the session's turns from this number on.
    Rewind(u32),
}

impl Restore {
    pub(super) fn goal(self) -> Side {
        if self == Self::Redo { Side::After } else { Side::Before }
    }

    pub(super) fn verb(self) -> &'static str {
        if self == Self::Redo { "redo" } else { "undo" }
    }
}

pub struct Desk<'a> {
    pub project: &'a Checkpoints,
    pub disk: Disk,
    pub kept: Kept,
    pub history: History,
    running: Vec<Opening>,
    pub lock: HistoryLock,
    pub lease: Lease,
}

impl<'a> Desk<'a> {
    pub fn open(project: &'a Checkpoints, request: Restore) -> Result<Self> {
        let folder = &project.folder;
        if matches!(request, Restore::Rewind(_)) {
            create_private_dir(folder).map_err(at(folder))?;
        } else if !folder.try_exists().map_err(at(folder))? {
            return Err(CheckpointError::NothingTo(request.verb()));
        }
        let (lease, lock, running) = Lease::open(project)?;
        let (disk, kept) = (Disk::open(project)?, Kept::in_store(folder, 0));
        Ok(Self { project, disk, kept, history: lock.load()?, running, lock, lease })
    }

    pub fn store(&self) -> &Store {
        &self.lease.store
    }

    /// The turns to restore, in order: exactly one, unless it is a rewind.
    pub fn choose(
        &self,
        request: Restore,
        on_conflict: OnConflict,
        session: Option<&str>,
    ) -> Result<Vec<Record>> {
        let is_due = |record: &&Record| {
            let is_retried = record.has_leftovers && on_conflict == OnConflict::Force;
            session.is_none_or(|id| id == record.session)
                && (record.side != request.goal() || is_retried)
        };
        let mut due = self.history.records.iter().rev().filter(is_due);
        let pruned = match session {
            Some(id) => self.history.pruned.get(id),
            None => self.history.pruned.values().next_back(),
        };
        if let Restore::Rewind(turn) = request {
            if let Some(&last) = pruned.filter(|&&last| last >= turn) {
                return Err(CheckpointError::Pruned(last));
            }
            let mut records: Vec<_> = due.filter(|record| record.turn >= turn).cloned().collect();
            records.sort_by_key(|record| std::cmp::Reverse(record.turn));
            return Ok(records);
        }
        let record = due.next();
        // Whoever types `undo` means the latest turn, even if that has not ended.
        let is_later =
            |opening: &&Opening| record.is_none_or(|record| opening.started > record.moved);
        match (self.running.iter().find(is_later), record, pruned) {
            (Some(opening), ..) if session.is_none() => {
                Err(CheckpointError::Running(opening.session.clone()))
            }
            (_, Some(record), _) => Ok(vec![record.clone()]),
            (_, None, Some(&last)) if request == Restore::Undo => {
                Err(CheckpointError::Pruned(last))
            }
            _ => Err(CheckpointError::NothingTo(request.verb())),
        }
    }

    /// The error that a restore of these turns meets without `Force`, if HEAD is not where it was.
    pub fn check_head(&self, records: &[Record]) -> Result<()> {
        let mut now = Position::of(&self.project.root);
        for Record { turn, head, other_head, side, .. } in records {
            let (turn, then) = (*turn, head.to_string());
            if other_head.is_none() || *side != Side::Between {
                if other_head.is_some() && head.branch() != now.branch() {
                    return Err(CheckpointError::OtherBranch { turn, then, now: now.to_string() });
                } else if head.commit() != now.commit() {
                    return Err(CheckpointError::HeadMoved { turn, then, now: now.to_string() });
                }
            }
            now = other_head.clone().unwrap_or(now);
        }
        Ok(())
    }

    /// Fails unless all that the restore needs of the store can be read.
    pub fn intact_ledger(&self, record: &Record, goal: Side) -> Result<Ledger> {
        let ledger = Ledger::load(self.store(), record.ledger)?;
        for item in ledger.items.values() {
            let targets = match goal {
                Side::Before => [item.before, item.found()],
                _ => [item.after, State::Absent],
            };
            let mut objects: Vec<_> = targets.into_iter().flat_map(State::required).collect();
            objects.dedup();
            objects.into_iter().try_for_each(|object| self.store().verify(object))?;
        }
        Ok(ledger)
    }

    pub fn save(&mut self, record: Record, ledger: &Ledger) -> Result<()> {
        self.history.put(Record { ledger: ledger.save(self.store())?, ..record });
        self.store().flush()?;
        self.lock.save(&mut self.history)
    }
}
