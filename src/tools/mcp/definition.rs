//! What the user, a project or an editor says about one server.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

#[derive(Clone, PartialEq)]
pub struct Definition {
    pub name: String,
    pub transport: Transport,
    pub enabled: bool,
    /// Its tools are called without a question.
    pub trusted: bool,
    /// `search` makes it the backend of `web_search`.
    pub role: Option<String>,
    /// For one call.
    pub timeout: Option<Duration>,
    /// How long the first prompt waits for it.
    pub startup_timeout: Option<Duration>,
    pub origin: Origin,
}

/// Not `Debug`: any part of it may hold a key.
#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        cwd: Option<PathBuf>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    User,
    Project,
    Editor,
}

impl Definition {
    /// Enabled, and not trusted.
    pub fn new(name: impl Into<String>, transport: Transport, origin: Origin) -> Self {
        Self {
            name: name.into(),
            transport,
            enabled: true,
            trusted: false,
            role: None,
            timeout: None,
            startup_timeout: None,
            origin,
        }
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition").field("name", &self.name).finish_non_exhaustive()
    }
}
