//! Paths inside the project, as bytes, so that a name that is not UTF-8 survives being stored.

use std::borrow::Cow;
use std::fmt;
use std::io;
use std::path::{Component, Path};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

/// Plain names joined by `/`. The root is empty. A folder sorts before all that it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RelPath(Vec<u8>);

impl RelPath {
    /// `None` for a path that is absolute or goes upwards.
    pub fn new(path: &Path) -> Option<Self> {
        path.components().try_fold(Self::default(), |path, component| match component {
            Component::Normal(name) => Some(path.join(name.as_encoded_bytes())),
            Component::CurDir => Some(path),
            _ => None,
        })
    }

    pub fn join(&self, name: &[u8]) -> Self {
        Self(if self.is_root() { name.to_vec() } else { [&self.0, &b"/"[..], name].concat() })
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }

    /// The folder and the last name.
    pub fn split(&self) -> (Self, &[u8]) {
        match memchr::memrchr(b'/', &self.0) {
            Some(slash) => (Self(self.0[..slash].to_vec()), &self.0[slash + 1..]),
            None => (Self::default(), &self.0),
        }
    }

    /// Those of `sorted` that lie below this path, relative to it.
    pub fn below<'a>(&self, sorted: &'a [Self]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let prefix = self.join(b"");
        let from = &sorted[sorted.partition_point(|path| *path < prefix)..];
        from.iter().map_while(move |path| path.0.strip_prefix(prefix.bytes()))
    }

    /// Whether `sorted` holds this path or one below it.
    pub fn leads_to(&self, sorted: &[Self]) -> bool {
        sorted.binary_search(self).is_ok() || self.below(sorted).next().is_some()
    }

    /// Opens the folder at this path without following a link at any level.
    pub fn open_in(&self, root: &Dir) -> io::Result<Dir> {
        self.names().try_fold(root.try_clone()?, |dir, name| dir.open_dir_nofollow(native(name)))
    }
}

#[cfg(unix)]
pub fn native(bytes: &[u8]) -> Cow<'_, Path> {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes)).into()
}

#[cfg(not(unix))]
pub fn native(bytes: &[u8]) -> Cow<'_, Path> {
    std::path::PathBuf::from(String::from_utf8_lossy(bytes).into_owned()).into()
}

/// The names in a folder, in no order.
pub fn names_in(dir: &Dir) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    Ok(dir.entries()?.map(|entry| Ok(entry?.file_name().into_encoded_bytes())))
}

/// Whether a name is one under which a file tool or a restore prepares a file.
pub fn is_draft(name: &[u8]) -> bool {
    name.starts_with(b".tera-pilot-") && name.ends_with(b".tmp")
}

/// For people: a byte that is not UTF-8 shows as `\xNN`.
impl fmt::Display for RelPath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            out.write_str(chunk.valid())?;
            chunk.invalid().iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"))
        })
    }
}

/// For storing: one character for each byte.
impl From<RelPath> for String {
    fn from(path: RelPath) -> Self {
        path.0.into_iter().map(char::from).collect()
    }
}

impl TryFrom<String> for RelPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes: Option<Vec<u8>> = text.chars().map(|c| u8::try_from(c).ok()).collect();
        bytes.and_then(|bytes| Self::new(&native(&bytes))).ok_or("not a path inside the project")
    }
}
