//! Values and errors on their way to and from JavaScript.

use std::collections::BTreeMap;
use std::fmt::Display;

use napi::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tera_pilot::Environment;

pub const INVALID_ARGUMENT: &str = "ERR_INVALID_ARGUMENT";
pub const INTERNAL: &str = "ERR_INTERNAL";

/// A rejected promise cannot carry a code of ours, so the code leads the message, and
/// `lib/native.cjs` moves it to `code`. An error without one is a panic.
pub fn failure(code: &str, cause: impl Display) -> Error {
    Error::from_reason(format!("{code}: {cause}"))
}

pub fn invalid(cause: impl Display) -> Error {
    failure(INVALID_ARGUMENT, cause)
}

pub fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    // By way of a value, as a line and a column would mean nothing to the caller.
    let value: serde_json::Value = serde_json::from_str(json).map_err(invalid)?;
    serde_path_to_error::deserialize(value).map_err(invalid)
}

pub fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| failure(INTERNAL, error))
}

/// The caller's variables. A worker thread has its own, so the process's are never read.
pub fn environment(json: &str) -> Result<Environment> {
    Ok(decode::<BTreeMap<String, String>>(json)?.into_iter().collect())
}

/// A length of time, from a number of milliseconds.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "f64")]
pub struct Millis(pub std::time::Duration);

impl TryFrom<f64> for Millis {
    type Error = &'static str;

    fn try_from(millis: f64) -> std::result::Result<Self, Self::Error> {
        match (0.0..=1e12).contains(&millis) {
            true => Ok(Self(std::time::Duration::from_secs_f64(millis / 1000.0))),
            false => Err("expected milliseconds, from 0 to 1e12"),
        }
    }
}

/// Lets the tests see what a panic becomes, on Node's thread and on ours.
#[cfg(debug_assertions)]
mod panics {
    #[napi_derive::napi(catch_unwind)]
    pub fn panic_now() {
        panic!("on purpose");
    }

    #[napi_derive::napi(catch_unwind)]
    pub async fn panic_later() {
        panic!("on purpose");
    }
}
