//! Tells the files that a command made from those that it moved in from where no snapshot looks,
//! such as deep inside a cache. Undo could not put those back where they were.

use std::collections::{HashMap, HashSet};

use cap_std::fs::Dir;

use super::ledger::{Change, Delta};
use super::path::native;
use super::stamp::{Stamp, is_surely_before, nanos};
use super::tree::{Folder, Node};

/// Marks each file that is older than the turn, which began at `started`, and is not one that the
/// snapshot `old` holds under any name.
pub fn mark_moved_in(delta: &mut Delta, old: &Folder, root: &Dir, started: i64) {
    // Not every file system keeps an inode's number through a rename.
    let replaced: HashSet<_> =
        delta.changes.iter().filter_map(|change| change.before.hash()).collect();
    let mut strangers: HashMap<u64, Vec<&mut Change>> = HashMap::new();
    for change in &mut delta.changes {
        if change.after.hash().is_some_and(|content| !replaced.contains(&content))
            && let Some(inode) = older_inode(change, old, root, started)
        {
            strangers.entry(inode).or_default().push(change);
        }
    }
    forget_kept(old, &mut strangers);
    for change in strangers.into_values().flatten() {
        change.traits.moved_in = true;
    }
}

/// The inode at a changed path, if it is new to that path and older than the turn.
fn older_inode(change: &Change, old: &Folder, root: &Dir, started: i64) -> Option<u64> {
    let metadata = root.symlink_metadata(native(change.path.bytes())).ok()?;
    let inode = Stamp::of(&metadata).inode;
    // `cp -p` and `tar` set a new file's modification time back, but not its birth time.
    let born = metadata.created().or_else(|_| metadata.modified()).ok()?;
    let earlier = old.find(&change.path).ok().flatten();
    let is_new_here = earlier.is_none_or(|entry| entry.stamp.inode != inode);
    (is_new_here && is_surely_before(nanos(born.into_std()), started)).then_some(inode)
}

fn forget_kept(folder: &Folder, strangers: &mut HashMap<u64, Vec<&mut Change>>) {
    for entry in &folder.entries {
        match &entry.node {
            _ if strangers.is_empty() => return,
            Node::Kept(_) => _ = strangers.remove(&entry.stamp.inode),
            Node::Folder(inner) => forget_kept(inner, strangers),
            Node::Unread => {}
        }
    }
}
