//! The store's limits, its pruning, its sharing, and damage to it.

use std::fs;

use tera_pilot::CancelToken;
use tera_pilot::audit::Log;
use tera_pilot::checkpoint::{Asker, CheckpointError, Restore, Scope};
use tera_pilot::config::DataDir;
use tera_pilot::protocol::OnConflict;

use super::stage::*;
use crate::harness::*;

const MIB: u64 = 1 << 20;
/// Set aside for a full disk, with room for the folders themselves.
const RESERVE: u64 = 300 << 10;

fn churn(kib: u32) -> String {
    format!("head -c {kib}K /dev/urandom > data")
}

#[test]
fn a_missing_snapshot_is_an_error_and_nothing_is_deleted() {
    for (damage, code, message) in [
        ("rm -r $PWD", 1, "nothing to undo"),
        ("rm pack-*", 3, "snapshot is missing"),
        ("rm index", 3, "snapshot is missing"),
        ("truncate -s -9 pack-0", 3, "snapshot is missing"),
        ("sed -i s/original/ORIGINAL/ pack-0", 3, "snapshot is missing"),
        ("echo '{' > history.json", 3, "is damaged"),
        ("echo '{\"version\":3}' > history.json", 3, "newer Tera Pilot"),
        ("printf '\\3' | dd of=index bs=1 seek=12 conv=notrunc", 3, "newer Tera Pilot"),
    ] {
        let stage = Stage::with("echo original > a");
        stage.turn(1, "echo edited > a; touch b");
        let tree = stage.tree();
        stage.sh(&format!("cd {}; {damage}", stage.store().display()));
        assert_has(stage.cli("undo --force", code), message);
        tree.assert_is_in(&stage, damage);
    }
}

#[test]
fn later_turns_are_covered_after_the_store_was_damaged() {
    for damage in [
        "rm pack-0",
        "truncate -s 3 pack-0",
        "truncate -s -7 index",
        "echo half a write >> pack-0; echo half >> index",
        "tr a-z A-Z < pack-0 > p; mv p pack-0",
    ] {
        let stage = Stage::with("echo original > a");
        stage.turn(1, "touch b");
        stage.sh(&format!("cd {}; {damage}", stage.store().display()));
        let tree = stage.tree();
        stage.turn(2, "rm a");
        tree.assert_is_in(&stage, &stage.cli("undo", 0));
    }
}

#[test]
fn a_call_is_refused_if_its_snapshot_cannot_be_taken() {
    let stage = Stage::with("touch a");
    let cancel = CancelToken::new();
    let refusal = |scope| stage.begin(1).before(scope, &cancel).err().unwrap();
    assert!(matches!(refusal(paths(&["../a"])), CheckpointError::Outside(_)));
    let stopped = cancel.child();
    stopped.cancel("stop");
    let cancelled = stage.begin(1).before(Scope::Scanned, &stopped).err();
    assert!(matches!(cancelled, Some(CheckpointError::Cancelled)));
    stage.write(stage.store().join("history.json"), "");
    assert!(matches!(refusal(paths(&["a"])), CheckpointError::Damaged(_)));
    stage.sh("cd ../home/.tera_pilot; rm -r undo; touch undo");
    assert!(matches!(refusal(Scope::Scanned), CheckpointError::Io { .. }));
}

#[test]
fn a_project_that_is_gone_is_named_as_the_cause() {
    let stage = Stage::with("touch a");
    fs::remove_dir_all(&stage.project).unwrap();
    let refusal = stage.begin(1).before(Scope::Scanned, &CancelToken::new()).err().unwrap();
    assert_has(refusal.to_string(), "no longer exists");
}

#[test]
fn past_its_limit_the_scan_falls_back_to_touched_files_and_says_so() {
    let mut stage = Stage::with("echo 0 > a; seq 11 | split -l1");
    stage.limits.max_files = Some(10);
    let turn = stage.begin(1);
    turn.warm(&CancelToken::new());
    stage.step(&turn, paths(&["a"]), "echo 1 > t; mv t a");
    assert_eq!(stage.step(&turn, Scope::Scanned, "touch b"), []);
    assert!(!turn.covers("a".as_ref(), &CancelToken::new()));
    turn.finish().unwrap();
    assert_has(turn.take_notices().concat(), "more than 10 files");
    assert_has(stage.cli("undo", 0), "was not recorded");
    assert_eq!(stage.sh("cat a b"), "0\n");
}

