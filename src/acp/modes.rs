//! The editor's mode picker: the autonomy levels, and plan mode.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{SessionMode, SessionModeState};

use crate::agent::Levels;
use crate::protocol::{Autonomy, Command, Mode};

const MODES: [(&str, &str, &str); 5] = [
    ("always_ask", "Always ask", "Asks before every change and command"),
    ("new_files_only", "New files only", "Creates files unasked, and asks for the rest"),
    ("sandboxed", "Sandboxed", "Does whatever the kernel confines to the project"),
    ("never_ask", "Never ask", "Asks nothing, and refuses what would widen the sandbox"),
    ("plan", "Plan", "Read-only: looks around and proposes a plan"),
];

pub fn state(levels: Levels) -> SessionModeState {
    let current = match levels.mode {
        Mode::Plan => Mode::Plan.as_str(),
        Mode::Work => levels.autonomy.as_str(),
    };
    let modes = MODES.map(|(id, name, about)| SessionMode::new(id, name).description(about));
    SessionModeState::new(current, modes.into())
}

pub fn command(id: &str) -> Result<Command, Error> {
    let (autonomy, mode) = match (id.parse::<Autonomy>(), id.parse::<Mode>()) {
        (Ok(autonomy), _) => (Some(autonomy), Mode::Work),
        (_, Ok(Mode::Plan)) => (None, Mode::Plan),
        _ => {
            let known = MODES.map(|(id, ..)| id).join(", ");
            return Err(super::invalid(format!("there is no mode {id:?}. Use one of {known}")));
        }
    };
    Ok(Command::Configure { autonomy, mode: Some(mode), guardian: None })
}
