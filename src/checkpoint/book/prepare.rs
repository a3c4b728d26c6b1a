//! Keeps what a write is about to change, and notes how the write left it.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use indicatif::HumanBytes;

use super::{Book, OpenFiles};
use crate::checkpoint::caches::Judge;
use crate::checkpoint::disk::{Look, open_file};
use crate::checkpoint::links;
use crate::checkpoint::path::{RelPath, new_draft};
use crate::checkpoint::stamp::Stamp;
use crate::checkpoint::state::State;
use crate::checkpoint::touched::{Found, Left, Loan, Touch, identity};
use crate::checkpoint::{CheckpointError, space};
use crate::sandbox::{Loss, Unkept, Write};

/// A larger file is not copied again for each call that changes it.
const COPIED_AGAIN_UP_TO: u64 = 1 << 20;
/// Before a smaller copy, asking the disk for its room would cost more than failing.
const ROOM_CHECKED_FROM: u64 = 1 << 20;

/// What a write does to the content that is at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Harm {
    None,
    /// It loses this name.
    Unlink,
    Overwrite,
}

/// One write, from its preparation to its conclusion.
pub struct Operation {
    loss: Loss,
    pub(super) by_tool: bool,
    pub(super) paths: Vec<RelPath>,
    /// The content that was kept by a link, by its identity.
    linked: Vec<(u64, Loan)>,
    /// The identity of the content whose loan is to follow a change of its times.
    retimed: Option<u64>,
    /// The journal does not have all of its paths yet.
    is_new: bool,
}

impl Operation {
    pub(super) fn new(loss: Loss) -> Self {
        let (by_tool, paths, linked, retimed, is_new) = Default::default();
        Self { loss, by_tool, paths, linked, retimed, is_new }
    }

    /// A failure counts only while nothing may be lost.
    fn check(&self, path: &RelPath, result: io::Result<()>) -> Result<(), Unkept> {
        match result {
            Err(cause) if self.loss == Loss::Refused => {
                Err(Unkept { path: path.to_string(), cause: cause.to_string() })
            }
            _ => Ok(()),
        }
    }
}

impl Book {
    /// One system call of a command.
    pub fn around(
        &mut self,
        write: Write,
        loss: Loss,
        open: &mut OpenFiles,
        perform: &mut dyn FnMut() -> Option<u64>,
    ) -> Result<(), Unkept> {
        let mut operation = Operation::new(loss);
        let ready =
            self.prepare(write, open, &mut operation).and_then(|()| self.commit(&operation));
        if ready.is_ok()
            && let Some(inode) = perform()
        {
            open.entry(inode).or_default();
        }
        if let (Write::Link(_), [path]) = (write, &operation.paths[..])
            && let Ok(Look { stamp, links: 2 }) = self.disk.look(path)
            && stamp.is_file()
        {
            self.second_names.insert(stamp.inode, path.clone());
        }
        self.conclude(operation, open);
        ready
    }

    fn prepare(
        &mut self,
        write: Write,
        open: &OpenFiles,
        work: &mut Operation,
    ) -> Result<(), Unkept> {
        let (path, other) = match write {
            Write::Unnamed => return Ok(()),
            Write::Rename { from, to } | Write::Exchange(from, to) => (from, Some(to)),
            Write::Create(path)
            | Write::Link(path)
            | Write::Content(path)
            | Write::Attributes(path)
            | Write::Times(path)
            | Write::Remove(path) => (path, None),
        };
        match (write, self.disk.locate(path), other.and_then(|other| self.disk.locate(other))) {
            (_, None, None) => Ok(()),
            (Write::Exchange(..), Some(one), Some(other)) => {
                self.moving(&one, &other, Harm::None, work)?;
                self.moving(&other, &one, Harm::None, work)
            }
            (_, Some(from), Some(to)) => self.moving(&from, &to, Harm::Unlink, work),
            (Write::Content(_) | Write::Attributes(_) | Write::Times(_), Some(path), _) => {
                self.in_place(&path, write, open, work)
            }
            (_, Some(path), None) | (_, None, Some(path)) => self.keep(&path, Harm::Unlink, work),
        }
    }

    fn moving(
        &mut self,
        from: &RelPath,
        to: &RelPath,
        harm: Harm,
        work: &mut Operation,
    ) -> Result<(), Unkept> {
        self.keep(from, Harm::None, work)?;
        self.keep(to, harm, work)?;
        for inner in self.below(from, work)? {
            self.keep(&from.join_all(&inner), Harm::None, work)?;
            self.keep(&to.join_all(&inner), Harm::None, work)?;
        }
        Ok(())
    }

