//! The command that the program's name, or the lack of one, stands for.

use std::ffi::OsString;
use std::path::Path;

/// `tera-pilot-tui` is `tera-pilot tui`, and likewise the daemon and ACP. With no command, it is `web`.
pub fn of_process() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let Some(program) = arguments.first_mut() else { return arguments };
    let stem = Path::new(program).file_stem().unwrap_or_default();
    let named =
        ["tui", "daemon", "acp"].into_iter().find(|name| stem == &*format!("tera-pilot-{name}"));
    *program = "tera-pilot".into();
    let implied = match arguments.get(1).map(|first| first.to_string_lossy()).as_deref() {
        Some("--version" | "-V") => None,
        _ if named.is_some() => named,
        Some("--help" | "-h") => None,
        Some(first) if !first.starts_with('-') => None,
        _ => Some("web"),
    };
    if let Some(command) = implied {
        arguments.insert(1, command.into());
    }
    arguments
}
