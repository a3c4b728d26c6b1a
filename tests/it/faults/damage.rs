//! Stored files that were emptied, cut short or overwritten in the middle.

use std::fs;
use std::path::PathBuf;

use super::{Scene, assert_fails, edit};
use crate::harness::{assert_has, shell};

#[derive(Clone, Copy, Debug)]
enum Damage {
    Emptied,
    Halved,
    Garbled,
}

use Damage::{Emptied, Garbled, Halved};

/// Damages a file after an edit. `check` gets its name. The file must stay as it was found, and all
/// must work again once it is put back.
fn with_damaged(pattern: &str, damages: &[Damage], check: impl Fn(&Scene, &str)) {
    for &damage in damages {
        println!("{pattern}: {damage:?}");
        let scene = Scene::new();
        scene.tera("config set providers.local.model mock").exits(0);
        scene.run([edit()], &[]).exits(0);
        let path = PathBuf::from(scene.sh(&format!("ls ~/.tera_pilot/{pattern}")).trim());
        let whole = fs::read(&path).unwrap();
        let (mut damaged, middle) = (whole.clone(), whole.len() / 2);
        match damage {
            Emptied => damaged.clear(),
            Halved => damaged.truncate(middle),
            Garbled => damaged[middle..middle + 4].copy_from_slice(b"\xff\0\xfe\0"),
        }
        fs::write(&path, &damaged).unwrap();
        check(&scene, path.file_name().unwrap().to_str().unwrap());
        scene.assert_file_says("new");
        assert_eq!(fs::read(&path).unwrap(), damaged);
        fs::write(&path, whole).unwrap();
        scene.assert_nothing_is_lost();
    }
}

fn assert_run_fails(scene: &Scene, flags: &[&str], parts: &[&str]) {
    assert_fails(scene.run([shell("echo later > a.txt")], flags), parts);
}

#[test]
fn a_damaged_config_stops_whatever_reads_it_and_is_never_saved_over() {
    with_damaged("config.json", &[Halved, Garbled], |scene, name| {
        assert_run_fails(scene, &[], &[name, "line"]);
        for line in ["undo", "config get", "config set tools core"] {
            assert_fails(scene.tera(line), &[name, "line"]);
        }
    });
}

#[test]
fn a_damaged_session_is_still_listed_and_says_where_it_breaks() {
    with_damaged("sessions/*/*.jsonl", &[Garbled], |scene, name| {
        assert_run_fails(scene, &["--continue"], &[name, "line"]);
        assert_fails(scene.tera("sessions show"), &[name, "line"]);
        assert_has(scene.tera("sessions list").exits(0).stdout, name.trim_end_matches(".jsonl"));
    });
}

#[test]
fn a_key_of_the_wrong_size_stops_all_that_would_be_signed() {
    with_damaged("audit_key", &[Emptied, Halved], |scene, name| {
        assert_run_fails(scene, &[], &[name, "32 bytes"]);
        for line in ["undo", "audit export"] {
            assert_fails(scene.tera(line), &[name, "32 bytes"]);
        }
    });
}

#[test]
fn a_key_with_other_bytes_adds_nothing_to_an_earlier_log() {
    with_damaged("audit_key", &[Garbled], |scene, _| {
        assert_run_fails(scene, &["--continue"], &["another key"]);
        assert_fails(scene.tera("undo"), &["another key"]);
        assert_has(scene.tera("audit export").exits(1).stderr, "another key");
    });
}

#[test]
fn a_new_session_says_that_the_key_has_other_bytes() {
    let scene = Scene::new();
    let warning = "audit_key does not match audit_key.pub";
    assert!(!scene.run([edit()], &[]).exits(0).stderr.contains(warning));
    scene.sh("printf %032d 0 > ~/.tera_pilot/audit_key");
    assert_has(scene.run([shell("true")], &[]).exits(0).stderr, warning);
    assert_has(scene.sh("ls ~/.tera_pilot/audit_key.*.pub"), ".pub");
}

#[test]
fn a_damaged_log_is_not_sealed() {
    with_damaged("audit/*/*.jsonl", &[Garbled], |scene, name| {
        let said = scene.tera("audit export --out ../export.json").exits(1).stderr;
        assert_has(said, &format!("{name} does not verify: record"));
        assert!(!scene.world.exists("../export.json"));
    });
}

#[test]
fn a_damaged_undo_history_stops_a_run_before_a_change_that_could_not_be_undone() {
    with_damaged("undo/*/history.json", &[Emptied, Halved, Garbled], |scene, name| {
        assert_fails(scene.tera("undo"), &[name, "is damaged"]);
        assert_run_fails(scene, &["--continue"], &[name, "is damaged"]);
    });
}
