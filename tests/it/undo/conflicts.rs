//! Undo spares what the user did, and whatever `--force` replaces can be had back.

use tera_pilot::audit::Log;
use tera_pilot::checkpoint::{Asker, Restore, Scope};
use tera_pilot::config::DataDir;
use tera_pilot::protocol::OnConflict;

use super::stage::*;
use crate::harness::*;

#[test]
fn a_file_changed_afterwards_is_left_until_forced_and_redo_gives_it_back() {
    let stage = Stage::with("echo 0 > a; echo 0 > b; echo 0 > c");
    stage.turn(1, "echo first > c");
    stage.turn(2, "echo agent > a; echo agent > b");
    stage.sh("echo user > b; echo user > mine");
    let all = || stage.sh("cat a b c mine").replace('\n', " ");

    assert_has(stage.cli("undo --dry-run", 0), "left alone b (it has changed since");
    assert_eq!(all(), "agent user first user ");
    assert_has(stage.cli("undo", 1), "left alone b (it has changed since");
    assert_eq!(all(), "0 user first user ");
    assert_has(stage.cli("undo --force", 0), "Undid turn 2");
    assert_eq!(all(), "0 0 first user ");
    stage.cli("redo", 0);
    assert_eq!(all(), "agent user first user ");
}

#[test]
fn a_plain_undo_goes_on_past_what_was_left_alone() {
    let stage = Stage::with("true");
    stage.turn(1, "touch a");
    stage.turn(2, "touch b");
    stage.write("b", "user");
    stage.cli("undo", 1);
    assert_has(stage.cli("undo", 0), "Undid turn 1");
    assert_has(stage.cli("undo --force", 1), "nothing to undo");
    assert_eq!(stage.sh("ls; cat b"), "b\nuser");
}

#[test]
fn redo_spares_the_user_too() {
    let stage = Stage::with("echo 0 > a");
    stage.turn(1, "echo agent > a");
    stage.cli("undo", 0);
    stage.write("a", "user");
    assert_has(stage.cli("redo", 1), "left alone a");
    stage.cli("redo --force", 0);
    assert_eq!(stage.read("a"), "agent\n");
    stage.cli("undo", 0);
    assert_eq!(stage.read("a"), "user");
    stage.cli("redo", 0);
    assert_has(stage.cli("redo", 1), "nothing to redo");
}

#[test]
fn what_the_user_edits_between_calls_is_not_the_turns() {
    let stage = Stage::with("echo 0 > shared; echo 0 > mine");
    let turn = stage.begin(1);
    stage.step(&turn, Scope::Scanned, "echo agent >> shared");
    stage.sh("echo user >> shared; echo user > mine; touch new");
    let changes = stage.step(&turn, Scope::Scanned, "echo lost > shared");
    assert_eq!(summary(&changes), "modified shared");
    stage.sh("touch last");
    turn.finish().unwrap();

    assert_has(stage.cli("undo", 1), "shared (you edited it during the turn");
    assert_eq!(stage.sh("cat shared mine new last"), "0\nagent\nuser\nuser\n");
    stage.cli("undo --force", 0);
    assert_eq!(stage.sh("cat shared mine new last"), "0\nuser\n");
    stage.cli("redo", 0);
    assert_eq!(stage.read("shared"), "0\nagent\nuser\n");
}

#[test]
fn a_new_folder_stays_while_it_holds_a_file_of_the_users() {
    let stage = Stage::with("true");
    stage.turn(1, "mkdir -p d/e; touch d/e/agent");
    stage.write("d/e/mine", "");
    assert_has(stage.cli("undo --force", 0), "left alone d/e (the folder holds files");
    assert_eq!(stage.sh("find d"), "d\nd/e\nd/e/mine\n");
}

#[test]
fn a_folder_that_the_user_removed_comes_back_only_by_force() {
    let stage = Stage::with("mkdir -p d/e; echo 0 > d/e/a");
    stage.turn(1, "rm d/e/a");
    stage.sh("rm -r d");
    assert_has(stage.cli("undo", 1), "its folder is gone");
    stage.cli("undo --force", 0);
    assert_eq!(stage.read("d/e/a"), "0\n");
    stage.cli("redo", 0);
    assert!(!stage.exists("d"));
}

