//! The difference between two snapshots of the same reach.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::ledger::{State, file_change, uncovered_change};
use super::path::RelPath;
use super::tree::{Entry, Folder, Node};
use crate::protocol::{ChangeKind, FileChange};

#[derive(Default, Serialize, Deserialize)]
pub struct Delta {
    pub changes: Vec<Change>,
    /// Folders in which something changed that the snapshots do not hold.
    pub uncovered: Vec<(RelPath, ChangeKind)>,
    /// The marks of unread entries that have left their place.
    #[serde(skip)]
    departed: HashSet<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    pub before: State,
    pub after: State,
    /// When the entry took its new state, unless it was deleted.
    #[serde(skip)]
    pub time: Option<i64>,
    /// See `arrivals`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moved_in: bool,
}

impl Delta {
    pub fn between(old: &Folder, new: &Folder) -> Self {
        let mut delta = Self::default();
        delta.folders(&RelPath::default(), &old.entries, &new.entries, None);
        // What departed may have arrived under a name that is covered. Undo must not remove it from
        // there, as it could not put it back where it was.
        if !delta.departed.is_empty() && !delta.changes.is_empty() {
            delta = Self { departed: delta.departed, ..Self::default() };
            delta.folders(&RelPath::default(), &old.entries, &new.entries, None);
        }
        delta.changes.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        delta
    }

    pub fn list(&self) -> Vec<FileChange> {
        let covered = self.changes.iter().map(|c| file_change(&c.path, c.before, c.after));
        let uncovered = self.uncovered.iter().map(|(path, kind)| uncovered_change(path, *kind));
        covered.chain(uncovered).collect()
    }

    /// `ignored` is the outermost ignored folder on the way, which stands for all that is unread in it.
    fn folders(
        &mut self,
        path: &RelPath,
        mut old: &[Entry],
        mut new: &[Entry],
        ignored: Option<&(RelPath, ChangeKind)>,
    ) {
        loop {
            let (order, name) = match (old.first(), new.first()) {
                (None, None) => return,
                (Some(one), None) => (Ordering::Less, &one.name),
                (None, Some(other)) => (Ordering::Greater, &other.name),
                (Some(one), Some(other)) => {
                    (one.name.cmp(&other.name), (&one.name).min(&other.name))
                }
            };
            let one = if order.is_le() { old.split_off_first() } else { None };
            let other = if order.is_ge() { new.split_off_first() } else { None };
            if !one.zip(other).is_some_and(|(one, other)| is_same(one, other)) {
                self.entries(path.join(name), one, other, ignored);
            }
        }
    }

    fn entries(
        &mut self,
        path: RelPath,
        old: Option<&Entry>,
        new: Option<&Entry>,
        ignored: Option<&(RelPath, ChangeKind)>,
    ) {
        let is_partly_unread = |entry: &&Entry| {
            entry.is_unread()
                || entry.folder().is_some_and(|folder| folder.ignored && !entry.is_whole())
        };
        let mark = |entry: &Entry| entry.stamp.mark();
        let departed = old.filter(is_partly_unread).map(mark);
        self.departed.extend(departed.filter(|&departed| Some(departed) != new.map(mark)));
        let has_arrived =
            |entry: &&Entry| !self.departed.is_empty() && self.departed.contains(&mark(entry));
        let arrived =
            new.filter(has_arrived).map(|entry| Entry { node: Node::Unread, ..entry.clone() });
        let new = arrived.as_ref().or(new);

        let sides = [old, new];
        if let Some(top) = ignored
            && sides.iter().flatten().all(|entry| entry.is_unread())
        {
            return self.uncover(top);
        }
        let [before, after] = sides.map(|side| side.map_or(State::Absent, Entry::state));
        let own = (path, before.kind_of_change_to(after));
        let is_shut = |entry: &&Entry| entry.is_unread() && entry.stamp.is_folder();
        let is_covered = if sides.iter().flatten().any(is_shut) {
            self.uncover(ignored.unwrap_or(&own));
            before.is_folder() && after.is_folder()
        } else {
            let folders = sides.map(|side| side.and_then(Entry::folder));
            let is_top = ignored.is_none() && folders.iter().flatten().any(|folder| folder.ignored);
            let [old, new] = folders.map(|side| side.map_or(&[][..], |folder| &folder.entries));
            let (covered, uncovered) = (self.changes.len(), self.uncovered.len());
            self.folders(&own.0, old, new, if is_top { Some(&own) } else { ignored });
            // An ignored folder that came or went is not brought back as an empty shell.
            let is_shell =
                is_top && self.changes.len() == covered && self.uncovered.len() > uncovered;
            !is_shell || own.1 == ChangeKind::Modified
        };
        if is_covered && before != after {
            let time = new.map(|entry| entry.stamp.ctime);
            self.changes.push(Change { path: own.0, before, after, time, moved_in: false });
        }
    }

    fn uncover(&mut self, folder: &(RelPath, ChangeKind)) {
        if self.uncovered.last() != Some(folder) {
            self.uncovered.push(folder.clone());
        }
    }
}

fn is_same(one: &Entry, other: &Entry) -> bool {
    if one.is_unread() || other.is_unread() {
        one.stamp == other.stamp || one.stamp.mark() == other.stamp.mark()
    } else {
        one.node == other.node && one.state() == other.state()
    }
}
