//! The last snapshot of the project, for a turn whose calls no journal follows.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::arrivals::mark_moved_in;
use super::book::Book;
use super::ledger::Delta;
use super::path::RelPath;
use super::scan::{Job, Pass, Scanner};
use super::store::{Hash, Store};
use super::tree::{Entry, Folder};
use super::{CheckpointError, Checkpoints, IsSecret, Result, compare};

/// One command can name many paths, and one scan answers `covers` for them all.
const GLANCE_LIFE: Duration = Duration::from_millis(100);

pub struct Snapshots {
    scanner: Scanner,
    view: View,
    /// Sorted. What file tools have changed stays covered, even in a cache.
    touched: Vec<RelPath>,
    glance: Option<(Instant, Arc<Folder>)>,
    /// Why ignored folders are passed over, until the user has been told.
    pub narrowed: Option<String>,
}

enum View {
    None,
    Taken(Arc<Folder>),
    TooLarge(String),
}

pub type Cancelled<'a> = &'a (dyn Fn() -> bool + Sync);

impl Snapshots {
    pub fn new(project: &Checkpoints, is_secret: IsSecret) -> Self {
        let (touched, glance, narrowed) = Default::default();
        Self {
            scanner: Scanner::new(project, is_secret),
            view: View::None,
            touched,
            glance,
            narrowed,
        }
    }

    pub fn is_begun(&self) -> bool {
        !matches!(self.view, View::None)
    }

    pub fn follow(&mut self, paths: &[RelPath]) {
        self.glance = None;
        self.touched.extend_from_slice(paths);
        self.touched.sort();
        self.touched.dedup();
    }

    /// Brings the snapshot up to date without recording what changed, and gives its stored form.
    pub fn refresh(&mut self, store: &Store, cancelled: Cancelled) -> Result<Hash> {
        let job = Job { store, touched: &self.touched, pass: Pass::Before, cancelled };
        let mut narrowed = None;
        let taken = match &self.view {
            View::TooLarge(excess) => return Err(CheckpointError::TooLarge(excess.clone())),
            View::Taken(last) => self.scanner.scan(job, Some(last)),
            View::None => self.first(job).or_else(|error| match error {
                CheckpointError::TooLarge(excess) => {
                    self.scanner.is_narrow.store(true, Relaxed);
                    self.first(job).inspect(|_| narrowed = Some(excess))
                }
                error => Err(error),
            }),
        };
        self.narrowed = self.narrowed.take().or(narrowed);
        let stored = self.take(taken).and_then(|snapshot| snapshot.save(store));
        let latest = match stored {
            Ok(stored) => stored,
            Err(CheckpointError::TooLarge(_)) => Hash::default(),
            Err(error) => return Err(error),
        };
        if latest != store.header().latest {
            store.update(|header| header.latest = latest)?;
        }
        stored
    }

    fn first(&self, job: Job) -> Result<Arc<Folder>> {
        let latest = job.store.header().latest;
        let last = Folder::load(job.store, latest).or_else(|_| {
            if job.store.has(latest) {
                job.store.distrust();
            }
            self.scanner.scan(Job { pass: Pass::Measure, ..job }, None)
        })?;
        self.scanner.scan(Job { pass: Pass::First, ..job }, Some(&last))
    }

    fn take(&mut self, scanned: Result<Arc<Folder>>) -> Result<Arc<Folder>> {
        self.glance = None;
        match &scanned {
            Ok(snapshot) => self.view = View::Taken(snapshot.clone()),
            Err(CheckpointError::TooLarge(excess)) => self.view = View::TooLarge(excess.clone()),
            Err(_) => {}
        }
        scanned
    }

    /// Moves the snapshot on to the present, and gives the difference.
    pub fn advance(&mut self, book: &mut Book) -> Result<Delta> {
        let View::Taken(old) = &self.view else { return Ok(Delta::default()) };
        let (old, store) = (old.clone(), &book.store);
        let job = Job { store, touched: &self.touched, pass: Pass::After, cancelled: &|| false };
        let new = self.take(self.scanner.scan(job, Some(&old)))?;
        let mut delta = compare::between(&old, &new);
        mark_moved_in(&mut delta, &old, book.disk.root(), book.journal.opening.started);
        book.watched = Some(new.save(store)?);
        Ok(delta)
    }

    /// Whether a snapshot holds everything at and below a path. One that is `in_use` must not move on.
    pub fn covers(
        &mut self,
        path: &Path,
        in_use: bool,
        store: &Store,
        cancelled: Cancelled,
    ) -> bool {
        if self.glance.as_ref().is_none_or(|(taken, _)| taken.elapsed() > GLANCE_LIFE) {
            let is_fresh = !in_use && self.refresh(store, cancelled).is_ok();
            let job = Job { store, touched: &self.touched, pass: Pass::After, cancelled };
            let snapshot = match &self.view {
                View::Taken(last) if in_use => self.scanner.scan(job, Some(last)).ok(),
                View::Taken(last) if is_fresh => Some(last.clone()),
                _ => None,
            };
            self.glance = snapshot.map(|snapshot| (Instant::now(), snapshot));
        }
        let (Some((_, snapshot)), Some(path)) = (&self.glance, RelPath::new(path)) else {
            return false;
        };
        if path.is_root() {
            return snapshot.entries.iter().all(Entry::is_whole);
        }
        snapshot.find(&path).is_ok_and(|found| found.is_none_or(Entry::is_whole))
    }
}
