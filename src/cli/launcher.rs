//! What the executable does for the launcher that started it.

use crate::config::Environment;

/// Runs before any command.
pub fn follow(_env: &Environment) {}
