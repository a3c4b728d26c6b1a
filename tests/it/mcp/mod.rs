//! The MCP client and the web tools.
