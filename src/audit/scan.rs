//! Cuts a JSON document of any size into values of a bounded size. It reads the punctuation between
//! them; what is inside a value is left to a real parser.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::limits::MAX_RECORD;
use super::{Defect, Stop};

/// Room for a record with every character escaped. Indentation is not counted.
const MAX_ITEM: usize = 8 * MAX_RECORD;

pub struct Scanner(BufReader<DecodeReaderBytes<File, Vec<u8>>>);

impl Scanner {
    pub fn open(path: &Path) -> Result<Self, Stop> {
        let file = File::open(path).map_err(Stop::Read)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        Ok(Self(BufReader::with_capacity(64 << 10, text)))
    }

    /// The next byte that is not white space, which stays unread.
    pub fn peek(&mut self) -> Result<Option<u8>, Stop> {
        loop {
            let buffer = self.0.fill_buf().map_err(Stop::Read)?;
            let spaces = buffer.iter().take_while(|byte| is_space(**byte)).count();
            let next = buffer.get(spaces).copied();
            self.0.consume(spaces);
            if next.is_some() || spaces == 0 {
                return Ok(next);
            }
        }
    }

    /// Reads the next byte, which must be one of `choices`.
    pub fn expect(&mut self, choices: &str) -> Result<char, Stop> {
        let found = char::from(self.peek()?.ok_or(Defect::CutOff)?);
        if !choices.contains(found) {
            return Err(Defect::malformed(format!("expected one of `{choices}`")).into());
        }
        self.0.consume(1);
        Ok(found)
    }

    pub fn expect_end(&mut self) -> Result<(), Stop> {
        match self.peek()? {
            Some(_) => Err(Defect::malformed("something follows its end").into()),
            None => Ok(()),
        }
    }

    pub fn string(&mut self) -> Result<String, Stop> {
        Ok(serde_json::from_slice(&self.value(1024)?).map_err(Defect::from)?)
    }

    /// The text of the next value, with each run of white space between tokens made one space.
    pub fn value(&mut self, limit: usize) -> Result<Vec<u8>, Stop> {
        if !matches!(self.peek()?, Some(b'{' | b'[' | b'"') | None) {
            return Err(Defect::malformed("expected an object, an array or a string").into());
        }
        let (mut text, mut nesting) = (Vec::with_capacity(1024), Nesting::default());
        loop {
            let buffer = self.0.fill_buf().map_err(Stop::Read)?;
            if buffer.is_empty() {
                return Err(Defect::CutOff.into());
            }
            let end = buffer.iter().position(|byte| {
                if nesting.in_string || !is_space(*byte) {
                    text.push(*byte);
                } else if text.last() != Some(&b' ') {
                    text.push(b' ');
                }
                nesting.is_closed_by(*byte)
            });
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.0.consume(used);
            if text.len() > limit {
                return Err(Defect::malformed(format!("a value exceeds {limit} bytes")).into());
            }
            if end.is_some() {
                return Ok(text);
            }
        }
    }

    /// The items of the array that comes next. They end with the array, or after one error.
    pub fn items(&mut self) -> impl Iterator<Item = Result<Vec<u8>, Stop>> {
        let mut next_punctuation = Some("[");
        std::iter::from_fn(move || {
            let item = self.item(next_punctuation.take()?).transpose()?;
            next_punctuation = item.is_ok().then_some(",]");
            Some(item)
        })
    }

    fn item(&mut self, punctuation: &str) -> Result<Option<Vec<u8>>, Stop> {
        match self.expect(punctuation)? {
            ']' => Ok(None),
            '[' if self.peek()? == Some(b']') => self.expect("]").map(|_| None),
            _ => self.value(MAX_ITEM).map(Some),
        }
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Takes in a byte of a value that began with a bracket or a quote.
    fn is_closed_by(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            b'\\' if self.in_string => self.escaped = true,
            _ if self.in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        self.depth == 0 && !self.in_string
    }
}
