//! `eval`.

use super::{Exit, Usage};
use crate::config::Environment;

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, _env: Environment) -> anyhow::Result<Exit> {
        Err(Usage("this version has no `eval`".into()).into())
    }
}
