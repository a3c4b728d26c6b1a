//! The config file and the network settings.

use serde_json::json;
use tera_pilot::doctor::Status::{Fail, Ok, Warn};

use super::{Machine, examine, expect};
use crate::harness::assert_lacks;

#[test]
fn a_broken_config_is_a_failed_check_and_the_rest_is_still_examined() {
    let machine = Machine::new();
    let names = |report: &tera_pilot::doctor::Report| -> Vec<String> {
        report.checks.iter().map(|check| check.name.clone()).collect()
    };
    let all = names(&examine(&mut machine.doctor()));
    let file = machine.world.data().join("config.json");
    for (text, cause) in [("{\n\"agent_autonomy\": \"yolo\"}", "never_ask"), ("{\n]", "line 2")] {
        machine.world.write(&file, text);
        let report = examine(&mut machine.doctor());
        expect(&report, "config", Fail, &["config.json, line 2", cause]);
        expect(&report, "ollama", Warn, &["not checked"]);
        expect(&report, "workspace", Ok, &[]);
        assert_eq!((names(&report), report.counts.fail), (all.clone(), 1));
        assert_eq!(machine.world.read(&file), text);
    }
}

#[test]
fn the_settings_in_force_are_shown() {
    let machine = Machine::new();
    machine.config(json!({ "agent_autonomy": "ALWAYS_ASK", "local_only": true }));
    let report = examine(&mut machine.doctor());
    expect(&report, "config", Ok, &["autonomy always_ask"]);
    expect(&report, "network", Ok, &["local_only"]);
}

#[test]
fn a_host_rule_that_cannot_be_read_fails() {
    let machine = Machine::new();
    machine.config(json!({ "network": { "allow_hosts": ["registries", "a.test:https"] } }));
    let report = examine(&mut machine.doctor());
    expect(&report, "config", Fail, &["a.test:https", "network.allow_hosts"]);
}

#[test]
fn proxy_and_certificate_variables_are_checked_without_showing_a_password() {
    let machine = Machine::new();
    let proxy = |scheme| format!("{scheme}://me:hunter2@127.0.0.1:{}", machine.closed.port);
    for (variable, value, status, part) in [
        ("HTTPS_PROXY", proxy("http"), Ok, "https goes through HTTPS_PROXY"),
        ("all_proxy", proxy("socks5"), Warn, "all_proxy cannot be used"),
        ("SSL_CERT_FILE", "gone.pem".to_owned(), Warn, "SSL_CERT_FILE names gone.pem"),
    ] {
        let report = examine(machine.doctor().env(variable, value));
        expect(&report, "network", status, &[part]);
        assert_lacks(format!("{report:?}"), "hunter2");
    }
}

#[test]
fn rules_that_wait_for_trust_warn_and_rules_that_cannot_be_read_fail() {
    let machine = Machine::new();
    for (rules, status, part) in [
        (r#"{"extra_denied": ["make"]}"#, Ok, "no grant"),
        (r#"{"extra_allowed": ["make"]}"#, Warn, "tera-pilot trust"),
        ("{", Fail, "commands.json"),
    ] {
        machine.world.write(".tera_pilot/commands.json", rules);
        expect(&examine(&mut machine.doctor()), "policy", status, &[part]);
    }
}
