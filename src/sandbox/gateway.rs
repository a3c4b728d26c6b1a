//! Takes the connections that commands make to their proxy and to forwarded ports.

use std::ffi::OsString;
use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};

use crate::cancel::CancelToken;
use crate::net::proxy::Gatekeeper;
use crate::net::{self, Net};

const USER: &str = "sandbox";
const HEAD_LIMIT: u64 = 64 << 10;
const HEAD_PATIENCE: Duration = Duration::from_secs(30);
/// For each listener, so that a command cannot use up our file descriptors. More wait their turn.
const CONNECTION_LIMIT: usize = 128;
const CHALLENGE: &[u8] = b"HTTP/1.1 407 Proxy Authentication Required\r\n\
    Proxy-Authenticate: Basic realm=\"sandbox\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// Commands share a loopback, so each one's proxy takes a password that the others cannot see.
pub fn password() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

pub fn variables(port: u16, password: &str) -> Vec<(OsString, OsString)> {
    let url = format!("http://{USER}:{password}@127.0.0.1:{port}");
    let direct = "localhost,127.0.0.1,::1";
    let both_cases = ["http_proxy", "https_proxy", "all_proxy"].map(|name| (name, url.as_str()));
    let both_cases = both_cases.into_iter().chain([("no_proxy", direct)]);
    let mut variables: Vec<(OsString, OsString)> = both_cases
        .flat_map(|(name, value)| {
            [name.into(), name.to_uppercase()].map(|it| (it.into(), value.into()))
        })
        .collect();
    // These outrank the user's own proxy in a config file, which commands cannot reach.
    let own = ["npm_config_proxy", "npm_config_https_proxy", "CARGO_HTTP_PROXY"];
    variables.extend(own.map(|name| (name.into(), url.clone().into())));
    variables.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
    variables
}

/// The listeners of one helper.
pub struct Gateway {
    net: Net,
    closing: CancelToken,
    /// Each connection holds a receiver.
    connections: watch::Sender<()>,
}

impl Gateway {
    pub fn new(net: Net) -> Self {
        Self { net, closing: CancelToken::new(), connections: watch::Sender::new(()) }
    }

    /// Serves one command until the returned token is cancelled.
    pub fn proxy(
        &self,
        listener: std::net::TcpListener,
        password: &str,
        gatekeeper: Arc<dyn Gatekeeper>,
    ) -> io::Result<CancelToken> {
        let token = base64::engine::general_purpose::STANDARD.encode(format!("{USER}:{password}"));
        self.accept(listener, move |mut stream, net| {
            let (token, gatekeeper) = (token.clone(), gatekeeper.clone());
            async move {
                let read = tokio::time::timeout(HEAD_PATIENCE, read_head(&mut stream)).await;
                let Ok(Ok(head)) = read else { return };
                if memchr::memmem::find(&head, token.as_bytes()).is_none() {
                    let _ = stream.write_all(CHALLENGE).await;
                    return;
                }
                let (from, to) = stream.into_split();
                let stream = tokio::io::join(Cursor::new(head).chain(from), to);
                net::proxy::serve(stream, &net, &*gatekeeper).await;
            }
        })
    }

    pub fn forward(&self, listener: std::net::TcpListener) -> io::Result<()> {
        let port = listener.local_addr()?.port();
        let serve = move |stream, net| async move { net::proxy::forward(stream, &net, port).await };
        self.accept(listener, serve).map(drop)
    }

    /// Returns once every connection has ended, and so has been reported.
    pub async fn close(&self) {
        self.closing.cancel("the sandbox has ended");
        self.connections.closed().await;
    }

    fn accept<F: Future<Output = ()> + Send + 'static>(
        &self,
        listener: std::net::TcpListener,
        serve: impl Fn(TcpStream, Net) -> F + Send + 'static,
    ) -> io::Result<CancelToken> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let (net, alive, closer) =
            (self.net.clone(), self.connections.subscribe(), self.closing.child());
        let (until, places) = (closer.clone(), Arc::new(Semaphore::new(CONNECTION_LIMIT)));
        tokio::spawn(async move {
            while let Some(Ok(place)) = until.guard(places.clone().acquire_owned()).await {
                match until.guard(listener.accept()).await {
                    Some(Ok((stream, _))) => {
                        let _ = stream.set_nodelay(true);
                        let (until, alive) = (until.clone(), alive.clone());
                        let served = Box::pin(serve(stream, net.clone()));
                        tokio::spawn(async move {
                            until.guard(served).await;
                            drop((place, alive));
                        });
                    }
                    Some(Err(_)) => tokio::time::sleep(Duration::from_millis(50)).await,
                    None => break,
                }
            }
        });
        Ok(closer)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.closing.cancel("the sandbox has ended");
    }
}

/// The request's head, and whatever arrived with it.
async fn read_head(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let (mut head, mut limited) = (Vec::with_capacity(1024), stream.take(HEAD_LIMIT));
    while memchr::memmem::find(&head, b"\r\n\r\n").is_none() {
        if limited.read_buf(&mut head).await? == 0 {
            break;
        }
    }
    Ok(head)
}
