//! What the web server knows: the project, the flags that it was started with, and the open chats.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use sha2::{Digest, Sha256};

use super::chat::Chat;
use super::feed::{Feed, Standing};
use super::history::{OLD_PREFIX, OldChat};
use crate::agent::{Approver, Edits, Options};
use crate::config::jsonc::{Document, MAX_FILE_BYTES, read_bounded};
use crate::config::{CONFIG_VERSION, ConfigError, DataDir, ModelChoice, Overrides, Settings};
use crate::protocol::{Autonomy, Command, Event, GuardianLevel, ModelInfo, Usage};
use crate::server::http::{Failure, Result, blocking};
use crate::server::{held, new_id};
use crate::session::{SessionError, Stored};
use crate::text::clip;

const MAX_CHATS: usize = 64;
const MAX_RESTING: usize = 4096;
/// A chat that nobody has watched or used for this long is closed, which frees it for the terminal.
const IDLE: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(10);
/// Keys of the config whose change needs no new engine.
const LIVE_KEYS: [&str; 6] = ["version", "ui", "tui", "daemon", "agent_autonomy", "guardian_level"];

pub struct Hub {
    pub port: u16,
    pub totals: Arc<Mutex<Totals>>,
    /// The chat of the last run of the 2.x API. Holding it is the right to start the next.
    pub last_run: tokio::sync::Mutex<Weak<Chat>>,
    /// The last `project_root` of the 2.x API. A script must not move the page's project.
    pub run_project: Mutex<Option<PathBuf>>,
    /// The levels and model of chats that were closed, so that leaving a tab does not end plan mode.
    resting: Mutex<VecDeque<(Standing, Option<ModelChoice>)>>,
    /// How sessions start, and how often that was changed.
    template: Mutex<(Options, u64)>,
    chats: Mutex<HashMap<String, (Arc<Chat>, Instant)>>,
}

/// What the server's sessions have used since it started.
#[derive(Clone, Default)]
pub struct Totals {
    pub tokens_in: u64,
    pub tokens_out: u64,
    /// Of the requests whose price is known.
    pub cost: f64,
    pub requests: u64,
    pub model: Option<ModelInfo>,
    pub chat: Option<String>,
}

impl Totals {
    /// `counted` is the part of the running turn that is in the totals already.
    pub fn take_in(&mut self, event: &Event, counted: &mut Usage) {
        let (turn, next) = match event {
            Event::Usage { turn, .. } => {
                self.requests += 1;
                (*turn, *turn)
            }
            // The report also has what Guardian and subagents used after the last step.
            Event::Done { report } => {
                let turn = Usage {
                    input_tokens: report.metadata.total_tokens_in,
                    output_tokens: report.metadata.total_tokens_out,
                    cost_usd: report.cost_usd,
                    ..Usage::ZERO
                };
                (turn, Usage::ZERO)
            }
            Event::Model(info) => return self.model = Some(info.clone()),
            Event::TurnStarted { session, .. } => return self.chat = Some(session.clone()),
            _ => return,
        };
        let before = std::mem::replace(counted, next);
        let add = |sum: u64, now: u64, then: u64| sum.saturating_add(now.saturating_sub(then));
        self.tokens_in = add(self.tokens_in, turn.input_tokens, before.input_tokens);
        self.tokens_out = add(self.tokens_out, turn.output_tokens, before.output_tokens);
        self.cost +=
            turn.cost_usd.zip(before.cost_usd).map_or(0.0, |(now, then)| (now - then).max(0.0));
    }
}

impl Hub {
    pub fn new(mut options: Options, port: u16) -> Self {
        options.approver = Approver::FrontEnd;
        Self {
            port,
            totals: Arc::default(),
            last_run: Default::default(),
            run_project: Mutex::default(),
            resting: Mutex::default(),
            template: Mutex::new((options, 0)),
            chats: Mutex::default(),
        }
    }

    pub fn options(&self) -> Options {
        held(&self.template).0.clone()
    }

    pub fn project(&self) -> PathBuf {
        held(&self.template).0.project.clone()
    }

    pub fn set_project(&self, project: PathBuf) {
        held(&self.template).0.project = project;
        *held(&self.run_project) = None;
    }

