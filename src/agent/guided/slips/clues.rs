//! What the failure and the failing tests say about the change that is needed.

use std::sync::LazyLock;

use regex::Regex;

use super::super::failure::{self, Failure};
use super::super::files::Files;
use super::super::words::mentions;
use super::distinct;
use crate::code::{Role, Source};

const GIST_LINES: usize = 8;
const MAX_TESTS: usize = 4;
/// Before the line at which a test fails, those in which its input is likely to be.
const INPUT_LINES: usize = 3;
const NULLS: [&str; 6] = ["None", "NoneType", "null", "undefined", "nil", "NullPointerException"];

static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)""#).expect("a constant pattern")
});

#[derive(Default)]
pub struct Clues {
    pub gist: String,
    /// The failing tests' literals, with their quotes.
    pub texts: Vec<String>,
    /// What the failure quotes, without them.
    pub quoted: Vec<String>,
    /// The types of error that were raised, and those that the tests name.
    pub raised: Vec<String>,
    pub expected: Vec<String>,
    pub speaks_of_null: bool,
    pub speaks_of_empty: bool,
}

fn errors(text: &str) -> Vec<String> {
    distinct(failure::errors(text).map(String::from))
}

impl Clues {
    pub fn of(files: &Files, failure: &Failure) -> Self {
        let mut said = failure.gist(GIST_LINES);
        let quoted = QUOTED.captures_iter(&said).map(|it| it.extract::<1>().1[0].to_owned());
        let mut clues = Self { raised: errors(&said), quoted: distinct(quoted), ..Self::default() };
        clues.gist.clone_from(&said);
        for test in files.failing_tests(failure).iter().take(MAX_TESTS) {
            let input = |at: usize| at.saturating_sub(INPUT_LINES).max(test.lines.start)..at + 1;
            said += &test.file.part(&test.at.map_or(test.lines.clone(), input));
            said += test.inputs(failure).unwrap_or_default();
            clues.expected.extend(errors(&test.file.part(&test.lines)));
            let Some(source) = Source::of(&test.file.path, &test.file.text) else { continue };
            let mut texts = source.pieces();
            texts.retain(|it| it.role == Role::Text && test.lines.contains(&it.line));
            texts.sort_by_key(|it| test.at.map(|at| at.abs_diff(it.line)));
            clues.texts.extend(distinct(texts.iter().map(|it| it.span.text.into())));
        }
        clues.speaks_of_null = NULLS.iter().any(|it| mentions(&said, it));
        clues.speaks_of_empty = ["''", "\"\"", "[]", "{}"].iter().any(|it| said.contains(it));
        clues
    }
}
