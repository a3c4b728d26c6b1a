//! What a scan records, and that undo and redo restore it exactly.

use tera_pilot::CancelToken;
use tera_pilot::checkpoint::Scope;

use super::stage::*;
use crate::harness::*;

const GIT: &str = "git init -q; git add -A; git commit -qm start";

/// Whether a set-up and a command give these changes, which undo and redo then reverse exactly.
#[track_caller]
fn round_trip(setup: &str, command: &str, expected: &str) {
    let stage = Stage::with(setup);
    let start = stage.tree();
    assert_eq!(summary(&stage.turn(1, command).changes()), expected, "{command}");
    let end = stage.tree();
    for (words, tree) in [("undo -n", &end), ("undo", &start), ("redo", &end), ("undo", &start)] {
        let said = stage.cli(words, 0);
        tree.assert_is_in(&stage, &format!("{command}\n{said}"));
    }
}

#[test]
fn every_kind_of_change_is_undone_and_redone_without_git() {
    for (setup, command, expected) in [
        ("echo one > a", "echo two > a", "modified a"),
        ("echo one > a", "mv a b", "deleted a, created b"),
        ("touch a", "chmod 751 a", "modified a"),
        ("mkdir d", "chmod 1700 d", "modified d"),
        ("mkdir -p e/f", "rm -r e; mkdir g", "deleted e, deleted e/f, created g"),
        ("ln -s /nowhere l", "ln -sfn ../out l; ln -s l m", "modified l, created m"),
        ("echo 1 > x", "rm x; mkdir x; touch x/y", "modified x, created x/y"),
        ("mkdir x t; touch x/y t/y", "rm -r x; ln -s t x", "modified x, deleted x/y"),
        ("printf t > x", "rm x; ln -s t x", "modified x"),
        ("mkdir a; touch a/b a.b a-b", "rm -r a a.b", "deleted a, deleted a.b, deleted a/b"),
        ("echo 1 > a; ln a b", "echo 2 >> a", "modified a, modified b"),
        (r#"touch "$(printf 'caf\351')""#, "mv caf* 文", r"deleted caf\xe9, created 文"),
        ("echo one > a; touch -r a ../t", "echo two > a; touch -r ../t a", "modified a"),
        ("mkdir r; echo 1 > r/a; chmod 555 r", "chmod 755 r; rm r/a; chmod 555 r", "deleted r/a"),
        ("touch a b", "touch a; echo 1 > b; touch c; rm c", "modified b"),
    ] {
        round_trip(setup, command, expected);
    }
}

#[test]
fn bytes_are_exact_whatever_git_would_convert() {
    let setup = r"printf '* text eol=lf filter=up\n' > .gitattributes; printf 'a\r\nb\n' > t
        git init -q; git config filter.up.clean 'tr a-z A-Z'; git add -A 2>/dev/null";
    round_trip(setup, r"printf '\377\r\n' > t", "modified t");
}

#[test]
fn ignored_and_large_files_are_covered_and_so_is_a_cache_that_git_tracks() {
    let big = "head -c 2000000 /dev/zero >";
    let ignored =
        format!("printf '*.log\nbuild/\n' > .gitignore; mkdir -p build/in; {big} build/in/a");
    round_trip(
        &format!("{ignored}; {big} b.log"),
        "rm b.log; echo >> build/in/a",
        "deleted b.log, modified build/in/a",
    );
    let vendored = format!("mkdir -p env/lib; touch env/pyvenv.cfg env/lib/a; {GIT}");
    round_trip(&vendored, "echo 1 > env/lib/a", "modified env/lib/a");
    round_trip("true", "mkfifo pipe", "created pipe");
}

#[test]
fn past_the_limit_on_files_ignored_folders_are_passed_over_first() {
    let mut stage =
        Stage::with("echo out > .gitignore; mkdir -p out/in; cd out/in; seq 20 | split -l1");
    stage.limits.max_files = Some(10);
    let turn = stage.turn(1, "touch a");
    assert_eq!(summary(&turn.changes()), "created a");
    assert_has(turn.take_notices().concat(), "passes over the folders that git ignores");
}

#[test]
fn a_change_of_ignore_rules_is_not_a_change_of_files() {
    let files = "mkdir -p out/deep; touch out/deep/a; head -c 2000000 /dev/zero > big";
    let ignore = "printf 'out\nbig\n' > .gitignore";
    round_trip(&format!("{files}; {ignore}"), "rm .gitignore", "deleted .gitignore");
    let command = format!("{ignore}; rm out/deep/a; echo >> big");
    round_trip(files, &command, "created .gitignore, modified big, deleted out/deep/a");
}

#[test]
fn what_is_not_covered_is_named_and_left_as_it_is() {
    let modules = "mkdir -p node_modules/pkg; touch node_modules/pkg/a node_modules/top";
    let crowded = "mkdir node_modules; cd node_modules; seq 5001 | xargs touch";
    for (setup, command, expected) in [
        (modules, "mkdir node_modules/new", "modified node_modules!"),
        (modules, "echo 1 > node_modules/top", "modified node_modules!"),
        (modules, "rm -r node_modules", "deleted node_modules!"),
        ("true", "mkdir out; touch out/CACHEDIR.TAG", "created out!"),
        (modules, "mv node_modules aside", "created aside!, deleted node_modules!"),
        (modules, "mv node_modules/pkg a", "created a!, modified node_modules!"),
        ("truncate -s 11G huge", "mv huge vast", "deleted huge!, created vast!"),
        (crowded, "touch node_modules/new", "modified node_modules!"),
    ] {
        let stage = Stage::with(setup);
        let turn = stage.turn(1, command);
        assert_eq!(summary(&turn.changes()), expected);
        let listing = stage.sh("find . -type f,p,d -printf '%p %s\n' | sort");
        let (notice, said) = (turn.take_notices().concat(), stage.cli("undo", 0));
        for change in turn.changes().iter().filter(|change| !change.restorable) {
            assert_has(&notice, &change.path);
            assert_has(&said, &format!("left alone {} (not restorable", change.path));
        }
        assert_eq!(stage.sh("find . -type f,p,d -printf '%p %s\n' | sort"), listing, "{command}");
    }
}

#[test]
fn folders_past_the_depth_limit_are_named() {
    let stage = Stage::with(&format!("mkdir -p {}", "d/".repeat(300)));
    let (covered, beyond) = ("d/".repeat(100), "d/".repeat(101));
    let turn = stage.turn(1, &format!("touch {covered}a {beyond}a"));
    assert_eq!(summary(&turn.changes()), format!("created {covered}a, modified {covered}d!"));
}

#[test]
fn a_cache_is_not_walked() {
    let stage = Stage::with("mkdir -p node_modules/pkg/lib; echo 1 > node_modules/pkg/lib/a");
    assert_eq!(stage.turn(1, "echo 2 > node_modules/pkg/lib/a").changes(), []);
    assert_has(stage.cli("undo", 1), "nothing to undo");
}

#[test]
fn the_files_of_a_nested_repository_are_covered() {
    round_trip(&format!("mkdir sub; cd sub; touch a; {GIT}"), "rm sub/a", "deleted sub/a");
}

#[test]
fn what_a_file_tool_touches_is_covered_in_a_cache_from_then_on() {
    let stage = Stage::with("mkdir -p node_modules/p/old; echo 1 > node_modules/p/old/a");
    let (start, turn) = (stage.tree(), stage.begin(1));
    let moved = paths(&["node_modules/p/old", "node_modules/q/new"]);
    stage.step(&turn, moved, "cd node_modules; mkdir q; mv p/old q/new");
    let changes = stage.step(&turn, Scope::Scanned, "echo 2 > node_modules/q/new/a");
    assert_eq!(summary(&changes), "modified node_modules/q/new/a");
    turn.finish().unwrap();
    start.assert_is_in(&stage, &stage.cli("undo", 0));
}

#[test]
fn a_background_job_is_covered_until_the_turn_ends() {
    let stage = Stage::with("echo 0 > a");
    let (start, turn, cancel) = (stage.tree(), stage.begin(1), CancelToken::new());
    let _job = turn.before(Scope::Scanned, &cancel).unwrap();
    stage.sh("echo job > a");
    let edit = turn.before(paths(&["a"]), &cancel).unwrap();
    assert_eq!(summary(&edit.earlier), "modified a");
    stage.sh("rm a; echo tool > a");
    assert_eq!(summary(&turn.after(edit).unwrap()), "modified a");
    stage.sh("echo job >> a; touch b");
    assert_eq!(summary(&turn.finish().unwrap()), "modified a, created b");
    start.assert_is_in(&stage, &stage.cli("undo", 0));
}

#[test]
fn policy_is_told_whether_a_path_could_be_brought_back() {
    let stage = Stage::with(&format!(
        "mkdir -p src/a node_modules/p data; touch src/a/b; ln -s src link; {GIT}; touch node_modules/p/x; truncate -s 11G data/x"
    ));
    let (turn, cancel) = (stage.begin(1), CancelToken::new());
    let covers = |path: &str| turn.covers(path.as_ref(), &cancel);
    for path in ["src", "src/a/b", "link", "absent/too", ".git"] {
        assert!(covers(path), "{path}");
    }
    for path in ["", "node_modules", "node_modules/p/x", "data", "link/a", ".."] {
        assert!(!covers(path), "{path}");
    }
    stage.step(&turn, Scope::Scanned, "rm data/x");
    assert!(covers("data"));
}

#[test]
fn a_snapshot_writes_nothing_in_the_project_or_its_git_folder() {
    let stage = Stage::with(&format!("mkdir d; touch d/a; {GIT}; touch untracked"));
    let stamps = || stage.sh("find . -printf '%p %C@\n' | sort");
    let before = stamps();
    stage.turn(1, "true");
    assert_eq!(stamps(), before);
    assert_eq!(stage.sh("find ../home/.tera_pilot -perm /077"), "");
}

#[test]
fn a_data_folder_inside_the_project_is_not_part_of_it() {
    let mut stage = Stage::with("mkdir home");
    stage.world.home = stage.project.join("home");
    assert_eq!(summary(&stage.turn(1, "touch a").changes()), "created a");
    stage.cli("undo", 0);
    assert!(!stage.exists("a"));
}

#[test]
fn a_large_project_is_scanned_alike_from_nothing_and_from_the_cache() {
    let stage = Stage::with("for d in $(seq 30); do mkdir $d; (cd $d; seq 60 | split -l1); done");
    let start = stage.tree();
    // Long enough for the stamps to be trusted.
    std::thread::sleep(std::time::Duration::from_millis(150));
    assert_eq!(summary(&stage.turn(1, "echo 9 > 7/xaa").changes()), "modified 7/xaa");
    let second = stage.turn(2, "echo 8 > 9/xaa; mv 3/xab 4/new");
    assert_eq!(summary(&second.changes()), "deleted 3/xab, created 4/new, modified 9/xaa");
    stage.cli("undo", 0);
    start.assert_is_in(&stage, &stage.cli("undo", 0));
}
