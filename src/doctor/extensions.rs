//! MCP servers and web search.

use std::path::Path;

use super::report::Finding;
use crate::config::Settings;

/// The findings `websearch` and `mcp`.
pub async fn examine(_settings: &Settings, _project: &Path, _helper: &Path) -> [Finding; 2] {
    [super::unchecked(), super::unchecked()]
}
