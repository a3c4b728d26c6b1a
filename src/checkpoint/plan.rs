//! Decides what a restore does to each path of a ledger, given the project as it is now.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::contents::Contents;
use super::disk::{Disk, open_file, read_whole};
use super::git::{self, Part, Position};
use super::kept::{Kept, KeptId};
use super::ledger::{CacheDepth, Item, Ledger, Side};
use super::path::{RESTORE_DRAFT, RelPath};
use super::present::Present;
use super::refs::{self, Loose};
use super::stamp::Stamp;
use super::state::{Attributes, File, NEW_FOLDER, State};
use super::store::Store;
use super::why::Why;
use crate::protocol::OnConflict;

/// A smaller file cannot hold much of one that was too large to keep, even compressed.
const SMALLEST_COPY: u64 = 1024;
/// Up to this size a file with other names is copied, so that it does not gain one more.
const COPIED_UP_TO: u64 = 16 << 20;

pub struct Action {
    pub from: State,
    pub to: State,
    /// Of the file or link that is there now, to notice if it changes in the meantime.
    pub mark: Option<Stamp>,
    pub cache: CacheDepth,
    /// `from` is what the turn, or the last restore, left.
    pub is_ours: bool,
}

#[derive(Default)]
pub struct Plan {
    pub actions: BTreeMap<RelPath, Action>,
    pub left: BTreeMap<RelPath, Why>,
    /// Content that is to go to another path, and where it is now.
    moved: HashMap<KeptId, RelPath>,
    /// What is replaced is not kept, so that the disk gets its room back.
    pub frees_room: bool,
}

pub struct Planner<'a> {
    pub disk: &'a Disk,
    pub store: &'a Store,
    pub kept: &'a mut Kept,
    pub present: &'a Present<'a>,
    pub goal: Side,
    pub on_conflict: OnConflict,
}

