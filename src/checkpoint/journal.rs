//! A running turn's record on disk, from which its ledger is rebuilt if the process is killed.
//!
//! The process holds a lock on the journal, and touches it several times a second. So a journal
//! that can be locked is abandoned, and its time says when: what changed later is not the turn's.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::arrivals::mark_moved_in;
use super::compare::Delta;
use super::history::{HistoryLock, Record, parse_versioned};
use super::ledger::{Ledger, Side};
use super::path::{RelPath, is_draft, names_in};
use super::scan::{Job, Pass, Reach, Scanner};
use super::store::{Hash, Held, Store, listed, open_file};
use super::tree::{Folder, SECOND, nanos};
use super::{CheckpointError, Checkpoints, FORMAT, Result, at};

pub const JOURNAL_PREFIX: &str = "journal-";

const HEARTBEAT: Duration = Duration::from_millis(250);
/// How long after the last heartbeat a change still counts as the turn's.
const GRACE: i64 = 2 * SECOND;
const CUT_OFF: &str = "This turn was cut off in the middle of a call. What changed until then is \
                       taken as that call's work, and so is every deletion.";
pub const UNRECORDED: &str = "What some of this turn's calls changed was not recorded, and cannot \
                              be restored.";

/// The first line.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    version: u32,
    pub session: String,
    turn: u32,
    pub head: String,
    pub started: i64,
}

/// Each later line.
#[derive(Serialize, Deserialize)]
pub struct Line {
    pub delta: Delta,
    pub notes: Vec<String>,
    /// What the calls that are now running may change.
    pub watches: Vec<Watch>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Watch {
    pub snapshot: Hash,
    /// `None` for the whole project.
    pub paths: Option<Vec<RelPath>>,
}

pub struct Journal {
    pub opening: Opening,
    id: String,
    path: PathBuf,
    file: Held,
    /// Where the last whole line ends.
    length: u64,
    _heartbeat: Option<Sender<()>>,
}

impl Journal {
    pub fn create(project: &Checkpoints, session: &str, turn: u32) -> Result<Self> {
        let started = nanos(SystemTime::now());
        let opening = Opening {
            version: FORMAT,
            session: session.into(),
            turn,
            head: project.head(),
            started,
        };
        let id = format!("{started:020}-{:08x}", fastrand::u32(..));
        let path = project.folder.join(format!("{JOURNAL_PREFIX}{id}"));
        let history = HistoryLock::take(&project.folder)?;
        // A turn that could not be added to the history could not be undone, so it must not write.
        history.load()?;
        let file = Held(open_file(&path)?);
        let beating = file.0.lock().and_then(|()| file.0.try_clone()).map_err(at(&path))?;
        let (sender, stopped) = channel();
        let beat = move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                let _ = beating.set_modified(SystemTime::now());
            }
        };
        std::thread::Builder::new().spawn(beat).map_err(at(&path))?;
        let _heartbeat = Some(sender);
        let mut journal = Self { opening: opening.clone(), id, path, file, length: 0, _heartbeat };
        journal.append(&opening).map(|()| journal)
    }

    /// Every object that the line names must have been flushed.
    pub fn append(&mut self, line: &impl Serialize) -> Result<()> {
        let mut write = || {
            let mut bytes = serde_json::to_vec(line)?;
            bytes.push(b'\n');
            self.file.0.seek(SeekFrom::Start(self.length))?;
            self.file.0.write_all(&bytes).map(|()| bytes.len() as u64)
        };
        self.length += write().map_err(at(&self.path))?;
        Ok(())
    }

    /// Moves the turn to the history, if it changed anything.
    pub fn close(
        self,
        lock: &HistoryLock,
        store: &Store,
        ledger: &Ledger,
        head: String,
    ) -> Result<()> {
        if !ledger.is_empty() {
            let mut history = lock.load()?;
            // It is there already if the process was killed just before it removed the journal.
            if history.records.iter().all(|record| record.id != self.id) {
                let (ledger, Opening { session, turn, .. }) = (ledger.save(store)?, self.opening);
                store.flush()?;
                history.dismiss_leftovers();
                let (id, side) = (self.id, Side::After);
                history.put(Record {
                    id,
                    session,
                    turn,
                    ledger,
                    side,
                    head,
                    moved: 0,
                    has_leftovers: false,
                });
                lock.save(&mut history)?;
            }
        }
        fs::remove_file(&self.path).map_err(at(&self.path))
    }
}

