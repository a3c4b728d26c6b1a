//! Skills, hooks and subagents.
