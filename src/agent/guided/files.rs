//! Finds the files that a task is about: those that it and the test output name, then those that
//! the failing tests are seen to reach, import or call into.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::failure::{Failure, Frame, relative};
use super::file::{File, Use, language};
use super::tool_calls;
use super::words::{is_word, mentions, words};
use crate::agent::error::Stop;
use crate::agent::turn::Turn;
use crate::code::{Definition, Kind};
use crate::verify::{Suspect, is_source, is_test_file};
use crate::workspace::{Scope, Step, shown};

const MAX_FILES: usize = 12;
/// Of those that a trace of the tests points to.
const MAX_TRACED_FILES: usize = 6;
const FEW_SOURCES: usize = 4;
const LITTLE_CODE_BYTES: u64 = 4000;
/// Of one search.
const MAX_NAMES: usize = 24;
const MAX_NAME_BYTES: usize = 36;
/// Of the prompt and of the output, each.
const MAX_MENTIONS: usize = 200;
/// How many calls deep the search follows the tests.
const DEPTH: usize = 3;

/// The words of `text` that look like a file's path, relative to the project where they lie in it.
fn paths_in(text: &str, root: &Path) -> Vec<String> {
    let text = relative(text, root).replace('\\', "/");
    let words = text.split(|c: char| !is_word(c) && !"./-".contains(c));
    let is_path = |word: &&str| {
        !word.starts_with(['/', '.'])
            && word.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(char::is_alphabetic))
    };
    let mut paths = Vec::new();
    for path in
        words.map(|word| word.trim_start_matches("./").trim_end_matches('.')).filter(is_path)
    {
        if paths.len() < MAX_MENTIONS && !paths.iter().any(|known| known == path) {
            paths.push(path.to_owned());
        }
    }
    paths
}

/// Whether names are enough to lead to the fault.
pub fn is_tiny(turn: &Turn<'_>) -> bool {
    let (sources, bytes) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let is_within = || {
        sources.load(Ordering::Relaxed) <= FEW_SOURCES
            && bytes.load(Ordering::Relaxed) as u64 <= LITTLE_CODE_BYTES
    };
    let _ = turn.gate.services.project.workspace.walk(Path::new(""), Scope::Searchable, &|entry| {
        if is_source(entry.path) && !is_test_file(&shown(entry.path)) {
            sources.fetch_add(1, Ordering::Relaxed);
            bytes.fetch_add(entry.metadata().map_or(0, |it| it.len() as usize), Ordering::Relaxed);
        }
        if is_within() { Step::Continue } else { Step::Quit }
    });
    is_within()
}

/// The first few distinct ones of up to `bytes`.
fn few<'a>(names: impl Iterator<Item = &'a str>, bytes: usize) -> Vec<String> {
    let mut few = Vec::new();
    for name in names.filter(|name| name.len() <= bytes) {
        if few.len() < MAX_NAMES && !few.iter().any(|known| known == name) {
            few.push(name.to_owned());
        }
    }
    few
}

pub struct FailingTest<'a> {
    pub file: &'a File,
    /// None for a plain script.
    pub definition: Option<&'a Definition>,
    pub lines: Range<usize>,
    /// Where it failed, if the output says.
    pub at: Option<usize>,
}

impl<'a> FailingTest<'a> {
    pub fn uses(&self) -> &'a [Use] {
        self.file.uses(&self.lines)
    }

    /// The row of its table at which it fails.
    pub fn inputs<'f>(&self, failure: &'f Failure) -> Option<&'f str> {
        failure.inputs.get(&(self.file.path.clone(), self.at? + 1)).map(String::as_str)
    }
}

#[derive(Default)]
pub struct Files(pub Vec<File>);

impl Files {
    pub fn define(&self, name: &str) -> bool {
        self.0.iter().any(|file| file.definitions.iter().any(|own| own.name == name))
    }

    pub fn are_traced(&self) -> bool {
        self.0.iter().any(|file| !file.suspects.is_empty())
    }

    /// The index of a frame's file.
    pub fn of_frame(&self, frame: &Frame) -> Option<usize> {
        let by = |is_it: &dyn Fn(&File) -> bool| self.0.iter().position(is_it);
        by(&|file| file.path == frame.path).or_else(|| by(&|file| file.name() == frame.path))
    }

