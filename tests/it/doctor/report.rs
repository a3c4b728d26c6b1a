//! The report as a whole, and the programs that commands need.

use serde_json::Value;
use tera_pilot::doctor::Report;
use tera_pilot::doctor::Status::{Fail, Ok, Warn};

use super::{Machine, examine, expect};
use crate::harness::{Launch, assert_has, assert_lacks, fixture};

#[test]
fn the_json_has_the_shape_and_the_order_of_2x_and_fits_its_schema() {
    let ended = Machine::new().doctor().arg("--json").finish().exits(0);
    let ours: Value = serde_json::from_str(&ended.stdout).unwrap();
    let old: Value =
        serde_json::from_slice(&std::fs::read(fixture("v2/doctor.json")).unwrap()).unwrap();
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    for pointer in ["", "/counts", "/checks/0"] {
        assert_eq!(keys(ours.pointer(pointer).unwrap()), keys(old.pointer(pointer).unwrap()));
    }
    for field in ["schema_version", "product", "ready"] {
        assert_eq!(ours[field], old[field]);
    }
    let names = |report: &Value| -> Vec<String> {
        let checks = report["checks"].as_array().unwrap().iter();
        checks.map(|check| check["name"].as_str().unwrap().to_owned()).collect()
    };
    let (mut kept, mut shared) = (names(&old), names(&ours));
    kept.retain(|name| name != "python" && !name.starts_with("dep:"));
    shared.retain(|name| kept.contains(name));
    assert_eq!(shared, kept);

    let schema = schemars::schema_for!(Report);
    assert!([&ours, &old].iter().all(|report| jsonschema::is_valid(schema.as_value(), report)));
}

#[test]
fn the_time_is_local_and_has_no_zone() {
    let before = jiff::Timestamp::now().as_second();
    let report = examine(Machine::new().doctor().env("TZ", "TEST-11"));
    let stated: jiff::Timestamp = format!("{}+11:00", report.generated_at).parse().unwrap();
    assert!((before..=jiff::Timestamp::now().as_second()).contains(&stated.as_second()));
}

#[test]
fn a_bare_machine_is_ready_and_is_told_what_it_lacks() {
    let report = examine(&mut Machine::new().doctor());
    assert!(report.ready);
    expect(&report, "package", Ok, &[tera_pilot::VERSION]);
    expect(&report, "dep:git", Ok, &["git version"]);
    expect(&report, "dep:shell", Ok, &["sh"]);
    expect(&report, "providers:keys", Warn, &["ANTHROPIC_API_KEY"]);
    expect(&report, "ollama", Warn, &["ollama serve"]);
    expect(&report, "lmstudio", Warn, &["lms server start"]);
    expect(&report, "websearch", Warn, &["no search service", "web_search.url"]);
}

#[test]
fn the_verdict_says_when_there_is_no_model() {
    let (machine, lack) = (Machine::new(), "no local model or usable key");
    assert_has(machine.doctor().finish().exits(0).stdout, lack);
    assert_lacks(machine.doctor().env("OPENAI_API_KEY", "sk-fake").finish().exits(0).stdout, lack);
}

#[test]
fn the_text_shows_every_check_and_hint_and_no_escape_sequence() {
    let machine = Machine::new();
    let doctor = || {
        let mut doctor = machine.doctor();
        doctor.args(["--project", "gone\x1b[2J"]);
        doctor
    };
    let (report, text) = (examine(&mut doctor()), doctor().finish().exits(1).stdout);
    expect(&report, "workspace", Fail, &["gone"]);
    for check in &report.checks {
        assert_has(&text, &check.name);
        check.hint.lines().for_each(|line| assert_has(&text, line));
    }
    assert_has(&text, "FAIL  workspace");
    assert_has(&text, "Not ready: ");
    assert_lacks(&text, "\x1b");
}

#[test]
fn an_unknown_flag_is_a_usage_error() {
    assert_has(Machine::new().doctor().arg("--jsn").finish().exits(2).stderr, "--json");
}

#[test]
fn git_that_is_missing_or_broken_is_a_warning() {
    let machine = Machine::new();
    let (world, bin) = (&machine.world, machine.world.root.join("bin"));
    world.sh("mkdir ../bin; ln -s \"$(command -v sh)\" ../bin/sh");
    expect(&examine(machine.doctor().env("PATH", &bin)), "dep:git", Warn, &["Install git"]);
    world.sh("printf '#!/bin/sh\\nexit 7\\n' > ../bin/git; chmod +x ../bin/git");
    expect(&examine(machine.doctor().env("PATH", &bin)), "dep:git", Warn, &["does not work"]);
}
