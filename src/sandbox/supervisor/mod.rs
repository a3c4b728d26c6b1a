//! Stops each system call by which a command would change the project, until a journal has kept what
//! is there.
//!
//! A seccomp `filter` hands those calls to a thread of ours. Letting the command go on after a look
//! would be a race, as it can change a path between our look and the kernel's. So Landlock denies it
//! these calls in the supervised folders, and the thread makes them in its place (`perform`), on its
//! own copy of the arguments (`calls`), in the command's view of the files (`lookup`) and with no
//! more rights (`rights`).

mod calls;
mod closes;
pub mod filter;
mod listener;
mod lookup;
mod perform;
mod rights;
mod territory;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use tokio::sync::oneshot;

use self::calls::Call;
use self::closes::Closes;
use self::listener::{BLIND, Caller, Listener};
use self::lookup::View;
use self::perform::{Answer, Performer};
use self::rights::{Capabilities, Umasks};
pub use self::territory::Territory;
use super::writes::{Journaling, Loss, Unkept, WriteJournal};
use crate::cancel::CancelToken;
use crate::text::harmless_line;

/// After this long without a call, the command counts as having paused.
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
/// The kernel says that a command's processes are gone before the helper can.
const LAST_WORDS: Duration = Duration::from_millis(200);
const REFUSALS_NAMED: usize = 5;

/// Shared by the commands of a session, whose writes it puts in one order.
#[derive(Clone, Default)]
pub struct Supervisor(Arc<Mutex<Closes>>);

/// The supervision of one command and all that it starts.
pub struct Supervision {
    refusals: Arc<Mutex<Vec<String>>>,
    ended: oneshot::Receiver<()>,
    closes: Arc<Mutex<Closes>>,
    journal: Arc<dyn WriteJournal>,
}

impl Supervisor {
    /// `call` is cancelled when nobody waits for the command any more.
    pub fn supervise(
        &self,
        listener: OwnedFd,
        territory: Territory,
        journaling: Journaling,
        call: CancelToken,
    ) -> io::Result<Supervision> {
        let (refusals, (end, ended)) = (Arc::<Mutex<_>>::default(), oneshot::channel());
        let (closes, noted) = (self.0.clone(), refusals.clone());
        let journal = journaling.journal.clone();
        let serve = move || {
            listener::block_signals();
            let command = Command {
                id: fastrand::u64(..),
                listener: Arc::new(Listener::new(listener)),
                territory,
                journaling,
                call,
                closes,
                refusals: noted,
                capabilities: Capabilities::give_up(),
                umasks: Umasks::default(),
                view: None,
                answer: None,
            };
            command.serve();
            let _ = end.send(());
        };
        std::thread::Builder::new().name("supervisor".into()).spawn(serve)?;
        Ok(Supervision { refusals, ended, closes: self.0.clone(), journal })
    }
}

impl Supervision {
    /// For a command of which no process is left: returns whether the journal has heard so in time.
    pub async fn end(&mut self) -> bool {
        tokio::time::timeout(LAST_WORDS, &mut self.ended).await.is_ok()
    }

    /// Tells the journal of every file that is closed by now, so that no later write counts as ours.
    pub async fn catch_up(&self) {
        let (closes, journal) = (self.closes.clone(), self.journal.clone());
        let _ = tokio::task::spawn_blocking(move || {
            let closes = &mut lock(&closes);
            journal.hear(&closes.take());
        })
        .await;
    }

    /// A sentence for each write that was made to fail.
    pub fn refusals(&self) -> Vec<String> {
        lock(&self.refusals).clone()
    }
}

