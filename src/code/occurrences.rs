//! Finds where a name is defined and used, by the name alone.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::language::Language;
use super::source::{MAX_SOURCE_BYTES, Source};
use super::survey::{files, parse_each};
use crate::cancel::CancelToken;
use crate::workspace::{Entry, Error, Workspace};

const PARSE_TIME: Duration = Duration::from_secs(3);

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// From the project's root, or absolute if it lies outside.
    pub path: PathBuf,
    pub line: usize,
    /// In UTF-16 units, as language servers count.
    pub column: usize,
}

#[derive(Debug, Default)]
pub struct Occurrences {
    pub definitions: Vec<Location>,
    pub references: Vec<Location>,
    /// Files that hold the name, and were not parsed.
    pub unparsed: usize,
}

/// `pop` of `Cache.pop` and of `Cache::pop`.
pub fn last_word(name: &str) -> &str {
    name.rsplit(['.', ':']).next().unwrap_or(name)
}

/// The column of `byte`, as a `Location` has it.
pub fn column_at(text: &str, byte: usize) -> usize {
    let line = text[..byte].rsplit('\n').next().unwrap_or_default();
    line.trim_start_matches('\u{feff}').encode_utf16().count()
}

/// In the whole project. An owner in `name` narrows the definitions, but not the references.
pub fn occurrences(
    workspace: &Workspace,
    name: &str,
    cancel: &CancelToken,
) -> Result<Occurrences, Error> {
    let word = last_word(name);
    let finder = memchr::memmem::Finder::new(word);
    let has_it = |entry: &Entry| {
        let mut bytes = Vec::new();
        let read = |file| Read::take(file, MAX_SOURCE_BYTES as u64).read_to_end(&mut bytes);
        Language::of(entry.path).is_some()
            && entry.open().map(read).is_ok()
            && finder.find(&bytes).is_some()
    };
    let mut paths = files(workspace, Path::new(""), cancel, has_it)?;
    paths.sort();
    let paths: Vec<_> = paths.iter().map(PathBuf::as_path).collect();
    let look = |source: &Source| {
        let place = |line: usize, byte: usize| (line, column_at(source.text(), byte));
        let defined =
            source.namesakes(name).into_iter().map(|it| place(it.name_line, it.name_byte));
        let mut used = source.references();
        used.retain(|it| it.name == word);
        used.dedup_by_key(|it| it.line);
        [defined.collect::<Vec<_>>(), used.iter().map(|it| place(it.line, it.byte)).collect()]
    };
    let mut all = Occurrences::default();
    let results = parse_each(workspace, &paths, (Instant::now() + PARSE_TIME, cancel), look);
    for (path, result) in paths.iter().zip(results) {
        let locate = |(line, column)| Location { path: path.to_path_buf(), line, column };
        let Some([defined, used]) = result else {
            all.unparsed += 1;
            continue;
        };
        all.definitions.extend(defined.into_iter().map(locate));
        all.references.extend(used.into_iter().map(locate));
    }
    Ok(all)
}
