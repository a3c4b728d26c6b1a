//! What the doctor found, as plain data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The output of `doctor --json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "DoctorReport")]
pub struct Report {
    #[schemars(extend("const" = 1))]
    pub schema_version: u32,
    /// Local time without a zone, as in `2026-01-31T09:30:00`.
    pub generated_at: String,
    pub product: String,
    /// No check failed.
    pub ready: bool,
    pub counts: Counts,
    pub checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub ok: usize,
    pub warn: usize,
    pub fail: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub status: Status,
    /// What was found: free text of one line or more. It never holds a key.
    pub detail: String,
    /// What to do about it. Empty when the status is `ok`.
    pub hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Something is missing or unwise, but a session may still work.
    Warn,
    /// A session would not start, or could not do its work.
    Fail,
}

/// A check's result before it has a name. Trouble cannot be stated without advice.
pub(super) enum Finding {
    Ok(String),
    Warn { detail: String, hint: String },
    Fail { detail: String, hint: String },
}

impl Finding {
    pub fn warn(detail: impl ToString, hint: impl Into<String>) -> Self {
        Self::Warn { detail: detail.to_string(), hint: hint.into() }
    }

    pub fn fail(detail: impl ToString, hint: impl Into<String>) -> Self {
        Self::Fail { detail: detail.to_string(), hint: hint.into() }
    }

    fn named(self, name: &str) -> Check {
        let (status, detail, hint) = match self {
            Self::Ok(detail) => (Status::Ok, detail, String::new()),
            Self::Warn { detail, hint } => (Status::Warn, detail, hint),
            Self::Fail { detail, hint } => (Status::Fail, detail, hint),
        };
        Check { name: name.to_owned(), status, detail, hint }
    }
}

impl Report {
    pub(super) fn of(findings: impl IntoIterator<Item = (&'static str, Finding)>) -> Self {
        let checks: Vec<Check> =
            findings.into_iter().map(|(name, finding)| finding.named(name)).collect();
        let count = |status| checks.iter().filter(|check| check.status == status).count();
        let counts =
            Counts { ok: count(Status::Ok), warn: count(Status::Warn), fail: count(Status::Fail) };
        Self {
            schema_version: 1,
            generated_at: jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H:%M:%S").to_string(),
            product: "tera-pilot".to_owned(),
            ready: counts.fail == 0,
            counts,
            checks,
        }
    }
}

/// A path as one word of a shell command in a hint.
pub(super) fn quoted(path: &std::path::Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).unwrap_or_default().into_owned()
}
