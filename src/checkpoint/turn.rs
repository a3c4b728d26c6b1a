//! Records what a turn's calls change, and nothing that happens between them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::arrivals::mark_moved_in;
use super::compare::Delta;
use super::history::HistoryLock;
use super::journal::{Journal, Line, UNRECORDED, Watch};
use super::ledger::{Ledger, State};
use super::path::{RelPath, native};
use super::prune::Lease;
use super::scan::{Job, Pass, Reach, Scanner};
use super::store::Hash;
use super::tree::{Entry, Folder};
use super::{CheckpointError, Checkpoints, Result, lock};
use crate::cancel::CancelToken;
use crate::protocol::FileChange;

const NAMES_IN_A_NOTICE: usize = 5;
/// One command can name many paths, and one scan answers `covers` for them all.
const GLANCE_LIFE: Duration = Duration::from_millis(100);
const MOVED_HEAD: &str = "This turn moved git's HEAD. Undo restores files only: commits, branches \
                          and the index stay as they are.";
const OVERLAP: &str = "A background job ran during this turn. Whatever changed while it ran is \
                       taken as the turn's work.";

/// What a call may change.
pub enum Scope {
    /// Anything: a command.
    Project,
    /// These paths, relative to the root, and all below them: a file tool.
    Paths(Vec<PathBuf>),
}

pub enum Found {
    Nothing,
    Folder,
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
    NotKept,
}

/// A call that is under way. One that is never passed to `after` lasts until `finish`, which is
/// how a background job is covered.
pub struct Step {
    id: u64,
    /// What the steps that were already under way had changed, and nobody has been told.
    pub earlier: Vec<FileChange>,
}

pub struct Turn {
    project: Checkpoints,
    session: String,
    number: u32,
    scanner: Scanner,
    finished: AtomicBool,
    // Locked in this order. `warm` leaves `book` free, so that file tools need not wait for it.
    book: Mutex<Book>,
    view: Mutex<View>,
    lease: Mutex<Option<Arc<Lease>>>,
}

/// The last snapshot of the whole project.
enum View {
    None,
    Taken(Arc<Folder>),
    TooLarge(String),
}

#[derive(Default)]
struct Book {
    journal: Option<Journal>,
    ledger: Ledger,
    steps: u64,
    /// The open steps that may change anything, and the stored snapshot that they are judged from.
    commands: BTreeSet<u64>,
    baseline: Option<Hash>,
    tools: BTreeMap<u64, Named>,
    /// Sorted. What file tools have changed stays covered, even in an ignored folder.
    touched: Vec<RelPath>,
    glance: Option<(Instant, Arc<Folder>)>,
    notices: Vec<String>,
    /// What `notices` has named already.
    announced: BTreeSet<String>,
}

struct Named {
    paths: Vec<RelPath>,
    snapshot: Arc<Folder>,
}

impl Turn {
    pub(super) fn new(project: Checkpoints, session: &str, number: u32) -> Self {
        let (finished, book, lease) = Default::default();
        let (scanner, view) = (Scanner::new(&project), Mutex::new(View::None));
        Self { project, session: session.into(), number, scanner, finished, book, view, lease }
    }

    /// Takes the first snapshot ahead of need. Nobody has to wait for it: `finish` stops it, and
    /// `before` meets any error again.
    pub fn warm(&self, cancel: &CancelToken) {
        let mut view = lock(&self.view);
        if matches!(*view, View::None) && !self.finished.load(Relaxed) {
            let _ = self.refresh(&mut view, &[], cancel);
        }
    }

