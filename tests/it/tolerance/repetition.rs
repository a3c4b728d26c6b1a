//! The watch for a model that goes round in circles.

use tera_pilot::protocol::{CallStatus, ToolResult};
use tera_pilot::tolerance::{Advice, Watch};

use super::{tool_call, tools};

/// Feeds steps until the watch stops them. Returns the steps, from 1, of the nudges and the stop.
fn watch(step: impl Fn(usize) -> (&'static str, String, String)) -> (Vec<usize>, Option<usize>) {
    let (mut watch, mut nudges) = (Watch::default(), Vec::new());
    for number in 1..=200 {
        let (name, arguments, text) = step(number);
        let result = ToolResult {
            call_id: number.to_string(),
            name: name.into(),
            status: CallStatus::Ok,
            text,
            images: vec![],
        };
        match watch.step(&[tool_call(name, &arguments)], &[result]) {
            Advice::GoOn => {}
            Advice::Nudge(_) => nudges.push(number),
            Advice::Stop(_) => return (nudges, Some(number)),
        }
    }
    (nudges, None)
}

fn command(line: impl std::fmt::Display, output: impl ToString) -> (&'static str, String, String) {
    ("execute_command", format!(r#"{{"command": "{line}"}}"#), output.to_string())
}

#[test]
fn the_same_step_is_nudged_once_and_then_stopped() {
    assert_eq!(watch(|_| command("ls", "a")), (vec![3], Some(6)));
}

#[test]
fn key_order_and_timings_do_not_make_a_step_new() {
    let orders = [r#"{"a":1,"b":2}"#, r#"{"b": 2, "a": 1}"#];
    assert_eq!(
        watch(|n| ("grep", orders[n % 2].into(), format!("1 failed in 0.{n}s"))),
        (vec![3], Some(6))
    );
}

#[test]
fn short_cycles_are_caught() {
    for length in 2..=5 {
        assert_eq!(watch(|n| command(n % length, "same")), (vec![3 * length], Some(6 * length)));
    }
}

#[test]
fn progress_is_left_alone() {
    assert_eq!(watch(|n| command("make", n)), (vec![], None));
    assert_eq!(
        watch(|n| if n % 2 == 0 { command("make", "fails") } else { command(n, "edited") }),
        (vec![], None)
    );
}

#[test]
fn polling_gets_ten_times_the_patience() {
    assert_eq!(
        watch(|_| ("read_job", r#"{"id": 1}"#.into(), "running".into())),
        (vec![30], Some(60))
    );
    assert_eq!(watch(|n| command(["sleep 5", "cat log"][n % 2], "")), (vec![60], Some(120)));
}

#[test]
fn only_empty_replies_in_a_row_stop_the_turn() {
    let mut watch = Watch::default();
    for _ in 0..2 {
        watch.step(&[tool_call("git_status", "{}")], &[]);
        assert!(matches!(
            [watch.empty_reply(), watch.empty_reply()],
            [Advice::Nudge(_), Advice::Nudge(_)]
        ));
    }
    assert!(
        matches!(watch.empty_reply(), Advice::Stop(reason) if reason.contains("nothing 3 times"))
    );
}

#[test]
fn a_reply_that_ends_in_a_fenced_call_is_queried_once() {
    let fenced = "```json\n{\"name\": \"git_status\", \"arguments\": {}}\n```";
    let twice = |reply: &str| {
        let mut watch = Watch::default();
        [watch.answer(reply, &tools()), watch.answer(reply, &tools())]
    };
    assert!(matches!(twice(fenced), [Advice::Nudge(_), Advice::Stop(_)]));
    assert!(matches!(
        twice(&format!("I will run it.\n{fenced}")),
        [Advice::Nudge(_), Advice::GoOn]
    ));
    for answer in
        [&format!("For example:\n{fenced}"), &format!("{fenced}\nSee?"), "```json\n{\"a\": 1}\n```"]
    {
        assert_eq!(twice(answer), [Advice::GoOn, Advice::GoOn]);
    }
}
