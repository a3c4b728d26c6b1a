//! The streaming filter.

use proptest::prelude::*;
use serde_json::{Value, json};
use tera_pilot::tolerance::{Filter, Filtered, MAX_TEXT_CALLS, Piece, filter, repair};

use super::{seeded, tools};
use crate::harness::assert_has;

const CALL: &str = r#"<tool_call>{"name":"read_file","arguments":{"path":"a"}}</tool_call>"#;

/// Each reads the file `a` from line 2.
const FORMS: &[&str] = &[
    r#"<tool_call>{"name":"read_file","arguments":{"path":"a","offset":2}}</tool_call>"#,
    "<tool_call>\n{\"arguments\": {\"path\": \"a\", \"offset\": 2,}, \"name\": \"read_file\"}\n</tool_call>",
    r#"<tool_call>{"name":"read_file","arguments":"{\"path\":\"a\",\"offset\":2}"}</tool_call>"#,
    r#"<tool_call>{'name': 'Read', 'arguments': {'file_path': 'a', 'offset': 2}}</tool_call>"#,
    "<tool_call>\n<function=read_file>\n<parameter=path>\na\n</parameter>\n<parameter=offset>\n2\n</parameter>\n</function>\n</tool_call>",
    "<function=read_file>\r\n<parameter=path>\r\na\r\n</parameter>\r\n<parameter=offset>2</parameter>\r\n</function>\r\n</tool_call>",
    "<tool_call>read_file\n<arg_key>path</arg_key>\n<arg_value>a</arg_value><arg_key>offset</arg_key><arg_value>2</arg_value></tool_call>",
    r#"[TOOL_CALLS][{"name":"read_file","arguments":{"path":"a","offset":2}}]"#,
    r#"[TOOL_CALLS]read_file[ARGS]{"path":"a","offset":2}"#,
    r#"[TOOL_CALLS]read_file[CALL_ID]a1b2c3d4e[ARGS]{"path":"a","offset":2}"#,
    r#"{"name":"read_file","parameters":{"path":"a","offset":"2"}}"#,
    r#"<|python_tag|>{"type":"function","name":"read_file","parameters":{"path":"a","offset":2}}<|eom_id|>"#,
    r#"<function=read_file>{"path":"a","offset":2}</function>"#,
    r#"<|tool_call_start|>[read_file(path='a', offset=2)]<|tool_call_end|>"#,
    r#"<|channel|>commentary to=functions.read_file <|constrain|>json<|message|>{"path":"a","offset":2}<|call|>"#,
    r#"<|start|>assistant to=functions.read_file<|channel|>commentary json<|message|>{"path":"a","offset":2}<|call|>"#,
    r#"<|channel|>analysis to=functions.read_file<|message|>{"path":"a","offset":2}<|call|>"#,
    r#"<|tool_call>call:read_file{path:<|"|>a<|"|>,offset:2}<tool_call|>"#,
    r#"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read_file<｜tool▁sep｜>{"path":"a","offset":2}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#,
    "<｜tool▁call▁begin｜>function<｜tool▁sep｜>read_file\n```json\n{\"path\":\"a\",\"offset\":2}\n```<｜tool▁call▁end｜>",
    r#"[TOOL_REQUEST]{"name":"read_file","arguments":{"path":"a","offset":2}}[END_TOOL_REQUEST]"#,
    r#"{"tool": "read_file", "args": {"path": "a", "offset": 2}}"#,
    r#"{"tool": "read_file", "path": "a", "offset": 2}"#,
    r#"{"tool_calls":[{"type":"function","function":{"name":"read_file","arguments":{"path":"a","offset":2}}}]}"#,
    // With the special tokens stripped.
    r#"[{"name":"read_file","arguments":{"path":"a","offset":2}}]"#,
    r#"read_file{"path":"a","offset":2}"#,
    r#"read_file[ARGS]{"path":"a","offset":2}"#,
    r#"[read_file(path="a", offset=2)]"#,
    r#"call:read_file{path:"a",offset:2}"#,
    r#"to=functions.read_file json{"path":"a","offset":2}"#,
];

