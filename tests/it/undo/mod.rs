//! Undo, redo and diff, and the reading of git's files that they rest on.

mod conflicts;
mod coverage;
mod interrupted;
mod journal;
mod losses;
mod random;
mod repository;
mod sessions;
mod stage;
mod store;
mod table;
mod two_writers;
mod with_git;
