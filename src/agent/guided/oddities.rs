//! What sets the failing tests' values apart. Many fixes are for one kind of input, such as an empty
//! text. A run of the tests shows which kinds only the failing ones bring to a suspect line, and a
//! small model that is given the condition has only to say what happens then.

use std::collections::{BTreeMap, HashSet};

use super::dialect::{Check, Dialect};
use super::files::Files;
use super::places::{Passage, odds};
use super::splice::inserted;
use super::words::indentation;
use crate::code::{Language, Piece, Role, Source};
use crate::verify::{NOTE, Tally, Trait, Traits};

const MAX_LINES: usize = 40;
/// For each line.
const MAX_SUBJECTS: usize = 6;
const MAX_SUBJECT_BYTES: usize = 40;
const MAX_ODDITIES: usize = 8;
const LEAST_STRENGTH: f64 = 0.15;
/// With so many passing assertions, the absence of a trait among them is half as telling as it can be.
const DOUBT: f64 = 3.0;
/// With so many, it matters half as much what kind of trait it is.
const CHANCE: f64 = 20.0;
/// Null and empty values are suspect even where no passing test comes by, as if so many had.
const EDGE_CREDIT: f64 = 1.0;

/// An expression that is read before a suspect line runs.
pub struct Subject {
    file: usize,
    line: usize,
    text: String,
    dialect: Dialect,
    /// Of its line.
    odds: f64,
}

#[derive(Clone)]
pub struct Oddity {
    /// Its place in `Files`.
    pub file: usize,
    pub line: usize,
    pub subject: String,
    pub check: Check,
    /// From 0 to 1.
    pub strength: f64,
    /// Whether code commonly has a case for such a value. Any other trait may be mere chance.
    pub is_edge: bool,
}

/// What the line reads without a call. To read a member or an item may still have an effect.
fn reads<'a>(text: &str, own: &[&Piece<'a>], has_parts: bool) -> Vec<&'a str> {
    let mut all = Vec::new();
    for Piece { role, span, .. } in own {
        let rest = &text[span.bytes().end..];
        let is_part = matches!(role, Role::Member { .. } | Role::Index { .. });
        if (*role == Role::Variable || is_part && has_parts)
            && span.text.len() <= MAX_SUBJECT_BYTES
            && !["(", " = "].iter().any(|it| rest.starts_with(it))
            && !["(", "\n", "=", "++", "--", "`", "await ", "yield "]
                .iter()
                .any(|it| span.text.contains(it))
            && !["self", "cls", "undefined"].contains(&span.text)
            && !all.contains(&span.text)
        {
            all.push(span.text);
        }
    }
    all
}

/// What to put into `text`, and at which bytes, for `call` to be made before the line runs.
fn before(text: &str, own: &[&Piece], call: &str, dialect: Dialect) -> Vec<(usize, String)> {
    let line = |piece: &Piece| text[..piece.span.start].rsplit('\n').next().unwrap_or_default();
    let is_statement = |it: &&&Piece| {
        matches!(it.role, Role::Statement { .. }) && indentation(line(it)) == line(it)
    };
    let condition = own.iter().find(|it| it.role == Role::Condition).map(|it| it.span.bytes());
    match (own.iter().find(is_statement), condition) {
        (Some(first), _) => vec![(first.span.start, format!("{call};\n{}", line(first)))],
        (None, Some(bytes)) => {
            let or = if dialect.is_python() { "or" } else { "||" };
            vec![(bytes.start, format!("{call} {or} (")), (bytes.end, ")".into())]
        }
        (None, None) => Vec::new(),
    }
}

