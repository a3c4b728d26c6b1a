//! One word of a command, with its quotes removed.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word {
    /// Expansions are left as written, except that a leading `~` or `$HOME` is `~`.
    pub text: String,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// The program gets exactly this text.
    #[default]
    Literal,
    /// The shell matches it against file names.
    Pattern,
    /// Only running the command tells.
    Unknown,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Self {
        Self { text: text.into(), shape: Shape::Literal }
    }

    pub fn unknown(text: impl Into<String>) -> Self {
        Self { text: text.into(), shape: Shape::Unknown }
    }

    pub fn known(&self) -> Option<&str> {
        (self.shape == Shape::Literal).then_some(&self.text)
    }

    /// The word from a byte on, as for the value in `--name=value`.
    pub fn from(&self, start: usize) -> Self {
        Self { text: self.text.get(start..).unwrap_or_default().to_owned(), shape: self.shape }
    }
}

/// Joins the quoted and unquoted parts of a word.
#[derive(Default)]
pub struct WordBuilder {
    word: Word,
    open_brace: bool,
    open_bracket: bool,
}

impl WordBuilder {
    pub fn unquoted(&mut self, source: &str) {
        let mut chars = source.chars().peekable();
        while let Some(c) = chars.next() {
            let shape = match c {
                '\\' => {
                    if let Some(escaped) = chars.next().filter(|&next| next != '\n') {
                        self.quoted(escaped.encode_utf8(&mut [0; 4]));
                    }
                    continue;
                }
                '~' if self.word.text.is_empty() && chars.peek().is_some_and(|&c| c != '/') => {
                    Shape::Unknown
                }
                '*' | '?' => Shape::Pattern,
                ']' if self.open_bracket => Shape::Pattern,
                ',' if self.open_brace => Shape::Unknown,
                '.' if self.open_brace && self.word.text.ends_with('.') => Shape::Unknown,
                _ => Shape::Literal,
            };
            self.open_bracket |= c == '[';
            self.open_brace |= c == '{';
            self.word.shape = self.word.shape.max(shape);
            self.word.text.push(c);
        }
    }

    pub fn quoted(&mut self, text: &str) {
        if self.word.text.is_empty() && (text == "~" || text.starts_with("~/")) {
            self.word.text.push_str("./");
        }
        self.word.text.push_str(text);
    }

    /// Text between double quotes, without expansions.
    pub fn double_quoted(&mut self, source: &str) {
        let (mut text, mut chars) = (String::new(), source.chars().peekable());
        while let Some(c) = chars.next() {
            match chars.next_if(|next| c == '\\' && "$`\"\\\n".contains(*next)) {
                Some('\n') => {}
                escaped => text.push(escaped.unwrap_or(c)),
            }
        }
        self.quoted(&text);
    }

    /// The inside of `$'...'`. Returns false if the shell would end the string earlier.
    pub fn ansi_quoted(&mut self, source: &str) -> bool {
        let mut chars = source.chars();
        while let Some(c) = chars.next() {
            let c = match c {
                '\'' => return false,
                '\\' => match chars.next() {
                    None => return false,
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('t') => '\t',
                    Some(same @ ('\\' | '\'' | '"')) => same,
                    Some(other) => {
                        self.expansion("\\");
                        other
                    }
                },
                _ => c,
            };
            self.quoted(c.encode_utf8(&mut [0; 4]));
        }
        true
    }

    pub fn expansion(&mut self, source: &str) {
        let home = self.word.text.is_empty() && matches!(source.trim(), "$HOME" | "${HOME}");
        self.word.text.push_str(if home { "~" } else { source });
        self.word.shape = Shape::Unknown;
    }

    pub fn finish(self) -> Word {
        self.word
    }
}
