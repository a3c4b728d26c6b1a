//! A folder's files, held in memory, so that what is graded cannot change after it was read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::EvalError;
use crate::config::jsonc::read_bounded;

const MAX_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 50_000;
const DIFF_TIME: Duration = Duration::from_secs(1);
/// Left out of every copy, and of `repo_hash`.
const BY_PRODUCTS: [&str; 4] = [".git", "__pycache__", ".pytest_cache", ".venv"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    File { bytes: Arc<[u8]>, executable: bool },
    Link(PathBuf),
}

impl Entry {
    pub fn text(text: &str) -> Self {
        Self::File { bytes: text.as_bytes().into(), executable: false }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::File { bytes, .. } => bytes,
            Self::Link(target) => target.as_os_str().as_encoded_bytes(),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        let text = str::from_utf8(self.bytes()).ok().filter(|text| !text.contains('\0'));
        text.filter(|_| matches!(self, Self::File { .. }))
    }
}

/// Paths are relative. No entry lies below another, so writing a tree never follows a link.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree(BTreeMap<PathBuf, Entry>);

pub fn is_by_product(path: &Path) -> bool {
    BY_PRODUCTS.iter().any(|name| path.ends_with(name))
}

impl Tree {
    /// Follows no link below `root`. Sockets, pipes and devices are left out.
    pub fn read(root: &Path, skip: impl Fn(&Path) -> bool) -> Result<Self, EvalError> {
        let (mut tree, mut pending) = (Self::default(), vec![PathBuf::new()]);
        let (mut room, mut seen) = (MAX_BYTES, 0);
        while let Some(folder) = pending.pop() {
            let place = root.join(&folder);
            for entry in fs::read_dir(&place).map_err(EvalError::io("read", &place))? {
                let entry = entry.map_err(EvalError::io("read", &place))?;
                let (path, full) = (folder.join(entry.file_name()), entry.path());
                if skip(&path) {
                    continue;
                }
                let metadata = entry.metadata().map_err(EvalError::io("read", &full))?;
                seen += 1;
                if seen > MAX_ENTRIES || metadata.len() > room {
                    let limit = "it holds more than the limit of 50,000 files or 256 MiB";
                    return Err(EvalError::invalid(root, limit));
                }
                if metadata.is_dir() {
                    pending.push(path);
                } else if metadata.is_symlink() {
                    let target = fs::read_link(&full).map_err(EvalError::io("read", &full))?;
                    tree.0.insert(path, Entry::Link(target));
                } else if metadata.is_file() {
                    let bytes = read_bounded(&full, room).map_err(EvalError::io("read", &full))?;
                    room -= bytes.len() as u64;
                    let executable = is_executable(&metadata);
                    tree.0.insert(path, Entry::File { bytes: bytes.into(), executable });
                }
            }
        }
        Ok(tree)
    }

    /// A folder that a task need not have.
    pub fn read_optional(root: &Path) -> Result<Self, EvalError> {
        if root.is_dir() { Self::read(root, is_by_product) } else { Ok(Self::default()) }
    }

    /// Into a folder that holds none of these paths.
    pub fn write(&self, root: &Path) -> Result<(), EvalError> {
        for (path, entry) in &self.0 {
            let full = root.join(path);
            write_entry(&full, entry).map_err(EvalError::io("write", &full))?;
        }
        Ok(())
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.0.get(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Entry)> {
        self.0.iter().map(|(path, entry)| (path.as_path(), entry))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The paths at or below `path`.
    pub fn under<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        let from = self.0.range(path.to_owned()..).map(|(found, _)| found.as_path());
        from.take_while(move |found| found.starts_with(path))
    }

    /// Puts `entry` there, or nothing. An entry displaces whatever is in its way.
    pub fn set(&mut self, path: &Path, entry: Option<Entry>) {
        let Some(entry) = entry else {
            self.0.remove(path);
            return;
        };
        let in_the_way: Vec<_> =
            self.under(path).chain(path.ancestors()).map(Path::to_owned).collect();
        for other in in_the_way {
            self.0.remove(&other);
        }
        self.0.insert(path.into(), entry);
    }

    pub fn overlaid(&self, top: &Self) -> Self {
        let mut tree = self.clone();
        top.iter().for_each(|(path, entry)| tree.set(path, Some(entry.clone())));
        tree
    }

    /// The paths that are added, removed or changed in `other`.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<&'a Path> {
        let paths: BTreeSet<_> =
            self.0.keys().chain(other.0.keys()).map(PathBuf::as_path).collect();
        paths.into_iter().filter(|path| self.get(path) != other.get(path)).collect()
    }

    /// `repo_hash`. A map of paths is ordered by their components, as the format demands.
    pub fn hash(&self) -> String {
        let mut hasher = Sha256::new();
        for (path, entry) in &self.0 {
            hasher.update(slashed(path));
            hasher.update(entry.bytes());
        }
        hex::encode(&hasher.finalize()[..8])
    }

    pub fn diff(&self, after: &Self) -> String {
        let mut diff = String::new();
        for path in self.differences(after) {
            let (name, sides) = (slashed(path), [self.get(path), after.get(path)]);
            let change = match sides {
                [None, _] => "added",
                [_, None] => "deleted",
                _ => "modified",
            };
            diff += &format!("--- {name} ({change})\n");
            if let [Some(old), Some(new)] = sides.map(|side| side.map_or(Some(""), Entry::as_text))
            {
                let lines = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
                let (from, to) = (format!("a/{name}"), format!("b/{name}"));
                diff += &lines.unified_diff().header(&from, &to).to_string();
            }
        }
        diff
    }
}

impl FromIterator<(PathBuf, Entry)> for Tree {
    fn from_iter<I: IntoIterator<Item = (PathBuf, Entry)>>(entries: I) -> Self {
        let mut tree = Self::default();
        entries.into_iter().for_each(|(path, entry)| tree.set(&path, Some(entry)));
        tree
    }
}

pub fn slashed(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// `text` as a path that stays inside the folder to which it is joined.
pub fn inner_path(text: &str) -> Option<PathBuf> {
    use std::path::Component::{CurDir, Normal};
    let parts = Path::new(text).components().filter(|part| *part != CurDir);
    let path: Option<PathBuf> =
        parts.map(|part| matches!(part, Normal(_)).then_some(part)).collect();
    path.filter(|path| path.file_name().is_some())
}

fn write_entry(path: &Path, entry: &Entry) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match entry {
        #[cfg(unix)]
        Entry::Link(target) => std::os::unix::fs::symlink(target, path),
        #[cfg(unix)]
        Entry::File { bytes, executable: true } => {
            fs::write(path, bytes)?;
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        }
        _ => fs::write(path, entry.bytes()),
    }
}

#[cfg(unix)]
fn is_executable(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o100 != 0
}

#[cfg(not(unix))]
fn is_executable(_: &fs::Metadata) -> bool {
    false
}
