//! Shows each match of a search as the masked file has it, with the lines around it and the definition
//! that it is in. The form is that of `git grep --show-function`.

use std::path::{Path, PathBuf};

use super::MAX_FILE_BYTES;
use super::document::Document;
use super::page::cut;
use super::selection::one_line;
use crate::code::Source;
use crate::workspace::Workspace;

const MAX_LINES: usize = 20;
const BYTES_SHOWN: usize = 240;

/// Its path, its line from 1, and what is shown of that.
pub type Match = (PathBuf, u64, String);

/// What is shown of a line that matches.
pub type Excerpt<'a> = &'a dyn Fn(&[u8]) -> String;

/// A line for each match, or several with `context`. A file is read only when its turn comes.
pub fn shown<'a>(
    workspace: &'a Workspace,
    matches: &'a [Match],
    context: Option<usize>,
    excerpt: Excerpt<'a>,
) -> impl Iterator<Item = String> + 'a {
    matches.chunk_by(|a, b| a.0 == b.0).flat_map(move |of_file| {
        // Masked as a whole, since a line from the middle of a key does not look like one.
        let (path, mut own) = (&of_file[0].0, of_file.to_vec());
        let bytes = workspace.read(path, MAX_FILE_BYTES).unwrap_or_default();
        let (document, marks) = Document::masked(&bytes, &**workspace.mask()).unwrap_or_default();
        if !marks.0.is_empty() {
            let lines = Vec::from_iter(document.text().lines());
            for (_, number, text) in &mut own {
                *text = excerpt(lines.get(*number as usize - 1).unwrap_or(&"").as_bytes());
            }
        }
        let alone = |(path, number, text): &Match| format!("{}:{number}:{text}", one_line(path));
        match context {
            Some(reach) => blocks(&document, path, &own, reach.min(MAX_LINES)),
            None => own.iter().map(alone).collect(),
        }
    })
}

fn blocks(document: &Document, path: &Path, matches: &[Match], reach: usize) -> Vec<String> {
    let (source, name) = (Source::of(path, document.text()), one_line(path));
    let lines: Vec<_> = document.text().lines().collect();
    let beside =
        |at: usize| Some(format!("{name}-{}-{}", at + 1, cut(lines.get(at)?, BYTES_SHOWN)));
    let (mut blocks, mut done, mut named) = (Vec::new(), 0, None);
    for (index, (_, number, text)) in matches.iter().enumerate() {
        let at = *number as usize - 1;
        let next = matches.get(index + 1).map_or(usize::MAX, |it| it.1 as usize - 1);
        let (first, end) = (at.saturating_sub(reach).max(done), next.min(at + 1 + reach));
        let mut block = Vec::new();
        if reach > 0 && index > 0 && first > done {
            block.push("--".into());
        }
        let around = source.as_ref().and_then(|it| it.enclosing(at));
        if let Some(it) = around.filter(|it| it.name_line < first && named != Some(it.name_byte)) {
            block.push(format!("{name}={}={}", it.name_line + 1, it.signature));
        }
        block.extend((first..at).filter_map(beside));
        block.push(format!("{name}:{number}:{text}"));
        block.extend((at + 1..end).filter_map(beside));
        blocks.push(block.join("\n"));
        (done, named) = (end, around.map(|it| it.name_byte));
    }
    blocks
}
