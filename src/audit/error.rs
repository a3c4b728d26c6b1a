//! Why a log could not be written or read, and why one does not verify.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("cannot {action} {}: {cause}. Check the path, its permissions and the free space on its disk.", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is not a usable audit key: {cause}. The file was left as it is; restore it, or move it away.", path.display())]
    BadKey { path: PathBuf, cause: &'static str },
    #[error("there is no public key at {}. Name the signer's audit_key.pub with --pubkey.", .0.display())]
    NoKey(PathBuf),
    #[error("{0:?} is not a session id: an id is 1 to 128 letters, digits, `_` or `-`")]
    BadSessionId(String),
    #[error("cannot add to the audit log {}: {cause}. Start a new session, or restore that log and the key that signed it.", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("cannot put this action in the audit log: {0}")]
    Unrecordable(#[from] serde_json::Error),
}

impl AuditError {
    pub(super) fn io(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}

/// What is wrong with a record, or with the document around it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Defect {
    #[error("it is malformed ({0})")]
    Malformed(String),
    #[error("it has format version {0}, which is newer than this program; upgrade Tera Pilot")]
    NewerVersion(u64),
    #[error("its signature does not match, so it was changed or another key signed it")]
    Signature,
}

impl From<serde_json::Error> for Defect {
    fn from(error: serde_json::Error) -> Self {
        // The position counts from the start of one record, so it would mislead.
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        Self::Malformed(crate::text::clip(cause, 200).into_owned())
    }
}
