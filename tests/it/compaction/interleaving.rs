//! Seeded sessions that mix calls, interjections, cancels, compactions, resumes and model changes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};
use tera_pilot::protocol::{Autonomy, Command, Event, Prompt, StopReason, ToolSet};
use tera_pilot::provider::Wire;
use tera_pilot::{Controller, Options, Resume, Session};

use super::wires::{Said, tokens};
use crate::harness::{EXECUTABLE, PATIENCE, Reply, Server, World, http_json};
use crate::provider::histories::check;
use crate::provider::{is_completion, wire_name};

const MODELS: [(Wire, u64); 4] =
    [(Wire::Chat, 4096), (Wire::Ollama, 6144), (Wire::Anthropic, 8192), (Wire::Responses, 12_000)];
const SLOW: &str = "sleep 60";

/// Plays the model on every wire, and the user who speaks up while a request is under way.
struct Script {
    rng: Rng,
    controller: Option<Controller>,
    /// The prompt of this turn, then its interjections.
    words: Vec<String>,
    /// Each request that is not checked yet, with the words that it must hold.
    sent: Vec<(Wire, u64, Value, Vec<String>)>,
    serial: usize,
    summary_failed: bool,
    /// What has happened at least once, so that the test cannot pass by doing nothing.
    covered: BTreeSet<String>,
}

impl Script {
    fn filler(&mut self, most: usize) -> String {
        let (word, bytes) =
            (self.rng.choice(["word ", "f(x);\n", "文字"]).unwrap(), self.rng.usize(..most));
        word.repeat(bytes / word.len() + 1)
    }

    fn user_sends(&mut self, what: &str, command: Command) {
        self.covered.insert(what.into());
        self.controller.as_ref().unwrap().send(command);
    }

    fn refuse(&mut self, what: &str, message: &str) -> Reply {
        self.covered.insert(what.into());
        http_json(400, json!({ "error": { "message": message } }))
    }

    fn answer(&mut self, wire: Wire, window: u64, body: &Value) -> Reply {
        self.serial += 1;
        let is_summary = body["tools"].is_null();
        self.sent.push((
            wire,
            window,
            body.clone(),
            if is_summary { Vec::new() } else { self.words.clone() },
        ));
        let mut said = Said {
            serial: self.serial,
            input_tokens: tokens(body),
            text: String::new(),
            calls: Vec::new(),
        };
        match (is_summary, self.rng.u8(..40)) {
            (_, 0..2) => {
                self.user_sends("cancel in a request", Command::Cancel { reason: String::new() });
                return Reply::Hang;
            }
            (true, 2..6) => {
                self.summary_failed = true;
                return self.refuse("failed summary", "No.");
            }
            (true, _) => {
                self.covered.insert(format!("summary on {wire:?}"));
                said.text = self.filler(6000);
                return said.on(wire);
            }
            (_, 2..4) if said.input_tokens > window * 2 / 3 => {
                return self.refuse("overflow", "prompt is too long");
            }
            (_, 4..8) => {
                let text = format!("Aside number {}.", self.serial);
                self.words.push(text.clone());
                self.user_sends("interjection", Command::Interject { text, image: None });
            }
            _ => {}
        }
        said.text = self.filler(1500);
        said.calls = (0..[0, 1, 1, 1, 1, 2, 3][self.rng.usize(..7)]).map(|_| self.call()).collect();
        said.on(wire)
    }

    fn call(&mut self) -> (&'static str, Value) {
        match self.rng.u8(..30) {
            0 => ("execute_command", json!({ "command": SLOW })),
            1..3 => ("no_such_tool", json!({})),
            3..9 => (
                "write_file",
                json!({ "path": format!("{}.txt", self.serial), "content": self.filler(3000) }),
            ),
            _ => (
                "read_file",
                json!({ "path": "long.txt", "offset": self.rng.usize(1..900), "limit": self.rng.usize(1..200) }),
            ),
        }
    }

    fn check_requests(&mut self) {
        for (wire, window, body, words) in self.sent.drain(..) {
            check(&wire_name(wire), wire, &body);
            assert!(
                tokens(&body) <= window,
                "{} tokens in a window of {window}: {body}",
                tokens(&body)
            );
            let text = body.to_string();
            let places: Vec<_> = words.iter().map(|words| text.find(words)).collect();
            assert!(
                places.iter().all(Option::is_some) && places.is_sorted(),
                "{words:?} in {body}"
            );
        }
    }
}

