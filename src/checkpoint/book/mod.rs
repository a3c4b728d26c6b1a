//! One turn's record while it is being made: each write is `prepare`d for, `settle`d into the ledger
//! when its call ends, and the ledger is added to the history when the turn is closed.

mod close;
mod open;
mod prepare;
mod replay;
mod settle;
mod tools;

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

pub use self::close::Ending;
pub use self::prepare::Operation;
pub use self::settle::Moment;
use super::contents::Contents;
use super::disk::Disk;
use super::git::{self, Part};
use super::journal::{Journal, Step, Watch, batch_of};
use super::kept::{Kept, KeptId};
use super::ledger::{Delta, Ledger};
use super::path::RelPath;
use super::rules::Rules;
use super::state::State;
use super::store::{Hash, Store};
use super::touched::{Touch, Touched};
use super::{Checkpoints, Result, at, space};
use crate::protocol::FileChange;

pub const UNRECORDED: &str = "What some of this turn's calls changed was not recorded, and cannot \
                              be restored.";

/// The names of each inode that a command has open for writing. It outlasts turns.
pub type OpenFiles = HashMap<u64, Vec<RelPath>>;

pub struct Book {
    project: Checkpoints,
    pub store: Arc<Store>,
    pub disk: Disk,
    rules: Rules,
    kept: Kept,
    pub journal: Journal,
    pub ledger: Ledger,
    pub touched: Touched,
    /// The snapshot from before the calls that are running without a journal.
    pub watched: Option<Hash>,
    was_scanned: bool,
    /// By inode, the name that a command last gave to a file that had one already.
    second_names: HashMap<u64, RelPath>,
    /// The files that a path was parted from, as they have other names.
    parted: HashSet<KeptId>,
    /// In a tail, what was in each file that is open.
    copies: HashMap<RelPath, std::fs::File>,
    /// The room that copies have taken, and that new content has taken in the store.
    copied: u64,
    stored: u64,
}

impl Book {
    pub fn new(project: &Checkpoints, store: Arc<Store>, disk: Disk, journal: Journal) -> Self {
        Self {
            project: project.clone(),
            store,
            disk,
            rules: Rules::default(),
            kept: Kept::in_store(&project.folder, batch_of(&journal.id)),
            journal,
            ledger: Ledger::default(),
            touched: Touched::default(),
            watched: None,
            was_scanned: false,
            second_names: HashMap::new(),
            parted: HashSet::new(),
            copies: HashMap::new(),
            copied: 0,
            stored: 0,
        }
    }

    fn touch(&mut self, touch: Touch) {
        self.journal.add(&touch);
        let in_tail = self.journal.opening.is_tail.then(|| touch.path.clone());
        self.touched.apply(touch);
        in_tail.inspect(|path| self.hold_copy(path));
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.store.flush().map_err(io::Error::other)?;
        self.journal.flush()
    }

    /// Whether a path that the turn has touched was there when it began.
    fn was_there(&self, path: &RelPath) -> Option<bool> {
        let pending = || {
            let pending = self.touched.paths.get(path)?;
            Some(pending.original.as_deref().copied().unwrap_or(pending.found.state))
        };
        let found = self.ledger.items.get(path).map(|item| item.found()).or_else(pending)?;
        Some(found != State::Absent)
    }

    /// Adds changes to the ledger, and writes them to the journal with all that is under way.
    pub fn record(&mut self, delta: Delta) -> Result<Vec<FileChange>> {
        let delta = self.complete(delta);
        let changes = delta.list();
        let watches =
            self.watched.iter().map(|&snapshot| Watch { snapshot, paths: None }).collect();
        let (notes, pending) = (self.ledger.notes.clone(), self.touched.story());
        let step = Step { delta, notes, watches, pending };
        self.journal.add(&step);
        self.ledger.absorb(step.delta);
        space::release_if_full(&self.project.folder);
        self.flush().map_err(at(&self.project.folder)).map(|()| changes)
    }

    /// Leaves out what is no change to git, and marks what a scan could hold only in memory.
    pub fn complete(&mut self, mut delta: Delta) -> Delta {
        self.was_scanned |= self.watched.is_some();
        let contents = Contents::new(&self.store, &self.kept, &self.disk, &self.ledger);
        delta.changes.retain_mut(|change| {
            for state in [&mut change.before, &mut change.after] {
                if !delta.is_exact && state.required().any(|hash| !self.store.secure(hash)) {
                    *state = State::Unread { mark: fastrand::u64(..) };
                }
                if git::part(&change.path) == Some(Part::Index)
                    && let Some(index) =
                        contents.read(&change.path, *state, git::INDEX_LIMIT).ok().flatten()
                    && let State::File(file) = state
                {
                    file.staged = git::staged(&index);
                }
            }
            git::part(&change.path) != Some(Part::Index) || change.before != change.after
        });
        delta
    }
}
