//! Outgoing connections. Names end in `.test` and are answered by a table, so no packet leaves.

mod breaker;
mod hosts;
mod peers;
mod proxy;
mod requests;
mod sessions;
mod tls;
mod upstream;

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tera_pilot::config::Environment;
use tera_pilot::net::{Net, NetError, Reach, Request, Resolver, Response};
use tera_pilot::protocol::{Cause, Connection, ConnectionOutcome};

use crate::harness::{Server, http};

fn hello() -> Server {
    Server::start(|_| http(200, "text/plain", "hello"))
}

/// A `Net`, with what it has reported and looked up.
struct Watched {
    net: Net,
    events: Arc<Mutex<Vec<Connection>>>,
    names: Arc<Names>,
}

#[derive(Default)]
struct Names(Mutex<Vec<String>>);

#[async_trait]
impl Resolver for Names {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        self.0.lock().unwrap().push(name.to_owned());
        let addresses = match name {
            "here.test" | "other.test" => "127.0.0.1",
            "mapped.test" => "::ffff:127.0.0.1",
            "two.test" => "::1 127.0.0.1",
            "six.test" => "::1",
            "zero.test" => "0.0.0.0",
            "link.test" => "169.254.7.7",
            "link6.test" => "fe80::7",
            _ => return Err(io::Error::other("no such name")),
        };
        Ok(addresses.split(' ').map(|address| address.parse().unwrap()).collect())
    }
}

impl Watched {
    fn new(reach: Reach, variables: &[(&str, &str)]) -> Self {
        let env: Environment = variables.iter().copied().collect();
        let (events, names) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<Names>::default());
        let log = events.clone();
        let observer = Arc::new(move |event| log.lock().unwrap().push(event));
        Self { net: Net::with_resolver(&env, reach, observer, names.clone()), events, names }
    }

    fn open() -> Self {
        Self::new(Reach::Any, &[])
    }

    async fn get(&self, url: &str) -> Result<Response, NetError> {
        self.net.send(Cause::Provider, Request::get(url.parse().unwrap())).await
    }

    async fn text(&self, url: &str) -> Result<String, NetError> {
        Ok(String::from_utf8(self.get(url).await?.bytes(1 << 20).await?).unwrap())
    }

    fn events(&self) -> Vec<Connection> {
        self.events.lock().unwrap().clone()
    }

    #[track_caller]
    fn only_event(&self, outcome: ConnectionOutcome) -> Connection {
        let [event] = self.events().try_into().expect("exactly one event");
        assert_eq!(event.outcome, outcome, "{event:?}");
        event
    }

    fn looked_up(&self) -> Vec<String> {
        self.names.0.lock().unwrap().clone()
    }
}

/// A port that is ours for as long as this lives, and that refuses connections.
pub struct ClosedPort {
    pub port: u16,
    _socket: tokio::net::TcpSocket,
}

impl ClosedPort {
    pub fn new() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { port: socket.local_addr().unwrap().port(), _socket: socket }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}
