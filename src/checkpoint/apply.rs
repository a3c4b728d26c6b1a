//! Carries out a plan, through directory handles that follow no link.
//!
//! A file is never written in place: it is prepared beside its place and renamed. So it is always
//! one version or the other, and nothing is written through a hard link.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use cap_fs_ext::{DirExt, SystemTimeSpec};
use cap_std::fs::Dir;

use super::disk::{Disk, open_entry, set_folder_mode, set_mode};
use super::kept::Kept;
use super::path::{RESTORE_DRAFT as DRAFT, RelPath, native};
use super::plan::{Action, Plan};
use super::stamp::Stamp;
use super::state::{Attributes, File, State, Version};
use super::store::{Hash, Store};
use super::why::Why;
use super::{space, xattrs};

pub struct Applier<'a> {
    pub disk: &'a Disk,
    pub store: &'a Store,
    pub kept: &'a mut Kept,
    /// The inodes whose time we have set, which may still have another name that is to go.
    pub retimed: HashSet<u64>,
}

impl Applier<'_> {
    /// Moves each action that fails to `plan.left`. `reopened` are the closed folders on the way.
    pub fn apply(&mut self, plan: &mut Plan, reopened: &BTreeMap<RelPath, u32>) {
        let disk = self.disk;
        for (folder, mode) in reopened {
            let _ = set_folder_mode(disk, folder, mode | 0o700);
        }
        let mut failed = BTreeMap::new();
        let mut attempt = |path: &RelPath, work: &mut dyn FnMut(&Dir, &Path) -> io::Result<()>| {
            if !failed.contains_key(path)
                && let Err(error) = disk.parent(path).and_then(|(dir, name)| work(&dir, &name))
            {
                failed.insert(path.clone(), Why::Failed(error.to_string()));
            }
        };
        for (path, action) in plan.actions.iter().rev() {
            let is_swap = action.from.is_folder() != action.to.is_folder();
            if action.to == State::Absent || (is_swap && action.from != State::Absent) {
                attempt(path, &mut |dir, name| self.remove(dir, name, action));
            }
        }
        for (path, action) in plan.actions.iter().filter(|(_, it)| it.to != State::Absent) {
            attempt(path, &mut |dir, name| self.create(dir, name, action));
        }
        let folders = plan.actions.iter().filter(|(_, action)| action.to.is_folder());
        for (path, action) in folders.rev() {
            attempt(path, &mut |dir, name| self.set_attributes(dir, name, action.to.attributes()));
        }
        let mut modes = reopened.clone();
        for (path, action) in plan.actions.iter().filter(|(path, _)| !failed.contains_key(path)) {
            match action.to {
                State::Folder { mode, .. } => modes.insert(path.clone(), mode),
                _ => modes.remove(path),
            };
        }
        for (path, &mode) in modes.iter().rev() {
            if let Err(error) = set_folder_mode(disk, path, mode) {
                failed.insert(path.clone(), Why::Failed(error.to_string()));
            }
        }
        plan.actions.retain(|path, _| !failed.contains_key(path));
        plan.left.extend(failed);
    }

    fn remove(&self, dir: &Dir, name: &Path, action: &Action) -> io::Result<()> {
        if action.from.is_folder() {
            return dir.remove_dir(name);
        }
        self.expect(dir, name, action.mark)?;
        dir.remove_file_or_symlink(name)
    }

    /// Fails if a path is not as the plan saw it, so that what was saved a moment ago is not lost.
    fn expect(&self, dir: &Dir, name: &Path, seen: Option<Stamp>) -> io::Result<()> {
        let now = dir.symlink_metadata(name).ok().map(|metadata| Stamp::of(&metadata));
        let key = |it: Stamp| {
            (it.inode, it.size, (!self.retimed.contains(&it.inode)).then_some(it.mtime))
        };
        match now.filter(|now| !now.is_socket()).map(key) == seen.map(key) {
            true => Ok(()),
            false => Err(io::Error::other("it changed while it was being restored")),
        }
    }

    fn object(&self, hash: Hash) -> io::Result<Vec<u8>> {
        self.store.get(hash).map_err(io::Error::other)
    }

    fn create(&mut self, dir: &Dir, name: &Path, action: &Action) -> io::Result<()> {
        let prepared = match (action.from, action.to) {
            (State::Folder { .. }, State::Folder { .. }) => return Ok(()),
            (_, State::Folder { .. }) => return create_folder(dir, name),
            (from, State::File(file)) => self
                .expect(dir, name, action.mark)
                .and_then(|()| self.draft(dir, name, from, &file, action)),
            (_, State::Link { target }) => link(dir, &native(&self.object(target)?)),
            #[cfg(target_os = "linux")]
            (_, State::Fifo { mode }) => {
                rustix::fs::mkfifoat(dir, DRAFT, rustix::fs::Mode::empty())
                    .map_err(io::Error::from)
                    .and_then(|()| set_mode(dir, DRAFT.as_ref(), mode))
            }
            _ => Err(io::ErrorKind::InvalidInput.into()),
        };
        // The draft may be the very file that is there, with another mode by now.
        let inode = |name: &Path| dir.symlink_metadata(name).ok().map(|it| Stamp::of(&it).inode);
        let is_in_place = || cfg!(unix) && inode(DRAFT.as_ref()) == inode(name);
        let placed = prepared.and_then(|()| match is_in_place() {
            true => dir.remove_file(DRAFT),
            false => {
                self.expect(dir, name, action.mark).and_then(|()| dir.rename(DRAFT, dir, name))
            }
        });
        placed.inspect_err(|_| drop(dir.remove_file_or_symlink(DRAFT)))
    }

    fn draft(
        &mut self,
        dir: &Dir,
        name: &Path,
        from: State,
        file: &File,
        action: &Action,
    ) -> io::Result<()> {
        let draft = Path::new(DRAFT);
        let mut is_linked = false;
        match (file.kept.filter(|&id| self.kept.has(id)), file.content) {
            (Some(id), _) => is_linked = self.kept.bring_back(id, dir, draft)?,
            (None, Some(hash)) => match self.store.open_large(hash) {
                Some(large) => drop(space::copy(&large, (dir, draft), |_| Ok(()))?),
                None => space::create(dir, draft)?.write_all(&self.object(hash)?)?,
            },
            (None, None) => return Err(io::ErrorKind::NotFound.into()),
        }
        let metadata = dir.symlink_metadata(draft)?;
        let stamp = Stamp::of(&metadata);
        // A copy has a time and a mode of its own. Only the file itself has its owner.
        let is_itself = is_linked && file.version.is_some_and(|version| version == stamp.version());
        let is_owned = is_itself || adopt(dir, draft, name);
        self.set_attributes(dir, draft, file.attributes)?;

        // Build tools must see that a file's content has gone back. Otherwise it is as old as it was.
        let goes_back = from.file().is_some_and(|now| !now.has_content_of(file))
            && file.content.is_some()
            && action.cache.is_none()
            && !(is_itself && is_shared(&metadata));
        let time = match file.version {
            Some(Version(size, _)) if size != stamp.size => None,
            Some(Version(_, time)) if !goes_back => (time != stamp.mtime)
                .then(|| SystemTime::UNIX_EPOCH + Duration::from_nanos(time.max(0) as u64)),
            _ => Some(SystemTime::now()),
        };
        if let Some(time) = time.map(cap_std::time::SystemTime::from_std) {
            self.retimed.extend(is_linked.then_some(stamp.inode));
            dir.set_symlink_times(draft, None, Some(SystemTimeSpec::Absolute(time)))?;
        }
        set_mode(dir, draft, if is_owned { file.mode } else { file.mode & 0o777 })
    }

    /// The entry's mode is set afterwards.
    fn set_attributes(&self, dir: &Dir, name: &Path, attributes: Attributes) -> io::Result<()> {
        let wanted = match attributes {
            Attributes::Unknown => return Ok(()),
            Attributes::None => Vec::new(),
            Attributes::Listed(hash) => self.object(hash)?,
        };
        if open_entry(dir, name).and_then(|entry| xattrs::read(&entry)).is_ok_and(|it| it == wanted)
        {
            return Ok(());
        }
        set_mode(dir, name, 0o700)?;
        xattrs::write(&open_entry(dir, name)?, &wanted)
    }
}

