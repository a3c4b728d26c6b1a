//! Rebuilds a book from the journal that an earlier process wrote.

use super::Book;
use crate::checkpoint::ledger::Delta;
use crate::checkpoint::path::RelPath;
use crate::checkpoint::stamp::Stamp;
use crate::checkpoint::state::State;
use crate::checkpoint::touched::{Found, Left, Loan, Touch, identity};

impl Book {
    pub fn replay(&mut self, touch: Touch) {
        if let Some(Found { state: State::File(file), stamp, .. }) = touch.found
            && let Some(id) = file.kept
        {
            self.kept.go_past(id);
            let loan = Loan { id, version: stamp.version(), content: file.content };
            match self.kept.has(id) {
                true => self.touched.loans.remove(&identity(&touch.path, stamp)),
                false => self.touched.loans.insert(identity(&touch.path, stamp), loan),
            };
        }
        if let Left::As(stamp) = touch.left {
            self.follow_times(&touch.path, stamp);
        }
        self.touched.apply(touch);
    }

    pub fn replay_step(&mut self, delta: Delta, pending: Vec<Touch>) {
        let ids = delta.changes.iter().filter_map(|change| change.after.kept());
        ids.for_each(|id| self.kept.go_past(id));
        self.ledger.absorb(delta);
        self.touched.paths.clear();
        pending.into_iter().for_each(|touch| self.touched.apply(touch));
    }

    /// For the writes that were under way, and may have happened before `ended`.
    pub fn replay_end(&mut self, ended: i64) {
        let changing = self.touched.paths.iter().filter(|(_, it)| it.left == Left::Changing);
        for path in changing.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            if let Some(now) = self.disk.look(&path).ok().filter(|now| now.stamp.ctime <= ended) {
                self.follow_times(&path, now.stamp);
            }
        }
    }

    /// Had we changed a file's content, it would have been kept, and be on loan no more.
    fn follow_times(&mut self, path: &RelPath, stamp: Stamp) {
        let loan = self.touched.loans.get_mut(&identity(path, stamp));
        if let Some(loan) = loan.filter(|loan| stamp.is_file() && loan.version.0 == stamp.size) {
            loan.version = stamp.version();
        }
    }
}
