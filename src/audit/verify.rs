//! Checks a log or an export, and says what that proves.

use std::path::Path;

use serde::Serialize;

use super::files::Expected;
use super::{AuditError, FileCheck, PublicKey, SessionHead, Source};

#[derive(Clone, Debug, Serialize)]
pub struct Verified {
    #[serde(flatten)]
    pub evidence: Evidence,
    pub records: u64,
    /// Empty for the format of 2.x.
    pub sessions: Vec<SessionHead>,
    /// Of the key that was trusted.
    pub fingerprint: String,
    /// Present when a project was given. The records are intact even if its files differ.
    pub files: Option<FileCheck>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "evidence", rename_all = "snake_case")]
pub enum Evidence {
    Sealed { time: String, all_sessions: bool },
    Log,
    Legacy,
}

impl Evidence {
    /// What this kind of file cannot prove, which a sealed export can.
    pub fn caveat(&self) -> Option<&'static str> {
        match self {
            Self::Sealed { .. } => None,
            Self::Log => Some(
                "A log has no seal, so it cannot prove that its last records were not removed. \
                 `tera-pilot audit export` seals it.",
            ),
            Self::Legacy => Some(
                "This is the format of 2.x. It cannot prove that entries were not cut off its end, \
                 and it leaves id, args, result_preview, diff_stat, meta and any added field unsigned.",
            ),
        }
    }
}

/// Fails with `AuditError::Unverified` at the first bad record. With a `project`, also compares its
/// files with the state that the records leave them in.
pub fn verify(
    source: &Source,
    key: &PublicKey,
    project: Option<&Path>,
) -> Result<Verified, AuditError> {
    let Some(root) = project else { return source.read(key, None, |_| Ok(())) };
    let mut expected = Expected::default();
    let verified = source.read(key, Some("file hashes"), |record| Ok(expected.take_in(record)?))?;
    Ok(Verified { files: Some(expected.compare(root)?), ..verified })
}
