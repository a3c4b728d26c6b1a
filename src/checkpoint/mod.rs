//! Snapshots of the project, and undo. Every function here blocks.
//!
//! A snapshot is a `tree` of folders that `scan` builds and `store` keeps, and it is its own stat
//! cache. A `turn` takes one before and one after each call, and adds what `compare` finds to its
//! `ledger`. The `journal` holds that ledger while the turn runs, and the `history` afterwards.
//! `restore` moves a ledger's paths from one of their two states to the other, by `plan` and `apply`.

mod apply;
mod arrivals;
mod compare;
mod diff;
mod history;
mod journal;
mod ledger;
mod patch;
mod path;
mod plan;
mod prune;
mod restore;
mod rules;
mod scan;
mod store;
mod tree;
mod turn;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use restore::{Asker, Outcome, Restore};
pub use turn::{Found, Scope, Step, Turn};

use crate::audit::AuditError;
use crate::config::{DataDir, UndoSection, project_key};
use crate::workspace::git::{GitError, Head, Repository};

/// Of the index, the objects, the history and the journals alike.
const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("there is nothing to {0}: no such turn is recorded for this project.")]
    NothingTo(&'static str),
    #[error(
        "git's HEAD has moved since turn {turn} (from {then} to {now}), so nothing was changed. Use --force to go ahead."
    )]
    HeadMoved { turn: u32, then: String, now: String },
    #[error(
        "session {0} is in the middle of a turn in this project. Let it end, or stop it, and try again."
    )]
    Running(String),
    #[error(
        "the snapshots of turn {0} and earlier were pruned, so nothing was changed. Choose a later turn."
    )]
    Pruned(u32),
    #[error("a snapshot is missing or damaged in {}, so nothing was changed. This turn cannot be restored.", .0.display())]
    Missing(PathBuf),
    #[error("{} is damaged. Remove the folder that holds it to start this project's undo history afresh.", .0.display())]
    Damaged(PathBuf),
    #[error("{} was written by a newer Tera Pilot. Upgrade, or remove the folder that holds it.", .0.display())]
    Newer(PathBuf),
    #[error("undo cannot use {}: {cause}. Check its permissions and the free space on its disk.", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("the project folder {} no longer exists. Put it back, or start in another folder.", .0.display())]
    ProjectGone(PathBuf),
    #[error("{} is not a path inside the project.", .0.display())]
    Outside(PathBuf),
    #[error("{0}")]
    TooLarge(String),
    #[error("the snapshot was cancelled.")]
    Cancelled,
    #[error(transparent)]
    Audit(#[from] AuditError),
}

type Result<T, E = CheckpointError> = std::result::Result<T, E>;

fn at(path: &Path) -> impl FnOnce(io::Error) -> CheckpointError {
    move |cause| CheckpointError::Io { path: path.to_owned(), cause }
}

/// One project's snapshots and history.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    data: DataDir,
    root: PathBuf,
    folder: PathBuf,
    limits: UndoSection,
}

impl Checkpoints {
    /// `root` is the project's resolved path. Nothing is read or created yet.
    pub fn open(data: &DataDir, root: &Path, limits: &UndoSection) -> Self {
        let folder = data.path().join("undo").join(project_key(root));
        Self { data: data.clone(), root: root.to_owned(), folder, limits: limits.clone() }
    }

    /// Nothing is read or created yet.
    pub fn begin_turn(&self, session: &str, number: u32) -> Turn {
        Turn::new(self.clone(), session, number)
    }

    /// A text that changes when HEAD moves to another commit.
    fn head(&self) -> String {
        let found = Repository::find(&self.root);
        match found.and_then(|found| found.map(|repository| repository.head()).transpose()) {
            Ok(Some(Head::Reftable { state })) => format!("refs {state:.12}"),
            Ok(Some(head)) => format!("{:.12}", head.commit().unwrap_or("no commit")),
            Ok(None) | Err(GitError::Unverified(_)) => "no commit".into(),
            Err(_) => "unreadable".into(),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
