//! A running turn's record on disk, from which its ledger is rebuilt if the process is killed.
//!
//! The process holds a lock on the journal, and touches it several times a second. So a journal
//! that can be locked is abandoned, and its time says when: what changed later is not the turn's.
//!
//! A *tail* records what a turn's jobs write after the turn. It is locked only during each write, so
//! that whoever needs the history can add the tail to its turn, as if it were abandoned.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Not;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::git::Position;
use super::history::HistoryLock;
use super::ledger::Delta;
use super::path::RelPath;
use super::stamp::nanos;
use super::store::{Hash, Held, listed, open_file};
use super::touched::Touch;
use super::{Checkpoints, FORMAT, Result, at, space};

const PREFIX: &str = "journal-";
const HEARTBEAT: Duration = Duration::from_millis(250);
/// Closing a turn and undoing it write its ledger three times, each about twice the journal's size.
const RESERVED_PER_BYTE: u64 = 6;

/// The first line.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    version: u32,
    pub session: String,
    pub turn: u32,
    pub head: Position,
    pub started: i64,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_tail: bool,
}

/// Each later line.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Line {
    Touch(Box<Touch>),
    Step(Step),
}

/// What has gone into the ledger, and all that is under way now.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub delta: Delta,
    pub notes: Vec<String>,
    pub watches: Vec<Watch>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Touch>,
}

/// A snapshot from before a call that no journal follows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Watch {
    pub snapshot: Hash,
    /// In the first format, a file tool's snapshot held only these.
    #[serde(default, skip_serializing)]
    pub paths: Option<Vec<RelPath>>,
}

pub enum Kind {
    Turn,
    /// With what to do when someone has closed it.
    Tail(Box<dyn FnOnce() + Send>),
}

pub struct Journal {
    pub opening: Opening,
    pub id: String,
    path: PathBuf,
    file: Held,
    /// Where the last whole line ends.
    length: u64,
    unwritten: Vec<u8>,
    reserved: u64,
    _heartbeat: Option<Sender<()>>,
}

/// The ids and paths of a store's journals, oldest first.
pub fn all_in(folder: &Path) -> Vec<(String, PathBuf)> {
    let named = |(name, path): (String, _)| (name[PREFIX.len()..].to_owned(), path);
    let mut journals: Vec<_> = listed(folder, PREFIX).into_iter().map(named).collect();
    journals.sort();
    journals
}

/// The batch in which the journal with this id keeps files.
pub fn batch_of(id: &str) -> u32 {
    id.rsplit('-').next().and_then(|last| u32::from_str_radix(last, 16).ok()).unwrap_or(0)
}

pub fn batches_in(folder: &Path) -> impl Iterator<Item = u32> + use<> {
    all_in(folder).into_iter().map(|(id, _)| batch_of(&id))
}

impl Journal {
    pub fn create(project: &Checkpoints, session: &str, turn: u32, kind: Kind) -> Result<Self> {
        let (started, head) = (nanos(SystemTime::now()), Position::of(&project.root));
        let is_tail = matches!(kind, Kind::Tail(_));
        let opening =
            Opening { version: FORMAT, session: session.into(), turn, head, started, is_tail };
        let id = format!("{started:020}-{:08x}", fastrand::u32(..));
        let path = project.folder.join(format!("{PREFIX}{id}"));
        let history = HistoryLock::take(&project.folder)?;
        // A turn that could not be added to the history could not be undone, so it must not write.
        history.load()?;
        let file = Held(open_file(&path)?);
        let locked = if is_tail { Ok(()) } else { file.0.lock() };
        let beating = locked.and_then(|()| file.0.try_clone()).map_err(at(&path))?;
        let (sender, stopped) = channel();
        let beat = move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                let _ = beating.set_modified(SystemTime::now());
                if is_tail && is_removed(&beating) {
                    return if let Kind::Tail(renew) = kind {
                        renew()
                    };
                }
            }
        };
        std::thread::Builder::new().spawn(beat).map_err(at(&path))?;
        let mut journal = Self::abandoned(opening.clone(), id, path, file);
        journal._heartbeat = Some(sender);
        journal.add(&opening);
        journal.flush().map_err(at(&project.folder)).map(|()| journal)
    }

    /// It can only be removed.
    pub fn abandoned(opening: Opening, id: String, path: PathBuf, file: Held) -> Self {
        let (length, unwritten, reserved, _heartbeat) = Default::default();
        Self { opening, id, path, file, length, unwritten, reserved, _heartbeat }
    }

    /// Keeps others from closing a tail. `None` if someone has.
    pub fn hold(&self) -> Result<Option<Held>> {
        let held = Held(self.file.0.try_clone().map_err(at(&self.path))?);
        held.0.lock().map_err(at(&self.path))?;
        Ok((!self.is_removed()).then_some(held))
    }

    pub fn is_removed(&self) -> bool {
        is_removed(&self.file.0)
    }

    pub fn add(&mut self, line: &impl Serialize) {
        serde_json::to_writer(&mut self.unwritten, line).expect("every key is a string");
        self.unwritten.push(b'\n');
    }

    pub fn is_flushed(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Every object that the lines name must have been flushed. After an error they are tried again.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.is_flushed() {
            return Ok(());
        }
        if let Err(error) = self.file.0.write_all(&self.unwritten) {
            self.file.0.seek(SeekFrom::Start(self.length))?;
            return Err(error);
        }
        self.length += self.unwritten.len() as u64;
        self.unwritten.clear();
        self.unwritten.shrink_to(4096);
        let wanted = (self.length * RESERVED_PER_BYTE).next_power_of_two();
        if let wanted = wanted.max(space::SMALLEST_RESERVE)
            && wanted > std::mem::replace(&mut self.reserved, wanted)
            && let Some(store) = self.path.parent()
        {
            space::reserve(store, wanted);
        }
        Ok(())
    }

    pub fn remove(self) -> Result<()> {
        if let Some(store) = self.path.parent().filter(|_| self.reserved > space::SMALLEST_RESERVE)
        {
            space::reserve(store, space::SMALLEST_RESERVE);
        }
        fs::remove_file(&self.path).map_err(at(&self.path))
    }
}

/// Only Linux has tails.
fn is_removed(file: &File) -> bool {
    #[cfg(unix)]
    return file.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) == 0);
    #[cfg(not(unix))]
    file.metadata().is_err()
}
