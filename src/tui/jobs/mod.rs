//! The work that the app asks for and cannot do itself, as it has no I/O.

mod audit;
mod extensions;
mod models;
mod project;
mod sessions;

use std::path::PathBuf;

pub use models::remote;
pub use project::MAX_FILES;
use secrecy::SecretString;
use serde_json::Value;

use super::menu::Item;
use super::transcript::Past;
use super::viewer::Page;
use crate::agent::Resume;
use crate::config::jsonc::Document;
use crate::config::{ConfigError, DataDir, Environment, PromptFile, Saved, Settings, prompt_files};
use crate::protocol::{Image, ModelInfo};

/// Work on the network. One runs at a time, and Esc stops it.
#[derive(Debug)]
pub enum Remote {
    /// Finds out which model the settings mean.
    Connect,
    Survey,
    Models(String),
    TryKey {
        provider: String,
        key: SecretString,
    },
    Pull(String),
}

/// Work on the disk.
#[derive(Debug, PartialEq, Eq)]
pub enum Local {
    Files,
    History,
    Branch,
    Image(String),
    Sessions,
    Turns,
    Tools,
    Skills,
    Hooks,
    McpServers,
    WebSearch,
    Audit,
    Egress,
    Export(Option<String>),
    Verify(String),
}

pub enum Outcome {
    Opened(Opened),
    Note(String),
    Success(String),
    Failure(String),
    /// The first row is the heading.
    Table(Vec<Vec<String>>),
    Page(Page),
    Menu {
        title: String,
        items: Vec<Item>,
    },
    Connected(ModelInfo),
    NeedsKey(String),
    KeySaved(String),
    Progress {
        label: String,
        done: u64,
        total: u64,
    },
    Pulled(String),
    Files(Vec<String>),
    History(Vec<String>),
    Branch(Option<String>),
    Image {
        name: String,
        image: Image,
    },
    /// The text from the user's editor.
    Edited(String),
}

/// A session has begun, or has been taken up again.
#[derive(Default)]
pub struct Opened {
    pub id: String,
    /// As it is shown.
    pub project: String,
    pub prompts: Vec<PromptFile>,
    /// None for a new session.
    pub past: Option<Past>,
}

/// Where a local job works.
#[derive(Clone)]
pub struct Place {
    pub env: Environment,
    pub data: DataDir,
    pub project: PathBuf,
    pub session: String,
}

impl Place {
    /// A path as the user typed it: from the project's root, or from `~`.
    pub fn path(&self, typed: &str) -> PathBuf {
        match (typed.strip_prefix("~/").or((typed == "~").then_some("")), self.env.home()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.project.join(typed),
        }
    }

    pub fn is_stored(&self) -> bool {
        sessions::current(self).is_some()
    }

    pub fn opened(&self, resume: &Resume) -> Opened {
        let home = self.env.home();
        let project = match home.and_then(|home| self.project.strip_prefix(home).ok()) {
            Some(inside) => format!("~/{}", inside.display()),
            None => self.project.display().to_string(),
        };
        let is_resumed = matches!(resume, Resume::Latest | Resume::Id(_));
        Opened {
            id: self.session.clone(),
            project,
            prompts: prompt_files(&self.data, &self.project),
            past: if is_resumed { sessions::past(self) } else { None },
        }
    }

    /// Blocks.
    pub fn run(&self, job: Local) -> Outcome {
        let outcome = match job {
            Local::Files => project::files(self),
            Local::Branch => Ok(project::branch(self)),
            Local::Image(path) => project::image(self, &path),
            Local::Tools => Ok(project::tools()),
            Local::Skills => extensions::skills(self),
            Local::Hooks => extensions::hooks(self),
            Local::McpServers => extensions::mcp_servers(self),
            Local::WebSearch => extensions::web_search(self),
            Local::History => Ok(sessions::history(self)),
            Local::Sessions => sessions::list(self),
            Local::Turns => Ok(sessions::turns(self)),
            Local::Audit => audit::timeline(self),
            Local::Egress => audit::egress(self),
            Local::Export(path) => audit::export(self, path.as_deref()),
            Local::Verify(path) => audit::verify(self, &path),
        };
        outcome.unwrap_or_else(|error| Outcome::Failure(format!("{error:#}")))
    }
}

/// Saves one key of the config, unless that would leave it invalid.
pub fn save(data: &DataDir, keys: &[&str], value: &Value) -> Result<(), ConfigError> {
    Document::update(&data.config_file(), |document| {
        let changed = document.with(keys, value)?;
        Saved::from_document(&changed).map(|_| changed)
    })
}

/// Whether a flag, a variable or the config says which model to use.
pub fn names_a_model(settings: &Settings) -> bool {
    let choice = &settings.model;
    [&choice.provider, &choice.model, &choice.api_base, &settings.saved.active_provider]
        .into_iter()
        .any(Option::is_some)
}
