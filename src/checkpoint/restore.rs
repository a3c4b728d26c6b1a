//! Undo, redo and rewind: choose the turns, log the intent, restore, log the result.

use std::collections::BTreeMap;

use super::apply::{apply, remove_drafts};
use super::history::{History, HistoryLock, Record};
use super::journal::{Opening, recover};
use super::ledger::{Ledger, Side, State, file_change};
use super::path::RelPath;
use super::plan::{Plan, Planner, Why};
use super::prune::share;
use super::scan::{Job, Pass, Reach, Scanner};
use super::store::{Held, Store};
use super::{CheckpointError, Checkpoints, Result, at};
use crate::audit::{Entry, Log, RestoreAction};
use crate::config::create_private_dir;
use crate::protocol::{LeftAlone, OnConflict, Restoration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restore {
    /// Takes back the latest turn that changed something. With `Force` straight after an undo that
    /// left paths alone, it takes those instead.
    Undo,
    /// Reverses the latest undo, putting back whatever that replaced.
    Redo,
    /// Undoes the session's turns from this number on.
    Rewind(u32),
}

#[derive(Clone, Copy)]
pub enum Asker<'a> {
    /// Any session's turn will do, and that session's log is written.
    CommandLine,
    /// Only this session's turns.
    Session { id: &'a str, log: &'a Log },
}

#[derive(Debug)]
pub struct Outcome {
    pub session: String,
    /// Of a rewind, the earliest.
    pub turn: u32,
    pub restoration: Restoration,
    /// Whether paths were left alone that undo does cover, and that `Force` may take.
    pub has_leftovers: bool,
}

/// The history and the store, which nobody else can restore from or prune while this lives.
pub struct Desk<'a> {
    project: &'a Checkpoints,
    pub store: Store,
    history: History,
    running: Vec<Opening>,
    lock: HistoryLock,
    _shared: Held,
}

/// What the restores of one request add up to.
#[derive(Default)]
struct Tally {
    moves: BTreeMap<RelPath, (State, State)>,
    left: BTreeMap<RelPath, Why>,
    notes: Vec<String>,
}

impl Checkpoints {
    /// Nothing is touched unless the intent could be logged.
    pub fn restore(
        &self,
        request: Restore,
        on_conflict: OnConflict,
        asker: Asker,
    ) -> Result<Outcome> {
        let session = match asker {
            Asker::CommandLine => None,
            Asker::Session { id, .. } => Some(id),
        };
        let mut desk = Desk::open(self, request)?;
        let records = desk.choose(request, on_conflict, session)?;
        let had_leftovers = desk.history.dismiss_leftovers();
        let mut tally = Tally::default();
        if let Some(moved) = desk.moved_head(&records) {
            if on_conflict == OnConflict::Keep {
                // The `--force` that this asks for must reach these turns, not those leftovers.
                if had_leftovers {
                    desk.lock.save(&mut desk.history)?;
                }
                return Err(moved.into());
            }
            tally.notes.push(moved.note());
        }
        let goal = request.goal();
        let ledgers = records.iter().map(|record| desk.intact_ledger(record, goal));
        let ledgers = ledgers.collect::<Result<Vec<_>>>()?;

        let (action, turn) = match request {
            Restore::Undo => (RestoreAction::Undo, records[0].turn),
            Restore::Redo => (RestoreAction::Redo, records[0].turn),
            Restore::Rewind(turn) => (RestoreAction::Rewind, turn),
        };
        let session = session.or(records.first().map(|record| &*record.session));
        let session = session.ok_or(CheckpointError::NothingTo(request.verb()))?.to_owned();
        let own_log;
        let log = match asker {
            Asker::Session { log, .. } => log,
            Asker::CommandLine => {
                own_log = Log::open(&self.data, &self.root, &session)?;
                &own_log
            }
        };
        log.append(Entry::RestoreIntent { action, turn: Some(turn), on_conflict })?;
        let done = records.into_iter().zip(ledgers).try_for_each(|(record, ledger)| {
            desk.carry_out(record, ledger, goal, on_conflict, &mut tally)
        });
        let outcome = tally.into_outcome(session, turn);
        let error = done.as_ref().err().map(ToString::to_string);
        let result =
            Entry::RestoreResult { action, restoration: outcome.restoration.clone(), error };
        let logged = log.append(result).and_then(|()| log.sync());
        done?;
        logged?;
        Ok(outcome)
    }

