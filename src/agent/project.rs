//! Notices when the project's folder is deleted, moved or replaced under a session.
//!
//! File tools work through a handle of the folder, while commands and snapshots go by its path. Once
//! the two part, a change could escape undo and the log.

use std::io;
use std::path::{Path, PathBuf};

use super::EngineError;

pub struct ProjectFolder {
    path: PathBuf,
    /// Held open, so that no new folder can get its inode.
    #[cfg(unix)]
    handle: std::fs::File,
}

impl ProjectFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.into(),
            #[cfg(unix)]
            handle: std::fs::File::open(path)?,
        })
    }

    pub fn check(&self) -> Result<(), EngineError> {
        if self.is_in_place() {
            return Ok(());
        }
        Err(EngineError(format!(
            "the project folder {} no longer exists: it was deleted, moved or replaced. Put it \
             back, then carry on with --continue",
            self.path.display()
        )))
    }

    #[cfg(unix)]
    fn is_in_place(&self) -> bool {
        use std::os::unix::fs::MetadataExt;
        match (self.handle.metadata(), self.path.metadata()) {
            (Ok(held), Ok(found)) => (held.dev(), held.ino()) == (found.dev(), found.ino()),
            _ => false,
        }
    }

    #[cfg(not(unix))]
    fn is_in_place(&self) -> bool {
        self.path.is_dir()
    }
}
