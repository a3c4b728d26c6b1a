//! What the tests say of a change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a front end says of a `verdict_stale` event.
pub const STALE_NOTICE: &str =
    "The project has changed since the tests passed, so that verdict is stale.";

/// Each list holds at most 100 entries. Test names are those that the runner reported, so a runner
/// that prints only totals and failures leaves `added` and `removed` empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestVerdict {
    pub status: VerdictStatus,
    /// The status in a sentence.
    pub reason: String,
    /// The totals of the run that decided. Null if the command named no tests, so that its exit
    /// code decided alone.
    pub tests: Option<TestCounts>,
    pub failing: Vec<String>,
    /// They failed before the change, and pass now.
    pub fixed: Vec<String>,
    /// They passed before the change, and fail now.
    pub broken: Vec<String>,
    pub added: Vec<String>,
    /// They ran before the change, and are now gone or skipped.
    pub removed: Vec<String>,
    /// Tests, and files that steer their runner, that the change added, edited or deleted.
    pub changed_test_files: Vec<String>,
    /// Sources that the turn wrote and git ignores. The tests had them, and no patch does.
    #[serde(default)]
    pub ignored_files: Vec<String>,
    /// Whether the pass rests on the user's yes to those changes.
    pub test_changes_allowed: bool,
    /// Whether the changed tests fail on the code from before. Only `check` tries that.
    pub fails_without_fix: Option<bool>,
    /// Null unless a receipt was asked for.
    pub trees: Option<Trees>,
}

/// Hex SHA-256 digests of the project's code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trees {
    pub before: String,
    pub after: String,
    /// The run's own output files, which neither covers.
    pub excluded: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VerdictStatus {
    Passed,
    #[default]
    Failed,
    /// The command exited with 0, and no test ran.
    NoTests,
    /// The command exited with 0, but a test that ran before did not run again.
    TestsMissing,
    /// Only the changed tests pass, and the user has not agreed to them.
    TestsChanged,
    /// The project is no longer the code that was tested.
    Stale,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl TestVerdict {
    pub fn passed(&self) -> bool {
        self.status == VerdictStatus::Passed
    }
}
