//! What one turn changed: for each path two states, and which of them the project is in.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::kept::KeptId;
use super::path::RelPath;
use super::state::{File, State};
use super::store::{Hash, Store};
use super::{Result, git};
use crate::protocol::{ChangeKind, FileChange};

/// How many names of a path lead to the cache that holds it, if one does.
pub type CacheDepth = Option<u16>;

/// What happened between two looks.
#[derive(Default, Serialize, Deserialize)]
pub struct Delta {
    pub changes: Vec<Change>,
    /// Folders in which something changed that was not kept.
    pub uncovered: Vec<(RelPath, ChangeKind)>,
    /// It holds no change that another delta holds too, as that of a scan may.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_exact: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    pub before: State,
    pub after: State,
    #[serde(flatten)]
    pub traits: Traits,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Traits {
    /// `after` may be someone else's work: they wrote during the turn, or after it was cut off.
    #[serde(default, rename = "late", skip_serializing_if = "Not::not")]
    pub is_mixed: bool,
    /// A job still had the file open, so it may have written more.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_open: bool,
    /// `after` is, or was made from, a file that the turn moved in from where no snapshot looks.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub moved_in: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: CacheDepth,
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
    pub original: Option<Box<State>>,
    #[serde(flatten)]
    pub traits: Traits,
}

impl Item {
    pub fn new(before: State, after: State, side: Side) -> Self {
        Self { before, after, side, original: None, traits: Traits::default() }
    }

    pub fn found(&self) -> State {
        self.original.as_deref().copied().unwrap_or(self.before)
    }

    /// The state that a restore towards `goal` brings about, and the one that it expects to find.
    pub fn towards(&self, goal: Side) -> (State, State) {
        if goal == Side::Before { (self.before, self.after) } else { (self.after, self.before) }
    }

    /// Sets what `towards` gives.
    pub fn aim(&mut self, goal: Side, to: State, from: State) {
        (self.before, self.after) = if goal == Side::Before { (to, from) } else { (from, to) };
    }

    pub fn states(&self) -> impl Iterator<Item = State> + use<> {
        [self.before, self.after].into_iter().chain(self.original.as_deref().copied())
    }

