//! The listening socket, and the limits on what a client can hold through it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::serve::Listener;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, Sleep};

use crate::server::StartError;

/// Leaves the sessions half of the usual 1,024 file descriptors. Further clients wait.
const MAX_CONNECTIONS: usize = 512;
/// Streams last, so they must leave room for the request that answers or cancels what they wait for.
pub const MAX_STREAMS: usize = MAX_CONNECTIONS - 64;
/// Longer than any route takes to answer, and than the pause between a stream's keepalives.
const PATIENCE: Duration = Duration::from_secs(120);
const PORTS_TRIED: u16 = 50;

#[derive(Clone, Debug)]
pub struct Address {
    pub host: String,
    pub port: u16,
    /// Further names under which clients reach the server.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ports {
    Exact,
    /// The next free one, if it is taken.
    Upwards,
}

pub struct Socket {
    listener: TcpListener,
    address: SocketAddr,
    places: Arc<Semaphore>,
    pub(super) names: Vec<String>,
}

impl Socket {
    pub async fn bind(address: Address, ports: Ports) -> Result<Self, StartError> {
        let Address { host, port: first, mut names } = address;
        let host = host.trim_matches(['[', ']']).to_owned();
        let last = if ports == Ports::Exact { first } else { first.saturating_add(PORTS_TRIED) };
        let failed = |cause: io::Error| {
            StartError(format!(
                "cannot listen on {host}, port {first}: {cause}. Choose another --host or --port."
            ))
        };
        let mut port = first;
        let listener = loop {
            match TcpListener::bind((host.as_str(), port)).await {
                Err(error) if error.kind() == ErrorKind::AddrInUse && port < last => port += 1,
                outcome => break outcome.map_err(failed)?,
            }
        };
        let address = listener.local_addr().map_err(failed)?;
        names.push(host);
        Ok(Self { listener, address, names, places: Arc::new(Semaphore::new(MAX_CONNECTIONS)) })
    }

    /// Where a client on this machine finds the server.
    pub fn origin(&self) -> String {
        let mut address = self.address;
        match address.ip() {
            IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        format!("http://{address}")
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn is_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }
}

impl Listener for Socket {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let place = self.places.clone().acquire_owned().await.ok();
        let (stream, from) = Listener::accept(&mut self.listener).await;
        let _ = stream.set_nodelay(true);
        let deadline = Box::pin(tokio::time::sleep(PATIENCE));
        (Connection { stream, deadline, is_asking: false, _place: place }, from)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

/// Fails once nothing has been written for `PATIENCE`. Of what is read, only the start of a request
/// gains time, so this one rule ends the idle client, the one that trickles and the one that does
/// not read.
pub struct Connection {
    stream: TcpStream,
    deadline: Pin<Box<Sleep>>,
    is_asking: bool,
    _place: Option<OwnedSemaphorePermit>,
}

impl Connection {
    fn extend(&mut self) {
        self.deadline.as_mut().reset(Instant::now() + PATIENCE);
    }

    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        self.deadline.as_mut().poll(context).map(|()| Err(ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Poll::Ready(read) = Pin::new(&mut self.stream).poll_read(context, buffer) else {
            return self.wait(context);
        };
        if !std::mem::replace(&mut self.is_asking, true) {
            self.extend();
        }
        Poll::Ready(read)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write(context, bytes) else {
            return self.wait(context);
        };
        self.is_asking = false;
        self.extend();
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
