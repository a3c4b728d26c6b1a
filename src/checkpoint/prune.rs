//! Who is using a project's store, and keeping all the stores together within their size.
//!
//! Users share a lock on the folder, and pruning needs it alone, so that nothing is ever taken from
//! under a turn that is running.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::history::HistoryLock;
use super::journal::{JOURNAL_PREFIX, recover};
use super::ledger::Ledger;
use super::store::{Hash, Held, INDEX, PACK_PREFIX, Store, listed, open_file};
use super::tree::Folder;
use super::{Checkpoints, Result, at};
use crate::config::create_private_dir;

/// A pack is searched for waste each time it has doubled and grown by this much.
const GROWTH: u64 = 64 << 20;

pub struct Lease {
    pub store: Store,
    /// How large this project's pack may become.
    pub room: u64,
    _held: Held,
}

/// Keeps others from pruning the folder.
pub fn share(folder: &Path) -> Result<Held> {
    let held = Held(open_file(&folder.join("lock"))?);
    held.0.lock_shared().map(|()| held).map_err(at(folder))
}

fn try_alone(folder: &Path) -> Option<Held> {
    let file = open_file(&folder.join("lock")).ok()?;
    file.try_lock().ok().map(|()| Held(file))
}

impl Lease {
    /// Opens the store for a turn, after closing abandoned turns and pruning if that is due.
    pub fn take(project: &Checkpoints) -> Result<Self> {
        create_private_dir(&project.folder).map_err(at(&project.folder))?;
        let (lease, cap) = (Self::open(project)?, project.limits.store_bytes());
        let (size, weighed) = (lease.store.size(), lease.store.header().weighed);
        let is_full = size.saturating_add(cap / 4) > lease.room;
        if !is_full && size <= weighed.saturating_mul(2).saturating_add(GROWTH) {
            return Ok(lease);
        }
        drop(lease);
        // A store that cannot be pruned can still be used, up to its room.
        let _ = prune(project, if is_full { cap / 8 * 5 } else { cap });
        Self::open(project)
    }

    fn open(project: &Checkpoints) -> Result<Self> {
        let _held = share(&project.folder)?;
        let history = HistoryLock::take(&project.folder)?;
        let store = Store::open(&project.folder)?;
        recover(project, &history, &store)?;
        let taken: u64 = others(project).iter().map(|other| other.size).sum();
        Ok(Self { store, room: project.limits.store_bytes().saturating_sub(taken), _held })
    }
}

struct Other {
    folder: PathBuf,
    size: u64,
}

fn size_of(folder: &Path) -> u64 {
    let packs = listed(folder, PACK_PREFIX);
    packs.iter().filter_map(|(_, pack)| pack.metadata().ok()).map(|pack| pack.len()).sum()
}

fn others(project: &Checkpoints) -> Vec<Other> {
    let folders = project.folder.parent().map(|all| listed(all, "")).unwrap_or_default();
    let folders = folders.into_iter().filter(|(_, folder)| *folder != project.folder);
    folders.map(|(_, folder)| Other { size: size_of(&folder), folder }).collect()
}

/// Gives up what nothing needs, then the projects that were used longest ago, then this project's
/// oldest turns, until `target` bytes are left. Its newest turn and snapshot always stay.
fn prune(project: &Checkpoints, target: u64) -> Result<()> {
    let folder = &project.folder;
    let alone = try_alone(folder).filter(|_| listed(folder, JOURNAL_PREFIX).is_empty());
    if alone.is_none() {
        evict_others(project, target.saturating_sub(size_of(folder)));
        return Ok(());
    }
    let (lock, store) = (HistoryLock::take(folder)?, Store::open(folder)?);
    let mut history = lock.load()?;
    let mut snapshot = Vec::new();
    if let Ok(latest) = Folder::load(&store, store.header().latest) {
        latest.objects(&mut snapshot);
    }
    // The objects that each group adds to those before it, and the size so far: first the
    // snapshot, then each turn from the newest.
    let (mut seen, mut total) = (HashSet::new(), 0);
    let turns = history.records.iter().rev().map(|record| {
        let ledger = Ledger::load(&store, record.ledger).unwrap_or_default();
        ledger.objects().chain([record.ledger]).collect()
    });
    let weigh = |mut objects: Vec<Hash>| {
        objects.retain(|&hash| seen.insert(hash));
        total += objects.iter().filter_map(|&hash| store.size_of(hash)).sum::<u64>();
        (objects, total)
    };
    let mut groups: Vec<_> = [snapshot].into_iter().chain(turns).map(weigh).collect();

    let room = target.saturating_sub(evict_others(project, target.saturating_sub(total)));
    groups.truncate(groups.partition_point(|&(_, size)| size <= room).max(2));
    history.keep_newest(groups.len() - 1);
    lock.save(&mut history)?;
    let size = store.size();
    if groups.last().is_some_and(|&(_, needed)| needed > size / 8 * 7) {
        return store.update(|header| header.weighed = size);
    }
    store.compact(&groups.into_iter().flat_map(|(objects, _)| objects).collect())
}

/// Returns the size that the other projects have afterwards.
fn evict_others(project: &Checkpoints, allowed: u64) -> u64 {
    let mut others = others(project);
    others.sort_by_cached_key(|other| {
        let used = other.folder.join(INDEX).metadata().and_then(|index| index.modified());
        used.unwrap_or(SystemTime::UNIX_EPOCH)
    });
    let mut total = others.iter().map(|other| other.size).sum();
    for other in others.iter().filter(|other| other.size > 0) {
        if total > allowed
            && let Some(_alone) = try_alone(&other.folder)
            && evict(&other.folder).is_ok()
        {
            total -= other.size;
        }
    }
    total
}

/// The history stays, to say that its turns were pruned.
fn evict(folder: &Path) -> Result<()> {
    let lock = HistoryLock::take(folder)?;
    let mut history = lock.load()?;
    history.keep_newest(0);
    lock.save(&mut history)?;
    for (_, path) in [INDEX, PACK_PREFIX].into_iter().flat_map(|prefix| listed(folder, prefix)) {
        fs::remove_file(&path).map_err(at(&path))?;
    }
    Ok(())
}
