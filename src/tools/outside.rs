//! The tools that reach beyond the project: the web, and MCP servers.

use std::path::Path;
use std::sync::Arc;

use super::{Tool, mcp};
use crate::config::jsonc::Document;
use crate::config::{ConfigError, Environment, Settings};
use crate::net::{HostRules, Net};

pub struct Surroundings<'a> {
    pub settings: &'a Arc<Settings>,
    pub root: &'a Path,
    pub helper: &'a Path,
    /// As commands get it, without secrets.
    pub env: Environment,
    pub net: &'a Net,
    pub hosts: &'a HostRules,
    /// The project's MCP files that the user has agreed to.
    pub project_files: Vec<Document>,
    /// The front end's servers.
    pub given: Vec<mcp::Definition>,
    pub warn: Arc<dyn Fn(&str) + Send + Sync>,
}

/// Tools to serve, and the names that each set advertises besides the built-in ones.
#[derive(Default)]
pub struct Offer {
    pub tools: Vec<Arc<dyn Tool>>,
    pub core: Vec<String>,
    pub full: Vec<String>,
}

pub struct Outside {}

impl Outside {
    /// Starts nothing.
    pub fn new(_: Surroundings<'_>) -> Result<Self, ConfigError> {
        Ok(Self {})
    }

    /// The values to redact.
    pub fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// The tools that need no server.
    pub fn web(&self) -> Vec<Arc<dyn Tool>> {
        Vec::new()
    }

    /// Starts the servers. The future may be dropped, and asked for again.
    pub async fn offer(&self) -> Offer {
        Offer::default()
    }

    pub async fn shutdown(&self) {}
}
