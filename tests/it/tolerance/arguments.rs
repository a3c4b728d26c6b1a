//! The repair of a call's name and arguments.

use proptest::prelude::*;
use serde_json::{Value, json};
use tera_pilot::tolerance::{BadCall, MAX_ARGUMENT_BYTES, MAX_DEPTH, repair};

use super::{seeded, tool_call, tools};
use crate::harness::assert_has;

fn repaired(name: &str, arguments: &str) -> Result<Value, BadCall> {
    repair(&tool_call(name, arguments), &tools()).map(|call| call.arguments)
}

#[test]
fn what_is_certain_is_repaired() {
    let edit = json!({ "path": "a", "old_str": "b", "new_str": "", "replace_all": true });
    for (name, given, meant) in [
        ("read_file", r#"{"path": "a,}",}"#, json!({ "path": "a,}" })),
        (
            "read_file",
            r#"{"path": "a", "offset": "3", "limit": 5.0}"#,
            json!({ "path": "a", "offset": 3, "limit": 5 }),
        ),
        ("read_file", r#""{\"path\": \"a\"}""#, json!({ "path": "a" })),
        ("read_file", r#"{}{"path": "a"}"#, json!({ "path": "a" })),
        ("read_file", r#"{"arguments": {"path": "a"}}"#, json!({ "path": "a" })),
        ("read_file", r#"{"path": "a", "offset": null, "limit": ""}"#, json!({ "path": "a" })),
        (
            "read_file",
            r#"{path: 'it\'s', "unlisted": [1,]}"#,
            json!({ "path": "it's", "unlisted": [1] }),
        ),
        (
            "read_file",
            r#"{"path": "a", "file_path": "b"}"#,
            json!({ "path": "a", "file_path": "b" }),
        ),
        (
            "write_file",
            "{\"path\": 404, \"content\": \"a\n\tb\\ud83d\\ude00\"}",
            json!({ "path": "404", "content": "a\n\tb😀" }),
        ),
        (
            "Edit",
            r#"{"filePath": "a", "old_string": "b", "newString": "", "replaceAll": "True"}"#,
            edit,
        ),
        (
            "shell",
            r#"{"cmd": ["bash", "-lc", "echo $HOME; ls"]}"#,
            json!({ "command": "bash -lc 'echo $HOME; ls'" }),
        ),
        ("git_stage", r#"{"paths": "[\"a\", \"b\"]"}"#, json!({ "paths": ["a", "b"] })),
        ("git_stage", r#"{"paths": "a.py"}"#, json!({ "paths": ["a.py"] })),
        ("git_status", "", json!({})),
        ("git_status", "null", json!({})),
        ("mcp__notes__find", r#"{"query": "a"}"#, json!({ "query": "a" })),
    ] {
        assert_eq!(repaired(name, given), Ok(meant), "{given}");
    }
}

#[test]
fn other_agents_names_reach_our_tools() {
    for name in [
        "bash",
        "Bash",
        "run_shell_command",
        "executeCommand",
        "functions.shell<|channel|>commentary",
    ] {
        let call = repair(&tool_call(name, r#"{"command": "ls"}"#), &tools()).unwrap();
        assert_eq!(call.name, "execute_command");
    }
}

#[test]
fn a_real_tool_beats_an_alias() {
    let mut tools = tools();
    tools[5].name = "bash".into();
    assert_eq!(repair(&tool_call("bash", "{}"), &tools).unwrap().name, "bash");
}

#[test]
fn what_is_uncertain_is_refused_with_the_right_form() {
    let nested =
        format!(r#"{{"command": "ls", "a": {}{}}}"#, "[".repeat(MAX_DEPTH), "]".repeat(MAX_DEPTH));
    let huge = json!({ "command": "x".repeat(MAX_ARGUMENT_BYTES) }).to_string();
    for (given, why) in [
        (r#"{"command": "touch made"#, "cut off"),
        (r#"{"command": "touch made""#, "cut off"),
        (r#""{\"command\": \"touch made""#, "cut off"),
        (r#"{"command": "a"}{"command": "b"}"#, "text follows"),
        (r#"{"command": "dir C:\new\dir"}"#, "backslash"),
        (r#"{"command": ["cd a", "ls"]}"#, "must be <string>"),
        (r#"{"command": ["ls", "&&", "pwd"]}"#, "must be <string>"),
        (r#"{"command": null}"#, "must be <string>"),
        (r#"{"command": 1.10}"#, "must be <string>"),
        (r#"{"command": "ls", "timeout": "soon"}"#, r#""timeout" must be <integer>"#),
        (r#"{"command": "ls", "timeout": 1.5}"#, r#""timeout" must be <integer>"#),
        (r#"{"cmd": "a", "script": "b"}"#, r#""command" is missing"#),
        (r#"["ls"]"#, "not a JSON object"),
        (&nested, "deeper than 127"),
        (&huge, "over 8 MiB"),
    ] {
        let Err(BadCall::BadArguments(error)) = repaired("execute_command", given) else {
            panic!("{why}")
        };
        assert_has(&error, why);
        assert_has(&error, r#"like {"command": <string>}; optional: "timeout": <integer>."#);
    }
}

#[test]
fn an_argument_that_would_change_the_call_is_refused_unless_it_is_neutral() {
    for (tool, key, telling, neutral) in [
        ("bash", "workdir", json!("sub"), json!(".")),
        ("bash", "workingDirectory", json!("/tmp"), json!("")),
        ("bash", "args", json!(["-r"]), json!([])),
        ("bash", "env", json!({ "A": "1" }), json!({})),
        ("bash", "dry_run", json!(true), json!(false)),
        ("write_file", "append", json!("true"), json!("False")),
        ("write_file", "mode", json!("a"), json!("w")),
        ("write_file", "overwrite", json!(false), json!(true)),
        ("write_file", "encoding", json!("base64"), json!("UTF-8")),
    ] {
        let with = |value| {
            json!({ "command": "rm x", "path": "a", "content": "b", key: value }).to_string()
        };
        assert_has(
            repaired(tool, &with(telling.clone())).unwrap_err().to_string(),
            &format!("no {key:?}"),
        );
        repaired(tool, &with(neutral)).unwrap();
        repaired("mcp__notes__find", &with(telling)).unwrap();
    }
}

#[test]
fn an_unknown_tool_is_answered_with_the_nearest_first() {
    let Err(BadCall::UnknownTool(error)) = repaired("write_files", "{}") else { panic!() };
    assert_has(error, r#"no tool named "write_files". Tools: write_file, "#);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_trailing_comma_changes_no_content_and_no_prefix_is_completed(content in any::<String>(), tail in "[\"'\\\\{},\n]{0,6}") {
        let arguments = json!({ "path": "a", "content": content + &tail });
        let whole = arguments.to_string();
        let damaged = format!("{},}}", &whole[..whole.len() - 1]);
        prop_assert_eq!(repaired("write_file", &damaged), Ok(arguments));
        for (end, _) in whole.char_indices() {
            prop_assert!(repaired("write_file", &whole[..end]).is_err());
        }
    }
}