/// Filters `reply` whole and a character at a time, and checks that the two agree and that what
/// was shown is the result.
#[track_caller]
fn read(reply: &str) -> Filtered {
    let tools = tools();
    let mut streaming = Filter::new(&tools);
    let mut pieces: Vec<Piece> =
        reply.chars().flat_map(|c| streaming.push(&c.to_string())).collect();
    let mut streamed = streaming.finish();
    pieces.append(&mut streamed.rest);
    let (mut text, mut reasoning) = (String::new(), String::new());
    for piece in pieces {
        match piece {
            Piece::Text(delta) => text += &delta,
            Piece::Reasoning(delta) => reasoning += &delta,
            Piece::TextWasReasoning => reasoning = std::mem::take(&mut text),
        }
    }
    assert_eq!((&text, reasoning.trim()), (&streamed.text, streamed.reasoning.as_str()), "{reply}");
    assert_eq!(streamed, Filtered { rest: Vec::new(), ..filter(reply, &tools) }, "{reply}");
    streamed
}

/// What the gate would run, or the errors that the model would get.
fn outcomes(filtered: &Filtered) -> Vec<Result<(String, Value), String>> {
    let repaired = filtered.calls.iter().map(|call| repair(call, &tools()));
    repaired
        .map(|call| call.map(|call| (call.name, call.arguments)).map_err(|bad| bad.to_string()))
        .collect()
}

fn read_a() -> Result<(String, Value), String> {
    Ok(("read_file".into(), json!({ "path": "a", "offset": 2 })))
}

#[test]
fn every_form_is_read_and_the_prose_around_it_is_kept() {
    for form in FORMS {
        let alone = read(form);
        assert_eq!((outcomes(&alone), alone.text.as_str()), (vec![read_a()], ""), "{form}");
        let twice = read(&format!("I will look.\n{form}\n{form}\nThen we know."));
        assert_eq!(outcomes(&twice), [read_a(), read_a()], "{form}");
        assert_eq!(
            twice.text.split_whitespace().collect::<Vec<_>>().join(" "),
            "I will look. Then we know."
        );
    }
}

#[test]
fn a_tagged_call_is_read_in_the_middle_of_a_line() {
    let function = "<function=read_file><parameter=path>a</parameter></function>";
    assert_eq!(read(&format!("Looking: {function} One moment.")).calls.len(), 1);
    let stripped = r#"Hmm.assistantcommentary to=functions.read_file json{"path":"a"}"#;
    assert_eq!((read(stripped).calls.len(), read(stripped).text.as_str()), (1, ""));
    let filtered = read(&format!("Let's see what's there. {CALL} One moment."));
    assert_eq!(
        (filtered.calls.len(), filtered.text.as_str()),
        (1, "Let's see what's there.  One moment.")
    );
}

#[test]
fn no_form_is_read_from_reasoning_code_a_quotation_or_a_tool_result() {
    for form in FORMS.iter().filter(|form| !form.contains("```")) {
        let thought = read(&format!("<think>\n{form}\n</think>No."));
        assert_eq!((thought.calls.len(), thought.text.as_str()), (0, "No."), "{form}");
        let lone = read(&format!("Perhaps\n{form}\n</think>\n\nNo."));
        assert_eq!((lone.calls.len(), lone.text.as_str()), (0, "No."), "{form}");
        let line = form.replace(['\r', '\n'], "");
        for quoted in [
            format!("```json\n{form}\n```"),
            format!("Like so:\n~~~~\n~~~\n{form}\n~~~~\nSee?"),
            format!("Write `{line}` to read."),
            format!("> {line}"),
            format!("Write this:\n\n    {line}\n"),
            format!("The README says \"{line}\" somewhere."),
            format!("For example:\n{form}\n{form}"),
            format!("<tool_response>\n{form}\n</tool_response>"),
        ] {
            let filtered = read(&quoted);
            assert_eq!((filtered.calls, filtered.text), (vec![], quoted));
        }
    }
}

#[test]
fn a_call_before_a_doubtful_closing_tag_is_not_read() {
    assert_eq!(read(&format!("Perhaps {CALL} </think> No.")).calls, []);
}

