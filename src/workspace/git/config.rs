//! Reads one git config file. Includes are not followed.

use std::path::{Path, PathBuf};

use super::{GitError, path_from, read, split};

const CONFIG_LIMIT: u64 = 8 << 20;

#[derive(Default)]
pub struct Setting {
    /// `section.key`, in lower case and without the subsection. It is empty for a line that git
    /// may read differently than we do.
    pub key: String,
    in_subsection: bool,
    value: Vec<u8>,
}

impl Setting {
    pub fn path(&self) -> PathBuf {
        path_from(self.value.clone())
    }
}

/// In the file's order. A file that does not exist has none.
pub fn settings(file: &Path) -> Result<Vec<Setting>, GitError> {
    let text = read(file, CONFIG_LIMIT)?.unwrap_or_default();
    let name = |bytes: &[u8]| String::from_utf8_lossy(bytes.trim_ascii()).to_ascii_lowercase();
    let (mut header, mut found) = (String::new(), Vec::new());
    for line in text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text).split(|&byte| byte == b'\n') {
        let mut line = line.trim_ascii();
        if let Some((inside, rest)) = line.strip_prefix(b"[").and_then(|line| split(line, b']')) {
            (header, line) = (name(inside), rest.trim_ascii());
            // The bracket was inside a quoted name, so the rest is not what it seems.
            if header.contains('\\') || header.matches('"').count() % 2 == 1 {
                found.push(Setting::default());
            }
        }
        if matches!(line.first(), None | Some(b'#' | b';')) {
            continue;
        }
        let section = header.split([' ', '\t', '.']).next().unwrap_or_default();
        let (key, value) = split(line, b'=').unwrap_or((line, &[]));
        found.push(Setting {
            key: format!("{section}.{}", name(key)),
            in_subsection: section != header,
            value: unquote(value),
        });
        // The value goes on in the next line.
        if line.ends_with(b"\\") {
            found.push(Setting::default());
        }
    }
    Ok(found)
}

/// The last value of `section.key`. For the keys that locate a repository, git does not follow
/// includes either.
pub(super) fn setting(file: &Path, key: &str) -> Result<Option<Vec<u8>>, GitError> {
    let last = settings(file)?.into_iter().rfind(|it| it.key == key && !it.in_subsection);
    Ok(last.map(|it| it.value))
}

fn unquote(value: &[u8]) -> Vec<u8> {
    let (mut plain, mut quoted, mut bytes) = (Vec::new(), false, value.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' => plain.extend(bytes.next()),
            b'#' | b';' if !quoted => break,
            _ => plain.push(byte),
        }
    }
    plain.trim_ascii().to_vec()
}
