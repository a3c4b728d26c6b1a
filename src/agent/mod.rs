//! The engine.

pub mod compaction;
pub mod guardian;
