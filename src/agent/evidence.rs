//! What a session and a turn keep in order to judge tests. `verification` works on it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::Held;
use super::options::Judging;
use super::pass_watch::PassWatch;
use crate::config::{DataDir, Environment};
use crate::verify::{Census, Copies, LANES, Stamp};

/// Where and how a session's tests are run.
pub struct TestBench {
    pub judging: Judging,
    /// For each lane of experiments. Verdicts use the first.
    pub copies: [Arc<Mutex<Copies>>; LANES],
    /// The commands' variables.
    pub env: Environment,
    pub watch: PassWatch,
}

impl TestBench {
    pub fn new(judging: Judging, data: &DataDir, root: &Path, env: Environment) -> Self {
        Self {
            judging,
            copies: std::array::from_fn(|_| Arc::new(Mutex::new(Copies::new(data, root)))),
            env,
            watch: PassWatch::default(),
        }
    }

    /// Removes the copies now, as a process may exit before the session is dropped.
    pub fn clear(&self) {
        self.copies.iter().for_each(|it| it.held().clear());
    }
}

/// What a turn knows of its tests, besides the verdict.
#[derive(Default)]
pub struct Evidence {
    /// The command, and its census before the turn's changes.
    pub baseline: Option<(String, Census)>,
    /// Taken before the turn's first run of the tests, and before its latest.
    pub first: Option<Arc<Stamp>>,
    pub tested: Option<Arc<Stamp>>,
    /// What the verdict's `TestsChanged` is about, and what the user last said to such a diff.
    pub diff: String,
    pub answered: Option<(String, bool)>,
    /// The test files that the model was told of.
    pub told: BTreeSet<String>,
}
