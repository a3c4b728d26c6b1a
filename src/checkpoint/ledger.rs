//! What one turn changed: for each path two states, and which of them the project is in.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Result;
use super::compare::Delta;
use super::path::RelPath;
use super::store::{Hash, Store};
use crate::protocol::{ChangeKind, FileChange};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A snapshot looked, and found nothing. It never stands for a snapshot that is lacking.
    Absent,
    File {
        content: Hash,
        mode: u32,
    },
    Link {
        target: Hash,
    },
    Folder {
        mode: u32,
    },
    Unread {
        mark: u64,
    },
}

impl State {
    pub fn object(self) -> Option<Hash> {
        match self {
            Self::File { content: hash, .. } | Self::Link { target: hash } => Some(hash),
            _ => None,
        }
    }

    pub fn mark(self) -> Option<u64> {
        match self {
            Self::Unread { mark } => Some(mark),
            _ => None,
        }
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_unread(self) -> bool {
        matches!(self, Self::Unread { .. })
    }

    pub fn kind_of_change_to(self, next: Self) -> ChangeKind {
        match (self, next) {
            (Self::Absent, _) => ChangeKind::Created,
            (_, Self::Absent) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }
}

pub fn file_change(path: &RelPath, before: State, after: State) -> FileChange {
    FileChange {
        path: path.to_string(),
        kind: before.kind_of_change_to(after),
        before: before.object().map(String::from),
        after: after.object().map(String::from),
        restorable: !before.is_unread() && !after.is_unread(),
    }
}

pub fn uncovered_change(path: &RelPath, kind: ChangeKind) -> FileChange {
    FileChange { path: path.to_string(), kind, before: None, after: None, restorable: false }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Before,
    After,
    /// A restore began and has not ended.
    Between,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub before: State,
    pub after: State,
    pub side: Side,
    /// If the user edited the path between two of the turn's changes to it, `before` is their
    /// version, and this is what the turn found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<State>,
    /// It changed after the turn was cut off, so `after` may be the user's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// `after` is, or was made from, a file that the turn moved in from where no snapshot looks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moved_in: bool,
}

impl Item {
    pub fn new(before: State, after: State, side: Side) -> Self {
        Self { before, after, side, original: None, late: false, moved_in: false }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub items: BTreeMap<RelPath, Item>,
    pub uncovered: BTreeMap<RelPath, ChangeKind>,
    /// What whoever undoes the turn should know.
    pub notes: Vec<String>,
    /// The modes of read-only folders that a restore under way has to make writable.
    pub reopened: BTreeMap<RelPath, u32>,
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.uncovered.is_empty() && self.notes.is_empty()
    }

    pub fn note(&mut self, note: &str) {
        if !self.notes.iter().any(|known| known == note) {
            self.notes.push(note.to_owned());
        }
    }

    /// Adds a call's changes. Those made after `ended` are marked as late.
    pub fn absorb(&mut self, delta: Delta, ended: Option<i64>) {
        // A file that was moved in stays marked when a later call edits or renames it.
        let is_marked = |path: &RelPath| self.items.get(path).is_some_and(|item| item.moved_in);
        let marked = delta.changes.iter().filter(|change| is_marked(&change.path));
        let carried: HashSet<_> = marked.filter_map(|change| change.before.object()).collect();
        for change in delta.changes {
            let fresh = Item::new(change.before, change.before, Side::After);
            let item = self.items.entry(change.path.clone()).or_insert(fresh);
            // Calls that overlap both see the change.
            if item.after == change.after {
                continue;
            }
            if item.after != change.before {
                let found = item.original.unwrap_or(item.before);
                item.original = Some(found).filter(|&found| found != change.before);
                item.before = change.before;
            }
            item.after = change.after;
            let stays_marked = item.moved_in || change.moved_in;
            item.moved_in =
                change.after.object().is_some_and(|after| stays_marked || carried.contains(&after));
            item.late = change.time.zip(ended).is_some_and(|(time, ended)| time > ended);
            if item.before == item.after && item.original.is_none() {
                self.items.remove(&change.path);
            }
        }
        for (path, kind) in delta.uncovered {
            match self.uncovered.entry(path) {
                Vacant(entry) => drop(entry.insert(kind)),
                Occupied(mut entry) => match (*entry.get(), kind) {
                    (ChangeKind::Created, ChangeKind::Deleted) => drop(entry.remove()),
                    (ChangeKind::Created, _) => {}
                    (_, ChangeKind::Deleted) => drop(entry.insert(kind)),
                    _ => drop(entry.insert(ChangeKind::Modified)),
                },
            }
        }
    }

    /// The turn's net changes, sorted, each path once.
    pub fn list(&self) -> Vec<FileChange> {
        let mut listed = BTreeMap::new();
        for (path, item) in &self.items {
            let found = item.original.filter(|&found| found != item.after).unwrap_or(item.before);
            listed.insert(path, file_change(path, found, item.after));
        }
        listed.extend(
            self.uncovered.iter().map(|(path, &kind)| (path, uncovered_change(path, kind))),
        );
        listed.into_values().collect()
    }

    pub fn objects(&self) -> impl Iterator<Item = Hash> {
        let states = |item: &Item| [Some(item.before), Some(item.after), item.original];
        self.items.values().flat_map(states).flatten().filter_map(State::object)
    }

    pub fn save(&self, store: &Store) -> Result<Hash> {
        store.put(&serde_json::to_vec(self).expect("every key is a string"))
    }

    pub fn load(store: &Store, hash: Hash) -> Result<Self> {
        serde_json::from_slice(&store.get(hash)?).map_err(|_| store.missing())
    }
}
