//! The addresses that `web_fetch` may reach. Names are answered by a table, and `vet` and `screen`
//! open no socket, so no packet leaves.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tera_pilot::config::Environment;
use tera_pilot::net::{HostRules, Net, NetError, Reach, Resolver, Url};
use tera_pilot::protocol::{Cause, Connection, ConnectionOutcome};

use crate::harness::{Server, assert_has, http};

/// Gives each answer once.
struct Answers(Mutex<Vec<&'static str>>);

#[async_trait]
impl Resolver for Answers {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        let answer = self.0.lock().unwrap().pop().ok_or(io::Error::other("asked too often"))?;
        Ok(answer.split(' ').map(|address| address.parse().unwrap()).collect())
    }
}

fn net(answer: &'static str, variables: &[(&str, &str)]) -> (Net, Arc<Mutex<Vec<Connection>>>) {
    let env: Environment = variables.iter().copied().collect();
    let events = Arc::<Mutex<Vec<Connection>>>::default();
    let (log, answers) = (events.clone(), Arc::new(Answers(Mutex::new(vec![answer]))));
    let observer = Arc::new(move |event| log.lock().unwrap().push(event));
    (Net::with_resolver(&env, Reach::Any, observer, answers), events)
}

/// Why a name with these addresses is refused.
async fn refusal(addresses: &'static str, rules: &[&str]) -> Option<String> {
    let ((net, events), rules) = (net(addresses, &[]), HostRules::parse(rules).unwrap());
    let error = net.vet(Cause::Tool, &"http://site.test/".parse().unwrap(), &rules).await.err();
    let outcomes: Vec<_> = events.lock().unwrap().iter().map(|event| event.outcome).collect();
    assert_eq!(outcomes, Vec::from_iter(error.as_ref().map(|_| ConnectionOutcome::Refused)));
    error.map(|error| error.to_string())
}

#[tokio::test]
async fn an_allowed_name_is_refused_if_any_of_its_addresses_is_not_public() {
    let cases = [
        ("loopback", "127.0.0.1,127.9.9.9,0.0.0.0,::1,::,::ffff:127.0.0.1,64:ff9b::7f00:1"),
        ("private", "10.0.0.1,172.16.0.1,172.31.255.255,192.168.1.1,100.64.0.1,198.18.0.1"),
        ("private", "fd12::1,fec0::1,::ffff:10.0.0.1,64:ff9b::a00:1,192.0.2.1 10.0.0.1"),
        ("link-local", "169.254.7.7,fe80::7,100.100.100.200,168.63.129.16,fd00:ec2::254"),
        ("reserved", "0.1.2.3,192.0.0.192,224.0.0.1,255.255.255.255,ff02::1,2002:a00:1::,::a00:1"),
    ];
    for (kind, answers) in cases {
        for answer in answers.split(',') {
            assert_has(refusal(answer, &["site.test"]).await.expect(answer), kind);
        }
    }
    let public = "192.0.2.1,172.15.255.255,172.32.0.0,100.128.0.0,2001:db8::1,64:ff9b::c000:201";
    for answer in public.split(',') {
        assert_eq!(refusal(answer, &[]).await, None);
    }
}

#[tokio::test]
async fn only_a_rule_that_gives_the_address_itself_opens_it_and_none_opens_link_local() {
    assert_eq!(refusal("10.0.0.5", &["10.0.0.5"]).await, None);
    assert_eq!(refusal("127.0.0.1", &["localhost:80"]).await, None);
    assert_has(refusal("10.0.0.5", &["10.0.0.5:443"]).await.unwrap(), "--allow-host 10.0.0.5:80");
    assert!(refusal("127.0.0.1", &["localhost:81", "*.test"]).await.is_some());
    assert_has(refusal("169.254.7.7", &["169.254.7.7"]).await.unwrap(), "No setting allows that");
}

#[test]
fn an_address_in_a_url_is_seen_however_it_is_spelled() {
    let hosts = "2130706433 0x7f.1 0177.0.0.1 127.1 [::ffff:7f00:1] LOCALHOST. a.localhost 0 10.1";
    for host in hosts.split(' ') {
        let url = format!("http://{host}/").parse().unwrap();
        let verdict = net("192.0.2.1", &[]).0.screen(Cause::Tool, &url, &HostRules::default());
        assert!(matches!(verdict, Err(NetError::NotPublic { .. })), "{host}: {verdict:?}");
    }
}

#[tokio::test]
async fn the_request_goes_to_the_address_that_was_checked_without_a_second_look_up() {
    let site = Server::start(|_| http(200, "text/plain", "hello"));
    let rules = HostRules::parse([format!("localhost:{}", site.port)]).unwrap();
    let url: Url = format!("http://site.test:{}/", site.port).parse().unwrap();
    let (net, events) = net("127.0.0.1", &[]);
    let vetted = net.vet(Cause::Tool, &url, &rules).await.unwrap();
    let mut response = net.get(vetted, Default::default()).await.unwrap();
    assert_eq!(response.bytes(100).await.unwrap(), b"hello");
    assert_eq!(site.requests()[0].header("host"), Some(url.authority()));
    assert_eq!(events.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn behind_a_proxy_the_addresses_are_still_checked() {
    let proxy = Server::start(|_| http(200, "text/plain", "hello"));
    let (url, none): (Url, _) = ("http://site.test/a".parse().unwrap(), HostRules::default());
    let variables = [("HTTP_PROXY", &*proxy.url())];
    assert!(net("10.0.0.5", &variables).0.vet(Cause::Tool, &url, &none).await.is_err());

    // Our own resolver knows no such name, as is usual behind a proxy.
    let (net, _) = net("192.0.2.1", &variables);
    net.vet(Cause::Tool, &url, &none).await.unwrap();
    let vetted = net.vet(Cause::Tool, &url, &none).await.unwrap();
    net.get(vetted, Default::default()).await.unwrap();
    assert_eq!(proxy.requests()[0].path, "http://site.test/a");
}
