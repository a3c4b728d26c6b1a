//! Git's own state as part of a turn. Its folders are kept like any others, with these exceptions.
//!
//! - A new object stays when its turn is undone. It changes nothing by being there, and the user's
//!   next commit may rely on it.
//! - HEAD, refs, the index and the stash go back together with the files, or nothing does.

use std::fmt;

use super::path::{OUTER_GIT, RelPath};
use super::store::{Fields, Hash};
use crate::workspace::git::{self, GitError, Head, Repository};

pub const FOLDER: &[u8] = b".git";
pub const INDEX_LIMIT: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Object,
    Index,
    /// HEAD, a ref, or the list of stashes.
    Ref,
    /// Settings and hooks.
    Control,
    /// Logs, messages and the like, which any git command may rewrite.
    Incidental,
}

impl Part {
    pub fn is_state(self) -> bool {
        matches!(self, Self::Index | Self::Ref)
    }
}

/// The git folder that a path lies inside.
pub fn folder_of(path: &RelPath) -> Option<RelPath> {
    let depth = path.names().position(|name| name == FOLDER || name == OUTER_GIT)? + 1;
    Some(path.first(depth)).filter(|folder| folder != path)
}

/// `None` outside git's folders. Those of submodules and worktrees lie inside the main one.
pub fn part(path: &RelPath) -> Option<Part> {
    let mut names = path.names().skip_while(|&name| name != FOLDER && name != OUTER_GIT).skip(1);
    let last = path.split().1;
    let mut part = None;
    while let Some(name) = names.next() {
        part = Some(match name {
            b"objects" => return Some(Part::Object),
            b"logs" if names.next() == Some(b"refs") && names.next() == Some(b"stash") => Part::Ref,
            b"logs" => return Some(Part::Incidental),
            b"refs" | b"reftable" if !last.ends_with(b".lock") => return Some(Part::Ref),
            b"hooks" => return Some(Part::Control),
            b"HEAD" | b"packed-refs" => Part::Ref,
            b"index" => Part::Index,
            b"config" | b"config.worktree" => Part::Control,
            _ => Part::Incidental,
        });
    }
    part
}

/// `None` for an index that cannot be read, which is then compared like any file.
pub fn staged(index: &[u8]) -> Option<u64> {
    Fields(&Hash::of(&git::staged(index)?).0).u64()
}

/// Where HEAD is. It is stored as it is shown: `COMMIT`, or `COMMIT on BRANCH`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Position(String);

impl Position {
    pub fn of(root: &std::path::Path) -> Self {
        let found = Repository::find(root);
        Self(match found.and_then(|found| found.map(|repository| repository.head()).transpose()) {
            Ok(Some(Head::Reftable { state })) => format!("refs {state:.12}"),
            Ok(Some(head)) => {
                let branch = head.branch().map(|branch| format!(" on {branch}"));
                format!(
                    "{:.12}{}",
                    head.commit().unwrap_or("no commit"),
                    branch.unwrap_or_default()
                )
            }
            Ok(None) | Err(GitError::Unverified(_)) => "no commit".into(),
            Err(_) => "unreadable".into(),
        })
    }

    pub fn commit(&self) -> &str {
        self.0.split_once(" on ").map_or(&self.0, |(commit, _)| commit)
    }

    pub fn branch(&self) -> Option<&str> {
        self.0.split_once(" on ").map(|(_, branch)| branch)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}
