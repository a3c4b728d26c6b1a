//! Results show a known secret as a mark. A model that copies the mark back would destroy the secret.

use std::collections::HashSet;

use crate::policy::REDACTED;

const SHORTEST_KEY: usize = 16;
/// Of a marked line with a line that is gone.
const MAX_COMPARISONS: usize = 25_000_000;

/// Whether `c` can be part of a key.
pub fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// Whether `after` has gained a mark where `before` had a value: either the rest of the line is as it
/// was, or something that looks like a key is gone. A change that is too large to judge counts.
pub fn hides_a_value(before: &str, after: &str) -> bool {
    if !after.contains(REDACTED)
        || after.matches(REDACTED).count() <= before.matches(REDACTED).count()
    {
        return false;
    }
    let kept: HashSet<&str> = after.lines().collect();
    let gone: Vec<&str> = before.lines().filter(|line| !kept.contains(line)).collect();
    let marked: HashSet<(&str, &str)> =
        after.lines().filter_map(|line| line.trim().split_once(REDACTED)).collect();
    if marked.len().saturating_mul(gone.len()) > MAX_COMPARISONS {
        return true;
    }
    let same_line = marked.into_iter().any(|parts| {
        let (head, tail) = (parts.0, parts.1.rsplit(REDACTED).next().unwrap_or_default());
        gone.iter().filter_map(|line| line.trim().strip_prefix(head)?.strip_suffix(tail)).any(
            |value| !value.is_empty() && (parts.1 != tail || !value.contains(char::is_whitespace)),
        )
    });
    let words: HashSet<&str> = after.split(|c| !is_key_character(c)).collect();
    let is_key = |word: &str| word.len() >= SHORTEST_KEY && word.contains(|c: char| c.is_numeric());
    let mut lost = gone.iter().flat_map(|line| line.split(|c| !is_key_character(c)));
    same_line || lost.any(|word| is_key(word) && !words.contains(word))
}
