//! Turns the touched paths into changes, by looking at what is there now.

use std::collections::{HashMap, HashSet};
use std::fs;

use super::Book;
use crate::checkpoint::caches::Judge;
use crate::checkpoint::disk::read_whole;
use crate::checkpoint::git::{self, Part};
use crate::checkpoint::kept::KeptId;
use crate::checkpoint::ledger::{CacheDepth, Change, Delta, Traits};
use crate::checkpoint::path::{RelPath, new_draft};
use crate::checkpoint::stamp::Stamp;
use crate::checkpoint::state::{File, State, Version};
use crate::checkpoint::store::Hash;
use crate::checkpoint::touched::{Found, Left, Loan, Pending, identity};
use crate::checkpoint::{Result, space};

/// Past this much in one call, files are known by their size and time. Each counts as at least the
/// second figure, for the cost of opening it.
const HASHED_PER_CALL: u64 = 1 << 30;
const LEAST_COST: u64 = 32 << 10;
pub const HASHED_UP_TO: u64 = 256 << 20;
/// New content is stored so that `diff` can show it after the file has changed again.
const STORED_UP_TO: u64 = 1 << 20;
const STORED_PER_TURN: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub enum Moment<'a> {
    /// Writes that are under way, and files that are open, stay pending.
    BetweenCalls,
    /// The next book has found these states in files that are open.
    End(&'a [(RelPath, State)]),
    /// The process was last alive at this time.
    CutOff(i64),
}

struct Budget {
    hashed: u64,
    stored: u64,
}

impl Budget {
    fn allows_hashing(&mut self, size: u64) -> bool {
        let left = self.hashed.checked_sub(size.max(LEAST_COST)).filter(|_| size <= HASHED_UP_TO);
        left.map(|left| self.hashed = left).is_some()
    }
}

struct Settled {
    path: RelPath,
    pending: Pending,
    stamp: Stamp,
    after: State,
    traits: Traits,
}

impl Book {
    pub fn settle(&mut self, moment: Moment) -> Result<Delta> {
        let mut delta = Delta { is_exact: true, ..Delta::default() };
        if self.touched.paths.is_empty() {
            return Ok(delta);
        }
        let is_last = !matches!(moment, Moment::BetweenCalls);
        if is_last {
            self.conclude_cut_off();
        }
        let room = [self.project.limits.store_bytes(), space::free(&self.project.folder)];
        let room = (room[0].min(room[1]) / 8).min(STORED_PER_TURN);
        let mut budget =
            Budget { hashed: HASHED_PER_CALL, stored: room.saturating_sub(self.stored) };
        let mut settled = Vec::with_capacity(self.touched.paths.len());
        for (path, stamp, cache) in self.survey(is_last) {
            let Some(pending) = self.touched.paths.remove(&path) else { continue };
            let is_late = matches!((moment, pending.left), (Moment::CutOff(ended), Left::Changing | Left::Open(_)) if stamp.ctime > ended);
            let is_mixed = is_late || !pending.left.allows(stamp);
            let is_open = matches!(pending.left, Left::Open(_)) && !is_mixed;
            let only_theirs =
                matches!(pending.left, Left::As(left) if left.is_like(pending.found.stamp));
            if is_mixed && only_theirs && pending.original.is_none() {
                continue;
            }
            let handed = match moment {
                Moment::End(handed) if is_open => handed.iter().find(|(open, _)| *open == path),
                _ => None,
            };
            let after = match handed {
                Some(&(_, State::File(file))) => {
                    State::File(File { kept: Some(self.kept.new_id()), ..file })
                }
                _ => self.describe(&path, stamp, cache, &mut budget),
            };
            let traits = Traits { is_mixed, is_open, cache, moved_in: false };
            settled.push(Settled { path, pending, stamp, after, traits });
        }
        self.stored = room.saturating_sub(budget.stored);
        let moved: HashMap<_, _> =
            self.touched.loans.values().filter_map(|loan| Some((loan.id, loan.content?))).collect();
        settled.iter_mut().for_each(|one| self.compare_alike(one, &moved, &mut budget));
        let changed = settled.iter().filter(|one| one.pending.found.state != one.after);
        let needed = changed.filter_map(|one| one.pending.found.state.kept()).collect();
        settled.into_iter().for_each(|one| self.conclude_change(one, is_last, &needed, &mut delta));
        Ok(delta)
    }

    /// The paths that are due, each with its stamp and the cache that it lies in.
    fn survey(&self, is_last: bool) -> Vec<(RelPath, Stamp, CacheDepth)> {
        let was_there = |path: &RelPath| self.was_there(path);
        let mut judge = Judge::new(&self.disk, &self.rules, &was_there);
        let due = self.touched.paths.iter().filter(|(_, it)| is_last || it.left != Left::Changing);
        let survey = |(path, pending): (&RelPath, &Pending)| {
            // A command may have closed the folder behind itself.
            let stamp = match (self.disk.look(path), pending.left) {
                (Ok(look), _) => look.stamp,
                (Err(_), Left::As(left)) => left,
                (Err(_), _) => Stamp::UNKNOWN,
            };
            let is_folder = stamp.is_folder() || pending.found.stamp.is_folder();
            let is_passing = !stamp.exists() && !pending.found.stamp.exists();
            let is_judged = !pending.found.by_tool && !is_passing;
            (path.clone(), stamp, is_judged.then(|| judge.depth(path, is_folder)).flatten())
        };
        due.map(survey).collect()
    }

