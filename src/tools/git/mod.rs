//! The git tools.

use std::sync::Arc;

use super::Tool;

pub fn all() -> Vec<Arc<dyn Tool>> {
    Vec::new()
}
