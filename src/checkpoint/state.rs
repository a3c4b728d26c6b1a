//! What can be at a path.

use serde::{Deserialize, Serialize};

use super::kept::KeptId;
use super::store::Hash;
use crate::protocol::ChangeKind;

pub const NEW_FOLDER: State = State::Folder { mode: 0o755, attributes: Attributes::Unknown };

/// Two states are equal if nothing that both of them know differs, wherever their content is kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Somebody looked, and found nothing but at most a socket. It never stands for a failed look.
    Absent,
    File(File),
    Link {
        target: Hash,
    },
    Folder {
        mode: u32,
        #[serde(default, skip_serializing_if = "Attributes::is_unknown")]
        attributes: Attributes,
    },
    Fifo {
        mode: u32,
    },
    /// Something that was not kept. The mark tells one version of it from another.
    Unread {
        mark: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct File {
    /// Left out where hashing would cost more than it tells: in caches, and for very much content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Hash>,
    pub mode: u32,
    #[serde(default, skip_serializing_if = "Attributes::is_unknown")]
    pub attributes: Attributes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// Where the content goes when it leaves the project. States with one id have one content.
    /// Without an id, the content is in the store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<KeptId>,
    /// Of git's index: a digest of what is staged. Even `git status` rewrites the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged: Option<u64>,
}

/// A file's size, and its modification time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub u64, pub i64);

/// Extended attributes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attributes {
    #[default]
    Unknown,
    None,
    /// An object of the store.
    Listed(Hash),
}

impl Attributes {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }

    fn object(self) -> Option<Hash> {
        if let Self::Listed(hash) = self { Some(hash) } else { None }
    }
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.is_unknown() || other.is_unknown() || self.object() == other.object()
    }
}

impl File {
    pub fn size(&self) -> Option<u64> {
        self.version.map(|Version(size, _)| size)
    }

    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self.staged.zip(other.staged), self.content.zip(other.content)) {
            (Some((one, other)), _) => one == other,
            (None, Some((one, other))) => one == other,
            (None, None) => self.version.is_some() && self.version == other.version,
        }
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        // The first format has neither a version nor set-id bits.
        let bits = if self.version.and(other.version).is_some() { 0o7777 } else { 0o777 };
        (self.mode ^ other.mode) & bits == 0
            && self.attributes == other.attributes
            && self.has_content_of(other)
    }
}

impl State {
    pub fn file(&self) -> Option<&File> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    /// Of a file's bytes or a link's target.
    pub fn hash(self) -> Option<Hash> {
        match self {
            Self::File(file) => file.content,
            Self::Link { target } => Some(target),
            _ => None,
        }
    }

    pub fn attributes(self) -> Attributes {
        match self {
            Self::File(File { attributes, .. }) | Self::Folder { attributes, .. } => attributes,
            _ => Attributes::Unknown,
        }
    }

    /// What it may need of the store.
    pub fn objects(self) -> impl Iterator<Item = Hash> {
        self.hash().into_iter().chain(self.attributes().object())
    }

    /// What it cannot be restored without.
    pub fn required(self) -> impl Iterator<Item = Hash> {
        let content = self.hash().filter(|_| self.kept().is_none());
        content.into_iter().chain(self.attributes().object())
    }

    pub fn kept(self) -> Option<KeptId> {
        self.file()?.kept
    }

    pub fn size(self) -> u64 {
        self.file().and_then(File::size).unwrap_or(0)
    }

    pub fn mark(self) -> Option<u64> {
        if let Self::Unread { mark } = self { Some(mark) } else { None }
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_unread(self) -> bool {
        matches!(self, Self::Unread { .. })
    }

    pub fn kind_of_change_to(self, next: Self) -> ChangeKind {
        match (self, next) {
            (Self::Absent, _) => ChangeKind::Created,
            (_, Self::Absent) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }
}
