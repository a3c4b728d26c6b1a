//! What stops the runner itself. An agent's failure is a result, not an error.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::config::ConfigError;
use crate::sandbox::SandboxError;

#[derive(Debug, thiserror::Error)]
pub enum EvalError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Invalid { path: PathBuf, cause: String },
    /// A mistake in what was asked for.
    #[error("{0}")]
    Request(String),
    #[error(
        "there is no kernel sandbox to keep gold/ from the agent and to confine its code: {0}. Run `tera-pilot doctor`, or accept that with --sandbox off"
    )]
    NoSandbox(String),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

impl EvalError {
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    pub(super) fn invalid(path: &Path, cause: impl Display) -> Self {
        Self::Invalid { path: path.into(), cause: cause.to_string() }
    }
}
