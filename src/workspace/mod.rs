//! Confined file access.

pub mod git;

pub struct Workspace;
