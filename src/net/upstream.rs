//! The user's own proxy: `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, in either case.

use std::net::IpAddr;

use url::Url;

use super::NetError;
use super::endpoint::{Endpoint, Host, split_port};
use crate::config::Environment;

/// What a connection carries, which decides the variable that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub fn of(url: &Url) -> Option<Self> {
        match url.scheme() {
            "http" => Some(Self::Http),
            "https" => Some(Self::Https),
            _ => None,
        }
    }
}

/// Not `Debug`: the URL may hold a password.
pub(super) struct Upstream {
    pub variable: &'static str,
    pub url: Url,
}

impl Upstream {
    /// The proxy that leads to `to`, if any. A variable that cannot be used is an error, because
    /// going direct would send traffic where the user did not mean it to go.
    pub fn choose(
        env: &Environment,
        scheme: Scheme,
        to: &Endpoint,
    ) -> Result<Option<Self>, NetError> {
        let variables = match scheme {
            Scheme::Http => ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"],
            Scheme::Https => ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        };
        let Some((variable, value)) =
            variables.into_iter().find_map(|name| Some((name, env.get(name)?)))
        else {
            return Ok(None);
        };
        let exceptions = ["no_proxy", "NO_PROXY"].into_iter().filter_map(|name| env.get(name));
        let mut exceptions = exceptions.flat_map(|list| list.split([',', ' ', ';']));
        if to.is_loopback() || exceptions.any(|entry| exempts(entry, to)) {
            return Ok(None);
        }
        let unusable =
            |cause: &str| NetError::Proxy { to: to.to_string(), variable, cause: cause.to_owned() };
        let prefix = if value.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{prefix}{value}")).map_err(|_| unusable("it is no URL"))?;
        Scheme::of(&url).ok_or_else(|| unusable("only http:// and https:// proxies work"))?;
        Endpoint::of(&url).ok_or_else(|| unusable("it names no host"))?;
        Ok(Some(Self { variable, url }))
    }

    pub fn error(&self, to: &Endpoint, cause: String) -> NetError {
        NetError::Proxy { to: to.to_string(), variable: self.variable, cause }
    }
}

/// One entry of `NO_PROXY`: `*`, a domain with all below it, an address or a CIDR block.
fn exempts(entry: &str, to: &Endpoint) -> bool {
    if let Some((network, bits)) = entry.split_once('/') {
        return match (&to.host, network.parse(), bits.parse()) {
            (Host::Address(address), Ok(network), Ok(bits)) => in_block(*address, network, bits),
            _ => false,
        };
    }
    let Some((host, port)) = split_port(entry) else { return false };
    let covers = |listed: Host| listed == to.host || to.host.is_below(&listed.to_string());
    port.is_none_or(|port| port == to.port)
        && (host == "*" || Host::parse(host.trim_start_matches(['*', '.'])).is_some_and(covers))
}

pub(super) fn in_block(address: IpAddr, network: IpAddr, bits: u8) -> bool {
    let shared = match (address, network) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    shared >= bits.into()
}