    /// When this returns, the state of `scope` is on disk. After an error the call must not run.
    pub fn before(&self, scope: Scope, cancel: &CancelToken) -> Result<Step> {
        let book = &mut *lock(&self.book);
        if self.finished.load(Relaxed) {
            return Err(CheckpointError::Cancelled);
        }
        let lease = self.lease()?;
        if book.journal.is_none() {
            book.journal = Some(Journal::create(&self.project, &self.session, self.number)?);
        }
        let earlier = self.catch_up(book)?;
        if !earlier.is_empty() {
            book.ledger.note(OVERLAP);
        }
        book.steps += 1;
        let id = book.steps;
        match scope {
            Scope::Project if book.commands.is_empty() => {
                let mut view = lock(&self.view);
                self.refresh(&mut view, &book.touched, cancel)?;
                if let View::Taken(snapshot) = &*view {
                    book.baseline = Some(snapshot.save(&lease.store)?);
                    book.commands.insert(id);
                } else if let View::TooLarge(excess) = &*view {
                    book.give_up("This project", excess);
                }
            }
            Scope::Project => drop(book.commands.insert(id)),
            Scope::Paths(given) => {
                let inside =
                    |path: PathBuf| RelPath::new(&path).ok_or(CheckpointError::Outside(path));
                let mut paths = given.into_iter().map(inside).collect::<Result<Vec<_>>>()?;
                paths.sort();
                match self.scan(Reach::Named(&paths), Pass::Before, None, Some(cancel)) {
                    Ok(snapshot) => drop(book.tools.insert(id, Named { paths, snapshot })),
                    Err(CheckpointError::TooLarge(excess)) => book.give_up("That folder", &excess),
                    Err(error) => return Err(error),
                }
            }
        }
        self.record(book, Delta::default()).inspect_err(|_| {
            book.commands.remove(&id);
            book.tools.remove(&id);
        })?;
        Ok(Step { id, earlier })
    }

    /// What changed since `before`, or since the last word of another step that overlaps this one.
    /// After an error the step stays open, and `finish` tries again.
    pub fn after(&self, step: Step) -> Result<Vec<FileChange>> {
        self.close(&mut lock(&self.book), step.id)
    }

    /// Makes the turn one that can be undone, and returns what the steps that were still open changed.
    pub fn finish(&self) -> Result<Vec<FileChange>> {
        self.finished.store(true, Relaxed);
        let book = &mut *lock(&self.book);
        let mut changes = Vec::new();
        for id in book.commands.iter().chain(book.tools.keys()).copied().collect::<Vec<_>>() {
            changes.extend(self.close(book, id)?);
        }
        if let Some(journal) = book.journal.take() {
            let (lease, head) = (self.lease()?, self.project.head());
            if head != journal.opening.head && !book.ledger.is_empty() {
                book.ledger.note(MOVED_HEAD);
            }
            let history = HistoryLock::take(&self.project.folder)?;
            journal.close(&history, &lease.store, &book.ledger, head)?;
            *lock(&self.lease) = None;
        }
        Ok(changes)
    }

    /// The turn's net changes so far.
    pub fn changes(&self) -> Vec<FileChange> {
        lock(&self.book).ledger.list()
    }

    /// Every path that the turn has changed so far, sorted, but for those in git's own folders.
    pub fn changed_paths(&self) -> Vec<PathBuf> {
        let book = lock(&self.book);
        book.ledger.items.keys().map(|path| native(path.bytes()).into_owned()).collect()
    }

    /// What the turn found at one of its `changed_paths`.
    pub fn found(&self, path: &Path) -> Result<Found> {
        let book = lock(&self.book);
        let item = RelPath::new(path).and_then(|path| book.ledger.items.get(&path));
        let (item, lease) = (item.ok_or(CheckpointError::Outside(path.into()))?, self.lease()?);
        Ok(match item.original.unwrap_or(item.before) {
            State::Absent => Found::Nothing,
            State::Folder { .. } => Found::Folder,
            State::File { content, mode } => Found::File { bytes: lease.store.get(content)?, mode },
            State::Link { target } => Found::Link(native(&lease.store.get(target)?).into_owned()),
            State::Unread { .. } => Found::NotKept,
        })
    }

