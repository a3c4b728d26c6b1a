//! One project's content-addressed objects: an append-only pack with an index into it, and a file
//! apiece for large ones.
//!
//! An object is indexed only once it is in the pack, and is checked against its hash when read, so
//! a write that was cut off wastes room and nothing more. Writers take turns by locking the index.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{CheckpointError, FORMAT, Result, at, lock};
use crate::config::{create_private_dir, private_file};

const INDEX: &str = "index";
const PACK_PREFIX: &str = "pack-";
const LARGE: &str = "large";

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

    pub fn of_file(file: &File) -> io::Result<Self> {
        let (mut reader, mut digest) = (BufReader::with_capacity(64 << 10, file), Sha256::new());
        while let part @ [_, ..] = reader.fill_buf()? {
            digest.update(part);
            let length = part.len();
            reader.consume(length);
        }
        Ok(Self(digest.finalize().into()))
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
    /// The format in which the pack was last written whole.
    pub version: u32,
    /// Names the pack, so that renaming a new index into place replaces both at once.
    generation: u64,
    /// The size of the objects when they were last searched for those that nothing needs.
    weighed: u64,
    /// The newest snapshot of the whole project.
    pub latest: Hash,
}

impl Header {
    fn encode(self) -> Vec<u8> {
        let (generation, weighed) = (self.generation.to_le_bytes(), self.weighed.to_le_bytes());
        [&MAGIC[..], &self.version.to_le_bytes(), &generation, &weighed, &self.latest.0].concat()
    }

    fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let damaged = || CheckpointError::Damaged(path.to_owned());
        let mut fields = Fields(bytes.strip_prefix(MAGIC).ok_or_else(damaged)?);
        let version = fields.u32().ok_or_else(damaged)?;
        if version > FORMAT {
            return Err(CheckpointError::Newer(path.to_owned()));
        }
        let mut rest = || {
            Some(Self {
                version,
                generation: fields.u64()?,
                weighed: fields.u64()?,
                latest: fields.hash()?,
            })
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
    /// Secrets, which are written only once a turn has changed them.
    held: HashMap<Hash, Vec<u8>>,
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
            bytes = Header { version: FORMAT, ..Header::default() }.encode();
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
        let (queued, buffer, held) = Default::default();
        let files = Files { index, pack, header, places, queued, buffer, held };
        Ok(Self { folder: folder.to_owned(), files: Mutex::new(files) })
    }

    pub fn header(&self) -> Header {
        lock(&self.files).header
    }

    /// The `size_in` a folder when it was last rewritten, without opening its store.
    pub fn weighed(folder: &Path) -> u64 {
        let (path, mut bytes) = (folder.join(INDEX), [0; HEADER_SIZE]);
        let read = File::open(&path).and_then(|mut index| index.read_exact(&mut bytes));
        read.ok().and_then(|()| Header::decode(&bytes, &path).ok()).map_or(0, |it| it.weighed)
    }

    pub fn size_of(&self, hash: Hash) -> Option<u64> {
        let packed = {
            let files = lock(&self.files);
            files.places.get(&hash).or_else(|| files.queued.get(&hash)).map(|place| place.length)
        };
        packed.or_else(|| self.large(hash).metadata().ok().map(|file| file.len()))
    }

    pub fn has(&self, hash: Hash) -> bool {
        self.size_of(hash).is_some()
    }

    fn large(&self, hash: Hash) -> PathBuf {
        self.folder.join(LARGE).join(String::from(hash))
    }

    /// `make` puts a file under the name that it is given.
    pub fn put_large(&self, make: impl FnOnce(&Dir, &Path) -> io::Result<()>) -> io::Result<Hash> {
        let (folder, draft) = (self.folder.join(LARGE), format!("{:016x}.new", fastrand::u64(..)));
        create_private_dir(&folder)?;
        make(&Dir::open_ambient_dir(&folder, cap_std::ambient_authority())?, Path::new(&draft))?;
        let draft = folder.join(draft);
        let hash = File::open(&draft).and_then(|file| Hash::of_file(&file));
        let placed = hash.and_then(|hash| fs::rename(&draft, self.large(hash)).map(|()| hash));
        // Renaming one link of a file over another leaves both.
        let _ = fs::remove_file(draft);
        placed
    }

    pub fn open_large(&self, hash: Hash) -> Option<File> {
        File::open(self.large(hash)).ok()
    }

    /// Fails unless an object can be read whole.
    pub fn verify(&self, hash: Hash) -> Result<()> {
        match self.open_large(hash) {
            Some(file) if Hash::of_file(&file).is_ok_and(|found| found == hash) => Ok(()),
            Some(_) => Err(self.missing()),
            None => self.get(hash).map(drop),
        }
    }

    /// Keeps bytes in memory alone, until `secure` is called for them.
    pub fn hold(&self, bytes: Vec<u8>) -> Hash {
        let hash = Hash::of(&bytes);
        lock(&self.files).held.insert(hash, bytes);
        hash
    }

    /// Returns whether the object is stored now.
    pub fn secure(&self, hash: Hash) -> bool {
        let held = lock(&self.files).held.remove(&hash);
        held.map_or_else(|| self.has(hash), |bytes| self.put(&bytes).is_ok())
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Hash> {
        let (hash, length) = (Hash::of(bytes), bytes.len() as u64);
        let mut files = lock(&self.files);
        if files.places.contains_key(&hash) || files.queued.contains_key(&hash) {
            return Ok(hash);
        }
        let place = Place { offset: files.buffer.len() as u64, length };
        files.queued.insert(hash, place);
        files.buffer.extend_from_slice(bytes);
        if files.buffer.len() >= BUFFER_SIZE {
            files.flush().map_err(at(&self.folder))?;
        }
        Ok(hash)
    }

    pub fn get(&self, hash: Hash) -> Result<Vec<u8>> {
        let mut files = lock(&self.files);
        if let Some(&Place { offset, length }) = files.queued.get(&hash) {
            return Ok(files.buffer[offset as usize..][..length as usize].to_vec());
        }
        let mut bytes = Vec::new();
        match files.places.get(&hash) {
            Some(&place) => files.copy(place, &mut bytes).map_err(at(&self.folder))?,
            None => bytes = fs::read(self.large(hash)).map_err(|_| self.missing())?,
        }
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

    /// Drops every object but `kept`. The caller must be the store's only user, and its last.
    pub fn compact(&self, kept: &HashSet<Hash>) -> Result<()> {
        let mut files = lock(&self.files);
        let mut header =
            Header { version: FORMAT, generation: files.header.generation + 1, ..files.header };
        let (pack, draft) = (header.pack(), self.folder.join("index.new"));
        let (new_pack, mut new_index) = (open_file(&self.folder.join(&pack))?, open_file(&draft)?);
        let mut places: Vec<_> =
            kept.iter().filter_map(|hash| Some((*hash, *files.places.get(hash)?))).collect();
        places.sort_unstable_by_key(|(_, place)| (place.offset, place.length));
        let mut large = 0;
        for (name, path) in listed(&self.folder.join(LARGE), "") {
            match Hash::try_from(name).is_ok_and(|hash| kept.contains(&hash)) {
                true => large += path.metadata().map_or(0, |file| file.len()),
                false => drop(fs::remove_file(path)),
            }
        }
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
            header.weighed = offset + large;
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

/// The room that the objects in a store's folder take, without opening it.
pub fn size_in(folder: &Path) -> u64 {
    let files = listed(folder, PACK_PREFIX).into_iter().chain(listed(&folder.join(LARGE), ""));
    files.filter_map(|(_, path)| path.metadata().ok()).map(|file| file.len()).sum()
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
