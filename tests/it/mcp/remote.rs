//! Servers over streamable HTTP.

use serde_json::{Value, json};

use super::Stage;
use crate::harness::{
    Launch, Model, Reply, Request, Server, assert_has, assert_lacks, call, http, http_json,
};

const TOKEN: &str = "fake-Bearer-4711";

fn with_header(status: u16, name: &str, value: &str, body: String) -> Reply {
    let headers = [("Content-Type", "application/json"), (name, value)];
    let headers = headers.map(|(name, value)| (name.into(), value.into())).into();
    Reply::Http { status, headers, body: body.into() }
}

/// Answers in JSON, and a call in an event stream.
fn answer(request: &Request) -> Reply {
    let body = |result: Value| {
        json!({ "jsonrpc": "2.0", "id": request.body["id"], "result": result }).to_string()
    };
    match request.body["method"].as_str() {
        Some("initialize") => {
            let info = json!({ "name": "test", "version": "1" });
            let result = json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": info });
            with_header(200, "Mcp-Session-Id", "s-1", body(result))
        }
        Some("tools/list") => {
            let tools = json!({ "tools": [{ "name": "ping", "inputSchema": {} }] });
            http(200, "application/json", body(tools))
        }
        Some("tools/call") => {
            let result = json!({ "content": [], "structuredContent": { "token": TOKEN } });
            http(200, "text/event-stream", format!(": hello\n\ndata: {}\n\n", body(result)))
        }
        Some(_) => http(202, "text/plain", ""),
        None => http(405, "text/plain", ""),
    }
}

fn stage(url: String) -> Stage {
    let (stage, headers) = (Stage::new(), json!({ "Authorization": format!("Bearer {TOKEN}") }));
    let entry = json!({ "url": url, "headers": headers, "trusted": true, "startup_timeout": 80 });
    stage.servers(json!({ "far": entry }));
    stage
}

fn ping(n: u32) -> Reply {
    call("mcp__far__ping", json!({ "n": n }))
}

#[test]
fn every_request_has_the_headers_and_is_on_record_and_the_session_is_ended() {
    let server = Server::start(|request| match &*request.path {
        "/mcp" => with_header(307, "Location", "/mcp/", String::new()),
        _ => answer(request),
    });
    let played = stage(server.url() + "/mcp").play([ping(1)], &["--json"]).succeeded();
    assert_eq!(crate::secrets::unmarked(played.results().concat()), r#"{"token":"[redacted]"}"#);
    assert_lacks(&played.ended.stdout, TOKEN);
    let requests = server.requests();
    let bearer = format!("Bearer {TOKEN}");
    assert!(requests.iter().all(|request| request.header("authorization") == Some(&bearer)));
    assert!(requests[2..].iter().all(|request| request.header("mcp-session-id") == Some("s-1")));
    assert!(requests.iter().any(|request| request.method == "DELETE"));
    let connections = played.ended.events("connection");
    let ours = connections.iter().filter(|it| it["cause"] == "mcp" && it["port"] == server.port);
    assert!(ours.count() >= 6, "{connections:?}");
}

#[test]
fn a_server_that_turns_us_away_costs_a_warning_with_the_next_step() {
    let elsewhere = Server::start(answer);
    let cases = [
        (http(401, "text/plain", ""), "HTTP 401 Unauthorized. Give it a valid token"),
        (http(404, "text/html", ""), "usually ends in /mcp"),
        (http(200, "text/html", "<p>Welcome"), "its answer is no MCP message"),
        (with_header(307, "Location", &elsewhere.url(), String::new()), "url that it redirects to"),
        (http(200, "text/event-stream", "data:\n\n".repeat(20_000)), "more than 10,000 messages"),
    ];
    for (reply, warning) in cases {
        let server = Server::start(move |_| reply.clone());
        assert_has(stage(server.url()).play([], &[]).succeeded().ended.stderr, warning);
    }
    assert_eq!(elsewhere.requests().len(), 0);
}

#[test]
fn a_session_that_the_server_forgot_is_opened_anew() {
    for status in [404, 400] {
        let mut forgets = true;
        let server = Server::start(move |request| {
            match request.body["method"] == "tools/call" && std::mem::take(&mut forgets) {
                true => http_json(status, json!({})),
                false => answer(request),
            }
        });
        let played = stage(server.url()).play([ping(1), ping(2)], &[]).succeeded();
        assert_has(&played.results()[1], "token");
        let requests = server.requests();
        assert_eq!(requests.iter().filter(|it| it.body["method"] == "initialize").count(), 2);
    }
}

#[test]
fn local_only_refuses_a_server_elsewhere() {
    // The proxy is ours, so that nothing would leave even if the rule failed.
    let (proxy, model) = (Server::start(answer), Model::script([]));
    let stage = stage("http://mcp.test/mcp".into());
    let mut run = stage.run(&model, &[]);
    let ended = run.env("TERA_PILOT_LOCAL_ONLY", "1").env("HTTP_PROXY", proxy.url()).finish();
    assert_has(ended.exits(0).stderr, "MCP server far: refused to connect to mcp.test:80");
    assert_eq!(proxy.requests().len(), 0);
}