/// Answers a trial command's first call, which shows that we may look into commands.
pub fn try_out(listener: OwnedFd) -> io::Result<()> {
    let listener = Listener::new(listener);
    let polled = &mut [PollFd::new(&listener, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(polled, None))?;
    if !polled[0].revents().contains(PollFlags::IN) {
        return Err(io::Error::other("the trial command was not stopped"));
    }
    let caller = listener.receive()?;
    let _capabilities = Capabilities::give_up();
    let looked = Call::read(&caller).and_then(|_| View::of(&caller));
    listener.let_go_on(&caller);
    looked.map(drop).map_err(|_| io::Error::other("commands may not be traced here"))
}

struct Command {
    id: u64,
    listener: Arc<Listener>,
    territory: Territory,
    journaling: Journaling,
    call: CancelToken,
    closes: Arc<Mutex<Closes>>,
    refusals: Arc<Mutex<Vec<String>>>,
    capabilities: Capabilities,
    umasks: Umasks,
    view: Option<View>,
    /// To the question whether a write may lose data. It holds for the whole command.
    answer: Option<Result<(), String>>,
}

impl Command {
    fn serve(mut self) {
        let mut is_busy = false;
        loop {
            // Waking for every closed file would slow a busy command down.
            let events = if is_busy { None } else { lock(&self.closes).events() };
            let mut polled = vec![PollFd::new(&*self.listener, PollFlags::IN)];
            polled.extend(
                events.iter().map(|it| PollFd::from_borrowed_fd(it.as_fd(), PollFlags::IN)),
            );
            if rustix::io::retry_on_intr(|| poll(&mut polled, is_busy.then_some(&PAUSE))).is_err() {
                break;
            }
            let found = polled[0].revents();
            is_busy = found.contains(PollFlags::IN);
            if is_busy {
                // It fails if a signal has taken the call back.
                if let Ok(caller) = self.listener.receive() {
                    self.answer(caller);
                }
            } else if found.is_empty() {
                let news = &mut lock(&self.closes);
                self.capabilities.with_own(|| self.journaling.journal.hear(&news.take()));
            } else {
                break;
            }
        }
        let news = &mut lock(&self.closes);
        self.capabilities.with_own(|| self.journaling.journal.hear(&news.take_last(self.id)));
    }

    fn answer(&mut self, caller: Caller) {
        let call = match Call::read(&caller) {
            Ok(call) => call,
            Err(errno) => return self.reply(&caller, Err(errno)),
        };
        loop {
            match self.attempt(&caller, &call) {
                Ok(()) => return,
                Err(unkept) => {
                    let ask = || (self.journaling.may_lose)(&unkept, &self.call);
                    let answer = self.answer.take();
                    let answer = answer.unwrap_or_else(|| self.capabilities.with_own(ask));
                    if let Err(why) = self.answer.insert(answer).clone() {
                        self.note(&unkept, &why);
                        return self.listener.reply(&caller, Err(Errno::PERM));
                    }
                }
            }
        }
    }

    /// Replies, unless something cannot be kept. No lock is held afterwards, while a person thinks.
    fn attempt(&mut self, caller: &Caller, call: &Call) -> Result<(), Unkept> {
        let view = match (call, &mut self.view) {
            (Call::Harmless, _) => None,
            (Call::Umask, _) => {
                self.umasks.changed();
                None
            }
            (_, Some(view)) => Some(&*view),
            (_, view @ None) => match View::of(caller) {
                Ok(opened) => Some(&*view.insert(opened)),
                Err(errno) => {
                    self.reply(caller, Err(errno));
                    return Ok(());
                }
            },
        };
        let Some(view) = view else {
            self.listener.let_go_on(caller);
            return Ok(());
        };
        let closes = &mut *lock(&self.closes);
        let mut performer = Performer {
            command: self.id,
            caller,
            listener: &self.listener,
            view,
            territory: &self.territory,
            journal: &*self.journaling.journal,
            loss: if self.answer == Some(Ok(())) { Loss::Allowed } else { Loss::Refused },
            capabilities: &self.capabilities,
            umasks: &mut self.umasks,
            closes,
        };
        let answer = performer.perform(call);
        match answer {
            Answer::Unkept(unkept) => return Err(unkept),
            Answer::GoOn => self.listener.let_go_on(caller),
            Answer::Done(result) => self.reply(caller, result),
            Answer::Given => {}
        }
        Ok(())
    }

    /// A call that we cannot see into may go on only if Landlock would keep it from the project.
    fn reply(&self, caller: &Caller, result: Result<(), Errno>) {
        match result {
            Err(BLIND)
                if self.territory.has_landlock && !calls::SETTING.contains(&caller.number) =>
            {
                self.listener.let_go_on(caller)
            }
            Err(BLIND) => self.listener.reply(caller, Err(Errno::PERM)),
            result => self.listener.reply(caller, result),
        }
    }

    fn note(&self, Unkept { path, cause }: &Unkept, why: &str) {
        let note = format!(
            "A change to {} was stopped with \"Operation not permitted\", as undo could not keep what is there: {cause}. {why}",
            harmless_line(path)
        );
        let refusals = &mut lock(&self.refusals);
        if refusals.len() < REFUSALS_NAMED && !refusals.contains(&note) {
            refusals.push(note);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
