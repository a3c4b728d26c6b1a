//! Adds a book's ledger to the history.

use std::collections::BTreeSet;

use super::Book;
use crate::checkpoint::git::{self, Part, Position};
use crate::checkpoint::history::{HistoryLock, Record};
use crate::checkpoint::ledger::{Item, Ledger, Side};
use crate::checkpoint::state::{NEW_FOLDER, State};
use crate::checkpoint::{Result, journal, space};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Now,
    /// Some time ago, so git's HEAD says nothing of it.
    Earlier,
}

impl Book {
    /// Everything must have been settled. A turn that changed nothing leaves no record.
    pub fn close(mut self, lock: &HistoryLock, ending: Ending) -> Result<Ledger> {
        let folder = self.project.folder.clone();
        space::release_if_full(&folder);
        self.leave_new_objects();
        self.keep_folders();
        let (mut history, batch) = (lock.load()?, self.kept.batch());
        // It is there already if the process was killed just before it removed the journal.
        let is_there =
            |record: &Record| record.id == self.journal.id || record.batches.contains(&batch);
        if !self.ledger.is_empty() && !history.records.iter().any(is_there) {
            let (opening, head) = (&self.journal.opening, self.head(ending));
            let is_its_turn = |record: &&mut Record| {
                (&record.session, record.turn, record.side)
                    == (&opening.session, opening.turn, Side::After)
            };
            let mut record =
                Record::new(self.journal.id.clone(), &opening.session, opening.turn, head);
            let mut earlier =
                history.records.iter_mut().rev().find(is_its_turn).filter(|_| opening.is_tail);
            let load = |record: &&mut Record| Ledger::load(&self.store, record.ledger).ok();
            let mut whole = earlier.as_ref().and_then(load);
            let is_new = whole.is_none();
            let target = match (&mut earlier, &mut whole) {
                (Some(earlier), Some(whole)) => {
                    whole.append(self.ledger.clone());
                    if record.other_head.is_some() {
                        earlier.other_head.get_or_insert(earlier.head.clone());
                        earlier.head = record.head.clone();
                    }
                    &mut **earlier
                }
                _ => &mut record,
            };
            let ledger = whole.as_ref().unwrap_or(&self.ledger);
            target.ledger = ledger.save(&self.store)?;
            target.batches.push(batch);
            target.kept = self.kept.sweep(&target.batches, &ledger.kept());
            self.store.flush()?;
            if is_new {
                history.dismiss_leftovers();
                history.put(record);
            }
            lock.save(&mut history)?;
        }
        self.journal.remove()?;
        self.kept.retain(history.batches().chain(journal::batches_in(&folder)));
        Ok(self.ledger)
    }

    /// Unless the whole repository is new, only an object that was lost or overwritten is a change.
    fn leave_new_objects(&mut self) {
        let items = &self.ledger.items;
        let is_new = |folder| items.get(&folder).is_some_and(|item| !item.found().is_folder());
        let stays = items.iter().filter(|(path, item)| {
            let is_freshened =
                item.before.kept().is_some() && item.before.kept() == item.after.kept();
            git::part(path) == Some(Part::Object)
                && (item.found() == State::Absent || is_freshened)
                && !git::folder_of(path).is_some_and(is_new)
        });
        for path in stays.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.ledger.items.remove(&path);
        }
    }

    /// Someone else may have put a file in a folder that the turn made. If the turn then changed that
    /// file, the folder has to be there for it.
    fn keep_folders(&mut self) {
        let held = self.ledger.items.iter().filter(|(_, item)| item.before != State::Absent);
        let mut folders: BTreeSet<_> = held.map(|(path, _)| path.split().0).collect();
        while let Some(folder) = folders.pop_last().filter(|folder| !folder.is_root()) {
            folders.insert(folder.split().0);
            let now = || self.disk.look(&folder).map_or(NEW_FOLDER, |look| look.stamp.state(None));
            let mut item = self.ledger.items.remove(&folder).unwrap_or_else(|| {
                let now = Some(now()).filter(|&now| now == State::Absent).unwrap_or(NEW_FOLDER);
                Item::new(now, now, Side::After)
            });
            if !item.before.is_folder() {
                item.original = Some(item.found()).filter(|&it| it != State::Absent).map(Box::new);
                item.before = if item.after.is_folder() { item.after } else { NEW_FOLDER };
            }
            if item.before != item.after || item.original.is_some() {
                self.ledger.items.insert(folder, item);
            }
        }
    }

    /// Where HEAD must be for the turn to be undone, and where that puts it if the turn moved it.
    fn head(&self, ending: Ending) -> (Position, Option<Position>) {
        let (then, now) = (self.journal.opening.head.clone(), Position::of(&self.project.root));
        if self.ledger.items.keys().any(|path| git::part(path) == Some(Part::Ref)) {
            return (now, Some(then));
        }
        // The files that the turn found may belong to another branch than those that are there now.
        let is_unexplained = then.branch() != now.branch() || self.was_scanned;
        (if ending == Ending::Earlier || is_unexplained { then } else { now }, None)
    }
}
