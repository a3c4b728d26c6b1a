//! The paths outside `.git` from which the user's own git takes programs or settings.

use std::path::{Path, PathBuf};

use super::places::resolve;
use crate::config::jsonc::read_bounded;
use crate::workspace::git::Repository;

const MAX_CONFIG_BYTES: u64 = 1 << 20;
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
        let bytes = read_bounded(&file, MAX_CONFIG_BYTES).unwrap_or_default();
        let mut section = String::new();
        for mut line in String::from_utf8_lossy(&bytes).lines().map(str::trim) {
            if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
                (section, line) = (header.to_ascii_lowercase(), rest);
            }
            let Some((key, value)) = line.split_once('=') else { continue };
            let value = match value.trim().strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => value.split(['#', ';']).next().map(str::trim),
            };
            let value = Path::new(value.unwrap_or_default());
            let from = |base: &Path| match (value.strip_prefix("~"), home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => base.join(value),
            };
            match key.trim().to_ascii_lowercase().as_str() {
                "hookspath" if section == "core" => folders.push(from(&repository.work_tree)),
                "path" if section.starts_with("include") => configs.extend(file.parent().map(from)),
                _ => {}
            }
        }
    }
    let hooks = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let links = hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink()));
    let links: Vec<_> = links.map(|hook| hook.path()).collect();
    configs.iter().chain(&folders).chain(&links).map(|path| resolve(path)).collect()
}
