//! The command that the program's name, or the lack of one, stands for, and what a slip was meant to be.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue};

/// `tera-pilot-tui` is `tera-pilot tui`, and likewise the daemon and ACP. With no command, it is `web`.
/// `sessions` alone is `sessions list`.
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
    if arguments.len() == 2 && arguments[1] == "sessions" {
        arguments.push("list".into());
    }
    arguments
}

/// Adds a tip for the habits that other agents teach, of which clap says nothing useful.
pub fn advise(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    let text = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.clone()),
        _ => None,
    };
    let (no_command, stray) = (text(ContextKind::InvalidSubcommand), text(ContextKind::InvalidArg));
    let is_unknown = error.kind() == clap::error::ErrorKind::UnknownArgument;
    let command = arguments.get(1).and_then(|command| command.to_str());
    let tip = match (command, stray.as_deref()) {
        (Some("run"), Some(word)) if is_unknown && !word.starts_with('-') => {
            "put quotes around a task or a command that has several words"
        }
        (Some("web"), Some("-c" | "--continue" | "--resume")) if is_unknown => {
            error.remove(ContextKind::SuggestedArg);
            "`tera-pilot tui` and `tera-pilot run` take this flag"
        }
        (Some(word), _) if no_command.as_deref() == Some(word) => {
            r#"to give a task: tera-pilot run "fix the failing test""#
        }
        _ => return error,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}
