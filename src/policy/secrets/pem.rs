//! Finds the lines of a private key, as a file has them or as `grep`, a diff, JSON or source code
//! shows them. The armour around them stays, so that a reader knows what is there.

use std::ops::Range;

/// The largest keys in use are a fifth of this.
const REACH: usize = 32 << 10;
/// A line of a key's body has at least 64 characters, but for the last.
const SURE_LENGTH: usize = 40;
const FIELDS: [&str; 4] = ["Proc-Type:", "DEK-Info:", "Version:", "Comment:"];
/// `-----BEGIN RSA PRIVATE KEY` and its like in base64, as Kubernetes keeps them.
const ENCODED_ARMOUR: [&str; 4] = [
    "LS0tLS1CRUdJTiBSU0EgUFJJ",
    "LS0tLS1CRUdJTiBQUklWQVRF",
    "LS0tLS1CRUdJTiBFQyBQUklW",
    "LS0tLS1CRUdJTiBPUEVOU1NI",
];

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// Whether base64 begins as a private key does, and no certificate or public key: OpenSSH, Ed25519,
/// the curves P-256 and P-384, and RSA after its length.
pub fn starts_key(word: &str) -> bool {
    let rsa = word.strip_prefix("MII").and_then(|rest| rest.get(3..));
    ["b3BlbnNzaC1rZXktdjE", "MC4CAQAwBQYDK2Vw", "MHcCAQEE", "MIGHAgEAMB", "MIGkAgEBBD"]
        .iter()
        .any(|start| word.starts_with(start))
        || rsa.is_some_and(|rest| rest.starts_with("IBAAK") || rest.starts_with("IBADAN"))
        || ENCODED_ARMOUR.iter().any(|start| word.starts_with(start))
}

/// The body that follows or precedes the words `PRIVATE KEY` at `words`, if they are armour.
pub fn body(text: &str, words: Range<usize>) -> Vec<Range<usize>> {
    let after = &text[words.end..];
    let Some(after) = after.strip_prefix(" BLOCK").unwrap_or(after).strip_prefix("-----") else {
        return Vec::new();
    };
    let before =
        text[..words.start].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == ' ');
    let label = &text[before.len()..words.start];
    let place = |part: &str| {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        start..start + part.len()
    };
    if label.starts_with("BEGIN") {
        let near = &after[..after.floor_char_boundary(REACH)];
        let inside = near.find("-----").map_or(near, |end| &near[..end]);
        forwards(inside).into_iter().map(place).collect()
    } else if label.starts_with("END") {
        let near = &before[before.ceil_char_boundary(before.len().saturating_sub(REACH))..];
        backwards(near).into_iter().map(place).collect()
    } else {
        Vec::new()
    }
}

fn lines(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split('\n').flat_map(|line| line.split("\\n").collect::<Vec<_>>())
}

/// A line less what quotes it, and less a file's name, a number or a sign before it.
fn content(line: &str) -> &str {
    let line = line.trim_end_matches("\\r").trim_end_matches(|c: char| " \t\r\"'`,;\\".contains(c));
    let line = line.strip_suffix("\" +").or(line.strip_suffix("' +")).unwrap_or(line);
    let is_inside = |c: char| c.is_ascii() && (is_base64(c as u8) || c == '_' || c == '-');
    let before = line.trim_end_matches(is_inside);
    line[before.len()..].trim_start_matches('-')
}

fn forwards(inside: &str) -> Vec<&str> {
    let mut body: Vec<&str> = Vec::new();
    for line in lines(inside).filter(|line| !FIELDS.iter().any(|field| line.contains(field))) {
        let last = content(line);
        let runs = line.split(|c: char| !c.is_ascii() || !is_base64(c as u8));
        let long: Vec<_> = runs.filter(|run| run.len() >= SURE_LENGTH).collect();
        let follows_a_full_line = body.last().is_some_and(|it| it.len() >= SURE_LENGTH);
        let is_made = last.len() >= 12
            && (last.starts_with("MI") || last.contains(|c: char| c.is_ascii_digit()));
        if long.len() > 1 || (long.len() == 1 && last.len() < SURE_LENGTH) {
            body.extend(long);
            body.extend(Some(last).filter(|it| (4..SURE_LENGTH).contains(&it.len())));
        } else if !long.is_empty() || is_made || (follows_a_full_line && last.len() >= 4) {
            body.push(last);
        } else if !last.is_empty() {
            break;
        }
    }
    body
}

/// For the end of a key whose beginning was cut off.
fn backwards(before: &str) -> Vec<&str> {
    let mut earlier = lines(before).rev().skip(1).map(content);
    let last = earlier.next().filter(|it| it.len() >= 4 && it.bytes().all(is_base64));
    let full = earlier.take_while(|it| it.len() >= SURE_LENGTH && it.bytes().all(is_base64));
    let mut body: Vec<_> = full.collect();
    let is_sure = |last: &&str| !body.is_empty() || last.len() >= SURE_LENGTH;
    match last.filter(is_sure) {
        Some(last) => body.push(last),
        None => body.clear(),
    }
    body
}