impl Planner<'_> {
    /// Changes nothing on disk.
    pub fn plan(&mut self, ledger: &mut Ledger) -> Plan {
        let mut plan = Plan::default();
        let mut objections = self.mind_refs(ledger);
        for (path, item) in &mut ledger.items {
            if self.goal == Side::Before && item.original.is_some() {
                self.go_past_the_user(path, item, &mut plan);
            }
            if item.side != self.goal {
                match objections.remove(path).map_or_else(|| self.judge(path, item), Err) {
                    Ok(Some(action)) => drop(plan.actions.insert(path.clone(), action)),
                    Ok(None) => (item.side, item.traits.is_mixed) = (self.goal, false),
                    Err(why) => drop(plan.left.insert(path.clone(), why)),
                }
            }
        }
        self.require_contents(&mut plan);
        if self.on_conflict == OnConflict::Keep {
            self.spare_open_files(ledger, &mut plan);
            self.spare_only_copies(ledger, &mut plan);
            self.mind_folders(&mut plan);
            spare_changed_caches(ledger, &mut plan);
        }
        self.mind_folders(&mut plan);
        for path in ledger.uncovered.keys() {
            plan.left.insert(path.clone(), Why::UncoveredFolder);
        }
        plan
    }

    /// The first path for which git's state and the files would no longer belong together.
    pub fn clash<'p>(&self, ledger: &Ledger, plan: &'p Plan) -> Option<&'p RelPath> {
        let is_due = |(path, item): (&RelPath, &Item)| {
            item.side != self.goal && git::part(path) == Some(Part::Ref)
        };
        let moves_refs = ledger.items.iter().any(is_due);
        let clashes = |(path, why): &(&RelPath, &Why)| match git::part(path) {
            Some(part) => part.is_state() && why.fails(),
            None if path.split().1 == git::FOLDER => **why == Why::FolderInUse || why.fails(),
            None => moves_refs && why.fails(),
        };
        let clash = plan.left.iter().rfind(clashes).map(|(path, _)| path);
        clash.filter(|_| self.on_conflict == OnConflict::Keep)
    }

    /// Keeps what the plan replaces, unless that is more than `room` and the turn's own. Leaves in the
    /// ledger all that is needed to finish the plan or to reverse it: the paths to be changed are
    /// `Between`, and whatever `--force` replaces has become their other state.
    pub fn commit(&mut self, ledger: &mut Ledger, plan: &mut Plan, room: u64) {
        self.keep_replaced(plan, room);
        self.mind_folders(plan);
        for (path, action) in &plan.actions {
            let made = Item::new(action.from, action.from, Side::Between);
            let item = ledger.items.entry(path.clone()).or_insert(made);
            let from = if is_half_way(item, action.from) {
                item.towards(self.goal).1
            } else {
                action.from
            };
            item.aim(self.goal, action.to, from);
            (item.side, item.traits.is_mixed) = (Side::Between, false);
            let folder = path.split().0;
            if let State::Folder { mode, .. } = self.present.state(&folder)
                && mode & 0o700 != 0o700
            {
                ledger.reopened.entry(folder).or_insert(mode);
            }
        }
        for (folder, &mode) in &self.present.unlocked {
            ledger.reopened.entry(folder.clone()).or_insert(mode);
        }
    }

    /// Refs go by their values. Gives those that no restore may touch, and makes the item of a
    /// `packed-refs` that has changed since one that changes only the turn's refs in it.
    fn mind_refs(&self, ledger: &mut Ledger) -> HashMap<RelPath, Why> {
        let (mut objections, mut merged) = (HashMap::new(), Vec::new());
        let (contents, head) =
            (Contents::new(self.store, self.kept, self.disk, ledger), OnceCell::new());
        let due = ledger.items.iter().filter(|(_, item)| item.side != self.goal);
        for (path, item) in due.filter(|(path, _)| git::part(path) == Some(Part::Ref)) {
            let ((to, expected), now) = (item.towards(self.goal), self.present.state(path));
            let read = |state| match state {
                State::Absent => Some(Vec::new()),
                _ => contents.read(path, state, refs::LIMIT).ok().flatten(),
            };
            if let Some(loose) =
                Loose::at(self.disk, path).filter(|_| !item.states().any(State::is_folder))
            {
                let branch = head.get_or_init(|| Position::of(self.disk.path())).branch();
                let why = if now == State::Absent && to == now && loose.was_packed(ledger) {
                    Why::Packed
                } else if now != to && loose.is_checked_out(ledger, branch) {
                    Why::CheckedOut
                } else if now != to && read(to).is_some_and(|value| loose.dangles(&value, ledger)) {
                    Why::Pruned
                } else {
                    continue;
                };
                objections.insert(path.clone(), why);
            } else if path.split().1 == refs::PACKED && now != expected && now != to {
                let bytes = self.disk.file(path).and_then(|file| read_whole(file, refs::LIMIT));
                let all = bytes.ok().zip(read(expected).zip(read(to)));
                let merge = all.map(|(now, (from, to))| refs::merge_packed(&now, &from, &to));
                let merge = merge
                    .filter(|(_, is_clean)| *is_clean || self.on_conflict == OnConflict::Force);
                match (merge.and_then(|(bytes, _)| self.store.put(&bytes).ok()), now) {
                    (content @ Some(_), State::File(File { mode, .. })) => merged.push((
                        path.clone(),
                        State::File(File { content, mode, ..File::default() }),
                        now,
                    )),
                    _ => drop(objections.insert(path.clone(), Why::Changed)),
                }
            }
        }
        drop(contents);
        for (path, to, now) in merged {
            ledger.items.entry(path).and_modify(|item| item.aim(self.goal, to, now));
        }
        objections
    }

    /// Whatever another program wrote afterwards would go to a file that has left the project.
    fn spare_open_files(&self, ledger: &Ledger, plan: &mut Plan) {
        let is_replaced = |action: &Action| action.from.file().is_some();
        if plan.actions.values().any(is_replaced) {
            for path in self.disk.open_for_writing() {
                let is_jobs = ledger.items.get(&path).is_some_and(|item| item.traits.is_open);
                if !is_jobs && plan.actions.get(&path).is_some_and(is_replaced) {
                    plan.actions.remove(&path);
                    plan.left.insert(path, Why::InUse);
                }
            }
        }
    }

    fn go_past_the_user(&self, path: &RelPath, item: &mut Item, plan: &mut Plan) {
        if self.on_conflict == OnConflict::Keep {
            plan.left.insert(path.clone(), Why::Shared);
        } else if let Some(original) = item.original.take() {
            if item.side == Side::Before {
                (item.after, item.side) = (item.before, Side::After);
            }
            item.before = *original;
        }
    }

    fn judge(&mut self, path: &RelPath, item: &Item) -> Result<Option<Action>, Why> {
        let (mut to, expected) = item.towards(self.goal);
        let mut from = self.present.state(path);
        let is_forced = self.on_conflict == OnConflict::Force;
        let is_ours = from == expected && !item.traits.is_mixed;
        if from == to {
            return Ok(None);
        } else if to.is_unread() || (expected.is_unread() && to == State::Absent) {
            // An unread file that is new may be an old one renamed, of which there is no copy.
            return Err(Why::NotKept);
        } else if from.is_unread() {
            return Err(Why::CannotKeep);
        } else if item.traits.is_mixed && !is_forced {
            return Err(Why::Mixed);
        } else if !is_ours && !is_forced && !is_half_way(item, from) {
            return Err(Why::Changed);
        }
        if let State::File(now) = &mut from {
            let is_stored = now.content.is_some_and(|hash| self.store.has(hash));
            let same = expected.kept().filter(|_| is_ours);
            now.kept = same.or_else(|| (!is_stored).then(|| self.kept.new_id()));
            if let State::File(File { attributes: unknown @ Attributes::Unknown, .. }) = &mut to {
                *unknown = now.attributes;
            }
        }
        let stamp = self.present.look(path).stamp;
        let mark = (stamp.exists() && !stamp.is_folder()).then_some(stamp);
        Ok(Some(Action { from, to, mark, cache: item.traits.cache, is_ours }))
    }

    fn require_contents(&self, plan: &mut Plan) {
        let here =
            plan.actions.iter().filter_map(|(path, it)| Some((it.from.kept()?, path.clone())));
        let mut here: HashMap<_, _> = here.collect();
        let mut moved = HashMap::new();
        let is_missing = |_: &RelPath, action: &mut Action| {
            let Some(id) = action.to.kept().filter(|&id| !self.kept.has(id)) else { return false };
            moved.extend(here.remove_entry(&id));
            !moved.contains_key(&id) && !action.to.hash().is_some_and(|hash| self.store.has(hash))
        };
        let missing = plan.actions.extract_if(.., is_missing);
        plan.left.extend(missing.map(|(path, _)| (path, Why::Missing)));
        plan.moved = moved;
    }

    /// A file that cannot come back may live on in one that the turn moved, compressed or converted.
    fn spare_only_copies(&self, ledger: &Ledger, plan: &mut Plan) {
        if self.goal != Side::Before {
            return;
        }
        let stuck = || plan.left.keys().filter(|it| !plan.actions.contains_key(it));
        let stuck = || stuck().filter_map(|path| ledger.items.get_key_value(path));
        let stranded: HashSet<_> = stuck().filter_map(|(_, item)| item.before.kept()).collect();
        let unread: HashSet<_> = ledger.items.values().filter_map(|it| it.after.mark()).collect();
        let has_lost = stuck().any(|(path, item)| {
            // One that is still there under another name was only renamed.
            let is_lost = item.before.mark().is_some_and(|mark| !unread.contains(&mark));
            item.after == State::Absent
                && item.traits.cache.is_none()
                && (is_lost || plan.left[path] == Why::Missing)
        });
        let why = |path: &RelPath, action: &Action| {
            if ledger.items.get(path).is_some_and(|item| item.traits.moved_in) {
                return Some(Why::MovedIn);
            }
            let is_stranded = action.from.kept().is_some_and(|id| stranded.contains(&id));
            let may_be_copy = action.to == State::Absent && action.from.size() >= SMALLEST_COPY;
            (is_stranded || (has_lost && may_be_copy)).then_some(Why::MayBeOnlyCopy)
        };
        let spared =
            plan.actions.iter().filter_map(|(path, it)| Some((path.clone(), why(path, it)?)));
        for (path, why) in spared.collect::<Vec<_>>() {
            plan.actions.remove(&path);
            plan.left.insert(path, why);
        }
    }

    fn keep_replaced(&mut self, plan: &mut Plan, room: u64) {
        let mut failed = HashSet::new();
        for (&id, path) in &plan.moved {
            if !self.keep(id, path, true) {
                failed.insert(id);
            }
        }
        // Names that all leave together can come back as one file.
        let mut leaving: HashMap<u64, u64> = HashMap::new();
        plan.actions
            .values()
            .filter_map(|it| it.mark)
            .for_each(|it| *leaving.entry(it.inode).or_default() += 1);
        let present = self.present;
        let leaves_whole = |path: &RelPath| {
            leaving.get(&present.look(path).stamp.inode) >= Some(&present.look(path).links)
        };
        let is_due = |path: &RelPath, action: &Action| {
            let is_stored = action.from.hash().is_some_and(|hash| self.store.has(hash));
            let is_linked = present.look(path).links > 1 && leaves_whole(path);
            action
                .from
                .kept()
                .filter(|id| (!is_stored || is_linked) && !plan.moved.contains_key(id))
        };
        let due = plan.actions.iter().filter_map(|(path, it)| Some((path, it, is_due(path, it)?)));
        let due: Vec<_> = due.collect();
        let own = due.iter().filter(|(_, action, _)| action.is_ours);
        let frees_room = own.map(|(_, action, _)| action.from.size()).sum::<u64>() > room;
        for (path, _, id) in due.into_iter().filter(|(_, it, _)| !(frees_room && it.is_ours)) {
            if !self.keep(
                id,
                path,
                leaves_whole(path) || present.look(path).stamp.size > COPIED_UP_TO,
            ) {
                failed.insert(id);
            }
        }
        let has_failed = |state: State| state.kept().is_some_and(|id| failed.contains(&id));
        let failed = plan.actions.extract_if(.., |_, it| has_failed(it.from) || has_failed(it.to));
        plan.left.extend(failed.map(|(path, _)| (path, Why::CannotKeep)));
        plan.frees_room = frees_room;
    }

    fn keep(&mut self, id: KeptId, path: &RelPath, may_link: bool) -> bool {
        self.kept.has(id)
            || self.disk.parent(path).is_ok_and(|(dir, name)| {
                (may_link && self.kept.link(id, &dir, &name).is_ok())
                    || open_file(&dir, &name)
                        .and_then(|it| self.kept.copy(id, &it, |_| Ok(())))
                        .is_ok()
            })
    }

    fn mind_folders(&self, plan: &mut Plan) {
        self.spare_folders_in_use(plan);
        let made = plan.actions.iter().filter(|(_, action)| action.to != State::Absent);
        for path in made.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            if let Err(why) = self.require(path.split().0, plan) {
                plan.actions.remove(&path);
                plan.left.insert(path, why);
            }
        }
    }

    /// A folder goes only if all that it holds goes, with or without `--force`.
    fn spare_folders_in_use(&self, plan: &mut Plan) {
        let doomed = plan.actions.iter().filter(|(_, a)| a.from.is_folder() && !a.to.is_folder());
        for path in doomed.map(|(path, _)| path.clone()).rev().collect::<Vec<_>>() {
            let goes = |name: &Vec<u8>| {
                name == RESTORE_DRAFT.as_bytes()
                    || plan.actions.get(&path.join(name)).is_some_and(|a| a.to == State::Absent)
            };
            if !self.disk.names(&path).is_ok_and(|names| names.iter().all(goes))
                && let Some(action) = plan.actions.remove(&path)
            {
                let is_wanted = action.to != State::Absent;
                plan.left
                    .insert(path, if is_wanted { Why::FolderInTheWay } else { Why::FolderInUse });
            }
        }
    }

    fn require(&self, folder: RelPath, plan: &mut Plan) -> Result<(), Why> {
        match plan.actions.get(&folder).map_or_else(|| self.present.state(&folder), |it| it.to) {
            State::Folder { .. } => Ok(()),
            State::Absent if !plan.actions.contains_key(&folder) && !folder.is_root() => {
                self.require(folder.split().0, plan)?;
                // Git removes its own folders once they are empty.
                if self.on_conflict == OnConflict::Keep && git::part(&folder).is_none() {
                    return Err(Why::FolderGone);
                }
                let (from, to) = (State::Absent, NEW_FOLDER);
                plan.actions
                    .insert(folder, Action { from, to, mark: None, cache: None, is_ours: true });
                Ok(())
            }
            _ => Err(Why::BehindSomething),
        }
    }
}

/// A cache that was used since stays whole, as half of one would mislead its tool.
fn spare_changed_caches(ledger: &Ledger, plan: &mut Plan) {
    let cache_of = |path: &RelPath| ledger.items.get(path)?.cache(path);
    let mut changed = BTreeMap::new();
    for (cache, why) in plan.left.iter().filter_map(|(path, why)| Some((cache_of(path)?, why))) {
        let reason = changed.entry(cache).or_insert(Why::CacheChanged);
        if matches!(why, Why::NotKept | Why::Missing) {
            *reason = Why::UncoveredFolder;
        }
    }
    let is_spared = |path: &RelPath| cache_of(path).is_some_and(|it| changed.contains_key(&it));
    plan.actions.retain(|path, _| !is_spared(path));
    plan.left.retain(|path, _| !is_spared(path));
    plan.left.extend(changed);
}

/// Whether a restore that was cut off can have left a path so. Files and links are replaced in one
/// step, but a folder comes and goes in several.
fn is_half_way(item: &Item, now: State) -> bool {
    item.side == Side::Between
        && (item.before.is_folder() || item.after.is_folder())
        && (now == State::Absent || now.is_folder())
}
