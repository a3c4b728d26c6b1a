//! What is at a ledger's paths now, and at the folders above them.

use std::collections::{BTreeMap, BTreeSet};

use super::Result;
use super::disk::{Disk, Look, read_whole, set_folder_mode};
use super::git::{self, Part};
use super::ledger::{Item, Ledger};
use super::path::RelPath;
use super::stamp::Stamp;
use super::state::State;
use super::store::{Hash, Store};

/// A larger file is hashed only if it has the size of one of the item's states.
const HASHED_UP_TO: u64 = 16 << 20;

pub struct Present<'a> {
    disk: &'a Disk,
    entries: BTreeMap<RelPath, (State, Look)>,
    /// The modes of the folders that had to be opened to look inside. They are put back at the end.
    pub unlocked: BTreeMap<RelPath, u32>,
}

impl<'a> Present<'a> {
    pub fn of(disk: &'a Disk, store: &Store, ledger: &Ledger) -> Result<Self> {
        let mut paths = BTreeSet::new();
        for path in ledger.items.keys() {
            let mut next = path.clone();
            while paths.insert(next.clone()) {
                next = next.split().0;
            }
        }
        let mut present = Self { disk, entries: BTreeMap::new(), unlocked: BTreeMap::new() };
        for path in paths {
            let look = disk.look(&path).unwrap_or(Look { stamp: Stamp::UNKNOWN, links: 0 });
            let state = match ledger.items.get(&path) {
                Some(item) => describe(disk, store, &path, item, look.stamp)?,
                None => look.stamp.state(None),
            };
            if let State::Folder { mode, .. } = state
                && mode & 0o500 != 0o500
                && set_folder_mode(disk, &path, mode | 0o700).is_ok()
            {
                present.unlocked.insert(path.clone(), mode);
            }
            present.entries.insert(path, (state, look));
        }
        Ok(present)
    }

    pub fn state(&self, path: &RelPath) -> State {
        self.entries.get(path).map_or(State::Absent, |(state, _)| *state)
    }

    pub fn look(&self, path: &RelPath) -> Look {
        self.entries.get(path).map(|(_, look)| *look).unwrap_or_default()
    }
}

impl Drop for Present<'_> {
    fn drop(&mut self) {
        for (path, &mode) in self.unlocked.iter().rev() {
            let _ = set_folder_mode(self.disk, path, mode);
        }
    }
}

/// With as much as is needed to compare it with the item's states.
fn describe(
    disk: &Disk,
    store: &Store,
    path: &RelPath,
    item: &Item,
    stamp: Stamp,
) -> Result<State> {
    let mut state = match item.traits.cache {
        Some(_) if !stamp.is_link() => stamp.state(None),
        _ => disk.state(path, stamp, store)?,
    };
    let State::File(file) = &mut state else { return Ok(state) };
    let may_match = |other: State| {
        let is_hashed = other.file().filter(|other| other.content.is_some());
        is_hashed.is_some_and(|other| other.size().is_none_or(|size| size == stamp.size))
    };
    let is_small = item.traits.cache.is_none() && stamp.size <= HASHED_UP_TO;
    if is_small || item.states().any(may_match) {
        file.content = disk.file(path).and_then(|file| Hash::of_file(&file)).ok();
    }
    if git::part(path) == Some(Part::Index) {
        let index = disk.file(path).and_then(|file| read_whole(file, git::INDEX_LIMIT));
        file.staged = index.ok().and_then(|index| git::staged(&index));
    }
    Ok(state)
}
