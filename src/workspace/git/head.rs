//! Where HEAD stands.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{GitError, POINTER_LIMIT, Repository, path_from, read, split};

const PACKED_REFS_LIMIT: u64 = 512 << 20;
const TABLE_LIST_LIMIT: u64 = 1 << 20;
/// As in git.
const SYMBOLIC_DEPTH: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Head {
    /// `commit` is `None` before the branch's first commit.
    Branch {
        name: String,
        commit: Option<String>,
    },
    Detached {
        commit: String,
    },
    /// Refs in the reftable format are not read. `state` changes whenever any of them does.
    Reftable {
        state: String,
    },
}

impl Head {
    pub fn commit(&self) -> Option<&str> {
        match self {
            Self::Branch { commit, .. } => commit.as_deref(),
            Self::Detached { commit } => Some(commit),
            Self::Reftable { .. } => None,
        }
    }

    pub fn branch(&self) -> Option<&str> {
        match self {
            Self::Branch { name, .. } => Some(name),
            _ => None,
        }
    }
}

impl Repository {
    pub fn head(&self) -> Result<Head, GitError> {
        let file = self.git_dir.join("HEAD");
        let damaged = || GitError::Damaged(file.clone());
        let mut value = read(&file, POINTER_LIMIT)?.ok_or_else(damaged)?;
        let mut branch = None;
        for _ in 0..=SYMBOLIC_DEPTH {
            let Some(target) = value.strip_prefix(b"ref:").map(<[u8]>::trim_ascii) else {
                let commit = object_id(&value).ok_or_else(damaged)?;
                return Ok(match branch {
                    Some(name) => Head::Branch { name, commit: Some(commit) },
                    None => Head::Detached { commit },
                });
            };
            if target == b"refs/heads/.invalid" {
                return self.reftable();
            }
            if !is_ref_name(target) {
                break;
            }
            let name = target.strip_prefix(b"refs/heads/").unwrap_or(target);
            let name = String::from_utf8_lossy(name).into_owned();
            match self.ref_value(target)? {
                Some(next) => (value, branch) = (next, Some(name)),
                None => return Ok(Head::Branch { name, commit: None }),
            }
        }
        Err(damaged())
    }

    fn ref_value(&self, name: &[u8]) -> Result<Option<Vec<u8>>, GitError> {
        if let Some(loose) = read(&self.common_dir.join(path_from(name.to_vec())), POINTER_LIMIT)? {
            return Ok(Some(loose));
        }
        let packed = read(&self.common_dir.join("packed-refs"), PACKED_REFS_LIMIT)?;
        let packed = packed.unwrap_or_default();
        let mut lines = packed.split(|&byte| byte == b'\n').filter_map(|line| split(line, b' '));
        Ok(lines.find(|(_, listed)| listed.trim_ascii() == name).map(|(id, _)| id.to_vec()))
    }

    fn reftable(&self) -> Result<Head, GitError> {
        let mut state = Sha256::new();
        for folder in [&self.git_dir, &self.common_dir] {
            let tables = read(&folder.join("reftable/tables.list"), TABLE_LIST_LIMIT)?;
            state.update(tables.unwrap_or_default());
        }
        Ok(Head::Reftable { state: hex::encode(state.finalize()) })
    }
}

fn object_id(text: &[u8]) -> Option<String> {
    let id = str::from_utf8(text.trim_ascii()).ok()?;
    let valid = matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid.then(|| id.to_ascii_lowercase())
}

/// Enough of git's rule that a name cannot lead out of `refs/` or hold a control character.
fn is_ref_name(name: &[u8]) -> bool {
    name.starts_with(b"refs/")
        && name.iter().all(|&byte| byte > b' ' && !b"\x7f\\:".contains(&byte))
        && name.split(|&byte| byte == b'/').all(|part| !matches!(part, [] | [b'.', ..]))
}
