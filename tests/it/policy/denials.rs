//! `commands.json`.

use serde_json::json;
use tera_pilot::protocol::Risk;

use super::*;
use crate::harness::assert_has;

fn with_rules(rules: serde_json::Value) -> World {
    let world = project();
    world.write(world.data().join("commands.json"), rules.to_string());
    world
}

#[test]
fn a_denied_program_is_refused_wherever_it_stands() {
    let world = with_rules(json!({ "extra_denied": ["curl"], "extra_allowed": ["curl"] }));
    let policy = load(&world);
    let commands = [
        "curl x",
        "/usr/bin/curl x",
        "CURL.exe x",
        "c'ur'\\l x",
        "ls | curl x",
        "false || (cd src; curl x) &",
        "echo \"$(curl x)\"",
        "diff <(curl x) a",
        "A=1 env B=2 nohup timeout 5 curl x",
        "sudo -u me bash -lc 'ls; curl x'",
        "ls | xargs -n1 curl",
        "find . -exec curl {} \\;",
        "cat <<END\n$(curl x)\nEND",
        "for i in 1; do curl x; done",
    ];
    for autonomy in LEVELS {
        check_commands(&policy, Situation { autonomy, ..USUAL }, "refuse", &commands);
    }
    let off = Situation { sandbox: SandboxMode::Off, ..UNCONFINED };
    check_commands(&policy, off, "refuse", &commands);
    check_commands(
        &policy,
        USUAL,
        "allow",
        &["echo curl", "grep -r curl .", "command -v curl", "curly"],
    );

    let typed = run_as("make && curl x", CommandSource::User, Confinement::Sandbox);
    let judgement = policy.judge(&[typed], &USUAL);
    assert_has(wording(&judgement), "`curl` is denied by extra_denied in");
    assert_eq!(judgement.risk, Risk::High);
}

#[test]
fn with_denials_in_force_what_cannot_be_decided_is_refused() {
    let undecided =
        ["$tool x", "echo 'open", "echo x | sh", "eval \"$x\"", "cu\\\nrl x", "/bin/cur?"];
    let world = with_rules(json!({ "extra_denied": ["curl"] }));
    let policy = load(&world);
    check_commands(&policy, USUAL, "refuse", &undecided);
    assert_has(wording(&policy.judge(&[run("$tool")], &USUAL)), "cannot be checked");
    check_commands(&load(&project()), USUAL, "allow", &undecided);
}

#[test]
fn a_dangerous_argument_is_refused_in_any_position() {
    let rules = json!({ "extra_dangerous_flags": { "npm": ["publish", "--global"] } });
    let world = with_rules(rules);
    let policy = load(&world);
    let refused = [
        "npm publish",
        "npm --tag x 'publish'",
        "npm >/dev/null publish",
        "npm i --global=true",
        "npm $verb",
        "npm pub*",
        "echo publish | xargs npm",
    ];
    check_commands(&policy, USUAL, "refuse", &refused);
    check_commands(
        &policy,
        USUAL,
        "allow",
        &["npm run publisher", "echo publish $x", "npm test *.js"],
    );
}

#[test]
fn a_project_tightens_at_once_and_the_users_grants_do_not_undo_that() {
    let lifted = json!({ "npm": ["publish", "link"] });
    let world = with_rules(json!({
        "extra_dangerous_flags": { "npm": ["link"] }, "extra_trusted_flags": lifted,
    }));
    let rules =
        json!({ "extra_denied": ["make"], "extra_dangerous_flags": { "npm": ["publish"] } });
    world.write(".tera_pilot/commands.json", rules.to_string());
    let policy = load(&world);
    let edits = ["rm .tera_pilot/commands.json", "echo {} > .tera_pilot/commands.json"];
    check_commands(&policy, USUAL, "refuse", &["make", "npm publish", edits[0], edits[1]]);
    check_commands(&policy, USUAL, "allow", &["npm link"]);
    assert_eq!(policy.notices(), [] as [&str; 0]);
}

#[test]
fn rules_are_read_as_people_save_them() {
    let world = project();
    let text = "\u{feff}{\r\n// mine\r\n\"Extra_Denied\": [\" /usr/bin/Curl \",],\r\n\"deny\": []}";
    world.write(".tera_pilot/commands.json", text);
    let policy = load(&world);
    check_commands(&policy, USUAL, "refuse", &["curl x"]);
    assert_has(&policy.notices()[0], "the key \"deny\" has no effect");
}

#[test]
fn a_broken_file_is_an_error_that_names_its_line() {
    let rows = [
        ("{\n\"extra_denied\": [\"rm\"", "line 2"),
        ("{\n\n\"extra_denied\": \"rm\"}", "line 3: extra_denied"),
        ("{\"extra_dangerous_flags\": [\"-c\"]}", "extra_dangerous_flags"),
        ("{\"extra_deny\": [\"rm\"]}", "expected one of"),
        ("{\"extra_denied\": [], \"EXTRA_DENIED\": [\"rm\"]}", "given twice"),
        ("{\"extra_denied\": [\"git push\"]}", "is not a program's name"),
        ("{\"version\": 2}", "newer Tera Pilot"),
        ("[]", "expected an object"),
    ];
    for (text, expected) in rows {
        let world = World::new();
        for folder in [world.project.join(".tera_pilot"), world.data()] {
            let file = folder.join("commands.json");
            world.write(&file, text);
            assert_has(load_error(&world), expected);
            assert_has(load_error(&world), file.to_str().unwrap());
        }
    }
}
