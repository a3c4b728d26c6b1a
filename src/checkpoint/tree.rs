//! A snapshot: folders that share whatever did not change, in memory and in the store.

use std::sync::{Arc, OnceLock};

use super::Result;
use super::path::RelPath;
use super::stamp::Stamp;
use super::state::State;
use super::store::{Fields, Hash, Store};

#[derive(Clone)]
pub enum Node {
    /// A file or a link, whose bytes or target are in the store.
    Kept(Hash),
    Folder(Arc<Folder>),
    /// In a cache, too large, unreadable or special. Only its stamp is known.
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

    pub fn state(&self) -> State {
        match self.node {
            Node::Kept(hash) => self.stamp.state(Some(hash)),
            _ if self.stamp.is_file() || !self.stamp.exists() => {
                State::Unread { mark: self.stamp.mark() }
            }
            _ => self.stamp.state(None),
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
    /// In a folder that is passed over, only what a file tool has touched is read.
    pub is_passed_over: bool,
    stored: OnceLock<Hash>,
}

impl Folder {
    pub fn new(entries: Vec<Entry>, is_passed_over: bool) -> Self {
        Self { entries, is_passed_over, stored: OnceLock::new() }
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
        let mut bytes = vec![u8::from(self.is_passed_over)];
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
        let ([is_passed_over], mut entries) = (fields.array()?, Vec::new());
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
        Some(Self::new(entries, is_passed_over == 1))
    }

    /// The size of the files that it holds.
    pub fn bytes(&self) -> u64 {
        let of = |entry: &Entry| match &entry.node {
            Node::Kept(_) => entry.stamp.size,
            Node::Folder(folder) => folder.bytes(),
            Node::Unread => 0,
        };
        self.entries.iter().map(of).sum()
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