#[test]
fn a_file_that_the_scan_could_not_keep_is_never_lost() {
    let stage = Stage::with("echo 0 > a; truncate -s 11G big");
    stage.turn(1, "mv big a");
    assert_has(stage.cli("undo", 1), "left alone a");
    assert_eq!(stage.sh("stat -c %s a"), "11811160064\n");
}

#[test]
fn what_may_be_the_only_copy_of_a_deleted_large_file_stays_until_forced() {
    for (command, copy) in
        [("gzip dev.db", "dev.db.gz"), ("mv dev.db old; truncate -s 9K old", "old")]
    {
        let mut stage = Stage::with("seq 200000 > dev.db");
        stage.limits.max_file_mib = Some(1);
        stage.turn(1, &format!("{command}; echo small > note"));
        assert_has(stage.cli("undo", 1), &format!("{copy} (it may be all that is left"));
        assert_eq!(stage.sh("ls").trim(), copy);
        stage.cli("undo --force", 0);
        assert_eq!(stage.sh("ls"), "");
    }
}

/// A project with a file deep inside a cache, all of it older than the next turn.
fn aged_project() -> Stage {
    let stage = Stage::with(
        "mkdir -p data/in/deep; touch data/CACHEDIR.TAG; echo only > data/in/deep/x; echo 0 > a",
    );
    std::thread::sleep(std::time::Duration::from_millis(150));
    stage
}

#[test]
fn a_file_moved_out_of_a_cache_stays_until_forced() {
    let cases: [(&[&str], &str); 6] = [
        (&["mv data/in/deep/x x"], "x"),
        (&["mv data/in/deep/x x; echo more >> x"], "x"),
        (&["mv data/in/deep/x a"], "a"),
        (&["mv data/in/deep out"], "out/x"),
        (&["mv data/in/deep/x x", "mv x y"], "y"),
        (&["mv data/in/deep/x x", "(cat x; echo more) > t; mv t x"], "x"),
    ];
    for (commands, place) in cases {
        let stage = aged_project();
        let turn = stage.begin(1);
        for command in commands.iter().chain(&["echo made > note"]) {
            stage.step(&turn, Scope::Scanned, command);
        }
        turn.finish().unwrap();
        assert_has(stage.cli("undo", 1), &format!("{place} (it was moved here"));
        assert_has(stage.read(place), "only");
        assert!(!stage.exists("note"), "{commands:?}");
        stage.cli("undo --force", 0);
        assert_eq!(stage.sh("ls; cat a"), "a\ndata\n0\n", "{commands:?}");
    }
}

#[test]
fn an_old_file_that_was_renamed_linked_or_copied_is_not_taken_for_one_moved_in() {
    let stage = aged_project();
    let start = stage.tree();
    let mut command = "ln a linked; mv a b; echo more >> b".to_owned();
    // Without birth times, a copy that keeps its modification time looks old too.
    if stage.project.join("a").metadata().unwrap().created().is_ok() {
        command += "; cp -p data/in/deep/x copy; tar -cf - -C data in | tar -xf -";
    }
    stage.turn(1, &command);
    start.assert_is_in(&stage, &stage.cli("undo", 0));
}

