//! The commands and keys, as `/help` and the palette list them.

use crate::config::PromptFile;
use crate::tui::menu::Item;

/// Whether a command may run while the engine works. The others wait their turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    Now,
    Idle,
}
use When::{Idle, Now};

pub const COMMANDS: &[(&str, When, &str)] = &[
    ("help", Now, "List the commands and keys"),
    ("model", Idle, "Choose a model of this provider"),
    ("provider", Idle, "Choose a local server or a provider"),
    ("settings", Now, "Show and change the settings"),
    ("mode", Now, "What goes ahead unasked, or plan for read only"),
    ("diff", Idle, "Show what undo would take back"),
    ("undo", Idle, "Take back the last turn's changes [force]"),
    ("redo", Idle, "Reverse the last undo [force]"),
    ("rewind", Idle, "Return files and conversation to before a turn"),
    ("checkpoint", Idle, "List the checkpoints: each turn is one"),
    ("verify", Idle, "Run the project's tests [COMMAND]"),
    ("clear", Idle, "Start a new session"),
    ("sessions", Idle, "Resume an earlier session"),
    ("compact", Idle, "Summarise the conversation to free the context"),
    ("context", Now, "How full the model's window is"),
    ("usage", Now, "Tokens and cost of this session"),
    ("cost", Now, "The same as /usage"),
    ("audit", Now, "Read this session's signed log"),
    ("audit-signed", Now, "export [FILE], or verify FILE"),
    ("egress", Now, "This session's connections, by host"),
    ("guardian", Now, "Which calls a model reviews first"),
    ("planning", Idle, "Whether the model may keep a plan on screen"),
    ("tools", Idle, "List the tools, or offer a set [core|full]"),
    ("skills", Now, "List the skills"),
    ("hooks", Now, "List the hooks"),
    ("agents", Now, "What subagents can do"),
    ("mcp", Now, "List the MCP servers"),
    ("websearch", Now, "Which service web_search uses"),
    ("cd", Idle, "Start a session in another folder: DIR"),
    ("init", Idle, "Have the model write the project's instructions"),
    ("image", Now, "Attach an image to the next message: FILE"),
    ("editor", Now, "Write the message in $EDITOR"),
    ("key", Idle, "Paste and try an API key: PROVIDER"),
    ("pull", Idle, "Have Ollama download a model: MODEL"),
    ("reasoning", Now, "Show or fold the model's reasoning"),
    ("theme", Now, "Colours: auto, dark, light or none"),
    ("bell", Now, "Ring for approvals and after long turns"),
    ("gui", Now, "Open the web UI on this project"),
    ("mcp-server", Now, "How to lend these tools to an agent"),
    ("daemon", Now, "How to queue tasks by HTTP"),
    ("quit", Now, "Leave"),
];

pub const ALIASES: &[(&str, &str)] =
    &[("exit", "quit"), ("new", "clear"), ("resume", "sessions"), ("spend", "usage")];

/// Commands of 2.x whose systems are not part of this version.
pub const RETIRED: &str = "section chat files storage queue budget collab capabilities \
    second_opinion consensus handoff github notify learnings canvas persona router-mode";

pub const KEYS: &[(&str, &str)] = &[
    ("Enter", "Send. While the agent works, this steers it"),
    ("Ctrl-J", "New line; also Alt-Enter, or \\ then Enter"),
    ("Esc, Ctrl-C", "Stop"),
    ("@", "Complete a file's name"),
    ("!", "Run a command yourself, confined and open to undo"),
    ("/, Ctrl-P", "Commands"),
    ("↑ ↓, Ctrl-R", "History"),
    ("Ctrl-O", "Whole outputs, diffs, reasoning and pastes"),
    ("Ctrl-X Ctrl-E", "Write in $EDITOR"),
    ("Shift-Tab", "Plan mode on or off"),
    ("Ctrl-T", "Next theme"),
    ("Ctrl-G", "The web UI"),
    ("Ctrl-D", "Leave"),
];

pub fn is_retired(name: &str) -> bool {
    RETIRED.split(' ').any(|retired| retired == name)
}

/// Whether a name is understood although the palette leaves it out.
pub fn is_unlisted(name: &str) -> bool {
    is_retired(name) || ALIASES.iter().any(|(alias, _)| *alias == name)
}

pub fn find(name: &str) -> Option<(&'static str, When)> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, meant)| *meant);
    COMMANDS.iter().find(|(known, ..)| *known == name).map(|(name, when, _)| (*name, *when))
}

/// A prompt file cannot take a built-in command's name.
pub fn items(prompts: &[PromptFile]) -> Vec<Item> {
    let item = |name: &str, about: &str| Item::run(format!("/{name}"), about, format!("/{name}"));
    let own = prompts.iter().filter(|prompt| find(&prompt.name).is_none());
    let built_in = COMMANDS.iter().map(|(name, _, about)| item(name, about));
    built_in.chain(own.map(|prompt| item(&prompt.name, &prompt.description))).collect()
}
