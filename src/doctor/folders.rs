//! The data folder, the audit key in it, and the project.

use std::io;
use std::path::Path;

use super::report::{Finding, quoted};
use crate::audit::KeyState;
use crate::config::{DataDir, Environment};

/// Only a real write tells of permissions, ACLs, a read-only mount and a full disk all at once.
/// The file has no name, or loses it on closing.
fn try_writing(folder: &Path) -> io::Result<()> {
    io::Write::write_all(&mut tempfile::tempfile_in(folder)?, b"?")
}

pub(super) fn data_folder(data: &DataDir) -> Finding {
    let (path, shown) = (data.path(), data.path().display());
    let nearest = path.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(path);
    if let Err(error) = try_writing(nearest) {
        return Finding::fail(
            format!("{shown} cannot be written: {}", error.kind()),
            format!(
                "Make {} a folder that you can write to, or name another in TERA_PILOT_HOME.",
                nearest.display()
            ),
        );
    }
    if nearest != path {
        return Finding::Ok(format!("{shown} (to be created on first use)"));
    }
    if others_may_enter(path) {
        return Finding::warn(
            format!("{shown} is open to other users, and holds your keys and sessions"),
            format!("Run: chmod 700 {}", quoted(path)),
        );
    }
    Finding::Ok(shown.to_string())
}

#[cfg(unix)]
fn others_may_enter(folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    folder.metadata().is_ok_and(|metadata| metadata.mode() & 0o077 != 0)
}

#[cfg(not(unix))]
fn others_may_enter(_: &Path) -> bool {
    false
}

pub(super) fn audit_key(data: &DataDir) -> Finding {
    match KeyState::of(data) {
        KeyState::Absent => Finding::Ok("none yet: the first session makes one".to_owned()),
        KeyState::Ready { fingerprint } => Finding::Ok(format!("fingerprint {fingerprint}")),
        KeyState::Exposed { fingerprint, path } => Finding::warn(
            format!("fingerprint {fingerprint}; other users may read the key, and forge the log"),
            format!("Run: chmod 600 {}", quoted(&path)),
        ),
        KeyState::Unusable(message) => Finding::fail("no session can sign its log", message),
    }
}

pub(super) fn workspace(env: &Environment, project: &Path) -> Finding {
    const CHOOSE: &str = "Go to a project's folder, or name one with --project.";
    let root = match dunce::canonicalize(project) {
        Ok(root) if root.is_dir() => root,
        Ok(root) => return Finding::fail(format!("{} is not a folder", root.display()), CHOOSE),
        Err(error) => return Finding::fail(format!("{}: {error}", project.display()), CHOOSE),
    };
    if let Err(error) = try_writing(&root) {
        return Finding::fail(
            format!("{} cannot be written: {}", root.display(), error.kind()),
            "Check its permissions and the free space on its disk, or name another with --project.",
        );
    }
    let home = env.home().and_then(|home| dunce::canonicalize(home).ok());
    if home.is_some_and(|home| home.starts_with(&root)) {
        let detail = "is your home folder or above it, so a session here is read-only";
        return Finding::warn(format!("{} {detail}", root.display()), CHOOSE);
    }
    Finding::Ok(root.display().to_string())
}
