//! Finds the project's untracked `.env*` files.
//!
//! A folder is listed again only when its change time has moved. What was once secret or searched
//! stays so for the session, so a command cannot free a file by staging it or tagging its folder.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use crate::workspace::git::Repository;

/// The search goes breadth first, so the deepest folders are the ones left out.
const MAX_FOLDERS: usize = 100_000;
/// Some file systems keep times this coarsely, so a second change may not move a recent one.
const CLOCK_GRAIN: Duration = Duration::from_secs(2);
const NOT_SEARCHED: [&str; 3] = [".git", "node_modules", "__pycache__"];
/// Files that mark their folder as a build cache or a Python environment.
const CACHE_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const EXAMPLE_WORDS: [&str; 7] =
    ["example", "examples", "sample", "template", "tpl", "dist", "defaults"];

pub struct EnvFiles {
    root: PathBuf,
    /// The `.env*` files in git's index when it was first needed. If it is unreadable, none.
    tracked: OnceLock<HashSet<PathBuf>>,
    folders: Mutex<HashMap<PathBuf, Listing>>,
    /// Files of the project to which a secret `.env` is a link.
    linked: RwLock<HashSet<PathBuf>>,
}

#[derive(Default)]
struct Listing {
    /// None when the folder must be listed again.
    changed: Option<SystemTime>,
    folders: Vec<PathBuf>,
    env_files: Vec<PathBuf>,
    is_cache: bool,
    /// It has never been readable, so all of it is hidden.
    is_closed: bool,
}

pub fn is_env_name(name: &OsStr) -> bool {
    let start = name.as_encoded_bytes().get(..4);
    start.is_some_and(|start| start.eq_ignore_ascii_case(b".env")) && {
        let name = name.to_string_lossy().to_lowercase();
        !name.split(['.', '-', '_']).any(|word| EXAMPLE_WORDS.contains(&word))
    }
}

impl EnvFiles {
    pub fn new(root: &Path) -> Self {
        let files = Self {
            root: root.to_owned(),
            tracked: OnceLock::new(),
            folders: Mutex::default(),
            linked: RwLock::default(),
        };
        // File tools see a link's target, and may be used before any search.
        if root.join(".env").is_symlink() {
            files.secret_target(&root.join(".env"));
        }
        files
    }

    pub fn covers(&self, path: &Path) -> bool {
        if path.file_name().is_some_and(is_env_name) {
            return !self.is_tracked(path) && !self.root.join(path).is_dir();
        }
        let linked = self.linked.read().unwrap_or_else(PoisonError::into_inner);
        !linked.is_empty() && linked.contains(path)
    }

    fn is_tracked(&self, path: &Path) -> bool {
        let read = || {
            let paths = Repository::find(&self.root).ok()??.tracked().ok()?.into_iter();
            Some(paths.filter(|path| path.file_name().is_some_and(is_env_name)).collect())
        };
        self.tracked.get_or_init(|| read().unwrap_or_default()).contains(path)
    }

    /// The file to hide for an entry with such a name, if any.
    fn secret_target(&self, entry: &Path) -> Option<PathBuf> {
        if self.is_tracked(entry.strip_prefix(&self.root).ok()?) {
            return None;
        }
        let target = match dunce::canonicalize(entry) {
            // A command can take a folder's permissions away, and give them back later.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => entry.to_owned(),
            target => target.ok().filter(|target| target.is_file())?,
        };
        if target != entry
            && let Ok(inside) = target.strip_prefix(&self.root)
        {
            self.linked.write().unwrap_or_else(PoisonError::into_inner).insert(inside.to_owned());
        }
        Some(target)
    }

    pub fn scan(&self) -> Vec<PathBuf> {
        let mut known = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first = known.is_empty();
        let settled = SystemTime::now() - CLOCK_GRAIN;
        let (mut waiting, mut found) = (VecDeque::from([self.root.clone()]), BTreeSet::new());
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = waiting.pop_front() else { break };
            let changed = match folder.symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                metadata => metadata.ok().as_ref().and_then(change_time),
            };
            let searched = known.get(&folder).is_some_and(|listing| !listing.is_cache);
            let listing = known.entry(folder.clone()).or_default();
            if changed.is_none() || listing.changed != changed {
                if let Some(fresh) = list(&folder) {
                    *listing = fresh;
                    listing.changed = changed.filter(|time| *time < settled);
                    listing.is_cache &= !searched && folder != self.root;
                } else if is_first {
                    // It may hold a secret. Later on, what was found in it before is kept instead.
                    listing.is_closed = true;
                }
            }
            found.extend(listing.env_files.iter().filter_map(|file| self.secret_target(file)));
            if listing.is_closed {
                found.insert(folder);
            }
            if !listing.is_cache {
                waiting.extend(listing.folders.iter().cloned());
            }
        }
        let linked = self.linked.read().unwrap_or_else(PoisonError::into_inner);
        found.extend(linked.iter().map(|file| self.root.join(file)).filter(|file| file.is_file()));
        found.into_iter().collect()
    }
}

fn list(folder: &Path) -> Option<Listing> {
    let mut listing = Listing::default();
    for entry in fs::read_dir(folder).ok()?.flatten() {
        let name = entry.file_name();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !NOT_SEARCHED.iter().any(|skipped| name == *skipped) {
                listing.folders.push(entry.path());
            }
        } else if is_env_name(&name) {
            listing.env_files.push(entry.path());
        } else {
            listing.is_cache |= CACHE_MARKS.iter().any(|mark| name == *mark);
        }
    }
    Some(listing)
}

/// On Unix the inode's change time, which a program cannot set back.
fn change_time(metadata: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let since = Duration::new(
            metadata.ctime().try_into().ok()?,
            metadata.ctime_nsec().try_into().ok()?,
        );
        SystemTime::UNIX_EPOCH.checked_add(since)
    }
    #[cfg(not(unix))]
    metadata.modified().ok()
}
