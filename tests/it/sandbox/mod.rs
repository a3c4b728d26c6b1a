//! Commands and their confinement, against the real kernel.

#[cfg(target_os = "linux")]
mod grants;
mod process;
mod session;