    pub(super) fn below(&self, path: &RelPath, work: &Operation) -> Result<Vec<RelPath>, Unkept> {
        self.disk.below(path).or_else(|cause| work.check(path, Err(cause)).map(|()| Vec::new()))
    }

    /// The write reaches every name of the file. If some are not ours to keep, this one gets a file
    /// of its own first, and the others stay as they are.
    fn in_place(
        &mut self,
        path: &RelPath,
        write: Write,
        open: &OpenFiles,
        work: &mut Operation,
    ) -> Result<(), Unkept> {
        let Some(look) = self.note(path, work)? else { return Ok(()) };
        let harm = if matches!(write, Write::Content(_)) { Harm::Overwrite } else { Harm::None };
        if !look.stamp.is_folder() && look.links > 1 && !open.contains_key(&look.stamp.inode) {
            let names = links::names(&self.disk, path, look);
            let can_part = look.stamp.is_file() && !matches!(write, Write::Times(_));
            if names.len() as u64 == look.links || !can_part {
                names.iter().try_for_each(|name| self.note(name, work).map(drop))?;
            } else {
                let draft = new_draft();
                self.note(&path.split().0.join(draft.as_bytes()), work)?;
                self.secure(path, look, Harm::Unlink, work)?;
                self.parted.extend(work.linked.iter().map(|(_, loan)| loan.id));
                self.commit(work)?;
                let separated = links::separate(&self.disk, path, Path::new(&draft));
                let cause = |cause| {
                    format!("it has other hard links, and cannot be parted from them ({cause})")
                };
                return work.check(path, separated.map_err(|it| io::Error::other(cause(it))));
            }
        }
        if matches!(write, Write::Times(_)) && self.touched.loan(path, look.stamp).is_some() {
            work.retimed = Some(identity(path, look.stamp));
        }
        self.secure(path, look, harm, work)
    }

    pub(super) fn keep(
        &mut self,
        path: &RelPath,
        harm: Harm,
        work: &mut Operation,
    ) -> Result<(), Unkept> {
        self.note(path, work)?.map_or(Ok(()), |look| self.secure(path, look, harm, work))
    }

    /// Records what is at a path, unless that is how we left it. `None` if it cannot be looked at.
    fn note(&mut self, path: &RelPath, work: &mut Operation) -> Result<Option<Look>, Unkept> {
        let look = match self.disk.look(path) {
            Ok(look) => look,
            Err(cause) => return work.check(path, Err(cause)).map(|()| None),
        };
        let mut found = None;
        if !self.touched.paths.get(path).is_some_and(|pending| pending.left.allows(look.stamp)) {
            let state = self.state_of(path, look.stamp).map_err(io::Error::other);
            let unread = || State::Unread { mark: look.stamp.mark() };
            let state = state.or_else(|cause| work.check(path, Err(cause)).map(|()| unread()))?;
            found = Some(Found { state, stamp: look.stamp, by_tool: work.by_tool });
            work.is_new = true;
        }
        self.touch(Touch { path: path.clone(), found, left: Left::Changing });
        work.paths.push(path.clone());
        Ok(Some(look))
    }

    fn state_of(&mut self, path: &RelPath, stamp: Stamp) -> Result<State, CheckpointError> {
        let mut state = self.disk.state(path, stamp, &self.store)?;
        let State::File(file) = &mut state else { return Ok(state) };
        let earlier = self.ledger.items.get(path).filter(|item| !item.traits.is_mixed);
        if let Some(State::File(left)) = earlier.map(|item| item.after)
            && stamp.size > COPIED_AGAIN_UP_TO
            && left == *file
            && !self.touched.paths.contains_key(path)
        {
            return Ok(State::File(left));
        }
        let loan = match self.touched.loan(path, stamp) {
            Some(loan) => *loan,
            None => Loan { id: self.kept.new_id(), version: stamp.version(), content: None },
        };
        self.touched.loans.insert(identity(path, stamp), loan);
        (file.kept, file.content) = (Some(loan.id), loan.content);
        Ok(state)
    }

