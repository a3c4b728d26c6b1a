//! A missing case. Where code chooses among branches by a text, such as an operator or the name of a
//! type, a run of the tests shows which texts get there. One that mostly failing tests bring, and that
//! no branch is for, may need a branch of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::file::File;
use super::files::Files;
use super::splice::inserted;
use super::words::{indentation, is_word};
use crate::code::{Branch, Form, Language, Source, Span};
use crate::verify::{SEE, Sighting};

const MAX_CHOICES: usize = 40;
const LEAST_TEXTS: usize = 2;
/// Of a branch that is shown as an example.
const MAX_EXAMPLE_BYTES: usize = 600;

/// A branch as it would be written alone at the margin, and its condition.
#[derive(Clone)]
pub struct Example {
    pub condition: String,
    pub code: String,
}

/// How a branch is taken for one more text: the bytes to replace, and what goes before and after it.
type Join = (Range<usize>, String, String);

/// Neighbouring branches that compare one expression with texts.
#[derive(Clone)]
pub struct Choice {
    /// Its place in `Files`.
    pub file: usize,
    /// Where the expression is first read.
    pub line: usize,
    subject: String,
    /// The bytes at which it starts.
    reads: BTreeSet<usize>,
    /// Without their quotes.
    texts: BTreeSet<String>,
    /// Each with its first text.
    examples: Vec<(String, Example)>,
    /// What goes before and after a text to make a condition of it.
    condition: (String, String),
    /// The byte at which a new branch goes, its indentation, and what joins it to the code before.
    gap: (usize, String, String),
    /// One for each body.
    joins: Vec<Join>,
}

#[derive(Clone)]
pub struct Missing {
    pub choice: Choice,
    text: String,
    /// What the object is like of which the text is a member. It may be empty.
    whole: String,
}

fn unquoted(literal: &str) -> &str {
    literal.get(1..literal.len().saturating_sub(1)).unwrap_or_default()
}

fn line_of(text: &str, byte: usize) -> &str {
    let start = text[..byte].rfind('\n').map_or(0, |at| at + 1);
    text[start..].lines().next().unwrap_or_default()
}

/// From a line that starts with `} else if`, `else if` or `elif`.
pub fn unchained(line: &str) -> Option<String> {
    let rest = line.trim_start().trim_start_matches("} ");
    let rest = rest.strip_prefix("else if").or(rest.strip_prefix("elif"))?;
    Some(format!("{}if{rest}", indentation(line)))
}

/// The branch with no `else`, for a line that is indented by `depth`. Texts keep their own lines.
fn moved(source: &Source, branch: &Branch, depth: &str) -> String {
    let (own, mut code) = (branch.own, String::new());
    let (old, mut byte) = (indentation(line_of(source.text(), own.start)), own.start);
    let mut is_label = branch.form == Form::Case;
    for line in own.text.split_inclusive('\n') {
        is_label &= line.trim_end().ends_with(':');
        if byte == own.start {
            code += &unchained(line).unwrap_or(line.into());
        } else if source.is_in_string(byte - 1) || line.trim().is_empty() {
            code += line;
        } else if !is_label {
            code.extend([depth, line.strip_prefix(old).unwrap_or(line.trim_start())]);
        }
        byte += line.len();
    }
    code
}

/// After `last`. In a `switch` it is at the start, as any clause may fall through to the next.
fn gap(source: &Source, last: &Branch) -> (usize, String, String) {
    let text = source.text();
    let (line, end) = (line_of(text, last.own.start), last.own.bytes().end);
    let (depth, rest) = (indentation(line), text[end..].lines().next().unwrap_or_default());
    let is_cuddled =
        rest.starts_with(" else") || rest.is_empty() && line.trim_start().starts_with('}');
    let before = match last.form {
        Form::Case => return (last.block + 1, depth.into(), format!("\n{depth}")),
        Form::Alone => format!("\n{depth}"),
        Form::Chained if source.language() == Language::Python => format!("\n{depth}el"),
        Form::Chained if is_cuddled => " else ".into(),
        Form::Chained => format!("\n{depth}else "),
    };
    let is_comment = ["//", "/*", "#"].iter().any(|it| rest.trim_start().starts_with(it));
    (end + if is_comment { rest.len() } else { 0 }, depth.into(), before)
}

