//! The project's turns that changed something, in the order in which they were last done or undone.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::git::Position;
use super::ledger::Side;
use super::stamp::nanos;
use super::store::{Hash, Held, open_file};
use super::{CheckpointError, FORMAT, Result, at};

const FILE: &str = "history.json";
const TURN_LIMIT: usize = 500;
const PRUNED_SESSION_LIMIT: usize = 1_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// The name of the turn's journal.
    pub id: String,
    pub session: String,
    pub turn: u32,
    pub ledger: Hash,
    pub side: Side,
    /// Git's HEAD, and the time, when the turn ended or was last restored.
    pub head: Position,
    pub moved: i64,
    /// The restore just before left paths that `--force` can take.
    pub has_leftovers: bool,
    /// If the turn changed git's refs, where restoring it puts HEAD.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_head: Option<Position>,
    /// The batches of kept files that its ledger names, and the room that they take.
    #[serde(default)]
    pub batches: Vec<u32>,
    #[serde(default)]
    pub kept: u64,
    /// The last restore was forced over something that may exist nowhere else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_users_work: bool,
}

impl Record {
    pub fn new(id: String, session: &str, turn: u32, heads: (Position, Option<Position>)) -> Self {
        let (ledger, moved, has_leftovers, batches, kept, has_users_work) = Default::default();
        let (session, side, (head, other_head)) = (session.into(), Side::After, heads);
        Self {
            id,
            session,
            turn,
            ledger,
            side,
            head,
            moved,
            has_leftovers,
            other_head,
            batches,
            kept,
            has_users_work,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    version: u32,
    pub records: Vec<Record>,
    /// For each session, the last turn that can no longer be undone.
    pub pruned: BTreeMap<String, u32>,
}

/// The right to change the history, and to make or remove a journal.
pub struct HistoryLock {
    file: PathBuf,
    _held: Held,
}

impl HistoryLock {
    pub fn take(folder: &Path) -> Result<Self> {
        let path = folder.join("history.lock");
        let held = Held(open_file(&path)?);
        held.0.lock().map_err(at(&path))?;
        Ok(Self { file: folder.join(FILE), _held: held })
    }

    pub fn load(&self) -> Result<History> {
        History::read(self.file.parent().unwrap_or(&self.file))
    }

    pub fn save(&self, history: &mut History) -> Result<()> {
        history.version = FORMAT;
        let path = self.file.with_extension("new");
        let mut draft = open_file(&path)?;
        let mut replace = || {
            draft.set_len(0)?;
            draft.write_all(&serde_json::to_vec(history)?)?;
            fs::rename(&path, &self.file)
        };
        replace().map_err(at(&self.file))
    }
}

impl History {
    /// Without the lock, it may be out of date at once.
    pub fn read(folder: &Path) -> Result<Self> {
        let file = folder.join(FILE);
        match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            read => parse_versioned(&read.map_err(at(&file))?, &file),
        }
    }

    /// Makes a record the newest, in place of any with its id.
    pub fn put(&mut self, record: Record) {
        self.records.retain(|known| known.id != record.id);
        self.records.push(Record { moved: nanos(SystemTime::now()), ..record });
        if let Some(oldest) = self.records.first().filter(|_| self.records.len() > TURN_LIMIT) {
            self.give_up(&oldest.id.clone());
        }
    }

    /// Returns whether there were any.
    pub fn dismiss_leftovers(&mut self) -> bool {
        let taken = self.records.iter_mut().map(|record| std::mem::take(&mut record.has_leftovers));
        taken.filter(|&had| had).count() > 0
    }

    pub fn batches(&self) -> impl Iterator<Item = u32> {
        self.records.iter().flat_map(|record| &record.batches).copied()
    }

    pub fn give_up(&mut self, id: &str) {
        let dropped = self.records.extract_if(.., |record| record.id == id);
        for record in dropped.filter(|record| record.side != Side::Before) {
            let last = self.pruned.entry(record.session).or_default();
            *last = record.turn.max(*last);
        }
        while self.pruned.len() > PRUNED_SESSION_LIMIT {
            self.pruned.pop_first();
        }
    }
}

/// Parses JSON that has a `version`, after looking at that alone.
pub fn parse_versioned<T: DeserializeOwned>(bytes: &[u8], file: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = |_| CheckpointError::Damaged(file.to_owned());
    if serde_json::from_slice::<Versioned>(bytes).map_err(damaged)?.version > FORMAT {
        return Err(CheckpointError::Newer(file.to_owned()));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
