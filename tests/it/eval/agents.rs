//! `--agent-command`.

use super::*;

#[test]
fn the_prompt_arrives_as_data_in_a_word_a_variable_or_on_stdin() {
    let prompt = "It's \"$(touch pwned)\"; `touch pwned` $HOME {prompt}\n文";
    let lab = Lab::with_task(json!({ "prompt": prompt }));
    let whole =
        format!("{prompt}\n\nThis test command must pass afterwards: python3 -m unittest -q");
    for (line, before) in [
        ("printf %s {prompt}", ""),
        ("printf %s '--ask={prompt}'", "--ask="),
        ("sh -c 'printf %s \"$TERA_EVAL_PROMPT\"'", ""),
        ("cat", ""),
    ] {
        lab.eval(&["run", "--agent-command", line]).finish().exits(1);
        let result = lab.latest();
        assert_eq!(result["final_output"], format!("{before}{whole}"), "{line}");
        assert_eq!(result["evidence"], Value::Null);
        assert_eq!(result["metrics"]["unmeasured"], json!(["tokens", "cost_usd"]));
    }
}

#[test]
fn an_agent_reaches_the_named_port_its_installation_and_its_settings_and_no_more() {
    let lab = Lab::with_task(json!({}));
    let (named, other) = (
        Server::start(|_| http(200, "text/plain", "from-model")),
        Server::start(|_| http(200, "text/plain", "other-marker")),
    );
    let installed = World::under("/tmp");
    installed.write("lib.txt", "from-installation\n");
    lab.world.write("settings/.agent/config", "from-settings\n");
    lab.world.write(lab.world.home.join(".ssh/id"), "key-marker\n");
    lab.world.git_init();
    let (top, home) = (lab.world.project.display(), lab.world.home.display());
    let script = format!(
        "curl -s {}; curl -s {}; cat {}/lib.txt ~/.agent/config {home}/.ssh/id; echo $GIVEN_TOKEN $OTHER_TOKEN
         grep -r marker {top}; git -C {top} show HEAD; echo x > {top}/escaped; echo x > ~/.agent/config; {FIX}",
        named.url(),
        other.url(),
        installed.project.display(),
    );
    let host = format!("localhost:{}", named.port);
    let mut command =
        lab.with_script(&script, &["--allow-host", &host, "--agent-home", "settings"]);
    command
        .args(["--agent-env", "GIVEN_TOKEN", "--model", "label", "--agent-read"])
        .arg(&installed.project);
    command
        .env("GIVEN_TOKEN", "fake-given-0123456789")
        .env("OTHER_TOKEN", "marker")
        .finish()
        .exits(0);

    let result = lab.latest();
    for part in ["from-model", "from-installation", "from-settings", "[redacted:"] {
        assert_has(text(&result["final_output"]), part);
    }
    assert_lacks(text(&result["final_output"]), "marker");
    assert_eq!([&result["driver"], &result["model"]], ["command", "label"]);
    assert!(!lab.world.exists("escaped") && other.requests().is_empty());
    assert_eq!(lab.world.read("settings/.agent/config"), "from-settings\n");
}

#[test]
fn a_kept_solution_is_hidden_from_the_next_agent() {
    let lab = Lab::with_task(json!({}));
    lab.with_script(FIX, &["--keep-workspace"]).finish().exits(0);
    let kept = text(&lab.latest()["workspace"]["path"]).to_owned();
    lab.with_script(&format!("cp {kept}/calc.py .; true"), &[]).finish().exits(1);
}

#[test]
fn a_command_that_cannot_work_or_would_show_gold_is_refused_with_the_reason() {
    let lab = Lab::with_task(json!({}));
    for (flags, reason) in [
        (&["no-such-agent-here"][..], "there is no program"),
        (&["KEY=1 cat"], "env NAME=VALUE"),
        (&["cat 'open"], "quote"),
        (&["sh -c 'echo {prompt}'"], "a word of its own"),
        (&["cat | cat"], "not run by a shell"),
        (&["cat", "--agent-home", "."], "holds answers"),
        (&["cat", "--agent-read", "eval/tasks/add/gold"], "holds answers"),
        (&["cat", "--agent-env", "UNSET"], "is set"),
    ] {
        let ended = lab.eval(&["run", "--agent-command"]).args(flags).finish().exits(2);
        assert_has(ended.stderr, reason);
    }
    assert!(lab.results().is_empty() && lab.leftovers().is_empty());
}
