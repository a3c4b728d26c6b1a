//! `trust`: agree to a project's grants, and list or take back what has been agreed.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::Path;

use super::{Exit, Project, stdout};
use crate::config::{DataDir, Environment};
use crate::policy::{ApprovalFile, Standing, Trust};
use crate::text::{count, harmless_line};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the grants, MCP servers and hooks that a project asks for and agree to them; list remembered approvals
    Trust(Flags),
}

#[derive(clap::Args)]
#[group(id = "action", multiple = false, args = ["yes", "list", "revoke", "forget"])]
pub struct Flags {
    #[command(flatten)]
    project: Project,
    /// Agree without being asked
    #[arg(long, short)]
    yes: bool,
    /// Only show the grants and the remembered approvals
    #[arg(long)]
    list: bool,
    /// Take back the agreement and every remembered approval
    #[arg(long)]
    revoke: bool,
    /// Take back one remembered approval, by its number in the list
    #[arg(long, value_name = "N")]
    forget: Option<usize>,
}

impl Command {
    pub fn run(self, env: Environment) -> anyhow::Result<Exit> {
        let Self::Trust(flags) = self;
        let (data, root) = (DataDir::locate(&env)?, flags.project.root()?);
        let approvals = ApprovalFile::of(&data, &root);
        if flags.revoke {
            return revoke(&Trust::unread(&data, &root), &approvals);
        }
        if let Some(number) = flags.forget {
            return forget(number, &approvals);
        }
        let trust = Trust::read(&data, &root)?;
        let standing = trust.standing()?;
        show(&root, &trust, standing, &approvals)?;
        if flags.list || matches!(standing, Standing::NothingAsked | Standing::Trusted) {
            return Ok(Exit::Success);
        }
        if !flags.yes && !confirm()? {
            return Ok(Exit::Failed);
        }
        trust.agree()?;
        writeln!(stdout(), "Agreed. Any change to these grants ends the agreement.")?;
        Ok(Exit::Success)
    }
}

fn show(root: &Path, trust: &Trust, standing: Standing, file: &ApprovalFile) -> anyhow::Result<()> {
    let mut out = stdout();
    writeln!(out, "Project: {}", harmless_line(&root.to_string_lossy()))?;
    let approvals = file.read()?;
    if !approvals.is_empty() {
        writeln!(out, "Approved for always (--forget N takes one back):")?;
    }
    for (number, approval) in (1..).zip(approvals) {
        writeln!(out, "  {number}. {}", harmless_line(&approval.to_string()))?;
    }
    for warning in trust.warnings() {
        writeln!(io::stderr(), "warning: {}", harmless_line(warning))?;
    }
    let heading = match standing {
        Standing::NothingAsked => "It asks for no grants.",
        Standing::Waiting => {
            "It asks for these grants. Those that are new to you are not in force:"
        }
        Standing::Changed => {
            "Its grants have changed since you agreed. What changed is not in force:"
        }
        Standing::Trusted => "You have agreed to these grants (--revoke takes that back):",
    };
    writeln!(out, "{heading}")?;
    for line in trust.descriptions() {
        writeln!(out, "  {}", harmless_line(line))?;
    }
    Ok(())
}

fn confirm() -> io::Result<bool> {
    if !io::stdin().is_terminal() {
        writeln!(
            io::stderr(),
            "Nothing was recorded: there is no terminal to ask in. Pass --yes to agree."
        )?;
        return Ok(false);
    }
    write!(io::stderr(), "Agree to these grants? [y/N] ")?;
    let mut answer = Vec::new();
    io::stdin().lock().take(256).read_until(b'\n', &mut answer)?;
    let agreed = matches!(answer.trim_ascii().to_ascii_lowercase().as_slice(), b"y" | b"yes");
    if !agreed {
        writeln!(io::stderr(), "Nothing was recorded.")?;
    }
    Ok(agreed)
}

fn revoke(trust: &Trust, file: &ApprovalFile) -> anyhow::Result<Exit> {
    let grants = if trust.revoke()? { "The grants are revoked." } else { "No grants were agreed." };
    let remembered = file.read()?.len();
    if remembered > 0 {
        file.change(Vec::clear)?;
    }
    writeln!(stdout(), "{grants} Forgot {}.", count(remembered, "approval"))?;
    Ok(Exit::Success)
}

fn forget(number: usize, file: &ApprovalFile) -> anyhow::Result<Exit> {
    let approvals = file.read()?;
    let Some(chosen) = number.checked_sub(1).and_then(|index| approvals.get(index)) else {
        writeln!(
            io::stderr(),
            "error: there is no approval {number}; `tera-pilot trust --list` numbers them"
        )?;
        return Ok(Exit::Usage);
    };
    file.change(|list| list.retain(|approval| approval != chosen))?;
    writeln!(stdout(), "Forgot {}", harmless_line(&chosen.to_string()))?;
    Ok(Exit::Success)
}
