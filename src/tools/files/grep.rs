//! `grep`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use serde::Deserialize;

use super::Parameter::*;
use super::context::{self, Match};
use super::page::{Cancellable, cut, fitting, room};
use super::redaction::is_key_character;
use super::selection::{Globs, Least, hidden_note, one_line, unread_note};
use super::target::{Target, target_or_root};
use super::{FileAction, encoding, unless_cancelled};
use crate::protocol::Effect;
use crate::text::count;
use crate::tools::{CallContext, Data, Failure, Output, Tool, ToolError};
use crate::workspace::{Kind, Scope, Step, Workspace};

const DEFAULT_RESULTS: usize = 50;
const BYTES_SHOWN: usize = 240;
/// A file is searched up to a line that is longer.
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_RULES_BYTES: u64 = 64 << 10;
const MAX_DECODED_BYTES: u64 = 4 << 20;
const MAX_REGEX_BYTES: usize = 10 << 20;

pub fn grep() -> Arc<dyn Tool> {
    super::tool::<Grep>(
        "grep",
        "Search file contents for a regex, ignoring case. include is a glob such as *.py. context \
         adds lines and the function.",
        &[Text("pattern"), OptionalText("path"), OptionalText("include"), Number("context")],
    )
}

#[derive(Deserialize)]
pub struct Grep {
    pattern: String,
    #[serde(default, deserialize_with = "target_or_root")]
    path: Target,
    include: Option<String>,
    context: Option<usize>,
    max_results: Option<usize>,
    case_sensitive: Option<bool>,
}

impl FileAction for Grep {
    fn summary(&self) -> String {
        match self.path.written.as_str() {
            "" => self.pattern.clone(),
            path => format!("{} in {path}", self.pattern),
        }
    }

    fn effects(&self, workspace: &Workspace) -> Result<Vec<Effect>, ToolError> {
        Ok(vec![self.path.readable(workspace)?.read()])
    }

    /// Models often search for code such as `run(` without escaping it.
    fn run(&self, call: &CallContext) -> Result<Output, ToolError> {
        match self.search(self.pattern.clone(), call) {
            Err(error) if error.failure == Failure::BadArguments => {
                let found = self.search(regex::escape(&self.pattern), call).map_err(|_| error)?;
                let text = format!("[Not a valid regex, so taken as plain text.]\n{}", found.text);
                Ok(Output { text, ..found })
            }
            found => found,
        }
    }
}

impl Grep {
    fn search(&self, regex: String, call: &CallContext) -> Result<Output, ToolError> {
        let workspace = &call.workspace;
        let start = self.path.readable(workspace)?.existing(workspace)?;
        let include = self.include.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let include = include.map(|text| match text.contains('{') {
            true => Globs::new([text]),
            false => Globs::new(text.split(',').map(str::trim)),
        });
        let include = include.transpose()?;
        let search = Search::new(self, regex, call)?;
        let mut note = String::new();
        if start.kind == Some(Kind::Folder) {
            let included = |path: &Path| {
                let below = path.strip_prefix(&start.path).unwrap_or(path);
                include.as_ref().is_none_or(|globs| globs.matches(below) || globs.matches(path))
            };
            let walked = workspace.walk(&start.path, Scope::Searchable, &|entry| {
                if entry.kind == Kind::File && included(entry.path) {
                    match entry.open() {
                        Ok(file) => search.file(entry.path, file),
                        Err(_) => _ = search.unread.fetch_add(1, Relaxed),
                    }
                }
                if call.cancel.is_cancelled() { Step::Quit } else { Step::Continue }
            })?;
            search.unread.fetch_add(walked.unread, Relaxed);
            note = hidden_note(&walked.hidden, included);
            let rules =
                workspace.read(Path::new(".gitignore"), MAX_RULES_BYTES).unwrap_or_default();
            if !rules.contains(&b'\n') && rules.trim_ascii().contains(&b'\r') {
                note += "\n[.gitignore ends its lines with a bare CR, so it ignores nothing, here or in git.]";
            }
        } else {
            search.file(&start.path, workspace.open_file(&start.path)?);
        }
        unless_cancelled(call)?;
        let report = search.report(self.context);
        Ok(Output { text: report.text + &note, ..report })
    }
}

struct Search<'a> {
    call: &'a CallContext,
    matcher: RegexMatcher,
    is_ascii: bool,
    regex: regex::bytes::RegexBuilder,
    /// Built from `regex` only if a line needs a second look.
    locator: OnceLock<Option<regex::bytes::Regex>>,
    /// Idle searchers, kept for their buffers.
    searchers: Mutex<Vec<Searcher>>,
    found: Least<Match>,
    matches: AtomicUsize,
    searched: AtomicUsize,
    unread: AtomicUsize,
    /// The first of the files whose search broke off.
    broken_off: Least<PathBuf>,
}

