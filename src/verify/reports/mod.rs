//! Reads what test runners report. Each format has a file, and every line is offered to them all,
//! as a command such as `make test` does not say which runners it starts.

mod cargo;
mod go;
mod javascript;
mod junit;
mod python;

use std::borrow::Cow;
use std::path::Path;

use super::census::{Census, Ending};

pub use self::javascript::framed;
pub use self::junit::read as read_junit;

/// Longer lines are read in part.
const MAX_LINE_BYTES: usize = 16 << 10;
/// Does what `-m unittest` does, after the reporter in its first argument. `python` may be version 2.
const UNITTEST: &str = r#"import os, runpy, sys
sys.path[0] = sys.path[0] or os.getcwd()
reporter = sys.argv.pop(1)
if sys.version_info >= (3, 6): exec(reporter)
runpy.run_module("unittest", run_name="__main__", alter_sys=True)"#;

/// The command, made to name the tests that pass as well, where that changes nothing else.
pub fn naming_all(command: &str, root: &Path) -> String {
    let mut script = r#"export PYTEST_ADDOPTS="$PYTEST_ADDOPTS -rpfExs"; "#.to_owned();
    if is_go(command, root) {
        script += r#"export GOFLAGS="$(go env GOFLAGS 2>/dev/null) -v"; "#;
    }
    script + &naming_unittest(command).unwrap_or_else(|| command.into())
}

fn naming_unittest(command: &str) -> Option<String> {
    let words = plain_words(command).filter(|words| !words.contains(&"--"))?;
    let at = words.windows(2).position(|pair| pair == ["-m", "unittest"])?;
    let is_python = |word: &&str| {
        word.rsplit('/').next().is_some_and(|it| it == "python" || it.starts_with("python3"))
    };
    // Another program may take `-m`, as coverage does.
    let is_direct = words[..at].iter().any(is_python) && !words[..at].contains(&"-m");
    Some(match command.split_once(" -m unittest").filter(|_| is_direct) {
        Some((python, rest)) => {
            let reporter = shlex::try_quote(include_str!("naming.py")).ok()?;
            format!("{python} -c '{UNITTEST}' {reporter}{rest}")
        }
        None => format!("{command} -v"),
    })
}

pub fn is_go(command: &str, root: &Path) -> bool {
    command
        .split([' ', ';', '&', '(', '/'])
        .collect::<Vec<_>>()
        .windows(2)
        .any(|pair| pair == ["go", "test"])
        || ["go.mod", "go.work"].iter().any(|name| root.join(name).is_file())
}

/// None for more than one program with its arguments.
pub fn plain_words(command: &str) -> Option<Vec<&str>> {
    (!command.contains(['|', '&', ';', '>', '#', '\n', '(', '`']))
        .then(|| command.split_whitespace().collect())
}

/// Whether the command is a runner that always reports, so that silence means that it was cut short.
pub fn always_reports(command: &str) -> bool {
    let Some(words) = plain_words(command)
        .filter(|_| !["reporter", " -R", "json", "-qq"].iter().any(|it| command.contains(it)))
    else {
        return false;
    };
    let programs: Vec<_> = words
        .iter()
        .filter_map(|word| word.rsplit('/').next())
        .skip_while(|it| it.contains('='))
        .collect();
    match programs[..] {
        ["pytest" | "jest" | "vitest" | "mocha", ..]
        | ["npx", "jest" | "vitest" | "mocha", ..]
        | ["cargo", "test", ..] => true,
        [python, "-m", "unittest" | "pytest", ..] => python.starts_with("python"),
        ["node", ..] => programs.contains(&"--test"),
        _ => false,
    }
}

/// What a format makes of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    Other,
    /// It says only that a test passed, and is there because `naming_all` asked for it.
    Asked,
}

pub struct Reader {
    census: Census,
    pending: String,
    python: python::Reader,
    go: go::Reader,
    javascript: javascript::Reader,
    /// Whether a line of totals has said how many passed.
    has_totals: bool,
    /// Whether the command is one runner with a report of its own, so that plain totals are only output.
    has_own_totals: bool,
}

