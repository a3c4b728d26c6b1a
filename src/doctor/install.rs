//! The Node addon, and what installs have left behind.

use std::path::Path;

use super::report::Finding;
use crate::config::Environment;

/// The findings `native` and `install`.
pub fn examine(_env: &Environment, _helper: &Path) -> [Finding; 2] {
    [super::unchecked(), super::unchecked()]
}
