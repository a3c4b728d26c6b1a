//! Backend report v1: what one turn did. It holds no tool arguments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SandboxLevel, TestVerdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "Tera Pilot backend report v1")]
pub struct Report {
    #[schemars(extend("const" = 1))]
    pub schema_version: u32,
    /// Whether the agent came to an answer. It ignores the tests; `status` does not.
    pub ok: bool,
    pub status: RunStatus,
    /// The project's absolute path.
    pub workspace: String,
    /// The provider and model that gave the last reply. Null when none did.
    pub provider: Option<String>,
    pub model: Option<String>,
    pub iterations: u32,
    pub duration_sec: f64,
    /// Of this run alone.
    pub tokens: u64,
    /// Of this run alone. Null when a price is unknown.
    pub cost_usd: Option<f64>,
    pub tools: Vec<ToolEntry>,
    pub verification: Verification,
    /// The test run that decided the latest verdict.
    pub test_result: Option<TestResult>,
    /// Left out when no tests ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<TestVerdict>,
    /// The model's answer. Potentially sensitive: it may quote the project's files.
    #[schemars(extend("x-sensitive" = true))]
    pub final_output: String,
    pub error: Option<String>,
    /// The path of the signed log that holds this run.
    pub audit_ref: Option<String>,
    pub metadata: Metadata,
    /// The same as `tools`.
    pub tool_calls: Vec<ToolEntry>,
    /// The same as `final_output`, and as potentially sensitive.
    #[schemars(extend("x-sensitive" = true))]
    pub output: String,
}

impl Report {
    /// The report of a run that failed before its turn began.
    pub fn not_started(project: &std::path::Path, error: String) -> Self {
        Self {
            schema_version: 1,
            ok: false,
            status: RunStatus::Error,
            workspace: project.to_string_lossy().into_owned(),
            provider: None,
            model: None,
            iterations: 0,
            duration_sec: 0.0,
            tokens: 0,
            cost_usd: Some(0.0),
            tools: Vec::new(),
            verification: Verification {
                self_verify_called: false,
                status: VerificationStatus::NotRequested,
            },
            test_result: None,
            verdict: None,
            final_output: String::new(),
            error: Some(error),
            audit_ref: None,
            metadata: Metadata {
                session: String::new(),
                turn: 0,
                stop_reason: StopReason::Error,
                sandbox: SandboxLevel::None,
                total_tokens_in: 0,
                total_tokens_out: 0,
                cached_tokens: 0,
                changed_files: Vec::new(),
                test_files_changed: false,
                baseline_passed: None,
            },
            tool_calls: Vec::new(),
            output: String::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Success,
    /// Tests fail, a limit was reached, the run was cancelled, or it lacked an approval.
    Failed,
    /// The provider, the config or the disk failed.
    Error,
}

/// Why the turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    Finished,
    TestsFailed,
    /// An action needed an approval that nobody could give, and no test passed.
    ApprovalNeeded,
    IterationLimit,
    TimeLimit,
    CostLimit,
    /// The model kept repeating itself or returning nothing.
    Stuck,
    /// The model or its provider declined to answer.
    Declined,
    /// The model said that the task cannot be done as asked.
    GaveUp,
    Cancelled,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ToolEntry {
    pub tool: String,
    /// The kind of failure, from a fixed list of words.
    pub error: Option<String>,
    pub duration_ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub self_verify_called: bool,
    pub status: VerificationStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VerificationStatus {
    NotRequested,
    /// `self_verify` was called, and found no tests to run.
    Ran,
    /// The verdict is `passed`.
    Passed,
    Failed,
    /// The tests could not be run, or files changed after they ran.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    pub command: Vec<String>,
    /// By the verdict, for which an exit code of 0 is not enough.
    pub passed: bool,
    /// Null when the command was stopped.
    pub exit_code: Option<i32>,
    /// At most 20,000 characters. Potentially sensitive: tests print what they like.
    #[schemars(extend("x-sensitive" = true))]
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metadata {
    /// Empty, and `turn` is 0, when no session could be opened.
    pub session: String,
    pub turn: u32,
    pub stop_reason: StopReason,
    pub sandbox: SandboxLevel,
    pub total_tokens_in: u64,
    pub total_tokens_out: u64,
    pub cached_tokens: u64,
    /// Paths whose state differs from that at the start of the turn.
    pub changed_files: Vec<String>,
    /// Whether a test was changed, or something that steers their runner.
    pub test_files_changed: bool,
    /// Whether the tests passed before the work. Null when they were not run then.
    pub baseline_passed: Option<bool>,
}
