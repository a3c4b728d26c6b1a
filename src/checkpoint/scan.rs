//! Takes a snapshot. Where nothing changed that costs one `stat` for each entry: the last snapshot
//! supplies the names in each folder and the hash of each file.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use rayon::prelude::*;

use super::path::{RelPath, names_in, native};
use super::rules::{IGNORE_FILE, Layer, Rules, read_file};
use super::store::Store;
use super::tree::{Entry, Folder, Node, SECOND, Stamp, nanos};
use super::{CheckpointError, Checkpoints, Result, at};

const IGNORED_FILE_LIMIT: u64 = 1 << 20;
/// An ignored folder with more entries is known by its own stamp alone.
const IGNORED_LISTING_LIMIT: usize = 5_000;
const DEPTH_LIMIT: usize = 100;
const SECONDS_LIMIT: i64 = 60;
/// Below this many entries, starting threads costs more than it saves.
const PARALLEL_FROM: u64 = 1_000;
/// A folder of no more known files than this is not worth sharing between threads.
const UNSPLIT_FOLDER: usize = 200;

#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// The whole project, with these sorted paths read even in ignored folders.
    Project { touched: &'a [RelPath] },
    /// These sorted paths and all below them, ignored or not.
    Named(&'a [RelPath]),
    /// These sorted paths and nothing below them.
    Exactly(&'a [RelPath]),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Reads no content, to learn cheaply whether the project is within the limits.
    Measure,
    /// Covers what today's ignore rules say.
    Before,
    /// Covers what the last snapshot did, so that a change of rules is not taken for a change of
    /// files. Only new entries are judged.
    After,
}

/// What the scans of one turn share.
pub struct Scanner {
    project: Checkpoints,
    rules: Rules,
    /// The data folder, if it lies in the project.
    own_data: OnceLock<Option<RelPath>>,
    pool: OnceLock<Option<rayon::ThreadPool>>,
}

pub struct Job<'a> {
    pub store: &'a Store,
    /// The size of the store past which new content stays unread.
    pub ceiling: u64,
    pub reach: Reach<'a>,
    pub pass: Pass,
    pub cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl Scanner {
    pub fn new(project: &Checkpoints) -> Self {
        let (own_data, pool) = Default::default();
        Self { project: project.clone(), rules: Rules::new(&project.root), own_data, pool }
    }

    pub fn open_root(&self) -> Result<Dir> {
        let root = &self.project.root;
        Dir::open_ambient_dir(root, ambient_authority()).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => CheckpointError::ProjectGone(root.clone()),
            _ => at(root)(cause),
        })
    }

    /// Gives `last` itself if nothing has changed.
    pub fn scan(&self, job: Job, last: Option<&Arc<Folder>>) -> Result<Arc<Folder>> {
        let (dir, path) = (self.open_root()?, RelPath::default());
        let cover = match job.reach {
            Reach::Project { .. } => Cover::Rules(None),
            Reach::Named(paths) if paths.contains(&path) => Cover::All,
            Reach::Named(paths) | Reach::Exactly(paths) => Cover::Towards(paths),
        };
        let (entries, files, bytes, tracked) = Default::default();
        let started = nanos(SystemTime::now());
        let scan = Scan { scanner: self, job, started, entries, files, bytes, tracked };
        let here = Here { dir: &dir, path: &path, cover, depth: 0 };
        let names = scan.list(here).map_err(at(&self.project.root))?;
        scan.folder(here, Some(&names), last)
    }

    fn pool(&self) -> Option<&rayon::ThreadPool> {
        let start = || {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let builder = rayon::ThreadPoolBuilder::new().num_threads(cores.min(8));
            builder.stack_size(16 << 20).build().ok()
        };
        self.pool.get_or_init(start).as_ref()
    }

    fn is_own_data(&self, path: &RelPath) -> bool {
        let find = || {
            let data = dunce::canonicalize(self.project.data.path()).ok()?;
            RelPath::new(data.strip_prefix(&self.project.root).ok()?)
        };
        self.own_data.get_or_init(find).as_ref() == Some(path)
    }
}

