//! Turns and restores that are cut off.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use tera_pilot::CancelToken;
use tera_pilot::checkpoint::Scope;

use super::stage::*;
use crate::harness::*;

/// A turn that makes one call, and is dropped during another.
fn abandon(stage: &Stage, scope: Scope, script: &str) {
    let turn = stage.begin(1);
    stage.step(&turn, Scope::Scanned, "touch first");
    turn.before(scope, &CancelToken::new()).unwrap();
    stage.sh(script);
}

/// Moves the last sign of life of the abandoned turn.
fn date_journal(stage: &Stage, time: SystemTime) {
    let path = stage.sh(&format!("ls {}/journal-*", stage.store().display()));
    std::fs::File::open(path.trim()).unwrap().set_modified(time).unwrap();
}

#[test]
fn a_turn_that_was_cut_off_can_be_undone() {
    for (scope, script) in [
        (Scope::Scanned, "rm -r d; touch new"),
        // Longer than the grace after a turn's last sign of life.
        (Scope::Scanned, "sleep 3; echo 1 > d/a"),
        (paths(&["d/a", "e/f"]), "rm d/a; echo 1 > d/a; mkdir e; touch e/.tera-pilot-00.tmp"),
    ] {
        let stage = Stage::with("mkdir d; echo 0 > d/a");
        let start = stage.tree();
        abandon(&stage, scope, script);
        stage.sh(&format!("printf '{{\"half' >> $(ls {}/journal-*)", stage.store().display()));
        assert_has(stage.cli("undo", 0), "This turn was cut off");
        start.assert_is_in(&stage, script);
    }
}

#[test]
fn what_changed_after_a_turn_was_cut_off_is_left_alone() {
    let stage = Stage::with("echo 0 > a");
    abandon(&stage, Scope::Scanned, "true");
    date_journal(&stage, SystemTime::now() - Duration::from_secs(60));
    stage.sh("echo user > a; echo user > b");
    assert_has(
        stage.cli("undo", 1),
        "a (it changed after the turn's own write, or after it was cut off",
    );
    assert_eq!(stage.sh("cat a b; ls"), "user\nuser\na\nb\n");
}

#[test]
fn an_undo_that_could_not_write_is_finished_by_the_next() {
    let stage = Stage::with("echo 0 > a");
    stage.turn(1, "touch first");
    let start = stage.tree();
    stage.turn(2, "echo 1 > a; touch b");
    // It takes the name under which a restore prepares a file.
    stage.sh("mkdir .tera-pilot-restore.tmp");
    assert_has(stage.cli("undo", 1), "put that right, then try again");
    stage.sh("rmdir .tera-pilot-restore.tmp");
    start.assert_is_in(&stage, &stage.cli("undo", 0));
}

#[test]
fn the_next_turn_closes_one_that_was_cut_off() {
    let stage = Stage::with("echo 0 > a");
    abandon(&stage, Scope::Scanned, "echo 1 > a");
    stage.turn(2, "echo 2 > a");
    for expected in ["1\n", "0\n"] {
        stage.cli("undo", 0);
        assert_eq!(stage.read("a"), expected);
    }
}

#[test]
fn a_restore_that_was_killed_half_way_can_be_finished_or_reversed() {
    let stage = Stage::with(
        "for n in $(seq 10 69); do
            mkdir -p $n/folder $n/sealed; (cd $n; seq 8 | split -l1 - folder/; echo $n > file
            echo $n > sealed/a; chmod 555 sealed; echo $n > edited)
        done",
    );
    let start = stage.tree();
    stage.turn(
        1,
        "for n in *; do (cd $n; rm -r folder file; echo 1 > folder; mkdir file; touch file/a
            chmod 755 sealed; rm sealed/a; chmod 555 sealed; echo 1 > edited) done",
    );
    stage.write("69/edited", "the user's");
    let end = stage.tree();
    let mut half_way = 0;
    for round in 0..12 {
        let undo = stage.tera(&["undo", "--force"]).start();
        // Removals go from the last path to the first, and then the rest from the first to the last.
        let sign = ["69/file/a", "40/folder", "10/folder/aa", "40/folder/aa"][round % 4];
        let (was, since) = (stage.exists(sign), std::time::Instant::now());
        while stage.exists(sign) == was
            && !stage.exists("69/sealed/a")
            && since.elapsed() < PATIENCE
        {
            std::thread::yield_now();
        }
        undo.signal(Signal::KILL);
        undo.finish();
        if stage.tree() != start {
            half_way += 1;
            if round % 3 != 0 {
                start.assert_is_in(&stage, &stage.cli("undo", 0));
            }
        }
        end.assert_is_in(&stage, &stage.cli("redo", 0));
    }
    assert!(half_way > 0);
    stage.sh("chmod -R u+w .");
}
