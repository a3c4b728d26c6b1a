//! One attempt: sends a request and reads its reply, within time limits.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, timeout, timeout_at};

use super::clouds::Cloud;
use super::decode::{Decoder, Delta, Draft};
use super::endpoint::Endpoint;
use super::fault::{Cause, Fault};
use crate::config::Wire;
use crate::net::header::HeaderMap;
use crate::net::{self, Net, NetError, Response};
use crate::protocol;

const MAX_ERROR_BYTES: usize = 1 << 20;
const ERROR_BODY_PATIENCE: Duration = Duration::from_secs(10);
/// After the closing event, how long to wait for the end of the body, which frees the connection
/// for the next request.
const DRAIN_PATIENCE: Duration = Duration::from_millis(100);
/// Keeps a deadline within what an `Instant` can hold.
const LONGEST_WAIT: u64 = 365 * 24 * 3600;

/// How long the model may write nothing, and how long a stream that has begun may be silent.
fn limits(endpoint: &Endpoint) -> (Duration, Duration) {
    let (first_token, stall) = match endpoint.wire {
        // Ollama sends nothing while the model writes a call, however long that is.
        Wire::Ollama => (3600, 3600),
        _ if endpoint.is_self_hosted() => (3600, 600),
        _ => (600, 300),
    };
    let seconds = |set: Option<std::num::NonZeroU64>, default| {
        Duration::from_secs(set.map_or(default, u64::from).min(LONGEST_WAIT))
    };
    let entry = &endpoint.entry;
    (seconds(entry.first_token_timeout, first_token), seconds(entry.stall_timeout, stall))
}

pub(super) fn route(endpoint: &Endpoint, model: &str, is_document: bool) -> String {
    match endpoint.wire {
        Wire::Ollama if is_document => "/api/generate".into(),
        _ if is_document => "completions".into(),
        Wire::Chat if let Some(name) = endpoint.vertex_mistral(model) => {
            match endpoint.entry.stream {
                Some(false) => format!("{name}:rawPredict"),
                _ => format!("{name}:streamRawPredict"),
            }
        }
        Wire::Chat => "chat/completions".into(),
        Wire::Responses => "responses".into(),
        Wire::Anthropic if endpoint.cloud() == Some(Cloud::Vertex) => {
            format!("{model}:streamRawPredict")
        }
        Wire::Anthropic => "/v1/messages".into(),
        Wire::Ollama => "/api/chat".into(),
    }
}

pub(super) async fn exchange(
    endpoint: &Endpoint,
    route: &str,
    net: &Net,
    body: bytes::Bytes,
    sink: &mut (dyn FnMut(Delta<'_>) + Send),
) -> Result<Draft, Fault> {
    let (first_token, stall) = limits(endpoint);
    let mut output_due = Instant::now() + first_token;
    let opening = open(net, endpoint.post(route, body));
    let mut response = timeout_at(output_due, opening).await.map_err(|_| Cause::Stalled)??;
    let mut decoder = Decoder::new(endpoint.wire);
    let mut broken = None;
    // A rate limit may come inside a reply that began with 200.
    let wait = retry_after(&response.headers);
    let with_wait = |fault: Fault| Fault { retry_after: fault.retry_after.or(wait), ..fault };
    loop {
        let produced = decoder.produced();
        let due = match produced {
            _ if decoder.is_closed() => {
                let drain = async { while let Ok(Some(_)) = response.chunk().await {} };
                let _ = timeout(DRAIN_PATIENCE, drain).await;
                break;
            }
            0 => output_due,
            _ => output_due.min(Instant::now() + stall),
        };
        match timeout_at(due, response.chunk()).await {
            Ok(Ok(Some(bytes))) => decoder.push(&bytes, sink).map_err(with_wait)?,
            Ok(Ok(None)) => break,
            Ok(Err(error)) => broken = Some(fault_of(error)),
            Err(_) => broken = Some(Cause::Stalled.into()),
        }
        if broken.is_some() {
            break;
        }
        if decoder.produced() > produced {
            output_due = Instant::now() + first_token.max(stall);
        }
    }
    // A reply that said why it stopped is whole, even if the line then broke.
    decoder.finish(sink).map_err(|fault| broken.unwrap_or_else(|| with_wait(fault)))
}

/// Sends a request. Any status but 2xx is a fault, and so is NVIDIA's "still at work".
pub(super) async fn open(net: &Net, request: net::Request) -> Result<Response, Fault> {
    let mut response = net.send(protocol::Cause::Provider, request).await.map_err(fault_of)?;
    let status = response.status;
    if status.as_u16() == 202 {
        let words = "a promise of a later reply, which is not waited for. Turn `stream` on";
        return Err(Fault { is_final: true, ..Fault::saying(Cause::Garbled, words) });
    }
    if status.is_success() {
        return Ok(response);
    }
    if status.is_redirection() {
        let fault = Fault::saying(Cause::Rejected, "a redirect, which is not followed");
        return Err(Fault { status: Some(status.as_u16()), ..fault });
    }
    let body = timeout(ERROR_BODY_PATIENCE, response.bytes(MAX_ERROR_BYTES)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    let mut fault = Fault::of_response(status.as_u16(), &body, retry_after(&response.headers));
    if fault.cause == Cause::RateLimit && fault.message.contains("too many tokens") {
        let stated = response.headers.get("x-ratelimit-limit-tokens-minute");
        fault.allowance = fault.allowance.or_else(|| stated?.to_str().ok()?.parse().ok());
    }
    let verdict = response.headers.get("x-should-retry").map(|value| value.as_bytes());
    match (verdict, &fault.cause) {
        (Some(b"true"), Cause::Rejected) => fault.cause = Cause::Server,
        (Some(b"false"), _) => fault.is_final = true,
        _ => {}
    }
    Err(fault)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let span =
        |name, unit| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    span("retry-after-ms", 0.001).or_else(|| span("retry-after", 1.0)).or_else(|| {
        let date = httpdate::parse_http_date(text("retry-after")?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    })
}

pub(super) fn fault_of(error: NetError) -> Fault {
    match &error {
        NetError::Connect { cause, .. } => Fault::saying(Cause::NoConnection, cause),
        NetError::Cut { cause, .. } => Fault::saying(Cause::Cut, cause),
        NetError::TooLarge { .. } => Cause::TooLarge.into(),
        _ if error.is_transient() => Fault::saying(Cause::NoConnection, &error.to_string()),
        _ => Fault::saying(Cause::Forbidden, &error.to_string()),
    }
}
