//! Finds the tests inside a Rust source: `#[cfg(test)]` modules and `#[test]` functions.

use std::ops::Range;

struct Item<'a> {
    /// Such as `mod tests`, after the modules around it.
    key: Vec<&'a str>,
    span: Range<usize>,
}

/// `code` with the tests of `tests`. None if the two have the same.
pub fn blend(code: &str, tests: &str) -> Option<String> {
    let (new, mut old) = (test_items(code), test_items(tests));
    let (mut mixed, mut at) = (String::new(), 0);
    for item in new {
        mixed += &code[at..item.span.start];
        if let Some(same) = old.iter().position(|other| other.key == item.key) {
            mixed += &tests[old.remove(same).span];
        }
        at = item.span.end;
    }
    mixed += &code[at..];
    // One that was removed from an inner module has no place to go, and is missed in the census.
    for item in old.into_iter().filter(|item| item.key.len() == 2) {
        mixed = mixed + "\n" + &tests[item.span] + "\n";
    }
    (mixed != code).then_some(mixed)
}

fn test_items(source: &str) -> Vec<Item<'_>> {
    let tokens = tokens(source);
    let word = |at: usize| tokens.get(at).map_or("", |span| &source[span.clone()]);
    let closing = |open: usize| {
        let mut depth = 0;
        let close = (open..tokens.len()).find(|&at| {
            depth += i32::from(matches!(word(at), "(" | "[" | "{"));
            depth -= i32::from(matches!(word(at), ")" | "]" | "}"));
            depth <= 0
        });
        close.unwrap_or(tokens.len() - 1)
    };
    let (mut items, mut blocks, mut at) = (Vec::new(), Vec::new(), 0);
    while at < tokens.len() {
        let (start, mut is_test) = (at, false);
        while (word(at), word(at + 1)) == ("#", "[") {
            let end = closing(at + 1);
            let words: Vec<_> = (at + 2..end).map(word).collect();
            let path = words.split(|word| *word == "(").next().unwrap_or_default();
            is_test |= matches!(path.last(), Some(&"test" | &"rstest"))
                || matches!(
                    words[..],
                    ["cfg", "(", "test", ")"] | ["cfg", "(", "all", "(", "test", ..]
                );
            at = end + 1;
        }
        let is_test_only = |at: usize| {
            word(at) == "mod"
                || (word(at) == "fn"
                    && !(start..at).any(|it| word(it) == "cfg" && word(it + 2) == "test"))
        };
        let head = || (at..tokens.len()).take_while(|&it| !matches!(word(it), "{" | ";"));
        if is_test && let Some(kind) = head().find(|&it| is_test_only(it)) {
            let end = closing(at + head().count());
            let around = blocks.iter().copied().flatten();
            let key = around.chain([word(kind), word(kind + 1)]).collect();
            items.push(Item { key, span: tokens[start].start..tokens[end].end });
            at = end;
        } else if word(at) == "{" {
            blocks.push(at.checked_sub(1).map(word));
        } else if word(at) == "}" {
            blocks.pop();
        }
        at += 1;
    }
    items
}

/// Words and single signs, without comments and literals.
fn tokens(source: &str) -> Vec<Range<usize>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = source[at..].chars().next() {
        let rest = &source[at..];
        let length = skipped(rest).unwrap_or_else(|| {
            let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len()).max(first.len_utf8());
            tokens.extend((!first.is_whitespace()).then_some(at..at + length));
            length
        });
        at += length;
    }
    tokens
}

/// The length of the comment or literal that `text` starts with.
fn skipped(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let until = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    if text.starts_with("//") {
        return Some(until(0, "\n"));
    }
    if text.starts_with("/*") {
        let (mut depth, mut at) = (1, 2);
        while depth > 0 && at < bytes.len() {
            (depth, at) = match &bytes[at..] {
                [b'/', b'*', ..] => (depth + 1, at + 2),
                [b'*', b'/', ..] => (depth - 1, at + 2),
                _ => (depth, at + 1),
            };
        }
        return Some(at);
    }
    if let Some(raw) = ["r", "br", "cr"].iter().find_map(|prefix| text.strip_prefix(prefix)) {
        let body = raw.trim_start_matches('#');
        let end = format!("\"{}", &raw[..raw.len() - body.len()]);
        return body.starts_with('"').then(|| until(text.len() - body.len() + 1, &end));
    }
    let quote = *bytes.first().filter(|first| matches!(first, b'"' | b'\''))?;
    let is_lifetime =
        quote == b'\'' && bytes.get(1) != Some(&b'\\') && text.chars().nth(2) != Some('\'');
    let mut at = 1;
    while !is_lifetime && at < bytes.len() && bytes[at] != quote {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    (!is_lifetime).then(|| (at + 1).min(text.len()))
}
