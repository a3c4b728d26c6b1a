//! The paths outside `.git` from which the user's own git takes programs or settings.

use std::path::{Path, PathBuf};

use super::places::resolve;
use crate::workspace::git::{Repository, settings};

const MAX_CONFIG_FILES: usize = 32;

/// Resolved paths: each `core.hooksPath`, each included config file, and the targets of hooks that
/// are links. They need not exist.
pub fn git_controls(root: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let Ok(Some(repository)) = Repository::find(root) else { return Vec::new() };
    let mut configs =
        vec![repository.common_dir.join("config"), repository.git_dir.join("config.worktree")];
    configs
        .extend(home.iter().flat_map(|it| [it.join(".gitconfig"), it.join(".config/git/config")]));
    let mut folders = vec![repository.common_dir.join("hooks")];
    for index in 0..MAX_CONFIG_FILES {
        let Some(file) = configs.get(index).cloned() else { break };
        for setting in settings(&file).unwrap_or_default() {
            let value = setting.path();
            let from = |base: &Path| match (value.strip_prefix("~"), home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => base.join(&value),
            };
            match setting.key.as_str() {
                "core.hookspath" => folders.push(from(&repository.work_tree)),
                "include.path" | "includeif.path" => configs.extend(file.parent().map(from)),
                _ => {}
            }
        }
    }
    let hooks = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    let links: Vec<_> = links.map(|hook| hook.path()).collect();
    configs.iter().chain(&folders).chain(&links).map(|path| resolve(path)).collect()
}
