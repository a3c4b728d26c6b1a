//! What can be put in the log. A variant's name is the record's `kind`, and its fields are its `data`.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::protocol::{
    Autonomy, CallStatus, Confinement, Connection, Effect, FileChange, GuardianReview, Mode,
    OnConflict, PermissionChange, Restoration, RunStatus, SandboxLevel, Scope, StopReason, Usage,
};
use crate::text::clip;

const PREVIEW_CHARACTERS: usize = 600;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", content = "data", rename_all = "snake_case")]
pub enum Entry {
    TurnStarted {
        turn: u32,
        prompt: Hashed,
        autonomy: Autonomy,
        mode: Mode,
        sandbox: SandboxLevel,
    },
    TurnDone {
        turn: u32,
        status: RunStatus,
        stop_reason: StopReason,
    },
    /// Appended before the call runs.
    ToolIntent {
        call_id: String,
        tool: String,
        arguments: Value,
        effects: Vec<Effect>,
        confined: Confined,
    },
    ToolResult {
        call_id: String,
        tool: String,
        status: CallStatus,
        duration_ms: u64,
        output: Excerpt,
    },
    /// A question, and how it was settled.
    Approval {
        call_id: String,
        tool: String,
        /// What was asked for: the command, path or host.
        summary: String,
        /// Why it had to be asked.
        reason: String,
        approved: bool,
        by: ApprovedBy,
        /// How long a person's yes holds.
        scope: Option<Scope>,
    },
    /// A call that did not run. It has no intent, so its arguments are here.
    Refusal {
        call_id: String,
        tool: String,
        arguments: Value,
        reason: String,
    },
    Guardian {
        call_id: String,
        #[serde(flatten)]
        review: GuardianReview,
    },
    ModelRequest {
        provider: String,
        model: String,
        request: Hashed,
        /// Null when the request failed. An estimate for a reply that was stopped.
        usage: Option<Usage>,
        error: Option<String>,
    },
    Connection(Connection),
    TestRun {
        command: String,
        passed: bool,
        /// Null when the command was stopped.
        exit_code: Option<i32>,
        output: Excerpt,
    },
    /// Appended before any file is restored.
    RestoreIntent {
        action: RestoreAction,
        turn: Option<u32>,
        on_conflict: OnConflict,
    },
    RestoreResult {
        action: RestoreAction,
        #[serde(flatten)]
        restoration: Restoration,
        error: Option<String>,
    },
    /// A list of any length: a long one is spread over several records.
    FilesChanged {
        call_id: Option<String>,
        changes: Vec<FileChange>,
    },
    Compaction {
        tokens_before: u64,
        tokens_after: u64,
    },
    /// An MCP server is about to be started, or connected to.
    McpStarted {
        server: String,
        /// Its command line or URL, without credentials.
        target: String,
    },
    /// A language server is about to be started.
    LanguageServerStarted {
        server: String,
        /// Its command line.
        target: String,
    },
    SettingsChanged {
        /// The new values, by name.
        settings: Value,
    },
    /// The user opens something beyond the project, or closes it. Appended before that takes effect.
    Permission(PermissionChange),
    /// The log's own note that it dropped a last line whose write never finished.
    LogRepaired {
        dropped: Hashed,
    },
}

/// Stands for text that the log does not hold.
#[derive(Clone, Debug, Serialize)]
pub struct Hashed {
    bytes: usize,
    sha256: String,
}

impl Hashed {
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        let content = content.as_ref();
        Self { bytes: content.len(), sha256: hex::encode(Sha256::digest(content)) }
    }
}

/// The hash of a text, and its beginning.
#[derive(Clone, Debug, Serialize)]
pub struct Excerpt {
    #[serde(flatten)]
    whole: Hashed,
    preview: String,
}

impl Excerpt {
    /// The hash alone, for text that may be secret.
    pub fn withheld(text: &str) -> Self {
        Self { whole: Hashed::of(text), preview: "[withheld]".into() }
    }

    pub fn of(text: &str) -> Self {
        Self { whole: Hashed::of(text), preview: clip(text, PREVIEW_CHARACTERS).into_owned() }
    }
}

/// What really holds a call in, as opposed to what it asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "by", content = "level", rename_all = "snake_case")]
pub enum Confined {
    /// It runs no command, and reaches files and hosts through the agent's own checks.
    Agent,
    Sandbox(SandboxLevel),
    ReadOnlySandbox(SandboxLevel),
    /// It runs a command outside the sandbox, or there is no sandbox.
    Nothing,
}

impl Confined {
    /// The weakest confinement among a call's effects, in a session whose sandbox is `level`.
    pub fn of(effects: &[Effect], level: SandboxLevel) -> Self {
        let runs = |how: Confinement| {
            effects.iter().any(
                |effect| matches!(effect, Effect::Run { confinement, .. } if *confinement == how),
            )
        };
        if !effects.iter().any(|effect| matches!(effect, Effect::Run { .. })) {
            Self::Agent
        } else if level == SandboxLevel::None || runs(Confinement::Outside) {
            Self::Nothing
        } else if runs(Confinement::Sandbox) {
            Self::Sandbox(level)
        } else {
            Self::ReadOnlySandbox(level)
        }
    }
}

/// Who or what settled a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovedBy {
    User,
    /// An earlier answer for the session or for always.
    Rule,
    /// Nobody was there to ask.
    Nobody,
    Timeout,
    /// The turn was cancelled while the question was open.
    Cancellation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RestoreAction {
    Undo,
    Redo,
    Rewind,
}
