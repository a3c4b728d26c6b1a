//! Tells the folders that a tool can make again from those that hold someone's work.
//!
//! Being ignored is no sign, as data is ignored too. A cache is marked as one, was so when the turn
//! began, and holds nothing that git tracks. A repository inside one is no part of it.

use std::collections::HashMap;

use super::disk::Disk;
use super::git;
use super::ledger::CacheDepth;
use super::path::RelPath;
use super::rules::{self, IGNORE_FILE, Rules};

const NAMES: [&[u8]; 2] = [b"node_modules", b"__pycache__"];
/// The Cache Directory Tagging Specification, which cargo and many others follow, and Python's venv.
const MARKERS: [&[u8]; 2] = [b"CACHEDIR.TAG", b"pyvenv.cfg"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    /// The turn made the folder, so all that it holds is the turn's work.
    New,
    Old,
}

/// `holds` says whether the folder has an entry of that name.
pub fn is_cache(
    (disk, rules): (&Disk, &Rules),
    folder: &RelPath,
    age: Age,
    holds: &dyn Fn(&[u8]) -> bool,
) -> bool {
    let name = folder.split().1;
    // Folders of data ignore themselves too, but do not call themselves caches.
    let ignores_itself = || {
        let is_rule = |line: &&String| !line.trim().is_empty() && !line.starts_with('#');
        (age == Age::New || name.to_ascii_lowercase().windows(5).any(|part| part == b"cache"))
            && holds(IGNORE_FILE.as_bytes())
            && (disk.file(&folder.join(IGNORE_FILE.as_bytes())).ok().and_then(rules::lines))
                .is_some_and(|lines| lines.iter().filter(is_rule).eq(["*"]))
    };
    (NAMES.contains(&name) || MARKERS.iter().any(|marker| holds(marker)) || ignores_itself())
        && !holds(git::FOLDER)
        && (age == Age::New || rules.ignores(disk, folder, true) || !rules.tracks(disk, folder))
}

/// Whether a later program would run this file of a cache without being told to.
pub fn runs_later(path: &RelPath) -> bool {
    let (folder, name) = path.split();
    name.ends_with(b".pth")
        || matches!(name, b"sitecustomize.py" | b"usercustomize.py")
        || folder.split().1 == b".bin"
        || (matches!(folder.split().1, b"bin" | b"Scripts")
            && !path.names().any(|name| matches!(name, b"node_modules" | b"site-packages")))
}

/// Judges the paths that a turn has changed.
pub struct Judge<'a> {
    disk: &'a Disk,
    rules: &'a Rules,
    /// Whether a path that the turn has touched was there when it began.
    was_there: &'a dyn Fn(&RelPath) -> Option<bool>,
    folders: HashMap<RelPath, CacheDepth>,
}

impl<'a> Judge<'a> {
    pub fn new(
        disk: &'a Disk,
        rules: &'a Rules,
        was_there: &'a dyn Fn(&RelPath) -> Option<bool>,
    ) -> Self {
        Self { disk, rules, was_there, folders: HashMap::new() }
    }

    pub fn depth(&mut self, path: &RelPath, is_folder: bool) -> CacheDepth {
        if git::part(path).is_some() {
            return None;
        }
        if is_folder { self.folder(path) } else { self.folder(&path.split().0) }
    }

    fn folder(&mut self, folder: &RelPath) -> CacheDepth {
        if let Some(&known) = self.folders.get(folder) {
            return known;
        }
        let depth = u16::try_from(folder.names().count()).ok().filter(|&depth| depth > 0)?;
        let above = self.folder(&folder.split().0);
        let age = if (self.was_there)(folder) == Some(false) { Age::New } else { Age::Old };
        let holds = |name: &[u8]| {
            let path = folder.join(name);
            let is_there = || self.disk.look(&path).is_ok_and(|look| look.stamp.exists());
            (self.was_there)(&path).filter(|_| age == Age::Old).unwrap_or_else(is_there)
        };
        let found = match above {
            Some(_) => above.filter(|_| age == Age::New || !holds(git::FOLDER)),
            None => is_cache((self.disk, self.rules), folder, age, &holds).then_some(depth),
        };
        self.folders.insert(folder.clone(), found);
        found
    }
}
