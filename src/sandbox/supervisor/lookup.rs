//! Finds what a command's path means, as the kernel would for that command.
//!
//! The kernel would take `/proc/self` for us, and would let us through the links in /proc of processes
//! that the command may not look into. So it follows no link for us: we follow each one ourselves.

use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    self, AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat, StatxAttributes, StatxFlags,
};
use rustix::io::{Errno, Result};

use super::calls::Name;
use super::listener::{BLIND, Caller};

const LINK_LIMIT: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// What the kernel adds to the path of a file that has lost that name.
const DELETED: &[u8] = b" (deleted)";

/// The files as one command sees them, with its read-only and hidden parts.
pub struct View {
    root: OwnedFd,
    /// Our own folder of descriptors in /proc.
    descriptors: OwnedFd,
}

/// A name in a folder. It need not exist.
pub struct Entry {
    pub folder: OwnedFd,
    /// With any slash that the caller put after it.
    pub name: Vec<u8>,
    pub path: PathBuf,
}

/// What a path leads to.
pub enum Target {
    Missing(Entry),
    Found(File),
}

pub struct File {
    pub handle: OwnedFd,
    pub stat: Stat,
    /// `None` for a pipe, a socket, or a file that has no name.
    pub path: Option<PathBuf>,
}

impl Entry {
    pub fn exists(&self) -> bool {
        fs::statat(&self.folder, trim(&self.name), AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    /// `None` if nothing is there. The kernel keeps only those who share a mount's namespace from
    /// taking away what it lies on, so we have to refuse that ourselves.
    pub fn kind_unless_mounted(&self) -> Result<Option<FileType>> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        match fs::statx(&self.folder, trim(&self.name), flags, StatxFlags::TYPE) {
            Ok(found) if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) => {
                Err(Errno::BUSY)
            }
            Ok(found) => Ok(Some(FileType::from_raw_mode(found.stx_mode.into()))),
            Err(Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno),
        }
    }

    /// Whether the caller has a mount at or below this entry, even one that another covers.
    pub fn holds_mount(&self, caller: &Caller) -> Result<bool> {
        let table = std::fs::read(format!("/proc/{}/mountinfo", caller.thread));
        let escape = |&byte: &u8| match byte {
            b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
            _ => vec![byte],
        };
        let path: Vec<u8> =
            self.path.as_os_str().as_encoded_bytes().iter().flat_map(escape).collect();
        Ok(table.map_err(|_| Errno::BUSY)?.split(|&byte| byte == b'\n').any(|line| {
            let place = line.split(|&byte| byte == b' ').nth(4).unwrap_or_default();
            matches!(place.strip_prefix(&path[..]), Some([] | [b'/', ..]))
        }))
    }
}

impl File {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }
}

/// A path by which a call that takes no descriptor reaches exactly this file.
pub fn path_to(handle: impl AsFd) -> String {
    format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd())
}

impl View {
    pub fn of(caller: &Caller) -> Result<Self> {
        let descriptors = fs::open("/proc/self/fd", HANDLE, Mode::empty())?;
        Ok(Self { root: caller.open(format_args!("root"))?, descriptors })
    }

    /// `path` is one that a look-up gave.
    pub fn open(&self, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let rules = ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT;
        // A rename anywhere on the machine can make the kernel ask for another try.
        let open = || fs::openat2(&self.root, path, flags | OFlags::CLOEXEC, mode, rules);
        open().or_else(|errno| if errno == Errno::AGAIN { open() } else { Err(errno) })
    }

    /// The last name of a path, which is not followed.
    pub fn entry(&self, caller: &Caller, name: &Name) -> Result<Entry> {
        let mut walk = Walk { view: self, caller, links: 0, numbers: None };
        let path = name.path.as_deref().ok_or(Errno::NOENT)?;
        walk.entry(walk.start(name)?.as_ref().map_or(self.root.as_fd(), AsFd::as_fd), path)
    }

