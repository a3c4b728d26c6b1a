//! The words of a task, a line of code or a test's output.

use std::collections::BTreeSet;

/// Of a word, so that "discounts" meets `discount` and "parsing" `parser`.
const STEM_CHARACTERS: usize = 5;

pub fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word(c)).filter(|word| !word.is_empty())
}

pub fn mentions(text: &str, name: &str) -> bool {
    !name.is_empty()
        && text.match_indices(name).any(|(at, _)| {
            !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
        })
}

pub fn is_comment(line: &str) -> bool {
    ["#", "//", "/*", "* "].iter().any(|mark| line.trim_start().starts_with(mark))
}

/// Whether a line says something, and not only in a comment.
pub fn is_code(line: &str) -> bool {
    line.contains(is_word) && !is_comment(line)
}

/// The stems of the parts of names such as `page_count` and `pageCount`.
pub fn terms(text: &str) -> BTreeSet<String> {
    let (mut spaced, mut was_lower) = (String::new(), false);
    for c in text.chars() {
        spaced.extend((!c.is_alphabetic() || was_lower && c.is_uppercase()).then_some(' '));
        spaced.extend(c.to_lowercase().filter(|c| c.is_alphabetic()));
        was_lower = c.is_lowercase();
    }
    let stem = |word: &str| word.trim_end_matches('s').chars().take(STEM_CHARACTERS).collect();
    spaced.split(' ').map(stem).filter(|stem: &String| stem.len() > 2).collect()
}