#[test]
fn nothing_is_written_through_a_link() {
    let stage = Stage::with("mkdir d ../out; for f in a b d/c d/gone; do echo 0 > $f; done");
    stage.turn(1, "for f in a b d/c d/new; do echo 1 > $f; done; rm d/gone");
    stage.sh("for f in a b c new; do echo 1 > ../out/$f; done
        rm -r a b d; ln -s ../out/a a; ln ../out/b b; ln -s ../out d");
    let outside = Tree::of(&stage.root.join("out"));
    assert_has(stage.cli("undo --force", 1), "d/c (a link or a file has replaced its folder");
    assert!(Tree::of(&stage.root.join("out")) == outside);
    assert_eq!(stage.sh("cat a b"), "0\n0\n");
}

#[test]
fn after_a_commit_undo_needs_force_and_reverts_only_the_turns_paths() {
    let stage = Stage::with("echo 0 > a; echo 0 > b");
    stage.git_init();
    stage.turn(1, "echo agent > a");
    stage.sh("echo user > b; git commit -qam later");
    assert_has(stage.cli("undo", 1), "HEAD has moved since turn 1");
    assert_has(stage.cli("undo --dry-run", 0), "needs --force");
    assert_eq!(stage.sh("cat a b"), "agent\nuser\n");
    assert_has(stage.cli("undo --force", 0), "HEAD has moved");
    assert_eq!(stage.sh("cat a b; git log --format=%s"), "0\nuser\nlater\nstart\n");
    stage.cli("redo", 0);
}

#[test]
fn rewind_takes_back_one_sessions_turns_from_a_number_on() {
    let stage = Stage::with("echo 0 > a");
    for number in [1, 2, 4] {
        stage.turn(number, &format!("echo {number} > a; touch t{number}"));
    }
    let other = stage.begin_in("other", 3);
    stage.step(&other, Scope::Scanned, "touch other");
    other.finish().unwrap();
    let log = Log::open(&DataDir::at(stage.data()), &stage.project, "session").unwrap();
    let rewind = |turn| {
        let asker = Asker::Session { id: "session", log: &log };
        stage.checkpoints().restore(Restore::Rewind(turn), OnConflict::Keep, asker).unwrap()
    };
    assert_eq!(rewind(5).restoration.changes, []);
    assert_eq!(summary(&rewind(2).restoration.changes), "modified a, deleted t2, deleted t4");
    assert_eq!(stage.sh("cat a; ls"), "1\na\nother\nt1\n");
    assert_has(stage.cli("redo", 0), "Redid turn 2");
}

#[test]
fn a_restore_is_logged_and_does_not_happen_without_its_log() {
    let stage = Stage::with("true");
    stage.turn(1, "touch a");
    stage.write(stage.data().join("audit"), "in the way");
    stage.cli("undo", 3);
    assert!(stage.exists("a"));
    stage.sh("rm ../home/.tera_pilot/audit");
    for words in ["undo -n", "undo", "redo"] {
        stage.cli(words, 0);
    }
    let log = stage.sh("cat ../home/.tera_pilot/audit/*/session.jsonl");
    let records = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let logged = records.filter_map(|line| {
        let (kind, data) = (line["record"]["kind"].as_str()?, &line["record"]["data"]);
        Some(format!("{kind} {} {}", data["action"].as_str()?, data["changes"][0]["kind"]))
    });
    let expected = [
        "restore_intent undo null",
        "restore_result undo \"deleted\"",
        "restore_intent redo null",
        "restore_result redo \"created\"",
    ];
    assert_eq!(logged.collect::<Vec<_>>(), expected);
}

#[test]
fn the_diff_applies_as_a_patch() {
    let stage = Stage::with("seq 20 > a; printf end > b; echo gone > c; touch x");
    stage
        .turn(1, "sed -i s/7/seven/ a; printf ing >> b; rm c; chmod +x x; mkdir d; ln -s ../a d/l");
    let end = stage.tree();
    stage.write("../patch", stage.cli("diff", 0));
    stage.cli("undo", 0);
    assert_has(stage.cli("diff", 0), "nothing to undo");
    stage.sh("git apply ../patch");
    end.assert_is_in(&stage, &stage.read("../patch"));
}

#[test]
fn the_diff_withholds_secrets_and_control_characters_and_is_bounded() {
    let stage = Stage::with("echo KEY=hunter2 > .env; echo KEY=swordfish > .env.local");
    stage.turn(
        1,
        r#"echo MORE=1 >> .env; mv .env.local notes; printf '\033[2J\n' > "$(printf 'e\033\nvil')"
        printf '\0' > bin; for n in 1 2 3 4 5 6; do seq 140000 > z$n; done"#,
    );
    let diff =
        stage.checkpoints().diff(None, &|path| path.to_string_lossy().starts_with(".env")).unwrap();
    let (patch, said) = (stage.cli("diff", 0), stage.cli("undo", 0));
    for hidden in ["hunter2", "swordfish", "e\x1b", "\nvil"] {
        assert!([&diff, &patch, &said].iter().all(|text| !text.contains(hidden)), "{hidden:?}");
    }
    assert!(!patch.contains('\x1b') && patch.contains("# .env changed, and is secret"));
    for shown in ["b/.env\n# The content is secret", "Binary files", "# Not shown: 2 more paths"] {
        assert!(diff.contains(shown), "{shown:?}");
    }
    assert!(diff.len() < 5 << 20);
}
