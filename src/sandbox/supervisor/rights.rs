//! Makes a supervising thread act on files as its command would: with no capability, and with the
//! command's umask.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rustix::fs::Mode;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::listener::{Caller, field_of};

/// A thread may read its umask just before another's change of it takes effect, and its number may
/// pass to another thread. So what was read is trusted for as long as there was no change before, up
/// to this.
const UMASK_LIFE: Duration = Duration::from_secs(1);
const THREADS_KNOWN: usize = 64;

/// Root's, which this thread has put aside. Capabilities belong to a thread, not to its process.
pub struct Capabilities(Option<CapabilitySets>);

impl Capabilities {
    pub fn give_up() -> Self {
        let own = Self(capabilities(None).ok().filter(|sets| !sets.effective.is_empty()));
        own.lower();
        own
    }

    fn lower(&self) {
        if let Some(own) = self.0 {
            // The thread's end closes the listener, after which the command can write nothing.
            set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..own })
                .expect("a thread may always give up its capabilities");
        }
    }

    fn raise(&self) {
        if let Some(own) = self.0 {
            let _ = set_capabilities(None, own);
        }
    }

    pub fn with_own<T>(&self, work: impl FnOnce() -> T) -> T {
        self.raise();
        let result = work();
        self.lower();
        result
    }

    /// Inside `with_own`.
    pub fn with_none<T>(&self, work: impl FnOnce() -> T) -> T {
        self.lower();
        let result = work();
        self.raise();
        result
    }
}

impl Drop for Capabilities {
    fn drop(&mut self) {
        self.raise();
    }
}

/// A command starts with our umask, and most never set another.
#[derive(Default)]
pub struct Umasks {
    /// Ours, and when the command last called `umask`.
    changed: Option<(Mode, Instant)>,
    /// By thread, each with the time until which it holds.
    known: HashMap<u32, (Mode, Instant)>,
}

impl Umasks {
    pub fn changed(&mut self) {
        let read = || parse(field_of("/proc/self/status", "Umask"));
        self.changed = self.changed.map(|(ours, _)| ours).or_else(read).zip(Some(Instant::now()));
        self.known.clear();
    }

    /// What a new file's mode must be set to, if our own umask would not give it that.
    pub fn exact(&mut self, caller: &Caller, wanted: Mode) -> Option<Mode> {
        let ((ours, changed), now) = (self.changed?, Instant::now());
        let theirs = match self.known.get(&caller.thread) {
            Some(&(theirs, until)) if now < until => theirs,
            _ => {
                let theirs = parse(caller.status("Umask")).unwrap_or(Mode::RWXG | Mode::RWXO);
                if self.known.len() >= THREADS_KNOWN {
                    self.known.clear();
                }
                self.known.insert(caller.thread, (theirs, now + UMASK_LIFE.min(now - changed)));
                theirs
            }
        };
        let exact = wanted.difference(theirs);
        (exact != wanted.difference(ours)).then_some(exact)
    }
}

fn parse(octal: Option<String>) -> Option<Mode> {
    u32::from_str_radix(&octal?, 8).ok().map(Mode::from_bits_truncate)
}
