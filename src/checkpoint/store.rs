//! One project's content-addressed objects: an append-only pack, and an index into it.
//!
//! An object is indexed only once it is in the pack, and is checked against its hash when read, so
//! a write that was cut off wastes room and nothing more. Writers take turns by locking the index.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{CheckpointError, FORMAT, Result, at, lock};
use crate::config::private_file;

pub const INDEX: &str = "index";
pub const PACK_PREFIX: &str = "pack-";

const MAGIC: &[u8; 12] = b"tera-undo\0\0\0";
/// The magic and version, then the fields of `Header`.
const HEADER_SIZE: usize = 64;
/// A hash, an offset and a length.
const RECORD_SIZE: usize = 48;
const BUFFER_SIZE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hash(pub [u8; 32]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl From<Hash> for String {
    fn from(hash: Hash) -> Self {
        hex::encode(hash.0)
    }
}

impl TryFrom<String> for Hash {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// A lock on a file, held until this is dropped.
pub struct Held(pub File);

impl Drop for Held {
    /// Closing would not be enough while a forked child has its copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Opens a file of the store, making it if need be.
pub fn open_file(path: &Path) -> Result<File> {
    private_file().read(true).write(true).create(true).open(path).map_err(at(path))
}

#[derive(Clone, Copy, Default)]
pub struct Header {
    /// Names the pack, so that renaming a new index into place replaces both at once.
    generation: u64,
    /// The pack's size when it was last searched for objects that nothing needs.
    pub weighed: u64,
    /// The newest snapshot of the whole project.
    pub latest: Hash,
}

impl Header {
    fn encode(self) -> Vec<u8> {
        let (generation, weighed) = (self.generation.to_le_bytes(), self.weighed.to_le_bytes());
        [&MAGIC[..], &FORMAT.to_le_bytes(), &generation, &weighed, &self.latest.0].concat()
    }

    fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let damaged = || CheckpointError::Damaged(path.to_owned());
        let mut fields = Fields(bytes.strip_prefix(MAGIC).ok_or_else(damaged)?);
        if fields.u32() > Some(FORMAT) {
            return Err(CheckpointError::Newer(path.to_owned()));
        }
        let mut rest = || {
            Some(Self { generation: fields.u64()?, weighed: fields.u64()?, latest: fields.hash()? })
        };
        rest().ok_or_else(damaged)
    }

    fn pack(self) -> String {
        format!("{PACK_PREFIX}{}", self.generation)
    }
}

#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    length: u64,
}

fn record(hash: Hash, place: Place) -> Vec<u8> {
    [&hash.0[..], &place.offset.to_le_bytes(), &place.length.to_le_bytes()].concat()
}

pub struct Store {
    folder: PathBuf,
    files: Mutex<Files>,
}

struct Files {
    index: File,
    pack: File,
    header: Header,
    places: HashMap<Hash, Place>,
    /// Objects that are not yet written, and their places in `buffer`.
    queued: HashMap<Hash, Place>,
    buffer: Vec<u8>,
    size: u64,
}

impl Store {
    /// The caller holds the folder's lock, so that nobody compacts the store while it is open.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(INDEX);
        let mut index = open_file(&path)?;
        let _held = hold(&index).map_err(at(&path))?;
        let mut bytes = Vec::new();
        index.read_to_end(&mut bytes).map_err(at(&path))?;
        if bytes.is_empty() {
            bytes = Header::default().encode();
            index.write_all(&bytes).map_err(at(&path))?;
        }
        let header = Header::decode(&bytes, &path)?;
        let pack = open_file(&folder.join(header.pack()))?;
        let size = pack.metadata().map_err(at(folder))?.len();
        let mut places = HashMap::with_capacity(bytes.len() / RECORD_SIZE);
        let mut records = Fields(&bytes[HEADER_SIZE..]);
        let mut end = HEADER_SIZE;
        while let (Some(hash), Some(offset), Some(length)) =
            (records.hash(), records.u64(), records.u64())
            && offset.saturating_add(length) <= size
        {
            places.insert(hash, Place { offset, length });
            end += RECORD_SIZE;
        }
        // The rest points past the end of a pack that was cut short, where new objects will go.
        if end < bytes.len() {
            index.set_len(end as u64).map_err(at(&path))?;
        }
        let (queued, buffer) = Default::default();
        let files = Files { index, pack, header, places, queued, buffer, size };
        Ok(Self { folder: folder.to_owned(), files: Mutex::new(files) })
    }

    pub fn header(&self) -> Header {
        lock(&self.files).header
    }

    pub fn size(&self) -> u64 {
        lock(&self.files).size
    }

    pub fn size_of(&self, hash: Hash) -> Option<u64> {
        lock(&self.files).places.get(&hash).map(|place| place.length)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Hash> {
        self.put_within(bytes, u64::MAX).map(Option::unwrap_or_default)
    }

    /// `None` if the object is new, and would take the pack past `ceiling` bytes.
    pub fn put_within(&self, bytes: &[u8], ceiling: u64) -> Result<Option<Hash>> {
        let (hash, length) = (Hash::of(bytes), bytes.len() as u64);
        let mut files = lock(&self.files);
        if files.places.contains_key(&hash) || files.queued.contains_key(&hash) {
            return Ok(Some(hash));
        }
        if files.size + length > ceiling {
            return Ok(None);
        }
        let place = Place { offset: files.buffer.len() as u64, length };
        files.queued.insert(hash, place);
        files.buffer.extend_from_slice(bytes);
        files.size += length;
        if files.buffer.len() >= BUFFER_SIZE {
            files.flush().map_err(at(&self.folder))?;
        }
        Ok(Some(hash))
    }

    pub fn get(&self, hash: Hash) -> Result<Vec<u8>> {
        let mut files = lock(&self.files);
        files.flush().map_err(at(&self.folder))?;
        let place = *files.places.get(&hash).ok_or_else(|| self.missing())?;
        let mut bytes = Vec::with_capacity(place.length as usize);
        files.copy(place, &mut bytes).map_err(at(&self.folder))?;
        drop(files);
        if Hash::of(&bytes) == hash { Ok(bytes) } else { Err(self.missing()) }
    }

    pub fn missing(&self) -> CheckpointError {
        CheckpointError::Missing(self.folder.clone())
    }

    /// After this, what was put outlives the process.
    pub fn flush(&self) -> Result<()> {
        lock(&self.files).flush().map_err(at(&self.folder))
    }

    /// After this, what was put outlives a power cut.
    pub fn sync(&self) -> Result<()> {
        let mut files = lock(&self.files);
        let synced = files.flush().and_then(|()| files.pack.sync_data());
        synced.and_then(|()| files.index.sync_data()).map_err(at(&self.folder))
    }

    /// Makes `put` write objects again, as the copies in the pack may be damaged.
    pub fn distrust(&self) {
        lock(&self.files).places.clear();
    }

    pub fn update(&self, change: impl FnOnce(&mut Header)) -> Result<()> {
        let mut files = lock(&self.files);
        change(&mut files.header);
        let mut write = || {
            files.flush()?;
            let (_held, header) = (hold(&files.index)?, files.header.encode());
            files.index.rewind()?;
            files.index.write_all(&header)
        };
        write().map_err(at(&self.folder))
    }

    /// Drops every object but `kept`. The caller must be the store's only user.
    pub fn compact(self, kept: &HashSet<Hash>) -> Result<()> {
        let mut files = lock(&self.files);
        let mut header = Header { generation: files.header.generation + 1, ..files.header };
        let (pack, draft) = (header.pack(), self.folder.join("index.new"));
        let (new_pack, mut new_index) = (open_file(&self.folder.join(&pack))?, open_file(&draft)?);
        let mut places: Vec<_> =
            kept.iter().filter_map(|hash| Some((*hash, *files.places.get(hash)?))).collect();
        places.sort_unstable_by_key(|(_, place)| (place.offset, place.length));
        let mut rewrite = || {
            new_pack.set_len(0)?;
            new_index.set_len(0)?;
            let mut writer = BufWriter::with_capacity(BUFFER_SIZE, &new_pack);
            let (mut records, mut bytes, mut offset) = (Vec::new(), Vec::new(), 0);
            for &(hash, place) in &places {
                bytes.clear();
                files.copy(place, &mut bytes)?;
                writer.write_all(&bytes)?;
                records.extend(record(hash, Place { offset, length: bytes.len() as u64 }));
                offset += bytes.len() as u64;
            }
            writer.flush()?;
            header.weighed = offset;
            new_index.write_all(&[header.encode(), records].concat())?;
            new_pack.sync_data()?;
            new_index.sync_data()?;
            fs::rename(&draft, self.folder.join(INDEX))
        };
        let done = rewrite();
        let current = if done.is_ok() { pack } else { files.header.pack() };
        for (name, path) in listed(&self.folder, PACK_PREFIX) {
            if name != current {
                let _ = fs::remove_file(path);
            }
        }
        done.map_err(at(&self.folder))
    }
}

impl Files {
    fn flush(&mut self) -> io::Result<()> {
        if self.queued.is_empty() {
            return Ok(());
        }
        let _held = hold(&self.index)?;
        let start = self.pack.seek(SeekFrom::End(0))?;
        self.pack.write_all(&self.buffer).inspect_err(|_| drop(self.pack.set_len(start)))?;
        let moved = |(&hash, place): (&Hash, &Place)| {
            (hash, Place { offset: start + place.offset, length: place.length })
        };
        let mut written: Vec<_> = self.queued.iter().map(moved).collect();
        written.sort_unstable_by_key(|(_, place)| (place.offset, place.length));
        let records: Vec<_> = written.iter().map(|&(hash, place)| record(hash, place)).collect();
        // Half a record, left by a writer that was killed, is overwritten.
        let body = self.index.metadata()?.len().saturating_sub(HEADER_SIZE as u64);
        self.index.seek(SeekFrom::Start(HEADER_SIZE as u64 + body - body % RECORD_SIZE as u64))?;
        self.index.write_all(&records.concat())?;
        self.places.extend(written);
        self.size = start + self.buffer.len() as u64;
        self.queued.clear();
        self.buffer.clear();
        self.buffer.shrink_to(2 * BUFFER_SIZE);
        Ok(())
    }

    fn copy(&mut self, place: Place, to: &mut Vec<u8>) -> io::Result<()> {
        self.pack.seek(SeekFrom::Start(place.offset))?;
        (&self.pack).take(place.length).read_to_end(to).map(drop)
    }
}

fn hold(file: &File) -> io::Result<Held> {
    let held = Held(file.try_clone()?);
    held.0.lock().map(|()| held)
}

/// The names and paths of a folder's entries that start with `prefix`.
pub fn listed(folder: &Path, prefix: &str) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named =
        entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    named.filter(|(name, _)| name.starts_with(prefix)).collect()
}

/// Reads little-endian fields off the front of a slice.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn hash(&mut self) -> Option<Hash> {
        self.array().map(Hash)
    }
}
