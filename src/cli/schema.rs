//! `schema`.

use std::io::Write;

use schemars::generate::SchemaSettings;

use super::{Exit, stdout};
use crate::protocol;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Document {
    /// What `run --report` writes
    Report,
    /// A line of `run --json`, and what a session tells a front end
    Event,
    /// What a front end sends to a session
    Command,
    /// What `doctor --json` prints
    Doctor,
    /// The metrics of a circuit breaker, as the Node addon gives them
    Breaker,
}

impl Document {
    pub fn print(self) -> anyhow::Result<Exit> {
        let written = SchemaSettings::draft2020_12().for_serialize().into_generator();
        let schema = match self {
            Self::Report => written.into_root_schema_for::<protocol::Report>(),
            Self::Event => written.into_root_schema_for::<protocol::Event>(),
            Self::Doctor => written.into_root_schema_for::<crate::doctor::Report>(),
            Self::Breaker => written.into_root_schema_for::<crate::net::breaker::Metrics>(),
            Self::Command => schemars::schema_for!(protocol::Command),
        };
        writeln!(stdout(), "{:#}", schema.as_value())?;
        Ok(Exit::Success)
    }
}
