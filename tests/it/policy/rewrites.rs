//! Git commands that must write what the sandbox keeps read-only.

use super::*;
#[cfg(target_os = "linux")]
use {
    super::gate::{answering, statuses},
    crate::harness::{Launch, Model, assert_has, call, shell},
};

#[test]
fn a_git_command_that_rewrites_config_needs_to_leave_the_sandbox() {
    let world = project();
    let policy = load(&world);
    let rewrites = [
        "git config user.name x",
        "git remote add a b",
        "git push -qu origin main",
        "git pull --set-upstream origin main",
        "git switch --track origin/a",
        "git branch -u origin/a",
        "git branch -M a b",
        "git submodule update --init",
        "cd src && git worktree remove a",
    ];
    for command in rewrites {
        let told = |situation| wording(&policy.judge(&[run(command)], &situation));
        assert!(told(USUAL).contains("outside_sandbox: true"), "{command}");
        let never = Situation { autonomy: Autonomy::NeverAsk, ..USUAL };
        assert!(!told(never).contains("outside_sandbox"), "{command}");
    }
    check_commands(&policy, UNCONFINED, "ask", &rewrites);
    for situation in [
        USUAL,
        LANDLOCK,
        Situation { autonomy: Autonomy::NeverAsk, ..USUAL },
        Situation { sandbox: SandboxMode::On, ..USUAL },
        Situation { mode: Mode::Plan, ..USUAL },
    ] {
        check_commands(&policy, situation, "refuse", &rewrites);
    }
    let confined = [
        "git push origin main",
        "git switch --no-track -c a origin/a",
        "git checkout --theirs a",
        "git worktree add a",
        "git init && git config user.name x",
        "cd /tmp/scratch && git remote add a b",
    ];
    check_commands(&policy, USUAL, "ask+git", &confined);
    let outside =
        run_as("make && git push -u origin a", CommandSource::Model, Confinement::Outside);
    let question = wording(&policy.judge(&[outside], &USUAL));
    assert!(question.contains("records an upstream") && question.contains("So would `make`"));
}

/// A clone with a linked worktree, and a submodule that is one commit ahead.
#[cfg(target_os = "linux")]
fn clone() -> World {
    let world = World::new();
    world.git_init();
    world.sh("git clone -q . ../remote; git -C ../remote branch topic
        git remote add origin ../remote; git fetch -q origin; git worktree add -q linked
        git -c protocol.file.allow=always submodule -q add $PWD/../remote module
        git commit -qm module; git -C module commit -q --allow-empty -m ahead");
    world
}

#[cfg(target_os = "linux")]
const COMMANDS: [&str; 4] = [
    "git submodule update",
    "git worktree remove linked",
    "git branch -m main trunk",
    "git switch --track origin/topic",
];

#[cfg(target_os = "linux")]
#[test]
fn after_a_yes_such_a_command_is_done_whole() {
    let world = clone();
    let outside = |command| serde_json::json!({ "command": command, "outside_sandbox": true });
    let model = Model::script(COMMANDS.map(|it| call("execute_command", outside(it))));
    answering(&mut world.run(&model, &[]), &["y"; 4]).exits(0);
    assert_eq!(world.sh("git -C module log -1 --format=%s"), "start\n");
    assert!(!world.exists("linked") && !world.exists(".git/worktrees/linked"));
    assert_eq!(world.sh("git log -1 --format=%s trunk"), "module\n");
    assert_eq!(world.sh("git config branch.topic.remote"), "origin\n");
}

#[cfg(target_os = "linux")]
#[test]
fn at_never_ask_nothing_is_half_done_and_the_alternatives_work() {
    let world = clone();
    let state = || world.sh("git branch -a; git worktree list; ls linked/.git; cat .git/config");
    let (before, flags) = (state(), ["--autonomy", "never_ask", "--json"]);
    let model = Model::script(COMMANDS.map(shell));
    assert_eq!(statuses(&world.run(&model, &flags).finish()), ["rejected"; 4]);
    assert_eq!(state(), before);
    let advice = ["git -C PATH checkout COMMIT", "to the user", "git switch -c", "--no-track"];
    model.results().iter().zip(advice).for_each(|(result, advice)| assert_has(result, advice));

    let checkout = format!("git -C module checkout {}", world.sh("git rev-parse HEAD:module"));
    let alternatives = [
        checkout.trim(),
        "git switch -c trunk main",
        "git branch -d main",
        "git switch --no-track -c topic origin/topic",
    ];
    let model = Model::script(alternatives.map(shell));
    assert_eq!(statuses(&world.run(&model, &flags).finish()), ["ok"; 4], "{:?}", model.results());
    assert_eq!(world.sh("git -C module log -1 --format=%s"), "start\n");
}
