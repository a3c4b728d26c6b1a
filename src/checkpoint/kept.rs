//! Files that have left the project, each as a hard link or a copy.
//!
//! A file is kept only when its content is about to go. Until then its id names no file here, so a
//! rename or a change of mode copies nothing.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::space;
use super::store::listed;
use crate::config::create_private_dir;

const FOLDER: &str = "kept";
const BLOCK: u64 = 4096;

/// The number of a batch, which is a folder, and of a file in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeptId(u32, u32);

impl KeptId {
    pub fn batch(self) -> u32 {
        self.0
    }

    fn name(self) -> PathBuf {
        Path::new(&batch_name(self.0)).join(self.1.to_string())
    }
}

fn batch_name(batch: u32) -> String {
    format!("{batch:08x}")
}

pub struct Kept {
    path: PathBuf,
    dir: Option<Dir>,
    /// The batch that new ids are in, and the last of those.
    last: KeptId,
    /// The batch whose folder was last seen to exist.
    made: Option<u32>,
}

impl Kept {
    pub fn in_store(store: &Path, batch: u32) -> Self {
        Self { path: store.join(FOLDER), dir: None, last: KeptId(batch, 0), made: None }
    }

    pub fn batch(&self) -> u32 {
        self.last.0
    }

    pub fn new_id(&mut self) -> KeptId {
        self.last.1 += 1;
        self.last
    }

    /// For a batch that an earlier process began.
    pub fn go_past(&mut self, id: KeptId) {
        if id.0 == self.last.0 {
            self.last.1 = self.last.1.max(id.1);
        }
    }

    pub fn has(&self, id: KeptId) -> bool {
        self.path.join(id.name()).symlink_metadata().is_ok()
    }

    pub fn open(&self, id: KeptId) -> io::Result<fs::File> {
        fs::File::open(self.path.join(id.name()))
    }

    /// Returns whether it was there.
    pub fn remove(&self, id: KeptId) -> bool {
        fs::remove_file(self.path.join(id.name())).is_ok()
    }

    fn dir_for(&mut self, id: KeptId) -> io::Result<&Dir> {
        if self.made != Some(id.0) {
            create_private_dir(&self.path.join(batch_name(id.0)))?;
            self.made = Some(id.0);
        }
        match &mut self.dir {
            Some(dir) => Ok(dir),
            none => {
                Ok(none.insert(Dir::open_ambient_dir(&self.path, cap_std::ambient_authority())?))
            }
        }
    }

    /// Takes no room, and fails on another file system.
    pub fn link(&mut self, id: KeptId, dir: &Dir, name: &Path) -> io::Result<()> {
        dir.hard_link(name, self.dir_for(id)?, id.name())
    }

    /// Returns the room that it took, for which see [`space::copy`].
    pub fn copy(
        &mut self,
        id: KeptId,
        from: &fs::File,
        may_take: impl FnOnce(u64) -> io::Result<()>,
    ) -> io::Result<u64> {
        // Half a copy must never pass for the file.
        let draft = id.name().with_extension("new");
        let kept = self.dir_for(id)?;
        let _ = kept.remove_file(&draft);
        let taken = space::copy(from, (kept, &draft), may_take)?;
        kept.rename(draft, kept, id.name()).map(|()| taken)
    }

    /// Gives a kept file a name in the project. Returns whether that is the very same file.
    pub fn bring_back(&mut self, id: KeptId, dir: &Dir, name: &Path) -> io::Result<bool> {
        if self.dir_for(id)?.hard_link(id.name(), dir, name).is_ok() {
            return Ok(true);
        }
        space::copy(&self.open(id)?, (dir, name), |_| Ok(())).map(|_| false)
    }

    /// Removes from these batches what is not `needed`, and returns the room that the rest takes.
    pub fn sweep(&mut self, batches: &[u32], needed: &HashMap<KeptId, u64>) -> u64 {
        let mut total = 0;
        for &batch in batches {
            let folder = self.path.join(batch_name(batch));
            for (name, path) in listed(&folder, "") {
                match name.parse().ok().and_then(|number| needed.get(&KeptId(batch, number))) {
                    Some(size) => total += size.next_multiple_of(BLOCK),
                    None => drop(fs::remove_file(path)),
                }
            }
            let _ = fs::remove_dir(folder);
        }
        self.made = None;
        total
    }

    /// Removes every other batch.
    pub fn retain(&self, batches: impl Iterator<Item = u32>) {
        let names: HashSet<_> = batches.map(batch_name).collect();
        for (_, path) in listed(&self.path, "").iter().filter(|(name, _)| !names.contains(name)) {
            let _ = fs::remove_dir_all(path);
        }
    }
}
