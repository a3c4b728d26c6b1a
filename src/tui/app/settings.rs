//! The commands that show or change a setting.

use serde_json::json;

use super::commands::Complaint;
use super::{Action, App, Target};
use crate::protocol::{Autonomy, Command, GuardianLevel, Mode, ToolSet};
use crate::tui::jobs::Local;
use crate::tui::menu::Item;
use crate::tui::render::Theme;
use crate::tui::transcript::Reasoning;

const MODES: &[(&str, &str)] = &[
    ("always_ask", "Only reads go ahead unasked"),
    ("new_files_only", "Reads, and creating files"),
    ("sandboxed", "Whatever the kernel confines to the project"),
    ("never_ask", "All that policy allows; widening the sandbox is refused"),
    ("plan", "Read only, until you choose another mode"),
];
const GUARDIANS: &[(&str, &str)] = &[
    ("off", "No review"),
    ("dangerous_only", "Calls of high risk"),
    ("all", "Calls of medium risk too"),
];
const THEMES: &[(&str, &str)] = &[
    ("auto", "The terminal's own colours"),
    ("dark", "For a dark background"),
    ("light", "For a light background"),
    ("none", "No colour"),
];

fn on_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

/// Without a word, it flips.
fn switch(word: &str, current: bool) -> Result<bool, Complaint> {
    if word.is_empty() {
        return Ok(!current);
    }
    word.parse().map(|crate::config::Switch(on)| on).map_err(|_| "Expected on or off.".into())
}

fn parse<T: std::str::FromStr<Err: ToString>>(word: &str) -> Result<T, Complaint> {
    word.parse().map_err(|error: T::Err| error.to_string())
}

impl App {
    pub(super) fn setting(&mut self, name: &str, word: &str) -> Result<(), Complaint> {
        let shows_reasoning = self.transcript.reasoning == Reasoning::Shown;
        let value = match (name, word) {
            ("mode", "") => return self.offer(name, MODES, self.mode()),
            ("guardian", "") => return self.offer(name, GUARDIANS, self.status.guardian.as_str()),
            ("theme", "") => return self.offer(name, THEMES, self.look().theme.name),
            ("mode", "plan" | "work") => {
                self.configure(None, Some(parse(word)?), None);
                self.mode()
            }
            ("mode", _) => {
                let level: Autonomy = parse(word)?;
                self.configure(Some(level), Some(Mode::Work), None);
                self.act(Action::Save(&["agent_autonomy"], json!(level)));
                level.as_str()
            }
            ("guardian", _) => {
                let level: GuardianLevel = parse(word)?;
                self.configure(None, None, Some(level));
                self.act(Action::Save(&["guardian_level"], json!(level)));
                level.as_str()
            }
            ("theme", _) => {
                let theme =
                    Theme::named(word).ok_or("The themes are auto, dark, light and none.")?;
                self.transcript.look.theme = theme;
                self.act(Action::Save(&["tui", "theme"], json!(theme.name)));
                theme.name
            }
            ("reasoning", _) => {
                let on = switch(word, shows_reasoning)?;
                self.transcript.reasoning = if on { Reasoning::Shown } else { Reasoning::Folded };
                self.act(Action::Save(&["tui", "reasoning"], json!(on)));
                on_off(on)
            }
            ("bell", _) => {
                self.bell = switch(word, self.bell)?;
                self.act(Action::Save(&["tui", "bell"], json!(self.bell)));
                on_off(self.bell)
            }
            ("planning", _) => {
                self.planning = switch(word, self.planning)?;
                self.act(Action::Save(&["agent_enable_planning"], json!(self.planning)));
                self.act(Action::Open(Target::Same));
                on_off(self.planning)
            }
            ("tools", "") => {
                self.act(Action::Local(Local::Tools));
                return Ok(());
            }
            ("tools", _) => {
                let set: ToolSet = parse(word)?;
                self.act(Action::Tools(set));
                self.act(Action::Open(Target::Same));
                set.as_str()
            }
            _ => {
                self.settings(shows_reasoning);
                return Ok(());
            }
        };
        self.transcript.note(&format!("Set {name} to {value}."));
        Ok(())
    }

    fn mode(&self) -> &'static str {
        if self.status.mode == Mode::Plan { "plan" } else { self.status.autonomy.as_str() }
    }

    pub(super) fn toggle_plan(&mut self) {
        let mode = if self.status.mode == Mode::Plan { Mode::Work } else { Mode::Plan };
        self.configure(None, Some(mode), None);
    }

    fn configure(
        &mut self,
        autonomy: Option<Autonomy>,
        mode: Option<Mode>,
        guardian: Option<GuardianLevel>,
    ) {
        let status = &mut self.status;
        status.autonomy = autonomy.unwrap_or(status.autonomy);
        status.mode = mode.unwrap_or(status.mode);
        status.guardian = guardian.unwrap_or(status.guardian);
        self.act(Action::Send(Command::Configure { autonomy, mode, guardian }));
    }

    fn offer(
        &mut self,
        name: &str,
        values: &[(&str, &str)],
        current: &str,
    ) -> Result<(), Complaint> {
        let items = values
            .iter()
            .map(|(value, about)| Item::run(*value, *about, format!("/{name} {value}")));
        self.pick_from(&format!("Set {name} (now {current})"), items.collect(), current);
        Ok(())
    }

    fn settings(&mut self, shows_reasoning: bool) {
        let model = self.status.model.as_ref();
        let values = [
            ("provider", model.map_or("none", |model| model.provider.as_str())),
            ("model", model.map_or("none", |model| model.model.as_str())),
            ("mode", self.mode()),
            ("guardian", self.status.guardian.as_str()),
            ("planning", on_off(self.planning)),
            ("reasoning", on_off(shows_reasoning)),
            ("theme", self.look().theme.name),
            ("bell", on_off(self.bell)),
        ];
        let items = values.map(|(name, value)| Item::run(name, value, format!("/{name}"))).to_vec();
        self.pick_from("Settings", items, "");
    }
}