    pub fn target(&self, caller: &Caller, name: &Name) -> Result<Target> {
        let mut walk = Walk { view: self, caller, links: 0, numbers: None };
        match (walk.start(name)?, &name.path) {
            (Some(handle), None) => self.file(handle).map(Target::Found),
            (start, path) => {
                let start = start.as_ref().map_or(self.root.as_fd(), AsFd::as_fd);
                walk.target(start, path.as_deref().unwrap_or_default(), name.follows)
            }
        }
    }

    /// For `openat2`, whose rules the kernel applies.
    pub fn restricted(&self, caller: &Caller, name: &Name, rules: ResolveFlags) -> Result<Target> {
        let mut path = name.path.as_deref().ok_or(Errno::NOENT)?;
        let mut rules = rules.difference(ResolveFlags::CACHED) | ResolveFlags::NO_MAGICLINKS;
        let base = if path.starts_with(b"/") && !rules.contains(ResolveFlags::IN_ROOT) {
            if rules.contains(ResolveFlags::BENEATH) {
                return Err(Errno::XDEV);
            }
            rules |= ResolveFlags::IN_ROOT;
            self.root.try_clone().map_err(|_| Errno::MFILE)?
        } else {
            base_of(caller, name)?
        };
        let flags = if name.follows { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        let mut found = fs::openat2(&base, path, flags, Mode::empty(), rules);
        let mut last = None;
        if found.as_ref().is_err_and(|&errno| errno == Errno::NOENT) {
            let (folder, name) = split(path);
            (path, last) = (if folder.is_empty() { b"." } else { folder }, Some(name));
            found = fs::openat2(&base, path, HANDLE | OFlags::DIRECTORY, Mode::empty(), rules);
        }
        match last {
            Some(name) => self.entry_in(found?, name).map(Target::Missing),
            None => self.file(found?).map(Target::Found),
        }
    }

    fn path_of(&self, handle: &OwnedFd) -> Result<Vec<u8>> {
        let number = handle.as_raw_fd().to_string();
        Ok(fs::readlinkat(&self.descriptors, number, Vec::with_capacity(256))?.into_bytes())
    }

    fn entry_in(&self, folder: OwnedFd, name: &[u8]) -> Result<Entry> {
        let path = self.path_of(&folder)?;
        if path.ends_with(DELETED) && fs::fstat(&folder)?.st_nlink == 0 {
            return Err(Errno::NOENT);
        }
        let path =
            PathBuf::from(OsString::from_vec(path)).join(OsString::from_vec(trim(name).into()));
        Ok(Entry { folder, name: name.into(), path })
    }

    /// It refuses a file that has lost this name and has another, as nobody can say where that is.
    fn file(&self, handle: OwnedFd) -> Result<File> {
        let (stat, path) = (fs::fstat(&handle)?, self.path_of(&handle)?);
        // A file that was made without a name keeps this one after it is linked.
        let unnamed = [format!("/#{}", stat.st_ino).as_bytes(), DELETED].concat();
        if stat.st_nlink == 0 || !path.starts_with(b"/") || path.ends_with(&unnamed) {
            return Ok(File { handle, stat, path: None });
        }
        let may_be_deleted = path.ends_with(DELETED);
        let path = PathBuf::from(OsString::from_vec(path));
        let named =
            || fs::fstat(self.open(&path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?);
        if may_be_deleted && !named().is_ok_and(|named| named.st_ino == stat.st_ino) {
            return Err(Errno::PERM);
        }
        Ok(File { handle, stat, path: Some(path) })
    }
}

fn base_of(caller: &Caller, name: &Name) -> Result<OwnedFd> {
    match name.base {
        libc::AT_FDCWD => caller.open(format_args!("cwd")),
        number => caller
            .open(format_args!("fd/{number}"))
            .map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno }),
    }
}

fn trim(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1)]
}

/// The folder, which may be empty, and the last name with the slashes after it.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memrchr(b'/', trim(path)) {
        None if path.starts_with(b"/") => (path, b"."),
        slash => path.split_at(slash.map_or(0, |slash| slash + 1)),
    }
}

struct Walk<'a> {
    view: &'a View,
    caller: &'a Caller,
    links: usize,
    numbers: Option<[String; 2]>,
}

