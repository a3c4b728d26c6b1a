//! Reads the output of failing tests. A traceback takes a small model a minute, so it gets the gist.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{clip, head_and_tail};

const MAX_GIST_LINES: usize = 8;
const MAX_LINE: usize = 160;
/// What is shown of an output in which no line stands out.
const MAX_PLAIN_BYTES: usize = 500;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern")
}

static TELLING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"Error\b|Exception\b|^error|assert|[!=]==? |^(left|right|[Ee]xpected|actual|Received|got|want)\b|^E  |^[-+] \S|^[-+]  +\S",
    )
});
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(at |File "|name: |code: |Traceback|error: (\|-|test failed|could not compile)|\+ actual|raise )|node:internal|\(file://"#,
    )
});
/// The totals of unittest, node, cargo, pytest and their like.
static TOTALS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)\b(?:failures|errors)=(\d+)|^(?:#|ℹ) fail (\d+)|(\d+) (?:failed|failing)\b")
});
/// The tests did not even load, so a count of one failure says nothing.
static UNLOADED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"_FailedTest|SyntaxError|IndentationError|ERR_MODULE_NOT_FOUND|could not compile|error.* during collection|exitCode: ",
    )
});
static UNDEFINED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"cannot import|has no attribute|not defined|not a function|does not provide|not found|cannot find|unresolved import|no method|undefined|No module named|Cannot find module|No such file",
    )
});

#[derive(Clone)]
pub struct Failure(pub String);

impl Failure {
    /// The assertions and errors, each once.
    pub fn gist(&self) -> String {
        let mut kept = Vec::new();
        for line in self.0.lines().map(|line| line.trim().trim_start_matches("# ")) {
            // Python adds the module's absolute path, which costs many tokens and tells nothing.
            let line = clip(line.split_once(" (/").map_or(line, |(words, _)| words), MAX_LINE);
            if kept.len() < MAX_GIST_LINES
                && TELLING.is_match(&line)
                && !NOISE.is_match(&line)
                && !kept.contains(&line)
            {
                kept.push(line);
            }
        }
        if kept.is_empty() {
            head_and_tail(self.0.trim(), MAX_PLAIN_BYTES).into()
        } else {
            kept.join("\n")
        }
    }

    /// How many tests fail, if they ran and the runner says so.
    fn count(&self) -> Option<u64> {
        let figures = TOTALS.captures_iter(&self.0).filter_map(|found| {
            found.iter().skip(1).flatten().next()?.as_str().parse::<u32>().ok()
        });
        Some(figures.map(u64::from).sum()).filter(|sum| *sum > 0 && !UNLOADED.is_match(&self.0))
    }

    pub fn is_milder_than(&self, other: &Self) -> bool {
        self.count().zip(other.count()).is_some_and(|(own, other)| own < other)
    }

    /// Whether an error says that there is no such name.
    pub fn misses(&self, name: &str) -> bool {
        self.0.lines().any(|line| UNDEFINED.is_match(line) && super::outline::mentions(line, name))
    }

    /// Whether the test is named on a line other than one that reports a pass.
    pub fn blames(&self, test: &str) -> bool {
        let passes = |line: &str| {
            line.starts_with(['✔', '✓'])
                || line.starts_with("ok ")
                || line.starts_with("# Subtest")
                || line.ends_with(" ok")
                || line.contains("PASSED")
        };
        self.0
            .lines()
            .map(str::trim)
            .any(|line| super::outline::mentions(line, test) && !passes(line))
    }
}
