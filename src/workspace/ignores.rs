//! The ignore rules in force in a folder. Their files are read through handles like any other, so
//! one that is a pipe or a link is passed over.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Error, Missing, Workspace, open_regular, read_whole};

/// Later files overrule earlier ones.
pub const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Ignores(Option<Arc<Layer>>);

struct Layer {
    folder: PathBuf,
    rules: Gitignore,
    outer: Ignores,
}

impl Ignores {
    /// The rules that the folders above `start` bring. A folder that is ignored, and asked for by
    /// name all the same, is free of them.
    pub fn above(workspace: &Workspace, start: &Path) -> Result<Self, Error> {
        let mut folder = PathBuf::new();
        let exclude = workspace.read(Path::new(".git/info/exclude"), MAX_BYTES);
        let mut ignores = Self::default().with(&folder, exclude.ok().into_iter());
        for name in start {
            ignores = ignores.inside(&workspace.folder(&folder, Missing::Fail)?, &folder);
            folder.push(name);
            if ignores.cover_folder(&folder) {
                ignores = Self::default();
            }
        }
        Ok(ignores)
    }

    /// These rules, and those of the ignore files in `folder`.
    pub fn inside(self, dir: &Dir, folder: &Path) -> Self {
        let read = |name: &str| {
            read_whole(open_regular(dir, OsStr::new(name), folder).ok()?, folder, MAX_BYTES).ok()
        };
        self.with(folder, IGNORE_FILES.into_iter().filter_map(read))
    }

    fn with(self, folder: &Path, files: impl Iterator<Item = Vec<u8>>) -> Self {
        let mut builder = GitignoreBuilder::new(".");
        for file in files {
            for line in String::from_utf8_lossy(&file).trim_start_matches('\u{feff}').lines() {
                // As in git, a line that is no pattern matches nothing.
                let _ = builder.add_line(None, line);
            }
        }
        match builder.build() {
            Ok(rules) if !rules.is_empty() => {
                Self(Some(Arc::new(Layer { folder: folder.into(), rules, outer: self })))
            }
            _ => self,
        }
    }

    pub fn cover_folder(&self, path: &Path) -> bool {
        self.cover(path, |rules, path| rules.matched(path, true))
    }

    pub fn cover_file(&self, path: &Path) -> bool {
        self.cover(path, |rules, path| rules.matched(path, false))
    }

    fn cover<'a, T>(
        &'a self,
        path: &Path,
        ask: impl Fn(&'a Gitignore, &Path) -> ignore::Match<T>,
    ) -> bool {
        std::iter::successors(self.0.as_deref(), |layer| layer.outer.0.as_deref())
            .map(|layer| ask(&layer.rules, path.strip_prefix(&layer.folder).unwrap_or(path)))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}
