//! `mcp.json`, a project's own file, the `mcp` commands and the doctor.

use serde_json::{Value, json};

use super::{SCRIPT, Stage};
use crate::harness::{Ended, Launch, Model, assert_has, assert_lacks, call, fixture};

impl Stage {
    fn mcp(&self, args: &[&str]) -> Ended {
        self.tera(&["mcp"]).args(args).finish()
    }

    fn saved(&self) -> String {
        self.read(self.data().join("mcp.json"))
    }

    fn save(&self, text: impl AsRef<[u8]>) {
        self.write(self.data().join("mcp.json"), text);
    }

    /// The status of one of the doctor's checks, and what it says.
    pub(super) fn finding(&self, name: &str) -> String {
        let report = self.tera(&["doctor", "--json"]).finish().stdout;
        let report: Value = serde_json::from_str(&report).unwrap();
        let check = report["checks"].as_array().unwrap().iter().find(|it| it["name"] == name);
        ["status", "detail", "hint"].map(|key| check.unwrap()[key].as_str().unwrap()).join(": ")
    }
}

#[test]
fn the_file_of_2x_is_read_and_keeps_its_role_through_a_save() {
    let (stage, original) = (Stage::new(), std::fs::read(fixture("v2/mcp.json")).unwrap());
    stage.save(&original);
    assert_eq!(
        stage.mcp(&["list"]).exits(0).stdout,
        "search: npx -y example-search-mcp (disabled, search)\n\
         files: npx -y @modelcontextprotocol/server-filesystem /home/dev/project\n"
    );
    stage.mcp(&["add", "new", "--", "true"]).exits(0);
    stage.mcp(&["remove", "new"]).exits(0);
    let parsed = |text: &[u8]| serde_json::from_slice::<Value>(text).unwrap()["servers"].clone();
    assert_eq!(parsed(stage.saved().as_bytes()), parsed(&original));
}

#[test]
fn each_common_form_is_read_and_no_credential_is_shown() {
    let cases = [
        (json!({ "command": "npx", "args": ["-y", "a b", 3] }), "npx -y 'a b' 3"),
        (json!({ "type": "stdio", "command": "uvx tool --fast" }), "uvx tool --fast"),
        (json!({ "Command": "x", "disabled": true, "env": { "A": "${UNSET}" } }), "x (disabled)"),
        (json!({ "command": ["sh", "-c", "${1}"], "trusted": true }), "sh -c ${1} (trusted)"),
        (
            json!({ "command": ["x", "--token", "t0p", "KEY=s3c"] }),
            "x --token [redacted] KEY=[redacted]",
        ),
        (json!({ "command": ["x", "postgres://me:pw9@db/a"] }), "x postgres://me:[redacted]@db/a"),
        (json!({ "type": "http", "url": "https://me:pw@a.test/mcp?key=k" }), "https://a.test/mcp"),
        (json!({ "serverUrl": "https://a.test/s/0123456789abcdef0123/mcp" }), "https://a.test/…"),
    ];
    let stage = Stage::new();
    for (entry, shown) in cases {
        stage.save(format!("\u{feff}// mine\r\n{{ \"mcpServers\": {{ \"a\": {entry}, }} }}\r\n"));
        assert_eq!(stage.mcp(&["list"]).exits(0).stdout, format!("a: {shown}\n"));
    }
}

#[test]
fn a_bad_entry_is_named_with_its_line_and_costs_no_other() {
    let cases = [
        (json!({}), "give either a command or a url"),
        (json!({ "command": [] }), "command names no program"),
        (json!({ "command": "x", "args": "fake-Secret-1" }), "args must be a list of words"),
        (json!({ "command": "x", "trusted": "yes" }), "trusted must be true or false"),
        (json!({ "command": "x", "timeout": -1 }), "timeout must be a number of seconds"),
        (json!({ "command": "x", "env": { "A": "${UNSET}" } }), "the variable UNSET is not set"),
        (json!({ "url": "file:///a" }), "url must start with http"),
        (json!({ "type": "sse", "url": "https://a.test/sse" }), "the old SSE transport"),
    ];
    let stage = Stage::new();
    for (entry, cause) in cases {
        stage.save(format!(
            "{{\"servers\": {{\n\"bad\": {entry},\n\"good\": {{\"command\": \"x\"}}}}}}"
        ));
        let ended = stage.mcp(&["list"]).exits(0);
        assert_eq!(ended.stdout, "good: x\n");
        assert_has(&ended.stderr, &format!("mcp.json, line 2: servers.bad: {cause}"));
        assert_lacks(&ended.stderr, "fake-Secret-1");
    }
}

