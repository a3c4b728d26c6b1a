//! A running server's `/api/agent/stream`.

use std::num::NonZeroUsize;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use sse_core::{SseDecoder, SseEvent};
use tokio::time::{Instant, timeout};

use super::{Attempt, Job};
use crate::eval::EvalError;
use crate::net::{Net, Request, Response, StatusCode, Url, header};
use crate::protocol::Cause;
use crate::text::clip;

const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(16 << 20).unwrap();
const MAX_REPLY_BYTES: usize = 1 << 20;
/// For a small request, and for a stopped run to end.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Server {
    base: Url,
    token: Option<SecretString>,
}

/// The server's running totals.
struct Totals {
    input: u64,
    output: u64,
    requests: u64,
    cost: Option<f64>,
    provider: Option<String>,
    model: Option<String>,
}

struct Client<'a> {
    server: &'a Server,
    net: &'a Net,
}

impl Server {
    /// `base` may be the address that `tera-pilot web` prints, with the token in it.
    pub fn new(base: &str, token: Option<String>) -> Result<Self, EvalError> {
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = url.ok_or_else(|| {
            EvalError::Request("--api-base: expected a URL, such as http://127.0.0.1:8080".into())
        })?;
        let printed = base.fragment().and_then(|rest| rest.strip_prefix("token="));
        let token = token.or(printed.map(str::to_owned)).map(SecretString::from);
        Ok(Self { base, token })
    }

    pub(super) async fn drive(&self, job: Job<'_>) -> Attempt {
        let client = Client { server: self, net: &job.bench.net };
        let before = client.totals().await;
        let mut attempt = Attempt::default();
        if let Err(error) = client.stream(&job, &mut attempt).await {
            attempt.error = Some(error);
        }
        let Some(after) = client.totals().await else { return attempt };
        if let Some(before) = before {
            let tokens = (
                after.input.saturating_sub(before.input),
                after.output.saturating_sub(before.output),
            );
            if tokens != (0, 0) {
                attempt.tokens = Some(tokens);
                attempt.cost_usd =
                    after.cost.zip(before.cost).map(|(now, then)| (now - then).max(0.0));
            }
            attempt.requests = after.requests.saturating_sub(before.requests);
        }
        Attempt { provider: after.provider, model: after.model, ..attempt }
    }
}

