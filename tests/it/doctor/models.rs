//! Keys, and the servers on this machine.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::json;
use tera_pilot::doctor::Status::{Fail, Ok, Warn};

use super::{Machine, examine, expect};
use crate::harness::{Launch, Reply, Server, assert_lacks, fixture, http, http_json};

fn recorded(name: &str) -> Reply {
    http(200, "application/json", std::fs::read(fixture(&format!("wire/{name}.json"))).unwrap())
}

fn listing(ids: &[&str]) -> Reply {
    let data: Vec<_> = ids.iter().map(|id| json!({ "id": id, "max_model_len": 9000 })).collect();
    http_json(200, json!({ "data": data }))
}

fn place(machine: &Machine, id: &str, server: &Server) {
    machine.config(json!({ "providers": { id: { "api_base": server.url() + "/v1" } } }));
}

#[test]
fn keys_are_named_by_their_source_and_never_shown() {
    let machine = Machine::new();
    machine.config(json!({ "providers": { "groq": { "api_key": "gsk-hunter2" } } }));
    let doctor = || {
        let mut doctor = machine.doctor();
        doctor.env("OPENAI_API_KEY", "sk-hunter2");
        doctor
    };
    let report = examine(&mut doctor());
    let sources = ["openai: from OPENAI_API_KEY", "groq: from the config file"];
    expect(&report, "providers:keys", Ok, &sources);
    assert_lacks(format!("{report:?} {:?}", doctor().finish()), "hunter2");
}

#[test]
fn a_chosen_provider_without_a_key_is_a_warning_whatever_other_keys_there_are() {
    let machine = Machine::new();
    machine.config(json!({ "active_provider": "mistral" }));
    let report = examine(machine.doctor().env("OPENAI_API_KEY", "sk-fake"));
    expect(&report, "providers:keys", Warn, &["MISTRAL_API_KEY", "openai: from"]);
}

#[test]
fn ollama_is_listed_with_its_models_and_their_windows() {
    let ollama = Server::start(|request| match request.path.as_str() {
        "/api/tags" => recorded("ollama-tags"),
        "/api/show" => recorded("ollama-show"),
        "/api/ps" => recorded("ollama-ps"),
        _ => http(404, "text/plain", ""),
    });
    let report = examine(Machine::new().doctor().env("OLLAMA_HOST", ollama.url()));
    let check = expect(&report, "ollama", Ok, &[&ollama.url(), "smollm2-tools:latest (window "]);
    assert_lacks(&check.detail, "unknown");
}

#[test]
fn lm_studio_and_other_servers_are_listed_with_their_models_and_windows() {
    let server = Server::start(|request| match request.path.as_str() {
        "/v1/models" => listing(&["coder", "line\nbreak"]),
        _ => http(404, "text/plain", ""),
    });
    let machine = Machine::new();
    for id in ["lmstudio", "local"] {
        place(&machine, id, &server);
        let parts = ["2 models", "coder (window 9000)", "line\\nbreak"];
        expect(&examine(&mut machine.doctor()), id, Ok, &parts);
    }
}

#[test]
fn a_server_that_is_empty_silent_or_something_else_is_a_warning() {
    for (reply, part) in [
        (listing(&[]), "has no model"),
        (Reply::Hang, "lms server start"),
        (http(200, "text/html", "<html>"), "providers.lmstudio.api_base"),
        (http_json(401, json!({ "error": { "message": "bad key hunter2" } })), "key"),
    ] {
        let (machine, server) = (Machine::new(), Server::start(move |_| reply.clone()));
        place(&machine, "lmstudio", &server);
        let report = examine(&mut machine.doctor());
        assert_lacks(&expect(&report, "lmstudio", Warn, &[part]).detail, "hunter2");
    }
}

/// Neither server answers until both have been asked, which probes in turn would never bring about.
#[test]
fn the_probes_run_in_parallel() {
    let asked = Arc::new((Mutex::new([false; 2]), Condvar::new()));
    let servers = [0, 1].map(|index| {
        let asked = asked.clone();
        Server::start(move |_| {
            let mut flags = asked.0.lock().unwrap();
            flags[index] = true;
            asked.1.notify_all();
            let alone = |flags: &mut [bool; 2]| flags.contains(&false);
            drop(asked.1.wait_timeout_while(flags, Duration::from_secs(10), alone));
            listing(&["coder"])
        })
    });
    let machine = Machine::new();
    let [first, second] = servers.each_ref().map(|s| json!({ "api_base": s.url() + "/v1" }));
    machine.config(json!({ "providers": { "lmstudio": first, "local": second } }));
    let report = examine(&mut machine.doctor());
    expect(&report, "lmstudio", Ok, &[]);
    expect(&report, "local", Ok, &[]);
}

#[test]
fn a_server_on_another_machine_is_not_probed() {
    let (machine, proxy) = (Machine::new(), Server::start(|_| listing(&["coder"])));
    let variables = [("OLLAMA_HOST", "http://far.test:11434"), ("ALL_PROXY", &proxy.url())];
    let report = examine(machine.doctor().envs(variables));
    expect(&report, "ollama", Warn, &["not probed", "tera-pilot models --provider ollama"]);
    assert!(proxy.requests().is_empty());
}

#[test]
fn a_misspelt_provider_fails_and_one_of_the_users_own_does_not() {
    let machine = Machine::new();
    let own = json!({ "mine": { "api_base": machine.closed.url() } });
    for (id, status, part) in [("olama", Fail, "active_provider"), ("mine", Warn, "no key")] {
        machine.config(json!({ "active_provider": id, "providers": own }));
        expect(&examine(&mut machine.doctor()), "providers:keys", status, &[part]);
    }
}
