//! Why a restore leaves a path alone.

#[derive(Clone, Debug, PartialEq)]
pub enum Why {
    NotKept,
    UncoveredFolder,
    Missing,
    Changed,
    CacheChanged,
    Mixed,
    Shared,
    MayBeOnlyCopy,
    MovedIn,
    CannotKeep,
    InUse,
    Packed,
    CheckedOut,
    Pruned,
    FolderInUse,
    FolderInTheWay,
    FolderGone,
    BehindSomething,
    Failed(String),
}

impl Why {
    pub fn text(&self) -> String {
        match self {
            Self::NotKept => "not restorable: too large, unreadable, or not a regular file",
            Self::UncoveredFolder => "not restorable: a cache, or a folder that was not kept",
            Self::Missing => "its content is neither kept nor where the turn moved it",
            Self::Changed => "it has changed since; --force overwrites that",
            Self::CacheChanged => "a cache that has changed since; --force restores it all the same",
            Self::Mixed => {
                "it changed after the turn's own write, or after it was cut off; --force overwrites that"
            }
            Self::Shared => {
                "you edited it during the turn, or another session did, and it is as that left it; --force goes back further"
            }
            Self::MayBeOnlyCopy => "it may be all that is left of a file that cannot come back; --force removes it",
            Self::MovedIn => "it was moved here from a place that undo does not cover, and may be the only copy; --force removes it",
            Self::CannotKeep => "what is there now cannot be kept; move it away, then use --force",
            Self::InUse => "another program has it open for writing; stop that, then use --force",
            Self::Packed => "git has packed this ref since; set it back with git",
            Self::CheckedOut => "this branch is checked out in another work tree",
            Self::Pruned => "git has pruned the commit that this ref pointed at",
            Self::FolderInUse => "the folder holds files that are to stay",
            Self::FolderInTheWay => {
                "a folder with other files is in its place; move it away, then use --force"
            }
            Self::FolderGone => "its folder is gone; --force makes it again",
            Self::BehindSomething => {
                "a link or a file has replaced its folder; move that away, then use --force"
            }
            Self::Failed(cause) => return format!("{cause}; put that right, then try again"),
        }
        .into()
    }

    /// Whether the restore could have covered the path, and another with `--force` may.
    pub fn is_leftover(&self) -> bool {
        !matches!(self, Self::NotKept | Self::UncoveredFolder | Self::FolderInUse)
    }

    /// Whether the restore has fallen short. Nobody misses a cache.
    pub fn fails(&self) -> bool {
        self.is_leftover() && *self != Self::CacheChanged
    }
}
