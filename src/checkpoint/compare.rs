//! The difference between two snapshots.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::ledger::{Change, Delta, Traits};
use super::path::RelPath;
use super::state::State;
use super::tree::{Entry, Folder, Node};
use crate::protocol::ChangeKind;

#[derive(Default)]
struct Comparison {
    changes: Vec<Change>,
    uncovered: Vec<(RelPath, ChangeKind)>,
    /// The marks of unread entries that have left their place.
    departed: HashSet<u64>,
}

pub fn between(old: &Folder, new: &Folder) -> Delta {
    let mut found = Comparison::default();
    found.folders(&RelPath::default(), &old.entries, &new.entries, None);
    // What departed may have arrived under a name that is covered. Undo must not remove it from
    // there, as it could not put it back where it was.
    if !found.departed.is_empty() && !found.changes.is_empty() {
        found = Comparison { departed: found.departed, ..Comparison::default() };
        found.folders(&RelPath::default(), &old.entries, &new.entries, None);
    }
    found.changes.sort_unstable_by(|one, other| one.path.cmp(&other.path));
    Delta { changes: found.changes, uncovered: found.uncovered, is_exact: false }
}

impl Comparison {
    /// `skipped` is the outermost folder on the way that is passed over. It stands for all that is
    /// unread in it.
    fn folders(
        &mut self,
        path: &RelPath,
        mut old: &[Entry],
        mut new: &[Entry],
        skipped: Option<&(RelPath, ChangeKind)>,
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
                self.entries(path.join(name), one, other, skipped);
            }
        }
    }

    fn entries(
        &mut self,
        path: RelPath,
        old: Option<&Entry>,
        new: Option<&Entry>,
        skipped: Option<&(RelPath, ChangeKind)>,
    ) {
        let is_partly_unread = |entry: &&Entry| {
            entry.is_unread()
                || entry.folder().is_some_and(|folder| folder.is_passed_over && !entry.is_whole())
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
        if let Some(top) = skipped
            && sides.iter().flatten().all(|entry| entry.is_unread())
        {
            return self.uncover(top);
        }
        let [before, after] = sides.map(|side| side.map_or(State::Absent, Entry::state));
        let own = (path, before.kind_of_change_to(after));
        let is_shut = |entry: &&Entry| entry.is_unread() && entry.stamp.is_folder();
        let is_covered = if sides.iter().flatten().any(is_shut) {
            self.uncover(skipped.unwrap_or(&own));
            before.is_folder() && after.is_folder()
        } else {
            let folders = sides.map(|side| side.and_then(Entry::folder));
            let is_top =
                skipped.is_none() && folders.iter().flatten().any(|folder| folder.is_passed_over);
            let [old, new] = folders.map(|side| side.map_or(&[][..], |folder| &folder.entries));
            let (covered, uncovered) = (self.changes.len(), self.uncovered.len());
            self.folders(&own.0, old, new, if is_top { Some(&own) } else { skipped });
            // A cache that came or went is not brought back as an empty shell.
            let is_shell =
                is_top && self.changes.len() == covered && self.uncovered.len() > uncovered;
            !is_shell || own.1 == ChangeKind::Modified
        };
        if is_covered && before != after {
            self.changes.push(Change { path: own.0, before, after, traits: Traits::default() });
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
