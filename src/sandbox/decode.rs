//! Turns any bytes that a command prints into text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// The encoding of those lines that are not UTF-8, judged over all of them.
pub fn legacy_encoding(parts: &[&[u8]]) -> &'static Encoding {
    let mut legacy =
        parts.iter().flat_map(|part| lines(part)).filter(|it| is_legacy(it)).peekable();
    if legacy.peek().is_none() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for line in legacy {
        detector.feed(line, false);
    }
    detector.guess(None, Utf8Detection::Deny)
}

/// Line by line, as one command may run programs that differ in encoding.
pub fn decode(bytes: &[u8], legacy: &'static Encoding) -> String {
    let mut text = String::with_capacity(bytes.len());
    for line in lines(bytes) {
        match str::from_utf8(line) {
            Ok(line) => text.push_str(line),
            Err(_) if is_legacy(line) => text.push_str(&legacy.decode_without_bom_handling(line).0),
            Err(_) => text.push_str(&String::from_utf8_lossy(line)),
        }
    }
    text
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

/// Whether a line is text in another encoding, and neither binary data nor UTF-8 with a flaw.
fn is_legacy(line: &[u8]) -> bool {
    let (mut sound, mut flawed) = (0, 0);
    for chunk in line.utf8_chunks() {
        sound += chunk.valid().bytes().filter(|byte| !byte.is_ascii()).count();
        flawed += chunk.invalid().len();
    }
    flawed * 4 > sound && !line.contains(&0)
}

/// The length of `bytes` without a UTF-8 character at its end that is not complete yet.
pub fn whole_characters(bytes: &[u8]) -> usize {
    let unfinished = |&start: &usize| {
        str::from_utf8(&bytes[start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(unfinished).unwrap_or(bytes.len())
}