    fn describe(
        &mut self,
        path: &RelPath,
        stamp: Stamp,
        cache: CacheDepth,
        budget: &mut Budget,
    ) -> State {
        let mut state = match cache {
            Some(_) if !stamp.is_link() => stamp.state(None),
            _ => self.disk.state(path, stamp, &self.store).unwrap_or_else(|_| stamp.state(None)),
        };
        let State::File(file) = &mut state else { return state };
        let loan = self.touched.loan(path, stamp);
        file.content = loan.as_ref().and_then(|loan| loan.content);
        if file.content.is_none()
            && is_worth_hashing(path, cache)
            && budget.allows_hashing(stamp.size)
        {
            let is_stored = stamp.size <= STORED_UP_TO.min(budget.stored);
            let read = |opened: fs::File| match is_stored {
                true => self.store.put(&read_whole(opened, STORED_UP_TO).ok()?).ok(),
                false => Hash::of_file(&opened).ok(),
            };
            file.content = self.disk.file(path).ok().and_then(read);
            budget.stored -= if is_stored { stamp.size } else { 0 };
        }
        file.kept = Some(match loan {
            Some(loan) => {
                loan.content = file.content;
                loan.id
            }
            None => self.kept.new_id(),
        });
        state
    }

    /// Makes a state say what its kept copy holds, though the file may have grown while it was copied.
    pub(super) fn describe_copy(&self, state: &mut State) {
        if let State::File(File {
            kept: Some(id), version: Some(Version(size, _)), content, ..
        }) = state
            && let Ok(copy) = self.kept.open(*id)
            && let Ok(metadata) = copy.metadata()
        {
            *size = metadata.len();
            *content = (*size <= HASHED_UP_TO).then(|| Hash::of_file(&copy).ok()).flatten();
        }
    }

    /// Gives the state before its hash, and both states theirs if nothing else could tell them apart.
    fn compare_alike(&self, one: &mut Settled, moved: &HashMap<KeptId, Hash>, budget: &mut Budget) {
        let Settled { path, pending: Pending { found, .. }, stamp, after, traits } = one;
        let State::File(before @ File { kept: Some(_), .. }) = &mut found.state else { return };
        let of_kept = |file: &File| Hash::of_file(&self.kept.open(file.kept?).ok()?).ok();
        before.content = before.content.or_else(|| moved.get(&before.kept?).copied());
        if before.content.is_none()
            && is_worth_hashing(path, traits.cache)
            && budget.allows_hashing(before.size().unwrap_or(0))
        {
            before.content = of_kept(before);
        }
        if let State::File(after) = after
            && before.content.and(after.content).is_none()
            && before.version == after.version
            && before.kept != after.kept
            && *stamp != found.stamp
        {
            before.content = before.content.or_else(|| of_kept(before));
            after.content = self.disk.file(path).and_then(|file| Hash::of_file(&file)).ok();
        }
    }

    fn conclude_change(
        &mut self,
        one: Settled,
        is_last: bool,
        needed: &HashSet<KeptId>,
        delta: &mut Delta,
    ) {
        let Settled { path, pending: Pending { mut found, original, left }, stamp, after, traits } =
            one;
        let (before, stays) = (found.state, traits.is_open && !is_last);
        if let Some(original) = &original {
            let traits = Traits { is_mixed: true, ..traits };
            let ours = State::Unread { mark: 0 };
            delta.changes.push(Change {
                path: path.clone(),
                before: **original,
                after: ours,
                traits,
            });
        }
        let is_untouched = before.is_unread() && stamp == found.stamp;
        if original.is_some() || (before != after && !is_untouched) {
            let item = self.ledger.items.get(&path);
            let first = item.map(|item| item.before).filter(|&first| first == after);
            found = Found { state: first.unwrap_or(after), stamp, ..found };
            delta.changes.push(Change { path: path.clone(), before, after, traits });
        } else if let Some(id) =
            before.kept().filter(|id| !traits.is_open && self.parted.contains(id))
        {
            let draft = new_draft();
            let _ = self.disk.parent(&path).and_then(|(dir, name)| {
                self.kept.bring_back(id, &dir, draft.as_ref())?;
                let placed = dir.rename(&draft, &dir, name);
                dir.remove_file(&draft).or(placed)
            });
            let _ = !needed.contains(&id) && self.kept.remove(id);
        } else if let State::File(File { kept: Some(id), content, .. }) = before
            && !traits.is_open
            && !needed.contains(&id)
            && self.kept.remove(id)
        {
            // No copy stays of a file that was only opened, which may be a secret.
            self.copied = self.copied.saturating_sub(stamp.size);
            self.touched
                .loans
                .insert(identity(&path, stamp), Loan { id, version: stamp.version(), content });
        }
        if stays {
            self.touched.paths.insert(path, Pending { found, original: None, left });
        }
    }
}

fn is_worth_hashing(path: &RelPath, cache: CacheDepth) -> bool {
    cache.is_none() && git::part(path) != Some(Part::Object)
}
