//! Reads the output of failing tests. A traceback takes a small model a minute, so it gets the gist.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::words::{mentions, words};
use crate::agent::turn::Turn;
use crate::text::{clip, head_and_tail};
use crate::verify::{Finding, Inputs};

const MAX_LINE: usize = 160;
/// What is shown of an output in which no line stands out.
const MAX_PLAIN_BYTES: usize = 500;
const MAX_FRAMES: usize = 200;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern")
}

static TELLING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"Error\b|Exception\b|^error|assert|[!=]==? |^(left|right|[Ee]xpected|actual|Received|got|want)\b|^E  |^[-+] \S|^[-+]  +\S|^\w+_test\.go:\d+: |^panic: ",
    )
});
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(at |File "|name: |code: |stack: |Traceback|error: (\|-|test failed|could not compile)|\+ actual|raise |throw |Error: should |(E +)?(Use -v|Full diff|\?|$))|node:internal|\(file://"#,
    )
});
/// TAP says what was expected on the next line.
static HANGING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(expected|actual): \|-\n\s*"));
/// Lines that only say that a test or an assertion passed.
static PASSES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(✔|✓|ok |# Subtest|=== RUN|--- PASS)| ok$|PASSED"));
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([\w@./-]+\.[a-z]+)(?:", line |:)(\d+)"#));
static UNDEFINED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"cannot import|has no attribute|not defined|not a function|does not provide|not found|cannot find|unresolved import|no method|undefined|No module named|Cannot find module|No such file",
    )
});

/// The error's type is the only group, where the runner names it.
static UNRAISED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"DID NOT RAISE (?:<class ')?(?:\w+\.)*(\w*)|Error: (\w+) not raised|Missing expected (?:exception|rejection)(?: \((\w+))?|\[Function[^\n]*\] to throw|operator: throws\n[^\n]*\n *actual: +undefined",
    )
});

/// A place that the output names.
pub struct Frame {
    /// It may be a file's name alone.
    pub path: String,
    /// Counted from 0.
    pub line: usize,
}

pub struct Failure {
    /// With paths relative to the project.
    pub output: String,
    /// In the order of the output.
    pub frames: Vec<Frame>,
    /// Of the first test that fails, where TAP has a comment before the assertions of each.
    pub title: Option<String>,
    /// Only a traced run tells them.
    pub inputs: Inputs,
}

/// With the title of the first test that is left.
fn without_passes(output: &str) -> (String, Option<String>) {
    let (lines, mut kept, mut title) = (Vec::from_iter(output.lines()), Vec::new(), None);
    for section in lines.chunk_by(|_, next| !next.starts_with("# ")) {
        let is_assertion = |line: &&str| line.starts_with("ok ") || line.starts_with("not ok ");
        let own = section[0].strip_prefix("# ").filter(|_| !PASSES.is_match(section[0]));
        let own = own.filter(|_| section.get(1).is_some_and(is_assertion));
        if own.is_none() || !section[1..].iter().all(|it| it.starts_with("ok ")) {
            title = title.or(own.filter(|_| section.iter().any(|it| it.starts_with("not ok "))));
            kept.extend(section.iter().copied().filter(|it| !PASSES.is_match(it)));
        }
    }
    (kept.join("\n"), title.map(String::from))
}

/// The types of error that `text` names, but for that of an assertion.
pub fn errors(text: &str) -> impl Iterator<Item = &str> {
    let is_error = |it: &&str| ["Error", "Exception"].iter().any(|end| it.ends_with(end));
    words(text).filter(is_error).filter(|it| !it.starts_with("Assert"))
}

/// With the project's folder taken off the paths in it.
pub fn relative(text: &str, root: &Path) -> String {
    let root = format!("{}/", root.display());
    let slashed = root.replace('\\', "/");
    let forms =
        [format!("file://{}", slashed.replace(' ', "%20")), slashed, root.replace('/', "\\")];
    forms.iter().fold(text.into(), |text, form| text.replace(form, ""))
}

impl Failure {
    pub fn new(output: &str, root: &Path) -> Self {
        let output = relative(&HANGING.replace_all(output, "$1: "), root);
        let (output, title) = without_passes(&output);
        let (mut frames, mut is_warning) = (Vec::new(), false);
        for line in output.lines() {
            is_warning = line.starts_with("warning") || is_warning && line.starts_with(' ');
            let line = line.replace('\\', "/");
            let Some(found) = FRAME.captures(&line) else { continue };
            let path = found[1].trim_start_matches("./");
            let is_foreign = ["node_modules/", "site-packages/"].iter().any(|it| path.contains(it));
            if !(is_warning || is_foreign || path.starts_with('/') || line.contains("Warning: "))
                && let Ok(number @ 1..) = found[2].parse::<usize>()
                && frames.len() < MAX_FRAMES
            {
                frames.push(Frame { path: path.into(), line: number - 1 });
            }
        }
        Self { output, frames, title, inputs: Inputs::new() }
    }

    pub fn of(finding: &Finding, turn: &Turn<'_>) -> Self {
        Self::new(&finding.trial.outcome.output, turn.gate.services.project.root())
    }

    /// The first assertions and errors, each once.
    pub fn gist(&self, most: usize) -> String {
        // Pytest marks its own, and quotes much code besides.
        let is_marked = self.output.contains("\nE   ");
        let (mut kept, mut has_panicked) = (Vec::new(), false);
        for line in self.output.lines().map(|line| line.trim().trim_start_matches("# ")) {
            let is_message = std::mem::replace(&mut has_panicked, line.contains(" panicked at "));
            let tells = if is_marked { line.starts_with("E  ") } else { TELLING.is_match(line) };
            if kept.len() < most && (tells || is_message) && !NOISE.is_match(line) {
                let line = line.strip_prefix("E  ").unwrap_or(line).trim_start();
                // Python adds the module's absolute path, which costs many tokens and tells nothing.
                let line = clip(line.split_once(" (/").map_or(line, |(words, _)| words), MAX_LINE);
                if !kept.contains(&line) {
                    kept.push(line);
                }
            }
        }
        if kept.is_empty() {
            head_and_tail(self.output.trim(), MAX_PLAIN_BYTES).into()
        } else {
            kept.join("\n")
        }
    }

    /// The type of an error that a test has waited for in vain. It is empty if the output does not say.
    pub fn unraised(&self) -> Option<&str> {
        let found = UNRAISED.captures(&self.output)?;
        Some(found.iter().skip(1).flatten().next().map_or("", |it| it.as_str()))
    }

    /// Whether an error says that there is no such name.
    pub fn misses(&self, name: &str) -> bool {
        self.output.lines().any(|line| mentions(line, name) && UNDEFINED.is_match(line))
    }
}
