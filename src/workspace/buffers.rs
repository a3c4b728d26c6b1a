//! Text that the user has typed in an editor and not saved.
//!
//! An editor only tells what text it holds. That differs from the file both when the user has typed
//! and when the editor has yet to notice a change on disk, so what the file held before each of the
//! agent's changes is remembered, and is never taken for unsaved text.

use std::collections::HashMap;
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::seen::hash;
use crate::protocol::FileChange;

/// The editor in which the user has the project open. Paths are absolute, and both methods block.
pub trait Editor: Debug + Send + Sync {
    /// None when the editor cannot say. The file on disk then counts.
    fn text(&self, path: &Path) -> Option<String>;

    fn set_text(&self, path: &Path, text: &str) -> io::Result<()>;
}

pub struct Buffers {
    editor: Arc<dyn Editor>,
    root: PathBuf,
    known: Mutex<HashMap<PathBuf, Buffer>>,
}

#[derive(Default)]
struct Buffer {
    standing: Standing,
    /// The hashes of what the file has held since the editor last agreed with it.
    outdated: Vec<String>,
}

#[derive(Default, PartialEq)]
enum Standing {
    #[default]
    Clean,
    /// The user typed over the content that has this hash.
    Unsaved(String),
    /// The agent saved the user's text. The editor does not know, so it will not reload the file.
    Saved,
    /// The buffer and the file each have changes that the other lacks.
    Diverged,
}

impl Buffers {
    pub(super) fn new(editor: Arc<dyn Editor>, root: PathBuf) -> Self {
        Self { editor, root, known: Mutex::default() }
    }

    /// What the file would hold if the user saved it now, unless that is `on_disk`. `stored` turns
    /// the editor's text into the file's bytes.
    pub fn unsaved(
        &self,
        path: &Path,
        on_disk: &[u8],
        stored: impl FnOnce(&str) -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        let held = stored(&self.editor.text(&self.root.join(path))?)?;
        self.with(path, |buffer| {
            if held == on_disk {
                buffer.outdated.clear();
                if buffer.standing != Standing::Saved {
                    buffer.standing = Standing::Clean;
                }
                return None;
            }
            if buffer.outdated.contains(&hash(&held)) {
                return None;
            }
            if buffer.standing != Standing::Diverged {
                buffer.standing = Standing::Unsaved(hash(on_disk));
            }
            Some(held)
        })
    }

    /// Whether saving the buffer would discard a change that the agent made to the file.
    pub fn has_diverged(&self, path: &Path) -> bool {
        self.with(path, |buffer| buffer.standing == Standing::Diverged)
    }

    pub fn note_saved(&self, path: &Path) {
        self.with(path, |buffer| buffer.standing = Standing::Saved);
    }

    /// Hands the editor a file's new text, if it would not reload the file by itself.
    pub fn refresh(&self, path: &Path, text: impl FnOnce() -> Option<String>) -> io::Result<()> {
        if self.with(path, |buffer| buffer.standing != Standing::Saved) {
            return Ok(());
        }
        let text = text().ok_or_else(|| io::Error::other("the file is no longer text"));
        let handed = text.and_then(|text| self.editor.set_text(&self.root.join(path), &text));
        let standing = if handed.is_ok() { Standing::Clean } else { Standing::Diverged };
        self.with(path, |buffer| buffer.standing = standing);
        handed
    }

    pub(super) fn changed_on_disk(&self, change: &FileChange) {
        let Some(before) = &change.before else { return };
        self.with(Path::new(&change.path), |buffer| {
            if matches!(&buffer.standing, Standing::Unsaved(over) if over == before) {
                buffer.standing = Standing::Diverged;
            }
            buffer.outdated.push(before.clone());
        });
    }

    fn with<T>(&self, path: &Path, look: impl FnOnce(&mut Buffer) -> T) -> T {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        look(known.entry(path.into()).or_default())
    }
}
