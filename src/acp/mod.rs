//! The agent side of the Agent Client Protocol, for editors.
