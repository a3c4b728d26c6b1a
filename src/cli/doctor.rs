//! `doctor`.

use super::Exit;
use crate::config::Environment;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _env: Environment) -> anyhow::Result<Exit> {
        match self {}
    }
}
