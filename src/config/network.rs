//! The `network` section of the config file.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSection {
    /// Hosts that commands may reach, written as for `--allow-host`.
    pub allow_hosts: Vec<String>,
}
