//! Copies of the user's settings without their credentials, for commands to read in their place.
//!
//! With namespaces a copy is mounted over its file. Elsewhere the file is hidden, and a variable
//! sends the program to the copy.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::toolchains::base;
use super::{Access, Rules, resolve};
use crate::config::{Environment, create_private_dir};
use crate::policy::ToolSettings;

/// In a helper's own folder.
pub const FOLDER: &str = "settings";

/// Copies lie as their files do, so that one can include another by a relative path.
pub fn place(helper_folder: &Path, file: &Path) -> PathBuf {
    helper_folder.join(FOLDER).join(file.strip_prefix("/").unwrap_or(file))
}

/// In place, as a view that is used again has the old copy mounted.
pub fn write(helper_folder: &Path, file: &Path, text: &str) -> io::Result<()> {
    let copy = place(helper_folder, file);
    if std::fs::read(&copy).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    copy.parent().map(create_private_dir).transpose()?;
    std::fs::write(copy, text)
}

/// For a backend without mounts, and the files that `rules` hide.
pub fn redirects<'a>(
    env: &Environment,
    helper_folder: &Path,
    settings: impl Iterator<Item = &'a ToolSettings>,
    rules: &Rules,
) -> Vec<(OsString, OsString)> {
    let is_hidden = |it: &&ToolSettings| rules.get(&resolve(&it.path)) == Some(&Access::Hidden);
    let config = base(env, "XDG_CONFIG_HOME", ".config").unwrap_or_default();
    let redirect = |file: &ToolSettings| match file.variable {
        Some(variable) => Some((variable, place(helper_folder, &file.path))),
        None if file.path.starts_with(&config) => {
            Some(("XDG_CONFIG_HOME", place(helper_folder, &config)))
        }
        None => None,
    };
    let redirects = settings.filter(is_hidden).filter_map(redirect);
    redirects.filter(|it| it.1.exists()).map(|(name, path)| (name.into(), path.into())).collect()
}
