//! What `stat` says of an entry.

use std::time::{SystemTime, UNIX_EPOCH};

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use super::state::{Attributes, File, State, Version};
use super::store::{Fields, Hash};

pub const SECOND: i64 = 1_000_000_000;

const TYPE_BITS: u32 = 0o170_000;
const FIFO_TYPE: u32 = 0o010_000;
const FOLDER_TYPE: u32 = 0o040_000;
const FILE_TYPE: u32 = 0o100_000;
const LINK_TYPE: u32 = 0o120_000;
const SOCKET_TYPE: u32 = 0o140_000;

/// Nanoseconds since 1970.
pub fn nanos(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// File times move in ticks: a few milliseconds as a rule, and up to two seconds where they have no
/// fraction.
pub fn is_surely_before(file_time: i64, moment: i64) -> bool {
    let tick = if file_time % SECOND == 0 { 2 * SECOND } else { 0 };
    file_time.saturating_add(tick + SECOND / 10) < moment
}

/// No program can change a file and keep its `ctime`. The default is the stamp of nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Numbers", from = "Numbers")]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub mtime: i64,
    pub ctime: i64,
    pub mode: u32,
}

type Numbers = (u64, u64, i64, i64, u32);

impl From<Stamp> for Numbers {
    fn from(Stamp { inode, size, mtime, ctime, mode }: Stamp) -> Self {
        (inode, size, mtime, ctime, mode)
    }
}

impl From<Numbers> for Stamp {
    fn from((inode, size, mtime, ctime, mode): Numbers) -> Self {
        Self { inode, size, mtime, ctime, mode }
    }
}

impl Stamp {
    /// Of an entry that cannot be looked at, and may well exist.
    pub const UNKNOWN: Self = Self { inode: 0, size: 0, mtime: 0, ctime: 0, mode: TYPE_BITS };

    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Self {
        use cap_std::fs::MetadataExt;
        let time = |seconds: i64, nanos| seconds.wrapping_mul(SECOND).wrapping_add(nanos);
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            mtime: time(metadata.mtime(), metadata.mtime_nsec()),
            ctime: time(metadata.ctime(), metadata.ctime_nsec()),
            mode: metadata.mode(),
        }
    }

    #[cfg(not(unix))]
    pub fn of(metadata: &Metadata) -> Self {
        let mtime = metadata.modified().map_or(0, |time| nanos(time.into_std()));
        let mode = match metadata.file_type() {
            kind if kind.is_symlink() => LINK_TYPE,
            kind if kind.is_dir() => FOLDER_TYPE | 0o755,
            _ if metadata.permissions().readonly() => FILE_TYPE | 0o444,
            _ => FILE_TYPE | 0o644,
        };
        Self { inode: 0, size: metadata.len(), mtime, ctime: mtime, mode }
    }

    pub fn exists(self) -> bool {
        self.mode != 0
    }

    pub fn is_folder(self) -> bool {
        self.mode & TYPE_BITS == FOLDER_TYPE
    }

    pub fn is_file(self) -> bool {
        self.mode & TYPE_BITS == FILE_TYPE
    }

    pub fn is_link(self) -> bool {
        self.mode & TYPE_BITS == LINK_TYPE
    }

    pub fn is_socket(self) -> bool {
        self.mode & TYPE_BITS == SOCKET_TYPE
    }

    pub fn version(self) -> Version {
        Version(self.size, self.mtime)
    }

    /// For an entry of which only the coming and going matter.
    pub fn timeless(self) -> Self {
        Self { inode: self.inode, mode: self.mode, ..Self::default() }
    }

    /// Whether the entry itself is as it was. `ctime` is left out, as a new hard link moves it.
    pub fn is_like(self, other: Self) -> bool {
        self.timeless() == other.timeless()
            && (self.version() == other.version() || !(self.is_file() || self.is_link()))
    }

    /// Whether a change after `moment` is sure to give another stamp.
    pub fn is_settled_at(self, moment: i64) -> bool {
        is_surely_before(self.ctime, moment)
    }

    /// Tells versions of unread content apart.
    pub fn mark(self) -> u64 {
        let fields = [self.inode, self.size, self.mtime as u64, self.mode.into()];
        let hash = Hash::of(fields.map(u64::to_le_bytes).as_flattened());
        Fields(&hash.0).u64().unwrap_or_default()
    }

    /// As much of an entry's state as its stamp tells. A link needs its target, and is unread without.
    pub fn state(self, content: Option<Hash>) -> State {
        let mode = self.mode & 0o7777;
        match (self.mode & TYPE_BITS, content) {
            (0, _) => State::Absent,
            (FOLDER_TYPE, _) => State::Folder { mode, attributes: Attributes::Unknown },
            (FILE_TYPE, _) => State::File(File {
                content,
                mode,
                version: Some(self.version()),
                ..File::default()
            }),
            (LINK_TYPE, Some(target)) => State::Link { target },
            (FIFO_TYPE, _) if cfg!(target_os = "linux") => State::Fifo { mode },
            _ => State::Unread { mark: self.mark() },
        }
    }
}