impl Walk<'_> {
    /// `None` for an absolute path.
    fn start(&self, name: &Name) -> Result<Option<OwnedFd>> {
        let is_absolute = name.path.as_ref().is_some_and(|path| path.starts_with(b"/"));
        (!is_absolute).then(|| base_of(self.caller, name)).transpose()
    }

    fn entry(&mut self, start: BorrowedFd, path: &[u8]) -> Result<Entry> {
        let (folder, name) = split(path);
        self.view.entry_in(self.folder(start, folder)?, name)
    }

    fn folder(&mut self, start: BorrowedFd, path: &[u8]) -> Result<OwnedFd> {
        let slashes = path.iter().take_while(|&&byte| byte == b'/').count();
        let start = if slashes > 0 { self.view.root.as_fd() } else { start };
        let path = if slashes == path.len() { b"." } else { &path[slashes..] };
        let flags = HANDLE | OFlags::DIRECTORY;
        match fs::openat2(start, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) => {}
            plain => return plain,
        }
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        names.try_fold(self.folder(start, b"")?, |folder, name| {
            let next = fs::openat(&folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
            if FileType::from_raw_mode(fs::fstat(&next)?.st_mode) != FileType::Symlink {
                return Ok(next);
            }
            match self.follow(&folder, name)? {
                Followed::File(file) => Ok(file),
                Followed::Path(path) => self.folder(folder.as_fd(), &path),
            }
        })
    }

    fn target(&mut self, start: BorrowedFd, path: &[u8], follows: bool) -> Result<Target> {
        let (folder, name) = split(path);
        if name.ends_with(b"/") || matches!(name, b"." | b"..") {
            return self.view.file(self.folder(start, path)?).map(Target::Found);
        }
        let folder = self.folder(start, folder)?;
        let handle = match fs::openat(&folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty()) {
            Err(Errno::NOENT) => return self.view.entry_in(folder, name).map(Target::Missing),
            opened => opened?,
        };
        let file = self.view.file(handle)?;
        if !follows || file.kind() != FileType::Symlink {
            return Ok(Target::Found(file));
        }
        match self.follow(&folder, name)? {
            Followed::File(file) => self.view.file(file).map(Target::Found),
            Followed::Path(path) => self.target(folder.as_fd(), &path, true),
        }
    }

    fn follow(&mut self, folder: &OwnedFd, name: &[u8]) -> Result<Followed> {
        self.links += 1;
        if self.links > LINK_LIMIT {
            return Err(Errno::LOOP);
        }
        if fs::fstatfs(folder)?.f_type != fs::PROC_SUPER_MAGIC {
            return Ok(Followed::Path(fs::readlinkat(folder, name, Vec::new())?.into_bytes()));
        }
        let [process, thread] = self.numbers_in(folder)?;
        match name {
            b"self" => return Ok(Followed::Path(process.into())),
            b"thread-self" => return Ok(Followed::Path(format!("{process}/task/{thread}").into())),
            _ => {}
        }
        let path = PathBuf::from(OsString::from_vec(self.view.path_of(folder)?));
        if ![process, thread].iter().any(|own| path.starts_with(Path::new("/proc").join(own))) {
            return Err(BLIND);
        }
        fs::openat(folder, name, HANDLE, Mode::empty()).map(Followed::File)
    }

    /// Of the caller's process and thread, in the /proc that holds `folder`.
    fn numbers_in(&mut self, folder: &OwnedFd) -> Result<[String; 2]> {
        if self.numbers.is_none() {
            let is_ours = fs::fstat(&self.view.descriptors)?.st_dev == fs::fstat(folder)?.st_dev;
            let number = |field| {
                let all = self.caller.status(field)?;
                let mut all = all.split_whitespace().map(str::to_owned);
                if is_ours { all.next() } else { all.next_back() }
            };
            self.numbers = number("NStgid").zip(number("NSpid")).map(Into::into);
        }
        self.numbers.clone().ok_or(BLIND)
    }
}

enum Followed {
    Path(Vec<u8>),
    File(OwnedFd),
}
