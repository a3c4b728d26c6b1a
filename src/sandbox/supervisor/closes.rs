//! Learns from inotify when commands have closed a file that they were writing, and unmapped it. What
//! changes the file after that is someone else.
//!
//! Where that cannot be learnt, a file counts as open until its commands have ended.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::lookup::path_to;
use crate::sandbox::writes::Closing;

/// How stale the news may get while a command is busy.
const BATCH: Duration = Duration::from_millis(2);
/// In less time than this, nobody else is taken to have opened and closed the file.
const MOMENT: Duration = Duration::from_millis(20);
/// A shell moves the file of a redirection to one of these numbers.
const REDIRECTED: std::ops::Range<i32> = 0..10;

#[derive(Default)]
pub struct Closes {
    inotify: Option<Arc<OwnedFd>>,
    /// By inode.
    open: HashMap<u64, Open>,
    inodes: HashMap<i32, u64>,
    read: Option<Instant>,
}

struct Open {
    watch: Option<i32>,
    /// The command of each opening that has not been closed.
    commands: Vec<u64>,
    /// The thread that opened it last, and the descriptor that it got.
    holder: Option<(u32, i32)>,
    since: Instant,
}

impl Closes {
    /// Readable when there is news.
    pub fn events(&self) -> Option<Arc<OwnedFd>> {
        self.inotify.clone()
    }

    pub fn opened(&mut self, file: &OwnedFd, inode: u64, command: u64) {
        if self.inotify.is_none() {
            let flags = CreateFlags::CLOEXEC | CreateFlags::NONBLOCK;
            self.inotify = inotify::init(flags).ok().map(Arc::new);
        }
        let open = self.open.entry(inode).or_insert_with(|| {
            let add = |it| inotify::add_watch(it, path_to(file), WatchFlags::CLOSE_WRITE).ok();
            let watch = self.inotify.as_ref().and_then(add);
            self.inodes.extend(watch.map(|watch| (watch, inode)));
            Open { watch, commands: Vec::new(), holder: None, since: Instant::now() }
        });
        open.commands.push(command);
    }

    pub fn given(&mut self, inode: u64, thread: u32, descriptor: i32) {
        self.open.entry(inode).and_modify(|open| open.holder = Some((thread, descriptor)));
    }

    /// Whether the news should be taken before a call on the file with this inode, or on a new one.
    /// The kernel merges equal events, and gives a deleted file's inode to the next.
    pub fn is_due(&self, inode: Option<u64>) -> bool {
        !self.open.is_empty()
            && (inode.is_some_and(|inode| self.open.contains_key(&inode))
                || self.read.is_none_or(|read| read.elapsed() > BATCH))
    }

    pub fn take(&mut self) -> Vec<Closing> {
        let (mut news, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 4096]);
        let Some(inotify) = self.inotify.clone() else { return news };
        let mut events = inotify::Reader::new(&*inotify, &mut buffer);
        self.read = Some(Instant::now());
        while let Ok(event) = events.next() {
            let Some(&inode) = self.inodes.get(&event.wd()) else { continue };
            let Some(open) = self.open.get_mut(&inode) else { continue };
            if !event.events().contains(ReadFlags::CLOSE_WRITE) {
                open.commands.clear();
            } else if open.commands.len() == 1
                && open.since.elapsed() > MOMENT
                && open.holder.is_some_and(|holder| is_writing(holder, inode))
            {
                news.push(Closing::Shared(inode));
            } else {
                open.commands.pop();
            }
            if open.commands.is_empty() {
                news.push(self.forget(inode));
            }
        }
        news
    }

    /// When no process of a command is left.
    pub fn take_last(&mut self, command: u64) -> Vec<Closing> {
        let mut news = self.take();
        let ended = self.open.iter_mut().filter_map(|(&inode, open)| {
            open.commands.retain(|&other| other != command);
            open.commands.is_empty().then_some(inode)
        });
        for inode in ended.collect::<Vec<_>>() {
            news.push(self.forget(inode));
        }
        news
    }

    fn forget(&mut self, inode: u64) -> Closing {
        if let Some(Open { watch: Some(watch), .. }) = self.open.remove(&inode)
            && let Some(inotify) = &self.inotify
        {
            self.inodes.remove(&watch);
            let _ = inotify::remove_watch(inotify, watch);
        }
        Closing::Closed(inode)
    }
}

/// The mode of a descriptor's link in /proc says how it was opened.
fn is_writing((thread, descriptor): (u32, i32), inode: u64) -> bool {
    let numbers =
        if REDIRECTED.contains(&descriptor) { REDIRECTED } else { descriptor..descriptor + 1 };
    numbers.map(|number| PathBuf::from(format!("/proc/{thread}/fd/{number}"))).any(|link| {
        link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
            && link.metadata().is_ok_and(|file| file.is_file() && file.ino() == inode)
    })
}
