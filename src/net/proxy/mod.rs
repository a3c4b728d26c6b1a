//! The only way out of the sandbox: an HTTP proxy for confined commands, and forwarded ports.
//!
//! The client is not trusted. A connection reaches one host, the one that was judged; no name is
//! looked up before it is allowed, as the look-up itself could carry data out; and the addresses
//! that were judged are the ones dialled.

mod dial;
mod relay;
mod wire;

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use self::wire::{Ask, Kind, Refusal};
use super::endpoint::{Endpoint, Host};
use super::meter::Meter;
use super::{Net, StatusCode};
use crate::protocol::{Cause, ConnectionOutcome};

/// How long a client may take over the head of its request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a client that is still sending gets to notice our last words.
const LINGER: Duration = Duration::from_secs(2);

/// Decides where commands may connect.
#[async_trait]
pub trait Gatekeeper: Send + Sync {
    /// `host` is a name in lower-case ASCII or an address without brackets. This may wait for a
    /// person. The error's text is the body of the 403 that the command gets.
    ///
    /// When an allowed name leads to this machine or a link-local address, a second call asks
    /// about that address.
    async fn may_connect(&self, host: &str, port: u16) -> Result<(), String>;
}

/// Serves one client: a `CONNECT` tunnel, or one plain HTTP request.
pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    net: &Net,
    gatekeeper: &dyn Gatekeeper,
) {
    let mut client = BufReader::new(stream);
    let served = match timeout(HEAD_TIMEOUT, Ask::read(&mut client)).await {
        Ok(Ok(Some(ask))) => carry(&mut client, ask, net, gatekeeper).await,
        Ok(Ok(None)) => return,
        Ok(Err(refusal)) => Err(refusal),
        Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "no request arrived in time")),
    };
    // Closing a socket with unread input resets it, and the client could lose our reply.
    let farewell = async {
        if let Err(refusal) = served {
            client.write_all(&refusal.to_bytes()).await?;
        }
        client.shutdown().await?;
        tokio::io::copy(&mut client, &mut tokio::io::sink()).await
    };
    let _: Result<io::Result<u64>, _> = timeout(LINGER, farewell).await;
}

/// An error means that the client has been sent nothing yet.
async fn carry(
    client: &mut BufReader<impl AsyncRead + AsyncWrite + Unpin>,
    ask: Ask,
    net: &Net,
    gatekeeper: &dyn Gatekeeper,
) -> Result<(), Refusal> {
    let meter = Meter::start(&net.0.observer, Cause::Command, &ask.to);
    let route = dial::open(net, gatekeeper, &ask, meter.tally()).await?;
    match &ask.kind {
        Kind::Tunnel => {
            if client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await.is_ok() {
                relay::tunnel(client, route.stream, meter.tally()).await;
            }
            Ok(())
        }
        Kind::Plain(request) => relay::exchange(client, request, route, meter.tally()).await,
    }
}

/// Joins one client to a port of this machine's loopback, which the caller has allowed.
pub async fn forward(mut stream: impl AsyncRead + AsyncWrite + Unpin, net: &Net, port: u16) {
    let to = Endpoint { host: Host::Name("localhost".to_owned()), port };
    let meter = Meter::start(&net.0.observer, Cause::Command, &to);
    meter.tally().set(ConnectionOutcome::Failed);
    if let Ok(server) = dial::connect(net, &to).await {
        meter.tally().set(ConnectionOutcome::Allowed);
        relay::tunnel(&mut stream, BufReader::new(server), meter.tally()).await;
    }
}