fn join(source: &Source, &(branch, subject, literal): &(&Branch, Span, Span)) -> Join {
    let (text, quote, end) = (source.text(), &literal.text[..1], literal.bytes().end);
    if branch.form == Form::Case {
        let depth = indentation(line_of(text, branch.own.start));
        return (end..end, format!(":\n{depth}case {quote}"), quote.into());
    }
    let opening = &text[subject.start..literal.start];
    if !opening.trim_end().ends_with("==") {
        return (end..end, format!(", {quote}"), quote.into());
    }
    let or = if source.language().is_script() { "||" } else { "or" };
    let (open, close) = if branch.has_and { ("(", ")") } else { ("", "") };
    let both = format!("{open}{opening}{} {or} {opening}{quote}", literal.text);
    (subject.start..end, both, format!("{quote}{close}"))
}

fn choices_in(at: usize, source: &Source) -> Vec<Choice> {
    let (text, branches) = (source.text(), source.branches());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for branch in &branches {
        for &(subject, literal) in
            branch.compared.iter().filter(|it| it.1.text.starts_with(['"', '\'']))
        {
            groups
                .entry((branch.block, subject.text))
                .or_default()
                .push((branch, subject, literal));
        }
    }
    let choice = |mut group: Vec<(&Branch, Span, Span)>| {
        let texts = BTreeSet::from_iter(group.iter().map(|it| unquoted(it.2.text).to_owned()));
        let reads = group.iter().map(|it| it.1.start).collect();
        let bodies = group.chunk_by(|a, b| a.0.own.bytes().end == b.0.own.bytes().end);
        let joins = bodies.filter_map(|it| Some(join(source, it.last()?))).collect();
        group.dedup_by_key(|it| it.0.own.start);
        let (first, subject, literal) = group[0];
        let (quote, is) =
            (&literal.text[..1], if source.language().is_script() { "===" } else { "==" });
        let condition = match first.form {
            Form::Case => (format!("case {quote}"), quote.into()),
            _ => (format!("{} {is} {quote}", subject.text), quote.into()),
        };
        let example = |&(branch, _, literal): &(&Branch, Span, Span)| {
            let (own, code) = (unquoted(literal.text), moved(source, branch, ""));
            (own.into(), Example { condition: format!("{}{own}{quote}", condition.0), code })
        };
        let mut examples = Vec::from_iter(group.iter().map(example));
        examples.retain(|(_, it)| it.code.len() <= MAX_EXAMPLE_BYTES);
        (texts.len() >= LEAST_TEXTS && !examples.is_empty()).then(|| Choice {
            file: at,
            line: text[..subject.start].matches('\n').count(),
            subject: subject.text.into(),
            reads,
            texts,
            examples,
            condition,
            gap: gap(source, group[group.len() - 1].0),
            joins,
        })
    };
    let mut all = Vec::from_iter(groups.into_values().filter_map(choice));
    all.sort_by_key(|it| it.line);
    all
}

/// Those in the traced files of Python and JavaScript that are `wanted`.
pub fn choices(files: &Files, wanted: impl Fn(&File, &Choice) -> bool) -> Vec<Choice> {
    let traced =
        files.0.iter().enumerate().filter(|(_, it)| it.may_change() && !it.suspects.is_empty());
    let own = traced.flat_map(|(at, file)| {
        let is_watched =
            |it: &Source| it.language() == Language::Python || it.language().is_script();
        let source = Source::of(&file.path, &file.text).filter(is_watched);
        source.map(|it| choices_in(at, &it)).unwrap_or_default()
    });
    own.filter(|it| wanted(&files.0[it.file], it)).take(MAX_CHOICES).collect()
}

/// Each file's place, and its text with the tracer told of what `choices` read.
pub fn watching(files: &Files, choices: &[Choice]) -> Vec<(usize, String)> {
    let mut additions = BTreeMap::<usize, Vec<(usize, String)>>::new();
    for (number, choice) in choices.iter().enumerate() {
        let whole = choice.whole().map(|it| format!(", {it}")).unwrap_or_default();
        additions.entry(choice.file).or_default().extend(choice.reads.iter().flat_map(|&start| {
            [
                (start, format!("{SEE}({number}, ")),
                (start + choice.subject.len(), format!("{whole})")),
            ]
        }));
    }
    additions.into_iter().map(|(file, own)| (file, inserted(&files.0[file].text, own))).collect()
}

