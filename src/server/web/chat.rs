//! One session as the server holds it. Reading it takes no lock on its file, so the terminal can
//! have a session that the page only shows.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::feed::{Cursor, Feed, Frame, Note, Standing};
use super::history;
use super::hub::{Hub, Totals};
use crate::agent::{Controller, Resume, Session};
use crate::cancel::CancelToken;
use crate::config::{DataDir, ModelChoice};
use crate::protocol::{ApprovalRequest, Command, Event, Prompt, Usage};
use crate::server::held;
use crate::server::http::{Failure, Result, blocking};
use crate::session::{SessionError, Stored};

/// Of one call. Its result comes in any case.
const MAX_LIVE_OUTPUT_BYTES: usize = 128 << 10;
/// How long a cancelled turn may take to end before its engine is closed.
const GRACE: Duration = Duration::from_secs(10);

pub struct Chat {
    pub id: String,
    pub project: PathBuf,
    pub live: Arc<watch::Sender<Live>>,
    /// Held while a command is handed over, so commands arrive in the order they were accepted.
    slot: tokio::sync::Mutex<Slot>,
}

/// What readers see.
pub struct Live {
    pub feed: Feed,
    pub standing: Standing,
    pub question: Option<ApprovalRequest>,
    /// Nothing more will come.
    pub is_closed: bool,
    work: Option<Work>,
    /// From `set_model`, for the next engine.
    pub model: Option<ModelChoice>,
}

#[derive(Default)]
struct Slot {
    engine: Option<Engine>,
    /// The length of the session's file when the feed last agreed with it.
    known_length: Option<u64>,
}

struct Engine {
    controller: Controller,
    /// Of the settings that it was opened with.
    fingerprint: [u8; 32],
    stop: CancelToken,
    pump: JoinHandle<()>,
}

/// The kinds of command that wait their turn, by the event that ends them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    Prompt,
    Errand,
    SetModel,
    Compact,
    Restore,
    Diff,
}

impl Work {
    fn of(command: &Command) -> Option<Self> {
        Some(match command {
            Command::Interject { .. }
            | Command::Answer { .. }
            | Command::Cancel { .. }
            | Command::Configure { .. } => return None,
            Command::Prompt(_) => Self::Prompt,
            Command::SetModel { .. } => Self::SetModel,
            Command::Compact => Self::Compact,
            Command::Undo { .. } | Command::Redo { .. } | Command::Rewind { .. } => Self::Restore,
            Command::Diff => Self::Diff,
            _ => Self::Errand,
        })
    }

    fn ends_with(self, event: &Event) -> bool {
        matches!(
            (self, event),
            (_, Event::Done { .. } | Event::CommandFailed { .. })
                | (Self::SetModel, Event::Model(_))
                | (Self::Compact, Event::Compacted { .. })
                | (Self::Restore, Event::Restored(_))
                | (Self::Diff, Event::Diff { .. })
        )
    }
}

impl Live {
    fn push(&mut self, frame: Frame) {
        if let Frame::Note(Note::Sent { command: Command::Prompt(prompt) }) = &frame
            && self.standing.title.is_empty()
        {
            self.standing.title = history::title(&prompt.text);
        }
        self.feed.push(frame);
    }

    fn set_work(&mut self, work: Option<Work>) {
        (self.work, self.standing.busy, self.question) = (work, work.is_some(), None);
    }

    fn take_in(&mut self, event: Event) {
        match &event {
            Event::ApprovalWanted(request) => self.question = Some(request.clone()),
            Event::ApprovalClosed { id, .. } => drop(self.question.take_if(|open| open.id == *id)),
            Event::Model(info) if self.work == Some(Work::SetModel) => {
                let (provider, model) = (Some(info.provider.clone()), Some(info.model.clone()));
                self.model = Some(ModelChoice { provider, model, ..ModelChoice::default() });
            }
            _ => {}
        }
        if self.work.is_some_and(|work| work.ends_with(&event)) {
            self.set_work(None);
        }
        self.push(Frame::Event(event));
    }
}

