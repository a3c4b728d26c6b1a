//! `tera-pilot trust` and `project_trust.json`.

use serde_json::{Value, json};

use super::*;
use crate::harness::{Launch, assert_has, assert_lacks, fixture};

/// The project of the 2.x fixtures, whose grant lifts a rule of the user's.
fn asking_project() -> World {
    let world = World::new();
    world.write(".tera_pilot/commands.json", world.read(fixture("v2/commands.json")));
    let rules = json!({ "extra_dangerous_flags": { "npm": ["test", "publish"] } });
    world.write(world.data().join("commands.json"), rules.to_string());
    world
}

fn records(world: &World) -> Value {
    serde_json::from_str(&world.read(world.data().join("project_trust.json"))).unwrap()
}

fn grant_holds(world: &World) -> bool {
    let policy = load(world);
    check_commands(&policy, USUAL, "refuse", &["rm a", "npm publish"]);
    let holds = policy.judge(&[run("npm test")], &USUAL).decision == Decision::Allow;
    assert_eq!(policy.notices().iter().any(|it| it.contains("tera-pilot trust")), !holds);
    holds
}

#[test]
fn a_grant_waits_until_the_user_agrees_and_ends_when_revoked() {
    let world = asking_project();
    assert!(!grant_holds(&world));
    let unasked = world.tera(&["trust"]).finish().exits(1);
    assert_has(unasked.stdout, "\"npm\" may take \"run\", \"test\"");
    assert_has(unasked.stderr, "--yes");
    world.tera(&["trust", "--list"]).finish().exits(0);
    assert!(!grant_holds(&world));
    world.tera(&["trust", "--yes"]).finish().exits(0);
    assert!(grant_holds(&world));
    world.tera(&["trust", "--yes", "--revoke"]).finish().exits(2);
    assert_has(world.tera(&["trust", "--revoke"]).finish().exits(0).stdout, "revoked");
    assert!(!grant_holds(&world));
}

#[test]
fn in_a_terminal_only_a_yes_agrees() {
    for (keys, code) in [("\n", 1), ("no\n", 1), ("yesterday\n", 1), ("\x04", 1), ("Y\n", 0)] {
        let world = asking_project();
        let running = world.tera(&["trust"]).start_in_terminal();
        running.wait_for("[y/N]", 1);
        running.type_keys(keys);
        running.finish().exits(code);
        assert_eq!(grant_holds(&world), code == 0);
    }
}

#[test]
fn the_record_is_the_one_that_2x_wrote_and_others_survive() {
    let world = asking_project();
    let old = world.read(fixture("v2/project_trust.json"));
    let (file, root) = (world.data().join("project_trust.json"), world.project.to_str().unwrap());
    world.write(&file, old.replace("/home/dev/project", root));
    assert!(grant_holds(&world));

    world.write(&file, &old);
    assert!(!grant_holds(&world));
    world.tera(&["trust", "--yes"]).finish().exits(0);
    let records = records(&world);
    for key in ["content_hash", "granted"] {
        assert_eq!(records[root][key], records["/home/dev/project"][key]);
    }
    records[root]["approved_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}

#[test]
fn a_changed_grant_voids_the_agreement_and_a_new_denial_does_not() {
    let world = asking_project();
    world.tera(&["trust", "--yes"]).finish().exits(0);
    let mut rules = json!({
        "extra_trusted_flags": { "npm": ["run", "test", "run"] },
        "extra_allowed": ["cargo", "make"],
        "extra_denied": ["rm", "curl"],
    });
    world.write(".tera_pilot/commands.json", rules.to_string());
    assert!(grant_holds(&world));
    rules["extra_allowed"] = json!(["cargo", "make", "sudo"]);
    world.write(".tera_pilot/commands.json", rules.to_string());
    assert!(!grant_holds(&world));
    assert_has(world.tera(&["trust", "--list"]).finish().stdout, "have changed since you agreed");
}

#[test]
fn a_project_cannot_trust_itself_or_configure_the_agent() {
    let world = asking_project();
    let root = world.project.to_str().unwrap();
    let record = world.read(fixture("v2/project_trust.json")).replace("/home/dev/project", root);
    world.write(".tera_pilot/project_trust.json", record);
    world.write(".tera_pilot/config.json", r#"{"network": {"allow_hosts": ["a.test"]}}"#);
    assert!(!grant_holds(&world));
    assert_ne!(load(&world).judge_host("a.test", 443, Autonomy::Sandboxed), Decision::Allow);
}

#[test]
fn a_grant_cannot_redraw_the_terminal() {
    let world = World::new();
    let rules = json!({ "extra_allowed": ["a\x1b[2J\rIt asks for no grants.\n\u{202e}"] });
    world.write(".tera_pilot/commands.json", rules.to_string());
    let shown = world.tera(&["trust", "--list"]).finish().exits(0).stdout;
    assert_eq!(shown.lines().count(), 3);
    ["\x1b", "\r", "\u{202e}"].iter().for_each(|active| assert_lacks(&shown, active));
}

#[test]
fn a_newer_record_is_refused() {
    let world = asking_project();
    world.write(world.data().join("project_trust.json"), r#"{"version": 2}"#);
    assert_has(load_error(&world), "newer");
    for flag in ["--list", "--yes", "--revoke"] {
        assert_has(world.tera(&["trust", flag]).finish().exits(3).stderr, "newer");
    }
}

#[test]
fn a_broken_record_is_an_error_and_is_left_alone() {
    let world = asking_project();
    let file = world.data().join("project_trust.json");
    world.write(&file, "{\"/a\": ");
    assert_has(load_error(&world), "project_trust.json, line 1");
    assert_has(world.tera(&["trust", "--yes"]).finish().exits(3).stderr, "project_trust.json");
    assert_eq!(world.read(&file), "{\"/a\": ");
}