async fn open(world: &World, resume: Resume, script: &Mutex<Script>) -> Session {
    let env = [("HOME", world.home.to_str().unwrap()), ("PATH", "/usr/bin:/bin")];
    let mut options = Options::new(&world.project, env.into_iter().collect(), EXECUTABLE);
    (options.overrides.autonomy, options.overrides.tools) =
        (Some(Autonomy::NeverAsk), Some(ToolSet::Core));
    options.resume = resume;
    let session = Session::open(options).await.unwrap();
    script.lock().unwrap().controller = Some(session.controller());
    session
}

/// Sends a command, and reads events up to the one that ends it.
async fn carry_out(session: &mut Session, command: Command, script: &Mutex<Script>) {
    session.send(command.clone());
    loop {
        let event = tokio::time::timeout(PATIENCE, session.next_event()).await.unwrap().unwrap();
        let script = &mut *script.lock().unwrap();
        match (event, &command) {
            (Event::ToolStarted { summary, .. }, _) if summary == SLOW => {
                script.user_sends("cancel in a call", Command::Cancel { reason: String::new() });
            }
            (Event::Done { report }, _) => {
                let reason = report.metadata.stop_reason;
                let fine = matches!(reason, StopReason::Finished | StopReason::Cancelled);
                return assert!(fine || script.summary_failed, "{report:?}");
            }
            (Event::Compacted { .. }, Command::Compact) => {
                script.covered.insert("on demand".into());
                return;
            }
            (Event::Model(_), Command::SetModel { .. })
            | (Event::CommandFailed { .. }, Command::Compact) => return,
            (Event::CommandFailed { message }, _) => panic!("{message}"),
            _ => {}
        }
    }
}

async fn play(seed: u64) -> BTreeSet<String> {
    let (world, mut rng) = (World::new(), Rng::with_seed(seed));
    world.write(
        "long.txt",
        (0..1000).map(|line| format!("line {line} of a long file\n")).collect::<String>(),
    );
    let script = Arc::new(Mutex::new(Script {
        rng: rng.fork(),
        controller: None,
        words: Vec::new(),
        sent: Vec::new(),
        serial: 0,
        summary_failed: false,
        covered: BTreeSet::new(),
    }));
    let strategy = ["code", "intra", "inter"][seed as usize % 3];
    let mut config = json!({ "active_provider": "on_chat", "compaction": strategy });
    let _servers = MODELS.map(|(wire, window)| {
        let script = script.clone();
        let server = Server::start(move |request| match request.path.as_str() {
            _ if is_completion(request) => {
                script.lock().unwrap().answer(wire, window, &request.body)
            }
            "/api/show" => http_json(200, json!({ "capabilities": ["completion", "tools"] })),
            _ => http_json(404, json!({})),
        });
        let (base, wire) = (format!("{}/v1", server.url()), wire_name(wire));
        config["providers"][format!("on_{wire}")] =
            json!({ "api_base": base, "wire": wire, "model": "mock", "context_window": window });
        server
    });
    world.config(config);

    let mut session = open(&world, Resume::New, &script).await;
    for number in 0..24 {
        let command = match rng.u8(..10) {
            0 if number > 0 && !script.lock().unwrap().words.is_empty() => {
                session.close().await;
                session = open(&world, Resume::Latest, &script).await;
                script.lock().unwrap().covered.insert("resume".into());
                continue;
            }
            1 => Command::Compact,
            2..5 => {
                let provider = format!("on_{}", wire_name(MODELS[rng.usize(..4)].0));
                Command::SetModel { provider: Some(provider), model: None }
            }
            _ => {
                let text = format!(
                    "Request {number},  word for word:{}.",
                    " now".repeat(rng.usize(..200))
                );
                let script = &mut *script.lock().unwrap();
                (script.words, script.summary_failed) = (vec![text.clone()], false);
                Command::Prompt(Prompt { text, images: Vec::new(), test: None })
            }
        };
        carry_out(&mut session, command, &script).await;
        script.lock().unwrap().check_requests();
    }
    session.close().await;
    std::mem::take(&mut script.lock().unwrap().covered)
}

/// `TERA_TEST_SEEDS` asks for a longer run.
#[tokio::test]
async fn every_request_is_valid_for_its_wire_fits_the_window_and_holds_the_users_words() {
    let seeds = std::env::var("TERA_TEST_SEEDS").map_or(9, |seeds| seeds.parse().unwrap());
    let mut covered = BTreeSet::new();
    for seed in 0..seeds {
        println!("seed {seed}");
        covered.extend(play(seed).await);
    }
    let summaries = MODELS.map(|(wire, _)| format!("summary on {wire:?}"));
    let others = [
        "cancel in a call",
        "cancel in a request",
        "failed summary",
        "interjection",
        "on demand",
        "overflow",
        "resume",
    ];
    assert_eq!(covered, summaries.into_iter().chain(others.map(String::from)).collect());
}
