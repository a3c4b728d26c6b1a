//! The HTTP/1 heads that the proxy reads and writes.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use url::Url;

use crate::net::endpoint::{Endpoint, Host, split_port};
use crate::net::{NetError, StatusCode};
use crate::text::harmless;

const HEAD_LIMIT: usize = 64 * 1024;
const HEADER_LIMIT: usize = 200;

/// Headers that speak of one hop, and so end here.
const HOP_HEADERS: [&str; 5] =
    ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade"];

/// A reply of the proxy's own.
pub(super) struct Refusal {
    status: StatusCode,
    text: String,
}

impl Refusal {
    pub fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self { status, text: text.into() }
    }

    fn malformed(text: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let body = format!("tera-pilot: {}\n", harmless(&self.text));
        let head = "content-type: text/plain; charset=utf-8\r\nconnection: close";
        format!(
            "HTTP/1.1 {}\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
            self.status,
            body.len()
        )
        .into_bytes()
    }
}

impl From<NetError> for Refusal {
    fn from(error: NetError) -> Self {
        let status = match error {
            NetError::LocalOnly { .. } => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error.to_string())
    }
}

/// What a client wants.
pub(super) struct Ask {
    pub to: Endpoint,
    pub kind: Kind,
}

pub(super) enum Kind {
    Tunnel,
    Plain(Plain),
}

pub(super) struct Plain {
    pub to: Endpoint,
    pub body: Body,
    method: String,
    /// As the client wrote it, since some URLs are signed.
    path: String,
    version: u8,
    headers: Vec<u8>,
}

/// How the end of a request is found.
#[derive(Clone, Copy)]
pub(super) enum Body {
    Length(u64),
    Chunked,
}

impl Ask {
    /// None if the client went away first.
    pub async fn read(client: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<Self>, Refusal> {
        match read_head(client).await {
            Ok(head) => Self::parse(&head).map(Some),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, error.to_string()))
            }
            Err(_) => Ok(None),
        }
    }

    fn parse(head: &[u8]) -> Result<Self, Refusal> {
        let mut headers = [httparse::EMPTY_HEADER; HEADER_LIMIT];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = request.parse(head);
        let (Ok(httparse::Status::Complete(_)), Some(method), Some(target), Some(version)) =
            (parsed, request.method, request.path, request.version)
        else {
            return Err(Refusal::malformed(&format!(
                "this proxy takes HTTP/1 requests with at most {HEADER_LIMIT} headers"
            )));
        };
        if method == "CONNECT" {
            let to = split_port(target)
                .and_then(|(host, port)| Some(Endpoint { host: Host::parse(host)?, port: port? }))
                .ok_or_else(|| Refusal::malformed("CONNECT takes HOST:PORT"))?;
            return Ok(Self { to, kind: Kind::Tunnel });
        }
        let (to, path) = split_target(target).ok_or_else(|| {
            Refusal::malformed("this is a proxy: ask for an http:// URL, or CONNECT for https")
        })?;
        let plain = Plain {
            to: to.clone(),
            body: body_of(request.headers, version)?,
            method: method.to_owned(),
            path,
            version,
            headers: passed_on(request.headers.iter().filter(|header| !is(header, "host"))),
        };
        Ok(Self { to, kind: Kind::Plain(plain) })
    }
}

impl Plain {
    /// The head for the next hop. `Host` is written anew, so that it names the host that was judged.
    /// `proxy_headers` is None when that hop is the server itself.
    pub fn head(&self, proxy_headers: Option<&str>) -> Vec<u8> {
        let Self { method, path, version, .. } = self;
        let host = self.to.to_string();
        let host = host.strip_suffix(":80").unwrap_or(&host);
        let origin = proxy_headers.map(|_| format!("http://{host}")).unwrap_or_default();
        let opening = format!(
            "{method} {origin}{path} HTTP/1.{version}\r\nHost: {host}\r\n{}",
            proxy_headers.unwrap_or_default()
        );
        [opening.as_bytes(), &self.headers].concat()
    }
}

