//! Finds the bytes of a ledger's state: in the store, among the kept files, or still in the project.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::Result;
use super::disk::{Disk, read_whole};
use super::kept::{Kept, KeptId};
use super::ledger::Ledger;
use super::path::RelPath;
use super::state::{File, State};
use super::store::{Hash, Store};

pub struct Contents<'a> {
    store: &'a Store,
    kept: &'a Kept,
    disk: &'a Disk,
    ledger: &'a Ledger,
    /// Where the turn has left each content.
    homes: OnceCell<HashMap<KeptId, &'a RelPath>>,
}

impl<'a> Contents<'a> {
    pub fn new(store: &'a Store, kept: &'a Kept, disk: &'a Disk, ledger: &'a Ledger) -> Self {
        Self { store, kept, disk, ledger, homes: OnceCell::new() }
    }

    /// A file's bytes or a link's target. `None` if they are nowhere any more, or more than `limit`.
    pub fn read(&self, path: &RelPath, state: State, limit: u64) -> Result<Option<Vec<u8>>> {
        if state.size() > limit {
            return Ok(None);
        }
        if let Some(hash) =
            state.hash().filter(|&hash| state.kept().is_none() || self.store.has(hash))
        {
            return self.store.get(hash).map(Some);
        }
        let State::File(file @ File { kept: Some(id), .. }) = state else { return Ok(None) };
        if let Ok(kept) = self.kept.open(id) {
            return Ok(read_whole(kept, limit).ok());
        }
        let homes = || {
            let items = self.ledger.items.iter();
            items.filter_map(|(path, item)| Some((item.after.kept()?, path))).collect()
        };
        let elsewhere = || self.in_project(self.homes.get_or_init(homes).get(&id)?, &file, limit);
        Ok(self.in_project(path, &file, limit).or_else(elsewhere))
    }

    fn in_project(&self, path: &RelPath, file: &File, limit: u64) -> Option<Vec<u8>> {
        let stamp =
            self.disk.look(path).ok().filter(|now| Some(now.stamp.size) == file.size())?.stamp;
        let bytes = read_whole(self.disk.file(path).ok()?, limit).ok()?;
        let now = stamp.state(file.content.map(|_| Hash::of(&bytes)));
        now.file()?.has_content_of(file).then_some(bytes)
    }
}