    /// What the user has to be told about the limits of undo in this turn, each thing once.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.book).notices)
    }

    /// Whether undo could bring back everything at and below a path, which is relative to the root.
    /// When in doubt, it could not.
    pub fn covers(&self, path: &Path, cancel: &CancelToken) -> bool {
        let (book, mut view) = (&mut *lock(&self.book), lock(&self.view));
        let touched = &book.touched;
        if book.glance.as_ref().is_none_or(|(taken, _)| taken.elapsed() > GLANCE_LIFE) {
            let snapshot = if book.commands.is_empty() {
                self.refresh(&mut view, touched, cancel)
                    .ok()
                    .and_then(|()| view.snapshot().cloned())
            } else {
                self.scan(Reach::Project { touched }, Pass::After, view.snapshot(), Some(cancel))
                    .ok()
            };
            book.glance = snapshot.map(|snapshot| (Instant::now(), snapshot));
        }
        let (Some((_, snapshot)), Some(path)) = (&book.glance, RelPath::new(path)) else {
            return false;
        };
        if path.is_root() {
            return snapshot.entries.iter().all(Entry::is_whole);
        }
        snapshot.find(&path).is_ok_and(|found| found.is_none_or(Entry::is_whole))
    }

    fn lease(&self) -> Result<Arc<Lease>> {
        let mut lease = lock(&self.lease);
        match &*lease {
            Some(lease) => Ok(lease.clone()),
            None => Ok(lease.insert(Arc::new(Lease::take(&self.project)?)).clone()),
        }
    }

    fn scan(
        &self,
        reach: Reach,
        pass: Pass,
        last: Option<&Arc<Folder>>,
        cancel: Option<&CancelToken>,
    ) -> Result<Arc<Folder>> {
        let lease = self.lease()?;
        // The last of the room is kept for what file tools touch.
        let reserved = if matches!(reach, Reach::Project { .. }) { lease.room / 16 } else { 0 };
        let cancelled = || cancel.is_some_and(|c| c.is_cancelled() || self.finished.load(Relaxed));
        let (store, ceiling) = (&lease.store, lease.room - reserved);
        self.scanner.scan(Job { store, ceiling, reach, pass, cancelled: &cancelled }, last)
    }

    /// Brings the view up to date without recording what changed.
    fn refresh(&self, view: &mut View, touched: &[RelPath], cancel: &CancelToken) -> Result<()> {
        let lease = self.lease()?;
        let (store, reach) = (&lease.store, Reach::Project { touched });
        let latest = store.header().latest;
        let last = match view {
            View::TooLarge(_) => return Ok(()),
            View::Taken(snapshot) => Ok(snapshot.clone()),
            View::None => Folder::load(store, latest).or_else(|_| {
                if store.size_of(latest).is_some() {
                    store.distrust();
                }
                self.scan(reach, Pass::Measure, None, Some(cancel))
            }),
        };
        let taken = last.and_then(|last| self.scan(reach, Pass::Before, Some(&last), Some(cancel)));
        let (next, stored) = match taken {
            Ok(snapshot) => (View::Taken(snapshot.clone()), snapshot.save(store)?),
            Err(CheckpointError::TooLarge(excess)) => (View::TooLarge(excess), Hash::default()),
            Err(error) => return Err(error),
        };
        *view = next;
        if stored == latest { Ok(()) } else { store.update(|header| header.latest = stored) }
    }

    /// Records what the open commands have changed so far.
    fn catch_up(&self, book: &mut Book) -> Result<Vec<FileChange>> {
        let delta = self.advance(book)?;
        if delta.changes.is_empty() && delta.uncovered.is_empty() {
            return Ok(Vec::new());
        }
        self.record(book, delta)
    }

    /// Moves the view on to the present, if a command is open, and gives the difference.
    fn advance(&self, book: &mut Book) -> Result<Delta> {
        if book.commands.is_empty() {
            return Ok(Delta::default());
        }
        let mut view = lock(&self.view);
        let Some(old) = view.snapshot().cloned() else { return Ok(Delta::default()) };
        match self.scan(Reach::Project { touched: &book.touched }, Pass::After, Some(&old), None) {
            Ok(new) => {
                let mut delta = Delta::between(&old, &new);
                if let Some(journal) = book.journal.as_ref().filter(|_| !delta.changes.is_empty()) {
                    let root = self.scanner.open_root()?;
                    mark_moved_in(&mut delta, &old, &root, journal.opening.started);
                }
                book.baseline = Some(new.save(&self.lease()?.store)?);
                *view = View::Taken(new);
                Ok(delta)
            }
            Err(CheckpointError::TooLarge(excess)) => {
                book.give_up("This project now", &excess);
                book.commands.clear();
                *view = View::TooLarge(excess);
                Ok(Delta::default())
            }
            Err(error) => Err(error),
        }
    }

    fn close(&self, book: &mut Book, id: u64) -> Result<Vec<FileChange>> {
        let Some(named) = book.tools.get(&id) else {
            let delta = self.advance(book)?;
            book.commands.remove(&id);
            return self.record(book, delta);
        };
        let (reach, old) = (Reach::Named(&named.paths), &named.snapshot);
        let delta = match self.scan(reach, Pass::After, Some(old), None) {
            Ok(new) => Delta::between(old, &new),
            Err(CheckpointError::TooLarge(excess)) => {
                book.give_up("That folder", &excess);
                Delta::default()
            }
            Err(error) => return Err(error),
        };
        book.tools.remove(&id);
        book.touched.extend(delta.changes.iter().map(|change| change.path.clone()));
        book.touched.sort();
        book.touched.dedup();
        let mut changes = self.record(book, delta)?;
        // An open command's snapshot has to pass the tool's change before the next one is made.
        let own: BTreeSet<_> = changes.iter().map(|change| change.path.clone()).collect();
        changes.extend(self.catch_up(book)?.into_iter().filter(|other| !own.contains(&other.path)));
        Ok(changes)
    }

    /// Adds changes to the ledger, and writes them to the journal with the steps that are now open.
    fn record(&self, book: &mut Book, delta: Delta) -> Result<Vec<FileChange>> {
        let changes = delta.list();
        book.announce(&changes);
        book.glance = None;
        let mut line = Line { delta, notes: book.ledger.notes.clone(), watches: Vec::new() };
        let mut write = || {
            let Some(journal) = &mut book.journal else { return Ok(()) };
            let lease = self.lease()?;
            let baseline = book.baseline.filter(|_| !book.commands.is_empty());
            line.watches.extend(baseline.map(|snapshot| Watch { snapshot, paths: None }));
            for Named { paths, snapshot } in book.tools.values() {
                let snapshot = snapshot.save(&lease.store)?;
                line.watches.push(Watch { snapshot, paths: Some(paths.clone()) });
            }
            lease.store.flush()?;
            journal.append(&line)
        };
        let written = write();
        book.ledger.absorb(line.delta, None);
        written.map(|()| changes)
    }
}

impl View {
    fn snapshot(&self) -> Option<&Arc<Folder>> {
        match self {
            Self::Taken(snapshot) => Some(snapshot),
            _ => None,
        }
    }
}

impl Book {
    fn give_up(&mut self, subject: &str, excess: &str) {
        self.ledger.note(UNRECORDED);
        let notice =
            format!("{subject} {excess}, so undo covers only the files that file tools touch.");
        if self.announced.insert(excess.to_owned()) {
            self.notices.push(notice);
        }
    }

    fn announce(&mut self, changes: &[FileChange]) {
        let lost = changes.iter().filter(|change| !change.restorable).map(|change| &*change.path);
        let new: Vec<_> = lost.filter(|&path| self.announced.insert(path.into())).collect();
        let (named, rest) = new.split_at(new.len().min(NAMES_IN_A_NOTICE));
        if !named.is_empty() {
            let more =
                if rest.is_empty() { "".into() } else { format!(" and {} more", rest.len()) };
            self.notices
                .push(format!("Changed, and not restorable by undo: {}{more}.", named.join(", ")));
        }
    }
}
