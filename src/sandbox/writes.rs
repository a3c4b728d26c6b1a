//! What a sandbox tells whoever keeps a file before a command changes it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::cancel::CancelToken;

/// One system call. Its paths are absolute, and lead through no link.
#[derive(Clone, Copy, Debug)]
pub enum Write<'a> {
    /// Makes a file that has no name yet.
    Unnamed,
    Create(&'a Path),
    /// Gives a file this further name.
    Link(&'a Path),
    /// Truncates a file, or opens it for writing.
    Content(&'a Path),
    /// Sets the mode, or an extended attribute.
    Attributes(&'a Path),
    Times(&'a Path),
    Remove(&'a Path),
    Rename {
        from: &'a Path,
        to: &'a Path,
    },
    Exchange(&'a Path, &'a Path),
}

/// What a write would destroy, and why it cannot be kept.
#[derive(Clone, Debug)]
pub struct Unkept {
    pub path: String,
    pub cause: String,
}

/// Whether a write may destroy what cannot be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Refused,
    Allowed,
}

/// News of a file that commands had open for writing, by its inode.
#[derive(Clone, Copy, Debug)]
pub enum Closing {
    /// No command has it open any more.
    Closed(u64),
    /// Some other program had it open for writing too.
    Shared(u64),
}

pub trait WriteJournal: Send + Sync {
    /// Commands can change nothing in these folders but through `around`.
    fn folders(&self) -> Vec<PathBuf>;

    /// Calls `perform`, unless it returns an error. That gives the inode which it opened for writing.
    fn around(
        &self,
        write: Write,
        loss: Loss,
        perform: &mut dyn FnMut() -> Option<u64>,
    ) -> Result<(), Unkept>;

    /// Also called with no news, when a command has paused.
    fn hear(&self, news: &[Closing]);
}

/// Blocks until it is known whether a write may go ahead. An error is the reason why not.
pub type LossQuestion = Arc<dyn Fn(&Unkept, &CancelToken) -> Result<(), String> + Send + Sync>;

#[derive(Clone)]
pub struct Journaling {
    pub journal: Arc<dyn WriteJournal>,
    pub may_lose: LossQuestion,
}
