//! `demo`.

use super::*;

#[test]
fn the_demo_needs_only_a_shell_and_leaves_the_user_s_data_alone() {
    let world = World::new();
    world.sh("mkdir ../bin ../tmp; ln -s /bin/sh ../bin/sh");
    let mut demo = world.tera(&["demo"]);
    demo.env("PATH", world.root.join("bin")).env("TMPDIR", world.root.join("tmp"));
    let run = demo
        .env("TERA_PILOT_PROVIDER", "openai")
        .env("TERA_PILOT_AUTONOMY", "always_ask")
        .finish()
        .exits(0);
    let shown = run.stderr + &run.stdout;
    for part in [
        "scripted",
        "FAIL: 4 at 250 cents",
        "tests passed",
        "Read-only file system",
        "byte for byte",
        "intact",
        "rejected",
    ] {
        assert_has(&shown, part);
    }
    assert_lacks(&shown, "FAKE-KEY");
    assert_eq!(world.sh("cd ../tmp/*/project; sh test.sh"), "3 tests passed\n");
    assert!(!world.exists(world.data()));
}
