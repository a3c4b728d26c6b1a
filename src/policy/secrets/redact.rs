//! Replaces known key values in text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;

pub const REDACTED: &str = "[redacted]";

/// Clones share their keys.
#[derive(Clone, Default)]
pub struct Redactor(Arc<[Finder<'static>]>);

/// Whether a value is unlikely to turn up in output by chance. `ollama`, `password`, `lm-studio`
/// and `12345678` are not.
fn is_distinctive(value: &str) -> bool {
    let wordy = value.chars().all(|c| c.is_ascii_lowercase() || "-_ .".contains(c))
        || value.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let numeric = value.chars().all(|c| c.is_ascii_digit() || c == '.');
    let repeated = value.chars().all(|c| value.starts_with(c));
    !repeated && value.len() >= if wordy || numeric { 16 } else { 8 }
}

impl Redactor {
    pub fn new(keys: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut forms = Vec::new();
        for key in keys {
            // Line by line, as output may number or indent the lines of a key file.
            let lines = key.as_ref().lines().map(str::trim);
            for line in lines.filter(|line| is_distinctive(line) && !line.starts_with("-----")) {
                let json = serde_json::Value::from(line).to_string();
                forms.extend([line.to_owned(), json[1..json.len() - 1].to_owned()]);
            }
        }
        forms.sort();
        forms.dedup();
        Self(forms.iter().map(|form| Finder::new(form).into_owned()).collect())
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.spans(text).as_slice() {
            [] => Cow::Borrowed(text),
            spans => Cow::Owned(replace(text, spans)),
        }
    }

    pub fn stream(&self) -> StreamRedactor {
        StreamRedactor { redactor: self.clone(), held: String::new() }
    }

    /// Where keys lie, in order. Keys that overlap make one span.
    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        for key in self.0.iter() {
            let mut from = 0;
            while let Some(at) = key.find(&text.as_bytes()[from..]) {
                spans.push(from + at..from + at + key.needle().len());
                from += at + 1;
            }
        }
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, span| {
            let overlaps = next.start < span.end;
            if overlaps {
                span.end = span.end.max(next.end);
            }
            overlaps
        });
        spans
    }

    /// The first byte from which the rest of the text could be the start of a key.
    fn open_end(&self, text: &str) -> usize {
        let text = text.as_bytes();
        let start = |key: &[u8]| {
            (text.len().saturating_sub(key.len() - 1)..text.len())
                .find(|&at| text[at] == key[0] && key.starts_with(&text[at..]))
        };
        self.0.iter().filter_map(|key| start(key.needle())).min().unwrap_or(text.len())
    }
}

fn replace(text: &str, spans: &[Range<usize>]) -> String {
    let (mut clean, mut at) = (String::with_capacity(text.len()), 0);
    for span in spans {
        clean.push_str(&text[at..span.start]);
        clean.push_str(REDACTED);
        at = span.end;
    }
    clean + &text[at..]
}

/// Redacts text that arrives in pieces. Only an ending that could begin a key is held back.
pub struct StreamRedactor {
    redactor: Redactor,
    held: String,
}

impl StreamRedactor {
    /// Returns the text that is now safe to show.
    pub fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        let mut spans = self.redactor.spans(&self.held);
        let open = self.redactor.open_end(&self.held);
        let cut = spans.iter().find(|span| span.contains(&open)).map_or(open, |span| span.start);
        spans.retain(|span| span.start < cut);
        let ready = replace(&self.held[..cut], &spans);
        self.held.drain(..cut);
        ready
    }

    /// Returns what was held back.
    pub fn finish(&mut self) -> String {
        self.redactor.redact(&std::mem::take(&mut self.held)).into_owned()
    }
}
