//! One file's change in the form that `git apply` takes, exact to the byte.

use std::time::{Duration, Instant};

use ring::digest;
use similar::{Algorithm, DiffTag};

use super::path::RelPath;
use super::state::State;

/// After this long a file's hunks are still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(500);
const CONTEXT_LINES: usize = 3;
const LINK_MODE: u32 = 0o120_000;
const BASE_85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BYTES_PER_LINE: usize = 52;

/// A file or link as git knows it. Git knows no folders, and of the permissions only one bit.
#[derive(PartialEq)]
pub struct Blob {
    mode: u32,
    bytes: Vec<u8>,
}

impl Blob {
    pub fn new(state: State, bytes: Vec<u8>) -> Option<Self> {
        let mode = match state {
            State::File(file) if file.mode & 0o100 == 0 => 0o100_644,
            State::File(_) => 0o100_755,
            State::Link { .. } => LINK_MODE,
            _ => return None,
        };
        Some(Self { mode, bytes })
    }
}

pub struct Patch {
    pub bytes: Vec<u8>,
    /// How the repository names its objects.
    hash: &'static digest::Algorithm,
}

impl Patch {
    pub fn new(hash_size: usize) -> Self {
        let hash =
            if hash_size == 32 { &digest::SHA256 } else { &digest::SHA1_FOR_LEGACY_USE_ONLY };
        Self { bytes: Vec::new(), hash }
    }

    pub fn add(&mut self, path: &RelPath, before: Option<Blob>, after: Option<Blob>) {
        let modes = match (&before, &after) {
            (Some(old), Some(new)) if (old.mode == LINK_MODE) != (new.mode == LINK_MODE) => {
                self.add(path, before, None);
                return self.add(path, None, after);
            }
            _ if before == after => return,
            (Some(old), Some(new)) if old.mode != new.mode => {
                format!("old mode {:o}\nnew mode {:o}\n", old.mode, new.mode)
            }
            (None, Some(new)) => format!("new file mode {:o}\n", new.mode),
            (Some(old), None) => format!("deleted file mode {:o}\n", old.mode),
            _ => String::new(),
        };
        let (old_name, new_name) = (quoted("a/", path), quoted("b/", path));
        self.bytes.extend(format!("diff --git {old_name} {new_name}\n{modes}").bytes());
        let [old, new] = [&before, &after].map(|it| it.as_ref().map_or(&[][..], |it| &it.bytes));
        if old == new {
            return;
        }
        let mut hunks = Vec::new();
        if !old.contains(&0) && !new.contains(&0) {
            write_hunks(&mut hunks, old, new);
        }
        if hunks.is_empty() || has_controls(&hunks) {
            let [from, to] = [&before, &after].map(|blob| self.id(blob.as_ref()));
            self.bytes.extend(format!("index {from}..{to}\nGIT binary patch\n").bytes());
            return [new, old].into_iter().for_each(|bytes| write_literal(&mut self.bytes, bytes));
        }
        let old_name = if before.is_some() { &old_name } else { "/dev/null" };
        let new_name = if after.is_some() { &new_name } else { "/dev/null" };
        self.bytes.extend(format!("--- {old_name}\n+++ {new_name}\n").bytes().chain(hunks));
    }

    fn id(&self, blob: Option<&Blob>) -> String {
        let Some(Blob { bytes, .. }) = blob else { return "00".repeat(self.hash.output_len()) };
        let mut context = digest::Context::new(self.hash);
        context.update(format!("blob {}\0", bytes.len()).as_bytes());
        context.update(bytes);
        hex::encode(context.finish())
    }
}

/// A patch may end up in a terminal, so what could steer one is encoded like a binary file.
fn has_controls(hunks: &[u8]) -> bool {
    hunks.utf8_chunks().any(|chunk| {
        let mut lines = chunk.valid().split("\r\n");
        lines.any(|line| line.chars().any(|c| c.is_control() && !matches!(c, '\t' | '\n' | '\x0c')))
    })
}

fn write_literal(patch: &mut Vec<u8>, bytes: &[u8]) {
    patch.extend(format!("literal {}\n", bytes.len()).bytes());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(BYTES_PER_LINE) {
        // The line's length, from A for one byte to z for 52.
        patch.push(BASE_85[9 + line.len()]);
        for group in line.chunks(4) {
            let byte = |index: usize| group.get(index).copied().unwrap_or(0);
            let number = u32::from_be_bytes(std::array::from_fn(byte));
            patch
                .extend([4, 3, 2, 1, 0].map(|it| BASE_85[(number / 85_u32.pow(it) % 85) as usize]));
        }
        patch.push(b'\n');
    }
    patch.push(b'\n');
}

/// As git quotes a name that is not plain.
fn quoted(side: &str, path: &RelPath) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let escaped = path.bytes().iter().map(|byte| match is_plain(byte) || *byte == b' ' {
        true => char::from(*byte).to_string(),
        false => format!("\\{byte:03o}"),
    });
    let name: String = escaped.collect();
    if path.bytes().iter().all(is_plain) {
        format!("{side}{name}")
    } else {
        format!("\"{side}{name}\"")
    }
}

/// A line ends at a newline and nowhere else, and may hold any byte.
fn write_hunks(patch: &mut Vec<u8>, old: &[u8], new: &[u8]) {
    let [old, new] =
        [old, new].map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let deadline = Some(Instant::now() + PATIENCE);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    // Only the lengths of the operations are relied on, so each line is placed by counting.
    let mut lines: Vec<(u8, usize, usize)> = Vec::new();
    let (mut from, mut to) = (0, 0);
    for (tag, removed, added) in operations.iter().map(|operation| operation.as_tag_tuple()) {
        if tag == DiffTag::Equal {
            lines.extend((0..removed.len()).map(|n| (b' ', from + n, to + n)));
        } else {
            lines.extend((0..removed.len()).map(|n| (b'-', from + n, to)));
            lines.extend((0..added.len()).map(|n| (b'+', from + removed.len(), to + n)));
        }
        (from, to) = (from + removed.len(), to + added.len());
    }
    let changed: Vec<usize> = (0..lines.len()).filter(|&index| lines[index].0 != b' ').collect();
    for run in changed.chunk_by(|one, next| next - one <= 2 * CONTEXT_LINES + 1) {
        let end = (run[run.len() - 1] + CONTEXT_LINES + 1).min(lines.len());
        let hunk = &lines[run[0].saturating_sub(CONTEXT_LINES)..end];
        let range = |start: usize, other_side: u8| {
            let length = hunk.iter().filter(|(sign, ..)| *sign != other_side).count();
            format!("{},{length}", start + usize::from(length > 0))
        };
        let (_, from, to) = hunk[0];
        patch.extend(format!("@@ -{} +{} @@\n", range(from, b'+'), range(to, b'-')).bytes());
        for &(sign, from, to) in hunk {
            let line = if sign == b'+' { new[to] } else { old[from] };
            patch.push(sign);
            patch.extend(line);
            if !line.ends_with(b"\n") {
                patch.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
}
