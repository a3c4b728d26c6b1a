//! A place to work apart from the project: a `copy` of it, with a `link` to its repository. The
//! `store` knows what was changed there, which is applied to the project or dropped. It all blocks.

mod copy;
pub(super) mod git;
mod link;
mod store;
mod unlisted;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use self::copy::Copying;
use self::git::{Git, failed};
pub use self::store::Changes;
use self::store::Store;
use super::error::{HostError, Result};
use crate::audit::{Entry, Log};
use crate::cancel::CancelToken;
use crate::checkpoint::{Asker, Checkpoints, Keeper, Restore, Scope, Turn};
use crate::config::{DataDir, Settings, create_private_dir, private_file, write_private};
use crate::install::remove_tree;
use crate::policy::Secrets;
use crate::protocol::OnConflict;
use crate::sandbox::Loss;
use crate::verify::private_git;
use crate::workspace::git::Repository;

const VERSION: u32 = 1;
const RECORD: &str = "worktree.json";
/// Of a lock. No worktree can have this name.
const LINKS: &str = ".links";
const MAX_NAME_BYTES: usize = 60;

/// What a copy has of the repository.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refs {
    /// Its branches and its stash, as any worktree of git's.
    Shared,
    /// Copies of them.
    Private,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    top: PathBuf,
    root: PathBuf,
    /// The folder that git keeps for it in the repository.
    git_dir: Option<PathBuf>,
    made: SystemTime,
    /// The commits that the repository's stash had when a session began.
    #[serde(default)]
    stash: Vec<String>,
}

/// Those of one project.
pub struct Worktrees {
    settings: Settings,
    project: PathBuf,
    git: Git,
    records: PathBuf,
    /// Beside the data folder, which is closed to commands.
    copies: PathBuf,
}

pub struct Worktree {
    pub name: String,
    record: Record,
    store: Store,
    /// Held by whoever works in it, applies it or drops it.
    _lock: Option<File>,
}

/// What outlives a worktree.
#[derive(Default)]
pub struct Remains {
    pub patch: Option<PathBuf>,
    /// Holds the files that no patch can.
    pub folder: Option<PathBuf>,
    pub branch: Option<String>,
    /// The branches of the entries that the stash has lost.
    pub stashes: Vec<String>,
}

pub fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('-') {
        return Ok(());
    }
    Err(HostError::invalid(format!(
        "{name:?} cannot be a worktree's name. Use up to {MAX_NAME_BYTES} letters, digits, - and _."
    )))
}

/// The folder that holds the copies of every project, each under its key.
pub fn copies(data: &DataDir) -> PathBuf {
    let mut beside =
        dunce::canonicalize(data.path()).unwrap_or(data.path().into()).into_os_string();
    beside.push("-worktrees");
    beside.into()
}

/// Of the worktree that a resolved path lies in.
pub fn name_at(data: &DataDir, path: &Path) -> Option<String> {
    Some(path.strip_prefix(copies(data)).ok()?.iter().nth(1)?.to_str()?.into())
}

