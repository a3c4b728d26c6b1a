//! The commands that need no session.

use napi::Result;
use napi_derive::napi;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tera_pilot::Environment;
use tera_pilot::embed::{self, Error};

use crate::boundary::{INTERNAL, decode, encode, environment, failure};

#[napi(catch_unwind)]
pub async fn doctor(env: String, project: String, helper: String) -> Result<String> {
    encode(&embed::doctor(&environment(&env)?, project.as_ref(), helper.as_ref()).await)
}

#[napi(catch_unwind)]
pub async fn export_audit(env: String, request: String) -> Result<String> {
    blocking(embed::export_audit, env, request).await
}

#[napi(catch_unwind)]
pub async fn verify_audit(env: String, request: String) -> Result<String> {
    blocking(embed::verify_audit, env, request).await
}

#[napi(catch_unwind)]
pub async fn undo(env: String, request: String) -> Result<String> {
    blocking(embed::undo, env, request).await
}

async fn blocking<R: DeserializeOwned + 'static, T: Serialize + 'static>(
    command: fn(&Environment, R) -> std::result::Result<T, Error>,
    env: String,
    request: String,
) -> Result<String> {
    let work = move || encode(&command(&environment(&env)?, decode(&request)?).map_err(coded)?);
    tokio::task::spawn_blocking(work).await.map_err(|panic| failure(INTERNAL, panic))?
}

fn coded(error: Error) -> napi::Error {
    let code = match error {
        Error::Project { .. } => "ERR_PROJECT",
        Error::Config(_) => "ERR_CONFIG",
        Error::Audit(_) => "ERR_AUDIT",
        Error::NothingToUndo(_) => "ERR_NOTHING_TO_UNDO",
        Error::Undo(_) => "ERR_UNDO",
    };
    failure(code, error)
}
