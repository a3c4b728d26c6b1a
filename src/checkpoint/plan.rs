//! Decides what a restore does to each path of a ledger, given the project as it is now.

use std::collections::{BTreeMap, HashSet};

use cap_std::fs::Dir;

use super::apply::DRAFT;
use super::ledger::{Item, Ledger, Side, State};
use super::path::{RelPath, names_in};
use super::tree::Folder;
use crate::protocol::OnConflict;

const NEW_FOLDER: State = State::Folder { mode: 0o755 };
/// A smaller file cannot hold much of one that was too large to keep, even compressed.
const SMALLEST_COPY: u64 = 1024;

pub struct Action {
    pub from: State,
    pub to: State,
    /// Of the file or link that is there now, to notice if it changes in the meantime.
    pub mark: Option<u64>,
}

/// Why a path is left alone.
#[derive(Clone, Debug, PartialEq)]
pub enum Why {
    NotKept,
    UncoveredFolder,
    Changed,
    Late,
    Shared,
    MayBeOnlyCopy,
    MovedIn,
    TooLarge,
    FolderInUse,
    FolderInTheWay,
    FolderGone,
    BehindSomething,
    Failed(String),
}

impl Why {
    pub fn text(&self) -> String {
        match self {
            Self::NotKept => "not restorable: too large, unreadable, or not a regular file",
            Self::UncoveredFolder => "not restorable: an ignored, unreadable or .git folder",
            Self::Changed => "it has changed since; --force overwrites that",
            Self::Late => "it changed after the turn was cut off; --force overwrites that",
            Self::Shared => {
                "you edited it during the turn, and it is as you left it; --force goes back further"
            }
            Self::MayBeOnlyCopy => "it may be all that is left of a deleted file that is not restorable; --force removes it",
            Self::MovedIn => "it was moved here from a place that undo does not cover, and may be the only copy; --force removes it",
            Self::TooLarge => "what is there now cannot be kept; move it away, then use --force",
            Self::FolderInUse => "the folder holds files that are to stay",
            Self::FolderInTheWay => {
                "a folder with other files is in its place; move it away, then use --force"
            }
            Self::FolderGone => "its folder is gone; --force makes it again",
            Self::BehindSomething => {
                "a link or a file has replaced its folder; move that away, then use --force"
            }
            Self::Failed(cause) => return format!("{cause}; put that right, then try again"),
        }
        .into()
    }

    /// Whether the restore could have covered the path, and another with `--force` may.
    pub fn is_leftover(&self) -> bool {
        !matches!(self, Self::NotKept | Self::UncoveredFolder | Self::FolderInUse)
    }
}

#[derive(Default)]
pub struct Plan {
    pub actions: BTreeMap<RelPath, Action>,
    pub left: BTreeMap<RelPath, Why>,
}

pub struct Planner<'a> {
    pub root: &'a Dir,
    /// A snapshot of the ledger's paths.
    pub present: &'a Folder,
    pub goal: Side,
    pub on_conflict: OnConflict,
}

