//! The whole UI as a state machine. It does no I/O and reads no clock.

mod catalogue;
mod commands;
mod events;
mod frame;
mod keys;
mod settings;

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use ratatui::crossterm::event::KeyEvent;
use serde_json::Value;

use super::approval::Question;
use super::composer::Composer;
use super::jobs::{Local, Outcome, Remote};
use super::menu::Menu;
use super::render::{Look, Row, Theme};
use super::status::Status;
use super::transcript::{Reasoning, Transcript};
use super::viewer::Viewer;
use crate::config::{PromptFile, Settings};
use crate::protocol::{Autonomy, Command, Event, GuardianLevel, Image, Mode, ModelInfo, ToolSet};

pub enum Input {
    Key(KeyEvent),
    Paste(String),
    Event(Event),
    Outcome(Outcome),
    /// The last outcome of an `Action::Remote`.
    RemoteDone(Outcome),
}

#[derive(Debug)]
pub enum Action {
    Send(Command),
    Remote(Remote),
    StopRemote,
    Local(Local),
    Open(Target),
    Save(&'static [&'static str], Value),
    /// The settings turned out to mean this model.
    Using(ModelInfo),
    /// The user chose this model, and it works.
    Chose(ModelInfo),
    Tools(ToolSet),
    Edit(String),
    Gui,
    Suspend,
    Bell,
    Quit,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    New,
    /// The same conversation, with the config read again.
    Same,
    Session(String),
    Project(String),
}

pub enum Frame {
    /// `finished` goes into the scrollback. `cursor` is a row and a column in `live`.
    Inline {
        finished: Vec<Row>,
        live: Vec<Row>,
        cursor: (usize, usize),
    },
    Full(Vec<Row>),
}

/// The settings that the app shows or acts on.
pub struct Preferences {
    pub theme: Theme,
    pub autonomy: Autonomy,
    pub mode: Mode,
    pub guardian: GuardianLevel,
    pub planning: bool,
    pub reasoning: bool,
    pub bell: bool,
}

impl Preferences {
    pub fn of(settings: &Settings) -> Self {
        let own = &settings.saved.tui;
        let colourless = settings.env.get("NO_COLOR").is_some();
        let saved = own.theme.as_deref().and_then(Theme::named);
        Self {
            theme: if colourless { Theme::NONE } else { saved.unwrap_or(Theme::AUTO) },
            autonomy: settings.autonomy,
            mode: settings.mode,
            guardian: settings.guardian,
            planning: settings.saved.agent_enable_planning.unwrap_or(true),
            reasoning: own.reasoning.unwrap_or(false),
            bell: own.bell.unwrap_or(true),
        }
    }
}

/// What the app waits for, which decides the event that ends the wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Work {
    Prompt,
    /// A turn without the model.
    Errand,
    /// With the heading of its report.
    Restore(&'static str),
    Diff,
    Compact,
    SetModel,
    Remote,
}

struct Busy {
    work: Work,
    label: String,
    since: Instant,
    /// A cancel has been sent.
    stopping: bool,
    /// Bytes done and bytes in all.
    progress: Option<(u64, u64)>,
}

/// What takes the composer's place.
enum Dialog {
    Picker { title: String, menu: Menu },
    Key { provider: String, typed: String },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Completing {
    Command,
    File,
}

/// A first key that gives the next one another meaning.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Chord {
    CtrlC,
    CtrlX,
}

pub struct App {
    transcript: Transcript,
    status: Status,
    composer: Composer,
    completion: Option<(Completing, Menu)>,
    dialog: Option<Dialog>,
    question: Option<Question>,
    viewer: Option<Viewer>,
    chord: Option<Chord>,
    busy: Option<Busy>,
    /// Sent to the running turn, and not yet seen by the model.
    steering: Vec<String>,
    /// Lines that wait for the work under way to end.
    queued: VecDeque<String>,
    images: Vec<(String, Image)>,
    prompts: Vec<PromptFile>,
    /// Those contacted in this turn.
    hosts: BTreeSet<String>,
    planning: bool,
    bell: bool,
    actions: VecDeque<Action>,
    height: usize,
    /// The time of the latest input or frame.
    now: Option<Instant>,
}

impl App {
    pub fn new(preferences: Preferences) -> Self {
        let Preferences { theme, autonomy, mode, guardian, planning, reasoning, bell } =
            preferences;
        let reasoning = if reasoning { Reasoning::Shown } else { Reasoning::Folded };
        Self {
            transcript: Transcript::new(Look { theme, width: 80 }, reasoning),
            status: Status { autonomy, mode, guardian, ..Status::default() },
            composer: Composer::default(),
            completion: None,
            dialog: None,
            question: None,
            viewer: None,
            chord: None,
            busy: None,
            steering: Vec::new(),
            queued: VecDeque::new(),
            images: Vec::new(),
            prompts: Vec::new(),
            hosts: BTreeSet::new(),
            planning,
            bell,
            actions: VecDeque::new(),
            height: 24,
            now: None,
        }
    }

    /// Looks for the model in the background. A prompt does not wait for that.
    pub fn start(&mut self, job: Remote) {
        self.act(Action::Remote(job));
    }

    pub fn resize(&mut self, (columns, rows): (usize, usize)) {
        (self.transcript.look.width, self.height) = (columns.max(1), rows.max(1));
    }

    pub fn handle(&mut self, input: Input, now: Instant) {
        self.now = Some(now);
        match input {
            Input::Key(key) => self.key(key, now),
            Input::Paste(text) => self.paste(&text, now),
            Input::Event(event) => self.event(event),
            Input::Outcome(outcome) => self.outcome(outcome),
            Input::RemoteDone(outcome) => {
                self.end(|work| work == Work::Remote);
                self.outcome(outcome);
            }
        }
        while self.busy.is_none()
            && let Some(line) = self.queued.pop_front()
        {
            self.run(&line);
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Finishes what is unfinished, for the last frame.
    pub fn leave(&mut self, stored_session: Option<&str>) {
        self.viewer = None;
        self.transcript.end_reply();
        self.transcript.abandon_calls();
        if let Some(id) = stored_session {
            self.transcript.note(&format!("Resume with: tera-pilot tui --resume {id}"));
        }
    }

    fn look(&self) -> Look {
        self.transcript.look
    }

    fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    /// Whatever was being looked for in the background gives way.
    fn begin(&mut self, work: Work, label: &str, action: Action) {
        self.busy = self.now.map(|since| Busy {
            work,
            label: label.into(),
            since,
            stopping: false,
            progress: None,
        });
        self.act(Action::StopRemote);
        self.act(action);
    }

    fn end(&mut self, is_meant: impl Fn(Work) -> bool) -> Option<Busy> {
        self.busy.take_if(|busy| is_meant(busy.work))
    }

    fn work(&self) -> Option<Work> {
        self.busy.as_ref().map(|busy| busy.work)
    }

    fn relabel(&mut self, label: &str) {
        if let Some(busy) = &mut self.busy {
            busy.label = label.into();
        }
    }

    fn ring(&mut self) {
        if self.bell {
            self.act(Action::Bell);
        }
    }
}
