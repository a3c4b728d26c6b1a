//! Gives the file that replaces another the old one's owner, group, mode and extended attributes.

use std::fs::File;
use std::io;

#[cfg(unix)]
pub fn copy(old: &File, new: &File) -> io::Result<()> {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    const SET_USER: u32 = 0o4000;
    const GROUP: u32 = 0o2070;

    let (wanted, ours) = (old.metadata()?, new.metadata()?);
    let mut mode = wanted.mode() & 0o7777;
    let group_kept = wanted.gid() == ours.gid() || fchown(new, None, Some(wanted.gid())).is_ok();
    if !group_kept {
        // The new group's members get no more than they had as "others".
        mode = (mode & !GROUP) | (mode & 0o007) << 3;
    }
    if wanted.uid() != ours.uid() && fchown(new, Some(wanted.uid()), None).is_err() {
        // Replacing a file needs no right to the file itself, so that right is checked here.
        if mode & if group_kept { 0o022 } else { 0o002 } == 0 {
            let cause = "it belongs to another user, who has not made it writable";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
        }
        mode &= !SET_USER;
    }
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    copy_extended(old, new)?;
    // Last, as a change of owner clears the set-id bits. File systems without modes refuse it.
    match new.set_permissions(Permissions::from_mode(mode)) {
        Err(error) if new.metadata()?.mode() & 0o7777 != mode => Err(error),
        _ => Ok(()),
    }
}

#[cfg(not(unix))]
pub fn copy(old: &File, new: &File) -> io::Result<()> {
    new.set_permissions(old.metadata()?.permissions())
}

/// These include access control lists and security labels.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn copy_extended(old: &File, new: &File) -> io::Result<()> {
    use rustix::fs::{self, XattrFlags};
    use rustix::io::Errno;

    // A list inherited from the folder would grant access that the old file did not.
    #[cfg(target_os = "linux")]
    let _ = fs::fremovexattr(new, "system.posix_acl_access");
    let Ok(size @ 1..) = fs::flistxattr_query(old) else { return Ok(()) };
    let mut names = vec![0; size];
    let size = fs::flistxattr(old, &mut names[..])?;
    for name in names[..size].split(|&byte| byte == 0) {
        // The kernel drops capabilities on any write, so that new code never runs with them.
        if name.is_empty() || name == b"security.capability" {
            continue;
        }
        let copied = fs::fgetxattr_query(old, name).and_then(|size| {
            let mut value = vec![0; size];
            let size = fs::fgetxattr(old, name, &mut value[..])?;
            fs::fsetxattr(new, name, &value[..size], XattrFlags::empty())
        });
        match copied {
            // Some belong to the system, which sets them itself.
            Ok(()) | Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
