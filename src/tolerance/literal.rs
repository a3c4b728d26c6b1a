//! Reads a value as models write it: JSON, with trailing commas, raw newlines, bare keys, Python's
//! literals and Gemma's quotes. It never supplies a missing end.

use serde_json::{Map, Value};

use super::MAX_DEPTH;

const GEMMA_QUOTE: &str = "<|\"|>";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Flaw {
    #[error("it was cut off before its end")]
    CutOff,
    #[error("it is malformed: {0}")]
    Malformed(&'static str),
    #[error("it nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

/// Decides what a backslash in double quotes means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// An unknown escape is refused: beside `\d`, a `\n` may be a newline or part of a Windows path.
    Json,
    Python,
}

/// The text that is still unread.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a str);

/// All of `text` as one value.
pub(super) fn parse(text: &str) -> Result<Value, Flaw> {
    let mut cursor = Cursor(text);
    let value = cursor.value(Dialect::Json)?;
    if cursor.at_end() { Ok(value) } else { Err(Flaw::Malformed("text follows its end")) }
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

impl<'a> Cursor<'a> {
    pub fn at_end(&self) -> bool {
        self.0.trim_start().is_empty()
    }

    pub fn sees(&self, token: &str) -> bool {
        self.0.trim_start().starts_with(token)
    }

    /// Steps over white space and `token`, if that comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, token: &str, otherwise: &'static str) -> Result<(), Flaw> {
        if self.eat(token) {
            Ok(())
        } else if token.starts_with(self.0.trim_start()) {
            Err(Flaw::CutOff)
        } else {
            Err(Flaw::Malformed(otherwise))
        }
    }

    /// The text up to `token`, which is stepped over too.
    pub fn until(&mut self, token: &str) -> Result<&'a str, Flaw> {
        let (before, after) = self.0.split_once(token).ok_or(Flaw::CutOff)?;
        self.0 = after;
        Ok(before)
    }

    /// The next name, which may be empty.
    pub fn name(&mut self) -> &'a str {
        self.take_while(is_name_char)
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let text = self.0.trim_start();
        let (taken, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        self.0 = rest;
        taken
    }

    pub fn value(&mut self, dialect: Dialect) -> Result<Value, Flaw> {
        self.nested(dialect, 0)
    }

    /// Reads items with commas between them, up to and including `close`.
    pub fn list(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                return self
                    .expect(close, "a comma or bracket is missing, or a quote is unescaped");
            }
        }
        Ok(())
    }

    fn nested(&mut self, dialect: Dialect, depth: usize) -> Result<Value, Flaw> {
        if depth >= MAX_DEPTH && (self.sees("{") || self.sees("[")) {
            return Err(Flaw::TooDeep);
        }
        if self.eat("{") {
            let mut fields = Map::new();
            self.list("}", |cursor| {
                let key = cursor.key(dialect)?;
                cursor.expect(":", "a colon is missing after a key")?;
                fields.insert(key, cursor.nested(dialect, depth + 1)?);
                Ok(())
            })?;
            return Ok(fields.into());
        }
        if self.eat("[") {
            let mut items = Vec::new();
            self.list("]", |cursor| {
                cursor.nested(dialect, depth + 1).map(|item| items.push(item))
            })?;
            return Ok(items.into());
        }
        if let Some(text) = self.string(dialect)? {
            return Ok(text.into());
        }
        match self.take_while(|c| is_name_char(c) || c == '+') {
            "true" | "True" => Ok(true.into()),
            "false" | "False" => Ok(false.into()),
            "null" | "None" => Ok(Value::Null),
            word => word.parse().map(Value::Number).map_err(|_| self.stuck("a value lacks quotes")),
        }
    }

    fn stuck(&self, why: &'static str) -> Flaw {
        if GEMMA_QUOTE.starts_with(self.0.trim_start()) {
            Flaw::CutOff
        } else {
            Flaw::Malformed(why)
        }
    }

    fn key(&mut self, dialect: Dialect) -> Result<String, Flaw> {
        match self.string(dialect)? {
            Some(key) => Ok(key),
            None => match self.name() {
                "" => Err(self.stuck("a key is missing")),
                key => Ok(key.into()),
            },
        }
    }

    fn string(&mut self, dialect: Dialect) -> Result<Option<String>, Flaw> {
        if self.eat(GEMMA_QUOTE) {
            return self.until(GEMMA_QUOTE).map(|text| Some(text.into()));
        }
        let quotes = ["\"\"\"", "'''", "\"", "'"];
        let Some(quote) = quotes.into_iter().find(|quote| self.eat(quote)) else { return Ok(None) };
        let dialect = if quote == "\"" { dialect } else { Dialect::Python };
        let mut text = String::new();
        loop {
            let special = self.0.find(['\\', '"', '\'']).ok_or(Flaw::CutOff)?;
            text.push_str(&self.0[..special]);
            self.0 = &self.0[special..];
            if self.eat(quote) {
                return Ok(Some(text));
            }
            match self.next_char()? {
                '\\' => self.escape(dialect, &mut text)?,
                other_quote => text.push(other_quote),
            }
        }
    }

    fn next_char(&mut self) -> Result<char, Flaw> {
        let mut chars = self.0.chars();
        let next = chars.next().ok_or(Flaw::CutOff)?;
        self.0 = chars.as_str();
        Ok(next)
    }

    fn escape(&mut self, dialect: Dialect, text: &mut String) -> Result<(), Flaw> {
        let meant = match (self.next_char()?, dialect) {
            ('n', _) => '\n',
            ('t', _) => '\t',
            ('r', _) => '\r',
            ('b', _) => '\u{8}',
            ('f', _) => '\u{c}',
            ('u', _) => self.code_point(4)?,
            ('x', Dialect::Python) => self.code_point(2)?,
            ('U', Dialect::Python) => self.code_point(8)?,
            (c @ ('"' | '\\'), _) | (c @ '/', Dialect::Json) | (c @ '\'', Dialect::Python) => c,
            (c, Dialect::Python) if !matches!(c, '0'..='7' | 'a' | 'v' | 'N' | '\n') => {
                text.push('\\');
                c
            }
            _ => return Err(Flaw::Malformed("a backslash in a string must be doubled")),
        };
        text.push(meant);
        Ok(())
    }

    fn code_point(&mut self, digits: usize) -> Result<char, Flaw> {
        const BAD: Flaw = Flaw::Malformed("an escape names no character");
        let hex = |cursor: &mut Self, digits| {
            (0..digits)
                .try_fold(0, |sum, _| Ok(sum << 4 | cursor.next_char()?.to_digit(16).ok_or(BAD)?))
        };
        let first: u32 = hex(self, digits)?;
        if !(0xd800..0xdc00).contains(&first) {
            return char::from_u32(first).ok_or(BAD);
        }
        if (self.next_char()?, self.next_char()?) != ('\\', 'u') {
            return Err(BAD);
        }
        let pair = [first as u16, hex(self, 4)? as u16];
        char::decode_utf16(pair).next().and_then(Result::ok).ok_or(BAD)
    }
}
