//! Why a connection failed. Errors name a host and port, never a URL, which may hold a credential.

use std::error::Error;
use std::io;
use std::net::IpAddr;

use crate::text::{clip, harmless_line};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NetError {
    #[error(
        "refused to connect to {to}: local_only allows loopback alone. Use a server on this \
         machine, or turn off local_only (in the config file, or TERA_PILOT_LOCAL_ONLY)."
    )]
    LocalOnly { to: String },
    #[error("refused to connect to {to}: {address} is {kind}. {advice}.")]
    NotPublic { to: String, address: IpAddr, kind: &'static str, advice: String },
    /// Nothing was sent.
    #[error("cannot connect to {to}: {cause}. Check the address, and that the server is running.")]
    Connect { to: String, cause: String },
    /// The other side speaks no TLS that we accept, or its certificate is not trusted.
    #[error("no secure connection to {to}: {cause}. {advice}.")]
    Certificate { to: String, cause: String, advice: &'static str },
    #[error(
        "cannot reach {to} through the proxy in {variable}: {cause}. Correct that variable, or \
         list the host in NO_PROXY."
    )]
    Proxy { to: String, variable: &'static str, cause: String },
    /// The request may have arrived.
    #[error(
        "the connection to {to} was cut: {cause}. Try again, and see the server's log if it recurs."
    )]
    Cut { to: String, cause: String },
    #[error("the reply from {to} is over the limit of {limit} bytes. Check the address.")]
    TooLarge { to: String, limit: usize },
    #[error("cannot use this URL: {cause}. Write it as http://HOST/PATH or https://HOST/PATH.")]
    BadUrl { cause: &'static str },
}

impl NetError {
    /// Whether the same request may succeed later with no setting changed.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Connect { .. } | Self::Proxy { .. } | Self::Cut { .. })
    }
}

/// An error and all below it. `io::Error::source` skips the error that it wraps, so that step is
/// taken by hand.
pub(super) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| {
        match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as &(dyn Error + 'static)),
            None => error.source(),
        }
    })
}

/// The innermost cause, as one short line.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let text = chain(error).last().unwrap_or(error).to_string();
    let text = text.split(" (os error").next().unwrap_or_default();
    harmless_line(&clip(text, 200)).into_owned()
}
