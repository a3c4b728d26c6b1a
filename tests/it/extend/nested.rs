//! Instruction files in subfolders.

use super::*;

fn project() -> World {
    let world = World::new();
    for folder in ["web", "web/app", "api", "node_modules/left-pad"] {
        world.write(format!("{folder}/AGENTS.md"), format!("rule-of-{folder}."));
        world.write(format!("{folder}/a.txt"), "text\n");
    }
    world
}

fn notes(request: &Request) -> String {
    request.texts("user")[1..].join("\n")
}

#[test]
fn a_folders_rules_come_once_when_work_reaches_it_and_requests_only_grow() {
    let world = project();
    let model = Model::script([
        call("grep", json!({ "pattern": "text" })),
        read("web/app/a.txt"),
        read("web/a.txt"),
        read("node_modules/left-pad/a.txt"),
        shell("echo more >> api/a.txt"),
    ]);
    world.run(&model, &[]).finish().exits(0);
    let requests = model.requests();
    assert_lacks(requests[1].body.to_string(), "rule-of");
    assert_eq!(
        notes(&requests[2]),
        "# Instructions from web/AGENTS.md, for work in web/\nrule-of-web.\n\n\
         # Instructions from web/app/AGENTS.md, for work in web/app/\nrule-of-web/app."
    );
    assert_eq!(notes(&requests[4]), notes(&requests[2]));
    assert_has(notes(&requests[5]), "rule-of-api.");
    assert_eq!(system_prompt(&requests[5]), system_prompt(&requests[0]));

    let model = Model::script([read("api/a.txt")]);
    world.run(&model, &["--continue"]).finish().exits(0);
    assert_eq!(notes(&model.requests()[1]).matches("rule-of-api.").count(), 1);
}

#[test]
fn equal_rules_in_two_folders_are_both_given_and_a_change_is_noticed() {
    let world = project();
    world.write("api/AGENTS.md", "rule-of-web.");
    let model = Model::script([
        read("web/a.txt"),
        read("api/a.txt"),
        shell("echo changed-rule > web/AGENTS.md"),
    ]);
    world.run(&model, &[]).finish().exits(0);
    let requests = model.requests();
    assert_has(notes(&requests[2]), "for work in api/\nrule-of-web.");
    assert_has(notes(&requests[3]), "for work in web/\nchanged-rule");
}

#[test]
fn they_outlast_a_compaction() {
    let world = project();
    world.write("web/big.txt", "some words in a line\n".repeat(150));
    let mut steps = 0;
    let model = Model::answering(move |request| {
        if request.tool_names().is_empty() {
            return say("A summary.");
        }
        steps += 1;
        match steps {
            1 => read("web/a.txt"),
            ..14 => call("read_file", json!({ "path": "web/big.txt", "offset": steps })),
            _ => say("Done."),
        }
    });
    let run = world.run(&model, &["--json", "--context-window", "6000"]).finish().exits(0);
    assert!(!run.events("compacted").is_empty());
    assert_has(system_prompt(model.requests().last().unwrap()), "rule-of-web.");
}

#[test]
fn a_link_to_a_secret_is_left_out() {
    let world = project();
    world.write(".env", "A=FAKE-SECRET");
    world.sh("ln -sf ../.env api/AGENTS.md");
    let model = Model::script([read("api/a.txt")]);
    assert_has(world.run(&model, &[]).finish().exits(0).stderr, "api/AGENTS.md: left out");
    assert_lacks(model.requests()[1].body.to_string(), "FAKE-SECRET");
}
