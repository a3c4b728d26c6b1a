//! Fits the new text of a definition into the place of the old one.

use super::document::{Splice, line_starts};
use super::indent::{indentation, width};
use crate::code::{Definition, Language, Source};

const EXPORTS: [&str; 2] = ["export default ", "export "];
const DECORATED: &str = "it has a decorator in the line of its name, and content has none. Send it \
    with its decorators, or remove them with str_replace.";
const EXPORTED: &str = "it is exported, and content is not. Send it with its export, or remove that \
    with str_replace.";

pub struct Draft {
    pub splices: Vec<Splice>,
    /// Of the definition, in the new text.
    pub start: usize,
    /// What stays in front of it, in words.
    pub kept: Option<&'static str>,
}

fn is_comment(language: Language, line: &str) -> bool {
    let line = line.trim();
    match language {
        Language::Python => line.starts_with('#') && !line.starts_with("#!"),
        _ => {
            ["//", "/*", "* ", "*/"].iter().any(|start| line.starts_with(start))
                && !line.starts_with("//!")
                && line.split_once("*/").is_none_or(|(_, rest)| rest.is_empty())
                || line == "*"
        }
    }
}

fn is_decorator(code: &str) -> bool {
    code.starts_with('@') || code.starts_with("#[")
}

/// One for each way in which the indentation of `content` can be read, the likelier first. Comments
/// above the definition, its decorators and its `export` stay, unless `content` brings its own.
pub fn drafts(
    source: &Source,
    old: &Definition,
    content: &str,
) -> Result<[Draft; 2], &'static str> {
    let (text, language, starts) = (source.text(), source.language(), line_starts(source.text()));
    let line = |at: usize| &text[starts[at]..starts[at + 1]];
    let indent = indentation(line(old.lines.start));
    let given: Vec<_> = content.trim_end().lines().skip_while(|it| it.trim().is_empty()).collect();
    let starts_its_line = starts[old.lines.start] + indent.len() == old.bytes.start;
    let comments = given.iter().take_while(|it| starts_its_line && is_comment(language, it));
    let (comments, code) = given.split_at(comments.count());

    let comments = comments.first().map(|first| {
        let above = (0..old.lines.start).rev().take_while(|&at| is_comment(language, line(at)));
        let range = starts[above.last().unwrap_or(old.lines.start)]..starts[old.lines.start];
        let text = comments.iter().map(|it| shifted(it, indentation(first), indent) + "\n");
        (range, String::from_iter(text))
    });
    let start = comments
        .as_ref()
        .map_or(old.bytes.start, |(range, text)| old.bytes.start + text.len() - range.len());
    let (mut range, mut kept) = (old.bytes.clone(), None);
    let opening = code.first().map_or("", |it| it.trim_start());
    if is_decorator(&text[range.clone()]) && !is_decorator(opening) {
        range.start =
            range.start.max(starts[old.name_line] + indentation(line(old.name_line)).len());
        if is_decorator(&text[range.clone()]) {
            return Err(DECORATED);
        }
        kept = Some("decorators");
    }
    let has_export = |text: &str| text.split_whitespace().any(|it| it == "export");
    let head = text.get(range.start..old.name_byte).unwrap_or_default();
    if has_export(head) && !code.iter().any(|it| has_export(it)) {
        let is_binding = ["const ", "let ", "var "].iter().any(|it| opening.starts_with(it));
        let export = EXPORTS.iter().find(|it| head.starts_with(**it));
        let fits = |it: &&&str| !(is_decorator(opening) || is_binding && it.contains("default"));
        range.start += export.filter(fits).ok_or(EXPORTED)?.len();
        kept = kept.or(Some("export"));
    }

    let (code, replaced) = (code.join("\n"), format!("{indent}{}", &text[range.clone()]));
    Ok(margins(&code, indent, &replaced).map(|margin| {
        let mut new = fitted(language, &code, margin, indent, &replaced);
        if text[range.end..].starts_with([',', ';']) && new.ends_with(&text[range.end..][..1]) {
            new.pop();
        }
        let all = comments.clone().into_iter().chain([(range.clone(), new)]);
        Draft { splices: all.map(|(range, text)| Splice { range, text }).collect(), start, kept }
    }))
}

fn shifted(line: &str, from: &str, to: &str) -> String {
    match line.strip_prefix(from) {
        Some(rest) if !rest.is_empty() => format!("{to}{rest}"),
        _ => line.into(),
    }
}

/// The least indentation after the first line.
fn least(code: &str) -> Option<&str> {
    let later = code.lines().skip(1).filter(|line| !line.trim().is_empty());
    later.map(indentation).min_by_key(|it| width(it))
}

/// What each line of `code` may have in front, where the file has `indent`.
fn margins<'a>(code: &'a str, indent: &'a str, replaced: &str) -> [&'a str; 2] {
    // Models often start at the first word, and go on as in the file.
    match indentation(code) {
        "" if least(code) == least(replaced)
            && least(code).is_some_and(|it| it.starts_with(indent)) =>
        {
            [indent, ""]
        }
        "" => ["", indent],
        own => [own; 2],
    }
}

/// By how much its last block is deeper than the line that opens it.
fn step(code: &str) -> Option<&str> {
    let lines = Vec::from_iter(code.lines().filter(|line| !line.trim().is_empty()));
    let openings = lines.windows(2).rev().filter(|two| two[0].trim_end().ends_with([':', '{']));
    let mut steps =
        openings.filter_map(|two| indentation(two[1]).strip_prefix(indentation(two[0])));
    steps.find(|it| !it.is_empty())
}

/// `code` with `indent` in place of its `margin`, less the indentation of its first line. It gets tabs
/// or spaces as the `replaced` code has. Strings keep their value.
fn fitted(language: Language, code: &str, margin: &str, indent: &str, replaced: &str) -> String {
    let steps = step(code).zip(step(replaced));
    let steps = steps.filter(|(new, old)| new.contains('\t') != old.contains('\t'));
    let restyled = |line: &str| match (steps, line.strip_prefix(margin)) {
        (Some((new, old)), Some(rest)) => {
            let depth = indentation(rest);
            [margin, &depth.replace(new, old), &rest[depth.len()..]].concat()
        }
        _ => line.into(),
    };
    let (source, mut at) = (Source::parse(language, code), 0);
    let lines = code.split('\n').map(|line| {
        let is_quoted = source.as_ref().is_some_and(|it| it.is_in_string(at));
        at += line.len() + 1;
        if is_quoted { line.into() } else { shifted(&restyled(line), margin, indent) }
    });
    lines.collect::<Vec<_>>().join("\n").trim_start().into()
}
