//! Snapshots of the project, and undo.
