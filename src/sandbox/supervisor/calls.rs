//! The system calls that change files, and our own copy of their arguments.

use libc::c_long;
use rustix::fs::{
    AtFlags, Mode, OFlags, RenameFlags, ResolveFlags, Timespec, Timestamps, UTIME_NOW, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::listener::Caller;

/// These have one number on every architecture, and `libc` lacks some.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;
#[cfg(not(target_arch = "aarch64"))]
const RENAMEAT: c_long = libc::SYS_renameat;

const ATTRIBUTE_LIMIT: u64 = 64 << 10;
const OPEN_HOW_SIZE: u64 = 24;

pub const WRITE_FLAGS: OFlags =
    OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::CREATE).union(OFlags::TRUNC);

/// Stopped only with one of `WRITE_FLAGS`, in the argument at this position.
pub const OPENING: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// Always stopped. Landlock judges these too.
pub const CHANGING: &[c_long] = &[
    libc::SYS_openat2,
    libc::SYS_truncate,
    libc::SYS_unlinkat,
    RENAMEAT,
    libc::SYS_renameat2,
    libc::SYS_mkdirat,
    libc::SYS_symlinkat,
    libc::SYS_linkat,
    libc::SYS_mknodat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mknod,
];

/// Always stopped. Landlock has no say in these.
pub const SETTING: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    REMOVEXATTRAT,
    libc::SYS_utimensat,
    libc::SYS_umask,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// A path as the caller wrote it, from one of its descriptors or from `AT_FDCWD`.
pub struct Name {
    pub base: i32,
    /// `None` means the descriptor's own file.
    pub path: Option<Vec<u8>>,
    pub follows: bool,
}

pub enum Call {
    /// It changes no file, or Landlock will refuse it.
    Harmless,
    Umask,
    Open {
        name: Name,
        flags: OFlags,
        mode: Mode,
        resolve: ResolveFlags,
    },
    Truncate(Name, u64),
    Make(Name, Made),
    Link {
        from: Name,
        to: Name,
    },
    Remove(Name, AtFlags),
    Rename {
        from: Name,
        to: Name,
        flags: RenameFlags,
    },
    Set(Name, Setting),
}

pub enum Made {
    Folder(Mode),
    Symlink(Vec<u8>),
    /// With the type's bits.
    Node(u32),
}

pub enum Setting {
    Mode(Mode),
    Attribute { name: Vec<u8>, value: Vec<u8>, flags: XattrFlags },
    NoAttribute(Vec<u8>),
    Times(Timestamps),
}

impl Call {
    pub fn read(caller: &Caller) -> Result<Self> {
        const HERE: u64 = libc::AT_FDCWD as u64;
        let (read, [a, b, c, d, e, _]) = (Reader(caller), caller.arguments);
        let mode = |bits: u64| Mode::from_bits_truncate(bits as u32);
        let chmod = |bits| Setting::Mode(mode(bits));
        Ok(match caller.number {
            libc::SYS_umask => Self::Umask,
            libc::SYS_openat => read.open(a, b, c, d, 0)?,
            libc::SYS_openat2 if d < OPEN_HOW_SIZE => return Err(Errno::INVAL),
            libc::SYS_openat2 => {
                let [flags, mode, resolve] = read.numbers(c)?.map(|number| number as u64);
                read.open(a, b, flags, mode, resolve)?
            }
            libc::SYS_truncate => Self::Truncate(read.flagged(HERE, a, 0)?, b),
            libc::SYS_unlinkat => {
                Self::Remove(read.entry(a, b)?, AtFlags::from_bits_retain(c as u32))
            }
            RENAMEAT => read.rename([a, b, c, d], 0)?,
            libc::SYS_renameat2 => read.rename([a, b, c, d], e)?,
            libc::SYS_mkdirat => Self::Make(read.entry(a, b)?, Made::Folder(mode(c))),
            libc::SYS_symlinkat => Self::Make(read.entry(b, c)?, Made::Symlink(caller.text(a)?)),
            libc::SYS_mknodat => Self::Make(read.entry(a, b)?, Made::Node(c as u32)),
            libc::SYS_linkat => {
                let follows = e as i32 & libc::AT_SYMLINK_FOLLOW != 0;
                let flags = e & !(libc::AT_SYMLINK_FOLLOW as u64);
                let from = Name { follows, ..read.flagged(a, b, flags)? };
                Self::Link { from, to: read.entry(c, d)? }
            }
            libc::SYS_fchmod => Self::Set(descriptor(a)?, chmod(b)),
            libc::SYS_fchmodat => Self::Set(read.flagged(a, b, 0)?, chmod(c)),
            FCHMODAT2 => Self::Set(read.flagged(a, b, d)?, chmod(c)),
            libc::SYS_setxattr => Self::Set(read.flagged(HERE, a, 0)?, read.attribute()?),
            libc::SYS_lsetxattr => Self::Set(read.entry(HERE, a)?, read.attribute()?),
            libc::SYS_fsetxattr => Self::Set(descriptor(a)?, read.attribute()?),
            libc::SYS_removexattr => Self::Set(read.flagged(HERE, a, 0)?, read.no_attribute()?),
            libc::SYS_lremovexattr => Self::Set(read.entry(HERE, a)?, read.no_attribute()?),
            libc::SYS_fremovexattr => Self::Set(descriptor(a)?, read.no_attribute()?),
            libc::SYS_utimensat => {
                let name = if b == 0 { descriptor(a)? } else { read.flagged(a, b, d)? };
                Self::Set(name, read.times(c, |numbers: [i64; 4]| numbers)?)
            }
            #[cfg(target_arch = "x86_64")]
            number => {
                let in_nanoseconds = |[access, micro, change, more]: [i64; 4]| {
                    [access, micro.saturating_mul(1000), change, more.saturating_mul(1000)]
                };
                match number {
                    libc::SYS_open => read.open(HERE, a, b, c, 0)?,
                    libc::SYS_creat => {
                        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
                        read.open(HERE, a, flags.bits().into(), b, 0)?
                    }
                    libc::SYS_unlink => Self::Remove(read.entry(HERE, a)?, AtFlags::empty()),
                    libc::SYS_rmdir => Self::Remove(read.entry(HERE, a)?, AtFlags::REMOVEDIR),
                    libc::SYS_rename => read.rename([HERE, a, HERE, b], 0)?,
                    libc::SYS_mkdir => Self::Make(read.entry(HERE, a)?, Made::Folder(mode(b))),
                    libc::SYS_symlink => {
                        Self::Make(read.entry(HERE, b)?, Made::Symlink(caller.text(a)?))
                    }
                    libc::SYS_mknod => Self::Make(read.entry(HERE, a)?, Made::Node(b as u32)),
                    libc::SYS_link => {
                        Self::Link { from: read.entry(HERE, a)?, to: read.entry(HERE, b)? }
                    }
                    libc::SYS_chmod => Self::Set(read.flagged(HERE, a, 0)?, chmod(b)),
                    libc::SYS_utime => {
                        let times = read.times(b, |[access, change]| [access, 0, change, 0])?;
                        Self::Set(read.flagged(HERE, a, 0)?, times)
                    }
                    libc::SYS_utimes => {
                        Self::Set(read.flagged(HERE, a, 0)?, read.times(b, in_nanoseconds)?)
                    }
                    libc::SYS_futimesat => {
                        let name = if b == 0 { descriptor(a)? } else { read.flagged(a, b, 0)? };
                        Self::Set(name, read.times(c, in_nanoseconds)?)
                    }
                    _ => return Err(Errno::NOSYS),
                }
            }
            // Programs fall back on the older calls for attributes.
            #[cfg(not(target_arch = "x86_64"))]
            _ => return Err(Errno::NOSYS),
        })
    }
}

