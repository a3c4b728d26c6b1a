//! The user's MCP servers.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::hub::Hub;
use crate::agent::Options;
use crate::server::http::{Call, Done, Failure, Result, blocking};
use crate::tools::mcp;

/// Less than a connection may stay silent.
const CHECK_PATIENCE: Duration = Duration::from_secs(100);

#[derive(Serialize, JsonSchema)]
pub struct McpServers {
    #[schemars(with = "Vec<Map<String, Value>>")]
    servers: Vec<mcp::Listed>,
    warnings: Vec<String>,
}

pub fn list(hub: &Hub, _: Call) -> Result<Json<McpServers>> {
    let listing = mcp::list(&hub.settings()?, &hub.project());
    Ok(Json(McpServers { servers: listing.servers, warnings: listing.warnings }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMcpServer {
    name: String,
    /// One line, quoted as for a shell. Give this or `url`.
    command: Option<String>,
    url: Option<String>,
    /// Its calls need no approval.
    #[serde(default)]
    trusted: bool,
}

pub fn add(hub: &Hub, call: Call<NewMcpServer>) -> Result<Json<Done>> {
    let NewMcpServer { name, command, url, trusted } = call.input;
    let filled = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let entry = match (filled(command), filled(url)) {
        (Some(line), None) => {
            let words =
                shlex::split(&line).ok_or(Failure::bad("command: a quote is not closed."))?;
            json!({ "command": words, "trusted": trusted })
        }
        (None, Some(url)) => json!({ "url": url.trim(), "trusted": trusted }),
        _ => return Err(Failure::bad("give either command or url.")),
    };
    mcp::add(&hub.data()?, name.trim(), &entry)?;
    Done::plain()
}

fn found(is_known: bool) -> Result<Json<Done>> {
    if is_known {
        Done::plain()
    } else {
        Err(Failure::missing("your mcp.json has no such server."))
    }
}

pub fn remove(hub: &Hub, call: Call) -> Result<Json<Done>> {
    found(mcp::remove(&hub.data()?, &call.id)?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Enabled {
    enabled: bool,
}

pub fn switch(hub: &Hub, call: Call<Enabled>) -> Result<Json<Done>> {
    found(mcp::set_enabled(&hub.data()?, &call.id, call.input.enabled)?)
}

#[derive(Serialize, JsonSchema)]
pub struct McpCheck {
    ok: bool,
    tools: Vec<String>,
    error: Option<String>,
}

pub async fn check(hub: Arc<Hub>, call: Call) -> Result<Json<McpCheck>> {
    let Options { project, helper, .. } = hub.options();
    let settings = blocking(move || hub.settings()).await?;
    let check =
        tokio::time::timeout(CHECK_PATIENCE, mcp::check(&settings, &project, &helper, &call.id));
    let late = |_| Err(format!("It did not answer in {} s.", CHECK_PATIENCE.as_secs()));
    Ok(Json(match check.await.unwrap_or_else(late) {
        Ok(tools) => McpCheck { ok: true, tools, error: None },
        Err(error) => McpCheck { ok: false, tools: Vec::new(), error: Some(error) },
    }))
}
