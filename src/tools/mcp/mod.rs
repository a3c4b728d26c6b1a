//! The tools of MCP servers.

mod definition;

pub use self::definition::{Definition, Origin, Transport};