/// One at most for each choice, and first the one that a failing test came to last.
pub fn missing(choices: &[Choice], sightings: &[Sighting]) -> Vec<Missing> {
    let (mut found, mut known) = (Vec::new(), BTreeSet::new());
    // A loose test may pass without the branch.
    for Sighting { place, text, whole, .. } in sightings.iter().filter(|it| it.failed >= it.passed)
    {
        let Some(choice) = choices.get(*place).filter(|it| !it.texts.contains(text)) else {
            continue;
        };
        let seen = || sightings.iter().filter(|it| it.place == *place);
        let strays = Vec::from_iter(seen().filter(|it| !choice.texts.contains(&it.text)));
        // Where many texts have no branch, as with the characters of a parser, one more says nothing.
        let own = choice.texts.len();
        let spare =
            if own > LEAST_TEXTS { own } else { seen().filter(|it| it.passed > 0).count() / 2 };
        let is_closed = strays.iter().filter(|it| it.passed > 0).count() <= spare
            && strays.len() <= 2 * own + spare;
        let is_plain =
            !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && !"'\"`\\".contains(c));
        if is_plain && is_closed && known.insert(place) {
            found.push(Missing {
                choice: choice.clone(),
                text: text.clone(),
                whole: whole.clone(),
            });
        }
    }
    found
}

impl Choice {
    /// The variable of which the expression is a member or an item.
    fn whole(&self) -> Option<&str> {
        let end = self.subject.rfind(['.', '['])?;
        Some(&self.subject[..end]).filter(|it| it.chars().all(|c| is_word(c) || c == '.'))
    }
}

impl Missing {
    pub fn condition(&self) -> String {
        let (before, after) = &self.choice.condition;
        format!("{before}{}{after}", self.text)
    }

    /// The variable that the text came from, and what that held.
    pub fn whole(&self) -> Option<(&str, &str)> {
        self.choice.whole().zip(Some(&*self.whole).filter(|it| !it.is_empty()))
    }

    /// Those for the texts most like it first.
    pub fn examples(&self) -> Vec<&Example> {
        let likeness = |text: &str| strsim::normalized_levenshtein(text, &self.text);
        let mut all = Vec::from_iter(&self.choice.examples);
        all.sort_by(|a, b| likeness(&b.0).total_cmp(&likeness(&a.0)));
        all.into_iter().map(|(_, example)| example).collect()
    }

    /// The text of `file` with each branch in turn taken for it too.
    pub fn joined(&self, file: &File) -> impl Iterator<Item = String> {
        self.choice.joins.iter().map(|(bytes, before, after)| {
            [&file.text[..bytes.start], before, &self.text, after, &file.text[bytes.end..]].concat()
        })
    }

    /// The text of `file` with the branch that `code` has for it, whatever else that holds.
    pub fn filled(&self, file: &File, code: &[&str]) -> Option<String> {
        let (first, rest) = code.split_first()?;
        let reply =
            [&unchained(first).unwrap_or(first.to_string()), "\n", &rest.join("\n")].concat();
        let is_case = first.trim_start().starts_with("case ");
        let reply = if is_case { format!("switch (0) {{\n{reply}\n}}") } else { reply };
        let is_it =
            |it: &Branch| it.compared.iter().any(|(_, text)| unquoted(text.text) == self.text);
        let (source, (at, depth, joint)) = (Source::of(&file.path, &reply)?, &self.choice.gap);
        let code = moved(&source, &source.branches().into_iter().find(is_it)?, depth);
        let text = [&file.text[..*at], joint, &code, &file.text[*at..]].concat();
        // An `if` in its body could take the `else` that follows.
        let end = at + joint.len() + code.len();
        let is_whole = |it: &Branch| is_it(it) && it.own.bytes().end == end;
        Source::of(&file.path, &text)?.branches().iter().any(is_whole).then_some(text)
    }
}
