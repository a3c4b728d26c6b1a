//! `node --test` and other TAP, jest and vitest, and the ticks that they and mocha print.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{count_all, totals};
use crate::config::jsonc::{MAX_FILE_BYTES, read_bounded};
use crate::verify::census::{Census, Ending};

const EXTENSIONS: [&str; 6] = [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];

/// The files of the frames in `output`.
pub fn framed(output: &str) -> BTreeSet<PathBuf> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        let frame =
            r"(?m)(?:[(']|\bat:? |❯ (?:\S+ )?)(?:file://)?([^\s(')][^(')\n]*):\d+:\d+[)']?$";
        Regex::new(frame).expect("a constant pattern")
    });
    FRAME.captures_iter(output).map(|it| it[1].replace("%20", " ").into()).collect()
}

pub struct Reader {
    root: PathBuf,
    /// Only node's TAP has these. Elsewhere a line of TAP is an assertion, whose words vary.
    has_subtests: bool,
    /// Node counts a file as a test if it fails outside any, or ends before it has declared one.
    files: [u64; 2],
    /// Node repeats its failures at the end.
    in_repeats: bool,
    /// The latest comment of TAP.
    title: String,
}

impl Reader {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            has_subtests: false,
            files: [0; 2],
            in_repeats: false,
            title: String::new(),
        }
    }

    pub fn read(&mut self, line: &str, census: &mut Census) {
        let text = line.trim_start();
        self.has_subtests |= text.starts_with("# Subtest: ");
        self.in_repeats = (self.in_repeats || text == "✖ failing tests:") && !text.starts_with('✔');
        let Some((mark, rest)) =
            text.strip_prefix("not ok ").map(|rest| ("not ok", rest)).or(text.split_once(' '))
        else {
            return;
        };
        let rest = rest.trim_start();
        match mark {
            "#" | "ℹ" if text == line => {
                rest.clone_into(&mut self.title);
                self.total(rest, census);
            }
            "ok" | "not ok" if self.has_subtests => {
                let ending = if mark == "ok" { Ending::Passed } else { Ending::Failed };
                if let Some((_, name)) = rest.split_once(" - ") {
                    self.test(name, ending, census);
                }
            }
            "not ok" => census.note_failed_title(&self.title),
            "✔" | "✓" | "√" => self.test(rest, Ending::Passed, census),
            "✖" | "✕" | "×" if !self.in_repeats => self.test(rest, Ending::Failed, census),
            "﹣" | "○" | "↓" => {
                self.test(rest.trim_start_matches("skipped "), Ending::Skipped, census)
            }
            "●" if rest == "Test suite failed to run" => census.could_not_load("a test file"),
            "●" if rest != "Console" && text != line => self.test(rest, Ending::Failed, census),
            "FAIL" if rest.contains(" > ") => self.test(rest, Ending::Failed, census),
            "FAIL" if let Some((file, _)) = rest.split_once(" [ ") => census.could_not_load(file),
            "Tests:" => drop(totals(rest, ',').inspect(|parts| count_all(parts, census))),
            "Tests" if rest == "no tests" => count_all(&[], census),
            "Tests" if let Some((figures, _)) = rest.rsplit_once(" (") => {
                totals(figures, '|').inspect(|parts| count_all(parts, census));
            }
            "No" if rest.starts_with("tests found") || rest.starts_with("test files found") => {
                count_all(&[], census)
            }
            _ => {}
        }
    }

    fn total(&mut self, text: &str, census: &mut Census) {
        let Some((word, Ok(number))) =
            text.split_once(' ').map(|(word, it)| (word, it.trim().parse::<u64>()))
        else {
            return;
        };
        let mut less_files = |at: usize| number.saturating_sub(std::mem::take(&mut self.files[at]));
        match word {
            "pass" => census.count(Ending::Passed, less_files(0)),
            "fail" => census.count(Ending::Failed, less_files(1)),
            "cancelled" => census.count(Ending::Failed, number),
            "skipped" | "skip" | "todo" => census.count(Ending::Skipped, number),
            _ => {}
        }
    }

    fn test(&mut self, text: &str, ending: Ending, census: &mut Census) {
        let (text, ending) = match text.split_once(" # SKIP").or(text.split_once(" # TODO")) {
            Some((name, _)) => (name, Ending::Skipped),
            None => (text, ending),
        };
        let name = without_time(text);
        let name =
            Path::new(name).strip_prefix(&self.root).ok().and_then(Path::to_str).unwrap_or(name);
        let name = name.rsplit(" › ").next().and_then(|it| it.rsplit(" > ").next()).unwrap_or(name);
        // Vitest's line for a whole file.
        if name.ends_with(')')
            && [" test)", " tests)", " skipped)"].iter().any(|it| name.ends_with(it))
            && name.contains('.')
        {
            return;
        }
        if !self.declares_tests(name) {
            census.name(name, ending);
        } else if ending == Ending::Failed {
            self.files[1] += 1;
            census.could_not_load(name);
        } else {
            self.files[0] += 1;
            census.hollow.push(name.into());
        }
    }

    /// A file of bare assertions is rightly one test.
    fn declares_tests(&self, name: &str) -> bool {
        let file = self.root.join(name);
        EXTENSIONS.iter().any(|it| name.ends_with(it))
            && file.starts_with(&self.root)
            && read_bounded(&file, MAX_FILE_BYTES)
                .is_ok_and(|bytes| memchr::memmem::find(&bytes, b"node:test").is_some())
    }
}

/// Takes off `(3 ms)`, `(1.2ms)`, `3ms` and `# time=3ms`.
fn without_time(text: &str) -> &str {
    let text = text.split(" # time=").next().unwrap_or(text);
    let Some(rest) = text.strip_suffix("ms)").or(text.strip_suffix("ms")) else { return text };
    let start = rest.trim_end().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    start.strip_suffix(" (").or(start.strip_suffix(' ')).unwrap_or(text)
}
