//! Finds the project's untracked `.env*` files and, on the way, the repositories nested in it.
//!
//! A folder is listed again only when its change time has moved. What was once secret or searched
//! stays so for the session, so a command cannot free a file by staging it or tagging its folder.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use crate::workspace::git::Repository;

/// The search goes breadth first, so the deepest folders are the ones left out.
const MAX_FOLDERS: usize = 100_000;
/// Each costs a command some mounts.
const MAX_REPOSITORIES: usize = 128;
/// Some file systems keep times this coarsely, so a second change may not move a recent one.
const CLOCK_GRAIN: Duration = Duration::from_secs(2);
const NOT_SEARCHED: [&str; 2] = ["node_modules", "__pycache__"];
/// Files that mark their folder as a build cache or a Python environment.
const CACHE_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const EXAMPLE_WORDS: [&str; 7] =
    ["example", "examples", "sample", "template", "tpl", "dist", "defaults"];

pub struct EnvFiles {
    root: PathBuf,
    /// The `.env*` files in git's index when it was first needed. If it is unreadable, none.
    tracked: OnceLock<HashSet<PathBuf>>,
    tree: Mutex<Folder>,
    /// Files of the project to which a secret `.env` is a link.
    linked: RwLock<HashSet<PathBuf>>,
    /// Nested `.git` entries, oldest first, so that new ones cannot crowd them out.
    repositories: Mutex<Vec<PathBuf>>,
}

struct Folder {
    path: PathBuf,
    state: State,
    /// None when it must be listed again.
    changed: Option<SystemTime>,
    folders: Vec<Folder>,
    env_files: Vec<PathBuf>,
    has_git: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unseen,
    Searched,
    /// Its own files are looked at, and its subfolders are not.
    Cache,
    /// It has been unreadable from the start. It may hold a secret, so all of it is hidden.
    Closed,
}

pub fn is_env_name(name: &OsStr) -> bool {
    let start = name.as_encoded_bytes().get(..4);
    start.is_some_and(|start| start.eq_ignore_ascii_case(b".env")) && {
        let name = name.to_string_lossy().to_lowercase();
        !name.split(['.', '-', '_']).any(|word| EXAMPLE_WORDS.contains(&word))
    }
}

/// The untracked `.env*` files in the repository's folders above the project and, for a linked
/// worktree, in the same folders of the main checkout.
pub fn around(root: &Path) -> Vec<PathBuf> {
    let Ok(Some(repository)) = Repository::find(root) else { return Vec::new() };
    let main = repository.common_dir.parent().filter(|_| repository.common_dir.ends_with(".git"));
    let tops: BTreeSet<_> = main.into_iter().chain([repository.work_tree.as_path()]).collect();
    let mut found = Vec::new();
    for top in tops {
        let folders = repository.prefix.ancestors().map(|inner| top.join(inner));
        let listings = folders.filter(|it| it != root).filter_map(|it| fs::read_dir(it).ok());
        let entries = listings.flatten().flatten().filter(|entry| is_env_name(&entry.file_name()));
        let checkout = std::cell::LazyCell::new(|| EnvFiles::new(top));
        found.extend(entries.filter_map(|entry| checkout.secret_target(&entry.path())));
    }
    found
}

impl EnvFiles {
    pub fn new(root: &Path) -> Self {
        let files = Self {
            root: root.to_owned(),
            tracked: OnceLock::new(),
            tree: Mutex::new(Folder::at(root.to_owned())),
            linked: RwLock::default(),
            repositories: Mutex::default(),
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

    pub fn repositories(&self) -> Vec<PathBuf> {
        self.repositories.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn scan(&self) -> Vec<PathBuf> {
        let mut root = self.tree.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first = std::mem::replace(&mut root.state, State::Searched) == State::Unseen;
        let settled = SystemTime::now() - CLOCK_GRAIN;
        let (mut waiting, mut found) = (VecDeque::from([&mut *root]), BTreeSet::new());
        let mut nested = self.repositories.lock().unwrap_or_else(PoisonError::into_inner);
        nested.retain(|entry| {
            !entry.symlink_metadata().is_err_and(|it| it.kind() != ErrorKind::PermissionDenied)
        });
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = waiting.pop_front() else { break };
            // A folder that becomes unreadable later keeps what was found in it before.
            let refreshed = folder.refresh(settled);
            if is_first && refreshed.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            {
                folder.state = State::Closed;
            }
            if folder.state == State::Closed {
                found.insert(folder.path.clone());
            }
            found.extend(folder.env_files.iter().filter_map(|file| self.secret_target(file)));
            if folder.has_git && folder.path != self.root && nested.len() < MAX_REPOSITORIES {
                let entry = folder.path.join(".git");
                if !nested.contains(&entry) {
                    nested.push(entry);
                }
            }
            waiting.extend(&mut folder.folders);
        }
        let linked = self.linked.read().unwrap_or_else(PoisonError::into_inner);
        found.extend(linked.iter().map(|file| self.root.join(file)).filter(|file| file.is_file()));
        found.into_iter().collect()
    }
}

impl Folder {
    fn at(path: PathBuf) -> Self {
        Self {
            path,
            state: State::Unseen,
            changed: None,
            folders: Vec::new(),
            env_files: Vec::new(),
            has_git: false,
        }
    }

    fn refresh(&mut self, settled: SystemTime) -> io::Result<()> {
        let changed = change_time(&self.path.symlink_metadata()?);
        if changed.is_some() && changed == self.changed {
            return Ok(());
        }
        let entries = fs::read_dir(&self.path)?;
        let mut known: HashMap<OsString, Self> =
            self.folders.drain(..).map(|folder| (folder.path.clone().into(), folder)).collect();
        let mut is_cache = false;
        self.env_files.clear();
        self.has_git = false;
        for entry in entries.flatten() {
            let name = entry.file_name();
            if name == ".git" {
                self.has_git = true;
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if !NOT_SEARCHED.iter().any(|skipped| name == *skipped) {
                    let path = entry.path();
                    self.folders.push(known.remove(path.as_os_str()).unwrap_or(Self::at(path)));
                }
            } else if is_env_name(&name) {
                self.env_files.push(entry.path());
            } else {
                is_cache |= CACHE_MARKS.iter().any(|mark| name == *mark);
            }
        }
        self.changed = changed.filter(|time| *time < settled);
        if is_cache && self.state != State::Searched {
            self.state = State::Cache;
            self.folders.clear();
        } else {
            self.state = State::Searched;
        }
        Ok(())
    }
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
