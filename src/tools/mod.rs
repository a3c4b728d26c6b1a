//! What the model can do. A tool declares its effects and the gate decides: none asks, logs or
//! sandboxes for itself.

mod contract;
pub mod files;
pub mod git;

pub use contract::*;
