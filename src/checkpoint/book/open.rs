//! Files that commands hold open. A write through a descriptor or a mapping raises no call, so each
//! book copies them when it begins.

use super::prepare::{Harm, Operation};
use super::{Book, OpenFiles};
use crate::checkpoint::path::RelPath;
use crate::checkpoint::state::State;
use crate::checkpoint::touched::{Left, Touch};
use crate::sandbox::{Closing, Loss};

impl Book {
    /// `names` are those of the inode that the news is about.
    pub fn hear(&mut self, news: Closing, names: &[RelPath]) {
        let (Closing::Closed(inode) | Closing::Shared(inode)) = news;
        for path in names {
            if self.touched.paths.get(path).is_some_and(|it| it.left == Left::Open(inode)) {
                let left = match (news, self.disk.look(path)) {
                    (Closing::Closed(_), Ok(now)) if now.stamp.inode == inode => {
                        Left::As(now.stamp)
                    }
                    _ => Left::Mixed,
                };
                self.touch(Touch { path: path.clone(), found: None, left });
            }
        }
    }

    /// Keeps the files that jobs had open before this book knew of them, and gives what it found.
    pub fn adopt(&mut self, open: &OpenFiles) -> Vec<(RelPath, State)> {
        let mut adopted = Vec::new();
        for (&inode, path) in
            open.iter().flat_map(|(inode, names)| names.iter().map(move |it| (inode, it)))
        {
            let is_there =
                self.disk.look(path).is_ok_and(|now| Left::Open(inode).allows(now.stamp));
            if !is_there || self.touched.paths.contains_key(path) {
                continue;
            }
            // Nothing can stop these writes, so there is nothing to ask.
            let _ = self.keep(path, Harm::Overwrite, &mut Operation::new(Loss::Allowed));
            if let Some(mut pending) = self.touched.paths.remove(path) {
                self.describe_copy(&mut pending.found.state);
                adopted.push((path.clone(), pending.found.state));
                self.touch(Touch {
                    path: path.clone(),
                    found: Some(pending.found),
                    left: Left::Open(inode),
                });
            }
        }
        let _ = self.flush();
        adopted
    }

    /// Goes on from a tail that someone has closed, so that no write in between is missed.
    pub fn take_over(&mut self, closed: Self) {
        for (path, pending) in closed.touched.paths {
            let (mut found, left) = (pending.found, pending.left);
            let is_open = |now| matches!(left, Left::Open(_)) && left.allows(now);
            if !self.disk.look(&path).is_ok_and(|now| is_open(now.stamp)) {
                continue;
            }
            if let State::File(file) = &mut found.state {
                let id = *file.kept.insert(self.kept.new_id());
                let _ = closed.copies.get(&path).map(|copy| self.kept.copy(id, copy, |_| Ok(())));
            }
            self.touch(Touch { path, found: Some(found), left });
        }
    }

    /// Holds on to the copy of a file that is open, which whoever closes a tail may remove.
    pub(super) fn hold_copy(&mut self, path: &RelPath) {
        let open = self.touched.paths.get(path).filter(|it| matches!(it.left, Left::Open(_)));
        match open.and_then(|pending| self.kept.open(pending.found.state.kept()?).ok()) {
            Some(copy) => self.copies.insert(path.clone(), copy),
            None => self.copies.remove(path),
        };
    }
}
