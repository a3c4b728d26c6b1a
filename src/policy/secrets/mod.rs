//! What commands and file tools must not read: paths, the project's `.env` files, and variables.

mod env_files;
mod locations;
mod redact;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use env_files::EnvFiles;
pub(super) use env_files::is_env_name;
pub use redact::{REDACTED, Redactor, StreamRedactor};
pub use variables::is_secret_name;

use super::places::{is_under, resolve};
use crate::config::{ConfigError, Environment, Settings};

pub struct Secrets {
    root: PathBuf,
    hidden: Vec<PathBuf>,
    /// Those of `hidden` that lie in the project, relative to it.
    hidden_inside: Vec<PathBuf>,
    revealed: Vec<PathBuf>,
    env_files: EnvFiles,
    environment: Environment,
    values: Mutex<Vec<String>>,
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
        hidden.extend(env_files::around(root));
        hidden.extend(configured_paths(settings, root, "hide", &section.hide)?);
        hidden.retain(|path| !revealed.iter().any(|lifted| path.starts_with(lifted)));
        hidden.push(data);
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let inside = hidden.iter().filter_map(|path| path.strip_prefix(root).ok());
        let (environment, mut values) = variables::scrub(&settings.env, section);
        values.extend(settings.data.given_audit_key().map(str::to_owned));
        Ok(Self {
            root: root.to_owned(),
            hidden_inside: inside.map(Path::to_owned).collect(),
            hidden,
            revealed,
            env_files: EnvFiles::new(root),
            environment,
            values: Mutex::new(values),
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

    /// The absolute paths of the project's secret files as they are now. It costs one `stat` for
    /// each folder, and blocks.
    pub fn project_files(&self) -> Vec<PathBuf> {
        let mut files = self.env_files.scan();
        files.retain(|file| !self.is_revealed(file));
        files
    }

    /// The `.git` entries in subfolders that `project_files` has come across.
    pub fn repositories(&self) -> Vec<PathBuf> {
        self.env_files.repositories()
    }

    /// Whether a path, relative to the project and with links resolved, is secret. It touches the
    /// disk only for a name that starts with `.env`.
    pub fn covers(&self, path: &Path) -> bool {
        self.lists(path)
            || (self.env_files.covers(path) && !self.is_revealed(&self.root.join(path)))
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

    /// Adds values that every later redactor knows.
    pub fn learn(&self, values: Vec<String>) {
        self.values.lock().unwrap_or_else(PoisonError::into_inner).extend(values);
    }

    /// Redacts `keys`, and the values that were taken out of the environment.
    pub fn redactor(&self, keys: impl IntoIterator<Item: AsRef<str>>) -> Redactor {
        let keys = keys.into_iter().map(|key| key.as_ref().to_owned());
        let values = self.values.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Redactor::new(keys.chain(values))
    }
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
