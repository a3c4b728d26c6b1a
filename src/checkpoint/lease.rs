//! The use of a project's store. Users share a lock on its folder, and rewriting the pack needs that
//! alone, so that nothing is ever taken from under a turn that is running.

use std::sync::Arc;

use super::history::HistoryLock;
use super::journal::Opening;
use super::prune::{Snapshot, compact, share};
use super::recover::recover;
use super::store::{Held, Store};
use super::{Checkpoints, FORMAT, Result, at, space};
use crate::config::create_private_dir;

pub struct Lease {
    pub store: Arc<Store>,
    _held: Held,
}

impl Lease {
    /// Opens the store for a turn.
    pub fn take(project: &Checkpoints) -> Result<Self> {
        create_private_dir(&project.folder).map_err(at(&project.folder))?;
        let (lease, ..) = Self::open(project)?;
        if lease.store.header().version == FORMAT {
            return Ok(lease);
        }
        drop(lease);
        // The first format's snapshot has copies of secret files that no turn changed.
        let _ = compact(&project.folder, Snapshot::Goes);
        Self::open(project).map(|(lease, ..)| lease)
    }

    /// Closes abandoned turns first, and also gives the openings of those that are running.
    pub fn open(project: &Checkpoints) -> Result<(Self, HistoryLock, Vec<Opening>)> {
        space::release_if_full(&project.folder);
        let (_held, lock) = (share(&project.folder)?, HistoryLock::take(&project.folder)?);
        let store = Arc::new(Store::open(&project.folder)?);
        let running = recover(project, &lock, &store)?;
        Ok((Self { store, _held }, lock, running))
    }
}
