//! Each sample with its version raised: it is refused, and left as it is.

use super::Samples;
use crate::harness::{Launch, Model, assert_has};

/// `edit` is a script for sed. `file` is a pattern in the data folder.
#[track_caller]
fn assert_refused(file: &str, edit: &str, line: &str, code: i32) {
    println!("{file}");
    let Some(samples) = Samples::new() else { return };
    let content = || samples.world.sh(&format!("cat ~/.tera_pilot/{file}"));
    let sample = content();
    samples.world.sh(&format!("sed -i '{edit}' ~/.tera_pilot/{file}"));
    let newer = content();
    assert_ne!(newer, sample);
    let ended = samples.tera(line).exits(code);
    assert_has(format!("{}{}", ended.stdout, ended.stderr), "newer");
    assert_eq!(content(), newer);
}

const RAISE: &str = r#"s/version": *[0-9]/&9/"#;
/// For a file that 2.x wrote with no version, which stands for 1.
const ADD: &str = r#"1s/{/{"version": 99,/"#;

#[test]
fn newer_settings_are_refused() {
    assert_refused("config.json", RAISE, "config set tools core", 3);
    assert_refused("mcp.json", RAISE, "mcp remove notes", 3);
    assert_refused("approvals/*.json", RAISE, "trust --forget 1", 3);
    assert_refused("completions/.npm-managed.json", RAISE, "cleanup", 0);
}

#[test]
fn newer_trust_is_refused() {
    assert_refused("project_trust.json", ADD, "trust --list", 3);
}

#[test]
fn a_newer_token_file_is_refused() {
    let Some(samples) = Samples::new() else { return };
    samples
        .world
        .sh(&format!("sed -i '{ADD}' ~/.tera_pilot/daemon.json; rm -r ~/.tera_pilot/daemon"));
    let model = Model::script([]);
    let mut daemon = samples.program("/tmp/tera-pilot");
    let daemon = daemon.args(["daemon", "--port", "0", "--api-base", &model.base_url()]).start();
    daemon.wait_for("newer", 1);
    daemon.finish().exits(3);
}

#[test]
fn newer_records_are_refused() {
    assert_refused("sessions/*/769c*", RAISE, "sessions show 769c", 3);
    assert_refused("undo/*/journal-*", RAISE, "undo", 3);
    assert_refused("audit/*/769c*", RAISE, "audit export --session 769cbef0d9de", 1);
    assert_refused("../../export.json", "s,audit/2,&9,", "audit verify ../export.json", 1);
    assert_refused("../../results/*", r#"s/"1.0"/"99.0"/"#, "eval report --dir ../results", 3);
}