    /// The folder of the cache that holds this item's path.
    pub fn cache(&self, path: &RelPath) -> Option<RelPath> {
        self.traits.cache.map(|depth| path.first(depth.into()))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub items: BTreeMap<RelPath, Item>,
    pub uncovered: BTreeMap<RelPath, ChangeKind>,
    /// What whoever undoes the turn should know.
    pub notes: Vec<String>,
    /// The modes of closed folders that a restore under way has to open.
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

    pub fn absorb(&mut self, delta: Delta) {
        // A file that was moved in stays marked when a later call edits or renames it.
        let is_marked = |path| self.items.get(path).is_some_and(|item| item.traits.moved_in);
        let marked = delta.changes.iter().filter(|change| is_marked(&change.path));
        let carried: HashSet<_> = marked.filter_map(|change| change.before.hash()).collect();
        for Change { path, before, after, mut traits } in delta.changes {
            let fresh = Item {
                traits: Traits { cache: traits.cache, ..Traits::default() },
                ..Item::new(before, before, Side::After)
            };
            let mut entry = match self.items.entry(path) {
                Occupied(entry) if !delta.is_exact && entry.get().after == after => continue,
                Occupied(entry) => entry,
                Vacant(entry) => entry.insert_entry(fresh),
            };
            let item = entry.get_mut();
            if item.traits.is_mixed || (item.after != before && !item.traits.is_open) {
                item.original = Some(item.found()).filter(|&found| found != before).map(Box::new);
                item.before = before;
            }
            let stays_marked = item.traits.moved_in || traits.moved_in;
            traits.moved_in = after.hash().is_some_and(|it| stays_marked || carried.contains(&it));
            traits.cache = traits.cache.and(item.traits.cache);
            (item.after, item.traits) = (after, traits);
            if item.before == item.after && item.original.is_none() {
                entry.remove();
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

    /// Adds what happened afterwards, as far as the project still has it.
    pub fn append(&mut self, later: Self) {
        // Content that was still in the project has been kept since, under another id.
        let renamed = later.items.iter().filter_map(|(path, item)| {
            let after =
                self.items.get(path).map(|item| item.after).filter(|&it| it == item.found())?;
            after.kept().zip(item.found().kept())
        });
        let renamed: HashMap<_, _> = renamed.collect();
        for item in self.items.values_mut() {
            if let State::File(File { kept: Some(id), .. }) = &mut item.before {
                *id = *renamed.get(id).unwrap_or(id);
            }
        }
        let mut changes = Vec::new();
        for (path, item) in later.items.into_iter().filter(|(_, item)| item.side != Side::Before) {
            if let Some(original) = &item.original {
                let traits = Traits { is_mixed: true, ..item.traits };
                changes.push(Change {
                    path: path.clone(),
                    before: **original,
                    after: item.before,
                    traits,
                });
            }
            changes.push(Change {
                path,
                before: item.before,
                after: item.after,
                traits: item.traits,
            });
        }
        let uncovered = later.uncovered.into_iter().collect();
        self.absorb(Delta { changes, uncovered, is_exact: true });
        later.notes.iter().for_each(|note| self.note(note));
    }

    /// The turn's net changes.
    pub fn list(&self) -> Vec<FileChange> {
        let changes = self.items.iter().map(|(path, item)| {
            let found = Some(item.found()).filter(|&found| found != item.after);
            (path, found.unwrap_or(item.before), item.after, item.traits.cache)
        });
        list(changes, self.uncovered.iter())
    }

    pub fn objects(&self) -> impl Iterator<Item = Hash> {
        self.items.values().flat_map(Item::states).flat_map(State::objects)
    }

    /// The size of each file that it may need kept. What the project holds needs no keeping, unless
    /// another path has lost the same content.
    pub fn kept(&self) -> HashMap<KeptId, u64> {
        let away = self.items.values().flat_map(|item| {
            let before = Some(item.before).filter(|_| item.side != Side::Before);
            let after = Some(item.after).filter(|_| item.side != Side::After);
            before.into_iter().chain(after).chain(item.original.as_deref().copied())
        });
        away.filter_map(|state| Some((state.kept()?, state.size()))).collect()
    }

    pub fn save(&self, store: &Store) -> Result<Hash> {
        store.put(&serde_json::to_vec(self).expect("every key is a string"))
    }

    pub fn load(store: &Store, hash: Hash) -> Result<Self> {
        serde_json::from_slice(&store.get(hash)?).map_err(|_| store.missing())
    }
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.uncovered.is_empty()
    }

    pub fn list(&self) -> Vec<FileChange> {
        let changes =
            self.changes.iter().map(|it| (&it.path, it.before, it.after, it.traits.cache));
        list(changes, self.uncovered.iter().map(|(path, kind)| (path, kind)))
    }
}

/// For people and logs: sorted, each path once, a cache as one change, and nothing inside git's folders.
pub fn list<'a>(
    changes: impl Iterator<Item = (&'a RelPath, State, State, CacheDepth)>,
    uncovered: impl Iterator<Item = (&'a RelPath, &'a ChangeKind)>,
) -> Vec<FileChange> {
    let mut listed: BTreeMap<RelPath, FileChange> = BTreeMap::new();
    let whole = |path: &RelPath, kind, restorable| FileChange {
        path: path.to_string(),
        kind,
        before: None,
        after: None,
        restorable,
    };
    for (path, before, after, cache) in changes.filter(|(path, ..)| git::part(path).is_none()) {
        let restorable = !before.is_unread() && !after.is_unread();
        match cache.map(|depth| path.first(depth.into())).filter(|cache| cache != path) {
            Some(cache) => {
                let modified = |cache: &RelPath| whole(cache, ChangeKind::Modified, true);
                listed.entry(cache).or_insert_with_key(modified).restorable &= restorable;
            }
            None => {
                let change = whole(path, before.kind_of_change_to(after), restorable);
                let [before, after] = [before, after].map(|state| state.hash().map(String::from));
                listed.insert(path.clone(), FileChange { before, after, ..change });
            }
        }
    }
    listed.extend(uncovered.map(|(path, &kind)| (path.clone(), whole(path, kind, false))));
    listed.into_values().collect()
}
