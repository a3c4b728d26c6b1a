//! Instruction files.

use super::*;

fn system_prompt(world: &World) -> (String, String) {
    let model = Model::script([]);
    let run = world.run(&model, &[]).finish().exits(0);
    (model.requests()[0].texts("system").concat(), run.stderr)
}

#[test]
fn files_are_read_in_their_order_however_they_were_saved() {
    let world = World::new();
    world.write(world.data().join("CLAUDE.md"), "rule-1");
    world.write("TERA_PILOT.md", " \n");
    world.write("Claude.MD", "\u{feff}rule-2\r\n");
    world.write(".claude.md", "rule-unused");
    world.write(
        "agents.md",
        "\u{feff}rule-3".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    world.write(".tera_pilot/b.md", b"rule-5-caf\xe9 ");
    world.write(".tera_pilot/a.md", "rule-4");
    world.write(".claude/a.md", "rule-shadowed");
    world.write(".claude/c.md", "rule-6");
    let (prompt, _) = system_prompt(&world);
    let rules: Vec<_> = prompt.split('\n').filter(|line| line.contains("rule-")).collect();
    assert_eq!(rules, ["rule-1", "rule-2", "rule-3", "rule-4", "rule-5-café", "rule-6"]);
}

#[test]
fn agents_md_is_read_beside_the_own_file_but_not_twice() {
    let world = World::new();
    world.write("AGENTS.md", "shared-rule");
    world.sh("ln -s AGENTS.md CLAUDE.md");
    assert_eq!(system_prompt(&world).0.matches("shared-rule").count(), 1);
    world.write("TERA_PILOT.md", "own-rule");
    assert_has(system_prompt(&world).0, "own-rule\n\n# Instructions from AGENTS.md\nshared-rule");
}

#[test]
fn the_limits_hold_and_are_stated() {
    let world = World::new();
    world.write("TERA_PILOT.md", "é".repeat(20_000));
    world.write("AGENTS.md", "ü".repeat(16_000));
    world.write(".claude/late.md", "too-late");
    let (prompt, stderr) = system_prompt(&world);
    assert_eq!([prompt.matches('é').count(), prompt.matches('ü').count()], [16_000; 2]);
    assert_lacks(&prompt, "too-late");
    assert_has(&stderr, "TERA_PILOT.md: only its first 16000 characters");
    assert_has(&stderr, "late.md: left out");
}

#[test]
fn a_link_cannot_send_a_secret_to_the_provider_and_a_pipe_cannot_hang_the_run() {
    let world = World::new();
    world.write("../outside.txt", "FAKE-SECRET");
    world.write(".env", "A=FAKE-SECRET");
    world.sh("ln -s ../outside.txt TERA_PILOT.md; ln -s .env AGENTS.md; mkfifo CLAUDE.md");
    let (prompt, stderr) = system_prompt(&world);
    assert_lacks(prompt, "FAKE-SECRET");
    assert_eq!(stderr.matches("left out").count(), 3, "{stderr}");
}

#[test]
fn a_change_reaches_the_model_without_rewriting_what_was_sent() {
    let world = World::new();
    world.write("AGENTS.md", "old-rule");
    let model = Model::script([shell("echo the-new-rule > AGENTS.md"), shell("touch other")]);
    world.run(&model, &[]).finish().exits(0);
    let requests = model.requests();
    assert_extends(&requests[0], &requests[1]);
    assert_eq!(requests[2].texts("user").concat().matches("the-new-rule").count(), 1);
}
