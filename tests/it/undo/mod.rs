//! Undo, redo and diff, and the reading of git's files that they rest on.

mod repository;
