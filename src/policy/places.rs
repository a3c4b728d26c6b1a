//! Turns the words of a command into paths.

use std::path::{Component, Path, PathBuf};

use globset::Glob;

use super::shell::{Script, Shape, Word};
use crate::workspace::resolve_leniently;

/// Folders that a command may be in, and files that a pattern may match. More count as unknown.
const MAX_FOLDERS: usize = 32;
const MAX_MATCHES: usize = 4096;

/// An absolute path with its links resolved. A circle of links leads nowhere, so it stays as it is.
pub fn resolve(path: &Path) -> PathBuf {
    resolve_leniently(path).unwrap_or_else(|_| collapse(path))
}

/// Collapses `.` and `..` without touching the disk.
fn collapse(path: &Path) -> PathBuf {
    let mut collapsed = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(collapsed.pop()),
            other => collapsed.push(other),
        }
    }
    collapsed
}

/// `starts_with` in any letter case, as some file systems ignore case.
pub fn is_under(path: &Path, folder: &Path) -> bool {
    let mut own = path.iter();
    folder.iter().all(|name| own.next().is_some_and(|own| own.eq_ignore_ascii_case(name)))
}

/// Whether any component is `name` to some file system: in another case, with the dots, spaces or
/// stream name that Windows drops, or with the invisible characters that macOS skips.
pub fn has_component(path: &Path, name: &str) -> bool {
    let invisible = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    path.iter().any(|own| {
        let own: String = own.to_string_lossy().chars().filter(|c| !invisible(c)).collect();
        let own = own.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
        own.eq_ignore_ascii_case(name)
    })
}

/// The folders in which a script's commands may run: the project, and wherever a `cd` leads.
pub struct Places<'a> {
    home: Option<&'a Path>,
    folders: Vec<PathBuf>,
    /// Whether it may also be in a folder that is not listed.
    lost: bool,
}

impl<'a> Places<'a> {
    pub fn of(script: &Script, root: &Path, home: Option<&'a Path>) -> Self {
        let mut places = Self { home, folders: vec![root.to_owned()], lost: false };
        for change in script.invocations.iter().filter(|one| matches!(&*one.name, "cd" | "pushd")) {
            // `cd -` returns to a folder that is listed.
            if !change.has("-") {
                places.enter(change.operands().next().unwrap_or(&Word::literal("~")));
            }
        }
        places
    }

    fn enter(&mut self, target: &Word) {
        // The shell collapses `..` as text, and a failed `cd` leaves it where it was.
        self.folders.extend(self.named(target));
        self.folders.sort();
        self.folders.dedup();
        self.lost |= target.shape != Shape::Literal || self.folders.len() > MAX_FOLDERS;
        self.folders.truncate(MAX_FOLDERS);
    }

    fn joined(&self, word: &Word) -> Vec<PathBuf> {
        let path = Path::new(&word.text);
        match (path.strip_prefix("~"), self.home) {
            (Ok(rest), Some(home)) => vec![home.join(rest)],
            _ if path.has_root() => vec![self.folders[0].join(path)],
            _ => self.folders.iter().map(|folder| folder.join(path)).collect(),
        }
    }

    /// The paths that a word spells, without a look at the disk.
    pub fn named(&self, word: &Word) -> Vec<PathBuf> {
        self.joined(word).iter().map(|path| collapse(path)).collect()
    }

    /// Every path that a word may stand for, with the links above its last name resolved. None
    /// when only running the command tells.
    pub fn possible(&self, word: &Word) -> Option<Vec<PathBuf>> {
        let relative = !word.text.starts_with(['/', '~']);
        if word.shape == Shape::Unknown || (self.lost && relative) {
            return None;
        }
        let mut paths = self.joined(word);
        if word.shape == Shape::Pattern {
            paths = paths.iter().map(|path| matches(path)).collect::<Option<Vec<_>>>()?.concat();
        }
        let followed = word.text.ends_with('/') || word.text.ends_with("/.");
        let settle = |path: PathBuf| match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if !followed => resolve(folder).join(name),
            _ => resolve(&path),
        };
        Some(paths.into_iter().map(settle).collect())
    }
}

/// The files that the shell would put in place of a pattern.
fn matches(pattern: &Path) -> Option<Vec<PathBuf>> {
    let mut found = vec![PathBuf::new()];
    for part in pattern.components() {
        let text = part.as_os_str().to_string_lossy();
        // The project's own path may hold such characters.
        let exists = || found.len() == 1 && found[0].join(part).exists();
        if !text.contains(['*', '?', '[']) || exists() {
            found.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let glob = Glob::new(&text).ok()?.compile_matcher();
        let entries = found.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let matching = entries.filter(|entry| {
            let name = entry.file_name();
            glob.is_match(&name) && (text.starts_with('.') || name.as_encoded_bytes()[0] != b'.')
        });
        found = matching.map(|entry| entry.path()).take(MAX_MATCHES + 1).collect();
        if found.len() > MAX_MATCHES {
            return None;
        }
    }
    Some(found)
}