    /// What `Undo` from the command line would do.
    pub fn dry_run(&self, on_conflict: OnConflict) -> Result<Outcome> {
        let desk = Desk::open(self, Restore::Undo)?;
        let records = desk.choose(Restore::Undo, on_conflict, None)?;
        let mut ledger = desk.intact_ledger(&records[0], Side::Before)?;
        let mut tally = Tally::default();
        if let Some(moved) = desk.moved_head(&records) {
            let need = if on_conflict == OnConflict::Keep { " Undo needs --force." } else { "" };
            tally.notes.push(moved.note() + need);
        }
        tally.add(desk.plan(&mut ledger, Side::Before, on_conflict)?, &ledger);
        Ok(tally.into_outcome(records[0].session.clone(), records[0].turn))
    }
}

impl Restore {
    fn goal(self) -> Side {
        if self == Self::Redo { Side::After } else { Side::Before }
    }

    fn verb(self) -> &'static str {
        if self == Self::Redo { "redo" } else { "undo" }
    }
}

struct MovedHead {
    turn: u32,
    then: String,
    now: String,
}

impl MovedHead {
    fn note(&self) -> String {
        let Self { turn, then, now } = self;
        format!("Git's HEAD has moved since turn {turn} (from {then} to {now}).")
    }
}

impl From<MovedHead> for CheckpointError {
    fn from(MovedHead { turn, then, now }: MovedHead) -> Self {
        Self::HeadMoved { turn, then, now }
    }
}

impl<'a> Desk<'a> {
    pub fn open(project: &'a Checkpoints, request: Restore) -> Result<Self> {
        let folder = &project.folder;
        if matches!(request, Restore::Rewind(_)) {
            create_private_dir(folder).map_err(at(folder))?;
        } else if !folder.try_exists().map_err(at(folder))? {
            return Err(CheckpointError::NothingTo(request.verb()));
        }
        let (_shared, lock) = (share(folder)?, HistoryLock::take(folder)?);
        let store = Store::open(folder)?;
        let running = recover(project, &lock, &store)?;
        Ok(Self { project, store, history: lock.load()?, running, lock, _shared })
    }

    /// The turns to restore, in order: exactly one, unless it is a rewind.
    pub fn choose(
        &self,
        request: Restore,
        on_conflict: OnConflict,
        session: Option<&str>,
    ) -> Result<Vec<Record>> {
        let is_due = |record: &&Record| {
            let is_retried = record.has_leftovers && on_conflict == OnConflict::Force;
            session.is_none_or(|id| id == record.session)
                && (record.side != request.goal() || is_retried)
        };
        let mut due = self.history.records.iter().rev().filter(is_due);
        let pruned = match session {
            Some(id) => self.history.pruned.get(id),
            None => self.history.pruned.values().next_back(),
        };
        if let Restore::Rewind(turn) = request {
            if let Some(&last) = pruned.filter(|&&last| last >= turn) {
                return Err(CheckpointError::Pruned(last));
            }
            let mut records: Vec<_> = due.filter(|record| record.turn >= turn).cloned().collect();
            records.sort_by_key(|record| std::cmp::Reverse(record.turn));
            return Ok(records);
        }
        let record = due.next();
        // Whoever types `undo` means the latest turn, even if that has not ended.
        let is_later =
            |opening: &&Opening| record.is_none_or(|record| opening.started > record.moved);
        match (self.running.iter().find(is_later), record, pruned) {
            (Some(opening), ..) if session.is_none() => {
                Err(CheckpointError::Running(opening.session.clone()))
            }
            (_, Some(record), _) => Ok(vec![record.clone()]),
            (_, None, Some(&last)) if request == Restore::Undo => {
                Err(CheckpointError::Pruned(last))
            }
            _ => Err(CheckpointError::NothingTo(request.verb())),
        }
    }