impl Reader {
    /// The command finds the project at `copy`.
    pub fn new(command: &str, root: &Path, copy: &Path) -> Self {
        Self {
            census: Census::default(),
            pending: String::new(),
            python: python::Reader::default(),
            go: go::Reader::new(is_go(command, root)),
            javascript: javascript::Reader::new(copy),
            has_totals: false,
            has_own_totals: always_reports(command) && !command.contains("mocha"),
        }
    }

    /// `show` gets each line, or None in place of one that is of no use to a reader.
    pub fn push(&mut self, text: &str, show: &mut dyn FnMut(Option<&str>)) {
        for piece in text.split_inclusive('\n') {
            let room = MAX_LINE_BYTES.saturating_sub(self.pending.len());
            self.pending += &piece[..piece.floor_char_boundary(room)];
            if piece.ends_with('\n') {
                let whole = std::mem::take(&mut self.pending);
                let line = whole.trim_end_matches(['\n', '\r']);
                show((self.read(without_colours(line).trim_end()) == Line::Other).then_some(line));
            }
        }
    }

    pub fn finish(mut self, show: &mut dyn FnMut(Option<&str>)) -> Census {
        if !self.pending.is_empty() {
            self.push("\n", show);
        }
        self.python.finish(&mut self.census);
        self.census
    }

    fn read(&mut self, line: &str) -> Line {
        let census = &mut self.census;
        // Most lines of a long report are of this kind, and no other format has them.
        if line.ends_with(") ... ok") && !line.starts_with("test ") {
            return self.python.read(line, census);
        }
        cargo::read(line, census);
        self.javascript.read(line, census);
        let asked = [self.python.read(line, census), self.go.read(line, census)];
        self.bare_totals(line);
        if asked.contains(&Line::Asked) { Line::Asked } else { Line::Other }
    }

    /// `2 passed, 1 failed`, with pytest's time, or from mocha or a script of the project's own.
    fn bare_totals(&mut self, line: &str) {
        let bare = line.trim_matches(['=', ' ']);
        let bare = bare.rsplit_once(" (").map_or(bare, |(start, _)| start);
        let timed = bare
            .rsplit_once(" in ")
            .filter(|(_, time)| time.trim_end_matches('s').parse::<f64>().is_ok());
        let text = timed.map_or(bare, |(start, _)| start);
        let parts = if text == "no tests ran" { Some(Vec::new()) } else { totals(text, ',') };
        let Some(parts) = parts else { return };
        let says_passed = parts.iter().any(|(_, word)| word.starts_with("pass"));
        let follows_mocha = self.has_totals && matches!(parts[..], [(_, "failing" | "pending")]);
        let is_pytest = timed.is_some() && parts.iter().all(|(_, word)| python::is_total(word));
        if is_pytest || (says_passed || follows_mocha) && !self.has_own_totals {
            self.has_totals = true;
            if is_pytest {
                self.python.saw_totals();
            }
            count_all(&parts, &mut self.census);
        }
    }
}

/// None unless `text` is only numbers, each with its word.
fn totals(text: &str, separator: char) -> Option<Vec<(u64, &str)>> {
    let parts = text.split(separator).map(|part| {
        let (number, word) = part.trim().split_once(' ')?;
        Some((number.parse().ok()?, word))
    });
    parts.collect()
}

fn count_all(parts: &[(u64, &str)], census: &mut Census) {
    census.count(Ending::Passed, 0);
    for &(number, word) in parts {
        match word {
            "passed" | "passing" => census.count(Ending::Passed, number),
            "failed" | "failing" => census.count(Ending::Failed, number),
            "skipped" | "pending" | "ignored" | "todo" | "xfailed" | "xpassed" => {
                census.count(Ending::Skipped, number)
            }
            _ => {}
        }
    }
}

fn without_colours(line: &str) -> Cow<'_, str> {
    if !line.contains('\x1b') {
        return line.into();
    }
    let mut pieces = line.split("\x1b[");
    let start = pieces.next().unwrap_or_default().to_owned();
    let plain = pieces.fold(start, |plain, piece| {
        plain + piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |it| it.1)
    });
    plain.into()
}
