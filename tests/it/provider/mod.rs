//! Providers. Every server is one of ours on loopback, and every probe is pointed at one.

mod catalogue;
mod clouds;
mod connecting;
mod discovery;
mod faults;
pub mod histories;
mod listing;
mod refusals;
mod requests;
mod runs;
mod streams;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tera_pilot::CancelToken;
use tera_pilot::config::{Environment, ModelChoice, Overrides, Settings};
use tera_pilot::net::{Net, Reach};
use tera_pilot::protocol::{Message, Origin, ToolSpec};
use tera_pilot::provider::{self, Progress, ProviderError, Request, Wire};

use crate::harness::{self, Server, World, http, http_json};

fn tools() -> Vec<ToolSpec> {
    let parameters = json!({
        "type": "object",
        "properties": { "path": { "type": "string" } },
        "required": ["path"],
    });
    vec![ToolSpec { name: "read_file".into(), description: "Reads a file.".into(), parameters }]
}

fn prompt(text: &str) -> Message {
    Message::user(Origin::Prompt, text)
}

fn capture(name: &str) -> Vec<u8> {
    std::fs::read(harness::fixture("wire").join(name)).unwrap()
}

fn captured_json(name: &str) -> Value {
    serde_json::from_slice(&capture(name)).unwrap()
}

pub fn wire_name(wire: Wire) -> String {
    format!("{wire:?}").to_lowercase()
}

/// A stream that the vendor's own SDK is shown to read as well: `calls` or `answer`.
fn sample(wire: Wire, kind: &str) -> Vec<u8> {
    let extension = if wire == Wire::Ollama { "ndjson" } else { "sse" };
    let name = format!("tests/sdk/streams/{}-{kind}.{extension}", wire_name(wire));
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

fn stream(body: impl Into<Vec<u8>>) -> harness::Reply {
    http(200, "text/event-stream", body)
}

pub fn events(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// A Chat Completions stream of these deltas.
fn deltas(deltas: Value, finish: &str) -> String {
    let chunks = deltas.as_array().unwrap().iter().map(|delta| json!({ "delta": delta }));
    let choices = chunks.chain([json!({ "delta": {}, "finish_reason": finish })]);
    events(choices.map(|choice| json!({ "choices": [choice] }))) + "data: [DONE]\n\n"
}

pub fn is_completion(request: &harness::Request) -> bool {
    let path = request.path.split('?').next().unwrap();
    let routes =
        ["/chat/completions", "/responses", "/v1/messages", "/api/chat", ":streamRawPredict"];
    routes.iter().any(|route| path.ends_with(route))
}

/// Answers completions from a script whose last reply repeats, and other paths from a table.
fn serve(routes: Value, replies: impl IntoIterator<Item = harness::Reply>) -> Server {
    let mut replies: Vec<_> = replies.into_iter().collect();
    Server::start(move |request| match &routes[request.path.split('?').next().unwrap()] {
        _ if is_completion(request) && replies.len() > 1 => replies.remove(0),
        _ if is_completion(request) => replies[0].clone(),
        Value::Null => http(404, "text/plain", "404 page not found"),
        body => http_json(200, body.clone()),
    })
}

/// Serves `mock` and two more models on any wire.
fn serve_mock(replies: impl IntoIterator<Item = harness::Reply>) -> Server {
    let models =
        ["mock", "other", "anthropic/mock"].map(|id| json!({ "id": id, "max_model_len": 128_000 }));
    let routes = json!({
        "/v1/models": { "data": models },
        "/api/show": { "capabilities": ["completion", "tools", "vision", "thinking"] },
    });
    serve(routes, replies)
}

/// The bodies of the completion requests so far.
fn bodies(server: &Server) -> Vec<Value> {
    server.requests().into_iter().filter(is_completion).map(|request| request.body).collect()
}

async fn connected(id: &str, server: &Server, entry: Value) -> Client {
    Setup::saved(id, &format!("{}/v1", server.url()), entry).connect().await.unwrap()
}

/// Settings, and a network that refuses all but loopback whatever they say.
struct Setup {
    world: World,
    settings: Settings,
    net: Net,
}

impl Setup {
    fn new(config: Value, variables: &[(&str, &str)], model: ModelChoice) -> Self {
        let world = World::new();
        world.config(config);
        let home = [("HOME", world.home.to_str().unwrap()), ("PATH", "/usr/bin:/bin")];
        let env: Environment = home.iter().chain(variables).copied().collect();
        let net = Net::new(&env, Reach::LoopbackOnly, Arc::new(drop));
        let settings = Settings::load(env, Overrides { model, ..Overrides::default() }).unwrap();
        Self { world, settings, net }
    }

    /// One provider, saved with this base and these further settings.
    fn saved(id: &str, base: &str, mut entry: Value) -> Self {
        entry["api_base"] = base.into();
        if entry["model"].is_null() {
            entry["model"] = "mock".into();
        }
        let config = json!({ "active_provider": id, "providers": { id: entry } });
        Self::new(config, &[], ModelChoice::default())
    }

    /// In a task of its own, as a session does it.
    async fn connect(&self) -> Result<Client, ProviderError> {
        let (settings, net) = (self.settings.clone(), self.net.clone());
        let connect =
            async move { provider::Model::connect(&settings, &settings.model, &net).await };
        let model = Arc::new(tokio::spawn(connect).await.unwrap()?);
        Ok(Client { model, seen: Arc::default(), cancel: CancelToken::new() })
    }
}

struct Client {
    model: Arc<provider::Model>,
    seen: Arc<Mutex<Seen>>,
    cancel: CancelToken,
}

/// What a front end would have on its screen.
#[derive(Clone, Debug, Default)]
struct Seen {
    text: String,
    reasoning: String,
    retries: Vec<(Duration, String)>,
}

impl Client {
    async fn send(
        &self,
        messages: &[Message],
        tools: Vec<ToolSpec>,
    ) -> Result<provider::Reply, ProviderError> {
        let (model, seen, cancel) = (self.model.clone(), self.seen.clone(), self.cancel.clone());
        *seen.lock().unwrap() = Seen::default();
        let progress = move |progress: Progress<'_>| {
            let seen = &mut *seen.lock().unwrap();
            match progress {
                Progress::Text(text) => seen.text += text,
                Progress::Reasoning(text) => seen.reasoning += text,
                Progress::Token(_) => {}
                Progress::TextWasReasoning => seen.reasoning += &std::mem::take(&mut seen.text),
                Progress::Retrying { delay, reason, .. } => {
                    (seen.text, seen.reasoning) = Default::default();
                    seen.retries.push((delay, reason.into()));
                }
            }
        };
        let messages = messages.to_vec();
        let work = tokio::spawn(async move {
            let request = Request {
                system: "Be brief.",
                messages: &messages,
                tools: &tools,
                ..Request::default()
            };
            model.complete(request, &progress, &cancel).await
        });
        tokio::time::timeout(harness::PATIENCE, work).await.unwrap().unwrap()
    }

    async fn ask(&self) -> Result<provider::Reply, ProviderError> {
        self.send(&[prompt("Hello.")], tools()).await
    }

    fn seen(&self) -> Seen {
        self.seen.lock().unwrap().clone()
    }
}
