//! Disk space: how much is free, copies that take little, and a reserve for a disk that is full.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};

/// In the folder of all projects' stores.
const RESERVE: &str = "reserve";
/// Enough to close a small turn, undo it, and log both.
pub const SMALLEST_RESERVE: u64 = 256 << 10;

pub fn free(path: &Path) -> u64 {
    #[cfg(unix)]
    if let Ok(disk) = rustix::fs::statvfs(path) {
        let is_root = rustix::process::geteuid().is_root();
        return if is_root { disk.f_bfree } else { disk.f_bavail }.saturating_mul(disk.f_frsize);
    }
    let _ = path;
    u64::MAX
}

/// Sets aside this much of the disk that holds a project's store, if it can spare that.
pub fn reserve(store: &Path, size: u64) {
    #[cfg(target_os = "linux")]
    if let path = store.with_file_name(RESERVE)
        && !path.metadata().is_ok_and(|reserve| reserve.len() == size)
        && free(store) / 2 > size
        && let Ok(file) = super::store::open_file(&path)
    {
        let _ = file.set_len(size);
        let _ = rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, size);
    }
    let _ = (store, size);
}

pub fn release_if_full(store: &Path) {
    let path = store.with_file_name(RESERVE);
    if path.metadata().is_ok_and(|reserve| free(store) < reserve.len()) {
        let _ = fs::remove_file(path);
    }
}

/// The bytes that a copy of a file would take. Holes take none.
pub fn needed_for(file: &File) -> io::Result<u64> {
    let metadata = file.metadata()?;
    #[cfg(target_os = "linux")]
    return Ok(metadata.len().min(std::os::unix::fs::MetadataExt::blocks(&metadata) * 512));
    #[cfg(not(target_os = "linux"))]
    Ok(metadata.len())
}

/// Makes a new, private file that has the content of `from`, and returns the room that it took. That
/// is none where the file system can share blocks. Elsewhere `may_take` is asked first.
pub fn copy(
    from: &File,
    (dir, name): (&Dir, &Path),
    may_take: impl FnOnce(u64) -> io::Result<()>,
) -> io::Result<u64> {
    #[cfg(target_os = "macos")]
    if rustix::fs::fclonefileat(from, dir, name, rustix::fs::CloneFlags::empty()).is_ok() {
        return dir
            .set_permissions(name, cap_std::fs::PermissionsExt::from_mode(0o600))
            .map(|()| 0);
    }
    let to = create(dir, name)?;
    #[cfg(target_os = "linux")]
    if rustix::fs::ioctl_ficlone(&to, from).is_ok() {
        return Ok(0);
    }
    let copy = |needed| may_take(needed).and_then(|()| copy_data(from, &to)).map(|()| needed);
    needed_for(from).and_then(copy).inspect_err(|_| drop(dir.remove_file(name)))
}

pub fn create(dir: &Dir, name: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
    Ok(dir.open_with(name, options.write(true).create_new(true))?.into_std())
}

fn copy_data(mut from: &File, mut to: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let size = from.metadata()?.len()
        && needed_for(from)? < size
    {
        use rustix::fs::{SeekFrom, seek};
        let mut end = 0;
        loop {
            let start = match seek(from, SeekFrom::Data(end)) {
                Err(rustix::io::Errno::NXIO) => return to.set_len(size),
                start => start?,
            };
            end = seek(from, SeekFrom::Hole(start))?;
            [from, to].into_iter().try_for_each(|it| seek(it, SeekFrom::Start(start)).map(drop))?;
            io::copy(&mut io::Read::take(from, end - start), &mut to)?;
        }
    }
    from.rewind()?;
    io::copy(&mut from, &mut to).map(drop)
}