impl<'a> Search<'a> {
    fn new(grep: &Grep, pattern: String, call: &'a CallContext) -> Result<Self, ToolError> {
        let any_case = grep.case_sensitive != Some(true);
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(any_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .size_limit(MAX_REGEX_BYTES)
            .build(&pattern)
            .map_err(|error| {
                let cause = error.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_end_matches('.');
                Failure::BadArguments
                    .with(format!("The pattern is wrong: {cause}. Search for a part of one line."))
            })?;
        let mut regex = regex::bytes::RegexBuilder::new(&pattern);
        regex.case_insensitive(any_case);
        Ok(Self {
            call,
            matcher,
            is_ascii: pattern.is_ascii(),
            regex,
            locator: OnceLock::new(),
            searchers: Mutex::default(),
            found: Least::new(grep.max_results, DEFAULT_RESULTS),
            matches: 0.into(),
            searched: 0.into(),
            unread: 0.into(),
            broken_off: Least::new(None, 1),
        })
    }

    fn file(&self, path: &Path, mut file: impl Read) {
        // Only a pattern beyond ASCII depends on a file's code page.
        let mut start = Vec::new();
        if !self.is_ascii
            && file.by_ref().take(MAX_DECODED_BYTES).read_to_end(&mut start).is_ok()
            && (start.len() as u64) < MAX_DECODED_BYTES
            && self.locate(&start).is_none()
            && let Some((text, _)) = encoding::decode(&start)
        {
            start = text.into_bytes();
        }
        let file = start.chain(file);
        let idle = || self.searchers.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let mut searcher = reused.unwrap_or_else(|| {
            SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(MAX_LINE_BYTES))
                .build()
        });
        let (mut matches, mut wanted) = (0, true);
        let sink = sinks::Bytes(|number, line: &[u8]| {
            // With no other line ending in the file, a carriage return is one.
            if number == 1 && !line.ends_with(b"\n") && line.contains(&b'\r') {
                let lines = (1..).zip(line.split(|&byte| byte == b'\r'));
                for (number, line) in lines.filter(|(_, line)| self.locate(line).is_some()) {
                    matches += 1;
                    wanted = wanted && self.found.offer((path.into(), number, self.excerpt(line)));
                }
                return Ok(true);
            }
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            // The searcher takes the CR of a CRLF for part of the line, which can fool `^$`.
            let line = match line.strip_suffix(b"\r") {
                Some(line) if self.locate(line).is_none() => return Ok(true),
                stripped => stripped.unwrap_or(line),
            };
            matches += 1;
            wanted = wanted && self.found.offer((path.into(), number, self.excerpt(line)));
            Ok(true)
        });
        if searcher
            .search_reader(&self.matcher, Cancellable(file, &self.call.cancel), sink)
            .is_err()
        {
            self.unread.fetch_add(1, Relaxed);
            self.broken_off.offer(path.into());
        }
        idle().push(searcher);
        self.matches.fetch_add(matches, Relaxed);
        self.searched.fetch_add(1, Relaxed);
    }

    fn locate(&self, line: &[u8]) -> Option<usize> {
        let Some(regex) = self.locator.get_or_init(|| self.regex.build().ok()) else {
            return Some(0);
        };
        regex.find(line).map(|found| found.start())
    }

    /// The line, or of a long one the part around the match.
    fn excerpt(&self, line: &[u8]) -> String {
        let decode = |bytes: &[u8]| match encoding::decode(bytes) {
            Some((text, _)) => text,
            None => String::from_utf8_lossy(bytes).into_owned(),
        };
        if line.len() <= BYTES_SHOWN {
            return decode(line);
        }
        // Before it is cut, as a secret is known by its whole form.
        let masked = self.call.workspace.mask().apply(String::from_utf8_lossy(line).into_owned());
        let line = masked.text.as_bytes();
        let at = self.locate(line).unwrap_or(0);
        // It starts between words, since half a key would escape redaction.
        let lead = at.saturating_sub(BYTES_SHOWN / 3);
        let is_gap = |&byte: &u8| byte.is_ascii() && !is_key_character(byte.into());
        let nearby = lead.saturating_sub(BYTES_SHOWN);
        let start = match line[nearby..lead].iter().rposition(is_gap) {
            Some(gap) => nearby + gap + 1,
            None if nearby == 0 => 0,
            None => lead,
        };
        let length = lead - start + BYTES_SHOWN;
        let text = String::from_utf8_lossy(&line[start..line.len().min(start + length + 8)]);
        let shown = cut(&text, length);
        let dots = |cut: bool| if cut { "…" } else { "" };
        format!("{}{shown}{}", dots(start > 0), dots(shown.len() < text.len()))
    }

    fn report(mut self, context: Option<usize>) -> Output {
        let found = std::mem::replace(&mut self.found, Least::new(None, 1));
        let (found, room) = (Vec::from_iter(found.into_sorted()), room(self.call.budget));
        let fit = |context| {
            let excerpt = |line: &[u8]| self.excerpt(line);
            fitting(context::shown(&self.call.workspace, &found, context, &excerpt), room)
        };
        let in_context = context.map(|it| fit(Some(it)));
        let (text, shown) = in_context.filter(|it| it.1 > 0).unwrap_or_else(|| fit(None));
        let text = match (self.matches.into_inner(), self.searched.into_inner()) {
            (_, 0) => "No file was searched. Check path, and give include as in *.py.".into(),
            (0, files) => format!("No matches in {}.", count(files, "file")),
            (total, _) if total == shown => text.trim_end_matches('\n').into(),
            (total, _) => format!(
                "{text}[{shown} of {total} matches shown. Narrow the pattern, path or include.]"
            ),
        };
        let mut text = text + &unread_note(self.unread.into_inner());
        if let Some(path) = self.broken_off.into_sorted().next() {
            let name = one_line(&path);
            text += &format!("\n[{name} has a line over 16 MiB, or a read failed. Use a command.]");
        }
        let data = Data::Paths(found.into_iter().map(|(path, ..)| path).collect());
        Output { text, data, ..Output::default() }
    }
}
