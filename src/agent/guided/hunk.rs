//! A diff that the engine begins and the model ends. Asked in a chat, a small model spends most of a
//! reply on prose and on copying. After a `+` it can only write new code, and is done in a few tokens.

use std::ops::Range;

use super::file::File;
use super::words::{is_code, words};

/// Each is the start of a line that is not added.
pub const ENDS: &[&str] = &["\n ", "\n-", "\n`", "\n\n"];
const MAX_CONTEXT_LINES: usize = 3;
/// A server may ignore the cap on a reply.
const MAX_ADDED_LINES: usize = 16;

#[derive(Clone, PartialEq, Eq)]
pub struct Hunk {
    /// None, if lines are only added there.
    pub removed: Range<usize>,
    /// Of the first new line, with its indentation. It may be empty.
    pub start: String,
}

impl Hunk {
    fn lines(&self, file: &File, context: usize) -> String {
        let (lines, mut before) = (file.lines(), Vec::new());
        let earlier = lines[..self.removed.start].iter().rev();
        for line in earlier.filter(|it| !it.trim().is_empty()).take(context) {
            before.insert(0, format!(" {}\n", line.trim_end()));
            if words(line).count() > 1 {
                break;
            }
        }
        let removed = lines[self.removed.clone()].iter().map(|it| format!("-{}\n", it.trim_end()));
        before.into_iter().chain(removed).collect()
    }

    /// It has as many lines before the change as tell its place.
    pub fn begun(&self, file: &File) -> String {
        format!("{}+{}", self.lines(file, MAX_CONTEXT_LINES), self.start)
    }

    /// What the model writes first if it only copies the next line.
    pub fn copy<'a>(&self, file: &'a File) -> &'a str {
        let next = file.text.lines().skip(self.removed.start).find(|it| is_code(it));
        next.and_then(|it| it.strip_prefix(&self.start)).unwrap_or("\n").trim_matches([' ', '\t'])
    }

    /// The new lines, from what the model wrote after `begun`.
    pub fn added(&self, reply: &str) -> Vec<String> {
        let whole = format!("+{}{reply}", self.start);
        let own = whole.lines().map_while(|line| line.strip_prefix('+'));
        let own = own.skip_while(|line| line.trim().is_empty()).take(MAX_ADDED_LINES);
        own.map(String::from).collect()
    }

    /// For a person.
    pub fn ended(&self, file: &File, reply: &str) -> String {
        let added = self.added(reply).into_iter().map(|line| format!("+{line}\n"));
        self.lines(file, 0) + &String::from_iter(added)
    }
}
