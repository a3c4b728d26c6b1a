//! Names to addresses.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use async_trait::async_trait;

use super::endpoint::Host;

#[async_trait]
pub trait Resolver: Send + Sync {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

pub(super) struct System;

#[async_trait]
impl Resolver for System {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok(tokio::net::lookup_host((name, 0)).await?.map(|address| address.ip()).collect())
    }
}

/// The addresses of a host that needs no look-up. `localhost` is one: `local_only` trusts that
/// name, so no name server may define it.
pub(super) fn known(host: &Host) -> Option<Vec<IpAddr>> {
    match host {
        Host::Address(address) => Some(vec![*address]),
        Host::Name(_) => {
            host.is_loopback().then(|| vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
        }
    }
}

pub(super) async fn addresses(resolver: &dyn Resolver, host: &Host) -> io::Result<Vec<IpAddr>> {
    match known(host) {
        Some(addresses) => Ok(addresses),
        None => resolver.resolve(&host.to_string()).await,
    }
}

/// Lends a resolver to the HTTP client.
pub(super) struct ForClient(pub Arc<dyn Resolver>);

impl reqwest::dns::Resolve for ForClient {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let resolver = self.0.clone();
        Box::pin(async move {
            let host = Host::parse(name.as_str()).ok_or("not a host name")?;
            let found = addresses(&*resolver, &host).await?;
            Ok(Box::new(found.into_iter().map(|ip| SocketAddr::new(ip, 0))) as reqwest::dns::Addrs)
        })
    }
}