    /// Where the routes of 2.x work.
    pub fn project_of_runs(&self) -> PathBuf {
        held(&self.run_project).clone().unwrap_or_else(|| self.project())
    }

    /// Applies saved levels to every session.
    pub async fn set_levels(
        self: &Arc<Self>,
        autonomy: Option<Autonomy>,
        guardian: Option<GuardianLevel>,
    ) {
        for chat in self.chats() {
            // Only a chat that takes no commands refuses this one.
            let _ = chat.submit(self, Command::Configure { autonomy, mode: None, guardian }).await;
        }
        for (standing, _) in held(&self.resting).iter_mut() {
            standing.autonomy = autonomy.unwrap_or(standing.autonomy);
            standing.guardian = guardian.unwrap_or(standing.guardian);
        }
    }

    pub fn data(&self) -> Result<DataDir> {
        Ok(DataDir::locate(&self.options().env)?)
    }

    /// Blocks.
    pub fn settings(&self) -> Result<Settings> {
        let Options { env, overrides, .. } = self.options();
        Ok(Settings::load(env, overrides)?)
    }

    /// Changes the flags. What the user sets in the page must win over what the server started with.
    pub fn change_flags(&self, change: impl FnOnce(&mut Overrides)) {
        change(&mut held(&self.template).0.overrides);
    }

    /// Makes every session take the saved model at its next command.
    pub fn forget_models(&self) {
        held(&self.template).1 += 1;
        self.chats().iter().for_each(|chat| chat.live.send_modify(|live| live.model = None));
        held(&self.resting).iter_mut().for_each(|(_, model)| *model = None);
        held(&self.totals).model = None;
    }

    /// Saves a change to the config, unless `change` or the result is refused. Blocks.
    pub fn save(
        &self,
        change: impl FnOnce(Document) -> Result<Document, ConfigError>,
    ) -> Result<Settings> {
        let env = self.options().env;
        let check = |document| Settings::of(document, env.clone(), Overrides::default());
        Document::update(&self.data()?.config_file(), |mut document| {
            let was_sound = check(document.clone()).is_ok();
            if document.get(&["version"]).is_none() {
                document = document.with(&["version"], &CONFIG_VERSION.into())?;
            }
            match check(change(document)?) {
                Err(ConfigError::Invalid { cause, .. }) if was_sound => {
                    Err(ConfigError::Rejected(cause))
                }
                checked => checked.map(|settings| settings.document),
            }
        })?;
        self.settings()
    }

    /// How to open an engine now, and a hash that changes when an open one is out of date. Blocks.
    pub fn for_engine(&self) -> Result<(Options, [u8; 32])> {
        let (mut options, changes) = held(&self.template).clone();
        let settings = Settings::load(options.env.clone(), options.overrides.clone())?;
        if settings.saved.diff_review == Some(true) {
            options.edits = Edits::Reviewed;
        }
        let mut config = settings.document.value().as_object().cloned().unwrap_or_default();
        config.retain(|key, _| !LIVE_KEYS.contains(&key.as_str()));
        let flags = Overrides { autonomy: None, guardian: None, ..options.overrides.clone() };
        let servers = read_bounded(&settings.data.path().join("mcp.json"), MAX_FILE_BYTES);
        let hash = Sha256::new()
            .chain_update(format!("{changes} {config:?} {flags:?}"))
            .chain_update(servers.unwrap_or_default());
        Ok((options, hash.finalize().into()))
    }

    pub fn chats(&self) -> Vec<Arc<Chat>> {
        held(&self.chats).values().map(|(chat, _)| chat.clone()).collect()
    }

    pub async fn new_chat(self: &Arc<Self>, project: PathBuf) -> Result<Arc<Chat>> {
        let hub = self.clone();
        let chat = blocking(move || Ok(hub.make(new_id(), project, None))).await?;
        self.keep(chat).await
    }

    /// The open chat with this id, or else the stored one.
    pub async fn chat(self: &Arc<Self>, id: &str) -> Result<Arc<Chat>> {
        if let Some((chat, used)) = held(&self.chats).get_mut(id) {
            *used = Instant::now();
            return Ok(chat.clone());
        }
        let (hub, id) = (self.clone(), id.to_owned());
        let chat = blocking(move || hub.find(id)).await?;
        self.keep(chat).await
    }