fn descriptor(number: u64) -> Result<Name> {
    let base = Some(number as i32).filter(|&base| base >= 0).ok_or(Errno::BADF)?;
    Ok(Name { base, path: None, follows: true })
}

struct Reader<'a>(&'a Caller);

impl Reader<'_> {
    /// For a call that acts on a link itself.
    fn entry(&self, base: u64, address: u64) -> Result<Name> {
        self.flagged(base, address, libc::AT_SYMLINK_NOFOLLOW as u64)
    }

    fn flagged(&self, base: u64, address: u64, flags: u64) -> Result<Name> {
        let flags = AtFlags::from_bits_retain(flags as u32);
        if !(AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH).contains(flags) {
            return Err(Errno::INVAL);
        }
        let path = Some(self.0.text(address)?).filter(|path| !path.is_empty());
        if path.is_none() && !flags.contains(AtFlags::EMPTY_PATH) {
            return Err(Errno::NOENT);
        }
        Ok(Name { base: base as i32, path, follows: !flags.contains(AtFlags::SYMLINK_NOFOLLOW) })
    }

    fn open(&self, base: u64, address: u64, flags: u64, mode: u64, resolve: u64) -> Result<Call> {
        let flags = OFlags::from_bits_retain(flags as u32);
        if flags.contains(OFlags::PATH) || !flags.intersects(WRITE_FLAGS) {
            return Ok(Call::Harmless);
        }
        let name = match self.entry(base, address) {
            Ok(name) if name.path.as_deref() == Some(b"/dev/null") => return Ok(Call::Harmless),
            name => name?,
        };
        let follows =
            !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL);
        Ok(Call::Open {
            name: Name { follows, ..name },
            flags,
            mode: Mode::from_raw_mode(mode as u32 & 0o7777),
            resolve: ResolveFlags::from_bits_retain(resolve),
        })
    }

    fn rename(&self, [from_base, from, to_base, to]: [u64; 4], flags: u64) -> Result<Call> {
        let flags = RenameFlags::from_bits_retain(flags as u32);
        if !(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE).contains(flags) {
            return Err(Errno::INVAL);
        }
        Ok(Call::Rename { from: self.entry(from_base, from)?, to: self.entry(to_base, to)?, flags })
    }

    fn attribute(&self) -> Result<Setting> {
        let [_, name, value, size, flags, _] = self.0.arguments;
        if size > ATTRIBUTE_LIMIT {
            return Err(Errno::TOOBIG);
        }
        let (name, value) = (self.0.text(name)?, self.0.bytes(value, size as usize)?);
        Ok(Setting::Attribute { name, value, flags: XattrFlags::from_bits_retain(flags as u32) })
    }

    fn no_attribute(&self) -> Result<Setting> {
        self.0.text(self.0.arguments[1]).map(Setting::NoAttribute)
    }

    /// `convert` gives the seconds and nanoseconds of the last access, then of the last change.
    fn times<const N: usize>(
        &self,
        address: u64,
        convert: impl Fn([i64; N]) -> [i64; 4],
    ) -> Result<Setting> {
        let [access, access_part, change, change_part] = match address {
            0 => [0, UTIME_NOW, 0, UTIME_NOW],
            _ => convert(self.numbers(address)?),
        };
        Ok(Setting::Times(Timestamps {
            last_access: Timespec { tv_sec: access, tv_nsec: access_part },
            last_modification: Timespec { tv_sec: change, tv_nsec: change_part },
        }))
    }

    fn numbers<const N: usize>(&self, address: u64) -> Result<[i64; N]> {
        let bytes = self.0.bytes(address, 8 * N)?;
        Ok(std::array::from_fn(|index| i64::from_ne_bytes(bytes.as_chunks().0[index])))
    }
}