fn split_target(target: &str) -> Option<(Endpoint, String)> {
    let (scheme, rest) = target.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#', '\\']).unwrap_or(rest.len()));
    let to = Endpoint::of(&Url::parse(&format!("http://{authority}")).ok()?)?;
    let slash = if path.starts_with('/') { "" } else { "/" };
    scheme.eq_ignore_ascii_case("http").then(|| (to, format!("{slash}{path}")))
}

/// Refuses any length that the next hop could read otherwise than we do, as it would then take
/// part of the body for a second request, which nobody has judged.
fn body_of(headers: &[httparse::Header<'_>], version: u8) -> Result<Body, Refusal> {
    let mut framing =
        headers.iter().filter(|h| is(h, "content-length") || is(h, "transfer-encoding"));
    let body = match (framing.next(), framing.next()) {
        (None, _) => Some(Body::Length(0)),
        (Some(only), None) if is(only, "content-length") => str::from_utf8(only.value)
            .ok()
            .filter(|digits| digits.bytes().all(|b| b.is_ascii_digit()))
            .and_then(|digits| digits.parse().ok())
            .map(Body::Length),
        (Some(only), None) if version > 0 && only.value.eq_ignore_ascii_case(b"chunked") => {
            Some(Body::Chunked)
        }
        _ => None,
    };
    body.ok_or_else(|| Refusal::malformed("give one Content-Length, or Transfer-Encoding: chunked"))
}

fn is(header: &httparse::Header<'_>, name: &str) -> bool {
    header.name.eq_ignore_ascii_case(name)
}

/// The rest of a head, which tells the other side that the connection ends with this exchange.
fn passed_on<'a>(headers: impl Iterator<Item = &'a httparse::Header<'a>>) -> Vec<u8> {
    let mut text = Vec::new();
    for header in headers.filter(|header| !HOP_HEADERS.iter().any(|name| is(header, name))) {
        text.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
    text.extend(b"Connection: close\r\n\r\n");
    text
}

/// The head of a reply from a server or from the user's proxy.
pub(super) struct Reply {
    pub status: u16,
    /// Its size as it arrived.
    pub size: usize,
    /// What the client gets.
    pub head: Vec<u8>,
}

impl Reply {
    pub async fn read(server: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        let head = read_head(server).await?;
        let mut headers = [httparse::EMPTY_HEADER; HEADER_LIMIT];
        let mut reply = httparse::Response::new(&mut headers);
        let parsed = reply.parse(&head);
        let (Ok(httparse::Status::Complete(size)), Some(status)) = (parsed, reply.code) else {
            return Err(io::Error::other("the reply is not HTTP"));
        };
        if status < 200 {
            return Ok(Self { status, size, head });
        }
        let opening = format!("HTTP/1.1 {status} {}\r\n", reply.reason.unwrap_or_default());
        let head = [opening.into_bytes(), passed_on(reply.headers.iter())].concat();
        Ok(Self { status, size, head })
    }
}

/// Reads up to and including an empty line, and nothing after it.
async fn read_head(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n")) {
        read_line(from, &mut head).await?;
    }
    Ok(head)
}

/// Appends one line, unless `text` would then be longer than a head may be.
pub(super) async fn read_line(
    from: &mut (impl AsyncBufRead + Unpin),
    text: &mut Vec<u8>,
) -> io::Result<()> {
    let room = HEAD_LIMIT.saturating_sub(text.len()) as u64;
    if from.take(room).read_until(b'\n', text).await? > 0 && text.ends_with(b"\n") {
        Ok(())
    } else if text.len() >= HEAD_LIMIT {
        let cause = format!("the head is over the limit of {HEAD_LIMIT} bytes");
        Err(io::Error::new(io::ErrorKind::InvalidData, cause))
    } else {
        Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection"))
    }
}
