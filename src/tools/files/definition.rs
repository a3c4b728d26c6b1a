//! What the tools that know of definitions share.

use std::path::Path;

use super::document::Document;
use super::page::cut;
use super::target::Place;
use super::unsaved;
use crate::code::{self, Definition, Language, Source};
use crate::text::clip;
use crate::tools::{Failure, ToolError};
use crate::workspace::{Workspace, shown};

const MAX_ERRORS_SHOWN: usize = 3;
const QUOTED_BYTES: usize = 160;
const OUTLINE_BYTES: usize = 1500;

/// As the model may see it.
pub fn masked(workspace: &Workspace, path: &Path) -> Result<Document, ToolError> {
    let masked = Document::masked(&unsaved::read(workspace, path)?, &**workspace.mask());
    let binary = || Failure::BadArguments.with(format!("{} is not text.", shown(path)));
    masked.map(|(document, _)| document).ok_or_else(binary)
}

pub fn parsed<'a>(place: &Place, text: &'a str) -> Result<Source<'a>, ToolError> {
    Source::of(&place.path, text).ok_or_else(|| {
        let cause = match Language::of(&place.path) {
            Some(_) => "it is over 2 MiB, or takes too long to parse",
            None => "that takes Python, JavaScript, TypeScript, Rust, Go or Java",
        };
        Failure::BadArguments.with(format!(
            "The definitions in {} are not known: {cause}. Use grep and line numbers.",
            place.name()
        ))
    })
}

pub fn bare(name: &str) -> &str {
    name.trim().trim_end_matches("()")
}

/// At least one.
pub fn named<'s>(
    source: &'s Source,
    place: &Place,
    name: &str,
) -> Result<Vec<&'s Definition>, ToolError> {
    let found = source.named(bare(name));
    if !found.is_empty() {
        return Ok(found);
    }
    let (path, name) = (place.name(), clip(name, 100));
    Err(Failure::NotFound.with(match code::outline(source, OUTLINE_BYTES) {
        outline if outline.is_empty() => format!("{path} has no definitions. Read it whole."),
        outline => format!("{path} does not define {name:?}. It has:\n{outline}"),
    }))
}

/// Lines for the end of an edit's result, or nothing.
pub fn syntax_note(place: &Place, before: &str, after: &str) -> String {
    let Some(language) = Language::of(&place.path) else { return String::new() };
    let errors = code::new_syntax_errors(language, before, after);
    let lines = errors.iter().take(MAX_ERRORS_SHOWN).map(|error| {
        let (path, line) = (place.name(), error.line + 1);
        let quoted = cut(after.lines().nth(error.line).unwrap_or_default(), QUOTED_BYTES);
        let reach = match error.lines.end {
            last if last > line => format!(", here or up to line {last}"),
            _ => String::new(),
        };
        format!("\nNew syntax error at {path}:{line}: {}{reach}\n{quoted}", error.message)
    });
    lines.collect()
}