    /// Those in which the output has a frame, and then those that it names. If there are none, all
    /// tests, or the whole of a plain script.
    pub fn failing_tests(&self, failure: &Failure) -> Vec<FailingTest<'_>> {
        fn test<'a>(file: &'a File, own: &'a Definition, at: Option<usize>) -> FailingTest<'a> {
            FailingTest { file, definition: Some(own), lines: own.lines.clone(), at }
        }
        let framed = failure.frames.iter().filter_map(|frame| {
            let file = &self.0[self.of_frame(frame)?];
            let own = file.around(frame.line).rfind(|it| it.kind == Kind::Test)?;
            Some(test(file, own, Some(frame.line)))
        });
        let all = || self.0.iter().flat_map(|it| it.of_kind(Kind::Test).map(move |own| (it, own)));
        let mut found: Vec<FailingTest> = Vec::new();
        let has_frames = framed.clone().next().is_some();
        let is_titled = |own: &Definition| failure.title.as_ref() == Some(&own.name);
        let has_title = all().any(|(_, own)| is_titled(own));
        let named = all().filter(|(_, own)| match has_title {
            _ if has_frames => false,
            true => is_titled(own),
            false => mentions(&failure.output, &own.name),
        });
        for one in framed.chain(named.map(|(file, own)| test(file, own, None))) {
            if !found.iter().any(|it| it.file.path == one.file.path && it.lines == one.lines) {
                found.push(one);
            }
        }
        if found.is_empty() {
            found.extend(all().map(|(file, own)| test(file, own, None)));
            for (index, file) in self.0.iter().enumerate() {
                if file.is_test() && file.of_kind(Kind::Test).next().is_none() {
                    let frame = failure.frames.iter().find(|it| self.of_frame(it) == Some(index));
                    let lines = 0..file.text.lines().count();
                    let at = frame.map(|it| it.line).filter(|it| lines.contains(it));
                    found.push(FailingTest { file, definition: None, lines, at });
                }
            }
            found.sort_by_key(|test| test.at.is_none());
        }
        found
    }

    /// Reads those of `paths` that are files of the project, and no secret, until there are `most`.
    async fn add(
        &mut self,
        turn: &mut Turn<'_>,
        most: usize,
        paths: Vec<String>,
    ) -> Result<(), Stop> {
        let workspace = turn.gate.services.project.workspace.clone();
        for path in paths {
            let Ok(place) = workspace.resolve(&path) else { continue };
            let (path, found) = (shown(&place), workspace.metadata(&place).ok().flatten());
            let is_foreign = words(&path).any(|word| ["node_modules", "venv"].contains(&word));
            let is_new = self.0.len() < most && !self.0.iter().any(|file| file.path == path);
            if is_new
                && !is_foreign
                && found.is_some_and(|found| found.is_file())
                && !workspace.is_hidden(&place)
                && let Some(text) = tool_calls::read(turn, &path).await?
            {
                self.0.push(File::new(&path, Some(text)));
            }
        }
        Ok(())
    }

    async fn add_code(&mut self, turn: &mut Turn<'_>, mut paths: Vec<String>) -> Result<(), Stop> {
        paths.retain(|path| language(path).is_some());
        self.add(turn, MAX_FILES + MAX_TRACED_FILES, paths).await
    }

    /// The files that the task names, by their path or by their name alone.
    pub async fn of_task(turn: &mut Turn<'_>) -> Result<Self, Stop> {
        let mut files = Self::default();
        let mut paths = paths_in(&turn.gate.turn.request, turn.gate.services.project.root());
        files.add(turn, MAX_FILES, paths.clone()).await?;
        let is_missing = |files: &Self, path: &str| {
            language(path).is_some() && !files.0.iter().any(|file| file.path.ends_with(path))
        };
        paths.retain(|path| is_missing(&files, path));
        let names = few(
            paths.iter().map(String::as_str).filter(|path| !path.contains('/')),
            MAX_NAME_BYTES,
        );
        let found = tool_calls::named(turn, &names).await?;
        files.add(turn, MAX_FILES, found).await?;
        let workspace = &turn.gate.services.project.workspace;
        let is_free = |path: &str| {
            workspace
                .resolve(path)
                .is_ok_and(|place| matches!(workspace.metadata(&place), Ok(None)))
        };
        paths.retain(|path| is_missing(&files, path) && is_free(path));
        files.0.extend(paths.first().map(|path| File::new(path, None)));
        Ok(files)
    }

    /// Adds the files that a trace points to.
    pub async fn suspect(&mut self, turn: &mut Turn<'_>, suspects: &[Suspect]) -> Result<(), Stop> {
        let mut paths: Vec<String> = Vec::new();
        for suspect in suspects {
            if paths.len() < MAX_TRACED_FILES && !paths.contains(&suspect.path) {
                paths.push(suspect.path.clone());
            }
        }
        self.add(turn, self.0.len() + MAX_TRACED_FILES, paths).await?;
        for file in &mut self.0 {
            let own = suspects.iter().filter(|it| it.path == file.path);
            file.suspects = own.map(|it| (it.line - 1, it.score)).collect();
        }
        Ok(())
    }

    /// Adds what the output names, and what the failing tests lead to.
    pub async fn follow(
        &mut self,
        turn: &mut Turn<'_>,
        command: &str,
        failure: &Failure,
    ) -> Result<(), Stop> {
        let root = turn.gate.services.project.root();
        let framed = few(failure.frames.iter().map(|it| it.path.as_str()), usize::MAX);
        self.add_code(turn, framed).await?;
        let unread = failure.frames.iter().filter(|it| self.of_frame(it).is_none());
        let names = unread.map(|it| it.path.as_str()).filter(|it| it.ends_with("_test.go"));
        let found = tool_calls::named(turn, &few(names, usize::MAX)).await?;
        self.add_code(turn, found).await?;
        // An assertion that never came, or that failed in a callback, has no frame in its test.
        if let Some(title) = &failure.title
            && self.failing_tests(failure).is_empty()
        {
            let found = tool_calls::quoting(turn, title).await?;
            self.add_code(turn, found.into_iter().filter(|it| is_test_file(it)).collect()).await?;
        }
        if !self.are_traced() || self.failing_tests(failure).is_empty() {
            self.add_code(turn, [&*failure.output, command].map(|it| paths_in(it, root)).concat())
                .await?;
        }
        self.0.iter_mut().for_each(|file| file.is_run = mentions(command, &file.path));

        let calls = |uses: &[Use]| {
            Vec::from_iter(uses.iter().filter(|it| it.is_call).map(|it| it.name.clone()))
        };
        let mut called: Vec<_> =
            self.failing_tests(failure).iter().flat_map(|test| calls(test.uses())).collect();
        // A trace shows all but what is missing.
        called.retain(|name| !self.are_traced() || failure.misses(name));
        let mut sought = Vec::new();
        for _ in 0..DEPTH {
            let new = called.iter().filter(|name| !sought.contains(*name));
            let names = few(new.map(String::as_str), MAX_NAME_BYTES);
            let unknown = Vec::from_iter(names.iter().filter(|it| !self.define(it)).cloned());
            let found = tool_calls::defining(turn, &unknown).await?;
            self.add_code(turn, found).await?;
            called.clear();
            for file in &self.0 {
                let reached = file.definitions.iter().filter(|own| names.contains(&own.name));
                called.extend(reached.flat_map(|own| calls(file.uses(&own.lines))));
            }
            sought.extend(names);
        }

        // A function that is yet to be written is found only by the module that it is imported from.
        if self.0.iter().all(File::is_test) {
            let import = |file: &File| Vec::from_iter(file.imports.iter().map(|it| file.part(it)));
            let imports = Vec::from_iter(self.0.iter().flat_map(import)).join("\n");
            let stems = few(words(&imports), MAX_NAME_BYTES);
            let globs = Vec::from_iter(stems.iter().map(|stem| format!("{stem}.*")));
            let found = tool_calls::named(turn, &globs).await?;
            self.add_code(turn, [found, vec!["src/lib.rs".into()]].concat()).await?;
        }
        Ok(())
    }
}
