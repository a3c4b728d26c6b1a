//! Git's own state goes back with the files, or nothing does.

use super::stage::*;
use crate::harness::*;

const NEVER_ASK: &[&str] = &["--autonomy", "never_ask"];
const OFF: &[&str] = &["--autonomy", "never_ask", "--sandbox", "off"];

fn repository() -> Stage {
    let stage = Stage::with("echo 0 > a; mkdir sub; echo 0 > sub/b");
    stage.git_init();
    stage.sh("git switch -qc other; echo other > a; touch theirs; git add -A; git commit -qm other
        git switch -q main; echo 1 > sub/b; git commit -qam second
        echo stashed > a; git stash -q; echo unsaved > sub/b");
    stage
}

fn state(stage: &Stage) -> String {
    stage.sh("git fsck --no-dangling 2>&1; git status -sb; git for-each-ref; git stash list; git ls-files -s")
}

#[test]
fn what_a_git_command_did_is_undone_and_redone() {
    for commands in [
        &["git commit -qam agent"][..],
        &["git stash -q", "git switch -q other"],
        &["git reset -q --hard HEAD~"],
        &["git branch -D other"],
        &["git stash drop"],
        &["git add -A", "git tag v1", "git switch -qc feature/new"],
        &["git gc -q --prune=now"],
    ] {
        for flags in [NEVER_ASK, OFF] {
            let stage = repository();
            let start = (stage.tree(), state(&stage));
            let results = stage.work_with(flags, commands);
            let end = (stage.tree(), state(&stage));
            for (words, (tree, git)) in [("undo", &start), ("redo", &end), ("undo", &start)] {
                let said = format!("{commands:?} {flags:?} {results:?} {}", stage.cli(words, 0));
                tree.assert_is_in(&stage, &said);
                assert_eq!(&state(&stage), git, "{said}");
            }
        }
    }
}

#[test]
fn two_branches_are_never_mixed() {
    for (users, flag, refusal) in [
        ("echo mine > a", "", "a cannot be restored with it"),
        ("git commit -q --allow-empty -m mine", "", "HEAD has moved"),
        ("touch new; git add new", "", ".git/index cannot be restored"),
        ("git switch -qc third", " --force", "Switch back"),
    ] {
        let stage = repository();
        stage.sh("git checkout -q .");
        stage.work_with(NEVER_ASK, &["git switch -q other"]);
        stage.sh(users);
        let (tree, git) = (stage.tree(), state(&stage));
        assert_has(stage.cli(&format!("undo{flag}"), 1), refusal);
        tree.assert_is_in(&stage, users);
        assert_eq!(state(&stage), git);
    }
}

#[test]
fn a_switch_by_the_user_in_the_middle_of_a_turn_stops_undo() {
    let stage = repository();
    stage.sh("git checkout -q .");
    let model = Model::script([shell(&format!("touch made; {AWAIT_GO}"))]);
    let running = stage.run(&model, &[]).start();
    wait_until("the command has written", || stage.exists("made"));
    stage.sh("git switch -q other; touch go");
    running.finish().exits(0);
    assert_has(stage.cli("undo", 1), "HEAD has moved");
    stage.sh("git switch -q main");
    stage.cli("undo", 0);
    assert!(!stage.exists("made"));
}

#[test]
fn a_refreshed_index_is_no_change() {
    let stage = repository();
    stage.work_with(OFF, &["echo agent > a"]);
    stage.work_with(
        OFF,
        &["touch -d yesterday sub/b; git checkout -q -- sub/b; echo unsaved > sub/b; git status"],
    );
    assert_has(stage.cli("undo", 0), "restored   a");
}

#[test]
fn a_commit_in_a_linked_worktree_is_undone() {
    let mut stage = repository();
    stage.sh("git worktree add -q ../linked other");
    stage.world.project = stage.root.join("linked");
    let (tree, git) = (stage.tree(), state(&stage));
    stage.work_with(NEVER_ASK, &["echo agent > a", "git commit -qam agent"]);
    assert_has(stage.sh("git log -1 --format=%s"), "agent");
    assert_has(stage.cli("diff", 0), "Git's own state changed: .git/refs/heads/other");
    tree.assert_is_in(&stage, &stage.cli("undo", 0));
    assert_eq!(state(&stage), git);
}

#[test]
fn a_new_repository_goes_whole_or_stays_whole() {
    for (users, code, left) in [("true", 0, "a\n"), ("git branch mine", 1, ".git\na\n")] {
        let stage = Stage::with("echo 0 > a");
        stage.work_with(NEVER_ASK, &["git init -q", "git add a", "git commit -qm agent"]);
        stage.sh(users);
        stage.cli("undo", code);
        assert_eq!(stage.sh("ls -A; test ! -e .git || git fsck 2>/dev/null"), left);
    }
}

#[test]
fn a_ref_goes_back_by_its_value_or_not_at_all() {
    for (agents, users) in [
        ("git commit -qam agent", "git gc -q"),
        ("git tag v1", "git pack-refs --all"),
        ("git branch feature", "git worktree add -q ../linked feature"),
        ("git branch -D other", "git reflog expire --expire=now --all; git gc -q --prune=now"),
    ] {
        let stage = repository();
        stage.sh("git gc -q");
        stage.sh("git branch -f other $(git commit-tree -m only HEAD^{tree})");
        stage.work_with(NEVER_ASK, &[agents]);
        stage.sh(users);
        let git = state(&stage);
        assert_has(stage.cli("undo", 1), "nothing was changed");
        assert_eq!(state(&stage), git, "{agents}");
    }
}

#[test]
fn the_users_packed_branches_stay_when_the_turns_come_back() {
    let stage = repository();
    stage.sh("git pack-refs --all");
    stage.work_with(NEVER_ASK, &["git branch -D other"]);
    stage.sh("git branch mine; git pack-refs --all");
    for (words, branches) in [("undo", "main\nmine\nother\n"), ("redo", "main\nmine\n")] {
        stage.cli(words, 0);
        assert_eq!(stage.sh("git branch --format='%(refname:short)'"), branches);
    }
}
