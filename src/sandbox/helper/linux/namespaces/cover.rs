//! Lays an overlay on the project while one command's view is built from it. The view keeps its own
//! copy of the mount, and no other command's has one.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::mount::{UnmountFlags, unmount};

use crate::sandbox::helper::Doing;
use crate::sandbox::helper::linux::mounts::{self, open_path};
use crate::sandbox::helper::linux::stage::overlay;

/// Lifts the overlay when it is dropped.
pub struct Cover(PathBuf);

pub fn lay(project: &Path, layer: &Path) -> io::Result<Cover> {
    let tree = overlay(project, None, layer).doing("making an overlay of the project")?;
    mounts::attach(tree, open_path(CWD, project)?).doing("mounting an overlay on the project")?;
    Ok(Cover(project.into()))
}

impl Drop for Cover {
    /// If that fails the helper ends, or later commands would work on the overlay and lose it all.
    fn drop(&mut self) {
        if unmount(&self.0, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW).is_err() {
            std::process::exit(1);
        }
    }
}