impl Client<'_> {
    async fn send(&self, route: &str, body: Option<Value>) -> Result<Response, String> {
        let mut url = self.server.base.clone();
        url.set_fragment(None);
        url.set_path(&format!("{}{route}", self.server.base.path().trim_end_matches('/')));
        let mut request = match body {
            Some(body) => Request::post_json(url, body.to_string()),
            None => Request::get(url),
        };
        if let Some(token) = &self.server.token {
            let value = format!("Bearer {}", token.expose_secret().trim()).parse();
            let value = value.map_err(|_| "--api-token holds characters that no token has")?;
            request.headers.insert(header::AUTHORIZATION, value);
        }
        let sent = timeout(PATIENCE, self.net.send(Cause::Provider, request)).await;
        let sent = sent.map_err(|_| format!("the server did not answer {route}"))?;
        sent.map_err(|error| error.to_string())
    }

    async fn call(&self, route: &str, body: Option<Value>) -> Option<Value> {
        let mut response = self.send(route, body).await.ok()?;
        json_of(&mut response).await.filter(|_| response.status.is_success())
    }

    async fn totals(&self) -> Option<Totals> {
        let reply = self.call("/api/usage/get", None).await?;
        let places = [&reply, &reply["stats"], &reply["data"]];
        let stats = places.into_iter().find(|place| place["total_tokens_in"].is_number())?;
        let number = |key: &str| stats[key].as_u64().unwrap_or(0);
        let text = |key: &str| reply[key].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        Some(Totals {
            input: number("total_tokens_in"),
            output: number("total_tokens_out"),
            requests: number("request_count"),
            cost: stats["total_cost"].as_f64(),
            provider: text("provider"),
            model: text("model"),
        })
    }

    async fn stream(&self, job: &Job<'_>, attempt: &mut Attempt) -> Result<(), String> {
        let deadline = Instant::now() + job.limit;
        let body =
            json!({ "text": job.prompt, "project_root": job.stage.project.to_string_lossy() });
        let mut response = self.send("/api/agent/stream", Some(body)).await?;
        let kind = response.headers.get(header::CONTENT_TYPE).map(|value| value.as_bytes());
        if !kind.is_some_and(|kind| kind.starts_with(b"text/event-stream")) {
            let reply = json_of(&mut response).await.unwrap_or_default();
            return Err(match (response.status, reply["error"].as_str()) {
                (StatusCode::UNAUTHORIZED, _) => {
                    "the server wants its token. Give --api-token".into()
                }
                (_, Some(error)) => format!("the server refused: {}", clip(error, 500)),
                (status, None) => format!("the server answered {status}. Check --api-base"),
            });
        }
        let mut reading = std::pin::pin!(self.read(response, attempt));
        let in_time = tokio::time::timeout_at(deadline, &mut reading);
        if let Some(Ok(ended)) = job.bench.cancel.guard(in_time).await {
            return ended;
        }
        // The server must be idle before the files are graded, and before the next task.
        self.call("/api/agent/stop", Some(json!({}))).await;
        timeout(PATIENCE, reading).await.map_err(|_| "the server did not stop at the time limit")?
    }

    async fn read(&self, mut response: Response, attempt: &mut Attempt) -> Result<(), String> {
        let mut decoder = SseDecoder::with_limit(MAX_EVENT_BYTES);
        while let Some(chunk) = response.chunk().await.map_err(|error| error.to_string())? {
            let mut bytes = &chunk[..];
            while let Some(event) = decoder.next(&mut bytes) {
                let event = event.map_err(|_| "the server sent an event of more than 16 MiB")?;
                let SseEvent::Message(message) = event else { continue };
                let event: Value = serde_json::from_str(&message.data).unwrap_or_default();
                let text = |key: &str| event[key].as_str().unwrap_or_default().to_owned();
                match event["type"].as_str().unwrap_or_default() {
                    "token" => attempt.tokens.get_or_insert((0, 0)).1 += 1,
                    "step" => attempt.note_step(&text("detail"), text("tool")),
                    "done" => {
                        (attempt.ran, attempt.output) = (true, text("text"));
                        attempt.timed_out = event["cancelled"] == true;
                        return Ok(());
                    }
                    "error" => {
                        attempt.provider_errors.push(text("message"));
                        return Err(text("message"));
                    }
                    question => self.decline(question, &event).await,
                }
            }
        }
        Err("the server ended the stream before the run was done".into())
    }

    /// With nobody to ask, the answer is no.
    async fn decline(&self, kind: &str, event: &Value) {
        let (route, key) = match kind {
            "action_confirm" => ("/api/action/respond", "confirm_id"),
            "diff_review" => ("/api/agent/diff_review", "review_id"),
            "guardian_review" => ("/api/guardian/respond", "review_id"),
            _ => return,
        };
        let answer = json!({ key: event[key], "accepted": false, "verdict": "reject" });
        self.call(route, Some(answer)).await;
    }
}

impl Attempt {
    fn note_step(&mut self, detail: &str, tool: String) {
        // 2.x writes `AgentEvent.ITERATION_START`.
        if detail.to_lowercase().ends_with("iteration_start") {
            self.iterations += 1;
        }
        if !tool.is_empty() {
            self.ran = true;
            self.tools.insert(clip(&tool, 100).into_owned());
        }
    }
}

async fn json_of(response: &mut Response) -> Option<Value> {
    let bytes = timeout(PATIENCE, response.bytes(MAX_REPLY_BYTES)).await.ok()?.ok()?;
    serde_json::from_slice(&bytes).ok()
}
