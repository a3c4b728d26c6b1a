//! The engine: the order in which things happen. Read `turn`, then `gate`.

mod approvals;
pub mod compaction;
mod conversation;
mod engine;
mod errand;
mod events;
mod gate;
pub mod guardian;
mod guided;
mod handle;
mod hooks;
mod instructions;
mod interjection;
mod ledger;
mod models;
mod pass_watch;
mod project;
mod prompt;
mod recorder;
mod services;
mod subagent;
mod turn;
mod verification;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use approvals::Approver;
pub use handle::{Controller, Edits, Levels, Options, Resume, Session};
pub use interjection::{Interjection, InterjectionBuffer};
pub use verification::Judging;

/// Starts the id of a call that the engine makes by itself, such as a run of the tests.
pub const OWN_CALL_PREFIX: &str = "tera-pilot-";

/// Why a session could not be opened, or could not go on. The message names the next step.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EngineError(String);

macro_rules! ends_the_work {
    ($($error:ty),+) => {
        $(impl From<$error> for EngineError {
            fn from(error: $error) -> Self {
                Self(error.to_string())
            }
        })+
    };
}

ends_the_work!(
    crate::audit::AuditError,
    crate::checkpoint::CheckpointError,
    crate::config::ConfigError,
    crate::policy::PolicyError,
    crate::provider::ProviderError,
    crate::session::SessionError,
    crate::verify::VerifyError
);

/// Locks a mutex whose data is whole between any two statements, so that a panic cannot spoil it.
trait Held<T> {
    fn held(&self) -> MutexGuard<'_, T>;
}

impl<T> Held<T> for Mutex<T> {
    fn held(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs work that blocks, off the runtime's own threads.
async fn blocking<T: Send + 'static, E: From<EngineError> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.unwrap_or_else(|error| {
        Err(EngineError(format!("an internal error occurred: {error}")).into())
    })
}
