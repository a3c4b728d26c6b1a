//! A submitted line: a message, `!command` or `/command`.

use super::catalogue::{self, When};
use super::{Action, App, Dialog, Target, Work};
use crate::config::INIT_PROMPT;
use crate::protocol::{Command, OnConflict, Prompt};
use crate::tui::jobs::{Local, Outcome, Remote};
use crate::tui::render::amount;
use crate::tui::status::cost;

const AGENTS: &str = "The model starts subagents itself, with spawn_subagent: ask it to. They only \
    read unless it lets one write, and they share this session's rights, limits and log. The full \
    set offers that tool (/tools full).";
const MCP_SERVER: &str = "`tera-pilot mcp` serves this project's tools to another agent, which starts \
    it; --allow-writes adds edits and commands. /mcp lists the servers that this session uses.";
const DAEMON: &str = "The daemon is a process of its own, which takes tasks over HTTP. Start it with \
    `tera-pilot daemon`; --help lists its flags.";

/// The engine cuts a longer interjection, so such a message waits for a turn of its own.
const MAX_STEERING_BYTES: usize = 25_000;

/// What is wrong with a command, and how to write it.
pub(super) type Complaint = String;

fn on_conflict(word: &str) -> Result<OnConflict, Complaint> {
    match word.trim_start_matches('-') {
        "" => Ok(OnConflict::Keep),
        "force" => Ok(OnConflict::Force),
        other => Err(format!("Expected `force` or nothing, not {other:?}.")),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim())
}

/// A path, less the quotes that a terminal puts around a dropped file.
fn path(typed: &str) -> String {
    typed.trim_matches(['"', '\'']).replace("\\ ", " ")
}

impl App {
    pub(super) fn run(&mut self, line: &str) {
        let (word, rest) = first_word(line);
        // A message may well start with a path.
        let name = word.strip_prefix('/').filter(|name| !name.contains('/')).map(str::to_lowercase);
        let Some(name) = name else {
            return match line.strip_prefix('!').map(str::trim) {
                Some("") => self.transcript.fail("Give a command, as in: !git status"),
                Some(_) if self.busy.is_some() => self.queued.push_back(line.into()),
                Some(command) => {
                    self.send(Work::Errand, "Running", Command::Shell { command: command.into() })
                }
                None => self.message(line, line.into()),
            };
        };
        let own = self
            .prompts
            .iter()
            .find(|prompt| prompt.name == name)
            .map(|prompt| prompt.expand(rest));
        let outcome = match (catalogue::find(&name), own) {
            (Some((_, When::Idle)), _) if self.busy.is_some() => {
                return self.queued.push_back(line.into());
            }
            (Some((name, _)), _) => {
                // After `/key`, somebody may have typed the key itself.
                if !["key", "init", "quit", "editor"].contains(&name) {
                    let echo = format!("› /{name} {rest}");
                    self.transcript
                        .block(vec![self.look().row(echo.trim_end(), self.look().theme.dim)]);
                }
                self.command(name, rest)
            }
            (None, Some(text)) => text.map(|text| self.message(line, text)),
            (None, None) if catalogue::is_retired(&name) => {
                return self.transcript.note(&format!("/{name} is not offered in this version."));
            }
            (None, None) => Err(format!(
                "There is no command /{name}. /help lists them, and ↑ brings your text back."
            )),
        };
        if let Err(complaint) = outcome {
            self.transcript.fail(&complaint);
        }
    }

    fn send(&mut self, work: Work, label: &str, command: Command) {
        self.hosts.clear();
        self.begin(work, label, Action::Send(command));
    }

    /// `line` is what was typed, and `text` what the model gets.
    fn message(&mut self, line: &str, text: String) {
        let is_stopping = self.busy.as_ref().is_some_and(|busy| busy.stopping);
        match self.work() {
            None => {
                self.transcript.user(line);
                let (names, images): (Vec<_>, Vec<_>) =
                    std::mem::take(&mut self.images).into_iter().unzip();
                if !names.is_empty() {
                    self.transcript.note(&format!("Attached {}", names.join(", ")));
                }
                self.send(
                    Work::Prompt,
                    "Working",
                    Command::Prompt(Prompt { text, images, test: None }),
                );
            }
            Some(Work::Prompt)
                if !is_stopping && text.len() <= MAX_STEERING_BYTES && self.images.len() <= 1 =>
            {
                self.steering.push(line.into());
                let image = self.images.pop().map(|(_, image)| image);
                self.act(Action::Send(Command::Interject { text, image }));
            }
            Some(_) => self.queued.push_back(line.into()),
        }
    }

