//! What kinds of value the tests bring to some places in the code, as the tracers count them.

use std::collections::BTreeMap;

/// Under a tracer, `NOTE(place, read…)` calls each function, and notes the traits of its value for
/// that place and the following ones.
pub const NOTE: &str = "_tera_note";
const MAX_TALLIES: usize = 20_000;
const MAX_SIGN_BYTES: usize = 3;
const MAX_TYPE_BYTES: usize = 12;

/// It holds no more of a text than punctuation, so it can hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trait {
    /// Every value has it.
    Any,
    Null,
    /// A collection with nothing in it.
    Empty,
    Zero,
    Negative,
    /// A built-in one.
    Type(String),
    /// The whole text, which may be empty.
    Is(String),
    Starts(String),
    Ends(String),
    Has(String),
}

/// Of assertions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub failed: f64,
    pub passed: f64,
}

/// By the place.
pub type Traits = BTreeMap<(usize, Trait), Tally>;

impl Trait {
    /// The tests could have written anything.
    fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once(' ').unwrap_or((text, ""));
        let is_sign = |c: char| c.is_ascii_punctuation() || " \t\n\r".contains(c);
        let are_signs = rest.len() <= MAX_SIGN_BYTES && rest.chars().all(is_sign);
        let is_name = rest.len() <= MAX_TYPE_BYTES && rest.chars().all(|c| c.is_ascii_alphabetic());
        Some(match kind {
            "" => Self::Any,
            "null" => Self::Null,
            "empty" => Self::Empty,
            "zero" => Self::Zero,
            "negative" => Self::Negative,
            "type" if is_name => Self::Type(rest.into()),
            "is" if are_signs => Self::Is(rest.into()),
            "starts" if are_signs => Self::Starts(rest.into()),
            "ends" if are_signs => Self::Ends(rest.into()),
            "has" if are_signs => Self::Has(rest.into()),
            _ => return None,
        })
    }
}

/// Adds what one process has counted.
pub(super) fn add(traits: &mut Traits, json: &str) {
    let rows: Vec<(usize, String, u32, u32)> = serde_json::from_str(json).unwrap_or_default();
    for (place, text, failed, passed) in rows {
        if let Some(own) = Trait::parse(&text).filter(|_| traits.len() < MAX_TALLIES) {
            let tally = traits.entry((place, own)).or_default();
            tally.failed += f64::from(failed);
            tally.passed += f64::from(passed);
        }
    }
}
