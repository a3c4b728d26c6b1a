//! The app and its painter on an emulated terminal, with a clock that the test moves.

use std::path::Path;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde_json::{Value, json};
use tera_pilot::config::PromptFile;
use tera_pilot::protocol::{Command, Event, Report};
use tera_pilot::tui::{Action, App, Input, Opened, Outcome, Preferences, Screen, Theme};

use super::{emulator, everything};

pub struct Stage {
    pub app: App,
    pub terminal: vt100::Parser,
    pub now: Instant,
    /// What the latest frame wrote.
    pub written: String,
    screen: Screen,
    size: (usize, usize),
}

impl Stage {
    pub fn new() -> Self {
        Self::of(80, 24, Theme::AUTO)
    }

    pub fn of(columns: u16, rows: u16, theme: Theme) -> Self {
        let (autonomy, mode, guardian) = Default::default();
        let mut app = App::new(Preferences {
            theme,
            autonomy,
            mode,
            guardian,
            planning: true,
            reasoning: false,
            bell: true,
        });
        let size = (columns.into(), rows.into());
        app.resize(size);
        let (terminal, now) = (emulator(columns, rows), Instant::now());
        let mut stage =
            Self { app, terminal, now, written: String::new(), screen: Screen::default(), size };
        let review = PromptFile {
            path: "review.md".into(),
            name: "review".into(),
            description: "Review a file".into(),
            text: Ok("Review $ARGUMENTS well.".into()),
        };
        stage.outcome(Outcome::Opened(Opened {
            project: "~/shop".into(),
            prompts: vec![review],
            ..Opened::default()
        }));
        stage.outcome(Outcome::Branch(Some("main".into())));
        stage.event(json!({ "type": "model", "provider": "ollama", "model": "qwen3-coder", "local": true, "context_window": 32_000 }));
        stage.actions();
        stage
    }

    pub fn input(&mut self, input: Input) -> &mut Self {
        self.app.handle(input, self.now);
        self.wait(0)
    }

    pub fn wait(&mut self, milliseconds: u64) -> &mut Self {
        self.now += Duration::from_millis(milliseconds);
        self.written = self.screen.paint(self.app.frame(self.now), self.size);
        self.terminal.process(self.written.as_bytes());
        self
    }

    pub fn outcome(&mut self, outcome: Outcome) -> &mut Self {
        self.input(Input::Outcome(outcome))
    }

    pub fn event(&mut self, event: Value) -> &mut Self {
        self.input(Input::Event(serde_json::from_value(event).unwrap()))
    }

    pub fn press(&mut self, code: KeyCode) -> &mut Self {
        self.input(Input::Key(code.into()))
    }

    pub fn control(&mut self, letter: char) -> &mut Self {
        self.input(Input::Key(KeyEvent::new(KeyCode::Char(letter), KeyModifiers::CONTROL)))
    }

    /// `\r` is Enter.
    pub fn keys(&mut self, text: &str) -> &mut Self {
        for c in text.chars() {
            self.press(if c == '\r' { KeyCode::Enter } else { KeyCode::Char(c) });
        }
        self
    }

    pub fn prompt(&mut self, text: &str) -> &mut Self {
        self.keys(text).keys("\r").sent();
        self.event(
            json!({ "type": "turn_started", "session": "s", "turn": 1, "sandbox": "namespaces" }),
        )
    }

    pub fn say(&mut self, text: &str) -> &mut Self {
        self.event(json!({ "type": "text", "delta": text }))
    }

    pub fn start(&mut self, tool: &str, summary: &str) -> &mut Self {
        self.event(json!({ "type": "tool_started", "call_id": "c", "tool": tool, "summary": summary, "arguments": {} }))
    }

    pub fn finish(&mut self, status: &str, result: &str, diff: Option<&str>) -> &mut Self {
        let duration_ms = if status == "error" { 1234.0 } else { 2.0 };
        self.event(json!({ "type": "tool_finished", "call_id": "c", "tool": "", "status": status, "result": result, "diff": diff, "duration_ms": duration_ms }))
    }

    /// An approval for a command, but for the fields of `changes`.
    pub fn ask(&mut self, changes: Value) -> &mut Self {
        let mut request = json!({
            "type": "approval_wanted", "id": 7, "call_id": "c", "tool": "execute_command",
            "summary": "npm install", "reason": "it wants a new host", "remember": "registry.example:443",
        });
        request.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.event(request)
    }

    pub fn done(&mut self, change: impl FnOnce(&mut Report)) -> &mut Self {
        let mut report = Box::new(Report::not_started(Path::new("/"), String::new()));
        report.error = None;
        change(&mut report);
        self.input(Input::Event(Event::Done { report }))
    }

    pub fn actions(&mut self) -> Vec<Action> {
        std::iter::from_fn(|| self.app.next_action()).collect()
    }

    /// The commands since the last look, as JSON.
    pub fn sent(&mut self) -> Vec<Value> {
        let command = |action| -> Option<Command> {
            if let Action::Send(command) = action { Some(command) } else { None }
        };
        self.actions().into_iter().filter_map(command).map(|command| json!(command)).collect()
    }

    pub fn text(&mut self) -> String {
        everything(&mut self.terminal).replace(tera_pilot::VERSION, "VERSION")
    }
}
