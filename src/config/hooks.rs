//! `hooks`, in the user's config and in a project's `.tera_pilot/hooks.json`. The `hooks.json` in
//! the data folder is 2.x's, has another format, and is never read.

use std::num::NonZeroU64;

use serde::Deserialize;

use super::ConfigError;
use super::jsonc::Document;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    BeforeTool,
    AfterTool,
    TurnEnd,
}

impl HookEvent {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::BeforeTool => "before_tool",
            Self::AfterTool => "after_tool",
            Self::TurnEnd => "turn_end",
        }
    }
}

/// A misspelt key would drop a protection silently, so none is ignored.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HooksSection {
    before_tool: Vec<HookEntry>,
    after_tool: Vec<HookEntry>,
    turn_end: Vec<HookEntry>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookEntry {
    pub command: String,
    /// Kinds of call, names of tools, or patterns of names. None means all.
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default)]
    pub paths: Vec<String>,
    /// In seconds.
    pub timeout: Option<NonZeroU64>,
    pub sandbox: Option<bool>,
}

impl HooksSection {
    pub fn of_project(document: &Document) -> Result<Self, ConfigError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(rename = "version")]
            _version: Option<u64>,
            #[serde(default)]
            hooks: HooksSection,
        }
        document.refuse_newer(1)?;
        Ok(document.decode::<File>()?.hooks)
    }

    pub fn entries(&self) -> impl Iterator<Item = (HookEvent, &HookEntry)> {
        let lists = [
            (HookEvent::BeforeTool, &self.before_tool),
            (HookEvent::AfterTool, &self.after_tool),
            (HookEvent::TurnEnd, &self.turn_end),
        ];
        lists.into_iter().flat_map(|(event, list)| list.iter().map(move |entry| (event, entry)))
    }
}
