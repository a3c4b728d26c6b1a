//! The paths from which the user's own git takes programs or settings.

use std::path::{Path, PathBuf};

use super::places::resolve;
use crate::workspace::git::{Repository, settings};

const MAX_CONFIG_FILES: usize = 32;

/// Paths as git spells them. They need not exist.
pub struct GitControls {
    /// The repository's, the user's, and all that they include.
    pub configs: Vec<PathBuf>,
    /// The repository's own, and each `core.hooksPath`.
    pub hook_folders: Vec<PathBuf>,
}

impl GitControls {
    pub fn of(repository: &Repository, home: Option<&Path>) -> Self {
        let Repository { common_dir, git_dir, work_tree, .. } = repository;
        let mut configs = vec![common_dir.join("config"), git_dir.join("config.worktree")];
        if let Some(home) = home {
            configs.extend([home.join(".gitconfig"), home.join(".config/git/config")]);
        }
        let mut hook_folders = vec![common_dir.join("hooks")];
        for index in 0..MAX_CONFIG_FILES {
            let Some(file) = configs.get(index).cloned() else { break };
            for setting in settings(&file).unwrap_or_default() {
                let value = setting.path();
                let from = |base: &Path| match (value.strip_prefix("~"), home) {
                    (Ok(rest), Some(home)) => home.join(rest),
                    _ => base.join(&value),
                };
                match setting.key.as_str() {
                    "core.hookspath" => hook_folders.push(from(work_tree)),
                    "include.path" | "includeif.path" => configs.extend(file.parent().map(from)),
                    _ => {}
                }
            }
        }
        Self { configs, hook_folders }
    }
}

/// Those of the project's repository as resolved paths, with the targets of hooks that are links.
pub fn git_controls(root: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let Ok(Some(repository)) = Repository::find(root) else { return Vec::new() };
    let GitControls { configs, hook_folders } = GitControls::of(&repository, home);
    let hooks = hook_folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    let links: Vec<_> = links.map(|hook| hook.path()).collect();
    configs.iter().chain(&hook_folders).chain(&links).map(|path| resolve(path)).collect()
}