    fn command(&mut self, name: &str, rest: &str) -> Result<(), Complaint> {
        let (word, more) = first_word(rest);
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let provider = self.status.model.as_ref().map(|model| model.provider.clone());
        match (name, word) {
            ("help", _) => self.help(),
            ("quit", _) => self.act(Action::Quit),
            ("gui", _) => self.act(Action::Gui),
            ("skills", _) => self.act(Action::Local(Local::Skills)),
            ("hooks", _) => self.act(Action::Local(Local::Hooks)),
            ("mcp", _) => self.act(Action::Local(Local::McpServers)),
            ("websearch", _) => self.act(Action::Local(Local::WebSearch)),
            ("agents", _) => self.transcript.note(AGENTS),
            ("mcp-server", _) => self.transcript.note(MCP_SERVER),
            ("daemon", _) => self.transcript.note(DAEMON),
            ("editor", _) => self.act(Action::Edit(self.composer.text())),
            ("init", _) => self.message("/init", INIT_PROMPT.into()),
            ("model" | "provider", "") => {
                let job =
                    provider.filter(|_| name == "model").map_or(Remote::Survey, Remote::Models);
                self.begin(Work::Remote, "Looking for models", Action::Remote(job));
            }
            ("model", _) => self.send(
                Work::SetModel,
                "Connecting",
                Command::SetModel { provider, model: given(rest) },
            ),
            ("provider", id) if more.is_empty() => {
                self.begin(
                    Work::Remote,
                    "Looking for models",
                    Action::Remote(Remote::Models(id.to_lowercase())),
                );
            }
            ("provider", id) => self.send(
                Work::SetModel,
                "Connecting",
                Command::SetModel { provider: given(id), model: given(more) },
            ),
            ("key", id) => {
                let provider = given(&id.to_lowercase())
                    .or(provider)
                    .ok_or("Name a provider, as in: /key openai")?;
                self.dialog = Some(Dialog::Key { provider, typed: String::new() });
            }
            ("pull", "") => return Err("Name a model, as in: /pull qwen3-coder".into()),
            ("pull", model) => self.begin(
                Work::Remote,
                &format!("Pulling {model}"),
                Action::Remote(Remote::Pull(model.into())),
            ),
            ("diff", _) => self.send(Work::Diff, "Comparing", Command::Diff),
            ("undo", _) => self.send(
                Work::Restore("Undone"),
                "Undoing",
                Command::Undo { on_conflict: on_conflict(rest)? },
            ),
            ("redo", _) => self.send(
                Work::Restore("Redone"),
                "Redoing",
                Command::Redo { on_conflict: on_conflict(rest)? },
            ),
            ("rewind", "") | ("checkpoint", _) => self.act(Action::Local(Local::Turns)),
            ("rewind", turn) => {
                let turn =
                    turn.parse().map_err(|_| "Give a turn's number, or nothing to pick one.")?;
                self.send(
                    Work::Restore("Rewound"),
                    "Rewinding",
                    Command::Rewind { turn, on_conflict: on_conflict(more)? },
                );
            }
            ("verify", _) => {
                self.send(Work::Errand, "Testing", Command::Verify { test: given(rest) })
            }
            ("compact", _) => self.send(Work::Compact, "Compacting", Command::Compact),
            ("clear", _) => self.act(Action::Open(Target::New)),
            ("sessions", "") => self.act(Action::Local(Local::Sessions)),
            ("sessions", id) => self.act(Action::Open(Target::Session(id.into()))),
            ("cd", "") => return Err("Name a folder, as in: /cd ../other".into()),
            ("cd", _) => self.act(Action::Open(Target::Project(path(rest)))),
            ("image", "") => return Err("Name a file, as in: /image shot.png".into()),
            ("image", _) => self.act(Action::Local(Local::Image(path(rest)))),
            ("context", _) => self.context(),
            ("usage" | "cost", _) => self.usage(),
            ("audit", _) => self.act(Action::Local(Local::Audit)),
            ("egress", _) => self.act(Action::Local(Local::Egress)),
            ("audit-signed", "export") => {
                self.act(Action::Local(Local::Export(given(&path(more)))))
            }
            ("audit-signed", "verify") if !more.is_empty() => {
                self.act(Action::Local(Local::Verify(path(more))))
            }
            ("audit-signed", _) => {
                return Err(
                    "Write /audit-signed export [FILE], or /audit-signed verify FILE.".into()
                );
            }
            _ => return self.setting(name, &word.to_lowercase()),
        }
        Ok(())
    }

    fn help(&mut self) {
        let row = |left: &str, right: &str| vec![left.to_owned(), right.to_owned()];
        let commands =
            catalogue::items(&self.prompts).into_iter().map(|item| vec![item.label, item.detail]);
        self.outcome(Outcome::Table(
            [row("Command", "What it does")].into_iter().chain(commands).collect(),
        ));
        let keys = catalogue::KEYS.iter().map(|(key, about)| row(key, about));
        self.outcome(Outcome::Table(
            [row("Key", "What it does")].into_iter().chain(keys).collect(),
        ));
    }

    fn context(&mut self) {
        let status = &self.status;
        let text = match (&status.model, status.context_percent()) {
            (Some(model), Some(percent)) if status.context_tokens > 0 => {
                let (used, window) = (amount(status.context_tokens), amount(model.context_window));
                format!("{used} of {window} tokens in use ({percent}%). /compact frees some.")
            }
            (Some(model), _) => {
                format!(
                    "The window holds {} tokens. Its use is counted with the next reply.",
                    amount(model.context_window)
                )
            }
            (None, _) => "There is no model yet. /provider chooses one.".into(),
        };
        self.transcript.note(&text);
    }

    fn usage(&mut self) {
        let usage = self.status.usage();
        let [input, cached, output] =
            [usage.input_tokens, usage.cached_tokens, usage.output_tokens].map(amount);
        self.transcript.note(&format!(
            "This session: {input} tokens in ({cached} cached), {output} out, {}.",
            cost(usage)
        ));
    }
}
