//! Our own requests: what is reported, what is refused, and how failures are told apart.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use tera_pilot::net::{NetError, Reach, Request, is_loopback};
use tera_pilot::protocol::Cause;
use tera_pilot::protocol::ConnectionOutcome::{Allowed, Failed, Refused};

use super::{ClosedPort, Watched, hello};
use crate::harness::{Reply, Server, assert_has, assert_lacks, http};

#[tokio::test]
async fn byte_counts_are_those_that_the_server_saw_and_one_connection_serves_both_requests() {
    const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url: url::Url = format!("http://{}/a?b=c", listener.local_addr().unwrap()).parse().unwrap();
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        [&b"END"[..], b"\r\n\r\n"].map(|end| {
            let (mut seen, mut buffer) = (Vec::new(), [0; 8192]);
            while !seen.ends_with(end) {
                let length = stream.read(&mut buffer).unwrap();
                assert_ne!(length, 0, "the connection was not kept");
                seen.extend(&buffer[..length]);
            }
            stream.write_all(REPLY).unwrap();
            (seen.len() as u64, REPLY.len() as u64)
        })
    });
    let watched = Watched::open();
    let post = Request::post_json(url.clone(), "x".repeat(300_000) + "END");
    for request in [post, Request::get(url)] {
        let mut response = watched.net.send(Cause::Tool, request).await.unwrap();
        assert_eq!(response.bytes(2).await.unwrap(), b"ok");
    }
    let events = watched.events();
    let counted: Vec<_> = events.iter().map(|e| (e.bytes_sent, e.bytes_received)).collect();
    assert_eq!(counted, server.join().unwrap());
    assert!(events.iter().all(|e| e.cause == Cause::Tool && e.outcome == Allowed));
}

#[tokio::test]
async fn a_reply_dropped_half_way_is_reported_once() {
    let server = Server::start(|_| http(200, "text/plain", vec![b'x'; 4 << 20]));
    let watched = Watched::open();
    let mut response = watched.get(&server.url()).await.unwrap();
    let first = response.chunk().await.unwrap().unwrap().len() as u64;
    assert_eq!(watched.events(), []);
    drop(response);
    let event = watched.only_event(Allowed);
    assert_eq!((event.host.as_str(), event.port), ("127.0.0.1", server.port));
    assert!((first..first + 200).contains(&event.bytes_received), "{event:?}");
}

#[tokio::test]
async fn a_request_cancelled_while_it_waits_is_reported_with_what_it_sent() {
    let server = Server::start(|_| Reply::Hang);
    let watched = Watched::open();
    let request = Request::post_json(server.url().parse().unwrap(), "x".repeat(5000));
    let arrived = async {
        while server.requests().is_empty() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::select! {
        ended = watched.net.send(Cause::Provider, request) => panic!("{ended:?}"),
        () = arrived => {}
    }
    let event = watched.only_event(Allowed);
    assert!(event.bytes_sent > 5000 && event.bytes_received == 0, "{event:?}");
}

#[tokio::test]
async fn a_redirect_is_returned_and_not_followed() {
    let elsewhere = hello();
    let headers = vec![("Location".to_owned(), elsewhere.url())];
    let server =
        Server::start(move |_| Reply::Http { status: 307, headers: headers.clone(), body: vec![] });
    let response = Watched::open().get(&server.url()).await.unwrap();
    assert_eq!(response.status, 307);
    assert_eq!(response.headers["location"], elsewhere.url());
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn local_only_refuses_a_name_before_looking_it_up_and_lets_loopback_through() {
    let server = hello();
    let named = format!("http://here.test:{}", server.port);
    let watched = Watched::new(Reach::LoopbackOnly, &[]);
    let error = watched.text(&named).await.unwrap_err();
    assert!(matches!(error, NetError::LocalOnly { .. }) && !error.is_transient(), "{error}");
    assert_eq!(watched.only_event(Refused).bytes_sent, 0);
    for host in ["127.0.0.1", "LOCALHOST", "app.localhost"] {
        assert_eq!(watched.text(&format!("http://{host}:{}", server.port)).await.unwrap(), "hello");
    }
    assert!(watched.looked_up().is_empty());
    assert_eq!(Watched::open().text(&named).await.unwrap(), "hello");
}

#[tokio::test]
async fn a_failure_to_connect_names_the_cause_and_no_credential() {
    let closed = ClosedPort::new();
    for (host, cause) in [("127.0.0.1", "refused"), ("missing.test", "no such name")] {
        let watched = Watched::open();
        let url = format!("http://me:hunter2@{host}:{}/v1?key=hunter2", closed.port);
        let error = watched.get(&url).await.unwrap_err();
        assert!(matches!(error, NetError::Connect { .. }), "{error}");
        assert_has(error.to_string(), &format!("{host}:{}", closed.port));
        assert_has(error.to_string(), cause);
        assert_lacks(format!("{error} {error:?}"), "hunter2");
        assert_eq!(watched.only_event(Failed).bytes_sent, 0);
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_is_a_cut() {
    for reply in [
        "",
        "HTTP/1.1 200 OK\r\nContent-Le",
        "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
    ] {
        let server = Server::start(move |_| Reply::Raw(reply.into()));
        let watched = Watched::open();
        let error = watched.text(&format!("{}?key=hunter2", server.url())).await.unwrap_err();
        assert!(matches!(error, NetError::Cut { .. }) && error.is_transient(), "{error}");
        assert_lacks(error.to_string(), "hunter2");
        watched.only_event(Allowed);
    }
}

#[tokio::test]
async fn a_body_over_the_limit_is_an_error() {
    let (server, watched) = (hello(), Watched::open());
    let error = watched.get(&server.url()).await.unwrap().bytes(4).await.unwrap_err();
    assert!(matches!(error, NetError::TooLarge { limit: 4, .. }), "{error}");
    watched.only_event(Allowed);
}

#[tokio::test]
async fn only_http_and_https_urls_are_taken() {
    for url in ["ftp://here.test/", "file:///nothing", "localhost:8080"] {
        assert!(matches!(Watched::open().get(url).await, Err(NetError::BadUrl { .. })), "{url}");
    }
}

#[test]
fn loopback_is_recognised_in_every_spelling() {
    let check = |host: &str| is_loopback(&format!("http://{host}/").parse().unwrap());
    for host in ["LocalHost.", "a.localhost", "127.9.9.9", "0x7f.1", "[::ffff:7f00:1]", "0.0.0.0"] {
        assert!(check(host), "{host}");
    }
    for host in ["localhost.test", "notlocalhost", "127.0.0.1.test", "localhost@a.test", "[::2]"] {
        assert!(!check(host), "{host}");
    }
}