/// Closes the journals of turns that were cut off, and returns the openings of those still running.
pub fn recover(project: &Checkpoints, lock: &HistoryLock, store: &Store) -> Result<Vec<Opening>> {
    let mut journals = listed(&project.folder, JOURNAL_PREFIX);
    journals.sort();
    let mut running = Vec::new();
    for (name, path) in journals {
        let mut file = open_file(&path)?;
        let attempt = file.try_lock();
        let bytes = read(&mut file, &path);
        let whole = bytes.as_deref().unwrap_or_default().split_inclusive(|&byte| byte == b'\n');
        let mut lines = whole.filter(|line| line.ends_with(b"\n"));
        let opening = lines.next().map(|line| parse_versioned::<Opening>(line, &path)).transpose();
        let (file, opening) = match attempt {
            Ok(()) => (Held(file), opening?),
            Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
            Err(TryLockError::WouldBlock) => {
                running.extend(opening.ok().flatten());
                continue;
            }
        };
        let lines: Vec<Line> = lines.map_while(|line| serde_json::from_slice(line).ok()).collect();
        bytes?;
        let Some(opening) = opening else {
            fs::remove_file(&path).map_err(at(&path))?;
            continue;
        };
        let ended = file.0.metadata().and_then(|file| file.modified()).map_err(at(&path))?;
        let ledger = replay(project, store, lines, opening.started..nanos(ended) + GRACE)?;
        let (id, head) = (name[JOURNAL_PREFIX.len()..].to_owned(), opening.head.clone());
        let journal = Journal { opening, id, path, file, length: 0, _heartbeat: None };
        journal.close(lock, store, &ledger, head)?;
    }
    Ok(running)
}

fn read(file: &mut File, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map(|_| bytes).map_err(at(path))
}

/// `span` is when the turn ran.
fn replay(
    project: &Checkpoints,
    store: &Store,
    lines: Vec<Line>,
    span: Range<i64>,
) -> Result<Ledger> {
    let (mut ledger, mut watches) = (Ledger::default(), Vec::new());
    for line in lines {
        ledger.absorb(line.delta, None);
        (ledger.notes, watches) = (line.notes, line.watches);
    }
    let (scanner, was_in_a_call) = (Scanner::new(project), !watches.is_empty());
    for watch in watches {
        match changes_since(&scanner, store, watch, span.start) {
            Ok(delta) => ledger.absorb(delta, Some(span.end)),
            Err(CheckpointError::Missing(_) | CheckpointError::TooLarge(_)) => {
                ledger.note(UNRECORDED)
            }
            Err(error) => return Err(error),
        }
    }
    if was_in_a_call && !ledger.items.is_empty() {
        ledger.note(CUT_OFF);
    }
    Ok(ledger)
}

fn changes_since(scanner: &Scanner, store: &Store, watch: Watch, started: i64) -> Result<Delta> {
    let old = Folder::load(store, watch.snapshot)?;
    let (root, mut paths) = (scanner.open_root()?, watch.paths);
    if let Some(paths) = &mut paths {
        // A file tool that was cut off leaves its draft beside the file.
        for folder in paths.iter().map(|path| path.split().0).collect::<Vec<_>>() {
            let names = folder.open_in(&root).and_then(|dir| names_in(&dir)).into_iter().flatten();
            paths.extend(
                names.flatten().filter(|name| is_draft(name)).map(|name| folder.join(&name)),
            );
        }
        paths.sort();
    }
    let reach = paths.as_deref().map_or(Reach::Project { touched: &[] }, Reach::Named);
    let job = Job { store, ceiling: u64::MAX, reach, pass: Pass::After, cancelled: &|| false };
    let mut delta = Delta::between(&old, &*scanner.scan(job, Some(&old))?);
    mark_moved_in(&mut delta, &old, &root, started);
    Ok(delta)
}
