//! `.npm-managed.json`: which installs use the folder that holds it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{InstallError, cannot};
use crate::config::jsonc::read_bounded;
use crate::config::write_private;

pub const FILE: &str = ".npm-managed.json";
const PACKAGE: &str = "tera-pilot";
const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Install {
    pub version: String,
    installed_at: String,
    /// Of its executable, with links resolved.
    pub install_path: PathBuf,
}

impl Install {
    pub(super) fn of(executable: &Path) -> Self {
        Self {
            version: crate::VERSION.into(),
            installed_at: format!("{:.0}", jiff::Timestamp::now()),
            install_path: dunce::canonicalize(executable).unwrap_or_else(|_| executable.into()),
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.install_path == other.install_path && self.version == other.version
    }

    /// A copy in the cache of `npx`, which nobody will ever uninstall.
    pub(super) fn is_borrowed(&self) -> bool {
        self.install_path.iter().any(|name| name == "_npx")
    }

    /// One that cannot be looked at may still be there.
    pub(super) fn is_gone(&self) -> bool {
        let found = self.install_path.metadata().map_err(|error| error.kind());
        matches!(found, Err(ErrorKind::NotFound | ErrorKind::NotADirectory))
    }
}

#[derive(Serialize, Deserialize)]
struct Marker {
    schema_version: u64,
    package: String,
    #[serde(flatten)]
    latest: Install,
    #[serde(default)]
    other_installs: Vec<Install>,
}

/// Why a folder is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("it has no {FILE} marker")]
    Unmarked,
    #[error("it is a link or a file, not a folder")]
    NoFolder,
    #[error("its marker names another package")]
    OtherPackage,
    #[error("its marker was written by a newer Tera Pilot")]
    Newer,
    #[error("its marker cannot be read")]
    Damaged,
}

pub enum Standing {
    Absent,
    NotOurs(Doubt),
    /// By at least one install, the latest first.
    Marked(Vec<Install>),
}

impl Standing {
    pub fn of(folder: &Path) -> Self {
        let installs = |marker: Value| {
            if marker["schema_version"].as_u64().is_some_and(|format| format > FORMAT) {
                return Err(Doubt::Newer);
            }
            let marker: Marker = serde_json::from_value(marker).map_err(|_| Doubt::Damaged)?;
            Ok([vec![marker.latest], marker.other_installs].concat())
        };
        read(folder).map_or(Self::Absent, |read| {
            read.and_then(installs).map_or_else(Self::NotOurs, Self::Marked)
        })
    }

    /// Whether every install that used the folder is gone.
    pub fn is_abandoned(&self) -> bool {
        matches!(self, Self::Marked(installs) if installs.iter().all(Install::is_gone))
    }
}

/// A marker of this package, in any version's format. None if there is no such folder.
pub(super) fn read(folder: &Path) -> Option<Result<Value, Doubt>> {
    if !folder.symlink_metadata().ok()?.is_dir() {
        return Some(Err(Doubt::NoFolder));
    }
    let bytes = match read_bounded(&folder.join(FILE), MAX_BYTES) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Some(Err(Doubt::Unmarked)),
        Err(_) => return Some(Err(Doubt::Damaged)),
    };
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let marker: Value = serde_json::from_slice(text).unwrap_or_default();
    Some(match marker["package"].as_str() {
        Some(PACKAGE) => Ok(marker),
        Some(_) => Err(Doubt::OtherPackage),
        None => Err(Doubt::Damaged),
    })
}

pub(super) fn write(folder: &Path, installs: &[Install]) -> Result<(), InstallError> {
    let Some((latest, others)) = installs.split_first() else { return Ok(()) };
    let marker = Marker {
        schema_version: FORMAT,
        package: PACKAGE.into(),
        latest: latest.clone(),
        other_installs: others.into(),
    };
    let file = folder.join(FILE);
    let text = serde_json::to_string_pretty(&marker).map_err(std::io::Error::from);
    text.and_then(|text| write_private(&file, (text + "\n").as_bytes()))
        .map_err(cannot("write", &file))
}
