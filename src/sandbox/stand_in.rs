//! Something that takes the project's place for one command, so that its writes are thrown away.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub enum StandIn {
    /// This folder's `upper` is laid over the project, at the project's own path, and takes every
    /// write. It also holds an empty `work`. Only namespaces can do that.
    Overlay(PathBuf),
    /// The command may write in `top`, and not in the project.
    Folder {
        top: PathBuf,
        /// If given, all of the project that it may still read.
        only_shown: Option<Vec<PathBuf>>,
    },
}

#[cfg(unix)]
impl StandIn {
    /// Changes the rules for the project itself into those for its stand-in.
    pub(super) fn adapt(&self, plan: &mut super::plan::Plan, project: &std::path::Path) {
        use super::plan::{Access, nearest};
        // Nothing that the command does reaches the project, so there is nothing to put back.
        plan.watched.retain(|watched| !watched.root.starts_with(project));
        let Self::Folder { top, only_shown } = self else { return };
        let rules = &mut plan.rules;
        for (_, access) in rules
            .iter_mut()
            .filter(|(path, it)| path.starts_with(project) && **it == Access::Writable)
        {
            *access = Access::ReadOnly;
        }
        if let Some(shown) = only_shown {
            let is_open = |path: &&PathBuf| nearest(rules, path).is_none_or(|(_, it)| !it.hides());
            let shown: Vec<_> = shown.iter().filter(is_open).cloned().collect();
            rules.extend(shown.into_iter().map(|path| (path, Access::ReadOnly)));
            rules.insert(project.to_owned(), Access::Hidden);
        }
        rules.insert(top.clone(), Access::Writable);
    }
}
