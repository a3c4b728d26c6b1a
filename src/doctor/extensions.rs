//! MCP servers and web search. No server is started, and nothing is sent.

use std::path::Path;

use super::report::Finding;
use crate::config::{SearchProvider, Settings};
use crate::text::harmless_line;
use crate::tools::mcp::{self, Listing};
use crate::tools::web::Endpoint;

const ADD_SEARCH: &str = "Run `tera-pilot config set web_search.url URL` for a SearXNG instance; \
                          or set BRAVE_API_KEY and run `tera-pilot config set web_search.provider \
                          brave`; or run `tera-pilot mcp add NAME --role search -- COMMAND`.";

/// The findings `websearch` and `mcp`.
pub(super) fn examine(settings: &Settings, project: &Path) -> [Finding; 2] {
    let root = dunce::canonicalize(project).unwrap_or_else(|_| project.to_owned());
    let listing = mcp::list(settings, &root);
    [web_search(settings, &listing), servers(settings, &root, listing)]
}

fn web_search(settings: &Settings, listing: &Listing) -> Finding {
    let mut in_use = listing.servers.iter().filter(|server| server.is_in_use());
    if let Some(server) = in_use.find(|server| server.role.as_deref() == Some("search")) {
        return Finding::Ok(format!("through the MCP server {}", harmless_line(&server.name)));
    }
    match Endpoint::configured(settings) {
        Ok(Some(endpoint)) => {
            let name = match endpoint.provider {
                SearchProvider::Searxng => "SearXNG",
                SearchProvider::Brave => "Brave",
            };
            Finding::Ok(format!("{name} at {}", endpoint.origin()))
        }
        Ok(None) => {
            Finding::warn("no search service is set, so there is no web_search", ADD_SEARCH)
        }
        Err(error) => Finding::warn(error, ADD_SEARCH),
    }
}

fn servers(settings: &Settings, root: &Path, listing: Listing) -> Finding {
    let Listing { servers, warnings: mut troubles } = listing;
    let mut lines: Vec<_> = servers.iter().map(|server| server.line()).collect();
    for server in servers.iter().filter(|server| server.is_in_use()) {
        let name = harmless_line(&server.name);
        troubles.extend(server.obstacle(settings, root).map(|cause| format!("{name}: {cause}")));
    }
    if servers.iter().any(|server| server.is_in_use() && server.transport == "stdio") {
        lines.push("Those that are programs run outside the sandbox and local_only.".into());
    }
    let hint = if !troubles.is_empty() {
        "Correct it, then try the servers with `tera-pilot mcp list --check`."
    } else if servers.iter().any(|server| server.enabled && server.needs_trust) {
        "Review the project's servers with `tera-pilot trust`."
    } else if servers.is_empty() {
        return Finding::Ok("no server; `tera-pilot mcp add` adds one".into());
    } else {
        return Finding::Ok(lines.join("\n"));
    };
    Finding::warn([lines, troubles].concat().join("\n"), hint)
}
