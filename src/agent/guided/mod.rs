//! Leads a small model through a turn.

use super::ledger::Stop;
use super::turn::{Next, Turn};

/// `failure` is the output of the user's tests, if they fail before any work.
pub async fn lead(_turn: &mut Turn<'_>, _failure: Option<String>) -> Result<Next, Stop> {
    Ok(Next::Step)
}