    fn moved_head(&self, records: &[Record]) -> Option<MovedHead> {
        let now = self.project.head();
        let record = records.iter().find(|record| record.head != now)?;
        Some(MovedHead { turn: record.turn, then: record.head.clone(), now })
    }

    /// Fails unless everything that the restore may write can be read from the store.
    fn intact_ledger(&self, record: &Record, goal: Side) -> Result<Ledger> {
        let ledger = Ledger::load(&self.store, record.ledger)?;
        for item in ledger.items.values() {
            let targets = match goal {
                Side::Before => [Some(item.before), item.original],
                _ => [Some(item.after), None],
            };
            for object in targets.into_iter().flatten().filter_map(State::object) {
                self.store.get(object)?;
            }
        }
        Ok(ledger)
    }

    /// Whatever the plan would replace is in the store afterwards, however full that is.
    fn plan(&self, ledger: &mut Ledger, goal: Side, on_conflict: OnConflict) -> Result<Plan> {
        let scanner = Scanner::new(self.project);
        let paths: Vec<_> = ledger.items.keys().cloned().collect();
        let (store, reach) = (&self.store, Reach::Exactly(&paths));
        let job = Job { store, ceiling: u64::MAX, reach, pass: Pass::Before, cancelled: &|| false };
        let (root, present) = (&scanner.open_root()?, &scanner.scan(job, None)?);
        Ok(Planner { root, present, goal, on_conflict }.plan(ledger))
    }

    fn carry_out(
        &mut self,
        mut record: Record,
        mut ledger: Ledger,
        goal: Side,
        on_conflict: OnConflict,
        tally: &mut Tally,
    ) -> Result<()> {
        let root = Scanner::new(self.project).open_root()?;
        if record.side == Side::Between {
            remove_drafts(&root, ledger.items.keys());
        }
        let mut plan = self.plan(&mut ledger, goal, on_conflict)?;
        (record.side, record.head, record.has_leftovers) =
            (Side::Between, self.project.head(), false);
        self.save(record.clone(), &ledger)?;
        // What is about to be replaced may exist nowhere else.
        self.store.sync()?;

        apply(&root, &self.store, &mut plan, &std::mem::take(&mut ledger.reopened));
        for (_, item) in ledger.items.iter_mut().filter(|(path, _)| plan.actions.contains_key(path))
        {
            item.side = goal;
        }
        // A turn stays next in line while a write has failed, as on a full disk. Only `Force` gets
        // past a failure that lasts.
        let has_failed = plan.left.values().any(|why| matches!(why, Why::Failed(_)));
        if !has_failed || on_conflict == OnConflict::Force {
            record.side = goal;
        }
        record.has_leftovers = plan.left.values().any(Why::is_leftover);
        tally.add(plan, &ledger);
        self.save(record, &ledger)
    }

    fn save(&mut self, record: Record, ledger: &Ledger) -> Result<()> {
        self.history.put(Record { ledger: ledger.save(&self.store)?, ..record });
        self.store.flush()?;
        self.lock.save(&mut self.history)
    }
}

impl Tally {
    fn add(&mut self, plan: Plan, ledger: &Ledger) {
        for (path, action) in plan.actions {
            self.moves.entry(path).or_insert((action.from, action.to)).1 = action.to;
        }
        self.left.extend(plan.left);
        for note in &ledger.notes {
            if !self.notes.contains(note) {
                self.notes.push(note.clone());
            }
        }
    }

    fn into_outcome(self, session: String, turn: u32) -> Outcome {
        let moved = self.moves.iter().filter(|(_, (from, to))| from != to);
        let changes = moved.map(|(path, &(from, to))| file_change(path, from, to)).collect();
        let named = |(path, why): (&RelPath, &Why)| LeftAlone {
            path: path.to_string(),
            reason: why.text(),
        };
        let left_alone = self.left.iter().map(named).collect();
        let has_leftovers = self.left.values().any(Why::is_leftover);
        let restoration = Restoration { changes, left_alone, notes: self.notes };
        Outcome { session, turn, restoration, has_leftovers }
    }
}
