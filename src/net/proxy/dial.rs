//! Judges where a command wants to go, and connects there, directly or through the user's proxy.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Gatekeeper;
use super::wire::{Ask, Kind, Refusal, Reply};
use crate::net::endpoint::{Endpoint, Host};
use crate::net::error::root_cause;
use crate::net::meter::Tally;
use crate::net::public::Zone;
use crate::net::upstream::{Scheme, Upstream};
use crate::net::{
    CONNECT_TIMEOUT, LOOK_UP_BEHIND_PROXY, Net, NetError, StatusCode, resolve, within,
};
use crate::protocol::ConnectionOutcome;

/// The head start of each address over the next, so that a dead IPv6 route costs little.
const STAGGER: Duration = Duration::from_millis(250);

pub(super) struct Route {
    pub stream: BufReader<TcpStream>,
    /// The headers for the user's proxy, if that is what the stream leads to.
    pub proxy_headers: Option<String>,
}

/// Leaves `tally` with the outcome, also when it is dropped part way.
pub(super) async fn open(
    net: &Net,
    gatekeeper: &dyn Gatekeeper,
    ask: &Ask,
    tally: &Tally,
) -> Result<Route, Refusal> {
    let to = &ask.to;
    net.check_reach(to)?;
    let verdict = gatekeeper.may_connect(&to.host.to_string(), to.port).await;
    verdict.map_err(|reason| Refusal::new(StatusCode::FORBIDDEN, reason))?;
    tally.set(ConnectionOutcome::Failed);

    let scheme = if matches!(ask.kind, Kind::Tunnel) { Scheme::Https } else { Scheme::Http };
    let upstream = Upstream::choose(&net.0.env, scheme, to)?;
    let unreachable = |error| NetError::Connect { to: to.to_string(), cause: root_cause(&error) };
    let look_up = resolve::addresses(&*net.0.resolver, &to.host);
    let addresses = match upstream {
        None => within(CONNECT_TIMEOUT, look_up).await.map_err(unreachable)?,
        Some(_) => within(LOOK_UP_BEHIND_PROXY, look_up).await.unwrap_or_default(),
    };
    tally.set(ConnectionOutcome::Refused);
    vet(gatekeeper, to, &addresses).await?;
    tally.set(ConnectionOutcome::Failed);

    let route = match upstream {
        None => {
            let stream = first_to_answer(&addresses, to.port).await.map_err(unreachable)?;
            Route { stream: BufReader::new(stream), proxy_headers: None }
        }
        Some(proxy) => within(CONNECT_TIMEOUT, through(net, &proxy, ask))
            .await
            .map_err(|error| proxy.error(to, root_cause(&error)))?,
    };
    tally.set(ConnectionOutcome::Allowed);
    Ok(route)
}

/// Whoever runs a domain can point it anywhere, so allowing a name does not allow the services of
/// this machine or of its cloud.
async fn vet(
    gatekeeper: &dyn Gatekeeper,
    to: &Endpoint,
    addresses: &[IpAddr],
) -> Result<(), Refusal> {
    if to.is_loopback() || matches!(to.host, Host::Address(_)) {
        return Ok(());
    }
    for address in addresses.iter().map(IpAddr::to_canonical).filter(is_guarded) {
        gatekeeper.may_connect(&address.to_string(), to.port).await.map_err(|reason| {
            let text = format!("{} leads to the local address {address}. {reason}", to.host);
            Refusal::new(StatusCode::FORBIDDEN, text)
        })?;
    }
    Ok(())
}

fn is_guarded(address: &IpAddr) -> bool {
    matches!(Zone::of(*address), Zone::Loopback | Zone::LinkLocal)
}

async fn through(net: &Net, proxy: &Upstream, ask: &Ask) -> io::Result<Route> {
    let at = Endpoint::of(&proxy.url).filter(|_| Scheme::of(&proxy.url) == Some(Scheme::Http));
    let at = at.ok_or_else(|| io::Error::other("commands can use only an http:// proxy"))?;
    let mut stream = BufReader::new(connect(net, &at).await?);
    let headers = authorization(proxy);
    if let Kind::Plain(_) = ask.kind {
        return Ok(Route { stream, proxy_headers: Some(headers) });
    }
    let to = &ask.to;
    let head = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{headers}\r\n");
    stream.write_all(head.as_bytes()).await?;
    match Reply::read(&mut stream).await?.status {
        200..300 => Ok(Route { stream, proxy_headers: None }),
        status => Err(io::Error::other(format!("it answered with status {status}"))),
    }
}

fn authorization(proxy: &Upstream) -> String {
    let (user, password) = (proxy.url.username(), proxy.url.password());
    if user.is_empty() && password.is_none() {
        return String::new();
    }
    let written = format!("{user}:{}", password.unwrap_or_default());
    // The form decoder undoes percent escapes, once its own three signs are out of its way.
    let written = written.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    let credentials: String =
        url::form_urlencoded::parse(written.as_bytes()).map(|(text, _)| text).collect();
    format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials))
}

/// Connects to a place that needs no judging.
pub(super) async fn connect(net: &Net, to: &Endpoint) -> io::Result<TcpStream> {
    first_to_answer(&resolve::addresses(&*net.0.resolver, &to.host).await?, to.port).await
}

/// Starts on the next address as soon as one has failed or has had its head start.
async fn first_to_answer(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let race = async {
        let (mut waiting, mut attempts) = (addresses.iter(), FuturesUnordered::new());
        let mut first_error = None;
        loop {
            attempts.extend(waiting.next().map(|address| TcpStream::connect((*address, port))));
            match timeout(STAGGER, attempts.next()).await {
                Ok(Some(Ok(stream))) => return stream.set_nodelay(true).map(|()| stream),
                Ok(Some(Err(error))) => first_error = first_error.or(Some(error)),
                Ok(None) => {
                    return Err(first_error.unwrap_or(io::Error::other("it has no address")));
                }
                Err(_) => {}
            }
        }
    };
    within(CONNECT_TIMEOUT, race).await
}
