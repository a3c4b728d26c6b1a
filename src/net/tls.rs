//! Whom we trust: the system's roots, and those that `SSL_CERT_FILE` and `SSL_CERT_DIR` add.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use rustls_native_certs::load_certs_from_paths;

use super::NetError;
use super::endpoint::Endpoint;
use super::error::root_cause;
use crate::config::Environment;
use crate::text::harmless_line;

/// How much of `SSL_CERT_FILE` is read. A bundle of every public root is a fortieth of this.
const BUNDLE_LIMIT: u64 = 8 << 20;

/// Reads files, so it is for a thread that may block. The error says which variable is wrong.
pub(super) fn roots(env: &Environment) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    if let Some(file) = env.get_os("SSL_CERT_FILE").map(Path::new) {
        add_bundle(&mut roots, file).map_err(|error| {
            let file = file.to_string_lossy();
            format!("SSL_CERT_FILE names {}: {}", harmless_line(&file), root_cause(&error))
        })?;
    }
    // As in OpenSSL, this is a search path, whose folders need not exist.
    for folder in env.get_os("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths) {
        roots.add_parsable_certificates(load_certs_from_paths(None, Some(&folder)).certs);
    }
    roots.add_parsable_certificates(system_roots());
    Ok(roots)
}

fn add_bundle(roots: &mut RootCertStore, file: &Path) -> io::Result<()> {
    let mut bytes = Vec::new();
    File::open(file)?.take(BUNDLE_LIMIT).read_to_end(&mut bytes)?;
    // Windows tools save PEM with a BOM, and some as UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let certificates = CertificateDer::pem_slice_iter(text.as_bytes()).filter_map(Result::ok);
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err(io::Error::other("it holds no PEM certificate")),
        _ => Ok(()),
    }
}

#[cfg(any(windows, target_os = "macos"))]
fn system_roots() -> Vec<CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}

/// `load_native_certs` would read the process's own `SSL_CERT_FILE`, in place of the system's roots.
#[cfg(not(any(windows, target_os = "macos")))]
fn system_roots() -> Vec<CertificateDer<'static>> {
    const BUNDLES: [&str; 5] = [
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem",
    ];
    BUNDLES
        .iter()
        .map(|bundle| load_certs_from_paths(Some(Path::new(bundle)), None).certs)
        .find(|certificates| !certificates.is_empty())
        .unwrap_or_else(|| load_certs_from_paths(None, Some(Path::new("/etc/ssl/certs"))).certs)
}

/// The provider goes into the config, as installing one for the process would affect our host.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but cross-builds simply")]
pub(super) fn config(roots: RootCertStore) -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

pub(super) fn explain(to: &Endpoint, error: &rustls::Error) -> NetError {
    use CertificateError::*;
    const NAME_THE_CA: &str =
        "If a private authority signed it, set SSL_CERT_FILE to that authority's PEM file";
    let (cause, advice) = match error {
        rustls::Error::InvalidCertificate(UnknownIssuer) => {
            ("its certificate is from an unknown authority".to_owned(), NAME_THE_CA)
        }
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            ("its certificate is for another name".to_owned(), "Use a name that it lists")
        }
        rustls::Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        ) => (
            "its certificate has expired or is not valid yet".to_owned(),
            "Check this machine's clock, or have the certificate renewed",
        ),
        rustls::Error::InvalidCertificate(_) => (root_cause(error), NAME_THE_CA),
        rustls::Error::InvalidMessage(_) => {
            ("it does not speak TLS".to_owned(), "If it serves plain HTTP, write http:// for it")
        }
        _ => (root_cause(error), "Check that the server offers TLS 1.2 or 1.3"),
    };
    NetError::Certificate { to: to.to_string(), cause, advice }
}
