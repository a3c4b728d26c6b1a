//! The content that the model last saw in each file. Hashes are compared, never times.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Default)]
pub struct Seen(Mutex<State>);

#[derive(Default)]
struct State {
    hashes: HashMap<PathBuf, String>,
    unsaved: BTreeSet<PathBuf>,
}

/// One update of the record, as a session stores it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenFile {
    pub path: String,
    /// None once the file is forgotten.
    pub sha256: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    NeverSeen,
    Current,
    Changed,
}

pub(super) fn hash(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

impl State {
    fn set(&mut self, path: &Path, hash: Option<String>) {
        let before = match &hash {
            Some(hash) => self.hashes.insert(path.into(), hash.clone()),
            None => self.hashes.remove(path),
        };
        if before != hash {
            self.unsaved.insert(path.into());
        }
    }
}

impl Seen {
    pub fn record(&self, path: &Path, content: &[u8]) {
        let hash = hash(content);
        self.state().set(path, Some(hash));
    }

    pub fn forget(&self, path: &Path) {
        self.state().set(path, None);
    }

    pub fn moved(&self, from: &Path, to: &Path) {
        let mut state = self.state();
        let hash = state.hashes.get(from).cloned();
        state.set(from, None);
        state.set(to, hash);
    }

    pub fn compare(&self, path: &Path, content: &[u8]) -> Freshness {
        let known = self.state().hashes.get(path).cloned();
        match known {
            None => Freshness::NeverSeen,
            Some(known) if known == hash(content) => Freshness::Current,
            Some(_) => Freshness::Changed,
        }
    }

    /// The updates since the last call.
    pub fn drain(&self) -> Vec<SeenFile> {
        let mut state = self.state();
        let update = |path: PathBuf, state: &State| SeenFile {
            sha256: state.hashes.get(&path).cloned(),
            path: path.to_string_lossy().into_owned(),
        };
        std::mem::take(&mut state.unsaved).into_iter().map(|path| update(path, &state)).collect()
    }

    /// Replays drained updates, oldest first.
    pub fn restore(&self, updates: impl IntoIterator<Item = SeenFile>) {
        let mut state = self.state();
        for SeenFile { path, sha256 } in updates {
            match sha256 {
                Some(hash) => state.hashes.insert(path.into(), hash),
                None => state.hashes.remove(Path::new(&path)),
            };
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
