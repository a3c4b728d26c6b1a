//! Keeps what a file tool is about to change. It makes folders, replaces and removes files, and moves
//! whole folders, but never writes in place.

use std::collections::BTreeSet;

use super::prepare::{Harm, Operation};
use super::{Book, OpenFiles};
use crate::checkpoint::path::{RelPath, is_draft};
use crate::checkpoint::stamp::Stamp;
use crate::checkpoint::state::State;
use crate::checkpoint::touched::{Found, Left, Pending, Touch};
use crate::sandbox::{Loss, Unkept};

impl Book {
    pub fn prepare_tool(
        &mut self,
        paths: &[RelPath],
        loss: Loss,
        open: &mut OpenFiles,
    ) -> Result<Operation, Unkept> {
        let mut work = Operation::new(loss);
        work.by_tool = true;
        let moved = if cfg!(unix) { Harm::None } else { Harm::Unlink };
        let prepare = |path: &RelPath| {
            for folder in (1..path.names().count()).map(|depth| path.first(depth)) {
                if !self.disk.look(&folder).is_ok_and(|look| look.stamp.exists()) {
                    self.keep(&folder, Harm::None, &mut work)?;
                }
            }
            self.keep(path, Harm::Unlink, &mut work)?;
            let below = self.below(path, &work)?;
            below.iter().try_for_each(|inner| self.keep(&path.join_all(inner), moved, &mut work))
        };
        match paths.iter().try_for_each(prepare).and_then(|()| self.commit(&work)) {
            Ok(()) => Ok(work),
            Err(unkept) => {
                self.conclude(work, open);
                Err(unkept)
            }
        }
    }

    /// Returns the paths that the tool may have changed.
    pub fn conclude_tool(&mut self, mut work: Operation, open: &mut OpenFiles) -> Vec<RelPath> {
        let arrived = self.arrivals(&work.paths);
        work.paths.extend(arrived);
        let paths = work.paths.clone();
        self.conclude(work, open);
        paths
    }

    /// For file tools that were cut off, and may have left their drafts.
    pub(super) fn conclude_cut_off(&mut self) {
        let is_cut_off = |it: &&Pending| it.found.by_tool && it.left == Left::Changing;
        let paths = self.touched.paths.iter().filter(|(_, pending)| is_cut_off(pending));
        let paths: Vec<_> = paths.map(|(path, _)| path.clone()).collect();
        self.arrivals(&paths);
        let folders = paths.iter().map(|path| path.split().0);
        for folder in folders.collect::<BTreeSet<_>>() {
            let names = self.disk.names(&folder).unwrap_or_default();
            names
                .iter()
                .filter(|name| is_draft(name))
                .for_each(|name| _ = self.claim(folder.join(name)));
        }
    }

    /// Records what has come below those of these paths at which there was nothing.
    fn arrivals(&mut self, paths: &[RelPath]) -> Vec<RelPath> {
        let mut arrived = Vec::new();
        for path in paths {
            let pending = self.touched.paths.get(path);
            let is_new = pending.is_some_and(|pending| !pending.found.stamp.exists());
            let below = if is_new { self.disk.below(path).unwrap_or_default() } else { Vec::new() };
            arrived.extend(below.iter().filter_map(|inner| self.claim(path.join_all(inner))));
        }
        arrived
    }

    fn claim(&mut self, path: RelPath) -> Option<RelPath> {
        let found = Some(Found { state: State::Absent, stamp: Stamp::default(), by_tool: true });
        let is_known = self.touched.paths.contains_key(&path);
        (!is_known)
            .then(|| self.touch(Touch { path: path.clone(), found, left: Left::Changing }))?;
        Some(path)
    }
}
