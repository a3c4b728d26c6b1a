//! Certificates, proxies, `local_only` and allowed hosts, through `tera-pilot run`.

use serde_json::{Value, json};

use super::hello;
use super::peers::{Authority, CompanyProxy};
use crate::harness::{Ended, Launch, Model, World, assert_has, assert_lacks, say, shell};

fn port_of(model: &Model) -> u16 {
    model.base_url().parse::<url::Url>().unwrap().port().unwrap()
}

fn run_at(world: &World, api_base: &str, variables: &[(&str, &str)]) -> Ended {
    let flags = ["--provider", "local", "--model", "mock", "--json", "--api-base", api_base];
    world.tera(&["run", "Say hello."]).args(flags).envs(variables.iter().copied()).finish()
}

fn connections(ended: &Ended, cause: &str) -> Vec<Value> {
    ended.events("connection").into_iter().filter(|event| event["cause"] == cause).collect()
}

#[test]
fn a_model_behind_a_private_authority_needs_ssl_cert_file_and_says_so() {
    let (world, model, authority) = (World::new(), Model::script([say("Hi.")]), Authority::new());
    let front = authority.front("localhost", port_of(&model));
    let base = format!("https://localhost:{}/v1", front.port);

    let untrusted = run_at(&world, &base, &[]).exits(3);
    assert_has(untrusted.stdout + &untrusted.stderr, "SSL_CERT_FILE");
    assert!(model.requests().is_empty());

    let trusted = run_at(&world, &base, &[("SSL_CERT_FILE", &authority.file())]).exits(0);
    assert_has(&trusted.stdout, "Hi.");
}

#[test]
fn a_hosted_model_is_reached_through_the_users_proxy_unless_local_only_is_on() {
    let (world, model, authority) = (World::new(), Model::script([say("Hi.")]), Authority::new());
    let front = authority.front("model.test", port_of(&model));
    let proxy = CompanyProxy::leading_to(front.port);
    let value = format!("http://me:hunter2@{}", proxy.address());
    let variables = [("HTTPS_PROXY", &*value), ("SSL_CERT_FILE", &authority.file())];

    world.config(json!({ "local_only": true }));
    let refused = run_at(&world, "https://model.test/v1", &variables).exits(3);
    assert_has(refused.stdout + &refused.stderr, "local_only");
    assert!(proxy.heads().is_empty());

    world.config(json!({}));
    let ended = run_at(&world, "https://model.test/v1", &variables).exits(0);
    assert_has(&proxy.heads()[0], "CONNECT model.test:443 ");
    let last = connections(&ended, "provider").pop().unwrap();
    assert_eq!([&last["host"], &last["outcome"]], ["model.test", "allowed"]);
    assert_lacks(ended.stdout + &ended.stderr, "hunter2");
}

#[test]
fn a_model_on_loopback_is_never_proxied_and_works_under_local_only() {
    let (world, model) = (World::new(), Model::script([say("Hi.")]));
    let proxy = CompanyProxy::leading_to(port_of(&model));
    for local_only in ["0", "1"] {
        let variables = [("ALL_PROXY", &*proxy.address()), ("TERA_PILOT_LOCAL_ONLY", local_only)];
        run_at(&world, &model.base_url(), &variables).exits(0);
    }
    assert_eq!((model.requests().len(), proxy.heads().len()), (2, 0));
}

#[test]
fn a_host_that_cannot_be_read_stops_the_run_before_the_model_is_asked() {
    let (world, model) = (World::new(), Model::script([]));
    let ended = world.run(&model, &["--allow-host", "localhost"]).finish();
    assert!(matches!(ended.code, 2 | 3), "{ended:?}");
    assert_has(ended.stderr, "name the port");
    assert!(model.requests().is_empty());
}

/// `--noproxy ''` sends even a loopback address to the proxy, so the test needs no name server.
#[cfg(target_os = "linux")]
#[test]
fn a_confined_command_reaches_the_allowed_server_alone_and_each_try_is_on_record() {
    let (world, authority, allowed, other) = (World::new(), Authority::new(), hello(), hello());
    let front = authority.front("localhost", allowed.port);
    world.write("ca.pem", std::fs::read(authority.file()).unwrap());
    let secure = format!("https://localhost:{}", front.port);
    let model = Model::script([
        shell(&format!("curl -sS --noproxy '' {}/plain", allowed.url())),
        shell(&format!("curl -sS --noproxy '' --cacert ca.pem {secure}/tunnel")),
        shell(&format!("curl -sS --noproxy '*' {}/forwarded", allowed.url())),
        shell(&format!("curl -sS --noproxy '' {}", other.url())),
    ]);
    world.config(json!({ "network": { "allow_hosts": [secure] } }));
    let flags = ["--json", "--autonomy", "never_ask", "--allow-host", &allowed.url()];
    let ended = world.run(&model, &flags).args(["--sandbox", "on"]).finish();

    let results = model.results();
    results[..3].iter().for_each(|result| assert_has(result, "hello"));
    assert_has(&results[3], &format!("--allow-host 127.0.0.1:{}", other.port));
    let paths: Vec<_> = allowed.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/plain", "/tunnel", "/forwarded"]);
    assert!(other.requests().is_empty());

    let events = connections(&ended, "command");
    let count = |port: u16, outcome: &str| {
        let moved = |event: &Value| event["bytes_sent"] != 0 && event["bytes_received"] != 0;
        let matching = events.iter().filter(|e| e["port"] == port && e["outcome"] == outcome);
        matching.filter(|event| moved(event) == (outcome == "allowed")).count()
    };
    let counts = [(allowed.port, "allowed"), (front.port, "allowed"), (other.port, "refused")];
    assert_eq!(counts.map(|(port, outcome)| count(port, outcome)), [2, 1, 1], "{events:?}");
    let egress = world.tera(&["audit", "egress"]).finish().exits(0).stdout;
    let rows = egress.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&rows, "127.0.0.1 command 1 1 0 ");
    assert_has(&rows, "localhost command 2 0 0 ");
}