/// The subjects of the likeliest lines in Python and JavaScript, and each file's place and its text with
/// the tracer told of them.
pub fn watching(
    files: &Files,
    passages: &[Passage],
    has_parts: bool,
) -> (Vec<Subject>, Vec<(usize, String)>) {
    let lines = passages.iter().flat_map(|it| it.suspects.iter().map(|own| (it.file, *own)));
    let mut lines = Vec::from_iter(lines);
    lines.sort_by(|(_, a), (_, b)| b.1.total_cmp(&a.1));
    let mut by_file = BTreeMap::<usize, BTreeMap<usize, f64>>::new();
    for (file, (line, weight)) in lines.into_iter().take(MAX_LINES) {
        by_file.entry(file).or_default().insert(line, weight);
    }
    let (mut subjects, mut drafts) = (Vec::new(), Vec::new());
    for (at, lines) in by_file {
        let file = &files.0[at];
        let is_watched =
            |it: &Source| it.language() == Language::Python || it.language().is_script();
        let Some(source) = Source::of(&file.path, &file.text).filter(is_watched) else { continue };
        let (pieces, dialect, mut additions) =
            (source.pieces(), Dialect(source.language()), Vec::new());
        let code = file.lines();
        for (line, weight) in lines {
            let own = Vec::from_iter(pieces.iter().filter(|it| it.line == line));
            // The line before often holds what this one's value was made of.
            let depth = |at: usize| indentation(code[at]).len();
            let is_earlier = |it: &&Piece| {
                it.line + 1 == line && it.scope == own[0].scope && depth(it.line) <= depth(line)
            };
            let earlier = pieces.iter().filter(|it| !own.is_empty() && is_earlier(it));
            let mut texts =
                reads(&file.text, &Vec::from_iter(own.iter().copied().chain(earlier)), has_parts);
            texts.truncate(MAX_SUBJECTS);
            let function = if dialect.is_python() { "lambda:" } else { "() =>" };
            let listed = String::from_iter(texts.iter().map(|it| format!(", {function} {it}")));
            let call = format!("{NOTE}({}{listed})", subjects.len());
            let added = before(&file.text, &own, &call, dialect);
            if !texts.is_empty() && !added.is_empty() {
                additions.extend(added);
                let odds = odds(weight);
                let subject = |it: &str| Subject { file: at, line, text: it.into(), dialect, odds };
                subjects.extend(texts.into_iter().map(subject));
            }
        }
        drafts.extend((!additions.is_empty()).then(|| (at, inserted(&file.text, additions))));
    }
    (subjects, drafts)
}

/// How often such a trait is what a fix asks about, and whether it is an edge.
fn kind(own: &Trait) -> (f64, bool) {
    match own {
        Trait::Any => (0.0, false),
        Trait::Null | Trait::Empty | Trait::Is(_) => (1.0, true),
        Trait::Negative | Trait::Zero => (0.7, true),
        Trait::Type(_) => (0.8, false),
        Trait::Starts(_) => (0.7, false),
        Trait::Ends(_) => (0.6, false),
        Trait::Has(_) => (0.5, false),
    }
}

/// The likeliest first, and one at most for a subject in a line.
pub fn oddities(subjects: &[Subject], traits: &Traits) -> Vec<Oddity> {
    let mut all = Vec::new();
    for ((place, own), Tally { failed, passed }) in traits.iter().filter(|it| it.1.failed > 0.0) {
        let Some((subject, any)) = subjects.get(*place).zip(traits.get(&(*place, Trait::Any)))
        else {
            continue;
        };
        let (prior, is_edge) = kind(own);
        let witnesses = any.passed + EDGE_CREDIT * f64::from(is_edge);
        let prior =
            prior + (1.0 - prior) * witnesses / (witnesses + CHANCE) * f64::from(prior > 0.0);
        let strength = prior * (failed / any.failed).min(1.0).sqrt() * witnesses
            / (witnesses + DOUBT)
            / (1.0 + passed).powi(2);
        let &Subject { file, line, .. } = subject;
        let check = subject.dialect.has(&subject.text, own).filter(|_| strength >= LEAST_STRENGTH);
        let oddity = check.map(|check| Oddity {
            file,
            line,
            subject: subject.text.clone(),
            check,
            strength,
            is_edge,
        });
        all.extend(oddity.map(|it| (strength * subject.odds, place, it)));
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut known = HashSet::new();
    all.retain(|(_, place, _)| known.insert(*place));
    // An odd value is seen again at each line that it passes.
    let mut times = BTreeMap::<String, f64>::new();
    for (odds, _, it) in &mut all {
        let seen = times.entry(it.check.holds.clone()).or_default();
        *seen += 1.0;
        (*odds, it.strength) = (*odds / *seen, it.strength / seen.sqrt());
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter().take(MAX_ODDITIES).map(|(.., it)| it).collect()
}