impl Worktrees {
    /// `project` is resolved.
    pub fn of(settings: &Settings, project: &Path) -> Result<Self> {
        let data = settings.data.ensure("")?;
        let data = dunce::canonicalize(&data).map_err(failed("find", &data))?;
        let key = settings.data.claim_project_key(project);
        Ok(Self {
            settings: settings.clone(),
            project: project.into(),
            git: Git::find(&settings.env)?,
            records: data.join("worktrees").join(&key),
            copies: copies(&settings.data).join(&key),
        })
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.records).into_iter().flatten().flatten();
        let made = entries.filter(|it| it.path().join(RECORD).is_file());
        let mut names: Vec<_> = made.filter_map(|it| it.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// Where a session in the worktree of this name would work.
    pub fn place(&self, name: &str) -> PathBuf {
        self.places(name, self.repository().as_ref().map(|(it, _)| it)).1
    }

    /// To look at. It may be in use.
    pub fn find(&self, name: &str) -> Result<Worktree> {
        check_name(name)?;
        let file = self.records.join(name).join(RECORD);
        let bytes = fs::read(&file).map_err(|_| {
            let advice = "`tera-pilot worktree list` shows those that it has";
            HostError::Missing(format!("this project has no worktree named {name}. {advice}."))
        })?;
        let record =
            serde_json::from_slice(&bytes).ok().filter(|it: &Record| it.version == VERSION);
        let record = record.ok_or_else(|| {
            let file = file.display();
            HostError::conflict(format!("{file} is damaged, or of a newer Tera Pilot. Upgrade."))
        })?;
        let worktree = self.worktree(name, record);
        if let Ok(Some(repository)) = Repository::find(&self.project) {
            worktree.store.borrow_from(&repository)?;
        }
        Ok(worktree)
    }

    /// To apply or drop.
    pub fn take(&self, name: &str) -> Result<Worktree> {
        self.find(name)?;
        let lock = self.lock(name)?;
        Ok(Worktree { _lock: Some(lock), ..self.find(name)? })
    }

    /// To work in. It is made if there is none of that name.
    pub fn enter(&self, name: &str, refs: Refs) -> Result<Worktree> {
        check_name(name)?;
        let lock = self.lock(name)?;
        let mut worktree = match self.find(name) {
            Err(HostError::Missing(_)) => self.make(name, refs).inspect_err(|_| {
                let _ = self.erase(name);
            })?,
            found => found?,
        };
        worktree.check_folder()?;
        let Record { git_dir, stash, .. } = &mut worktree.record;
        let mut entries = git_dir.as_ref().map_or(Vec::new(), |it| link::stash(&self.git, it));
        entries.retain(|it| !stash.contains(it));
        stash.extend(entries);
        self.save(&worktree)?;
        let root = worktree.root();
        self.settings.data.set_origin(root, Some(&self.project)).map_err(failed("record", root))?;
        Ok(Worktree { _lock: Some(lock), ..worktree })
    }

    /// Changes the project, as one turn that is logged and can be undone. The `ignored` paths are
    /// copied along with the patch.
    pub fn apply(&self, worktree: &Worktree, changes: &Changes, ignored: &[PathBuf]) -> Result<()> {
        if changes.paths.is_empty() && ignored.is_empty() {
            return Ok(());
        }
        let (settings, project, name) = (&self.settings, &self.project, &worktree.name);
        let patch = |flags: &[&str]| match changes.paths.is_empty() {
            true => Ok(()),
            false => worktree.store.apply(&changes.patch, project, flags),
        };
        patch(&["--check"]).map_err(|cause| {
            HostError::conflict(format!(
                "nothing was applied, as the project has changed in the same places: {cause}. To take the parts that fit: tera-pilot worktree diff {name} | git apply --reject"
            ))
        })?;
        let (secrets, session) = (Secrets::new(settings, project)?, crate::session::new_id());
        let log = Log::open(&settings.data, project, &session)?;
        let checkpoints = Checkpoints::open(&settings.data, project, &settings.saved.undo);
        let is_secret = Arc::new(move |path: &Path| secrets.covers(path));
        let turn = Turn::begin(&Keeper::new(&checkpoints, &session, is_secret), 1);
        let scope = Scope::Paths([&changes.paths, ignored].concat(), Loss::Refused);
        let step = turn.before(scope, &CancelToken::new())?;
        let back = Copying { from: worktree.root(), to: project, is_left_out: &|_| false };
        // A link to a file of the copy has to lead to the project's.
        let links = changes.paths.iter().filter(|it| {
            fs::read_link(worktree.root().join(it)).is_ok_and(|to| to.starts_with(worktree.root()))
        });
        let carry = |path: &PathBuf| back.carry(path).map_err(failed("write", &project.join(path)));
        let applied = patch(&[]).and_then(|()| links.chain(ignored).try_for_each(carry));
        let changes = [turn.after(step)?, turn.finish()?].concat();
        let has_changed = !changes.is_empty();
        log.append(Entry::FilesChanged { call_id: None, changes })?;
        log.sync()?;
        if let Err(cause) = applied {
            if has_changed {
                let asker = Asker::Session { id: &session, log: &log };
                checkpoints.restore(Restore::Undo, OnConflict::Keep, asker).map_err(|stuck| {
                    HostError::conflict(format!(
                        "only a part was applied: {cause}. Taking that back failed: {stuck}. Run `tera-pilot undo`."
                    ))
                })?;
            }
            return Err(HostError::conflict(format!("nothing was applied: {cause}")));
        }
        worktree.store.advance()
    }

    /// Removes it, and keeps its changes as a patch.
    pub fn discard(&self, name: &str) -> Result<Remains> {
        let worktree = self.take(name)?;
        let patch = if worktree.is_gone() { Vec::new() } else { worktree.changes()?.patch };
        let folder = self.set_aside(&worktree)?;
        Ok(Remains { folder, ..self.remove(worktree, &patch)? })
    }

    /// The files that were written in it and are no part of its changes, from the copy's top.
    pub fn unlisted(&self, worktree: &Worktree) -> Result<Vec<PathBuf>> {
        if worktree.is_gone() { Ok(Vec::new()) } else { worktree.unlisted(&self.project) }
    }

    /// Copies `unlisted` to a folder that outlives the worktree, if there are any.
    fn set_aside(&self, worktree: &Worktree) -> Result<Option<PathBuf>> {
        let (files, to) = (self.unlisted(worktree)?, self.free_path(&worktree.name, "files"));
        let copying = Copying { from: &worktree.record.top, to: &to, is_left_out: &|_| false };
        files.iter().try_for_each(|it| copying.carry(it)).map_err(failed("write in", &to))?;
        Ok((!files.is_empty()).then_some(to))
    }

    /// `unapplied` is kept as a file.
    pub fn remove(&self, worktree: Worktree, unapplied: &[u8]) -> Result<Remains> {
        let (Worktree { name, record, .. }, mut remains) = (&worktree, Remains::default());
        if !unapplied.is_empty() {
            let file = remains.patch.insert(self.free_path(name, "patch"));
            write_private(file, unapplied).map_err(failed("write", file))?;
        }
        if let Some(git_dir) = &record.git_dir {
            remains.stashes = link::keep_stash(&self.git, git_dir, &record.stash, name);
            remains.branch = self.unlink(git_dir, &record.top, name)?;
        }
        let _ = self.settings.data.set_origin(&record.root, None);
        self.erase(name)?;
        let _ = fs::remove_file(self.lock_file(name));
        Ok(remains)
    }

    /// A file of the project that has changed since the worktree was made. One that was empty then
    /// does not count, as a shell makes such a file for the output.
    pub fn changed_since(
        &self,
        worktree: &Worktree,
        ignored: &[PathBuf],
    ) -> Result<Option<PathBuf>> {
        let ignored = ignored.iter().filter(|it| self.project.join(it).is_file()).cloned();
        let length = |path: PathBuf| path.symlink_metadata().map(|it| it.len());
        Ok(worktree.store.files()?.into_iter().chain(ignored).find(|path| {
            let time = self.project.join(path).symlink_metadata().and_then(|it| it.modified());
            let is_old = |time| time < worktree.record.made || time > SystemTime::now();
            !time.is_ok_and(is_old) && !length(worktree.root().join(path)).is_ok_and(|it| it == 0)
        }))
    }

    /// The objects that a worktree with private refs borrows, which its session must be able to read.
    pub fn borrowed_by(&self, worktree: &Worktree) -> Option<PathBuf> {
        let found = worktree.record.git_dir.is_none().then(|| self.repository())?;
        found.map(|(it, _)| it.common_dir.join("objects"))
    }

    /// With the project's files that it tracks. One that merely lies above the project is none.
    fn repository(&self) -> Option<(Repository, Vec<PathBuf>)> {
        let found = Repository::find(&self.project).ok()??;
        let tracked = found.tracked().unwrap_or_default();
        let is_above = found.work_tree != self.project
            && (tracked.is_empty() || self.holds_home(&found.work_tree));
        (!is_above).then_some((found, tracked))
    }

    fn holds_home(&self, folder: &Path) -> bool {
        let home = self.settings.env.home().and_then(|home| dunce::canonicalize(home).ok());
        home.is_some_and(|home| home.starts_with(folder))
    }

    /// The copy keeps the folder's name, by which some tools name what they build.
    fn places(&self, name: &str, repository: Option<&Repository>) -> (PathBuf, PathBuf) {
        let original = repository.map_or(&self.project, |it| &it.work_tree);
        let top = self.copies.join(name).join(original.file_name().unwrap_or_default());
        let root = top.iter().chain(repository.into_iter().flat_map(|it| &it.prefix)).collect();
        (top, root)
    }

    fn make(&self, name: &str, refs: Refs) -> Result<Worktree> {
        if self.holds_home(&self.project) {
            return Err(HostError::invalid(
                "a worktree would copy your home folder. Name a project with --project.",
            ));
        }
        self.erase(name)?;
        let (repository, tracked) = self.repository().unzip();
        let (top, root) = self.places(name, repository.as_ref());
        for folder in [self.copies.join(name), self.records.join(name)] {
            create_private_dir(&folder).map_err(failed("create", &folder))?;
        }
        let (made, secrets) = (SystemTime::now(), Secrets::new(&self.settings, &self.project)?);
        let from = repository.as_ref().map_or(&self.project, |it| &it.work_tree);
        let git_dir = match repository.as_ref().filter(|_| refs == Refs::Shared) {
            Some(repository) => self.alone(|| link::add(&self.git, repository, &top))?,
            None => None,
        };
        let record = Record { version: VERSION, top, root, git_dir, made, stash: Vec::new() };
        let worktree = self.worktree(name, record);
        let (record, store) = (&worktree.record, &worktree.store);
        let fill = || {
            let is_left_out =
                &|path: &Path| secrets.hides(path) || self.copies.parent() == Some(path);
            Copying { from, to: &record.top, is_left_out }.run().map_err(failed("copy", from))?;
            if let Some(repository) = repository.as_ref().filter(|_| record.git_dir.is_none()) {
                private_git::make(repository, &record.top.join(".git"))
                    .map_err(failed("copy", &repository.git_dir))?;
            }
            store.create(repository.as_ref(), tracked.unwrap_or_default())?;
            self.save(&worktree)
        };
        fill().inspect_err(|_| {
            record.git_dir.iter().for_each(|it| _ = self.unlink(it, &record.top, name));
        })?;
        Ok(worktree)
    }

    fn save(&self, worktree: &Worktree) -> Result<()> {
        let file = self.records.join(&worktree.name).join(RECORD);
        let json = serde_json::to_vec(&worktree.record).map_err(HostError::invalid)?;
        write_private(&file, &json).map_err(failed("write", &file))
    }

    /// A path among the records, which nothing of an earlier worktree has.
    fn free_path(&self, name: &str, extension: &str) -> PathBuf {
        let mut path = self.records.join(format!("{name}.{extension}"));
        for number in 2.. {
            if !path.exists() {
                break;
            }
            path = self.records.join(format!("{name}.{number}.{extension}"));
        }
        path
    }

    fn worktree(&self, name: &str, record: Record) -> Worktree {
        let (git, folder) = (self.git.clone(), self.records.join(name).join("store"));
        let store = Store { git, folder, top: record.top.clone(), root: record.root.clone() };
        Worktree { name: name.into(), record, store, _lock: None }
    }

    /// The record goes first, so that half a copy never passes for one whose files were deleted.
    fn erase(&self, name: &str) -> Result<()> {
        let _ = fs::remove_file(self.records.join(name).join(RECORD));
        let folders = [self.records.join(name), self.copies.join(name)];
        let mut folders = folders.iter().filter(|it| it.exists());
        folders.try_for_each(|folder| remove_tree(folder).map_err(failed("remove", folder)))
    }

    fn lock_file(&self, name: &str) -> PathBuf {
        self.records.join(format!("{name}.lock"))
    }

    fn unlink(&self, git_dir: &Path, top: &Path, name: &str) -> Result<Option<String>> {
        self.alone(|| link::remove(&self.git, git_dir, top, name))
    }

    /// Git fails to add a worktree while it finds another half made or half removed.
    fn alone<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let file = self.open_lock(LINKS)?;
        file.lock().map_err(failed("lock", &self.lock_file(LINKS)))?;
        change()
    }

    fn open_lock(&self, name: &str) -> Result<File> {
        let path = self.lock_file(name);
        let open = || private_file().create(true).append(true).read(true).open(&path);
        create_private_dir(&self.records).and_then(|()| open()).map_err(failed("create", &path))
    }

    fn lock(&self, name: &str) -> Result<File> {
        let file = self.open_lock(name)?;
        file.try_lock().map_err(|_| {
            HostError::conflict(format!("the worktree {name} is in use. End its session first."))
        })?;
        Ok(file)
    }
}

impl Worktree {
    /// The project's folder in it.
    pub fn root(&self) -> &Path {
        &self.record.root
    }

    /// The copy of the whole work tree.
    pub fn top(&self) -> &Path {
        &self.record.top
    }

    pub fn is_gone(&self) -> bool {
        !self.root().is_dir()
    }

    pub fn changes(&self) -> Result<Changes> {
        self.check_folder().and_then(|()| self.store.changes())
    }

    fn check_folder(&self) -> Result<()> {
        if !self.is_gone() {
            return Ok(());
        }
        let (root, name) = (self.root().display(), &self.name);
        Err(HostError::conflict(format!("{root} is gone. Run `tera-pilot worktree drop {name}`.")))
    }
}
