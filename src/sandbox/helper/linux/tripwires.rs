//! Tells which closed paths commands have reached for, at no cost to any other access.
//!
//! In a view, such a path is a link to one of the links here, which leads nowhere. Following a link
//! sets its access time, even if the look-up then fails.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Timespec, Timestamps, UTIME_OMIT};

/// Where views have this folder, and a regular file that nobody can open.
pub const FOLDER: &str = "/run/closed-by-sandbox";
pub const UNREADABLE: &str = "/run/unreadable";
/// Every other link leads through this one, so one look tells whether any was followed.
const ANY: &str = "any";
const LIMIT: usize = 8192;

/// What a command finds at the end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Nothing,
    /// So a program that looks for a secret file finds it, and fails instead of doing without.
    UnreadableFile,
}

pub struct Tripwires {
    pub folder: OwnedFd,
    /// Each one's name is its number.
    laid: RefCell<BTreeMap<(PathBuf, End), usize>>,
}

impl Tripwires {
    pub fn new(folder: OwnedFd) -> io::Result<Self> {
        let wires = Self { folder, laid: RefCell::default() };
        wires.make(ANY, "/run").map(|()| wires)
    }

    fn make(&self, name: &str, target: &str) -> io::Result<()> {
        fs::symlinkat(target, &self.folder, name)?;
        self.reset(name)
    }

    fn reset(&self, name: &str) -> io::Result<()> {
        let times = Timestamps {
            last_access: Timespec::default(),
            last_modification: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        };
        Ok(fs::utimensat(&self.folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// The target for a link that stands in for `path`.
    pub fn lay(&self, path: &Path, end: End) -> PathBuf {
        let last = match end {
            End::Nothing => "nothing",
            End::UnreadableFile => UNREADABLE.trim_start_matches("/run/"),
        };
        let (mut laid, key) = (self.laid.borrow_mut(), (path.to_owned(), end));
        let next = laid.len();
        if !laid.contains_key(&key)
            && next < LIMIT
            && self.make(&next.to_string(), &format!("{ANY}/{last}")).is_ok()
        {
            laid.insert(key.clone(), next);
        }
        laid.get(&key).map_or(Path::new("/run").join(last), |number| {
            Path::new(FOLDER).join(number.to_string())
        })
    }

    /// The paths that were reached for since the last call.
    pub fn take(&self) -> Vec<PathBuf> {
        let was_followed = |name: &str| {
            let found = fs::statat(&self.folder, name, AtFlags::SYMLINK_NOFOLLOW);
            found.is_ok_and(|it| it.st_atime != 0) && self.reset(name).is_ok()
        };
        if !was_followed(ANY) {
            return Vec::new();
        }
        let laid = self.laid.borrow();
        let followed = laid.iter().filter(|(_, number)| was_followed(&number.to_string()));
        followed.map(|((path, _), _)| path.clone()).collect()
    }
}
