//! Which paths git ignores and which it tracks. Rules are read and compiled only once a folder or a
//! large file has to be judged.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::lock;
use super::path::{RelPath, native};
use super::tree::{Stamp, nanos};
use crate::workspace::git::Repository;

pub const IGNORE_FILE: &str = ".gitignore";
const IGNORE_FILE_LIMIT: u64 = 1 << 20;

/// A regular file's bytes, unless there are more than `limit`. No link is followed, and a FIFO
/// that has taken the file's place cannot block.
pub fn read_file(dir: &Dir, name: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut options = OpenOptions::new();
    let file = dir.open_with(name, options.read(true).follow(FollowSymlinks::No).nonblock(true))?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// A folder that has an ignore file, and the nearest such folder above it.
pub struct Layer<'a> {
    above: Option<&'a Layer<'a>>,
    dir: &'a Dir,
    /// How many bytes of a path lead to this folder.
    skipped: usize,
    matcher: OnceLock<Option<Arc<Gitignore>>>,
}

impl<'a> Layer<'a> {
    pub fn new(above: Option<&'a Self>, dir: &'a Dir, path: &RelPath) -> Self {
        let skipped = path.bytes().len() + usize::from(!path.is_root());
        Self { above, dir, skipped, matcher: OnceLock::new() }
    }
}

#[derive(Default)]
pub struct Rules {
    root: PathBuf,
    repository: OnceLock<Option<Repository>>,
    /// The repository's rules from outside the project, strongest first, each with the project's
    /// path as it sees it.
    outer: OnceLock<Vec<(PathBuf, Arc<Gitignore>)>>,
    /// By the ignore file's bytes.
    compiled: Mutex<HashMap<Vec<u8>, Arc<Gitignore>>>,
    tracked: Mutex<Tracked>,
}

#[derive(Default)]
struct Tracked {
    /// The size and time of the index that the paths came from.
    version: (u64, i64),
    paths: Arc<[RelPath]>,
}

impl Rules {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    pub fn ignores(&self, innermost: Option<&Layer>, path: &RelPath, stamp: Stamp) -> bool {
        let verdict = |matcher: &Gitignore, path: &Path| {
            let matched = matcher.matched(path, stamp.is_folder());
            (!matched.is_none()).then(|| matched.is_ignore())
        };
        let inner = |layer: &Layer| {
            let matcher = layer.matcher.get_or_init(|| self.compile(layer.dir, IGNORE_FILE));
            verdict(matcher.as_ref()?, &native(&path.bytes()[layer.skipped..]))
        };
        let outer = |(prefix, matcher): &(PathBuf, Arc<Gitignore>)| {
            verdict(matcher, &prefix.join(native(path.bytes())))
        };
        std::iter::successors(innermost, |layer| layer.above)
            .find_map(inner)
            .or_else(|| self.outer.get_or_init(|| self.outer_rules()).iter().find_map(outer))
            .unwrap_or_else(|| stamp.is_folder() && path.names().last() == Some(b"node_modules"))
    }

    /// Sorted. With an index that cannot be read, nothing counts as tracked.
    pub fn tracked(&self) -> Arc<[RelPath]> {
        let mut tracked = lock(&self.tracked);
        if let Some(repository) = self.repository()
            && let Ok(index) = repository.index_file().metadata()
            && let version = (index.len(), index.modified().map_or(0, nanos))
            && version != tracked.version
        {
            let paths = repository.tracked().unwrap_or_default();
            let paths = paths.into_iter().filter_map(|path| RelPath::new(&path)).collect();
            *tracked = Tracked { version, paths };
        }
        tracked.paths.clone()
    }

    fn repository(&self) -> Option<&Repository> {
        self.repository.get_or_init(|| Repository::find(&self.root).ok().flatten()).as_ref()
    }

    fn outer_rules(&self) -> Vec<(PathBuf, Arc<Gitignore>)> {
        let Some(repository) = self.repository() else { return Vec::new() };
        let above = self.root.ancestors().skip(1).take(repository.prefix.iter().count());
        let files = above.map(|folder| (folder, folder.to_owned(), IGNORE_FILE));
        let exclude = (&*repository.work_tree, repository.common_dir.join("info"), "exclude");
        let load = |(base, folder, name): (&Path, PathBuf, &str)| {
            let dir = Dir::open_ambient_dir(folder, ambient_authority()).ok()?;
            Some((self.root.strip_prefix(base).ok()?.to_owned(), self.compile(&dir, name)?))
        };
        let rules: Vec<_> = files.chain([exclude]).filter_map(load).collect();
        // A repository that ignores the whole project, as one of dotfiles does, has no say in it.
        let disowns = |(prefix, matcher): &(PathBuf, Arc<Gitignore>)| {
            let mut folders = prefix.ancestors().filter(|folder| !folder.as_os_str().is_empty());
            folders.any(|folder| matcher.matched(folder, true).is_ignore())
        };
        if rules.iter().any(disowns) { Vec::new() } else { rules }
    }

    /// A line that is not a valid pattern ignores nothing.
    fn compile(&self, dir: &Dir, name: &str) -> Option<Arc<Gitignore>> {
        let bytes = read_file(dir, name.as_ref(), IGNORE_FILE_LIMIT).ok()?;
        let mut compiled = lock(&self.compiled);
        let matcher = compiled.entry(bytes).or_insert_with_key(|bytes| {
            let mut builder = GitignoreBuilder::new(".");
            for line in String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').lines() {
                let _ = builder.add_line(None, line);
            }
            Arc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
        });
        Some(matcher.clone())
    }
}
