//! Where `--report` goes. That may be inside the project, where commands can plant links, and the
//! report is written unconfined. So the path is resolved before the work, and no link is followed
//! afterwards.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Usage;
use crate::protocol::Report;
use crate::workspace::{Workspace, resolve_leniently};

pub struct ReportFile {
    path: PathBuf,
    target: Target,
}

enum Target {
    /// `anchor` is a folder that no command can replace, as a clean step may do with those below it.
    Named { anchor: Box<Workspace>, rest: PathBuf },
    /// Such as `/dev/stdout`.
    Device(std::fs::File),
}

impl ReportFile {
    /// Finds an unusable path before the work is done, and removes an earlier run's report, which
    /// could be taken for this one's.
    pub fn reserve(path: &Path, project: &Path) -> Result<Self, Usage> {
        let unusable =
            |error| Usage(format!("cannot write the report to {}: {error}", path.display()));
        Ok(Self { target: Target::open(path, project).map_err(unusable)?, path: path.into() })
    }

    pub fn write(self, report: &Report) -> anyhow::Result<()> {
        let json = serde_json::to_string_pretty(report)? + "\n";
        let written = match self.target {
            Target::Named { anchor, rest } => replace(&anchor, &rest, json.as_bytes()),
            Target::Device(mut device) => device.write_all(json.as_bytes()).map_err(Into::into),
        };
        written.with_context(|| format!("cannot write the report to {}", self.path.display()))
    }
}

impl Target {
    fn open(path: &Path, project: &Path) -> anyhow::Result<Self> {
        if path.starts_with("/dev") && !path.starts_with("/dev/shm") {
            return Ok(Self::Device(std::fs::File::options().append(true).open(path)?));
        }
        let path = std::path::absolute(path)?;
        let (parent, name) = path
            .parent()
            .zip(path.file_name())
            .filter(|_| !path.is_dir())
            .ok_or(io::Error::from(io::ErrorKind::IsADirectory))?;
        let parent = resolve_leniently(parent)?;
        std::fs::create_dir_all(&parent)?;
        let (anchor, folder) = parent
            .strip_prefix(project)
            .map_or((&*parent, Path::new("")), |inside| (project, inside));
        let (anchor, rest) = (Box::new(Workspace::open(anchor)?), folder.join(name));
        replace(&anchor, &rest, b"")?;
        anchor.remove(&rest)?;
        Ok(Self::Named { anchor, rest })
    }
}

fn replace(anchor: &Workspace, path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    if anchor.metadata(path)?.is_some_and(|found| found.is_symlink()) {
        anchor.remove(path)?;
    }
    anchor.write(path, bytes)?;
    Ok(())
}
