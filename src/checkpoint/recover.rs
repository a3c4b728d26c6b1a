//! Closes the journals that nobody holds: those of turns that were cut off, and tails.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use super::arrivals::mark_moved_in;
use super::book::{Book, Ending, Moment, UNRECORDED};
use super::compare;
use super::disk::Disk;
use super::history::{HistoryLock, parse_versioned};
use super::journal::{self, Journal, Line, Opening, Watch};
use super::ledger::Delta;
use super::path::RelPath;
use super::scan::{Job, Pass, Scanner};
use super::stamp::{SECOND, nanos};
use super::state::State;
use super::store::{Held, Store, open_file};
use super::touched::{Found, Left, Touch};
use super::tree::Folder;
use super::{CheckpointError, Checkpoints, Result, at};

/// How long after the last heartbeat a change still counts as the turn's.
const GRACE: i64 = 2 * SECOND;
const CUT_OFF: &str = "This turn was cut off in the middle of a call.";
const CUT_OFF_IN_A_SCAN: &str = "This turn was cut off in the middle of a call. What changed until \
                                 then is taken as that call's work, and so is every deletion.";

/// Returns the openings of the turns that are still running.
pub fn recover(
    project: &Checkpoints,
    lock: &HistoryLock,
    store: &Arc<Store>,
) -> Result<Vec<Opening>> {
    let mut running = Vec::new();
    for (id, path) in journal::all_in(&project.folder) {
        let file = open_file(&path)?;
        let mut attempt = file.try_lock();
        let mut lines = whole_lines(file.try_clone().map_err(at(&path))?);
        let opening = lines.next().map(|line| parse_versioned::<Opening>(&line, &path)).transpose();
        if attempt.is_err() && matches!(opening, Ok(Some(Opening { is_tail: true, .. }))) {
            attempt = file.lock().map_err(TryLockError::Error);
        }
        let (file, opening) = match attempt {
            Ok(()) => (Held(file), opening?),
            Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
            Err(TryLockError::WouldBlock) => {
                running.extend(opening.ok().flatten());
                continue;
            }
        };
        let Some(opening) = opening else {
            fs::remove_file(&path).map_err(at(&path))?;
            continue;
        };
        let ended = file.0.metadata().and_then(|file| file.modified()).map_err(at(&path))?;
        let journal = Journal::abandoned(opening, id, path, file);
        let mut book = Book::new(project, store.clone(), Disk::open(project)?, journal);
        let lines = lines.map_while(|line| serde_json::from_slice(&line).ok());
        replay(project, &mut book, lines, nanos(ended) + GRACE)?;
        book.close(lock, Ending::Earlier)?;
    }
    Ok(running)
}

fn whole_lines(file: File) -> impl Iterator<Item = Vec<u8>> {
    let mut reader = BufReader::new(file);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        reader.read_until(b'\n', &mut line).ok().filter(|_| line.ends_with(b"\n")).map(|_| line)
    })
}

fn replay(
    project: &Checkpoints,
    book: &mut Book,
    lines: impl Iterator<Item = Line>,
    ended: i64,
) -> Result<()> {
    let mut watches = Vec::new();
    for line in lines {
        match line {
            Line::Touch(touch) => book.replay(*touch),
            Line::Step(step) => {
                book.replay_step(step.delta, step.pending);
                (book.ledger.notes, watches) = (step.notes, step.watches);
            }
        }
    }
    book.replay_end(ended);
    let mut note = (!book.touched.paths.is_empty()).then_some(CUT_OFF);
    let mut deltas = Vec::new();
    for watch in watches {
        note = Some(CUT_OFF_IN_A_SCAN);
        match changes_since(project, book, watch, ended) {
            Ok(delta) => deltas.push(delta),
            Err(CheckpointError::Missing(_) | CheckpointError::TooLarge(_)) => {
                book.ledger.note(UNRECORDED)
            }
            Err(error) => return Err(error),
        }
    }
    for delta in [book.settle(Moment::CutOff(ended))?].into_iter().chain(deltas) {
        let delta = book.complete(delta);
        book.ledger.absorb(delta);
    }
    if let Some(note) =
        note.filter(|_| !book.ledger.items.is_empty() && !book.journal.opening.is_tail)
    {
        book.ledger.note(note);
    }
    Ok(())
}

fn changes_since(
    project: &Checkpoints,
    book: &mut Book,
    watch: Watch,
    ended: i64,
) -> Result<Delta> {
    let old = Folder::load(&book.store, watch.snapshot)?;
    if let Some(paths) = watch.paths {
        replay_named(book, &old, &RelPath::default());
        let missing =
            paths.iter().flat_map(|path| (1..=path.names().count()).map(|depth| path.first(depth)));
        for path in missing.filter(|path| matches!(old.find(path), Ok(None))) {
            book.replay(found_by_tool(path, State::Absent, Default::default()));
        }
        return Ok(Delta::default());
    }
    // What is secret is not known here, so nothing new is written to the store.
    let scanner = Scanner::new(project, Arc::new(|_| true));
    let job = Job { store: &book.store, touched: &[], pass: Pass::After, cancelled: &|| false };
    let new = scanner.scan(job, Some(&old))?;
    let mut delta = compare::between(&old, &new);
    mark_moved_in(&mut delta, &old, book.disk.root(), book.journal.opening.started);
    for change in &mut delta.changes {
        let entry = new.find(&change.path).ok().flatten();
        change.traits.is_mixed = entry.is_some_and(|entry| entry.stamp.ctime > ended);
    }
    Ok(delta)
}

/// Reads a file tool's snapshot of the first format as the touches that a journal has now.
fn replay_named(book: &mut Book, folder: &Folder, path: &RelPath) {
    for entry in &folder.entries {
        let path = path.join(&entry.name);
        entry.folder().inspect(|inner| replay_named(book, inner, &path));
        book.replay(found_by_tool(path, entry.state(), entry.stamp));
    }
}

fn found_by_tool(path: RelPath, state: State, stamp: super::stamp::Stamp) -> Touch {
    Touch { path, found: Some(Found { state, stamp, by_tool: true }), left: Left::Changing }
}
