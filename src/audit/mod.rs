//! The signed log: writing it, exporting it and checking it. `docs/audit.md` is the specification.

mod canonical;
mod entry;
mod error;
mod key;
mod limits;
mod log;
mod record;

pub use entry::*;
pub use error::*;
pub use key::*;
pub use log::*;
