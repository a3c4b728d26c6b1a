//! What a front end holds: it sends commands and reads events.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::approvals::{Approvals, Approver};
use super::engine::Engine;
use super::events::{self, EventReader};
use super::interjection::InterjectionBuffer;
use super::recorder::Recorder;
use super::{EngineError, Held, Judging};
use crate::audit::Entry;
use crate::cancel::CancelToken;
use crate::config::{Environment, Overrides};
use crate::protocol::{Autonomy, Command, Event, GuardianLevel, Mode, ToolSpec};
use crate::sandbox::Profile;
use crate::tools::mcp;
use crate::workspace::Editor;

/// How to open a session. Start from [`Options::new`] and set what differs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    pub project: PathBuf,
    pub env: Environment,
    /// The `tera-pilot` executable, which is also the sandbox's helper.
    pub helper: PathBuf,
    pub overrides: Overrides,
    pub resume: Resume,
    pub approver: Approver,
    pub edits: Edits,
    /// `Strict` also leaves out the web tools and MCP servers.
    pub profile: Profile,
    /// Absolute paths, added to the config's `sandbox.writable`.
    pub writable: Vec<PathBuf>,
    /// Absolute paths that commands may read and not write.
    pub read_only: Vec<PathBuf>,
    /// Besides the user's and the project's.
    pub mcp_servers: Vec<mcp::Definition>,
    /// Holds the text that the user has not saved.
    pub editor: Option<Arc<dyn Editor>>,
    pub judging: Judging,
}

impl Options {
    /// A new session with the saved settings, and nobody to answer approvals.
    pub fn new(project: impl Into<PathBuf>, env: Environment, helper: impl Into<PathBuf>) -> Self {
        Self {
            project: project.into(),
            env,
            helper: helper.into(),
            overrides: Overrides::default(),
            resume: Resume::New,
            approver: Approver::Nobody,
            edits: Edits::ByAutonomy,
            profile: Profile::Workspace,
            writable: Vec::new(),
            read_only: Vec::new(),
            mcp_servers: Vec::new(),
            editor: None,
            judging: Judging::default(),
        }
    }
}

/// When a file tool's change to an existing file is put to the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edits {
    ByAutonomy,
    /// At every autonomy level.
    Reviewed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resume {
    New,
    /// A new session under this id of 12 hex digits.
    NewAs(String),
    /// A new session whose conversation is not stored. The log and undo work as ever.
    Unsaved,
    /// The project's latest session.
    Latest,
    /// An id, or the start of one.
    Id(String),
}

/// One conversation in one project. Dropping it stops whatever it runs.
pub struct Session {
    id: String,
    tools: Vec<ToolSpec>,
    controller: Controller,
    events: EventReader,
    engine: Option<JoinHandle<()>>,
}

impl Session {
    /// Reads the settings and the stored conversation. The model is first contacted by a prompt.
    /// It needs a Tokio runtime with I/O and time enabled.
    pub async fn open(options: Options) -> Result<Self, EngineError> {
        let (sink, events) = events::channel();
        let (queue, queued) = mpsc::unbounded_channel();
        let engine = super::blocking(move || Engine::open(options, sink)).await?;
        let (id, controls) = (engine.session_id().to_owned(), engine.controls());
        let tools = engine.tools().to_vec();
        let engine = Some(tokio::spawn(engine.serve(queued)));
        Ok(Self { id, tools, controller: Controller { controls, queue }, events, engine })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The built-in tools, advertised or not.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    pub fn levels(&self) -> Levels {
        self.controller.levels()
    }

    pub fn send(&self, command: Command) {
        self.controller.send(command);
    }

    /// A second way in, for another task or thread.
    pub fn controller(&self) -> Controller {
        self.controller.clone()
    }

    /// None once the engine has ended. It is safe to drop the future half way.
    pub async fn next_event(&mut self) -> Option<Event> {
        // Controllers keep the queue open, so its closing would not show that the engine is gone.
        if let Some(engine) = &mut self.engine {
            tokio::select! {
                biased;
                event = self.events.next() => return event,
                _ = engine => self.engine = None,
            }
        }
        self.events.close();
        self.events.next().await
    }

    /// Stops whatever runs, background jobs included, and waits until the session's file is free.
    pub async fn close(mut self) {
        self.controller.controls.closed.cancel("the session was closed");
        if let Some(engine) = self.engine.take() {
            let _ = engine.await;
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.controller.controls.closed.cancel("the session was closed");
    }
}

/// Sends commands to a session. After the session is closed, it does nothing.
#[derive(Clone)]
pub struct Controller {
    controls: Arc<Controls>,
    queue: mpsc::UnboundedSender<Queued>,
}

impl Controller {
    pub fn levels(&self) -> Levels {
        *self.controls.levels.held()
    }

    pub fn send(&self, command: Command) {
        let controls = &self.controls;
        match command {
            Command::Interject { text, image } => drop(controls.interjections.push(text, image)),
            Command::Answer { id, answer } => controls.approvals.answer(id, answer),
            Command::Cancel { reason } => {
                std::mem::replace(&mut *controls.cancel.held(), controls.closed.child())
                    .cancel(&reason);
            }
            Command::Configure { autonomy, mode, guardian } => {
                let mut levels = controls.levels.held();
                levels.autonomy = autonomy.unwrap_or(levels.autonomy);
                levels.mode = mode.unwrap_or(levels.mode);
                levels.guardian = guardian.unwrap_or(levels.guardian);
                // If the log fails, the next call's intent fails too, so the new levels allow nothing unlogged.
                if let Err(error) = controls
                    .recorder
                    .record(Entry::SettingsChanged { settings: serde_json::json!(*levels) })
                {
                    controls.recorder.events.warn(error.to_string());
                }
            }
            // The token is taken now, so that a cancel sent next also stops a command still queued.
            command => {
                drop(self.queue.send(Queued { command, cancel: controls.cancel.held().clone() }))
            }
        }
    }
}

pub(super) struct Queued {
    pub command: Command,
    pub cancel: CancelToken,
}

/// The settings that can change while a turn runs.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Levels {
    pub autonomy: Autonomy,
    pub mode: Mode,
    pub guardian: GuardianLevel,
}

/// What commands reach without waiting for the engine.
pub(super) struct Controls {
    pub levels: Mutex<Levels>,
    pub interjections: InterjectionBuffer,
    pub approvals: Approvals,
    pub closed: CancelToken,
    /// A child of `closed`. Each cancel spends it and puts a new one in its place.
    cancel: Mutex<CancelToken>,
    recorder: Arc<Recorder>,
}

impl Controls {
    pub fn new(levels: Levels, approvals: Approvals, recorder: Arc<Recorder>) -> Self {
        let closed = CancelToken::new();
        let cancel = Mutex::new(closed.child());
        Self {
            levels: Mutex::new(levels),
            interjections: InterjectionBuffer::default(),
            approvals,
            closed,
            cancel,
            recorder,
        }
    }
}
