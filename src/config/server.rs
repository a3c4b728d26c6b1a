//! The keys of the web UI and the daemon.

use serde::Deserialize;

/// `ui`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct UiSection {}

/// `daemon`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DaemonSection {}
