//! Providers. Every server is one of ours on loopback, and every probe is pointed at one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tera_pilot::CancelToken;
use tera_pilot::config::{Environment, ModelChoice, Overrides, Settings};
use tera_pilot::net::{Net, Reach};
use tera_pilot::protocol::{Message, Origin, ToolSpec};
use tera_pilot::provider::{self, Progress, ProviderError, Request};

use crate::harness::{self, World};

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

#[tokio::test]
async fn a_scripted_call_comes_back_with_its_usage() {
    let server = harness::Model::script([harness::call("read_file", json!({ "path": "a" }))]);
    let setup = Setup::saved("local", &server.base_url(), json!({}));
    let client = setup.connect().await.unwrap();
    let reply = client.ask().await.unwrap();
    assert_eq!(reply.message.calls[0].arguments, r#"{"path":"a"}"#);
    assert_eq!((reply.usage.output_tokens, reply.usage.cost_usd), (10, Some(0.0)));
    assert_eq!(client.model.info().context_window, 128_000);
    assert!(client.seen().retries.is_empty() && setup.world.data().exists());
}
