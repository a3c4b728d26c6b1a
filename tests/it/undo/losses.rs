//! What cannot be kept is asked about before it is lost, and a full disk can be cleared.

use serde_json::json;

use super::stage::*;
use crate::harness::*;

fn cramped() -> Stage {
    let stage = Stage::with("seq 400000 > big; mkdir node_modules; cp big node_modules");
    stage.config(json!({ "undo": { "max_store_mib": 1 } }));
    stage
}

#[test]
fn with_nobody_to_ask_the_write_fails_and_the_result_says_why() {
    for flags in [&[][..], &["--autonomy", "never_ask"]] {
        let stage = cramped();
        let start = stage.tree();
        let model = Model::script([shell("echo lost > big; true")]);
        stage.run(&model, flags).finish();
        start.assert_is_in(&stage, "big");
        for part in ["A change to big was stopped", "undo.max_store_mib"] {
            assert_has(&model.results()[0], part);
        }
    }
}

#[test]
fn the_write_waits_for_an_answer() {
    for (answer, expected) in [("y\n", "lost\n"), ("n\n", "1\n")] {
        let stage = cramped();
        let model = Model::script([shell("echo lost > big")]);
        let running = stage.run(&model, &[]).start_in_terminal();
        running.wait_for("Allow?", 1);
        assert_eq!(stage.sh("wc -l < big"), "400000\n");
        running.type_keys(answer);
        let ended = running.finish();
        assert_has(&ended.stderr, "could not keep big");
        assert_eq!(stage.sh("head -1 big"), expected);
        assert_eq!(ended.stderr.contains("not restorable by undo: big"), answer == "y\n");
    }
}

#[test]
fn a_file_tool_is_held_to_the_same_rule() {
    let stage = Stage::with("seq 400000 > big");
    stage.config(json!({ "undo": { "max_file_mib": 1 } }));
    let model = Model::script([call("delete_file", json!({ "path": "big" }))]);
    stage.run(&model, &[]).finish();
    assert_has(&model.results()[0], "undo.max_file_mib");
    assert!(stage.exists("big"));
}

#[test]
fn a_deletion_needs_no_room_and_a_cache_no_question() {
    let stage = cramped();
    stage.work(&["rm big; echo new > node_modules/big"]);
    stage.cli("undo", 0);
    assert_eq!(stage.sh("wc -l < big; cat node_modules/big"), "400000\nnew\n");
}

#[test]
fn caches_are_given_up_before_older_turns() {
    let stage =
        Stage::with("echo 0 > a; mkdir target; touch target/CACHEDIR.TAG; seq 600000 > target/out");
    stage.config(json!({ "undo": { "max_store_mib": 2 } }));
    stage.work(&["echo 1 > a"]);
    stage.work(&["rm -r target; echo 2 > a"]);
    assert!(stage.store_size() < 1 << 20);
    assert_has(stage.cli("undo", 0), "left alone target");
    stage.cli("undo", 0);
    assert_eq!(stage.sh("ls; cat a"), "a\n0\n");
}

#[test]
fn a_cache_that_was_used_since_stays_whole() {
    let stage = Stage::with(
        "echo 0 > a; mkdir node_modules; echo 0 > node_modules/x; echo 0 > node_modules/y",
    );
    stage.work(&["echo 1 | tee a node_modules/x node_modules/y"]);
    stage.write("node_modules/x", "user\n");
    assert_has(stage.cli("undo", 0), "left alone node_modules (a cache");
    assert_eq!(stage.sh("cat a node_modules/*"), "0\nuser\n1\n");
}

#[test]
fn a_cache_that_the_user_has_added_to_stays_whole() {
    let stage = Stage::with("true");
    stage.work(&["mkdir -p node_modules/p; touch a node_modules/p/agents"]);
    stage.write("node_modules/p/users", "");
    assert_has(stage.cli("undo", 0), "left alone node_modules (a cache");
    assert_eq!(
        stage.sh("ls . node_modules/p | xargs"),
        ".: node_modules node_modules/p: agents users\n"
    );
}

#[test]
fn what_a_forced_undo_replaced_outlasts_pruning() {
    let stage = cramped();
    stage.work(&["echo 1 > a"]);
    stage.sh("cp big a");
    stage.cli("undo --force", 0);
    stage.work(&["touch b"]);
    stage.cli("redo", 0);
    stage.sh("cmp a big");
    assert_has(stage.cli("undo --project node_modules", 1), "name that with --project");
}

/// Runs a script with the project and the home folder on a disk of 16 MiB, which only it sees.
#[test]
fn undo_clears_a_disk_that_the_turn_filled() {
    for fill in ["cat /dev/zero > junk", "mkdir junk; cat /dev/zero | split -b 20k - junk/"] {
        let stage = Stage::with("mkdir ../disk");
        let model = Model::script([shell(&format!("echo agent > a; {fill}"))]);
        let script = format!(
            r#"mount -t tmpfs -o size=16m disk ../disk; cd ../disk; mkdir home project; export HOME=$PWD/home
            cd project; echo 0 > a; "$@" > /dev/null 2>&1; test -e junk && echo filled
            '{EXECUTABLE}' undo | tail -1; ls; cat a; df --output=pcent . | tail -1"#
        );
        let run = stage.run(&model, &[]);
        let mut command = stage.program("unshare");
        command.args(["-rm", "sh", "-c", &script, "-", EXECUTABLE]).args(run.get_args());
        let ended = command.finish();
        let (said, used) = ended.stdout.trim_end().rsplit_once('\n').expect(&ended.stderr);
        assert!(said.starts_with("filled\n") && said.ends_with("\na\n0"), "{ended:?}");
        assert!(used.trim_matches([' ', '%']).parse::<u32>().unwrap() < 25, "{ended:?}");
    }
}

#[test]
fn a_store_on_another_file_system_keeps_copies() {
    let mut stage = Stage::with("mkdir d; seq 400000 > d/big; echo 0 > d/a; echo 0 > b; ln b c");
    let elsewhere = World::under("/dev/shm");
    stage.world.home = elsewhere.home.clone();
    let start = stage.tree();
    stage.work(&["mv d e; rm e/a; echo 1 >> b; chmod 600 e/big"]);
    let end = stage.tree();
    for (words, tree) in [("undo", &start), ("redo", &end), ("undo", &start)] {
        tree.assert_is_in(&stage, &stage.cli(words, 0));
    }
}
