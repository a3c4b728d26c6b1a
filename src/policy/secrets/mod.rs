//! What the model must not see: the files and variables that commands and file tools do not get,
//! and the filter that every text passes.

mod forms;
mod kinds;
mod locations;
mod looks;
mod pem;
mod redact;
mod search;
mod stream;
mod tree;
mod variables;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kinds::Kind;
pub use redact::{MARK, REDACTED, Redactor};
pub use stream::StreamRedactor;
use tree::Tree;
pub use variables::is_secret_name;

use super::places::{is_under, resolve};
use crate::config::{ConfigError, Environment, Settings};
use crate::protocol::ChangeKind;
use crate::workspace::git::Repository;

pub struct Secrets {
    root: PathBuf,
    hidden: Vec<PathBuf>,
    /// Those of `hidden` that lie in the project, relative to it.
    hidden_inside: Vec<PathBuf>,
    revealed: Vec<PathBuf>,
    project: Arc<Tree>,
    environment: Environment,
    redactor: Redactor,
}

impl Secrets {
    /// `root` is the project's resolved path.
    pub fn new(settings: &Settings, root: &Path) -> Result<Self, ConfigError> {
        let section = &settings.saved.sandbox;
        // It holds the signing key and the user's approvals, so no entry lifts it.
        let data = resolve(settings.data.path());
        let mut revealed = configured_paths(settings, root, "reveal", &section.reveal)?;
        revealed.retain(|path| !path.starts_with(&data));
        let mut hidden = locations::built_in(&settings.env);
        // A project that is kept in such a folder could not be worked on at all.
        hidden.retain(|path| !root.starts_with(path));
        let redactor = Redactor::of(&settings.data);
        hidden.extend(around(root, &redactor));
        hidden.extend(configured_paths(settings, root, "hide", &section.hide)?);
        hidden.retain(|path| !revealed.iter().any(|lifted| path.starts_with(lifted)));
        hidden.push(data);
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let inside = hidden.iter().filter_map(|path| path.strip_prefix(root).ok());
        let (environment, mut values) = variables::scrub(&settings.env, section);
        values.extend(settings.data.given_audit_key().map(str::to_owned));
        redactor.learn(values);
        Ok(Self {
            root: root.to_owned(),
            hidden_inside: inside.map(Path::to_owned).collect(),
            hidden,
            revealed,
            project: Tree::new(root, &redactor),
            environment,
            redactor,
        })
    }

    /// Absolute, resolved paths to hide from every command. Most do not exist.
    pub fn hidden(&self) -> &[PathBuf] {
        &self.hidden
    }

    /// The config's `sandbox.reveal`, as resolved paths. Some may lie inside a hidden folder.
    pub fn revealed(&self) -> &[PathBuf] {
        &self.revealed
    }

    /// The absolute paths of the project's secret files as they are now. The filter learns what they
    /// hold. It blocks, for a time that does not grow with the project.
    pub fn project_files(&self) -> Vec<PathBuf> {
        let mut files = self.project.search();
        files.retain(|file| !self.is_revealed(file));
        files
    }

    /// The `.git` entries in subfolders that `project_files` has come across.
    pub fn repositories(&self) -> Vec<PathBuf> {
        self.project.repositories()
    }

    /// Whether a path, relative to the project and with links resolved, is secret. It touches the
    /// disk only for a name that a secret file could have.
    pub fn covers(&self, path: &Path) -> bool {
        self.lists(path) || (self.project.covers(path) && !self.is_revealed(&self.root.join(path)))
    }

    /// Tells of a file of the project that a call has changed with no secret in its reach. One that
    /// the agent made stays readable until somebody else changes it.
    pub fn changed(&self, path: &Path, how: ChangeKind) {
        self.project.changed(path, how);
    }

    /// Whether a path of the project is on the hidden list.
    pub(super) fn lists(&self, path: &Path) -> bool {
        self.hidden_inside.iter().any(|hidden| is_under(path, hidden))
            && self.hides(&self.root.join(path))
    }

    /// Whether an absolute path is on the hidden list.
    pub fn hides(&self, path: &Path) -> bool {
        let lifted = |hidden: &Path| {
            self.revealed.iter().any(|open| open.starts_with(hidden) && path.starts_with(open))
        };
        self.hidden.iter().any(|hidden| is_under(path, hidden) && !lifted(hidden))
    }

    /// Whether a folder of the project holds a path of the hidden list, which moving the folder
    /// would take off that list.
    pub(super) fn lie_under(&self, folder: &Path) -> bool {
        self.hidden_inside.iter().any(|hidden| is_under(hidden, folder))
    }

    fn is_revealed(&self, path: &Path) -> bool {
        self.revealed.iter().any(|lifted| path.starts_with(lifted))
    }

    /// The variables that commands get.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The session's filter, which from now on also knows `keys`.
    pub fn redactor(&self, keys: impl IntoIterator<Item: AsRef<str>>) -> Redactor {
        self.redactor.learn(keys);
        self.redactor.clone()
    }
}

pub(super) fn is_env_name(name: &OsStr) -> bool {
    Kind::of(name) == Some(Kind::Env)
}

/// The secret files in the repository's folders above the project and, for a linked worktree, in
/// the same folders of the main checkout.
fn around(root: &Path, redactor: &Redactor) -> Vec<PathBuf> {
    let Ok(Some(repository)) = Repository::find(root) else { return Vec::new() };
    let main = repository.common_dir.parent().filter(|_| repository.common_dir.ends_with(".git"));
    let mut found = Vec::new();
    for top in main.into_iter().chain([repository.work_tree.as_path()]) {
        let folders = repository.prefix.ancestors().map(|inner| top.join(inner));
        let listings = folders.filter(|it| it != root).filter_map(|it| it.read_dir().ok());
        let entries = listings.flatten().flatten().filter(|entry| is_env_name(&entry.file_name()));
        let tree = std::cell::LazyCell::new(|| Tree::new(top, redactor));
        found.extend(
            entries.map(|it| it.path()).filter(|it| tree.examine(it)).map(|it| resolve(&it)),
        );
    }
    found
}

/// The entries of a list in the config's `sandbox` section, as resolved paths.
pub(super) fn configured_paths(
    settings: &Settings,
    root: &Path,
    key: &str,
    entries: &[String],
) -> Result<Vec<PathBuf>, ConfigError> {
    let path = |entry: &String| {
        let fault =
            |cause| settings.document.fault(&["sandbox", key], format!("{entry:?} {cause}"));
        let path = match entry.trim() {
            "" => return Err(fault("names no path")),
            text if text.contains('*') => return Err(fault("is a pattern; name a file or folder")),
            text => match Path::new(text).strip_prefix("~") {
                Ok(rest) => settings.env.home().ok_or_else(|| fault("needs HOME"))?.join(rest),
                Err(_) => root.join(text),
            },
        };
        Ok(resolve(&path))
    };
    entries.iter().map(path).collect()
}
