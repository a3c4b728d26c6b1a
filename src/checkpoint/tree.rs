//! A snapshot: folders that share whatever did not change, in memory and in the store.

use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use cap_std::fs::Metadata;

use super::Result;
use super::ledger::State;
use super::path::RelPath;
use super::store::{Fields, Hash, Store};

pub const SECOND: i64 = 1_000_000_000;

const TYPE_BITS: u32 = 0o170_000;
const FOLDER_TYPE: u32 = 0o040_000;
const FILE_TYPE: u32 = 0o100_000;
const LINK_TYPE: u32 = 0o120_000;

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

/// What `stat` says of an entry. No program can change a file and keep its `ctime`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    mtime: i64,
    pub ctime: i64,
    mode: u32,
}

impl Stamp {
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

    pub fn is_folder(self) -> bool {
        self.mode & TYPE_BITS == FOLDER_TYPE
    }

    pub fn is_file(self) -> bool {
        self.mode & TYPE_BITS == FILE_TYPE
    }

    pub fn is_link(self) -> bool {
        self.mode & TYPE_BITS == LINK_TYPE
    }

    /// For an entry of which only the coming and going matter.
    pub fn timeless(self) -> Self {
        Self { inode: self.inode, mode: self.mode, ..Self::default() }
    }

    /// Whether a change after `moment` is sure to give another stamp.
    pub fn is_settled_at(self, moment: i64) -> bool {
        is_surely_before(self.ctime, moment)
    }

    /// Tells versions of unread content apart. `ctime` is left out, as a new hard link moves it.
    pub fn mark(self) -> u64 {
        let fields = [self.inode, self.size, self.mtime as u64, self.mode.into()];
        let hash = Hash::of(fields.map(u64::to_le_bytes).as_flattened());
        Fields(&hash.0).u64().unwrap_or_default()
    }
}

#[derive(Clone)]
pub enum Node {
    /// A file or a link, whose bytes or target are in the store.
    Kept(Hash),
    Folder(Arc<Folder>),
    /// Too large, ignored, unreadable or special. Only its stamp is known.
    Unread,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kept(one), Self::Kept(other)) => one == other,
            (Self::Folder(one), Self::Folder(other)) => Arc::ptr_eq(one, other),
            (Self::Unread, Self::Unread) => true,
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub name: Box<[u8]>,
    pub stamp: Stamp,
    /// Whether an equal stamp proves equal content, or for a folder equal names.
    pub settled: bool,
    pub node: Node,
}

impl Entry {
    pub fn folder(&self) -> Option<&Arc<Folder>> {
        match &self.node {
            Node::Folder(folder) => Some(folder),
            _ => None,
        }
    }

    pub fn is_unread(&self) -> bool {
        self.node == Node::Unread
    }

    /// A file's set-id bits are left out, since a restored file may have another owner.
    pub fn state(&self) -> State {
        match self.node {
            _ if self.stamp.is_folder() => State::Folder { mode: self.stamp.mode & 0o7777 },
            Node::Kept(target) if self.stamp.is_link() => State::Link { target },
            Node::Kept(content) => State::File { content, mode: self.stamp.mode & 0o777 },
            _ => State::Unread { mark: self.stamp.mark() },
        }
    }

    /// Whether the store holds all of it.
    pub fn is_whole(&self) -> bool {
        self.folder().map_or(!self.is_unread(), |folder| folder.entries.iter().all(Self::is_whole))
    }
}

#[derive(Default)]
pub struct Folder {
    /// Sorted by name.
    pub entries: Vec<Entry>,
    /// In an ignored folder, only what is tracked or was touched by a file tool is read.
    pub ignored: bool,
    stored: OnceLock<Hash>,
}

impl Folder {
    pub fn new(entries: Vec<Entry>, ignored: bool) -> Self {
        Self { entries, ignored, stored: OnceLock::new() }
    }

    pub fn get(&self, name: &[u8]) -> Option<&Entry> {
        let found = self.entries.binary_search_by(|entry| (*entry.name).cmp(name));
        found.ok().map(|index| &self.entries[index])
    }

    /// The entry at a path. `Err` holds an entry on the way that the snapshot does not look into.
    pub fn find(&self, path: &RelPath) -> Result<Option<&Entry>, &Entry> {
        let mut found: Option<&Entry> = None;
        for name in path.names() {
            let folder =
                found.map_or(Ok(self), |above| above.folder().map(|f| &**f).ok_or(above))?;
            found = folder.get(name);
            if found.is_none() {
                break;
            }
        }
        Ok(found)
    }

    /// Puts the folders that are new in the store.
    pub fn save(&self, store: &Store) -> Result<Hash> {
        if let Some(&hash) = self.stored.get() {
            return Ok(hash);
        }
        let mut bytes = vec![u8::from(self.ignored)];
        for Entry { name, stamp, settled, node } in &self.entries {
            let (tag, hash) = match node {
                Node::Unread => (0, None),
                Node::Kept(hash) => (1, Some(*hash)),
                Node::Folder(folder) => (2, Some(folder.save(store)?)),
            };
            bytes.extend((name.len() as u32).to_le_bytes());
            bytes.extend_from_slice(name);
            let numbers = [stamp.inode, stamp.size, stamp.mtime as u64, stamp.ctime as u64];
            bytes.extend_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
            bytes.extend(stamp.mode.to_le_bytes());
            bytes.extend([u8::from(*settled), tag]);
            bytes.extend_from_slice(hash.as_ref().map_or(&[], |hash| &hash.0));
        }
        store.put(&bytes).map(|hash| *self.stored.get_or_init(|| hash))
    }

    pub fn load(store: &Store, hash: Hash) -> Result<Arc<Self>> {
        let bytes = store.get(hash)?;
        let folder = Self::decode(store, Fields(&bytes)).ok_or_else(|| store.missing())?;
        Ok(Arc::new(Self { stored: hash.into(), ..folder }))
    }

    fn decode(store: &Store, mut fields: Fields) -> Option<Self> {
        let ([ignored], mut entries) = (fields.array()?, Vec::new());
        while let Some(length) = fields.u32() {
            let name = fields.take(length as usize)?.into();
            let (inode, size) = (fields.u64()?, fields.u64()?);
            let (mtime, ctime) = (fields.u64()? as i64, fields.u64()? as i64);
            let stamp = Stamp { inode, size, mtime, ctime, mode: fields.u32()? };
            let [settled, tag] = fields.array()?;
            let node = match tag {
                0 => Node::Unread,
                1 => Node::Kept(fields.hash()?),
                _ => Node::Folder(Self::load(store, fields.hash()?).ok()?),
            };
            entries.push(Entry { name, stamp, settled: settled == 1, node });
        }
        entries.shrink_to_fit();
        Some(Self::new(entries, ignored == 1))
    }

    /// Every object that a stored snapshot is made of.
    pub fn objects(&self, found: &mut Vec<Hash>) {
        found.extend(self.stored.get());
        for entry in &self.entries {
            match &entry.node {
                Node::Kept(hash) => found.push(*hash),
                Node::Folder(folder) => folder.objects(found),
                Node::Unread => {}
            }
        }
    }
}
