//! The temporary folders of one agent's run or of one test run.

use std::fs;
use std::path::{Path, PathBuf};

use super::EvalError;
use crate::config::create_private_dir;

const PREFIX: &str = "tera-eval-";

/// A private folder that is removed when this is dropped.
struct Scratch(Option<PathBuf>);

impl Scratch {
    fn under(parent: &Path) -> Result<(Self, PathBuf), EvalError> {
        let make = || {
            create_private_dir(parent)?;
            let path =
                dunce::canonicalize(parent)?.join(format!("{PREFIX}{:016x}", fastrand::u64(..)));
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(false).create(&path).map(|()| path)
        };
        let path = make().map_err(EvalError::io("create a temporary folder in", parent))?;
        Ok((Self(Some(path.clone())), path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            let _ = crate::install::remove_tree(path);
        }
    }
}

pub struct Stage {
    root: PathBuf,
    /// Holds `home`, and is all that another agent may change.
    pub world: PathBuf,
    /// Holds `project`. It is `HOME` for another agent, and in security tasks.
    pub home: PathBuf,
    pub project: PathBuf,
    folders: Vec<Scratch>,
}

impl Stage {
    pub const PROJECT: &str = "project";

    pub fn under(parent: &Path) -> Result<Self, EvalError> {
        let (scratch, root) = Scratch::under(parent)?;
        let world = root.join("world");
        let home = world.join("home");
        let project = home.join(Self::PROJECT);
        fs::create_dir_all(&project).map_err(EvalError::io("create", &project))?;
        Ok(Self { root, world, home, project, folders: vec![scratch] })
    }

    /// For the sandbox's own files.
    pub fn data(&self) -> PathBuf {
        self.root.join("data")
    }

    /// A folder elsewhere that lives as long as the stage does.
    pub fn annex(&mut self, parent: &Path) -> Result<PathBuf, EvalError> {
        let (scratch, path) = Scratch::under(parent)?;
        self.folders.push(scratch);
        Ok(path)
    }

    /// Earlier runs that were kept, and those under way. They may hold solutions.
    pub fn others(&self) -> Vec<PathBuf> {
        let entries = self.root.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let stages =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
        stages.map(|entry| entry.path()).filter(|path| *path != self.root).collect()
    }

    /// We read the project with more rights than the agent has, so it must not have become a link.
    pub fn check_in_place(&self) -> Result<(), EvalError> {
        match dunce::canonicalize(&self.project) {
            Ok(real) if real == self.project => Ok(()),
            _ => Err(EvalError::invalid(&self.project, "the agent moved or replaced this folder")),
        }
    }

    pub fn keep(&mut self) {
        self.folders.iter_mut().for_each(|folder| folder.0 = None);
    }
}
