//! Finds the parts of a repository through which a command could make the user's own git run a
//! program later.

use std::fs::{self, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::plan::may_exist;
use crate::workspace::git::Repository;

/// In a git folder: the files that name programs, and those that say where to find such files.
pub const CONTROLS: &[&str] = &["hooks", "config", "config.worktree", "commondir", "gitdir"];
const CONFIG_LIMIT: u64 = 1 << 20;
const DEPTH_LIMIT: usize = 12;

#[derive(Default)]
pub struct Layout {
    pub work_tree: Option<PathBuf>,
    /// The verified folders that a git write changes.
    pub stores: Vec<PathBuf>,
    /// They need not exist.
    pub controls: Vec<PathBuf>,
}

impl Layout {
    pub fn of(project: &Path) -> Self {
        let mut layout = Self::default();
        if let Ok(Some(repository)) = Repository::find(project) {
            layout.add_git_folder(&repository.common_dir, &repository.work_tree, 0);
            layout.stores.push(repository.common_dir);
            layout.work_tree = Some(repository.work_tree);
        }
        // A folder that is no repository now becomes one when a command completes it.
        let own = project.join(".git");
        if !layout.stores.contains(&own) && own.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            layout.add_git_folder(&own, project, 0);
        }
        layout
    }

    fn add_git_folder(&mut self, folder: &Path, work_tree: &Path, depth: usize) {
        self.controls.extend(CONTROLS.iter().map(|name| folder.join(name)));
        for (key, value) in settings(&folder.join("config")) {
            match key.as_str() {
                "core.hookspath" => self.controls.push(work_tree.join(value)),
                "include.path" | "includeif.path" => self.controls.push(folder.join(value)),
                _ => {}
            }
        }
        if depth < DEPTH_LIMIT {
            for linked in self.subfolders(&folder.join("worktrees")) {
                self.add_git_folder(&linked, work_tree, depth + 1);
            }
            self.add_submodules(&folder.join("modules"), depth + 1);
        }
    }

    /// A submodule's name may hold slashes, so its git folder may lie at any depth.
    fn add_submodules(&mut self, modules: &Path, depth: usize) {
        for folder in self.subfolders(modules) {
            let config = settings(&folder.join("config"));
            if !config.is_empty() {
                let named = config.iter().rev().find(|(key, _)| key == "core.worktree");
                let work_tree = named.and_then(|(_, path)| folder.join(path).canonicalize().ok());
                self.controls.extend(work_tree.as_ref().map(|path| path.join(".git")));
                self.add_git_folder(&folder, work_tree.as_ref().unwrap_or(&folder), depth);
            } else if depth < DEPTH_LIMIT {
                self.add_submodules(&folder, depth + 1);
            }
        }
    }

    /// A folder that cannot be searched is protected whole.
    fn subfolders(&mut self, folder: &Path) -> Vec<PathBuf> {
        let listing = fs::read_dir(folder.join("."));
        if listing.is_err() && may_exist(folder) {
            self.controls.push(folder.to_owned());
        }
        let entries = listing.into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        inner.map(|entry| folder.join(entry.file_name())).collect()
    }
}

/// Whether a git folder is as `git init` or `git clone` leaves it, with nothing that runs a program.
pub fn is_pristine(folder: &Path) -> bool {
    const HARMLESS: &[&str] = &[
        "core.repositoryformatversion",
        "core.filemode",
        "core.bare",
        "core.logallrefupdates",
        "core.ignorecase",
        "core.precomposeunicode",
        "core.symlinks",
        "extensions.objectformat",
        "extensions.refstorage",
        "remote.url",
        "remote.fetch",
        "branch.remote",
        "branch.merge",
        "user.name",
        "user.email",
    ];
    let metadata = |name: &str| folder.join(name).symlink_metadata().ok();
    let mut hooks = fs::read_dir(folder.join("hooks")).into_iter().flatten().flatten();
    ["commondir", "config.worktree", "modules"].iter().all(|name| metadata(name).is_none())
        && metadata("hooks").is_none_or(|hooks| hooks.is_dir() && is_open(&hooks))
        && hooks.all(|hook| hook.path().extension().is_some_and(|ending| ending == "sample"))
        && metadata("config").is_some_and(|it| it.is_file() && it.len() < CONFIG_LIMIT)
        && settings(&folder.join("config")).iter().all(|(key, _)| HARMLESS.contains(&key.as_str()))
}

/// Git can run a hook from a folder that cannot be listed.
fn is_open(folder: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(folder) & 0o500 == 0o500
}

/// Each `section.key` of a config file, in lower case and without subsections, with its value. A
/// line that is not understood yields a key that means nothing.
fn settings(file: &Path) -> Vec<(String, String)> {
    let mut bytes = Vec::new();
    // Without the flag, a FIFO in the file's place would hang us.
    let opened = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(file);
    let _ = opened.and_then(|file| file.take(CONFIG_LIMIT).read_to_end(&mut bytes));
    let (mut section, mut found) = (String::new(), Vec::new());
    for mut line in String::from_utf8_lossy(&bytes).lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            section = header.split([' ', '\t', '.']).next().unwrap_or(header).to_ascii_lowercase();
            line = rest.trim();
            // The bracket was inside a quoted name, so the rest is not what it seems.
            if header.contains('\\') || header.matches('"').count() % 2 == 1 {
                found.push(Default::default());
            }
        }
        if !line.is_empty() && !line.starts_with(['#', ';']) {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            let key = format!("{section}.{}", key.trim().to_ascii_lowercase());
            found.push((key, value.trim().trim_matches('"').to_owned()));
        }
    }
    found
}