#[test]
fn a_command_that_floods_the_project_is_not_recorded_and_earlier_ones_are() {
    let mut stage = Stage::with("echo 0 > a");
    stage.limits.max_files = Some(10);
    let turn = stage.begin(1);
    stage.step(&turn, Scope::Scanned, "echo 1 > a");
    assert_eq!(stage.step(&turn, Scope::Scanned, "seq 30 | xargs touch"), []);
    turn.finish().unwrap();
    assert_has(turn.take_notices().concat(), "now has more than 10 files");
    assert_has(stage.cli("undo", 0), "was not recorded");
    assert_eq!(stage.sh("cat a; ls | wc -l"), "0\n31\n");
}

#[test]
fn one_turn_cannot_take_the_store_past_its_size() {
    let mut stage = Stage::with("true");
    stage.limits.max_store_mib = Some(2);
    let turn = stage.turn(1, "for n in 1 2 3 4; do head -c 900K /dev/urandom > $n; done");
    assert_eq!(summary(&turn.changes()), "created 1, created 2, created 3!, created 4!");
    assert!(stage.store_size() < 2 * MIB + RESERVE);
}

#[test]
fn the_oldest_turns_are_pruned_and_rewinding_to_them_is_an_error() {
    let mut stage = Stage::with(&churn(200));
    stage.limits.max_store_mib = Some(2);
    stage.turn(1, "true");
    fs::write(stage.store().join("pack-77"), "left by a compaction that was killed").unwrap();
    let mut trees = Vec::new();
    for number in 2..=25 {
        trees.push(stage.tree());
        stage.turn(number, &churn(200));
        assert!(stage.store_size() < 2 * MIB + RESERVE);
    }
    assert!(!stage.store().join("pack-77").exists());
    let log = Log::open(&DataDir::at(stage.data()), &stage.project, "session").unwrap();
    let asker = Asker::Session { id: "session", log: &log };
    let rewound = stage.checkpoints().restore(Restore::Rewind(2), OnConflict::Force, asker);
    let Err(CheckpointError::Pruned(last @ ..=21)) = rewound else { panic!("{rewound:?}") };
    for _ in last..25 {
        trees.pop().unwrap().assert_is_in(&stage, &stage.cli("undo", 0));
    }
    assert_has(stage.cli("undo", 3), "were pruned");
}

#[test]
fn the_size_is_for_all_projects_and_each_keeps_its_newest_turn() {
    let mut stage = Stage::with("true");
    stage.limits.max_store_mib = Some(4);
    for name in ["p1", "p2", "p3", "p4"] {
        stage.world.project = stage.root.join(name);
        stage.write("a", "");
        (1..=4).for_each(|number| drop(stage.turn(number, &churn(400))));
        assert!(stage.store_size() < 4 * MIB + RESERVE);
    }
    stage.cli("undo --project ../p1", 0);
    assert_has(stage.cli("undo --project ../p1", 3), "were pruned");
}

#[test]
fn nothing_is_pruned_from_under_a_turn_that_is_running() {
    let mut stage = Stage::with("echo precious > a");
    stage.limits.max_store_mib = Some(2);
    let slow = stage.begin_in("slow", 1);
    stage.step(&slow, paths(&["a"]), "rm a");
    assert_has(stage.cli("undo", 1), "session slow is in the middle of a turn");
    for number in 1..=12 {
        stage.turn(number, &churn(200));
    }
    slow.finish().unwrap();
    stage.turn(13, "true");
    assert_has(stage.cli("undo", 0), "session slow");
    assert_eq!(stage.read("a"), "precious\n");
}

#[test]
fn instances_that_write_and_prune_at_once_keep_their_own_turns() {
    let mut stage = Stage::with("true");
    stage.limits.max_store_mib = Some(4);
    let work = |name: &str| {
        let log = Log::open(&DataDir::at(stage.data()), &stage.project, name).unwrap();
        for number in 1..=30 {
            let turn = stage.begin_in(name, number);
            let mine = format!("{name} {number} ").repeat(4_000);
            stage.write(name, &mine);
            stage.step(&turn, paths(&[name]), &format!("rm {name}; echo agent > {name}"));
            turn.finish().unwrap();
            let asker = Asker::Session { id: name, log: &log };
            stage.checkpoints().restore(Restore::Undo, OnConflict::Keep, asker).unwrap();
            assert!(stage.read(name) == mine);
            std::thread::sleep(std::time::Duration::from_millis(u64::from(number) % 7));
        }
    };
    std::thread::scope(|scope| {
        ["first", "second", "third"].map(|name| scope.spawn(move || work(name))).len()
    });
}
