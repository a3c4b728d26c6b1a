//! `mcp`: with a subcommand it keeps the list of servers, and without one it is a server itself.

use super::{Exit, mcp_server};
use crate::config::Environment;

#[derive(clap::Args)]
#[group(id = "mcp")]
pub struct Args {
    #[command(flatten)]
    serve: mcp_server::Args,
}

impl Args {
    pub fn run(self, env: Environment) -> anyhow::Result<Exit> {
        self.serve.run(env)
    }
}
