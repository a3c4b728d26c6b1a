//! A diff that the engine begins and the model ends. Asked in a chat, a small model spends most of a
//! reply on prose and on copying. After a `+` it can only write new code, and is done in a few tokens.

use std::ops::Range;

use super::file::File;
use super::words::{indentation, is_code, is_comment, words};

/// Each is the start of a line that is not added.
pub const ENDS: &[&str] = &["\n ", "\n-", "\n`", "\n\n"];
const MAX_CONTEXT_LINES: usize = 3;
/// A server may ignore the cap on a reply.
const MAX_ADDED_LINES: usize = 16;

#[derive(Clone, PartialEq, Eq)]
pub struct Hunk {
    /// None, if lines are only added there.
    pub removed: Range<usize>,
    /// A comment that only the model sees, with its indentation. It leads the model more than the
    /// same words before the diff would.
    pub remark: Option<String>,
    /// Of the new lines, with the first one's indentation and no `+` before that. It may be empty.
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
        let remark = self.remark.as_ref().map(|it| format!("+{it}\n")).unwrap_or_default();
        format!("{}{remark}+{}", self.lines(file, MAX_CONTEXT_LINES), self.start)
    }

    /// Whether the rest of the reply is not worth its time. After one check a model writes another, and
    /// after a line of the `request` it copies on.
    pub fn is_over(&self, reply: &str, request: &str) -> bool {
        let whole = format!("+{}{reply}", self.start);
        // A server misses an end that comes right after the start.
        let lines: Option<Vec<_>> = whole.lines().map(|it| it.strip_prefix('+')).collect();
        let Some(lines) = lines else { return true };
        let mut lines = lines.into_iter().skip_while(|it| !is_code(it));
        let Some(first) = lines.next() else { return false };
        let is_copy =
            words(first).nth(1).is_some() && request.lines().any(|it| it.trim() == first.trim());
        if is_copy && !self.start.contains('\n') && reply.contains('\n') {
            return true;
        }
        let starts = |line, all: &[&str]| words(line).next().is_some_and(|it| all.contains(&it));
        let is_check = self.removed.is_empty() && starts(first, &["if", "elif", "else"]);
        let is_outer = |it: &&str| indentation(it).len() <= indentation(first).len();
        let mut outer = lines.filter(|it| !it.trim().is_empty()).filter(is_outer);
        outer.any(|it| is_check || is_comment(it) || it.trim_start().starts_with("if "))
    }

    /// The new lines, from what the model wrote after `begun`.
    pub fn added(&self, reply: &str, is_cut: bool) -> Vec<String> {
        let whole = format!("+{}{reply}", self.start);
        let whole = if is_cut { whole.rsplit_once('\n').map_or("", |it| it.0) } else { &whole };
        let own = whole.lines().map_while(|line| line.strip_prefix('+'));
        let own = own.skip_while(|line| line.trim().is_empty()).take(MAX_ADDED_LINES);
        own.map(String::from).collect()
    }

    /// For a person.
    pub fn ended(&self, file: &File, reply: &str) -> String {
        let added = self.added(reply, false).into_iter().map(|line| format!("+{line}\n"));
        self.lines(file, 0) + &String::from_iter(added)
    }
}