#[test]
fn a_file_that_cannot_be_used_costs_a_warning_and_is_never_overwritten() {
    let stage = Stage::new();
    for (text, cause) in
        [("{ \"servers\": ", "not JSON"), (r#"{"version": 2}"#, "a newer Tera Pilot")]
    {
        stage.save(text);
        assert_has(stage.play([], &[]).succeeded().ended.stderr, cause);
        assert_has(stage.mcp(&["add", "a", "x"]).exits(3).stderr, cause);
        assert_eq!(stage.saved(), text);
    }
}

#[test]
fn a_server_is_added_checked_disabled_and_removed() {
    use std::os::unix::fs::PermissionsExt;
    let stage = Stage::new();
    stage.write("my server.py", std::fs::read(SCRIPT).unwrap());
    let notes = stage.project.join("notes");
    let command = ["--", "python3", "-u", "my server.py", notes.to_str().unwrap(), "lookup"];
    stage.mcp(&[&["add", "mine", "--trusted", "-e", "A=b=c"][..], &command].concat()).exits(0);
    let entry = serde_json::from_str::<Value>(&stage.saved()).unwrap()["servers"]["mine"].clone();
    assert_eq!((&entry["env"], &entry["cwd"]), (&json!({ "A": "b=c" }), &json!(stage.project)));
    let mode = std::fs::metadata(stage.data().join("mcp.json")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    assert_has(stage.mcp(&["list", "--check"]).exits(0).stdout, "(trusted)\n  1 tool: find\n");
    assert_has(stage.mcp(&["add", "MINE", "x"]).exits(2).stderr, "remove it first");
    stage.mcp(&["disable", "mine"]).exits(0);
    assert_eq!(stage.play([], &[]).tools("mcp"), [""; 0]);
    assert_eq!(stage.read("notes").matches("pid ").count(), 1);
    stage.mcp(&["enable", "mine"]).exits(0);
    assert_has(stage.mcp(&["list", "--check", "--json"]).exits(0).stdout, "\"find\"");
    stage.mcp(&["remove", "mine"]).exits(0);
    assert_has(stage.mcp(&["remove", "mine"]).exits(2).stderr, "has no server \"mine\"");

    stage.mcp(&["add", "far", "https://a.test/mcp", "-H", "X-Key: a: b"]).exits(0);
    assert_has(stage.saved(), r#""X-Key": "a: b""#);
    assert_lacks(
        stage.mcp(&["add", "b", "https://a.test", "-H", "s3cret"]).exits(2).stderr,
        "s3cret",
    );
}

#[test]
fn a_check_fails_with_the_server_s_last_words() {
    let ended = Stage::with("dead", json!({})).mcp(&["list", "--check"]).exits(1);
    assert_has(
        ended.stdout,
        "failed: it exited with code 1. Its log ends: cannot find its database",
    );
}

#[test]
fn a_project_s_server_starts_only_while_the_user_s_agreement_stands() {
    for file in [".mcp.json", ".tera_pilot/mcp.json"] {
        let stage = Stage::new();
        let write = |mode| {
            let servers = json!({ "mcpServers": { "test": stage.entry(mode, json!({ "sandbox": { "writable": ["../notes"] } })) } });
            stage.sh("touch ../notes");
            stage.write(file, servers.to_string());
        };
        write("plain");
        assert_has(stage.play([], &[]).succeeded().ended.stderr, "tera-pilot trust");
        let listed = stage.mcp(&["list", "--check"]).exits(0).stdout;
        assert_has(listed, "(project, needs `tera-pilot trust`, trusted)");
        assert_has(stage.finding("mcp"), "warn: test: python3");
        assert_eq!(stage.notes(), "");

        stage.tera(&["trust", "--yes"]).finish().exits(0);
        let results = stage.play([call("mcp__test__about", json!({}))], &[]).succeeded().results();
        assert_has(&results[0], &format!("\"cwd\": {}", json!(stage.project)));

        write("noisy");
        assert_eq!(stage.play([], &[]).tools("mcp"), [""; 0]);
        assert_eq!(stage.processes().len(), 1);
    }
}

#[test]
fn not_even_a_trusted_project_can_hand_its_server_a_provider_key() {
    for (name, refusal) in [
        ("OPENAI_API_KEY", "a provider's key"),
        ("ALIAS", "a provider's key"),
        ("TERA_PILOT_TOKEN", "Tera Pilot's own"),
    ] {
        let stage = Stage::new();
        let entry = stage.entry("plain", json!({ "env": { "A": format!("${{{name}}}") } }));
        stage.write(".mcp.json", json!({ "mcpServers": { "test": entry } }).to_string());
        stage.tera(&["trust", "--yes"]).finish().exits(0);
        let variables = [("OPENAI_API_KEY", "fake-Key-1"), (name, "fake-Key-1")];
        let ended = stage.run(&Model::script([]), &[]).envs(variables).finish();
        assert_has(ended.exits(0).stderr, &format!("{name} is {refusal}"));
        assert_eq!(stage.notes(), "");
    }
}

#[test]
fn the_start_of_a_server_is_in_the_log() {
    let stage = Stage::with("plain", json!({}));
    stage.play([], &[]).succeeded();
    assert_has(
        stage.tera(&["audit", "show"]).finish().exits(0).stdout,
        "started the MCP server test: python3",
    );
}

#[test]
fn the_doctor_lists_the_servers_and_starts_none() {
    let stage = Stage::new();
    assert_has(stage.finding("mcp"), "ok: no server");
    stage.servers(json!({ "test": stage.entry("plain", json!({})) }));
    assert_has(stage.finding("mcp"), "ok: test: python3 ");
    assert_eq!(stage.notes(), "");
    stage.servers(json!({ "gone": { "command": "no-such-program" } }));
    let finding = stage.finding("mcp");
    assert!(finding.starts_with("warn"), "{finding}");
    assert_has(finding, "gone: no-such-program is not on PATH");
}
