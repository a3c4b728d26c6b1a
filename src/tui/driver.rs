//! Connects the app to a session, to its jobs and to the terminal. It sleeps unless one of them has news.

use std::io;
use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::app::{Action, App, Input, Preferences, Target};
use super::gui::Gui;
use super::jobs::{self, Local, Outcome, Place, Remote};
use super::screen::Screen;
use crate::agent::{Approver, Options, Resume, Session};
use crate::config::{ModelChoice, Settings};
use crate::protocol::Command;

/// A stream of events is painted no more often than this. Keys are painted at once.
const FRAME: Duration = Duration::from_millis(25);
const CLOSING_PATIENCE: Duration = Duration::from_secs(10);

/// The terminal, and what only the owner of the process may do with it.
pub trait Console {
    /// Columns and rows.
    fn size(&self) -> (usize, usize);
    fn write(&mut self, text: &str) -> io::Result<()>;
    /// No key is read between a `Signal::Keys` and this call, so an editor can have them.
    fn read_on(&mut self);
    /// Returns when the process is in the foreground again.
    fn suspend(&mut self) -> io::Result<()>;
    fn edit(&mut self, text: &str) -> Result<String>;
}

/// News from the owner of the process.
pub enum Signal {
    /// With the time at which they were read. Empty after a resize.
    Keys(Vec<Input>, Instant),
    End(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Quit,
    Killed(u8),
}

pub struct Tui {
    app: App,
    screen: Screen,
    session: Session,
    /// Follows the user's choices, so that they hold in the next session too.
    options: Options,
    place: Place,
    gui: Option<Gui>,
    remote: Option<Pin<Box<dyn Future<Output = Outcome>>>>,
    report: UnboundedSender<Outcome>,
    outcomes: UnboundedReceiver<Outcome>,
}

async fn or_never<T>(work: Option<impl Future<Output = T>>) -> T {
    match work {
        Some(work) => work.await,
        None => std::future::pending().await,
    }
}

impl Tui {
    /// Fails, if it must, before the terminal is touched.
    pub async fn open(mut options: Options) -> Result<Self> {
        options.approver = Approver::FrontEnd;
        let settings = Settings::load(options.env.clone(), options.overrides.clone())?;
        let session = Session::open(options.clone()).await?;
        let (env, data, project) =
            (options.env.clone(), settings.data.clone(), options.project.clone());
        let place = Place { env, data, project, session: session.id().into() };
        let mut app = App::new(Preferences::of(&settings));
        app.start(if jobs::names_a_model(&settings) { Remote::Connect } else { Remote::Survey });
        let (report, outcomes) = mpsc::unbounded_channel();
        Ok(Self {
            app,
            screen: Screen::default(),
            session,
            options,
            place,
            gui: None,
            remote: None,
            report,
            outcomes,
        })
    }

    /// However it ends, the live area is removed and the session is closed.
    pub async fn run(
        mut self,
        console: &mut impl Console,
        signals: UnboundedReceiver<Signal>,
    ) -> Result<Ending> {
        let ending = self.serve(console, signals).await;
        self.app.leave(self.place.is_stored().then_some(self.place.session.as_str()));
        // After a hang-up there is no terminal to write to.
        let _ =
            self.paint(console).and_then(|()| console.write(&self.screen.clear(console.size())));
        let _ = tokio::time::timeout(CLOSING_PATIENCE, self.session.close()).await;
        if let Some(gui) = self.gui {
            gui.stop().await;
        }
        ending
    }

    async fn serve(
        &mut self,
        console: &mut impl Console,
        mut signals: UnboundedReceiver<Signal>,
    ) -> Result<Ending> {
        self.app.resize(console.size());
        self.tell(Outcome::Opened(self.place.opened(&self.options.resume)));
        self.paint(console)?;
        let (mut painted, mut due, mut keys_wait) = (Instant::now(), None::<Instant>, false);
        loop {
            while let Some(action) = self.app.next_action() {
                match self.act(action, console).await {
                    Ok(Some(ending)) => return Ok(ending),
                    Ok(None) => {}
                    Err(error) => self.tell(Outcome::Failure(format!("{error:#}"))),
                }
            }
            if std::mem::take(&mut keys_wait) {
                console.read_on();
            }
            if due.is_some_and(|due| due <= Instant::now()) {
                self.paint(console).context("cannot write to the terminal")?;
                (painted, due) = (Instant::now(), None);
                // The time that has passed may have settled an answer.
                continue;
            }
            let alarm = due.or(self.app.wake_at()).map(|at| tokio::time::sleep_until(at.into()));
            let mut next_frame = painted + FRAME;
            tokio::select! {
                biased;
                signal = signals.recv() => match signal.unwrap_or(Signal::End(Ending::Quit)) {
                    Signal::End(ending) => return Ok(ending),
                    Signal::Keys(inputs, at) => {
                        self.app.resize(console.size());
                        inputs.into_iter().for_each(|input| self.app.handle(input, at));
                        (keys_wait, next_frame) = (true, painted);
                    }
                },
                Some(outcome) = self.outcomes.recv() => self.tell(outcome),
                outcome = or_never(self.remote.as_mut()) => {
                    self.remote = None;
                    while let Ok(earlier) = self.outcomes.try_recv() {
                        self.tell(earlier);
                    }
                    self.app.handle(Input::RemoteDone(outcome), Instant::now());
                }
                event = self.session.next_event() => {
                    let event = event.context("the engine stopped; `tera-pilot tui --continue` carries on")?;
                    self.app.handle(Input::Event(event), Instant::now());
                }
                () = or_never(alarm) => {}
            }
            due = Some(next_frame);
        }
    }

