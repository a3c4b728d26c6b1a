//! `cleanup`, which the npm package's install and uninstall scripts also run.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use super::{Exit, stdout};
use crate::config::{DataDir, Environment, Switch};
use crate::install::{Fate, Removal, Rewrite, State, Venv};
use crate::text::harmless_line;

#[derive(clap::Args)]
pub struct Args {
    /// List what would be removed, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Remove the Python environment of Tera Pilot 2.x instead
    #[arg(long)]
    legacy: bool,
    /// Do what an install does: remove what vanished installs left, and write the completions
    #[arg(long, conflicts_with_all = ["dry_run", "legacy"])]
    refresh: bool,
}

impl Args {
    pub fn run(self, env: Environment) -> anyhow::Result<Exit> {
        let data = DataDir::locate(&env)?;
        let state = State::new(&data, &super::executable()?);
        let removal = if self.dry_run { Removal::DryRun } else { Removal::Real };
        let fates = if self.refresh {
            let forced = env.parse("TERA_PILOT_FORCE")?.is_some_and(|Switch(on)| on);
            let rewrite = if forced { Rewrite::Everything } else { Rewrite::WhatDiffers };
            state.refresh(&completions(), rewrite)?
        } else if self.legacy {
            let removed = Venv::find(&data)
                .map(|venv| venv.remove(&data, removal).map(|fate| (venv.path, fate)));
            Vec::from_iter(removed.transpose()?)
        } else {
            state.release(removal)?
        };

        let mut out = stdout();
        if fates.is_empty() {
            writeln!(
                out,
                "Nothing to remove in {}",
                harmless_line(&data.path().to_string_lossy())
            )?;
        }
        for (folder, fate) in &fates {
            let (verb, reason) = describe(fate, removal);
            writeln!(out, "{}", harmless_line(&format!("{verb} {}{reason}", folder.display())))?;
        }
        Ok(Exit::Success)
    }
}

fn describe(fate: &Fate, removal: Removal) -> (&'static str, String) {
    match fate {
        Fate::Removed if removal == Removal::DryRun => ("Would remove", String::new()),
        Fate::Removed => ("Removed", String::new()),
        Fate::Written => ("Set up", String::new()),
        Fate::Unchanged => ("Kept", ": it is up to date".into()),
        Fate::UsedBySession => {
            ("Kept", ": a session is running. Try again when it has ended".into())
        }
        Fate::NotOurs(doubt) => ("Kept", format!(": {doubt}")),
        Fate::UsedBy(installs) => {
            let users = installs
                .iter()
                .map(|user| format!("version {} at {}", user.version, user.install_path.display()));
            ("Kept", format!(": it is marked by {}", Vec::from_iter(users).join(" and ")))
        }
    }
}

/// Each shell's file name and script.
fn completions() -> [(String, Vec<u8>); 4] {
    [Shell::Bash, Shell::Zsh, Shell::Fish, Shell::PowerShell].map(|shell| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut super::Cli::command(), "tera-pilot", &mut script);
        (shell.file_name("tera-pilot"), script)
    })
}
