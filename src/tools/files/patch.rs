//! Reads a diff as models write one. Counts are ignored and line numbers are hints. Headers may be
//! missing, and fences and `*** Update File:` envelopes are understood.

use super::document::End;

#[derive(Default)]
pub struct FilePatch {
    pub path: Option<String>,
    pub operation: Operation,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Update,
    Create,
    Delete,
}

#[derive(Default)]
pub struct Hunk {
    /// The old start in the `@@` line, counted from 1.
    pub line: Option<usize>,
    /// The text after `@@`, such as the line that opens a function.
    pub section: String,
    pub old: Vec<String>,
    pub new: Vec<String>,
    /// How the file is to end, if the hunk changes that.
    pub end: Option<End>,
}

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error(
        "The diff changes nothing. Start each line with - to remove it, + to add it or a space \
         to keep it, or use str_replace."
    )]
    Empty,
    #[error("A diff cannot {0}. Use {1} for that.")]
    Unsupported(&'static str, &'static str),
}

/// Lines of git's that say nothing about content.
const IGNORED_HEADERS: [&str; 5] =
    ["index ", "new file mode ", "deleted file mode ", "similarity index ", "Index: "];

#[derive(Default)]
struct Parser<'a> {
    files: Vec<FilePatch>,
    /// The `@@` line and the lines of the hunk being read.
    open: Option<(&'a str, Vec<&'a str>)>,
}

pub fn parse(diff: &str) -> Result<Vec<FilePatch>, PatchError> {
    let lines: Vec<&str> = diff.trim_start_matches('\u{feff}').lines().collect();
    let has_hunk_lines = lines.iter().any(|line| line.starts_with("@@"));
    let is_fence = |line: &str| line.starts_with("```");
    let first_fence = lines.iter().position(|line| is_fence(line));
    let first_diff = lines.iter().position(|line| line.starts_with(['@', '+', '-', '*']));
    let fenced = first_fence.is_some() && first_fence < first_diff;
    let mut in_prose = fenced;
    let mut parser = Parser::default();
    let mut rest = &lines[..];
    while let [line, after @ ..] = rest {
        rest = after;
        if fenced && is_fence(line) {
            parser.close_hunk();
            in_prose = !in_prose;
        } else if in_prose {
            continue;
        } else if let (Some(from), [next, body @ ..]) = (line.strip_prefix("--- "), after)
            && let Some(to) = next.strip_prefix("+++ ")
            // Inside a hunk these could be a removed `-- x` and an added `++ y`.
            && (parser.open.is_none() || !has_hunk_lines || body.first().is_some_and(|l| l.starts_with("@@")))
        {
            let (path, operation) = read_header(from, to);
            parser.start_file(path, operation);
            rest = body;
        } else if let Some(command) = line.strip_prefix("*** ") {
            parser.envelope(command)?;
        } else if line.starts_with("@@") {
            parser.close_hunk();
            parser.open = Some((line, Vec::new()));
        } else if line.starts_with("diff -") {
            parser.close_hunk();
        } else if let Some((_, body)) = &mut parser.open {
            body.push(line);
        } else if line.starts_with("rename from ") || line.starts_with("copy from ") {
            return Err(PatchError::Unsupported("move or copy a file", "rename_file or cp"));
        } else if line.starts_with("old mode ") {
            return Err(PatchError::Unsupported("change a file's mode", "chmod"));
        } else if line.starts_with("Binary files ") || *line == "GIT binary patch" {
            return Err(PatchError::Unsupported("change a binary file", "a shell command"));
        } else if line.starts_with(['+', '-', ' '])
            && !line.starts_with("--- ")
            && !line.starts_with("+++ ")
            || !has_hunk_lines && !IGNORED_HEADERS.iter().any(|header| line.starts_with(header))
        {
            parser.open = Some(("", vec![line]));
        }
    }
    parser.close_hunk();
    parser.files.retain(|file| file.operation != Operation::Update || !file.hunks.is_empty());
    if parser.files.is_empty() { Err(PatchError::Empty) } else { Ok(parser.files) }
}

/// Takes off a time stamp, quotes, and git's `a/` and `b/` where both names have them.
fn read_header(from: &str, to: &str) -> (String, Operation) {
    let name = |text: &'_ str| {
        let name = text.split('\t').next().unwrap_or_default().trim().trim_matches('"');
        (name != "/dev/null").then(|| name.to_owned())
    };
    let bare = |name: &str, prefix| name.strip_prefix(prefix).unwrap_or(name).to_owned();
    match (name(from), name(to)) {
        (Some(from), Some(to)) if from.starts_with("a/") => (bare(&to, "b/"), Operation::Update),
        (Some(_), Some(to)) => (to, Operation::Update),
        (None, to) => (bare(&to.unwrap_or_default(), "b/"), Operation::Create),
        (Some(from), None) => (bare(&from, "a/"), Operation::Delete),
    }
}

impl Parser<'_> {
    fn start_file(&mut self, path: String, operation: Operation) {
        self.close_hunk();
        self.files.push(FilePatch { path: Some(path), operation, hunks: Vec::new() });
    }

    fn envelope(&mut self, command: &str) -> Result<(), PatchError> {
        match command.split_once(':').map(|(verb, path)| (verb, path.trim().to_owned())) {
            Some(("Update File", path)) => self.start_file(path, Operation::Update),
            Some(("Add File", path)) => self.start_file(path, Operation::Create),
            Some(("Delete File", path)) => self.start_file(path, Operation::Delete),
            Some(("Move to", _)) => {
                return Err(PatchError::Unsupported("move a file", "rename_file"));
            }
            _ => self.close_hunk(),
        }
        Ok(())
    }

    fn close_hunk(&mut self) {
        let Some((header, body)) = self.open.take() else { return };
        let hunk = read_hunk(header, &body);
        if hunk.old == hunk.new && hunk.end.is_none() {
            return;
        }
        if self.files.is_empty() {
            self.files.push(FilePatch::default());
        }
        if let Some(file) = self.files.last_mut() {
            file.hunks.push(hunk);
        }
    }
}

fn read_hunk(header: &str, body: &[&str]) -> Hunk {
    let header = header.trim_start_matches('@').trim();
    let digits = header.strip_prefix('-').and_then(|rest| rest.split([',', ' ']).next());
    let line = digits.and_then(|digits| digits.parse().ok());
    let section = header.split_once("@@").map_or(header, |(_, section)| section);
    let mut hunk = Hunk { line, section: section.trim().into(), ..Hunk::default() };
    let (mut old_is_bare, mut new_is_bare, mut previous) = (false, false, ' ');
    // Empty lines at the end only separate the hunk from what follows.
    let length = body.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1);
    for line in &body[..length] {
        if line.starts_with("\\ ") {
            old_is_bare |= previous != '+';
            new_is_bare |= previous != '-';
            continue;
        }
        // A line with no sign is context that lost its space.
        let (sign, text) = match line.chars().next() {
            Some(sign @ ('+' | '-' | ' ')) => (sign, &line[1..]),
            _ => (' ', *line),
        };
        if sign != '+' {
            hunk.old.push(text.into());
        }
        if sign != '-' {
            hunk.new.push(text.into());
        }
        previous = sign;
    }
    if old_is_bare != new_is_bare {
        hunk.end = Some(if new_is_bare { End::Bare } else { End::Newline });
    }
    hunk
}
