//! Where `--report` goes. That may be inside the project, where commands can plant links, and the
//! report is written unconfined. So its folder is opened before the work, and its name is renamed
//! over and never followed.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use cap_std::fs::{Dir, OpenOptions};

use super::Usage;
use crate::protocol::Report;

pub struct ReportFile {
    path: PathBuf,
    target: Target,
}

enum Target {
    Named {
        folder: Dir,
        name: OsString,
    },
    /// Such as `/dev/stdout`.
    Device(std::fs::File),
}

impl ReportFile {
    /// Finds an unusable path before the work is done, and removes an earlier run's report, which
    /// could be taken for this one's.
    pub fn reserve(path: &Path) -> Result<Self, Usage> {
        let unusable =
            |error| Usage(format!("cannot write the report to {}: {error}", path.display()));
        Ok(Self { target: Target::open(path).map_err(unusable)?, path: path.into() })
    }

    pub fn write(self, report: &Report) -> anyhow::Result<()> {
        let json = serde_json::to_string_pretty(report)? + "\n";
        let written = match self.target {
            Target::Named { folder, name } => replace(&folder, &name, json.as_bytes()),
            Target::Device(mut device) => device.write_all(json.as_bytes()),
        };
        written.with_context(|| format!("cannot write the report to {}", self.path.display()))
    }
}

impl Target {
    fn open(path: &Path) -> io::Result<Self> {
        if path.starts_with("/dev") && !path.starts_with("/dev/shm") {
            return std::fs::File::options().append(true).open(path).map(Self::Device);
        }
        let path = std::path::absolute(path)?;
        let (parent, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        std::fs::create_dir_all(parent)?;
        let folder = Dir::open_ambient_dir(parent, cap_std::ambient_authority())?;
        replace(&folder, &name.into(), b"")?;
        folder.remove_file(name)?;
        Ok(Self::Named { folder, name: name.into() })
    }
}

fn replace(folder: &Dir, name: &OsString, bytes: &[u8]) -> io::Result<()> {
    let draft = format!(".tera-pilot-report-{:016x}", fastrand::u64(..));
    let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    let written = file.write_all(bytes).and_then(|()| folder.rename(&draft, folder, name));
    written.inspect_err(|_| drop(folder.remove_file(&draft)))
}
