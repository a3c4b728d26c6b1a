//! A file's or folder's extended attributes as one list of bytes: for each, the lengths of its name and
//! value, and then those. Labels that the system sets itself are left out.

use std::fs::File;
use std::io;

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod system {
    use rustix::fs::{self, XattrFlags};
    use rustix::io::Errno;

    use super::{File, io};
    use crate::checkpoint::store::Fields;

    fn names(file: &File) -> io::Result<Vec<Vec<u8>>> {
        let size = match fs::flistxattr_query(file) {
            Ok(0) | Err(Errno::NOTSUP) => return Ok(Vec::new()),
            size => size?,
        };
        let mut list = vec![0; size];
        let size = fs::flistxattr(file, &mut list[..])?;
        let is_users = |name: &&[u8]| match cfg!(target_os = "linux") {
            true => name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_"),
            false => !name.is_empty() && !name.starts_with(b"com.apple."),
        };
        let names = list[..size].split(|&byte| byte == 0).filter(is_users);
        let mut names: Vec<_> = names.map(<[u8]>::to_vec).collect();
        names.sort();
        Ok(names)
    }

    pub fn read(file: &File) -> io::Result<Vec<u8>> {
        let mut listed = Vec::new();
        for name in names(file)? {
            let mut value = vec![0; fs::fgetxattr_query(file, &name[..])?];
            let size = fs::fgetxattr(file, &name[..], &mut value[..])?;
            listed.extend([name.len(), size].map(|it| (it as u32).to_le_bytes()).as_flattened());
            listed.extend(name.iter().chain(&value[..size]));
        }
        Ok(listed)
    }

    pub fn write(file: &File, listed: &[u8]) -> io::Result<()> {
        names(file)?.iter().try_for_each(|name| fs::fremovexattr(file, &name[..]))?;
        let (mut fields, mut all) = (Fields(listed), Vec::new());
        while let Some((name, value)) = fields.u32().zip(fields.u32()) {
            all.extend(fields.take(name as usize).zip(fields.take(value as usize)));
        }
        // An access list goes last, as it may take away the right to set the others.
        let set = |&(name, value)| fs::fsetxattr(file, name, value, XattrFlags::empty());
        Ok(all.iter().rev().try_for_each(set)?)
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod system {
    use super::{File, io};

    pub fn read(_: &File) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    pub fn write(_: &File, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
}

pub use system::{read, write};
