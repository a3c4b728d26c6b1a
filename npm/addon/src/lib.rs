//! Tera Pilot's core as a Node addon. `lib/` is its only caller, and gives it its public shape.
//!
//! Structured values cross as JSON text, so serde checks them as it does at every other edge.
//! Whatever waits or works at length runs on the addon's own threads and settles a promise.

mod boundary;
mod commands;
mod compaction;
mod parts;
mod session;

/// Left to itself, napi starts a thread for each core.
#[napi_derive::module_init]
fn start_runtime() {
    let built = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    if let Ok(runtime) = built {
        napi::bindgen_prelude::create_custom_tokio_runtime(runtime);
    }
}