    fn tell(&mut self, outcome: Outcome) {
        self.app.handle(Input::Outcome(outcome), Instant::now());
    }

    fn paint(&mut self, console: &mut impl Console) -> io::Result<()> {
        let size = console.size();
        self.app.resize(size);
        let text = self.screen.paint(self.app.frame(Instant::now()), size);
        if text.is_empty() { Ok(()) } else { console.write(&text) }
    }

    fn settings(&self) -> Result<Settings> {
        Ok(Settings::load(self.options.env.clone(), self.options.overrides.clone())?)
    }

    async fn act(&mut self, action: Action, console: &mut impl Console) -> Result<Option<Ending>> {
        let overrides = &mut self.options.overrides;
        match action {
            Action::Send(command) => {
                if let Command::Configure { autonomy, mode, guardian } = &command {
                    overrides.autonomy = autonomy.or(overrides.autonomy);
                    overrides.mode = mode.unwrap_or(overrides.mode);
                    overrides.guardian = guardian.or(overrides.guardian);
                }
                self.session.send(command);
            }
            Action::Using(model) => drop(overrides.model.provider.get_or_insert(model.provider)),
            Action::Chose(model) => {
                let old = std::mem::take(&mut overrides.model);
                let api_base =
                    old.api_base.filter(|_| old.provider.as_ref() == Some(&model.provider));
                let (provider, name) = (Some(model.provider.clone()), Some(model.model.clone()));
                overrides.model =
                    ModelChoice { provider, model: name, api_base, context_window: None };
                self.save(&["providers", &model.provider, "model"], &json!(model.model))?;
                self.save(&["active_provider"], &json!(model.provider))?;
            }
            Action::Tools(set) => {
                overrides.tools = Some(set);
                self.save(&["tools"], &json!(set))?;
            }
            Action::Save(keys, value) => self.save(keys, &value)?,
            Action::Remote(job) => {
                let report = self.report.clone();
                self.remote = Some(match self.settings() {
                    Ok(settings) => Box::pin(jobs::remote(job, settings, move |outcome| {
                        drop(report.send(outcome))
                    })),
                    Err(error) => Box::pin(std::future::ready(Outcome::Failure(error.to_string()))),
                });
            }
            Action::StopRemote => self.remote = None,
            Action::Local(job) => self.start(job),
            Action::Open(target) => self.switch(target).await?,
            Action::Edit(text) => {
                console.write(&self.screen.clear(console.size()))?;
                self.tell(Outcome::Edited(console.edit(&text)?));
            }
            Action::Gui => self.open_gui().await?,
            Action::Suspend => {
                console.write(&self.screen.clear(console.size()))?;
                console.suspend()?;
            }
            Action::Bell => console.write("\x07")?,
            Action::Quit => return Ok(Some(Ending::Quit)),
        }
        Ok(None)
    }

    async fn open_gui(&mut self) -> Result<()> {
        if let Some(other) = self.gui.take_if(|gui| !gui.serves(&self.options)) {
            other.stop().await;
        }
        let gui = match self.gui.take() {
            Some(gui) => gui,
            None => Gui::start(&self.options).await.context("The web UI could not be started")?,
        };
        self.tell(Outcome::Note(format!("The web UI runs until you leave, at\n{}", gui.address)));
        self.gui = Some(gui);
        Ok(())
    }

    fn save(&self, keys: &[&str], value: &Value) -> Result<()> {
        jobs::save(&self.place.data, keys, value).context("That could not be saved")
    }

    fn start(&self, job: Local) {
        let (place, report) = (self.place.clone(), self.report.clone());
        tokio::task::spawn_blocking(move || drop(report.send(place.run(job))));
    }

    /// The old session stays unless the new one opens.
    async fn replace_session(&mut self, options: Options) -> Result<()> {
        let new = Session::open(options.clone()).await?;
        (self.place.session, self.place.project) = (new.id().into(), options.project.clone());
        self.options = options;
        std::mem::replace(&mut self.session, new).close().await;
        Ok(())
    }

    async fn switch(&mut self, target: Target) -> Result<()> {
        let mut options = self.options.clone();
        options.resume = Resume::New;
        match target {
            Target::New => {}
            Target::Session(id) => options.resume = Resume::Id(id),
            Target::Project(typed) => {
                let root = dunce::canonicalize(self.place.path(&typed));
                options.project = root.with_context(|| format!("Cannot go to {typed}"))?;
            }
            Target::Same => {
                // A session's file is locked while it is open, so an empty one stands in meanwhile.
                let stored = self.place.is_stored().then(|| self.place.session.clone());
                self.replace_session(options.clone()).await?;
                let Some(id) = stored else { return Ok(()) };
                options.resume = Resume::Id(id);
                return self.replace_session(options).await.context("A new session has begun");
            }
        }
        self.replace_session(options).await?;
        self.tell(Outcome::Opened(self.place.opened(&self.options.resume)));
        Ok(())
    }
}
