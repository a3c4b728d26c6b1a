//! Named levels of confinement.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::workspace::path_would_be_writable;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    /// No confinement.
    Off,
    /// The project is writable.
    #[default]
    Workspace,
    /// The project is read-only.
    ReadOnly,
    /// Read-only, with the home folder hidden and no network at all.
    Strict,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProfileError {
    #[error("{0:?} is not a sandbox profile. Use off, workspace, read-only or strict.")]
    Unknown(String),
    #[error("the sandbox profile {} is already applied, and cannot be changed. Start a new session.", .0.as_str())]
    AlreadyApplied(Profile),
}

impl Profile {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Workspace => "workspace",
            Self::ReadOnly => "read-only",
            Self::Strict => "strict",
        }
    }
}

impl FromStr for Profile {
    type Err = ProfileError;

    fn from_str(given: &str) -> Result<Self, ProfileError> {
        let name = given.trim().to_ascii_lowercase().replace('_', "-");
        let all = [Self::Off, Self::Workspace, Self::ReadOnly, Self::Strict];
        let found = all.into_iter().find(|profile| profile.as_str() == name);
        found.ok_or_else(|| ProfileError::Unknown(given.to_owned()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct ProfilePaths {
    pub workspace_root: Option<PathBuf>,
    pub extra_readwrite_paths: Vec<PathBuf>,
}

/// A choice of profile that is final once it is anything but `off`.
#[derive(Clone, Debug)]
pub struct AppliedProfile {
    profile: Profile,
    paths: ProfilePaths,
}

impl Default for AppliedProfile {
    fn default() -> Self {
        Self { profile: Profile::Off, paths: ProfilePaths::default() }
    }
}

impl AppliedProfile {
    pub fn apply(&mut self, profile: Profile, paths: ProfilePaths) -> Result<(), ProfileError> {
        if self.profile != Profile::Off {
            return Err(ProfileError::AlreadyApplied(self.profile));
        }
        *self = Self { profile, paths };
        Ok(())
    }

    /// Whether `path`, with links resolved, lies under a folder that the profile makes writable.
    pub fn path_would_be_writable(&self, path: &Path) -> bool {
        let has_project = matches!(self.profile, Profile::Workspace | Profile::Off);
        let project = self.paths.workspace_root.iter().filter(|_| has_project);
        let mut roots = project.chain(&self.paths.extra_readwrite_paths);
        roots.any(|root| path_would_be_writable(root, path))
    }
}
