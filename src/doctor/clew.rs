//! What is left of the product's former name, Clew, and the shell commands that migrate it.

use std::path::{Path, PathBuf};

use super::report::{Finding, quoted};
use crate::config::{DataDir, Environment};

const OLD_FILE: &str = "CLEW.md";
const NEW_FILE: &str = "TERA_PILOT.md";

struct Leftover {
    what: String,
    /// Overwrites nothing, and shows no variable's value.
    command: String,
}

pub(super) fn leftovers(env: &Environment, data: Option<&DataDir>, project: &Path) -> Finding {
    let mut found = Vec::new();
    if let Some(data) = data.map(DataDir::path) {
        let old = env.home().map(|home| home.join(".clew"));
        let old = old.filter(|old| !is_same(old, data));
        found.extend(old.as_deref().and_then(|old| folder(old, data)));
        // Instructions that come along in the old folder are renamed once they have arrived.
        let holder = |name| {
            [Some(data), old.as_deref()].into_iter().flatten().find(|at| at.join(name).is_file())
        };
        if let Some(at) = holder(OLD_FILE) {
            let migrate = if holder(NEW_FILE).is_some() { append } else { rename };
            let command = migrate(&data.join(OLD_FILE), &data.join(NEW_FILE));
            found.push(Leftover { what: at.join(OLD_FILE).display().to_string(), command });
        }
    }
    if let Ok(project) = dunce::canonicalize(project) {
        let new = project.join(NEW_FILE);
        // A repository could link the new name to a file of the user's, so a link is never written.
        for (place, old) in instructions_in(&project).iter().enumerate() {
            let command = match new.symlink_metadata() {
                Err(_) if place == 0 => rename(old, &new),
                Ok(found) if !found.is_file() => {
                    format!("# {NEW_FILE} is a link or a folder: merge {OLD_FILE} into it by hand")
                }
                _ => append(old, &new),
            };
            found.push(Leftover { what: old.display().to_string(), command });
        }
    }
    found.extend(env.iter().filter_map(|(name, _)| variable(name.to_str()?)));
    if found.is_empty() {
        return Finding::Ok("nothing is left from Clew".to_owned());
    }
    let (what, commands): (Vec<_>, Vec<_>) = found.into_iter().map(|l| (l.what, l.command)).unzip();
    Finding::warn(
        format!("left from Clew, and no longer read: {}", what.join(", ")),
        format!("Run:\n{}", commands.join("\n")),
    )
}

fn is_same(one: &Path, other: &Path) -> bool {
    dunce::canonicalize(one).is_ok_and(|one| dunce::canonicalize(other).is_ok_and(|o| o == one))
}

/// In any letter case.
fn instructions_in(project: &Path) -> Vec<PathBuf> {
    let entries = project.read_dir().into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(OLD_FILE));
    let files = named.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    files.map(|entry| entry.path()).collect()
}

fn folder(old: &Path, new: &Path) -> Option<Leftover> {
    let (from, to) = (quoted(old), quoted(new));
    let command = if new.symlink_metadata().is_err() && new.parent().is_some_and(Path::is_dir) {
        format!("mv {from} {to} && chmod 700 {to}")
    } else {
        // Some versions of `cp -n` fail when they skip a file. The old folder is kept in any case.
        format!("mkdir -p {to} && cp -Rpn {from}/. {to}; chmod 700 {to} && mv {from} {from}.old")
    };
    old.is_dir().then(|| Leftover { what: old.display().to_string(), command })
}

fn rename(old: &Path, new: &Path) -> String {
    format!("mv {} {}", quoted(old), quoted(new))
}

fn append(old: &Path, new: &Path) -> String {
    let (old, new) = (quoted(old), quoted(new));
    format!("echo >> {new} && cat {old} >> {new} && rm {old}")
}

fn variable(name: &str) -> Option<Leftover> {
    let is_word = |rest: &&str| rest.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    let new = format!("TERA_PILOT_{}", name.strip_prefix("CLEW_").filter(is_word)?);
    let command = format!(
        "export {new}=\"${{{new}:-${name}}}\"; unset {name}  # also in your shell's profile"
    );
    Some(Leftover { what: name.to_owned(), command })
}
