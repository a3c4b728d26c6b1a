//! The `undo` section of the config file.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UndoSection {
    /// The largest file whose content is kept. There is no such limit by default.
    pub max_file_mib: Option<u64>,
    /// The size of the store, for all projects together.
    pub max_store_mib: Option<u64>,
    /// The most files that a scan looks at, where commands have no journal.
    pub max_files: Option<u64>,
}

impl UndoSection {
    pub fn file_bytes(&self) -> u64 {
        self.max_file_mib.unwrap_or(u64::MAX).saturating_mul(1 << 20)
    }

    pub fn store_bytes(&self) -> u64 {
        self.max_store_mib.unwrap_or(2048).saturating_mul(1 << 20)
    }

    pub fn files(&self) -> u64 {
        self.max_files.unwrap_or(200_000)
    }
}
