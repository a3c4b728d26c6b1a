//! The first start, with no model chosen.

use serde_json::json;

use super::pty::Desk;
use crate::harness::*;

#[test]
fn a_local_server_is_picked_saved_and_used() {
    let model = Model::script([say("Hello there.")]);
    let desk = Desk::bare(json!({ "local": { "api_base": model.base_url() } }));
    let pty = desk.launch(&[]);
    pty.sees("Choose a model").sees("▸ mock").keys("\r").settles_on("Using mock of local.");
    pty.enter("Hi.").settles_on("Hello there.");
    let config = desk.config();
    assert_eq!(
        [&config["active_provider"], &config["providers"]["local"]["model"]],
        ["local", "mock"]
    );
}

#[test]
fn a_pasted_key_is_tried_and_saved_only_if_it_works() {
    let model = Model::answering(|request| match request.header("authorization") {
        Some("Bearer made-up-good-key") => say("Hello there."),
        _ => http_json(401, json!({ "error": { "message": "Invalid API Key" } })),
    });
    let desk = Desk::bare(json!({ "groq": { "api_base": model.base_url() } }));
    let pty = desk.launch(&[]);
    pty.sees("no local server has one").enter("groq").sees("Paste your API key for groq");
    pty.keys("made-up-bad-key\r").sees("The key was not saved").sees("Paste your API key");
    assert_eq!(desk.config()["providers"]["groq"]["api_key"], json!(null));
    pty.keys("\x1b[200~made-up-good-key\n\x1b[201~").sees("•••").keys("\r");
    pty.sees("▸ mock")
        .keys("\r")
        .settles_on("Using mock of groq.")
        .enter("Hi.")
        .settles_on("Hello there.");
    assert_eq!(desk.config()["providers"]["groq"]["api_key"], "made-up-good-key");
    assert_lacks(pty.bytes(), "made-up");
}

#[test]
fn an_empty_ollama_offers_a_pull() {
    let mut pulled = false;
    let ollama = Server::start(move |request| match request.path.as_str() {
        "/api/pull" if request.body["model"] == "qwen3-coder" => {
            pulled = true;
            http(
                200,
                "application/x-ndjson",
                "{\"status\":\"pulling\",\"total\":9,\"completed\":3}\n{\"status\":\"success\"}",
            )
        }
        "/api/pull" => http(200, "application/x-ndjson", "{\"error\":\"file does not exist\"}\n"),
        "/api/tags" if pulled => {
            http_json(200, json!({ "models": [{ "name": "qwen3-coder:latest" }] }))
        }
        "/api/tags" | "/api/ps" => http_json(200, json!({ "models": [] })),
        "/api/show" if pulled => http_json(
            200,
            json!({ "capabilities": ["completion", "tools"], "details": {}, "model_info": {} }),
        ),
        _ => http_json(404, json!({ "error": "not found" })),
    });
    let desk = Desk::bare(json!({ "ollama": { "api_base": ollama.url() } }));
    let pty = desk.launch(&[]);
    pty.sees("▸ Pull qwen3-coder").keys("\x1b").settles_on("New session");
    pty.enter("/pull typo").settles_on("could not pull typo: file does not exist");
    pty.enter("/provider").sees("▸ Pull qwen3-coder").keys("\r").settles_on("Using qwen3-coder");
    assert_eq!(desk.config()["active_provider"], "ollama");
}

#[test]
fn a_saved_server_that_is_down_says_so_and_offers_the_others() {
    let model = Model::script([]);
    let desk = Desk::bare(json!({ "local": { "api_base": model.base_url() } }));
    desk.launch(&["-p", "lmstudio"]).sees("✗ ").sees("▸ mock");
}
