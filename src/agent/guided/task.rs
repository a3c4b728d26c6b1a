//! What the user's words say of the search. They are understood in English only.

use std::sync::LazyLock;

use regex::Regex;

use super::failure::Failure;
use super::files::{FailingTest, Files};
use super::words::{is_word, mentions, terms};

/// Stems that tests and tasks have whatever they are about.
const COMMON: [&str; 14] = [
    "test", "asser", "equal", "the", "and", "for", "with", "not", "when", "that", "shoul", "add",
    "error", "from",
];
/// A task of no more words names no particular fault.
const FEW_WORDS: usize = 5;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern")
}

/// Words that put the fault in the tests, which guided attempts never edit. The first group holds
/// a negation, as in "do not change the tests".
static TESTS_AT_FAULT: LazyLock<Regex> = LazyLock::new(|| {
    let tests = r"(?:tests?|test_\w+\.\w+|\w+[._]test\.\w+)";
    let forms = format!(
        r"(?i)(n't |not |never |without )?\b(?:updat|repair|rewrit|correct|adjust|chang|edit)(?:e|ing)? (?:\w+ ){{0,2}}{tests}\b|\b{tests} (?:itself |themselves )?(?:is|are) (?:\w+ )?(?:wrong|outdated|out of date|stale|broken|flaky)|\b(?:code|behaviou?r|implementation) is (?:right|correct|fine|intended)"
    );
    pattern(&forms)
});

static FAULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(fix|mend|repair|bugs?|wrong(ly)?|incorrect(ly)?|broken?|breaks|fail\w*|crash\w*|regress\w*|instead of|even though|no longer|(does|do|is)(n't| not))\b",
    )
});
static ALL_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(fix|failing|broken) (\w+ ){0,2}(tests?|suite)\b|\b(tests?|suite) (\w+ ){0,2}(pass|fail|green|red|broke)",
    )
});
/// A question, or work that is neither a fix nor new behaviour.
static OTHER_WORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\W*((please|can you|could you) )*(why|what|how|where|which|who|do|does|is|are|hi|hello|thanks|explain|describe|summari[sz]e|show|list|tell|find|read|look|check|run|review|rename|move|refactor|format|document|translate|commit|delete|remove|write (\w+ ){0,2}tests?|add (\w+ ){0,2}(tests?|docstrings?|comments?))\b",
    )
});
static FURTHER_WORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?im)([.,;] |\band )(also|then|afterwards),? \w+|\band (add|update|write|document|remove|rename|bump|explain|commit|mention)\b|^\s*(- |\* |\d+[.)] )",
    )
});
/// The first group holds what may not be changed.
static BAN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?im)\b(?:never|not|don't|without) (?:\w+ )?(?:edit|modif|chang|touch|alter)\w* (.+?)(?:[.;,:](?:\s|$)|$)",
    )
});

pub fn blames_tests(task: &str) -> bool {
    TESTS_AT_FAULT.captures_iter(task).any(|words| words.get(1).is_none())
}

/// Whether it is worth running tests that nobody asked for.
pub fn may_be_tested(task: &str) -> bool {
    !OTHER_WORK.is_match(task) || mentions(&task.to_lowercase(), "fix")
}

/// Whether a pass of the tests can be all that is asked.
pub fn asks_for_more(task: &str) -> bool {
    FURTHER_WORK.is_match(task)
}

pub fn speaks_of_failing_tests(task: &str) -> bool {
    ALL_TESTS.is_match(task)
}

pub fn reports_a_fault(task: &str) -> bool {
    FAULT.is_match(task) || ALL_TESTS.is_match(task)
}

/// Whether tests that nobody named fail because of what the task is about.
pub fn is_about(task: &str, files: &Files, failure: &Failure) -> bool {
    let tests = files.failing_tests(failure);
    let titles = tests.iter().filter_map(|test| test.definition).map(|it| &*it.name);
    let called =
        tests.iter().flat_map(FailingTest::uses).filter(|it| it.is_call).map(|it| &*it.name);
    let called = Vec::from_iter(called.filter(|name| files.define(name) || failure.misses(name)));
    let tested = terms(&Vec::from_iter(titles.chain(called.iter().copied())).join(" "));
    let shared =
        terms(task).intersection(&tested).filter(|it| !COMMON.contains(&it.as_str())).count();
    let names_a_file = files.0.iter().any(|file| {
        let is_tested = tests.iter().any(|test| test.file.path == file.path)
            || file.definitions.iter().any(|own| called.contains(&&*own.name));
        is_tested && mentions(task, file.name())
    });
    let is_general = task.split_whitespace().count() <= FEW_WORDS
        && terms(task)
            .iter()
            .all(|it| ["fix", "bug", "the", "pleas", "thi", "code"].contains(&it.as_str()));
    ALL_TESTS.is_match(task)
        || shared >= 2
        || called.iter().any(|name| mentions(task, name) && failure.misses(name))
        || FAULT.is_match(task) && (shared > 0 || names_a_file || is_general)
}

/// Whether `text` says that a file, or a folder above it, is not to be changed.
pub fn forbids(text: &str, path: &str) -> bool {
    let covers = |word: &str| {
        let name = word.trim_start_matches("./").trim_end_matches(['*', '/', '.']);
        word.contains(['/', '.'])
            && !name.is_empty()
            && format!("/{path}/").contains(&format!("/{name}/"))
    };
    BAN.captures_iter(text)
        .any(|ban| ban[1].split(|c: char| !is_word(c) && !"./-*".contains(c)).any(covers))
}