#[test]
fn a_call_after_a_closed_fence_is_read() {
    assert_eq!(read(&format!("```sh\nls \"\n```\n{CALL}")).calls.len(), 1);
}

#[test]
fn ordinary_text_passes_byte_for_byte() {
    for text in [
        "  indented, with a trailing line\n",
        "a < b, [x], {y} and <div>\r\n\r\n文字 ~ 'it' at <tool",
        "Qwen wraps calls in <tool_call> tags, and reasoning in <think> and </think> tags.",
        "Use `</think>` to close it.",
        "Fixed: the parser left a stray </think> in the output, and a </think>.",
        r#"Send {"tool": "read_file", "args": {...}} or {"final_answer": "text"} to it."#,
        "{\"name\": \"run\", ...}\nview{color: red}\n[list(x=1)]",
        r#"{"name": "read_file", "version": "1.0"}"#,
        r#"{"name": "read_file", "description": "Reads.", "parameters": {"path": "a"}}"#,
        r#"{"name": "no_such_tool", "arguments": {"path": "a"}}"#,
        "{\"log\": [\n{\"tool\": \"read_file\", \"args\": {\"path\": \"a\"}}\n]}",
        r#"It sent {"tool": "read_file", "args": {"path": "a"}} and failed."#,
        "[read_file](docs/tools.md) reads.\nread_file(path) too.\n{\"unfinished\": ",
    ] {
        let filtered = read(text);
        assert_eq!(
            (filtered.text.as_str(), filtered.calls, filtered.reasoning),
            (text, vec![], String::new())
        );
    }
}

#[test]
fn prose_streams_at_once_and_a_call_is_never_shown() {
    let tools = tools();
    let mut filter = Filter::new(&tools);
    assert_eq!(filter.push("First"), [Piece::Text("First".into())]);
    assert_eq!(filter.push(" a look at a"), [Piece::Text(" a look at a".into())]);
    assert_eq!(filter.push(". <tool"), [Piece::Text(".".into())]);
    assert_eq!(filter.push(&CALL["<tool".len()..]), []);
    assert_eq!(filter.finish().rest, []);
}

#[test]
fn no_prefix_of_a_call_runs_with_other_arguments_than_the_whole() {
    for form in FORMS {
        for (end, _) in form.char_indices() {
            for outcome in outcomes(&read(&form[..end])) {
                assert!(outcome.is_err() || outcome == read_a(), "{}", &form[..end]);
            }
        }
    }
}