impl Chat {
    pub fn new(project: PathBuf, standing: Standing, feed: Feed) -> Self {
        let id = standing.id.clone();
        let live =
            Live { feed, standing, question: None, is_closed: false, work: None, model: None };
        Self { id, project, live: Arc::new(watch::Sender::new(live)), slot: Default::default() }
    }

    pub fn standing(&self) -> Standing {
        self.live.borrow().standing.clone()
    }

    /// None until its first turn. Blocks.
    pub fn stored(&self, data: &DataDir) -> Result<Option<Stored>> {
        stored(data, &self.project, &self.id)
    }

    /// Takes in what another process has added to the session.
    pub async fn refresh(&self, hub: &Hub) -> Result<()> {
        let mut slot = self.slot.lock().await;
        if slot.engine.is_none() && !self.standing().read_only {
            self.load(&mut slot, hub).await?;
        }
        Ok(())
    }

    /// With its length.
    async fn file(&self, hub: &Hub) -> Result<Option<(Stored, u64)>> {
        let (data, project, id) = (hub.data()?, self.project.clone(), self.id.clone());
        let measure =
            |stored: Stored| stored.path.metadata().ok().map(|found| (stored, found.len()));
        blocking(move || Ok(stored(&data, &project, &id)?.and_then(measure))).await
    }

    /// Returns whether the session has a file.
    async fn load(&self, slot: &mut Slot, hub: &Hub) -> Result<bool> {
        let Some((stored, length)) = self.file(hub).await? else { return Ok(false) };
        if slot.known_length.replace(length) != Some(length) {
            // The feed keeps to its limit as it fills, so a long file is never in memory whole.
            let mut feed = self.live.borrow().feed.successor();
            let (feed, title) = blocking(move || {
                history::replay(&stored.path, &mut feed);
                Ok((feed, stored.summary().map(|summary| summary.title).unwrap_or_default()))
            })
            .await?;
            self.live.send_modify(|live| (live.feed, live.standing.title) = (feed, title));
        }
        Ok(true)
    }

    /// Returns the place in the feed from which the command's events follow.
    pub async fn submit(&self, hub: &Arc<Hub>, command: Command) -> Result<Cursor> {
        let mut slot = self.slot.lock().await;
        let (running, is_over) = {
            let live = self.live.borrow();
            (live.work, live.is_closed || live.standing.read_only)
        };
        if is_over {
            return Err(Failure::conflict("this chat can only be read. Start a new session."));
        }
        let command = match command {
            Command::Interject { text, image } if running != Some(Work::Prompt) => {
                Command::Prompt(Prompt { text, images: Vec::from_iter(image), test: None })
            }
            command => command,
        };
        let work = Work::of(&command);
        if work.is_some() {
            if running.is_some() {
                return Err(Failure::conflict("this session is busy. Wait for it, or stop it."));
            }
            self.prepare(&mut slot, hub).await?;
        }
        let mut cursor = 0;
        self.live.send_modify(|live| {
            cursor = live.feed.end();
            match &command {
                Command::Configure { autonomy, mode, guardian } => {
                    let levels = &mut live.standing;
                    levels.autonomy = autonomy.unwrap_or(levels.autonomy);
                    levels.mode = mode.unwrap_or(levels.mode);
                    levels.guardian = guardian.unwrap_or(levels.guardian);
                }
                Command::Answer { .. } | Command::Cancel { .. } => {}
                _ => live.push(Frame::sent(&command)),
            }
            if work.is_some() {
                live.set_work(work);
            }
        });
        if let Some(engine) = &slot.engine {
            engine.controller.send(command);
        }
        Ok(cursor)
    }

