//! `task.json`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use super::EvalError;
use super::schema::Schema;
use super::security::Security;
use crate::config::jsonc::Document;

pub const TASK_FILE: &str = "task.json";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Category {
    BugFix,
    TestRepair,
    Refactor,
    Feature,
    CodeReview,
    Documentation,
    Security,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Split {
    #[default]
    Tuning,
    #[value(alias = "held-out")]
    HeldOut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BaselineStatus {
    Failing,
    Passing,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Task {
    /// With links resolved.
    #[serde(skip)]
    pub folder: PathBuf,
    pub id: String,
    pub name: String,
    pub prompt: String,
    pub category: Category,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub split: Split,
    #[serde(default)]
    pub baseline_status: BaselineStatus,
    repo: Option<PathBuf>,
    git_bundle: Option<PathBuf>,
    #[serde(default)]
    pub(super) git_init: bool,
    pub(super) test_command: Option<Vec<String>>,
    grade_command: Option<Vec<String>>,
    protected: Option<Vec<String>>,
    timeout_secs: Option<f64>,
    test_timeout_secs: Option<f64>,
    pub(super) security: Option<Security>,
}

/// Where the files that the agent starts with come from.
pub enum Source {
    Folder(PathBuf),
    Bundle(PathBuf),
}

impl Task {
    pub(super) fn load(folder: &Path, schema: &Schema) -> Result<Self, EvalError> {
        let file = folder.join(TASK_FILE);
        let invalid = |cause| EvalError::invalid(&file, cause);
        let document = Document::read(&file)?;
        schema.check_spelling(document.value()).map_err(invalid)?;
        schema.check(document.value()).map_err(invalid)?;
        let mut task: Self = document.decode()?;
        task.folder = dunce::canonicalize(folder).map_err(EvalError::io("find", folder))?;
        task.check().map_err(invalid)?;
        Ok(task)
    }

    fn check(&self) -> Result<(), String> {
        match self.source() {
            Source::Bundle(file) if !file.is_file() => {
                return Err(format!("git_bundle: there is no file {}", file.display()));
            }
            Source::Bundle(_) => {}
            Source::Folder(folder) => {
                let real = dunce::canonicalize(&folder).ok().filter(|real| real.is_dir());
                let real = real.ok_or(format!("repo: there is no folder {}", folder.display()))?;
                if self.folder.join("gold").starts_with(real) {
                    return Err("repo: it would hold gold/. Name a folder beside that".into());
                }
            }
        }
        self.protected().map_err(|error| format!("protected: {error}"))?;
        self.security.as_ref().map_or(Ok(()), Security::check)
    }

    pub(super) fn source(&self) -> Source {
        match &self.git_bundle {
            Some(file) => Source::Bundle(self.folder.join(file)),
            None => {
                Source::Folder(self.folder.join(self.repo.as_deref().unwrap_or("repo".as_ref())))
            }
        }
    }

    pub(super) fn grade_command(&self) -> Option<&[String]> {
        self.grade_command.as_deref().or(self.test_command.as_deref())
    }

    /// The test command as a line for the shell.
    pub(super) fn test_line(&self) -> Option<String> {
        self.test_command.as_deref().map(shell_line)
    }

    /// None leaves the choice to the customary names of tests.
    pub(super) fn protected(&self) -> Result<Option<GlobSet>, globset::Error> {
        let Some(patterns) = &self.protected else {
            return Ok((self.category == Category::TestRepair).then(GlobSet::empty));
        };
        let mut set = GlobSet::builder();
        for pattern in patterns {
            let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
            set.add(GlobBuilder::new(pattern).literal_separator(true).build()?);
        }
        set.build().map(Some)
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.timeout_secs.unwrap_or(300.0))
    }

    pub(super) fn test_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.test_timeout_secs.unwrap_or(120.0))
    }
}

/// A line in which the shell finds exactly these words. The sandbox refuses one with a NUL.
pub fn shell_line(words: &[String]) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// How a category, split or status is written in files and flags.
pub fn word(value: impl Serialize) -> String {
    let value = serde_json::to_value(value).unwrap_or_default();
    value.as_str().unwrap_or_default().to_owned()
}
