//! Certificates, with a private authority.

use tera_pilot::net::{HostRules, NetError, Reach};
use tera_pilot::protocol::Cause;
use tera_pilot::protocol::ConnectionOutcome::{Allowed, Failed};

use super::peers::{Authority, Listener};
use super::{Watched, hello};
use crate::harness::assert_has;

#[tokio::test]
async fn a_private_authority_is_trusted_through_either_variable() {
    let (server, authority) = (hello(), Authority::new());
    let front = authority.front("here.test", server.port);
    let folders = format!("{0}/missing:{0}", authority.folder());
    for variable in [("SSL_CERT_FILE", &*authority.file()), ("SSL_CERT_DIR", &folders)] {
        let watched = Watched::new(Reach::Any, &[variable]);
        let text = watched.text(&format!("https://here.test:{}", front.port)).await;
        assert_eq!(text.unwrap(), "hello");
        assert_eq!(watched.only_event(Allowed).host, "here.test");
    }
}

#[tokio::test]
async fn a_vetted_request_is_verified_against_the_name_and_not_the_address() {
    let (server, authority) = (hello(), Authority::new());
    let front = authority.front("here.test", server.port);
    let rules = HostRules::parse([format!("localhost:{}", front.port)]).unwrap();
    let watched = Watched::new(Reach::Any, &[("SSL_CERT_FILE", &authority.file())]);
    for (name, is_trusted) in [("here.test", true), ("other.test", false)] {
        let url = format!("https://{name}:{}", front.port).parse().unwrap();
        let vetted = watched.net.vet(Cause::Tool, &url, &rules).await.unwrap();
        assert_eq!(watched.net.get(vetted, Default::default()).await.is_ok(), is_trusted);
    }
    assert_eq!(watched.looked_up(), ["here.test", "other.test"]);
}

#[tokio::test]
async fn a_bundle_saved_with_a_bom_and_crlf_is_read() {
    let (server, authority) = (hello(), Authority::new());
    let front = authority.front("here.test", server.port);
    let pem = std::fs::read_to_string(authority.file()).unwrap();
    std::fs::write(authority.file(), format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
    let watched = Watched::new(Reach::Any, &[("SSL_CERT_FILE", &authority.file())]);
    assert_eq!(watched.text(&format!("https://here.test:{}", front.port)).await.unwrap(), "hello");
}

#[test]
fn the_variable_adds_to_the_roots_of_the_system() {
    let authority = Authority::new();
    let count = |variables| Watched::new(Reach::Any, variables).net.count_roots().unwrap();
    assert_eq!(count(&[("SSL_CERT_FILE", &authority.file())]), count(&[]) + 1);
}

#[tokio::test]
async fn each_fault_of_tls_has_its_own_advice_and_nothing_is_sent() {
    let (server, authority) = (hello(), Authority::new());
    let mut expired = rcgen::CertificateParams::new(["here.test".to_owned()]).unwrap();
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let plain = Listener::start(|mut stream| {
        std::io::Write::write_all(&mut stream, b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        std::io::copy(&mut stream, &mut std::io::sink()).map(drop)
    });
    for (front, advice) in [
        (Authority::new().front("here.test", server.port), "SSL_CERT_FILE"),
        (authority.front("other.test", server.port), "for another name"),
        (authority.front_with(expired, server.port), "expired"),
        (plain, "write http://"),
    ] {
        let watched = Watched::new(Reach::Any, &[("SSL_CERT_FILE", &authority.file())]);
        let error = watched.get(&format!("https://here.test:{}", front.port)).await.unwrap_err();
        assert!(matches!(error, NetError::Certificate { .. }) && !error.is_transient(), "{error}");
        assert_has(error.to_string(), advice);
        assert_eq!(watched.only_event(Failed).bytes_sent, 0);
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_bad_bundle_is_named_at_the_first_https_request_and_not_read_for_plain_http() {
    let (server, authority) = (hello(), Authority::new());
    let front = authority.front("here.test", server.port);
    std::fs::write(authority.file(), "not a certificate").unwrap();
    for (file, cause) in [
        (authority.file(), "no PEM certificate"),
        (authority.file() + ".missing", "No such file"),
        (authority.folder(), "directory"),
    ] {
        let watched = Watched::new(Reach::Any, &[("SSL_CERT_FILE", &file)]);
        assert_eq!(watched.text(&server.url()).await.unwrap(), "hello");
        let error = watched.get(&format!("https://here.test:{}", front.port)).await.unwrap_err();
        assert_has(error.to_string(), &format!("SSL_CERT_FILE names {file}"));
        assert_has(error.to_string(), cause);
    }
}

#[tokio::test]
async fn no_crypto_provider_is_installed_for_the_process() {
    let (server, authority) = (hello(), Authority::new());
    let front = authority.front("here.test", server.port);
    let watched = Watched::new(Reach::Any, &[("SSL_CERT_FILE", &authority.file())]);
    watched.text(&format!("https://here.test:{}", front.port)).await.unwrap();
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}
