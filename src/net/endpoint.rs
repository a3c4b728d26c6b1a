//! A host and port in one spelling, so that every rule judges the place that is then dialled.

use std::fmt;
use std::net::IpAddr;

use url::Url;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Host {
    /// ASCII, in lower case, without a final dot.
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Reads a host as a URL parser does, so that `0x7f.1` and `::ffff:127.0.0.1` are `127.0.0.1`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let is_label = |label: &str| {
                    (1..=63).contains(&label.len())
                        && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
                };
                (name.len() <= 253 && name.split('.').all(is_label))
                    .then(|| Self::Name(name.to_owned()))
            }
        }
    }

    /// Whether this can only be the local machine. The unspecified address counts, since
    /// connecting to it reaches loopback.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost" || self.is_below("localhost"),
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }

    pub fn is_below(&self, domain: &str) -> bool {
        matches!(self, Self::Name(name)
            if name.strip_suffix(domain).is_some_and(|front| front.ends_with('.')))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}

/// Splits `host`, `host:port`, `[v6]:port` or a bare IPv6 address. None if the port is not one.
pub(super) fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            Some((host, Some(port.parse().ok().filter(|port| *port != 0)?)))
        }
        _ => Some((text, None)),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    pub fn of(url: &Url) -> Option<Self> {
        Some(Self { host: Host::parse(url.host_str()?)?, port: url.port_or_known_default()? })
    }

    pub fn is_loopback(&self) -> bool {
        self.host.is_loopback()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

/// Whether a URL names this machine, judged without a look-up.
pub fn is_loopback(url: &Url) -> bool {
    url.host_str().and_then(Host::parse).is_some_and(|host| host.is_loopback())
}
