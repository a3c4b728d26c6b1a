//! What every request passes before it is routed: Host, Origin and the token.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{Failure, Rules};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; font-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'";

const ON_EVERY_REPLY: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    pub rules: Rules,
    /// Host names that mean this server, besides `localhost`.
    pub names: Vec<String>,
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.refusal(&request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    for (name, value) in ON_EVERY_REPLY {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    fn refusal(&self, request: &Request) -> Option<Response> {
        let text = |name: header::HeaderName| {
            request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
        };
        let forbidden = |why: &str| Some(Failure::new(StatusCode::FORBIDDEN, why).into_response());
        let host = text(header::HOST).unwrap_or_default();
        if !self.is_ours(host) {
            return forbidden(
                "the Host header does not name this server. Use its address, or start it with --server-name.",
            );
        }
        let is_same = |origin: &str| {
            origin.split_once("://").is_some_and(|(_, from)| from.eq_ignore_ascii_case(host))
        };
        if !text(header::ORIGIN).is_none_or(is_same) {
            return forbidden("requests from pages of another origin are refused.");
        }
        // Whatever is not a known file needs the token, so a new route cannot be left open.
        let is_file = self.rules.files.iter().any(|(path, ..)| *path == request.uri().path());
        let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let is_known = bearer.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && self.rules.token.matches(token.trim())
        });
        (!is_file && !is_known).then(|| {
            let body = Json(serde_json::json!({ "error": self.rules.refusal }));
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], body).into_response()
        })
    }

    /// A foreign page can point a name of its own at this server, but never an address. The port is
    /// left open, as a tunnel changes it.
    fn is_ours(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let is_named = |known: &str| known.eq_ignore_ascii_case(name);
        !host.contains('@')
            && (name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || is_named("localhost")
                || self.names.iter().any(|known| is_named(known)))
    }
}