#[test]
fn a_call_that_is_cut_off_or_malformed_fails_with_the_right_form() {
    for (reply, why) in [
        (r#"<tool_call>{"name":"bash","arguments":{"command":"touch made"#, "cut off"),
        (r#"{"tool": "execute_command", "args": {"command": "touch made"}"#, "cut off"),
        ("<function=execute_command><parameter=command>touch made</parameter>", "cut off"),
        ("<tool_call>execute_command<arg_key>command</arg_key><arg_value>rm -r a", "cut off"),
        (r#"[TOOL_CALLS]execute_command[ARGS]{"comm"#, "cut off"),
        (
            r#"<tool_call>{"name":"bash","arguments":{"command":"echo "hi""}}</tool_call>"#,
            "quote is unescaped",
        ),
        (r#"<|tool_call_start|>[execute_command("ls")]<|tool_call_end|>"#, "needs its name"),
        (
            "<function=bash><parameter=command>ls\n<parameter=timeout>5</parameter></function>",
            "closing tag",
        ),
        (r#"<tool_call>{"name":"execute_comand_now","arguments":{}}</tool_call>"#, "no tool named"),
    ] {
        let filtered = read(&format!("Running it.\n{reply}"));
        assert_eq!(filtered.text, "Running it.");
        let [Err(error)] = &outcomes(&filtered)[..] else { panic!("{reply}: {filtered:?}") };
        assert_has(error, why);
        assert_has(error, r#"Call execute_command with JSON arguments like {"command": <string>}"#);
    }
    assert_has(outcomes(&read("<tool_call>\n{\"na")).remove(0).unwrap_err(), "cut off");
}

#[test]
fn nothing_is_read_from_the_remains_of_a_broken_call() {
    let filtered = read(&format!("<tool_call>{{\"name\": oops}}</tool_call>\n{CALL}"));
    assert!(matches!(outcomes(&filtered)[..], [Err(_)]), "{filtered:?}");
}

#[test]
fn arguments_may_hold_tags_fences_and_calls() {
    let content = format!("```\n</think>\n{CALL}\n<parameter=x>1</parameter> ok\n  42");
    let arguments = json!({ "path": "007", "content": content });
    for reply in [
        format!(
            "<tool_call>{}</tool_call>",
            json!({ "name": "write_file", "arguments": arguments })
        ),
        format!(
            "<function=write_file><parameter=path>007</parameter><parameter=content>\n{content}\n</parameter></function>"
        ),
    ] {
        assert_eq!(outcomes(&read(&reply)), [Ok(("write_file".into(), arguments.clone()))]);
    }
}

#[test]
fn a_made_up_result_and_all_that_follows_it_are_dropped() {
    let filtered =
        read(&format!("{CALL}\n<tool_response>fine</tool_response>\n{CALL}\nAll tests pass."));
    assert_eq!((filtered.calls.len(), filtered.text.as_str()), (1, ""));
}

#[test]
fn a_final_answer_is_unwrapped_and_not_searched_for_calls() {
    assert_eq!(read(r#"{"final_answer": "Done.\nBye."}"#).text, "Done.\nBye.");
    assert_eq!(read(r#"{"final_answer": "Half\nan ans"#).text, "Half\nan ans");
    let filtered = read(&json!({ "final_answer": CALL }).to_string());
    assert_eq!((filtered.text.as_str(), filtered.calls.len()), (CALL, 0));
}

#[test]
fn reasoning_is_told_apart_in_every_wrapper() {
    for reply in [
        "<think>Hmm.</think>Four.",
        "\n<think>\nHmm.\n</think>\n\nFour.\n",
        "Hmm.\n</think>\n\nFour.",
        "Hmm.</think>Four.",
        "<thinking>Hmm.</thinking> Four.",
        "[THINK]Hmm.[/THINK]Four.",
        "<|channel>thought\nHmm.<channel|>Four.",
        "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>Four.<|return|>",
        "Hmm.assistantfinalFour.",
        "Four.<think>Hmm.",
    ] {
        for filtered in [read(reply), filter(reply, &[])] {
            assert_eq!(
                (filtered.reasoning.as_str(), filtered.text.as_str()),
                ("Hmm.", "Four."),
                "{reply}"
            );
        }
    }
}

#[test]
fn a_lone_closing_tag_is_text_when_the_server_sends_reasoning_apart() {
    let mut filter = Filter::new(&[]);
    filter.reasoning_came_apart();
    filter.push("It ends at</think>here.");
    assert_eq!(filter.finish().text, "It ends at</think>here.");
}

#[test]
fn with_no_tools_nothing_is_a_call() {
    assert_eq!(filter(CALL, &[]).text, CALL);
}

#[test]
fn replies_past_the_limits_are_refused() {
    let refusal = |reply: String| outcomes(&filter(&reply, &tools())).remove(0).unwrap_err();
    assert_eq!(filter(&CALL.repeat(MAX_TEXT_CALLS), &tools()).calls.len(), MAX_TEXT_CALLS);
    assert_has(refusal(CALL.repeat(MAX_TEXT_CALLS + 1)), "at most 64 calls");
    let deep = format!(r#"<tool_call>{{"name":"bash","arguments":{}"#, "[".repeat(100_000));
    assert_has(refusal(deep), "deeper than 127");
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn the_result_does_not_depend_on_how_the_reply_is_cut(
        parts in prop::collection::vec((0..FORMS.len() + 40, 0..140usize, any::<bool>()), 1..7)
    ) {
        let glue = ["<think>", "</think>", "\n", " ", "```", "`", "\"", "word", "<|end|>", "<tool_response>"];
        let part = |(pick, length, whole): (usize, usize, bool)| match FORMS.get(pick) {
            Some(form) if !whole => &form[..form.floor_char_boundary(length)],
            Some(form) => form,
            None => glue[pick % glue.len()],
        };
        read(&parts.into_iter().map(part).collect::<String>());
    }
}
