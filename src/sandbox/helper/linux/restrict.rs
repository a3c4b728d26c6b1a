//! Landlock rule sets, and the last steps of a command's process before it runs the shell.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// The newest interface whose rights have been thought through here.
const VETTED: ABI = ABI::V9;
/// From this version on, Landlock covers connecting to a Unix socket by its path.
pub const UNIX_SOCKETS: u32 = 9;

/// The version of the kernel's Landlock interface, or 0.
pub fn landlock_version() -> u32 {
    const QUERY_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the kernel reads no memory, and only returns a number.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            QUERY_VERSION,
        )
    };
    u32::try_from(version).unwrap_or(0)
}

pub fn reading() -> BitFlags<AccessFs> {
    AccessFs::from_read(VETTED)
}

pub fn writing() -> BitFlags<AccessFs> {
    AccessFs::from_write(VETTED)
}

/// Denies a set of rights, but for where they are allowed. Rights that the kernel lacks are left
/// out, and so are those for folders in a rule for a file.
pub struct Layer(RulesetCreated);

impl Layer {
    pub fn denying(rights: BitFlags<AccessFs>) -> io::Result<Self> {
        let created = Ruleset::default().handle_access(rights).and_then(Ruleset::create);
        created.map(Self).map_err(io::Error::other)
    }

    /// Keeps signals and abstract Unix sockets among those who share the layer.
    pub fn scoping() -> io::Result<Self> {
        let scoped = Ruleset::default().scope(Scope::from_all(VETTED));
        // Any layer forbids moving a file between folders unless it allows that.
        let created = scoped.and_then(|set| set.handle_access(AccessFs::Refer)?.create());
        let mut layer = created.map(Self).map_err(io::Error::other)?;
        layer
            .allow(landlock::PathFd::new("/").map_err(io::Error::other)?, AccessFs::Refer.into())?;
        Ok(layer)
    }

    pub fn allow(&mut self, beneath: impl AsFd, rights: BitFlags<AccessFs>) -> io::Result<()> {
        (&mut self.0)
            .add_rule(PathBeneath::new(beneath, rights))
            .map(drop)
            .map_err(io::Error::other)
    }

    pub fn finish(self) -> io::Result<OwnedFd> {
        Option::<OwnedFd>::from(self.0).ok_or_else(|| io::Error::other("Landlock is not enabled"))
    }
}

pub fn enforce(layer: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes a descriptor and flags, and touches no memory of ours.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, layer.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// With no_new_privs, not even root gets a capability back by running a program.
pub fn drop_privileges() -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(thread::set_capabilities(None, sets)?)
}
