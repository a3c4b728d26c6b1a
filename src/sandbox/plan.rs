//! Decides what one command may do with each path. Every backend enforces the same plan.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::guard::Watched;
use super::{Grant, Profile, ProjectAccess, Spec, repository};
use crate::protocol::SandboxLevel;
use crate::workspace::resolve_leniently;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    ReadOnly,
    Writable,
}

/// Resolved paths. The nearest rule above a path decides, and without one it is read-only.
pub type Rules = BTreeMap<PathBuf, Access>;

/// The entry for `path`, or for the nearest folder above it that has one.
pub fn nearest<'a, T>(map: &'a BTreeMap<PathBuf, T>, path: &Path) -> Option<(&'a PathBuf, &'a T)> {
    path.ancestors().find_map(|folder| map.get_key_value(folder))
}

/// Rules that hold for a whole session. They are resolved once, so that no command can move them
/// by planting a link.
pub(super) fn standing_rules(spec: &Spec, own: &[(PathBuf, Access)]) -> Rules {
    let mut rules = Rules::new();
    let mut add = |path: &Path, access| rules.insert(resolve(path), access);
    if let Some(home) = spec.env.home().filter(|home| home.parent().is_some()) {
        if spec.profile == Profile::Strict {
            add(&home, Access::Hidden);
        } else if in_tmp(&home) {
            add(&home, Access::ReadOnly);
        }
    }
    for path in &spec.writable {
        add(path, Access::Writable);
    }
    for path in &spec.read_only {
        add(path, Access::ReadOnly);
    }
    for (path, access) in own {
        add(path, *access);
    }
    rules
}

pub(super) struct Plan {
    pub rules: Rules,
    /// What the kernel cannot protect, and is compared afterwards.
    pub watched: Vec<Watched>,
    level: SandboxLevel,
}

impl Plan {
    pub fn new(spec: &Spec, standing: &Rules, grant: &Grant, level: SandboxLevel) -> Self {
        let mut plan = Self { rules: standing.clone(), watched: Vec::new(), level };
        let git = repository::Layout::of(spec, grant);
        if grant.project == ProjectAccess::ReadOnly {
            plan.rules.retain(|path, access| {
                *access != Access::Writable
                    || !path.starts_with(&spec.project)
                    || path.starts_with(spec.data.path())
            });
            plan.rules.insert(spec.project.clone(), Access::ReadOnly);
        } else if standing.get(&spec.project) != Some(&Access::ReadOnly) {
            plan.rules.insert(spec.project.clone(), Access::Writable);
        }
        let git_write = grant.project == ProjectAccess::GitWrite;
        if let Some(top) =
            git.work_tree.filter(|top| in_tmp(top) && nearest(&plan.rules, top).is_none())
        {
            plan.rules.insert(top, Access::ReadOnly);
        }
        for store in git.stores.iter().filter(|store| !store.starts_with(&spec.project)) {
            let access = if git_write { Access::Writable } else { Access::ReadOnly };
            if nearest(&plan.rules, store).is_none_or(|(_, above)| *above != access) {
                plan.rules.insert(store.clone(), access);
            }
        }
        plan.hide(spec, grant);
        plan.protect(&spec.project.join(".tera_pilot"));
        let entry = spec.project.join(".git");
        let is_folder = entry.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if git_write && (is_folder || !entry.is_file()) {
            if !is_folder || level == SandboxLevel::Landlock {
                plan.watch(&entry);
            }
        } else {
            plan.protect(&entry);
            git.stores.iter().filter(|_| !git_write).for_each(|store| plan.restrict(store));
        }
        for entry in &git.nested {
            let Ok(metadata) = entry.symlink_metadata() else { continue };
            if metadata.is_file() || (metadata.is_dir() && !git_write) {
                plan.restrict(entry);
            }
            plan.watch(entry);
        }
        // It may be started again, and runs unconfined.
        plan.restrict(&resolve(&spec.helper));
        git.controls.iter().for_each(|path| plan.protect(path));
        plan
    }

    fn hide(&mut self, spec: &Spec, grant: &Grant) {
        let open = self.rules.clone();
        let revealed = || spec.revealed.iter().chain(&grant.reveal);
        for path in spec.hidden.iter().chain(&grant.hide) {
            if revealed().any(|lifted| path.starts_with(lifted)) {
                continue;
            }
            // A mount needs something to cover. Other backends hide what appears later, too.
            if self.level == SandboxLevel::Namespaces && !may_exist(path) {
                continue;
            }
            let target = resolve(path);
            // The rest is not resolved, so that a link cannot reveal some other secret.
            for rest in revealed().filter_map(|lifted| lifted.strip_prefix(path).ok()) {
                let lifted = target.join(rest);
                if resolve(&lifted) == lifted {
                    let access = nearest(&open, &lifted).map_or(Access::ReadOnly, |rule| *rule.1);
                    self.rules.insert(lifted, access);
                }
            }
            self.rules.insert(target, Access::Hidden);
        }
        self.rules.insert(resolve(spec.data.path()), Access::Hidden);
    }

    fn writable_root(&self, path: &Path) -> Option<PathBuf> {
        let (root, access) = nearest(&self.rules, path)?;
        (*access == Access::Writable).then(|| root.clone())
    }

    /// Keeps commands from changing `path`, or what it links to. It never makes anything readable.
    fn protect(&mut self, path: &Path) {
        if self.writable_root(path).is_none() && !may_exist(path) {
            return;
        }
        let target = resolve(path);
        self.restrict(&target);
        self.watch(&target);
        if target != path {
            self.watch(path);
        }
    }

    fn restrict(&mut self, path: &Path) {
        let enforceable = match self.level {
            SandboxLevel::Namespaces => may_exist(path),
            SandboxLevel::Seatbelt => true,
            SandboxLevel::Landlock | SandboxLevel::None => false,
        };
        if enforceable && self.writable_root(path).is_some() {
            self.rules.insert(path.to_owned(), Access::ReadOnly);
        }
    }

    fn watch(&mut self, path: &Path) {
        let Some(root) = self.writable_root(path) else { return };
        if let Some(inside) = path.strip_prefix(&root).ok().filter(|rest| rest.parent().is_some()) {
            self.watched.push(Watched { path: inside.to_owned(), root });
        }
    }
}

/// Whether a private /tmp would take `path` out of sight.
fn in_tmp(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.starts_with("/tmp"))
}

/// A folder that one command has made unreadable, the next can open again.
pub(super) fn may_exist(path: &Path) -> bool {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    !path.symlink_metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

pub(super) fn resolve(path: &Path) -> PathBuf {
    resolve_leniently(path).unwrap_or_else(|_| path.to_owned())
}
