//! Files with several names, which a write through one of them changes all at once.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use super::disk::{Disk, Look, open_file};
use super::path::RelPath;
use super::{git, space};
use crate::workspace::copy_attributes;

/// The search runs while a command waits, and starts beside the file.
const ENTRIES_SEARCHED: usize = 20_000;

/// Those of a file's names that are found in the project, outside git's folders.
pub fn names(disk: &Disk, path: &RelPath, file: Look) -> Vec<RelPath> {
    let (mut names, mut left) = (Vec::new(), ENTRIES_SEARCHED);
    let mut searched: Option<RelPath> = None;
    for depth in (0..path.names().count()).rev() {
        let mut folders = VecDeque::from([path.first(depth)]);
        while let Some(folder) = folders.pop_front() {
            let entries = disk.folder(&folder).and_then(|dir| dir.entries());
            for entry in entries.into_iter().flatten().flatten() {
                let Some(fewer) = left.checked_sub(1) else { return names };
                left = fewer;
                let inner = || folder.join(entry.file_name().as_encoded_bytes());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let inner = Some(inner()).filter(|inner| Some(inner) != searched.as_ref());
                    folders.extend(
                        inner.filter(|it| it.split().1 != git::FOLDER && !disk.is_own_data(it)),
                    );
                } else if inode(&entry) == file.stamp.inode
                    && disk.look(&inner()).is_ok_and(|other| other.stamp == file.stamp)
                {
                    names.push(inner());
                    if names.len() as u64 == file.links {
                        return names;
                    }
                }
            }
        }
        searched = Some(path.first(depth));
    }
    names
}

#[cfg(unix)]
fn inode(entry: &cap_std::fs::DirEntry) -> u64 {
    rustix::fs::DirEntryExt::ino(entry)
}

#[cfg(not(unix))]
fn inode(_: &cap_std::fs::DirEntry) -> u64 {
    0
}

/// Gives a path a file of its own, with the same content, by way of `draft` in the same folder.
pub fn separate(disk: &Disk, path: &RelPath, draft: &Path) -> io::Result<()> {
    let (dir, name) = disk.parent(path)?;
    let old = open_file(&dir, &name)?;
    space::copy(&old, (&dir, draft), |_| Ok(()))?;
    let replace = || {
        let new = open_file(&dir, draft)?;
        new.set_modified(old.metadata()?.modified()?)?;
        copy_attributes(&old, &new)?;
        dir.rename(draft, &dir, &name)
    };
    replace().inspect_err(|_| drop(dir.remove_file(draft)))
}