    fn find(&self, id: String) -> Result<Chat> {
        let data = self.data()?;
        let unknown = Failure::missing(format!("no session has the id {:?}.", clip(&id, 140)));
        if id.starts_with(OLD_PREFIX) {
            let mut all = OldChat::list(&data).into_iter();
            let (_, path) = all.find(|(known, _)| *known == id).ok_or(unknown)?;
            let old = OldChat::read(&path)?;
            let content = (old.title.clone().unwrap_or_default(), old.feed());
            return Ok(self.make(id, self.project(), Some(content)));
        }
        let here = self.project();
        // The start of an id would find a session too, and give one file two chats.
        let project = match Stored::find_in(&data, &here, &id) {
            Ok(stored) if stored.id == id => here,
            Err(SessionError::OtherProject { id: whole, project }) if whole == id => project.into(),
            Ok(_)
            | Err(
                SessionError::Unknown(_)
                | SessionError::Ambiguous(_)
                | SessionError::OtherProject { .. },
            ) => return Err(unknown),
            Err(error) => return Err(error.into()),
        };
        Ok(self.make(id, project, None))
    }

    /// `old` is the title and content of a chat of 2.x.
    fn make(&self, id: String, project: PathBuf, old: Option<(String, Feed)>) -> Chat {
        // A broken config stops the first command. If it is mended by then, the strictest level holds.
        let settings = self.settings().ok();
        let read_only = old.is_some();
        let (title, feed) = old.unwrap_or_default();
        let standing = Standing {
            id,
            title,
            project: project.to_string_lossy().into(),
            read_only,
            busy: false,
            autonomy: settings.as_ref().map_or(Autonomy::AlwaysAsk, |known| known.autonomy),
            mode: self.options().overrides.mode,
            guardian: settings.map(|known| known.guardian).unwrap_or_default(),
        };
        let rested = held(&self.resting).iter().find(|(known, _)| known.id == standing.id).cloned();
        let (standing, model) = rested.unwrap_or((standing, None));
        let chat = Chat::new(project, standing, feed);
        chat.live.send_modify(|live| live.model = model);
        chat
    }

    async fn keep(&self, chat: Chat) -> Result<Arc<Chat>> {
        let is_full = || held(&self.chats).len() >= MAX_CHATS;
        if is_full() {
            self.sweep(Duration::ZERO).await;
        }
        if is_full() {
            let cause = format!("{MAX_CHATS} sessions are in use. Close a tab, or stop a turn.");
            return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, cause));
        }
        let mut chats = held(&self.chats);
        Ok(chats.entry(chat.id.clone()).or_insert((Arc::new(chat), Instant::now())).0.clone())
    }

    pub async fn sweep_for_ever(&self) {
        loop {
            tokio::time::sleep(SWEEP).await;
            self.sweep(IDLE).await;
        }
    }

    /// Whoever reads or commands a chat holds a reference to it, so the count shows who is left.
    async fn sweep(&self, idle: Duration) {
        let mut unused = Vec::new();
        for (chat, used) in held(&self.chats).values_mut() {
            if Arc::strong_count(chat) > 1 || chat.standing().busy {
                *used = Instant::now();
            } else if used.elapsed() >= idle {
                unused.push((chat.clone(), *used));
            }
        }
        for (chat, since) in unused {
            if chat.rest(self).await.is_ok() {
                let mut chats = held(&self.chats);
                if chats.get(&chat.id).is_some_and(|(_, used)| *used == since) {
                    self.remember(&chat);
                    chats.remove(&chat.id);
                }
            }
        }
    }

    fn remember(&self, chat: &Chat) {
        let (model, standing) = {
            let live = chat.live.borrow();
            (live.model.clone(), live.standing.clone())
        };
        let mut resting = held(&self.resting);
        resting.retain(|(known, _)| known.id != chat.id);
        if resting.len() == MAX_RESTING {
            resting.pop_front();
        }
        if !standing.read_only {
            resting.push_back((standing, model));
        }
    }

    pub async fn forget(&self, chat: &Chat) {
        held(&self.chats).remove(&chat.id);
        chat.close(self).await;
    }

    pub async fn close(&self) {
        let chats = self.chats();
        futures_util::future::join_all(chats.iter().map(|chat| chat.close(self))).await;
    }
}