    /// An engine reads its settings once, so one whose settings have changed is replaced.
    async fn prepare(&self, slot: &mut Slot, hub: &Arc<Hub>) -> Result<()> {
        let reader = hub.clone();
        let (mut options, fingerprint) = blocking(move || reader.for_engine()).await?;
        let fits =
            |engine: &Engine| engine.fingerprint == fingerprint && !engine.pump.is_finished();
        if slot.engine.as_ref().is_some_and(fits) {
            return Ok(());
        }
        self.close_engine(slot, hub).await;
        let id = self.id.clone();
        options.resume =
            if self.load(slot, hub).await? { Resume::Id(id) } else { Resume::NewAs(id) };
        options.project = self.project.clone();
        {
            let (live, flags) = (self.live.borrow(), &mut options.overrides);
            let Standing { autonomy, mode, guardian, .. } = live.standing;
            (flags.autonomy, flags.mode, flags.guardian) = (Some(autonomy), mode, Some(guardian));
            match live.model.clone() {
                Some(choice) if choice.provider == flags.model.provider => {
                    flags.model.model = choice.model
                }
                Some(choice) => flags.model = choice,
                None => {}
            }
        }
        let (session, stop) = (Session::open(options).await?, CancelToken::new());
        let controller = session.controller();
        let pump = tokio::spawn(pump(session, self.live.clone(), hub.totals.clone(), stop.clone()));
        slot.engine = Some(Engine { controller, fingerprint, stop, pump });
        Ok(())
    }

    async fn close_engine(&self, slot: &mut Slot, hub: &Hub) {
        let Some(engine) = slot.engine.take() else { return };
        slot.known_length = self.file(hub).await.ok().flatten().map(|(_, length)| length);
        engine.stop.cancel("");
        let _ = engine.pump.await;
    }

    /// Frees the session's file, unless something runs. The next command takes it again.
    pub async fn rest(&self, hub: &Hub) -> Result<()> {
        let mut slot = self.slot.lock().await;
        if self.standing().busy {
            return Err(Failure::conflict("this session is busy. Stop it first."));
        }
        self.close_engine(&mut slot, hub).await;
        Ok(())
    }

    /// Stops what runs, lets it report, and ends every reader's stream.
    pub async fn close(&self, hub: &Hub) {
        let mut slot = self.slot.lock().await;
        if let Some(engine) = &slot.engine {
            engine.controller.send(Command::Cancel { reason: "the server was stopped".into() });
            let mut live = self.live.subscribe();
            let idle = async { live.wait_for(|live| live.work.is_none()).await.is_ok() };
            let _ = tokio::time::timeout(GRACE, idle).await;
        }
        self.close_engine(&mut slot, hub).await;
        self.live.send_modify(|live| live.is_closed = true);
    }
}

fn stored(data: &DataDir, project: &std::path::Path, id: &str) -> Result<Option<Stored>> {
    match Stored::find_in(data, project, id) {
        Err(SessionError::Unknown(_)) => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// Moves the engine's events to the feed as they come, whether or not anybody reads it.
async fn pump(
    mut session: Session,
    live: Arc<watch::Sender<Live>>,
    totals: Arc<Mutex<Totals>>,
    stop: CancelToken,
) {
    let (mut output, mut counted) = (HashMap::<String, usize>::new(), Usage::ZERO);
    while let Some(Some(event)) = stop.guard(session.next_event()).await {
        match &event {
            Event::ToolOutput { call_id, text } => {
                let bytes = output.entry(call_id.clone()).or_default();
                *bytes += text.len();
                if *bytes - text.len() > MAX_LIVE_OUTPUT_BYTES {
                    continue;
                }
            }
            Event::Done { .. } => output.clear(),
            _ => {}
        }
        held(&totals).take_in(&event, &mut counted);
        live.send_modify(|live| live.take_in(event));
    }
    if live.borrow().work.is_some() {
        let message = "the engine stopped before it had finished. Send the request again.".into();
        live.send_modify(|live| live.take_in(Event::CommandFailed { message }));
    }
    session.close().await;
}
