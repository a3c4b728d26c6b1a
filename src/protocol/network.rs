//! Connections, and the confinement that commands run under.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One outgoing connection or request, reported when it ends or is refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    pub host: String,
    pub port: u16,
    pub cause: Cause,
    pub outcome: ConnectionOutcome,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

/// On whose behalf a connection was made.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Provider,
    Tool,
    Mcp,
    Command,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionOutcome {
    Allowed,
    /// A rule or the user said no, and nothing was sent.
    Refused,
    /// It was allowed, but could not be made.
    Failed,
}

/// The kernel mechanism that confines a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxLevel {
    /// Linux: user, mount, PID and network namespaces, with seccomp and Landlock.
    Namespaces,
    /// Linux without user namespaces: Landlock and seccomp.
    Landlock,
    /// macOS.
    Seatbelt,
    None,
}
