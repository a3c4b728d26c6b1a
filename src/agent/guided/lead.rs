//! What a probe of the suspect lines can find.

use std::collections::BTreeMap;

/// By file and line, what is left of the odds that a condition is at fault.
pub type Cleared = BTreeMap<(usize, usize), f64>;

/// What happens at a line for the inputs that a new condition picks out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Diversion {
    /// Its condition has this value.
    Forced(bool),
    /// It does not run.
    Skipped,
    /// This statement, such as a `return`, comes before it.
    Left(String),
}

/// A line at which a diversion mends a failing test, whatever else it breaks.
#[derive(Clone, Debug)]
pub struct Lead {
    pub file: usize,
    pub line: usize,
    pub diversion: Diversion,
}
