//! The paths that the turn's calls have touched, and whose change is not in the ledger yet.

use std::collections::{BTreeMap, HashMap};
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::kept::KeptId;
use super::path::RelPath;
use super::stamp::Stamp;
use super::state::{State, Version};
use super::store::{Fields, Hash};

/// How our last write left a path. If it is otherwise now, someone else has changed it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Left {
    /// The write is under way.
    Changing,
    /// With this inode, which a command has open for writing.
    Open(u64),
    As(Stamp),
    /// Someone else wrote while a command had it open.
    Mixed,
}

impl Left {
    pub fn allows(self, now: Stamp) -> bool {
        match self {
            Self::Changing => true,
            Self::Open(inode) => now.is_file() && now.inode == inode,
            Self::As(left) => left.is_like(now),
            Self::Mixed => false,
        }
    }
}

/// What was at a path before we wrote to it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Found {
    pub state: State,
    #[serde(default, skip_serializing_if = "is_nothing")]
    pub stamp: Stamp,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub by_tool: bool,
}

fn is_nothing(stamp: &Stamp) -> bool {
    !stamp.exists()
}

/// One step in a path's story, as the journal has it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Touch {
    pub path: RelPath,
    /// Given the first time, and again when someone else has changed the path since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<Found>,
    pub left: Left,
}

pub struct Pending {
    pub found: Found,
    /// What we found first, if `found` is someone else's later version.
    pub original: Option<Box<State>>,
    pub left: Left,
}

/// Content that a state names, and that is still only in the project. It follows its inode through
/// renames, and is kept when that is about to be overwritten or lost.
#[derive(Clone, Copy)]
pub struct Loan {
    pub id: KeptId,
    pub version: Version,
    pub content: Option<Hash>,
}

#[derive(Default)]
pub struct Touched {
    pub paths: BTreeMap<RelPath, Pending>,
    /// By `identity`.
    pub loans: HashMap<u64, Loan>,
}

/// Windows shows no inodes.
pub fn identity(path: &RelPath, stamp: Stamp) -> u64 {
    match stamp.inode {
        0 => Fields(&Hash::of(path.bytes()).0).u64().unwrap_or_default(),
        inode => inode,
    }
}

impl Touched {
    pub fn apply(&mut self, Touch { path, found, left }: Touch) {
        match (self.paths.get_mut(&path), found) {
            (Some(pending), Some(found)) => {
                let earlier = std::mem::replace(&mut pending.found, found);
                // A call that left the path as it was has no part in what happened to it since.
                if !matches!(pending.left, Left::As(left) if left.is_like(earlier.stamp)) {
                    pending.original.get_or_insert(Box::new(earlier.state));
                }
                pending.left = left;
            }
            (Some(pending), None) => pending.left = left,
            (None, Some(found)) => {
                drop(self.paths.insert(path, Pending { found, original: None, left }))
            }
            (None, None) => {}
        }
    }

    pub fn loan(&mut self, path: &RelPath, stamp: Stamp) -> Option<&mut Loan> {
        let loan = self.loans.get_mut(&identity(path, stamp))?;
        (stamp.is_file() && loan.version == stamp.version()).then_some(loan)
    }

    /// The touches that say all that is pending.
    pub fn story(&self) -> Vec<Touch> {
        let touch = |(path, pending): (&RelPath, &Pending)| Touch {
            path: path.clone(),
            found: Some(pending.found),
            left: pending.left,
        };
        self.paths.iter().map(touch).collect()
    }
}
