//! The server behind the page.
//!
//! The `hub` holds the open chats. A `chat` is a session, an engine that is opened when a command
//! needs one, and a `feed` of all that has happened in it. Clients only ever read the feed, each at
//! its own pace: the page through `sessions`, and those of 2.x through `legacy`.

mod chat;
mod feed;
mod history;
mod hub;
mod legacy;
mod project;
mod providers;
mod servers;
mod sessions;
mod settings;
mod status;
mod stream;

use std::sync::Arc;

use self::hub::Hub;
use super::http::{self, Rules, Table, off_thread};
use super::{Socket, Token, assets, serve_openapi};
use crate::agent::Options;
use crate::cancel::CancelToken;

const MAX_BODY_BYTES: usize = 8 << 20;

/// Serves until `stop`, and then ends every turn in good order. Sessions start from `options`.
pub async fn serve(socket: Socket, token: Token, options: Options, stop: CancelToken) {
    let hub = Arc::new(Hub::new(options, socket.port()));
    let rules = Rules {
        token,
        refusal: "unauthorised",
        max_body_bytes: MAX_BODY_BYTES,
        files: assets::FILES,
    };
    let housekeeping = async {
        stop.guard(hub.sweep_for_ever()).await;
        hub.close().await;
    };
    tokio::join!(http::serve(socket, routes(), hub.clone(), rules, stop.clone()), housekeeping);
}

#[rustfmt::skip]
pub(super) fn routes() -> Table<Hub> {
    Table::<Hub>::empty()
        .route("GET /openapi.json", "This document", serve_openapi::<Hub>)

        .route("GET /api/sessions", "The project's sessions, then the chats of 2.x", off_thread(sessions::list))
        .route("POST /api/sessions", "Start a session", sessions::create)
        .route("DELETE /api/sessions/{id}", "Delete a conversation; its log and snapshots stay", sessions::delete)
        .route("POST /api/sessions/{id}/commands", "Send a command to the engine", sessions::command)
        .route("GET /api/sessions/{id}/events", "The whole session, then its events as they come", stream::events)
        .route("GET /api/sessions/{id}/changes", "What undo would take back, and the turns", sessions::changes)
        .route("GET /api/sessions/{id}/evidence", "The signed log, checked: timeline, tests and hosts", sessions::evidence)
        .route("GET /api/sessions/{id}/export", "The signed log, sealed", sessions::export)
        .route("POST /api/audit/verify", "Check an export against this machine's key", off_thread(sessions::verify))

        .route("GET /api/status", "The project, the provider and the settings in force", off_thread(status::status))
        .route("GET /api/usage/get", "Tokens and cost since the server started", off_thread(status::usage))
        .route("GET /api/doctor", "The doctor's report", status::doctor)

        .route("GET /api/model", "The model that a prompt would use now", providers::model)
        .route("GET /api/providers", "Every provider, without its key", off_thread(providers::list))
        .route("GET /api/providers/local", "The model servers that run on this machine", providers::local)
        .route("POST /api/providers/models", "A provider's models; nothing is saved", providers::models)
        .route("POST /api/providers/test", "Send a provider one small request; nothing is saved", providers::test)
        .route("POST /api/providers/configure", "Save a provider's settings", off_thread(providers::configure))
        .route("POST /api/providers/activate", "Make a provider the one in use", off_thread(providers::activate))

        .route("GET /api/settings", "The saved settings that the page can change", off_thread(settings::read))
        .route("POST /api/settings", "Save settings, all or none; null unsets one", settings::write)
        .route("GET /api/tools", "The built-in tools", settings::tools)
        .route("GET /api/mcp", "The MCP servers", off_thread(servers::list))
        .route("POST /api/mcp", "Add an MCP server", off_thread(servers::add))
        .route("DELETE /api/mcp/{name}", "Remove an MCP server", off_thread(servers::remove))
        .route("POST /api/mcp/{name}/enabled", "Switch an MCP server on or off", off_thread(servers::switch))
        .route("POST /api/mcp/{name}/check", "Start an MCP server and list its tools", servers::check)

        .route("POST /api/project", "Work in another folder", off_thread(project::switch))
        .route("GET /api/files", "The project's files that best match a text", off_thread(project::files))
        .route("GET /api/commands", "The prompts that run as /name", off_thread(project::commands))
        .route("PUT /api/commands/{name}", "Save a prompt of the user's", off_thread(project::save_command))
        .route("DELETE /api/commands/{name}", "Delete a prompt of the user's", off_thread(project::delete_command))
        .route("POST /api/commands/{name}/expand", "A prompt with its arguments filled in", off_thread(project::expand))

        .route("POST /api/agent/stream", "2.x: run a prompt, and stream its steps", legacy::run)
        .route("POST /api/agent/stop", "2.x: stop the run", legacy::stop)
        .route("POST /api/action/respond", "2.x: answer an action_confirm", legacy::confirm)
        .route("POST /api/agent/diff_review", "2.x: answer a diff_review", legacy::review_diff)
        .route("POST /api/guardian/respond", "2.x: answer a guardian_review", legacy::review_guardian)
        .route("POST /api/agent/autonomy", "2.x: save the autonomy level", settings::autonomy)
        .route("POST /api/agent/guardian", "2.x: save Guardian's level", settings::guardian)
        .route("GET /api/audit/signed_export", "2.x: the project's signed log in format v1", off_thread(status::signed_export))
        .route("GET /api/activity/recent", "2.x: the last entries of the latest session's log", off_thread(status::activity))
}
