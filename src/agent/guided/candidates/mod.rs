//! The texts that a reply may be meant to give a file, less those that cannot be right.

mod hunks;

pub use self::hunks::texts as ended;
use super::cases::unchained;
use super::file::File;
use super::files::Files;
use super::indent::restyled;
use super::lead::Diversion::{Forced, Left, Skipped};
use super::merge::merge;
use super::places::Passage;
use super::plan::{Question, Spot};
use super::request::Answer;
use super::splice::{code_of, parts, placements, replaced};
use super::words::{indentation, is_code, words};
use crate::code::{Definition, Kind, Language, new_syntax_errors};

/// Of the changes that are tried alone, for one reply.
const MAX_PARTS: usize = 8;
/// Of the other suspect lines before which an addition is tried.
const MAX_PLACES: usize = 10;
const LEAVING: [&str; 5] = ["return", "raise", "throw", "break", "continue"];

pub struct Candidate {
    /// Its place in `Files`.
    pub file: usize,
    pub text: String,
}

/// Whether `text` differs from the file's, parses, and leaves its tests alone.
pub fn is_sound(file: &File, text: &str) -> bool {
    let parses = |language| new_syntax_errors(language, &file.text, text).is_empty();
    text != file.text
        && file.of_kind(Kind::Test).all(|test| text.contains(&file.part(&test.lines)))
        && Language::of(&file.path).is_none_or(parses)
}

/// Whether the passage is a whole function, and `code` starts as that does.
fn is_rewritten(passage: &Passage, code: &[&str]) -> bool {
    let starts = |it: &Definition| code.iter().take(2).any(|line| line.contains(&it.signature));
    let whole = passage.owner.as_ref().filter(|it| it.kind == Kind::Function);
    whole.is_some_and(|it| it.body == passage.lines && starts(it))
}

/// For a reply of a few lines, which may turn out to be a whole function.
fn within(file: &File, passage: &Passage, code: &[&str]) -> Vec<String> {
    let own = passage.owner.as_ref().filter(|_| is_rewritten(passage, code));
    let whole = own.and_then(|it| merge(file, code, &it.name, Some(it)));
    whole.into_iter().chain(placements(file, passage, code)).collect()
}

/// Whether no line after `code` in its block would run.
fn leaves(code: &[&str]) -> bool {
    code.iter().any(|line| {
        indentation(line) == indentation(code[0])
            && words(line).next().is_some_and(|word| LEAVING.contains(&word))
    })
}

/// None if that would leave the code after it dead.
fn added(file: &File, before: usize, code: &[&str]) -> Option<String> {
    (!leaves(code)).then(|| replaced(file, before..before, code))
}

/// The reply may have the lines around the spot too, or be about another line, or be an addition.
fn near(file: &File, Spot { passage, line, .. }: &Spot, code: &[&str]) -> Vec<String> {
    let alike = within(file, passage, code);
    // A mere copy of some lines says nothing, wherever else it would fit.
    if alike.first() == Some(&file.text) && file.part(&(*line..line + 1)).trim() == code[0].trim() {
        return Vec::new();
    }
    let instead = *line..line + 1;
    let mut all = vec![replaced(file, instead.clone(), code)];
    all.splice(if code.len() > 1 { 0..0 } else { 1..1 }, alike);
    all.extend(added(file, *line, code));
    // The first line alone, and with the brace or colon that models leave out.
    let opens = file.part(&instead).trim_end().chars().last().filter(|end| "{:".contains(*end));
    let first = match opens.filter(|end| !code[0].trim_end().ends_with(*end)) {
        Some('{') => format!("{} {{", code[0].trim_end()),
        Some(_) => format!("{}:", code[0].trim_end()),
        None => code[0].to_owned(),
    };
    all.push(replaced(file, instead, &[first.as_str()]));
    all
}

/// The likeliest first.
pub fn candidates(files: &Files, question: &Question, answer: &Answer) -> Vec<Candidate> {
    let mut code = code_of(&answer.text);
    if answer.is_cut && code.len() > 1 {
        code.pop();
    }
    if code.is_empty() {
        return Vec::new();
    }
    let code = restyled(&files.0[question.file()], &code);
    let code = Vec::from_iter(code.iter().map(String::as_str));
    let (at, texts) = match question {
        Question::Mend(spot) | Question::Divert(spot, Forced(_) | Skipped) => {
            // The model may see the fault in another of the functions that it was shown.
            let mut others =
                spot.views.iter().flatten().filter(|it| it.owner != spot.passage.owner);
            match others.find(|it| is_rewritten(it, &code)) {
                Some(other) => (other.file, within(&files.0[other.file], other, &code)),
                None => (spot.passage.file, near(&files.0[spot.passage.file], spot, &code)),
            }
        }
        Question::Add(spot) | Question::Divert(spot, Left(_)) => {
            let (file, passage) = (&files.0[spot.passage.file], &spot.passage);
            let lines = file.lines();
            let first = passage.lines.clone().find(|&at| is_code(lines[at]));
            let before = [spot.line].into_iter().chain(first);
            // A reply may start with `else if` where no `if` goes before it.
            let opening = unchained(code[0]);
            let alone = [&[opening.as_deref().unwrap_or(code[0])], &code[1..]].concat();
            let texts = before.filter_map(|at| added(file, at, &alone));
            // The line itself often comes with what goes before it.
            let has_line = code.iter().any(|it| it.trim() == lines[spot.line].trim());
            let elsewhere = passage.suspects.iter().take(MAX_PLACES).filter(|_| !has_line);
            let elsewhere = elsewhere.filter_map(|&(at, _)| added(file, at, &alone));
            let texts = texts.filter(|_| !has_line).chain(near(file, spot, &code));
            (passage.file, texts.chain(elsewhere).collect())
        }
        Question::Branch(missing, _) => {
            let at = missing.choice.file;
            (at, Vec::from_iter(missing.filled(&files.0[at], &code)))
        }
        Question::Rewrite(passage, own) | Question::Blank(passage, own) => {
            let (file, lines) = (&files.0[passage.file], own.name_line..own.lines.end);
            // A method of JavaScript is no definition outside its class.
            let method = || code[0].contains(&own.name).then(|| replaced(file, lines, &code));
            let whole = merge(file, &code, &own.name, Some(own)).or_else(method);
            (passage.file, whole.map_or_else(|| within(file, passage, &code), |text| vec![text]))
        }
        Question::New(at, name) => (*at, Vec::from_iter(merge(&files.0[*at], &code, name, None))),
        Question::Whole(at) => {
            (*at, Vec::from_iter((!answer.is_cut).then(|| code.join("\n") + "\n")))
        }
    };
    let file = &files.0[at];
    // A reply often holds the fix beside a slip, and the tests cost less than asking again.
    let whole = texts.first().filter(|_| !matches!(question, Question::Branch(..)));
    let alone = whole.map(|text| parts(&file.text, text)).unwrap_or_default();
    let all = texts.into_iter().chain(alone.into_iter().take(MAX_PARTS));
    all.filter(|text| is_sound(file, text)).map(|text| Candidate { file: at, text }).collect()
}
