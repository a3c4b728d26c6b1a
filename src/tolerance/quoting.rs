//! Follows Markdown one character at a time, to tell what a model says from what it only shows.

/// Words that introduce an example. They are compared in lower case.
const LEAD_INS: [&str; 7] =
    ["example:", "for example", "for example,", "e.g.", "e.g.,", "for instance:", "such as"];

#[derive(Default)]
pub(super) struct Quoting {
    fence: Option<Run>,
    /// Backticks or tildes whose number is not known yet.
    run: Option<Run>,
    line: Line,
}

#[derive(Clone, Copy)]
struct Run {
    mark: char,
    length: usize,
    starts_line: bool,
}

#[derive(Default)]
struct Line {
    started: bool,
    indent: usize,
    block_quote: bool,
    opened_fence: bool,
    /// The number of backticks that opened inline code.
    code: Option<usize>,
    in_quotes: bool,
    after_opening_apostrophe: bool,
    previous: Option<char>,
}

impl Quoting {
    pub fn feed(&mut self, c: char) {
        self.look_at(c);
        let line = &mut self.line;
        match c {
            '\n' => return *line = Line::default(),
            ' ' if !line.started => line.indent += 1,
            '\t' if !line.started => line.indent += 4,
            '>' if !line.started => line.block_quote = true,
            '`' | '~' => {
                let new = Run { mark: c, length: 0, starts_line: !line.started };
                self.run.get_or_insert(new).length += 1;
            }
            '"' if line.code.is_none() => line.in_quotes = !line.in_quotes,
            '“' | '「' | '«' => line.in_quotes = true,
            '”' | '」' | '»' => line.in_quotes = false,
            _ => {}
        }
        line.after_opening_apostrophe =
            matches!(c, '\'' | '‘') && line.previous.is_none_or(char::is_whitespace);
        line.started |= !c.is_whitespace();
        line.previous = Some(c);
    }

    /// Ends a run of marks if `next` does not extend it. The questions below are about `next`.
    pub fn look_at(&mut self, next: char) {
        let Some(run) = self.run.take_if(|run| run.mark != next) else { return };
        match self.fence {
            Some(fence) => {
                let placed = self.line.opened_fence || (run.starts_line && !next.is_alphanumeric());
                if placed && run.mark == fence.mark && run.length >= fence.length {
                    self.fence = None;
                }
            }
            None if run.mark == '~' && (run.length < 3 || !run.starts_line) => {}
            None if self.line.code.is_some() => drop(self.line.code.take_if(|n| *n == run.length)),
            None if run.length >= 3 => (self.fence, self.line.opened_fence) = (Some(run), true),
            None => self.line.code = Some(run.length),
        }
    }

    pub fn in_code(&self) -> bool {
        self.fence.is_some() || self.line.code.is_some()
    }

    pub fn in_quotation(&self) -> bool {
        self.line.in_quotes || self.line.after_opening_apostrophe || self.line.block_quote
    }

    pub fn is_indented(&self) -> bool {
        self.line.indent >= 4
    }

    pub fn at_line_start(&self) -> bool {
        !self.line.started
    }

    pub fn after_punctuation(&self) -> bool {
        self.line.previous.is_some_and(|c| c.is_ascii_punctuation())
    }

    pub fn after_space(&self) -> bool {
        self.line.previous == Some(' ')
    }
}

pub(super) fn introduces_example(prose: &str) -> bool {
    let prose = prose.as_bytes();
    LEAD_INS.iter().any(|words| {
        prose[prose.len().saturating_sub(words.len())..].eq_ignore_ascii_case(words.as_bytes())
    })
}
