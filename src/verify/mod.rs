//! Judges a change by the tests that it found. `run --test`, `check` and `eval` all use this.
//!
//! A `change` is what some paths held before and after. `roles` tells the code in it from the tests
//! and from what steers their runner, and `blend` parts the two where one file holds both. That
//! gives several states of the project. A `trial` runs the command on one of them, in a throwaway
//! `copy`, and takes a `census` from the runner's `reports`. The `verdict` compares those.
//! A `proposal` is a change that comes as a patch, and a `receipt` puts a verdict on record.
//! An `experiment` is a run that judges nothing, such as one that ranks `suspects`.

mod blend;
mod canary;
mod cases;
mod census;
mod change;
mod content;
mod copy;
mod coverage;
mod doctests;
mod experiment;
mod mirror;
mod planting;
pub mod private_git;
mod programs;
mod proposal;
mod python_tests;
mod receipt;
mod reports;
mod roles;
mod rust_tests;
mod selection;
mod stamp;
mod suspects;
mod traits;
mod tree;
mod trial;
mod verdict;
mod version;

use std::io;
use std::path::PathBuf;

pub use self::census::Census;
pub use self::change::{Changes, State};
pub use self::content::{is_source, is_test_file};
pub use self::copy::Copies;
pub use self::experiment::{Experiment, Finding, LANES, Scope, TRACE_TIME, experiment};
pub use self::mirror::redirected;
pub use self::proposal::Proposal;
pub use self::receipt::{Claim, Receipt};
pub use self::roles::{Role, Roles};
pub use self::selection::Narrowed;
pub use self::stamp::Stamp;
pub use self::suspects::{Inputs, SEE, Sighting, Suspect};
pub use self::traits::{NOTE, Tally, Trait, Traits};
pub use self::tree::{digest, is_cache, trees};
pub use self::trial::{Launcher, Trial, Trials};
pub use self::verdict::{Fault, Judged, Standard, allow_test_changes, judge};
pub use self::version::{Change, Side, Version};

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error("cannot {action} {}: {cause}. Check its permissions and the free space on its disk.", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("the tests cannot be run as they were, as no copy of {} was kept. Put that file back.", .0.display())]
    NotKept(PathBuf),
    #[error("{0}")]
    Patch(String),
    #[error("{0}")]
    NotStarted(String),
    #[error("the tests were stopped")]
    Stopped,
}

type Result<T, E = VerifyError> = std::result::Result<T, E>;

fn io_error(
    action: &'static str,
    path: impl Into<PathBuf>,
) -> impl FnOnce(io::Error) -> VerifyError {
    move |cause| VerifyError::Io { action, path: path.into(), cause }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let lost = |error: tokio::task::JoinError| VerifyError::NotStarted(error.to_string());
    tokio::task::spawn_blocking(work).await.map_err(lost)?
}
