//! Visits a tree in parallel, through directory handles, following no link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, FileType, Metadata};

use super::ignores::{IGNORE_FILES, Ignores};
use super::{Error, Missing, Workspace, open_listed};

/// Each level keeps a handle open.
const MAX_DEPTH: usize = 100;
const ENTRIES_PER_TASK: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Leaves out `.git`, hidden paths and what ignore files name.
    Searchable,
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    File,
    Folder,
    Link,
    Special,
}

impl Kind {
    pub fn of(file_type: FileType) -> Self {
        match file_type {
            _ if file_type.is_symlink() => Self::Link,
            _ if file_type.is_dir() => Self::Folder,
            _ if file_type.is_file() => Self::File,
            _ => Self::Special,
        }
    }
}

pub enum Step {
    Continue,
    /// Does not enter this folder.
    Skip,
    Quit,
}

pub struct Entry<'a> {
    /// Relative to the project's root.
    pub path: &'a Path,
    pub kind: Kind,
    dir: &'a Dir,
    name: &'a OsStr,
}

impl Entry<'_> {
    pub fn open(&self) -> Result<File, Error> {
        open_listed(self.dir, self.name, self.path)
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.dir.symlink_metadata(self.name)
    }
}

struct Walk<'a> {
    workspace: &'a Workspace,
    scope: Scope,
    visit: &'a (dyn Fn(&Entry) -> Step + Sync),
    quit: AtomicBool,
    unread: AtomicUsize,
}

struct Folder {
    dir: Dir,
    path: PathBuf,
    ignores: Ignores,
    depth: usize,
}

impl Workspace {
    /// Visits all that is below the folder `start`, in no fixed order. Returns the number of folders
    /// that could not be read.
    pub fn walk(
        &self,
        start: &Path,
        scope: Scope,
        visit: &(dyn Fn(&Entry) -> Step + Sync),
    ) -> Result<usize, Error> {
        let dir = self.folder(start, Missing::Fail)?;
        let ignores = match scope {
            Scope::Searchable => Ignores::above(self, start),
            Scope::Everything => Ignores::default(),
        };
        let walk = Walk { workspace: self, scope, visit, quit: false.into(), unread: 0.into() };
        let folder = Folder { dir, path: start.into(), ignores, depth: 0 };
        rayon::in_place_scope(|tasks| walk.enter(tasks, folder)).map_err(Error::at(start))?;
        Ok(walk.unread.into_inner())
    }
}

impl Walk<'_> {
    fn enter<'s>(&'s self, tasks: &rayon::Scope<'s>, mut folder: Folder) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in folder.dir.entries()? {
            let entry = entry?;
            let name = entry.file_name();
            // Some file systems leave the type out of a listing.
            let kind = match entry.file_type().map(Kind::of) {
                Ok(Kind::Special) | Err(_) => {
                    entry.metadata().map_or(Kind::Special, |found| Kind::of(found.file_type()))
                }
                Ok(kind) => kind,
            };
            entries.push((name, kind));
        }
        if self.scope == Scope::Searchable
            && entries.iter().any(|(name, _)| IGNORE_FILES.iter().any(|file| name == file))
        {
            let absolute = self.workspace.root().join(&folder.path);
            folder.ignores = folder.ignores.inside(&folder.dir, &absolute);
        }
        let folder = Arc::new(folder);
        while entries.len() > ENTRIES_PER_TASK {
            let (share, folder) =
                (entries.split_off(entries.len() - ENTRIES_PER_TASK), folder.clone());
            tasks.spawn(move |tasks| self.visit_all(tasks, &folder, share));
        }
        self.visit_all(tasks, &folder, entries);
        Ok(())
    }

    fn visit_all<'s>(
        &'s self,
        tasks: &rayon::Scope<'s>,
        folder: &Arc<Folder>,
        entries: Vec<(OsString, Kind)>,
    ) {
        for (name, kind) in entries {
            if self.quit.load(Relaxed) {
                return;
            }
            let path = folder.path.join(&name);
            let entry = Entry { path: &path, kind, dir: &folder.dir, name: &name };
            if self.leaves_out(&entry, &folder.ignores) {
                continue;
            }
            match (self.visit)(&entry) {
                Step::Quit => self.quit.store(true, Relaxed),
                Step::Continue if kind == Kind::Folder => {
                    let parent = folder.clone();
                    tasks.spawn(move |tasks| self.descend(tasks, &parent, &name, path));
                }
                Step::Continue | Step::Skip => {}
            }
        }
    }

    fn descend<'s>(&'s self, tasks: &rayon::Scope<'s>, from: &Folder, name: &OsStr, path: PathBuf) {
        if self.quit.load(Relaxed) {
            return;
        }
        let (ignores, depth) = (from.ignores.clone(), from.depth + 1);
        let enter = |dir| self.enter(tasks, Folder { dir, path, ignores, depth });
        if depth > MAX_DEPTH || from.dir.open_dir_nofollow(name).and_then(enter).is_err() {
            self.unread.fetch_add(1, Relaxed);
        }
    }

    fn leaves_out(&self, entry: &Entry, ignores: &Ignores) -> bool {
        let ignored = || ignores.cover(&self.workspace.root().join(entry.path), entry.kind);
        self.scope == Scope::Searchable
            && (entry.name == ".git" || ignored() || self.workspace.is_hidden(entry.path))
    }
}
