//! Mounting by file descriptor, so that no path can change its meaning between two steps.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::mount::{self, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

pub const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
pub const NO_DEVICES: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NODEV;

/// A handle on a path that has no link in it.
pub fn open_path(folder: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// As `open_path`, but the last name may be a link, which is not followed.
pub fn open_entry(folder: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    Ok(rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// A copy of a tree and the mounts in it, attached nowhere yet.
pub fn copy(tree: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    Ok(mount::open_tree(tree, "", flags)?)
}

pub fn attach(tree: impl AsFd, over: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree, "", over, "", flags)?)
}

/// A new file system, attached nowhere yet. An option without a value is a flag.
pub fn create(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, mount::FsOpenFlags::FSOPEN_CLOEXEC)?;
    for &(name, value) in options {
        match value {
            "" => mount::fsconfig_set_flag(&context, name)?,
            _ => mount::fsconfig_set_string(&context, name, value)?,
        }
    }
    mount::fsconfig_create(&context)?;
    let flags = mount::FsMountFlags::FSMOUNT_CLOEXEC;
    Ok(mount::fsmount(context, flags, MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

/// Adds `flags` and nosuid to every mount in a tree, and cuts it off from the host's later mounts.
pub fn limit(tree: impl AsFd, flags: MountAttrFlags) -> io::Result<()> {
    set_attributes(tree, flags, libc::AT_RECURSIVE)
}

/// Leaves the mounts that lie on this one as they are.
pub fn limit_top(tree: impl AsFd, flags: MountAttrFlags) -> io::Result<()> {
    set_attributes(tree, flags, 0)
}

fn set_attributes(tree: impl AsFd, flags: MountAttrFlags, reach: libc::c_int) -> io::Result<()> {
    // The fields of `struct mount_attr`: set, clear, propagation and a user namespace.
    let set = (flags | MountAttrFlags::MOUNT_ATTR_NOSUID).bits();
    let private = mount::MountPropagationFlags::PRIVATE.bits();
    let attributes: [u64; 4] = [set.into(), 0, private.into(), 0];
    let (tree, whole) = (tree.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | reach);
    let (pointer, size) = (attributes.as_ptr(), size_of_val(&attributes));
    // SAFETY: the kernel only reads the empty string and `size` bytes of `attributes`.
    match unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), whole, pointer, size)
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Makes a file system forget the names that it has looked up, or failed to find.
pub fn refresh(tree: impl AsFd) -> io::Result<()> {
    let flags = mount::FsPickFlags::FSPICK_CLOEXEC | mount::FsPickFlags::FSPICK_EMPTY_PATH;
    Ok(mount::fsconfig_reconfigure(mount::fspick(tree, "", flags)?)?)
}

/// The number of the mount that a file lies on.
pub fn id(file: impl AsFd) -> io::Result<u64> {
    use rustix::fs::{AtFlags, StatxFlags};
    Ok(rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id)
}

pub fn enter(namespace: impl AsFd) -> io::Result<()> {
    let kind = Some(rustix::thread::LinkNameSpaceType::Mount);
    Ok(rustix::thread::move_into_link_name_space(namespace.as_fd(), kind)?)
}
