//! Our own requests behind the user's proxy.

use tera_pilot::net::{NetError, Reach};
use tera_pilot::protocol::ConnectionOutcome::{Allowed, Failed};

use super::peers::{Authority, CompanyProxy};
use super::{ClosedPort, Watched, hello};
use crate::harness::{Server, assert_has, assert_lacks, http};

#[tokio::test]
async fn https_goes_through_a_tunnel_with_the_password_and_without_a_look_up() {
    let (server, authority) = (hello(), Authority::new());
    let front = authority.front("model.test", server.port);
    let proxy = CompanyProxy::leading_to(front.port);
    let value = format!("http://me:p%40ss@{}", proxy.address());
    let watched =
        Watched::new(Reach::Any, &[("HTTPS_PROXY", &value), ("SSL_CERT_FILE", &authority.file())]);
    assert_eq!(watched.text("https://model.test/v1").await.unwrap(), "hello");
    assert_has(&proxy.heads()[0], "CONNECT model.test:443 ");
    assert_has(&proxy.heads()[0], "Basic bWU6cEBzcw==");
    assert_eq!(server.requests()[0].header("proxy-authorization"), None);
    assert!(watched.looked_up().is_empty());
    let event = watched.only_event(Allowed);
    assert_eq!((event.host.as_str(), event.port), ("model.test", 443));
}

#[tokio::test]
async fn plain_http_goes_to_a_proxy_with_or_without_tls() {
    let (server, authority) = (hello(), Authority::new());
    let front = authority.front("here.test", server.port);
    for value in [
        format!("me:p%40ss@127.0.0.1:{}", server.port),
        format!("https://me:p%40ss@here.test:{}", front.port),
    ] {
        let variables = [("http_proxy", &*value), ("SSL_CERT_FILE", &authority.file())];
        Watched::new(Reach::Any, &variables).text("http://model.test/v1").await.unwrap();
        let request = server.requests().pop().unwrap();
        assert_eq!(request.path, "http://model.test/v1");
        assert_eq!(request.header("proxy-authorization"), Some("Basic bWU6cEBzcw=="));
    }
}

#[tokio::test]
async fn loopback_and_exempt_hosts_go_direct() {
    let server = hello();
    let proxy = CompanyProxy::leading_to(server.port);
    let variables = [("ALL_PROXY", &*proxy.address()), ("NO_PROXY", "here.test")];
    let watched = Watched::new(Reach::Any, &variables);
    for (host, proxied) in [("127.0.0.1", 0), ("localhost", 0), ("here.test", 0), ("other.test", 1)]
    {
        assert_eq!(watched.text(&format!("http://{host}:{}", server.port)).await.unwrap(), "hello");
        assert_eq!(proxy.heads().len(), proxied, "{host}");
    }
}

#[tokio::test]
async fn a_proxy_on_loopback_is_no_way_round_local_only() {
    let server = hello();
    let watched = Watched::new(Reach::LoopbackOnly, &[("ALL_PROXY", &server.url())]);
    assert!(matches!(watched.get("http://model.test").await, Err(NetError::LocalOnly { .. })));
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_proxy_that_fails_is_named_without_its_password_and_is_not_bypassed() {
    let (server, closed) = (hello(), ClosedPort::new());
    let strict = Server::start(|_| http(407, "text/plain", ""));
    for (value, cause) in [
        (format!("http://me:hunter2@127.0.0.1:{}", closed.port), "refused"),
        (format!("http://me:hunter2@127.0.0.1:{}", strict.port), "authorization required"),
        (format!("socks5://me:hunter2@127.0.0.1:{}", closed.port), "only http://"),
        ("http://me:hunter2@[".to_owned(), "no URL"),
    ] {
        for scheme in ["http", "https"] {
            let watched = Watched::new(Reach::Any, &[("ALL_PROXY", &value)]);
            let url = format!("{scheme}://here.test:{}", server.port);
            let error = watched.get(&url).await.unwrap_err();
            assert!(matches!(error, NetError::Proxy { variable: "ALL_PROXY", .. }), "{error}");
            assert_has(error.to_string(), cause);
            assert_lacks(format!("{error} {error:?}"), "hunter2");
            watched.only_event(Failed);
        }
    }
    assert!(server.requests().is_empty());
}

#[test]
fn no_proxy_takes_domains_ports_addresses_and_blocks() {
    for (list, exempt, proxied) in [
        ("*", "a.test", None),
        ("Corp.Test", "corp.test", Some("notcorp.test")),
        ("x.test, .corp.test", "a.b.corp.test", Some("corp.test.evil.test")),
        ("*.corp.test", "a.corp.test", Some("test")),
        ("a.test:8443", "a.test:8443", Some("a.test")),
        ("192.0.2.1", "192.0.2.1", Some("192.0.2.11")),
        ("192.0.2.0/25", "192.0.2.127", Some("192.0.2.128")),
        ("2001:db8::/48", "[2001:db8::5]", Some("[2001:db8:1::5]")),
        (",,junk/x,[2001:db8::1]", "[2001:db8::1]", Some("a.test")),
    ] {
        let watched = Watched::new(Reach::Any, &[("HTTPS_PROXY", "p.test:1"), ("no_proxy", list)]);
        let via = |host| watched.net.proxy_for(&format!("https://{host}/").parse().unwrap());
        assert_eq!(via(exempt), Ok(None), "{list}");
        assert!(proxied.is_none_or(|host| via(host) == Ok(Some("HTTPS_PROXY"))), "{list}");
    }
}

#[test]
fn each_scheme_has_its_variable_and_lower_case_comes_first() {
    let set = ["https_proxy", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, "p.test:1"));
    let via = |url: &str| Watched::new(Reach::Any, &set).net.proxy_for(&url.parse().unwrap());
    assert_eq!(via("https://a.test"), Ok(Some("https_proxy")));
    assert_eq!(via("http://a.test"), Ok(Some("ALL_PROXY")));
}