/// Which of a folder's entries are read.
#[derive(Clone, Copy)]
enum Cover<'a> {
    /// Those that the ignore rules leave.
    Rules(Option<&'a Layer<'a>>),
    /// Those that lead to a tracked or touched path.
    Ignored,
    /// Those that lead to one of these paths. The others are not even listed.
    Towards(&'a [RelPath]),
    All,
}

#[derive(Clone, Copy)]
struct Here<'a> {
    dir: &'a Dir,
    path: &'a RelPath,
    cover: Cover<'a>,
    depth: usize,
}

enum Found {
    Unchanged,
    Absent,
    New(Entry),
}

struct Scan<'a> {
    scanner: &'a Scanner,
    job: Job<'a>,
    started: i64,
    entries: AtomicU64,
    /// Entries outside ignored folders, and the bytes to be kept of them: what the limits count.
    files: AtomicU64,
    bytes: AtomicU64,
    tracked: OnceLock<Arc<[RelPath]>>,
}

impl Scan<'_> {
    /// Without `names`, they are those in `last`.
    fn folder(
        &self,
        here: Here,
        names: Option<&[Vec<u8>]>,
        last: Option<&Arc<Folder>>,
    ) -> Result<Arc<Folder>> {
        let known = last.map_or(&[][..], |last| &last.entries);
        let items: Vec<(&[u8], Option<&Entry>)> = match names {
            Some(names) => names.iter().map(|n| (&n[..], last.and_then(|l| l.get(n)))).collect(),
            None => known.iter().map(|entry| (&*entry.name, Some(entry))).collect(),
        };
        let ignored = matches!(here.cover, Cover::Ignored);
        self.entries.fetch_add(items.len() as u64, Relaxed);
        self.files.fetch_add(if ignored { 0 } else { items.len() as u64 }, Relaxed);
        self.check()?;

        let (layer, mut here) = (OnceLock::new(), here);
        if let Cover::Rules(above) = here.cover
            && items.binary_search_by_key(&IGNORE_FILE.as_bytes(), |item| item.0).is_ok()
        {
            let own = layer.get_or_init(|| Layer::new(above, here.dir, here.path));
            here.cover = Cover::Rules(Some(own));
        }
        let look = |&(name, old): &(&[u8], Option<&Entry>)| self.entry(here, name, old);
        let is_small = items.len() <= UNSPLIT_FOLDER
            && items.iter().all(|(_, old)| old.is_some_and(|old| !old.stamp.is_folder()));
        let found: Vec<_> =
            if is_small { items.iter().map(look).collect() } else { self.map(&items, look) }?;
        if let Some(last) = last.filter(|last| last.ignored == ignored)
            && found.len() == known.len()
            && found.iter().all(|found| matches!(found, Found::Unchanged))
        {
            return Ok(last.clone());
        }
        let entries = found.into_iter().zip(items).filter_map(|(found, (_, old))| match found {
            Found::Unchanged => old.cloned(),
            Found::Absent => None,
            Found::New(entry) => Some(entry),
        });
        Ok(Arc::new(Folder::new(entries.collect(), ignored)))
    }

    fn entry(&self, here: Here, name: &[u8], old: Option<&Entry>) -> Result<Found> {
        let mut stamp = match here.dir.symlink_metadata(native(name)) {
            Ok(metadata) => Stamp::of(&metadata),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Found::Absent),
            // It may well exist, and must not be taken for deleted.
            Err(_) => Stamp::default(),
        };
        let is_plain = stamp.is_file() || stamp.is_link();
        let is_git = name == b".git" && !matches!(here.cover, Cover::Towards(_));
        let node = if is_plain && !is_git {
            self.content(here, name, stamp, old)?
        } else if stamp.is_folder()
            && !is_git
            && let path = here.path.join(name)
            && !self.scanner.is_own_data(&path)
        {
            self.descend(here, &path, stamp, old)?
        } else {
            stamp = stamp.timeless();
            Node::Unread
        };
        let settled = stamp.is_settled_at(self.started);
        Ok(match old {
            Some(old) if (old.stamp, old.settled) == (stamp, settled) && old.node == node => {
                Found::Unchanged
            }
            _ => Found::New(Entry { name: name.into(), stamp, settled, node }),
        })
    }

    fn content(&self, here: Here, name: &[u8], stamp: Stamp, old: Option<&Entry>) -> Result<Node> {
        let limit = self.scanner.project.limits.file_bytes();
        let old = old.filter(|old| matches!(old.node, Node::Kept(_)));
        let covered = match here.cover {
            _ if stamp.size > limit => false,
            _ if old.is_some() && self.job.pass == Pass::After => true,
            Cover::Rules(layer) if stamp.size > IGNORED_FILE_LIMIT => {
                let path = here.path.join(name);
                !self.scanner.rules.ignores(layer, &path, stamp) || self.is_pinned(&path)
            }
            Cover::Ignored => self.is_pinned(&here.path.join(name)),
            _ => true,
        };
        if !covered {
            return Ok(Node::Unread);
        }
        if self.job.pass != Pass::After {
            self.bytes.fetch_add(stamp.size, Relaxed);
        }
        if let Some(old) = old.filter(|old| old.settled && old.stamp == stamp) {
            return Ok(old.node.clone());
        }
        if self.job.pass == Pass::Measure {
            return Ok(Node::Unread);
        }
        self.check()?;
        let bytes = if stamp.is_link() {
            let target = here.dir.read_link_contents(native(name));
            target.map(|target| target.into_os_string().into_encoded_bytes())
        } else {
            read_file(here.dir, &native(name), limit)
        };
        let Ok(bytes) = bytes else { return Ok(Node::Unread) };
        Ok(self.job.store.put_within(&bytes, self.job.ceiling)?.map_or(Node::Unread, Node::Kept))
    }

    fn descend(
        &self,
        here: Here,
        path: &RelPath,
        stamp: Stamp,
        old: Option<&Entry>,
    ) -> Result<Node> {
        let last = old.and_then(Entry::folder);
        let followed = old.filter(|old| self.job.pass == Pass::After && old.stamp.is_folder());
        let cover = match (here.cover, followed.map(Entry::folder)) {
            (_, Some(None)) => return Ok(Node::Unread),
            _ if here.depth >= DEPTH_LIMIT => return Ok(Node::Unread),
            (Cover::Towards(paths), _) => match self.job.reach {
                Reach::Named(_) if paths.binary_search(path).is_ok() => Cover::All,
                _ => here.cover,
            },
            (_, Some(Some(last))) if last.ignored => Cover::Ignored,
            (Cover::Rules(layer), None) if self.scanner.rules.ignores(layer, path, stamp) => {
                Cover::Ignored
            }
            (Cover::Ignored, None) if !self.is_pinned(path) => return Ok(Node::Unread),
            _ => here.cover,
        };
        let name = native(path.names().last().unwrap_or_default());
        let Ok(dir) = here.dir.open_dir_nofollow(name) else { return Ok(Node::Unread) };
        let inner = Here { dir: &dir, path, cover, depth: here.depth + 1 };
        let is_listed = last.is_some() && !matches!(cover, Cover::Towards(_));
        if is_listed && old.is_some_and(|old| old.settled && old.stamp == stamp) {
            return self.folder(inner, None, last).map(Node::Folder);
        }
        match self.list(inner) {
            Ok(names) => self.folder(inner, Some(&names), last).map(Node::Folder),
            Err(_) => Ok(Node::Unread),
        }
    }

    /// Sorted. A list that is cut short is past the limit, which `check` then finds.
    fn list(&self, here: Here) -> io::Result<Vec<Vec<u8>>> {
        let most = usize::try_from(self.file_limit()).unwrap_or(usize::MAX).saturating_add(1);
        let mut names: Vec<Vec<u8>> = match here.cover {
            Cover::Towards(paths) => {
                let first = |rest: &[u8]| Some(rest.split(|&byte| byte == b'/').next()?.to_vec());
                here.path.below(paths).filter_map(first).filter(|name| !name.is_empty()).collect()
            }
            Cover::Ignored => {
                let mut all = names_in(here.dir)?;
                let mut names = all.by_ref().take(IGNORED_LISTING_LIMIT).collect::<Vec<_>>();
                if names.len() == IGNORED_LISTING_LIMIT && !self.is_pinned(here.path) {
                    return Err(io::ErrorKind::FileTooLarge.into());
                }
                names.extend(all);
                names.into_iter().collect::<io::Result<_>>()?
            }
            _ => names_in(here.dir)?.take(most).collect::<io::Result<_>>()?,
        };
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// Measuring leaves git's index unread, as a project that is too large has a huge one.
    fn is_pinned(&self, path: &RelPath) -> bool {
        let tracked = || self.tracked.get_or_init(|| self.scanner.rules.tracked());
        matches!(self.job.reach, Reach::Project { touched } if path.leads_to(touched))
            || (self.job.pass != Pass::Measure && path.leads_to(tracked()))
    }

    /// A call that has run gets more room, as giving up then loses what it changed.
    fn file_limit(&self) -> u64 {
        let files = self.scanner.project.limits.files();
        match (self.job.reach, self.job.pass) {
            (Reach::Exactly(_), _) => u64::MAX,
            (Reach::Named(paths), _) => {
                let on_the_way = paths.iter().flat_map(RelPath::names).count() as u64;
                files.saturating_mul(2).saturating_add(on_the_way)
            }
            (_, Pass::After) => files.saturating_mul(2),
            _ => files,
        }
    }

    fn check(&self) -> Result<()> {
        let limits = &self.scanner.project.limits;
        let is_first =
            matches!(self.job.reach, Reach::Project { .. }) && self.job.pass != Pass::After;
        let excess = if (self.job.cancelled)() {
            return Err(CheckpointError::Cancelled);
        } else if self.files.load(Relaxed) > self.file_limit() {
            format!("has more than {} files (undo.max_files)", limits.files())
        } else if is_first && self.bytes.load(Relaxed) > limits.store_bytes() / 2 {
            format!(
                "holds more than {} MiB (half of undo.max_store_mib)",
                limits.store_bytes() >> 21
            )
        } else if is_first && nanos(SystemTime::now()) - self.started > SECONDS_LIMIT * SECOND {
            format!("takes more than {SECONDS_LIMIT} seconds to read")
        } else {
            return Ok(());
        };
        Err(CheckpointError::TooLarge(excess))
    }

    /// In order, and on several threads once the project proves large.
    fn map<T: Sync>(
        &self,
        items: &[T],
        each: impl Fn(&T) -> Result<Found> + Sync,
    ) -> Result<Vec<Found>> {
        let is_project = matches!(self.job.reach, Reach::Project { .. });
        let was_large = is_project && self.scanner.pool.get().is_some();
        let mut found = Vec::with_capacity(items.len());
        while let rest @ [next, ..] = &items[found.len()..] {
            if (was_large || self.entries.load(Relaxed) > PARALLEL_FROM)
                && let Some(pool) = self.scanner.pool()
            {
                let mut others = Vec::new();
                pool.install(|| rest.par_iter().map(&each).collect_into_vec(&mut others));
                others.into_iter().try_for_each(|other| other.map(|other| found.push(other)))?;
            } else {
                found.push(each(next)?);
            }
        }
        Ok(found)
    }
}
