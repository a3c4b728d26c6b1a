//! Compares a project's files with the state that a log leaves them in.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::record::Record;
use super::{AuditError, Defect};
use crate::protocol::{ChangeKind, FileChange};

#[derive(Clone, Debug, Default, Serialize)]
pub struct FileCheck {
    pub matching: usize,
    pub differing: Vec<Difference>,
    /// Changed paths for which the log has no hash: folders, and files too large to read.
    pub unchecked: Vec<String>,
    /// Calls with an intent and no result. What they changed is not in the log.
    pub unfinished_calls: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub path: String,
    pub found: Found,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Found {
    #[error("it is missing")]
    Nothing,
    #[error("its content differs")]
    OtherContent,
    #[error("it exists, but the run deleted it")]
    NotDeleted,
    #[error("it cannot be read ({0})")]
    Unreadable(String),
}

/// The last change to each path.
#[derive(Default)]
pub struct Expected {
    changes: BTreeMap<String, LastChange>,
    open_calls: HashSet<(String, Option<String>)>,
}

struct LastChange {
    session: String,
    time: String,
    kind: ChangeKind,
    after: Option<String>,
}

impl Expected {
    pub fn take_in(&mut self, record: &Record) -> Result<(), Defect> {
        #[derive(Deserialize)]
        struct Data {
            call_id: Option<String>,
            #[serde(default)]
            changes: Vec<FileChange>,
        }
        let Data { call_id, changes } = serde_json::from_str(record.data.get())?;
        let Record { session, time, .. } = record;
        match record.kind.as_str() {
            "tool_intent" => _ = self.open_calls.insert((session.clone(), call_id)),
            "tool_result" => _ = self.open_calls.remove(&(session.clone(), call_id)),
            _ => {}
        }
        for FileChange { path, kind, after, .. } in changes {
            // The chain orders one session. Only the clock orders two.
            let superseded = |last: &LastChange| last.session == *session || last.time <= *time;
            if self.changes.get(&path).is_none_or(superseded) {
                let (session, time) = (session.clone(), time.clone());
                self.changes.insert(path, LastChange { session, time, kind, after });
            }
        }
        Ok(())
    }

    pub fn compare(self, root: &Path) -> Result<FileCheck, AuditError> {
        let project = Dir::open_ambient_dir(root, cap_std::ambient_authority())
            .map_err(AuditError::io("open", root))?;
        let mut check = FileCheck { unfinished_calls: self.open_calls.len(), ..Default::default() };
        for (path, last) in self.changes {
            let expected = match (last.kind, last.after) {
                (ChangeKind::Deleted, _) => OnDisk::Nothing,
                (_, Some(hash)) => OnDisk::Content(hash),
                (_, None) => {
                    check.unchecked.push(path);
                    continue;
                }
            };
            let found = match look_up(&project, &path, &expected) {
                Ok(found) if found == expected => {
                    check.matching += 1;
                    continue;
                }
                Ok(OnDisk::Nothing) => Found::Nothing,
                Ok(_) if expected == OnDisk::Nothing => Found::NotDeleted,
                Ok(_) => Found::OtherContent,
                Err(error) => Found::Unreadable(error.to_string()),
            };
            check.differing.push(Difference { path, found });
        }
        Ok(check)
    }
}

#[derive(PartialEq)]
enum OnDisk {
    Nothing,
    /// The hash of a file's bytes or of a link's target.
    Content(String),
    /// A folder, a device or the like.
    Other,
}

/// The log spells a byte that is no UTF-8 as `\xe9`, which a name may also hold as it stands.
fn look_up(project: &Dir, path: &str, expected: &OnDisk) -> io::Result<OnDisk> {
    let literal = look(project, Path::new(path))?;
    match unescaped(path).filter(|_| literal == OnDisk::Nothing || literal != *expected) {
        Some(raw) => {
            look(project, &raw).map(|found| if found == OnDisk::Nothing { literal } else { found })
        }
        None => Ok(literal),
    }
}

#[cfg(unix)]
fn unescaped(path: &str) -> Option<PathBuf> {
    let mut pieces = path.split("\\x");
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte @ 0x80..) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            _ => bytes.extend(b"\\x".iter().chain(piece.as_bytes())),
        }
    }
    let raw: std::ffi::OsString = std::os::unix::ffi::OsStringExt::from_vec(bytes);
    raw.to_str().is_none().then(|| raw.into())
}

#[cfg(not(unix))]
fn unescaped(_: &str) -> Option<PathBuf> {
    None
}

/// Follows no link at all. The log's paths pass through none, so nothing is "at" one that does.
fn look(project: &Dir, path: &Path) -> io::Result<OnDisk> {
    let mut names = path.components().map(|component| match component {
        Component::Normal(name) => Ok(name),
        _ => Err(io::Error::other("it is not a path inside the project")),
    });
    let Some(name) = names.next_back().transpose()? else { return Ok(OnDisk::Other) };
    let kind_of = |folder: &Dir, name| match folder.symlink_metadata(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => found.map(|metadata| Some(metadata.file_type())),
    };
    let mut folder = project.try_clone()?;
    for parent in names {
        let parent = parent?;
        if !kind_of(&folder, parent)?.is_some_and(|kind| kind.is_dir()) {
            return Ok(OnDisk::Nothing);
        }
        folder = folder.open_dir_nofollow(parent)?;
    }
    match kind_of(&folder, name)? {
        None => Ok(OnDisk::Nothing),
        Some(kind) if kind.is_symlink() => {
            hash(folder.read_link_contents(name)?.as_os_str().as_encoded_bytes())
        }
        Some(kind) if kind.is_file() => {
            let mut options = OpenOptions::new();
            options.read(true).follow(FollowSymlinks::No).nonblock(true);
            hash(folder.open_with(name, &options)?)
        }
        Some(_) => Ok(OnDisk::Other),
    }
}

fn hash(mut content: impl Read) -> io::Result<OnDisk> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(OnDisk::Content(hex::encode(hasher.finalize()))),
            length => hasher.update(&buffer[..length]),
        }
    }
}
