//! The `undo` section of the config file.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UndoSection {
    /// The largest file whose content is kept.
    pub max_file_mib: Option<u64>,
    /// The size to which the store is pruned.
    pub max_store_mib: Option<u64>,
    /// In a project with more files, undo covers only those that file tools touch.
    pub max_files: Option<u64>,
}