/// Removes what a restore that was cut off was preparing beside any of these paths.
pub fn remove_drafts<'a>(disk: &Disk, paths: impl Iterator<Item = &'a RelPath>) {
    for folder in paths.map(|path| path.split().0).collect::<BTreeSet<_>>() {
        let _ = disk.folder(&folder).and_then(|dir| dir.remove_file_or_symlink(DRAFT));
    }
}

/// The folder is private until the last step gives it its mode.
#[cfg(unix)]
fn create_folder(dir: &Dir, name: &Path) -> io::Result<()> {
    use cap_std::fs::{DirBuilder, DirBuilderExt};
    dir.create_dir_with(name, DirBuilder::new().mode(0o700))?;
    adopt(dir, name, Path::new("."));
    Ok(())
}

/// Gives a new entry the owner of the one that it replaces, or else of its folder. Returns whether
/// it could.
#[cfg(unix)]
fn adopt(dir: &Dir, new: &Path, old: &Path) -> bool {
    use cap_std::fs::MetadataExt;
    use rustix::fs::{AtFlags, Gid, Uid, chownat};
    dir.symlink_metadata(old).or_else(|_| dir.dir_metadata()).is_ok_and(|like| {
        let (user, group) = (Uid::from_raw(like.uid()), Gid::from_raw(like.gid()));
        chownat(dir, new, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW).is_ok()
    })
}

/// Whether a file has names besides its kept one and the draft.
#[cfg(unix)]
fn is_shared(metadata: &cap_std::fs::Metadata) -> bool {
    cap_std::fs::MetadataExt::nlink(metadata) > 2
}

#[cfg(unix)]
fn link(dir: &Dir, target: &Path) -> io::Result<()> {
    dir.symlink_contents(target, DRAFT)
}

#[cfg(not(unix))]
fn create_folder(dir: &Dir, name: &Path) -> io::Result<()> {
    dir.create_dir(name)
}

#[cfg(not(unix))]
fn adopt(_: &Dir, _: &Path, _: &Path) -> bool {
    true
}

#[cfg(not(unix))]
fn is_shared(_: &cap_std::fs::Metadata) -> bool {
    false
}

#[cfg(not(unix))]
fn link(dir: &Dir, target: &Path) -> io::Result<()> {
    DirExt::symlink(dir, target, DRAFT)
}