impl Planner<'_> {
    /// Leaves in the ledger all that is needed to finish the plan or to reverse it: the paths to be
    /// changed are `Between`, and whatever `--force` replaces has become their other state.
    pub fn plan(&self, ledger: &mut Ledger) -> Plan {
        let mut plan = Plan::default();
        for (path, item) in &mut ledger.items {
            if self.goal == Side::Before && item.original.is_some() {
                self.go_past_the_user(path, item, &mut plan);
            }
            if item.side != self.goal {
                match self.judge(path, item) {
                    Ok(Some(action)) => drop(plan.actions.insert(path.clone(), action)),
                    Ok(None) => (item.side, item.late) = (self.goal, false),
                    Err(why) => drop(plan.left.insert(path.clone(), why)),
                }
            }
        }
        if self.goal == Side::Before && self.on_conflict == OnConflict::Keep {
            self.spare_possible_copies(ledger, &mut plan);
            spare_moved_in(ledger, &mut plan);
        }
        self.spare_folders_in_use(&mut plan);
        self.require_folders(&mut plan);
        for (path, action) in &plan.actions {
            let made = Item::new(action.from, action.from, Side::Between);
            let item = ledger.items.entry(path.clone()).or_insert(made);
            let is_half_way = is_half_way(item, action.from);
            let (target, source) = match self.goal {
                Side::Before => (&mut item.before, &mut item.after),
                _ => (&mut item.after, &mut item.before),
            };
            (*target, *source) = (action.to, if is_half_way { *source } else { action.from });
            (item.side, item.late) = (Side::Between, false);
            let folder = path.split().0;
            if let State::Folder { mode } = self.state(&folder)
                && mode & 0o700 != 0o700
            {
                ledger.reopened.entry(folder).or_insert(mode);
            }
        }
        for path in ledger.uncovered.keys() {
            plan.left.insert(path.clone(), Why::UncoveredFolder);
        }
        plan
    }

    fn go_past_the_user(&self, path: &RelPath, item: &mut Item, plan: &mut Plan) {
        if self.on_conflict == OnConflict::Keep {
            plan.left.insert(path.clone(), Why::Shared);
        } else if let Some(original) = item.original.take() {
            if item.side == Side::Before {
                (item.after, item.side) = (item.before, Side::After);
            }
            item.before = original;
        }
    }

    fn state(&self, path: &RelPath) -> State {
        match self.present.find(path) {
            _ if path.is_root() => NEW_FOLDER,
            Ok(found) => found.map_or(State::Absent, |entry| entry.state()),
            Err(above) if above.stamp.is_folder() => State::Unread { mark: 0 },
            Err(_) => State::Absent,
        }
    }

    fn judge(&self, path: &RelPath, item: &Item) -> Result<Option<Action>, Why> {
        let (to, expected) = match self.goal {
            Side::Before => (item.before, item.after),
            _ => (item.after, item.before),
        };
        let from = self.state(path);
        let is_forced = self.on_conflict == OnConflict::Force;
        if from == to {
            Ok(None)
        } else if to.is_unread() || (expected.is_unread() && to == State::Absent) {
            // An unread file that is new may be an old one renamed, of which there is no copy.
            Err(Why::NotKept)
        } else if from.is_unread() {
            Err(Why::TooLarge)
        } else if item.late && !is_forced {
            Err(Why::Late)
        } else if from == expected || is_forced || is_half_way(item, from) {
            let entry = self.present.find(path).ok().flatten().filter(|_| !from.is_folder());
            Ok(Some(Action { from, to, mark: entry.map(|entry| entry.stamp.mark()) }))
        } else {
            Err(Why::Changed)
        }
    }

    /// A turn that deleted a file which was not kept may have compressed or converted it.
    fn spare_possible_copies(&self, ledger: &Ledger, plan: &mut Plan) {
        let items = || ledger.items.values();
        let unread: HashSet<_> = items().filter_map(|item| item.after.mark()).collect();
        let deleted = items().filter(|item| item.after == State::Absent);
        // One that is still there under another name was only renamed.
        if deleted.filter_map(|item| item.before.mark()).all(|mark| unread.contains(&mark)) {
            return;
        }
        let is_large = |path: &RelPath| {
            let entry = self.present.find(path).ok().flatten();
            entry.is_some_and(|entry| entry.stamp.is_file() && entry.stamp.size >= SMALLEST_COPY)
        };
        let spared = plan
            .actions
            .extract_if(.., |path, action| action.to == State::Absent && is_large(path));
        plan.left.extend(spared.map(|(path, _)| (path, Why::MayBeOnlyCopy)));
    }

    /// A folder goes only if all that it holds goes, with or without `--force`.
    fn spare_folders_in_use(&self, plan: &mut Plan) {
        let doomed = plan.actions.iter().filter(|(_, a)| a.from.is_folder() && !a.to.is_folder());
        for path in doomed.map(|(path, _)| path.clone()).rev().collect::<Vec<_>>() {
            let goes = |name: Vec<u8>| {
                name == DRAFT.as_bytes()
                    || plan.actions.get(&path.join(&name)).is_some_and(|a| a.to == State::Absent)
            };
            let names = path.open_in(self.root).and_then(|dir| names_in(&dir));
            if !names.is_ok_and(|mut names| names.all(|name| name.is_ok_and(goes)))
                && let Some(action) = plan.actions.remove(&path)
            {
                let is_wanted = action.to != State::Absent;
                plan.left
                    .insert(path, if is_wanted { Why::FolderInTheWay } else { Why::FolderInUse });
            }
        }
    }

    fn require_folders(&self, plan: &mut Plan) {
        let made = plan.actions.iter().filter(|(_, action)| action.to != State::Absent);
        for path in made.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            if let Err(why) = self.require(path.split().0, plan) {
                plan.actions.remove(&path);
                plan.left.insert(path, why);
            }
        }
    }

    fn require(&self, folder: RelPath, plan: &mut Plan) -> Result<(), Why> {
        match plan.actions.get(&folder).map_or_else(|| self.state(&folder), |action| action.to) {
            State::Folder { .. } => Ok(()),
            State::Absent if !plan.actions.contains_key(&folder) => {
                self.require(folder.split().0, plan)?;
                if self.on_conflict == OnConflict::Keep {
                    return Err(Why::FolderGone);
                }
                plan.actions
                    .insert(folder, Action { from: State::Absent, to: NEW_FOLDER, mark: None });
                Ok(())
            }
            _ => Err(Why::BehindSomething),
        }
    }
}

fn spare_moved_in(ledger: &Ledger, plan: &mut Plan) {
    let is_marked = |path: &RelPath| ledger.items.get(path).is_some_and(|item| item.moved_in);
    let spared = plan.actions.extract_if(.., |path, _| is_marked(path));
    plan.left.extend(spared.map(|(path, _)| (path, Why::MovedIn)));
}

/// Whether a restore that was cut off can have left a path so. Files and links are replaced in one
/// step, but a folder comes and goes in several.
fn is_half_way(item: &Item, now: State) -> bool {
    item.side == Side::Between
        && (item.before.is_folder() || item.after.is_folder())
        && (now == State::Absent || now.is_folder())
}
