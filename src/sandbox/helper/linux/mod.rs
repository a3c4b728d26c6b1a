//! The two Linux backends, and the kernel mechanisms that they share.

pub mod fallback;
mod mounts;
pub mod namespaces;
mod restrict;
mod seccomp;
mod stage;
mod tripwires;
mod view;
