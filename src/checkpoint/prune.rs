//! Keeps the stores of all projects together within their size.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::history::{History, HistoryLock};
use super::kept::Kept;
use super::ledger::{Ledger, Side};
use super::store::{Hash, Held, Store, listed, open_file, size_in};
use super::tree::Folder;
use super::{Checkpoints, Result, at, journal};
use crate::protocol::ChangeKind;

const LOCK: &str = "lock";
/// A pack is searched for waste each time it has doubled and grown by this much.
const GROWTH: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Snapshot {
    Stays,
    Goes,
}

/// What can be given up, in the order in which it is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    /// A project's last snapshot, which its next scan makes again.
    Snapshot,
    /// What a turn has kept of caches. Turns go by their time, then their id.
    Caches(i64, String),
    Turn(i64, String),
}

/// After a turn, with no lease held if that can be helped. `own` is for this project's snapshot.
pub fn prune(project: &Checkpoints, own: Snapshot) -> Result<()> {
    let (cap, folder) = (project.limits.store_bytes(), &project.folder);
    let all = folder.parent().map(|all| listed(all, "")).unwrap_or_default();
    let all: Vec<PathBuf> =
        all.into_iter().map(|(_, path)| path).filter(|it| it.is_dir()).collect();
    let kept = |folder: &Path| {
        History::read(folder).map_or(0, |it| it.records.iter().map(|it| it.kept).sum())
    };
    if all.iter().map(|folder| size_in(folder) + kept(folder)).sum::<u64>() <= cap {
        let is_wasteful = size_in(folder) > GROWTH
            && size_in(folder) > Store::weighed(folder).saturating_mul(2).saturating_add(GROWTH);
        return if is_wasteful { compact(folder, Snapshot::Stays) } else { Ok(()) };
    }
    let (mut pieces, mut total) = (Vec::new(), 0);
    for other in &all {
        let snapshot = if other == folder { own } else { Snapshot::Goes };
        // A store that cannot be read is left as it is.
        let (found, fixed) = weigh(other, snapshot).unwrap_or_default();
        total += fixed + found.iter().map(|(_, size)| size).sum::<u64>();
        pieces.extend(found.into_iter().map(|(piece, size)| (piece, size, other)));
    }
    pieces.sort();
    let mut spare: u64 = pieces.iter().map(|(_, size, _)| size).sum();
    let mut doomed: BTreeMap<_, Vec<_>> = all.iter().map(|folder| (folder, Vec::new())).collect();
    for (piece, size, folder) in pieces {
        // One huge turn that has to stay does not cost all the others.
        if total <= cap / 4 * 3 || (matches!(piece, Piece::Turn(..)) && spare <= cap / 8) {
            break;
        }
        (total, spare) = (total - size, spare - size);
        doomed.entry(folder).or_default().push(piece);
    }
    for (folder, pieces) in doomed {
        let snapshot =
            if pieces.contains(&Piece::Snapshot) { Snapshot::Goes } else { Snapshot::Stays };
        let has_grown = size_in(folder) != Store::weighed(folder);
        if !pieces.is_empty() || has_grown {
            let _ = give_up(folder, &pieces).and_then(|()| compact(folder, snapshot));
        }
    }
    Ok(())
}

