//! No guard is dropped in silence, and no code of the model's runs outside the sandbox unasked.

use super::*;

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({ "path": path, "content": content }))
}

#[test]
fn a_trusted_guard_that_cannot_be_read_or_has_changed_stops_the_run() {
    let guards = json!({ "hooks": { "before_tool": [{ "command": "exit 1" }] } }).to_string();
    for broken in [&guards[..guards.len() - 1], &guards.replace("exit 1", "exit 2")] {
        let (world, model) = (World::new(), Model::script([write("made", "")]));
        world.write(".tera_pilot/hooks.json", &guards);
        world.tera(&["trust", "--yes"]).finish().exits(0);
        world.write(".tera_pilot/hooks.json", broken);
        assert_has(world.run(&model, &[]).finish().exits(3).stderr, ".tera_pilot/hooks.json");
        assert!(model.requests().is_empty());

        // Hooks that were never in force guard nothing.
        world.tera(&["trust", "--revoke"]).finish().exits(0);
        world.run(&model, &[]).finish().exits(0);
    }
}

#[test]
fn an_unknown_key_is_named_with_the_nearest_right_one() {
    let world = World::new();
    let stderr = || world.run(&Model::script([]), &[]).finish().exits(0).stderr;
    let entry = json!({ "temprature": 1 });
    world.config(
        json!({ "autonomy": "always_ask", "local-only": true, "providers": { "a": entry } }),
    );
    let told = stderr();
    for (given, meant) in [
        ("autonomy", "agent_autonomy"),
        ("local-only", "local_only"),
        ("providers.a.temprature", "providers.a.temperature"),
    ] {
        assert_has(&told, &format!("{given:?} has no effect. Did you mean {meant:?}?"));
    }
    std::fs::copy(fixture("v2/config.json"), world.data().join("config.json")).unwrap();
    assert_lacks(stderr(), "no effect");
}

#[test]
fn hooks_that_git_reaches_through_husky_or_a_link_are_protected() {
    let world = World::new();
    world.write(".husky/_/pre-commit", ". \"$(dirname \"$0\")/h\"\n");
    let hooks = [".husky/pre-commit", "scripts/pre-push"];
    hooks.iter().for_each(|hook| world.write(hook, "true\n"));
    world.write(
        "edit.sh",
        "for f in .husky/pre-commit scripts/pre-push scripts/other; do echo x >> $f; done",
    );
    world.git_init();
    world.sh("git config core.hooksPath .husky/_; ln -s ../../scripts/pre-push .git/hooks");
    let calls = vec![
        shell("sh edit.sh"),
        write(hooks[0], "x"),
        write(".husky/commit-msg", "x"),
        write(hooks[1], "x"),
    ];
    let results = keeps(&world, &[], calls);
    results[1..].iter().for_each(|result| assert_has(result, "your own git obeys"));
    assert_eq!(hooks.map(|hook| world.read(hook)), ["true\n"; 2]);
    assert!(world.exists("scripts/other") && !world.exists(".husky/commit-msg"));
}
