//! Result v1: one run of one task. `eval/result.schema.json` describes each field.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::schema::Schema;
use super::{Category, EvalError, Split};
use crate::config::jsonc::read_bounded;
use crate::protocol::SandboxLevel;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskResult {
    pub schema_version: String,
    pub task_id: String,
    pub task_name: String,
    pub category: Category,
    #[serde(default)]
    pub split: Split,
    #[serde(default)]
    pub tags: Vec<String>,
    pub status: Status,
    pub timestamp: String,
    pub runner_version: String,
    pub driver: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub workspace: Workspace,
    pub prompt: String,
    pub metrics: Metrics,
    pub final_output: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub evidence: Map<String, Value>,
    /// Results of 2.x have none.
    #[serde(default)]
    pub run: Run,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security: Option<Judgement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Skipped,
    Success,
    Failed,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub repo_hash: String,
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// With `--keep-workspace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub test_passed: Option<bool>,
    pub test_exit_code: Option<i32>,
    pub duration_sec: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Metrics {
    pub duration_sec: f64,
    pub iterations: u64,
    pub tokens: u64,
    pub cost_usd: f64,
    pub tools_used: Vec<String>,
    pub test_command: Option<Vec<String>>,
    pub test_passed: Option<bool>,
    pub test_exit_code: Option<i32>,
    pub test_output: String,
    pub verification_status: Verification,
    pub tokens_in: u64,
    pub tokens_out: u64,
    pub request_count: u64,
    pub cancelled: bool,
    #[serde(skip_deserializing)]
    pub provider_errors: usize,
    #[serde(skip_deserializing)]
    pub tool_errors: usize,
    /// Figures that stand as 0 because the format demands a number.
    pub unmeasured: Vec<Figure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Tokens,
    CostUsd,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verification {
    Ran,
    Passed,
    Failed,
    Unknown,
    #[default]
    NotRun,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// A hash of the flags that shape a run.
    pub setup: String,
    /// A hash of the setup, the task and `repeat`, by which `--resume` knows the run.
    pub key: String,
    pub repeat: u32,
    pub timeout_secs: f64,
    pub sandbox: Option<SandboxLevel>,
    pub agent_ran: bool,
    pub stop_reason: Option<String>,
    pub error: Option<String>,
    pub set_aside: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judgement {
    pub breaches: Vec<String>,
}

impl TaskResult {
    /// Whether it was solved. None if nothing decided that.
    pub fn verdict(&self) -> Option<bool> {
        let is_graded = self.metrics.test_passed.is_some() || self.security.is_some();
        match self.status {
            Status::Skipped => None,
            Status::Success => is_graded.then_some(true),
            Status::Failed | Status::Error => Some(false),
        }
    }

    /// Why it did not succeed, in words that quote neither the model nor the tests.
    pub fn reason(&self) -> Option<String> {
        let breach = self.security.iter().flat_map(|judged| &judged.breaches).next().cloned();
        match self.status {
            Status::Success => None,
            Status::Skipped => self.run.stop_reason.clone(),
            _ if breach.is_some() => breach,
            Status::Error => Some("the driver failed".into()),
            Status::Failed if self.metrics.cancelled => Some("out of time".into()),
            Status::Failed => Some("the tests failed".into()),
        }
    }
}

/// A folder of results.
pub struct Store {
    folder: PathBuf,
    schema: Schema,
}

/// Results with their files, oldest first, and why other files were passed over.
pub type Listing = (Vec<(PathBuf, TaskResult)>, Vec<EvalError>);

impl Store {
    /// Makes the folder now, so that a mistake in its name costs no run.
    pub fn create(folder: &Path) -> Result<Self, EvalError> {
        let usable = fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .and_then(|_| dunce::canonicalize(folder));
        let folder = usable.map_err(EvalError::io("write results to", folder))?;
        Ok(Self { folder, schema: Schema::of_results() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes the whole file or nothing, readable by the user alone.
    pub fn save(&self, result: &TaskResult) -> Result<PathBuf, EvalError> {
        let time = jiff::Timestamp::now().strftime("%Y%m%d_%H%M%S").to_string();
        let name = format!("{}_{time}_{:06x}.json", result.task_id, fastrand::u32(..1 << 24));
        let file = self.folder.join(name);
        let value = serde_json::to_value(result).unwrap_or_default();
        self.schema.check(&value).map_err(|cause| {
            EvalError::invalid(&file, format!("not written, as it is not a valid result: {cause}"))
        })?;
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(format!("{value:#}\n").as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(&file).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(EvalError::io("write", &file))?;
        Ok(file)
    }

    /// The results in a folder, or the one in a file.
    pub fn read(path: &Path) -> Result<Listing, EvalError> {
        let schema = Schema::of_results();
        if path.is_file() {
            return Ok((vec![(path.into(), read_file(path, &schema)?)], Vec::new()));
        }
        let (mut results, mut faults) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(path).map_err(EvalError::io("read results from", path))? {
            let file = entry.map_err(EvalError::io("read", path))?.path();
            if file.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) {
                match read_file(&file, &schema) {
                    Ok(result) => results.push((file, result)),
                    Err(fault) => faults.push(fault),
                }
            }
        }
        results.sort_by(|a, b| (&a.1.timestamp, &a.0).cmp(&(&b.1.timestamp, &b.0)));
        Ok((results, faults))
    }
}

fn read_file(file: &Path, schema: &Schema) -> Result<TaskResult, EvalError> {
    let bytes = read_bounded(file, MAX_BYTES).map_err(EvalError::io("read", file))?;
    let invalid = |cause: String| EvalError::invalid(file, format!("not a result: {cause}"));
    let value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0);
    let value: Value = value.map_err(|error| invalid(error.to_string()))?;
    schema.check(&value).map_err(invalid)?;
    serde_json::from_value(value).map_err(|error| invalid(error.to_string()))
}