/// The pieces of a store with the room that each would free, and the room that the rest takes.
fn weigh(folder: &Path, snapshot: Snapshot) -> Result<(Vec<(Piece, u64)>, u64)> {
    let (_shared, lock) = (share(folder)?, HistoryLock::take(folder)?);
    let (history, store) = (lock.load()?, Store::open(folder)?);
    let mut seen = HashSet::new();
    let mut size_of = |objects: Vec<Hash>| -> u64 {
        objects.into_iter().filter(|&it| seen.insert(it)).filter_map(|it| store.size_of(it)).sum()
    };
    let (mut pieces, mut fixed) = (Vec::new(), 0);
    if snapshot == Snapshot::Stays {
        fixed += size_of(snapshot_objects(&store));
    }
    let done = history.records.iter().rposition(|record| record.side != Side::Before);
    let forced = history.records.iter().rposition(|record| record.has_users_work);
    for (position, record) in history.records.iter().enumerate().rev() {
        let mut ledger = Ledger::load(&store, record.ledger).unwrap_or_default();
        let size = size_of(ledger.objects().chain([record.ledger]).collect()) + record.kept;
        let whole: u64 = ledger.kept().values().sum();
        drop_caches(&mut ledger);
        let caches = (whole - ledger.kept().values().sum::<u64>()).min(record.kept);
        let id = || record.id.clone();
        pieces.extend((caches > 0).then(|| (Piece::Caches(record.moved, id()), caches)));
        if [done, forced].contains(&Some(position)) || position + 1 == history.records.len() {
            fixed += size - caches;
        } else {
            pieces.push((Piece::Turn(record.moved, id()), size - caches));
        }
    }
    if let size @ 1.. = size_of(snapshot_objects(&store)) {
        pieces.push((Piece::Snapshot, size));
    }
    Ok((pieces, fixed))
}

/// Takes out each cache of which files are kept, whole: half a cache would mislead its tool.
fn drop_caches(ledger: &mut Ledger) {
    let kept = ledger.kept();
    let is_kept =
        |state: super::state::State| state.kept().is_some_and(|id| kept.contains_key(&id));
    let holding = ledger.items.iter().filter(|(_, item)| item.states().any(is_kept));
    let caches: BTreeSet<_> = holding.filter_map(|(path, item)| item.cache(path)).collect();
    ledger
        .items
        .retain(|path, item| !item.cache(path).is_some_and(|cache| caches.contains(&cache)));
    ledger.uncovered.extend(caches.into_iter().map(|cache| (cache, ChangeKind::Modified)));
}

fn give_up(folder: &Path, pieces: &[Piece]) -> Result<()> {
    let (_shared, lock) = (share(folder)?, HistoryLock::take(folder)?);
    let (mut history, store, mut kept) =
        (lock.load()?, Store::open(folder)?, Kept::in_store(folder, 0));
    for piece in pieces {
        match piece {
            Piece::Snapshot => {}
            Piece::Turn(_, id) => history.give_up(id),
            Piece::Caches(_, id) => {
                let Some(record) = history.records.iter_mut().find(|it| it.id == *id) else {
                    continue;
                };
                let mut ledger = Ledger::load(&store, record.ledger)?;
                drop_caches(&mut ledger);
                record.kept = kept.sweep(&record.batches, &ledger.kept());
                record.ledger = ledger.save(&store)?;
            }
        }
    }
    store.flush()?;
    lock.save(&mut history)?;
    kept.retain(history.batches().chain(journal::batches_in(folder)));
    Ok(())
}

/// Rewrites a pack without what nothing needs, unless the store is in use.
pub fn compact(folder: &Path, snapshot: Snapshot) -> Result<()> {
    let alone = Held(open_file(&folder.join(LOCK))?);
    if alone.0.try_lock().is_err() || journal::batches_in(folder).next().is_some() {
        return Ok(());
    }
    let (lock, store) = (HistoryLock::take(folder)?, Store::open(folder)?);
    let mut needed = HashSet::new();
    for record in lock.load()?.records {
        let ledger = Ledger::load(&store, record.ledger).unwrap_or_default();
        needed.extend(ledger.objects().chain([record.ledger]));
    }
    if snapshot == Snapshot::Stays {
        needed.extend(snapshot_objects(&store));
    }
    store.compact(&needed)
}

fn snapshot_objects(store: &Store) -> Vec<Hash> {
    let mut objects = Vec::new();
    if let Ok(latest) = Folder::load(store, store.header().latest) {
        latest.objects(&mut objects);
    }
    objects
}

/// Keeps others from rewriting the folder's pack.
pub fn share(folder: &Path) -> Result<Held> {
    let held = Held(open_file(&folder.join(LOCK))?);
    held.0.lock_shared().map(|()| held).map_err(at(folder))
}
