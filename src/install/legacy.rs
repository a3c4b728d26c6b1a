//! The Python environment that an install of 2.x made.

use std::path::PathBuf;

use super::{Doubt, Fate, InstallError, Removal, folders, marker};
use crate::config::DataDir;

pub struct Venv {
    pub path: PathBuf,
    /// Of the install that marked it.
    pub version: Result<String, Doubt>,
}

impl Venv {
    pub fn find(data: &DataDir) -> Option<Self> {
        let path = data.path().join("venv");
        let version = marker::read(&path)?
            .and_then(|marker| marker["version"].as_str().map(String::from).ok_or(Doubt::Damaged));
        Some(Self { path, version })
    }

    /// Only if it carries the marker of 2.x.
    pub fn remove(&self, data: &DataDir, removal: Removal) -> Result<Fate, InstallError> {
        if let Err(doubt) = self.version {
            return Ok(Fate::NotOurs(doubt));
        }
        let _held = (removal == Removal::Real).then(|| folders::lock(data)).transpose()?;
        super::remove(&self.path, removal)
    }
}
