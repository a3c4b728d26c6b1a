//! Carries out a plan, through directory handles that follow no link.
//!
//! A file is never written in place: it is prepared beside its place and renamed. So it is always
//! one version or the other, and nothing is written through a hard link.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, File, OpenOptions};

use super::ledger::State;
use super::path::{RelPath, native};
use super::plan::{Action, Plan, Why};
use super::store::{Hash, Store};
use super::tree::Stamp;

pub const DRAFT: &str = ".tera-pilot-restore.tmp";

/// Moves each action that fails to `plan.left`. `reopened` are the read-only folders on the way.
pub fn apply(root: &Dir, store: &Store, plan: &mut Plan, reopened: &BTreeMap<RelPath, u32>) {
    for (folder, mode) in reopened {
        let _ = set_folder_mode(root, folder, mode | 0o700);
    }
    let mut failed = BTreeMap::new();
    let mut attempt = |path: &RelPath, work: &dyn Fn(&Dir, &Path) -> io::Result<()>| {
        let (folder, name) = path.split();
        if !failed.contains_key(path)
            && let Err(error) = folder.open_in(root).and_then(|dir| work(&dir, &native(name)))
        {
            failed.insert(path.clone(), Why::Failed(error.to_string()));
        }
    };
    for (path, action) in plan.actions.iter().rev() {
        let is_swap = action.from.is_folder() != action.to.is_folder();
        if action.to == State::Absent || (is_swap && action.from != State::Absent) {
            attempt(path, &|dir, name| remove(dir, name, action));
        }
    }
    for (path, action) in plan.actions.iter().filter(|(_, action)| action.to != State::Absent) {
        attempt(path, &|dir, name| create(dir, name, action, store));
    }
    let mut modes = reopened.clone();
    for (path, action) in plan.actions.iter().filter(|(path, _)| !failed.contains_key(path)) {
        match action.to {
            State::Folder { mode } => modes.insert(path.clone(), mode),
            _ => modes.remove(path),
        };
    }
    for (path, &mode) in modes.iter().rev() {
        if let Err(error) = set_folder_mode(root, path, mode) {
            failed.insert(path.clone(), Why::Failed(error.to_string()));
        }
    }
    plan.actions.retain(|path, _| !failed.contains_key(path));
    plan.left.extend(failed);
}

/// Removes what a restore that was cut off was preparing beside any of these paths.
pub fn remove_drafts<'a>(root: &Dir, paths: impl Iterator<Item = &'a RelPath>) {
    for folder in paths.map(|path| path.split().0).collect::<BTreeSet<_>>() {
        let _ = folder.open_in(root).and_then(|dir| dir.remove_file_or_symlink(DRAFT));
    }
}

fn remove(dir: &Dir, name: &Path, action: &Action) -> io::Result<()> {
    if action.from.is_folder() {
        return dir.remove_dir(name);
    }
    expect(dir, name, action.mark)?;
    dir.remove_file_or_symlink(name)
}

fn create(dir: &Dir, name: &Path, action: &Action, store: &Store) -> io::Result<()> {
    let object = |hash: Hash| store.get(hash).map_err(io::Error::other);
    let prepare = || match action.to {
        State::File { content, mode } => {
            let mut options = OpenOptions::new();
            #[cfg(unix)]
            cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut file = dir.open_with(DRAFT, options.write(true).create_new(true))?;
            file.write_all(&object(content)?)?;
            finish_file(&file, dir, name, mode)
        }
        State::Link { target } => link(dir, &native(&object(target)?)),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    };
    match (action.from, action.to) {
        (State::Folder { .. }, State::Folder { .. }) => Ok(()),
        (_, State::Folder { .. }) => create_folder(dir, name),
        _ => prepare()
            .and_then(|()| expect(dir, name, action.mark))
            .and_then(|()| dir.rename(DRAFT, dir, name))
            .inspect_err(|_| drop(dir.remove_file_or_symlink(DRAFT))),
    }
}

/// Fails if a path is not as the plan saw it, so that what was saved a moment ago is not lost.
fn expect(dir: &Dir, name: &Path, mark: Option<u64>) -> io::Result<()> {
    match dir.symlink_metadata(name).ok().map(|metadata| Stamp::of(&metadata).mark()) {
        now if now == mark => Ok(()),
        _ => Err(io::Error::other("it changed while it was being restored")),
    }
}

#[cfg(unix)]
fn set_folder_mode(root: &Dir, path: &RelPath, mode: u32) -> io::Result<()> {
    let (folder, name) = path.split();
    let dir = folder.open_in(root)?;
    if !dir.symlink_metadata(native(name))?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    dir.set_permissions(native(name), cap_std::fs::PermissionsExt::from_mode(mode))
}

/// The folder is private until the last step gives it its mode.
#[cfg(unix)]
fn create_folder(dir: &Dir, name: &Path) -> io::Result<()> {
    use cap_std::fs::{DirBuilder, DirBuilderExt};
    dir.create_dir_with(name, DirBuilder::new().mode(0o700))?;
    let made = dir.open_dir_nofollow(name)?;
    made.open(".").map(|folder| adopt(&folder, dir, Path::new(".")))
}

#[cfg(unix)]
fn finish_file(file: &File, dir: &Dir, name: &Path, mode: u32) -> io::Result<()> {
    adopt(file, dir, name);
    file.set_permissions(cap_std::fs::PermissionsExt::from_mode(mode))
}

/// Gives a new entry the owner of the one that it replaces, or else of its folder, where we may.
#[cfg(unix)]
fn adopt(new: &File, dir: &Dir, name: &Path) {
    use cap_std::fs::MetadataExt;
    if let Ok(like) = dir.symlink_metadata(name).or_else(|_| dir.dir_metadata()) {
        let _ = std::os::unix::fs::fchown(new, Some(like.uid()), Some(like.gid()));
    }
}

#[cfg(unix)]
fn link(dir: &Dir, target: &Path) -> io::Result<()> {
    dir.symlink_contents(target, DRAFT)
}

#[cfg(not(unix))]
fn set_folder_mode(_: &Dir, _: &RelPath, _: u32) -> io::Result<()> {
    Ok(())
}

#[cfg(not(unix))]
fn create_folder(dir: &Dir, name: &Path) -> io::Result<()> {
    dir.create_dir(name)
}

#[cfg(not(unix))]
fn finish_file(file: &File, _: &Dir, _: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    file.set_permissions(permissions)
}

#[cfg(not(unix))]
fn link(dir: &Dir, target: &Path) -> io::Result<()> {
    DirExt::symlink(dir, target, DRAFT)
}