    /// Keeps the content at a path, if some state needs it and the write would harm it.
    fn secure(
        &mut self,
        path: &RelPath,
        look: Look,
        harm: Harm,
        work: &mut Operation,
    ) -> Result<(), Unkept> {
        let loan = self.touched.loan(path, look.stamp).filter(|_| harm != Harm::None);
        let Some(&mut loan) = loan else { return Ok(()) };
        let identity = identity(path, look.stamp);
        // Linking a file and then unlinking it is a way to rename it.
        let is_home = |name: &RelPath| {
            self.touched.paths.get(name).is_some_and(|it| it.found.state == State::Absent)
                && !work.paths.contains(name)
                && self.disk.look(name).is_ok_and(|other| other.stamp == look.stamp)
        };
        if harm == Harm::Unlink
            && look.links == 2
            && self.second_names.get(&identity).is_some_and(is_home)
        {
            return Ok(());
        }
        match self.link_or_copy(path, look.stamp, loan, harm) {
            Ok(true) => work.linked.push((identity, loan)),
            Ok(false) => {}
            Err(cause) => {
                let pending = self.touched.paths.get(path);
                let is_own = pending.is_some_and(|it| it.found.state.kept() == Some(loan.id));
                let was_there = |path: &RelPath| self.was_there(path);
                let cache = Judge::new(&self.disk, &self.rules, &was_there).depth(path, false);
                let was_moved_here = !is_own || self.was_there(path) == Some(false);
                if cache.is_none() || was_moved_here {
                    work.check(path, Err(cause))?;
                }
                if let Some(pending) = self.touched.paths.get_mut(path).filter(|_| is_own) {
                    pending.found.state = State::Unread { mark: look.stamp.mark() };
                }
            }
        }
        self.touched.loans.remove(&identity);
        Ok(())
    }

    /// Returns whether it made a link.
    fn link_or_copy(
        &mut self,
        path: &RelPath,
        stamp: Stamp,
        loan: Loan,
        harm: Harm,
    ) -> io::Result<bool> {
        let limits = &self.project.limits;
        if stamp.size > limits.file_bytes() {
            let cause = format!("its {} are more than undo.max_file_mib", HumanBytes(stamp.size));
            return Err(io::Error::other(cause));
        }
        let (dir, name) = self.disk.parent(path)?;
        if harm == Harm::Unlink && self.kept.link(loan.id, &dir, &name).is_ok() {
            return Ok(true);
        }
        let (room, folder) =
            (limits.store_bytes().saturating_sub(self.copied), &self.project.folder);
        let may_take = |needed| {
            let lack = if needed > room {
                "this turn has no room left for that under undo.max_store_mib"
            } else if needed >= ROOM_CHECKED_FROM && needed > space::free(folder) {
                "the disk of the data folder has no room for that"
            } else {
                return Ok(());
            };
            Err(io::Error::other(format!("a copy takes {}, and {lack}", HumanBytes(needed))))
        };
        self.copied += self.kept.copy(loan.id, &open_file(&dir, &name)?, may_take)?;
        Ok(false)
    }

    /// After this, the write may happen: a turn that is cut off can still be undone.
    pub(super) fn commit(&mut self, work: &Operation) -> Result<(), Unkept> {
        let written = self.flush();
        // On a full disk a command can still remove what it has made.
        work.paths.first().filter(|_| work.is_new).map_or(Ok(()), |path| work.check(path, written))
    }

    pub(super) fn conclude(&mut self, work: Operation, open: &mut OpenFiles) {
        let mut linked: HashMap<_, _> = work.linked.into_iter().collect();
        for path in work.paths {
            let Ok(Look { stamp, .. }) = self.disk.look(&path) else {
                self.touch(Touch { path, found: None, left: Left::Mixed });
                continue;
            };
            let identity = identity(&path, stamp);
            // The write failed, or only moved the file. Some programs refuse one that has two names.
            if let Some(loan) = linked.remove(&identity).filter(|it| it.version == stamp.version())
            {
                self.kept.remove(loan.id);
                self.touched.loans.insert(identity, loan);
            }
            if let Some(loan) = self.touched.loans.get_mut(&identity)
                && work.retimed == Some(identity)
            {
                loan.version = stamp.version();
            }
            let left = match open.get_mut(&stamp.inode).filter(|_| stamp.is_file()) {
                Some(names) if names.contains(&path) => Left::Open(stamp.inode),
                Some(names) => {
                    names.push(path.clone());
                    Left::Open(stamp.inode)
                }
                None => Left::As(stamp),
            };
            self.touch(Touch { path, found: None, left });
        }
    }
}
