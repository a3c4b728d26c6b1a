//! How a turn goes back and forth between the attempts and the tool loop.

use serde_json::json;

use super::hunks::{ending, run, sent};
use super::slips::shop;
use super::tracing::TEST;
use super::*;
use crate::engine::handle::{done, open, send};

const TASK: &str = "Fix the failing test.";

fn guess(n: u32) -> Reply {
    call("read_file", json!({ "path": format!("guess_{n}.py") }))
}

/// It gives `attempt` to each attempt, and `steps` in the tool loop.
fn model(attempt: Reply, steps: impl IntoIterator<Item = Reply>) -> Model {
    let mut steps = Vec::from_iter(steps).into_iter();
    Model::answering(move |request| match is_attempt(request) {
        true => attempt.clone(),
        false => steps.next().unwrap_or_else(|| say("I fixed it.")),
    })
}

#[test]
fn a_model_of_any_size_is_guided_once_it_fumbles_with_its_tools() {
    for (flags, is_guided) in [(&[][..], true), (&["--guided", "off"], false)] {
        let (world, mut guesses) = (calculator(), 0..4);
        let model = Model::answering(move |request| match guesses.next() {
            _ if is_attempt(request) => code(ADD_FIXED),
            Some(n) => call("read_file", json!({ "path": format!("guess_{n}.py") })),
            None => say("Done."),
        });
        world.run(&model, &[&["--test", UNITTEST, "--test-retries", "0"], flags].concat()).finish();
        assert_eq!(world.read("calc.py") == ADD_FIXED, is_guided);
    }
}

#[test]
fn a_small_model_that_only_talks_goes_back_to_the_search() {
    let (world, mut replies) = (calculator(), [ADD; 11].into_iter().chain([ADD_FIXED]));
    let model = Model::answering(move |request| match is_attempt(request) {
        true => code(replies.next().unwrap()),
        false => say("I have fixed it."),
    });
    guided(&world, &model, "Fix.", UNITTEST, &[]).exits(0);
    let steps = model.requests().iter().position(|it| !is_attempt(it));
    assert_eq!((steps, model.requests().len()), (Some(10), 13));
}

#[test]
fn with_no_test_command_a_claim_to_be_done_is_held_to_the_tests_that_failed() {
    for (fix, status) in [(None, 1), (Some(ADD), 1), (Some(ADD_FIXED), 0)] {
        let (world, mut fix) = (calculator(), fix);
        let model = Model::answering(move |request| match fix.take_if(|_| !is_attempt(request)) {
            Some(text) => call(
                "write_file",
                json!({ "path": "calc.py", "content": format!("{text}# Mended.\n") }),
            ),
            None if is_attempt(request) => code("("),
            None => say("I fixed it."),
        });
        let mut ended = world.ask(&model, "Fix the failing test.", &["--guided", "on", "--json"]);
        let ended = ended.finish().exits(status);
        assert_eq!(ended.stdout.contains("tests still fail"), status == 1);
    }
}

#[test]
fn with_no_test_command_a_larger_model_is_guided_once_it_fumbles_over_failing_tests() {
    for (task, is_guided) in [(TASK, true), ("Fix the wrong docstring in calc.py.", false)] {
        let (world, model) = (calculator(), model(code(ADD_FIXED), (0..3).map(guess)));
        world.ask(&model, task, &[]).finish().exits(0);
        assert_eq!(world.read("calc.py") == ADD_FIXED, is_guided, "{task}");
        assert!(!is_attempt(&model.requests()[0]));
    }
}

#[test]
fn a_claim_is_held_to_the_tests_however_the_attempts_ended() {
    let refusal = http_json(400, json!({ "error": { "message": "no" } }));
    let gone = shell("rm test_calc.py");
    for (model, reason) in [
        (model(refusal.clone(), []), "tests still fail"),
        (model(code("("), (0..3).map(guess)), "tests still fail"),
        (
            model(refusal.clone(), [shell("sed -i 's/, 5)/, -1)/' test_calc.py")]),
            "only the changed tests",
        ),
        (model(refusal, [gone]), "do not all run"),
    ] {
        let ended = calculator().ask(&model, TASK, &["--guided", "on", "--json"]).finish().exits(1);
        assert_has(&ended.stdout, reason);
    }
}

#[test]
fn an_edit_that_mends_one_test_and_breaks_another_does_not_pass() {
    let world = calculator();
    world.write("other.py", "LIMIT = 1\n");
    world.write("test_other.py", unittest("import other", &["assertEqual(other.LIMIT, 1)"]));
    let edits = [shell("sed -i 's/a - b/a + b/' calc.py; echo LIMIT = 22 > other.py")];
    let model = model(http_json(400, json!({ "error": { "message": "no" } })), edits);
    let mut command = world.ask(&model, "The sums of calc.py are wrong.", &["--guided", "on"]);
    assert_has(command.finish().exits(1).stderr, "tests still fail");
}

#[test]
fn tests_that_have_come_to_pass_with_no_file_changed_get_no_fix() {
    let (world, mut is_up) = (calculator(), false);
    world.write("calc.py", ADD_FIXED);
    world.write(
        "test_calc.py",
        unittest("import os, calc", &["assertTrue(calc.add(os.path.exists('.venv/up'), 0))"]),
    );
    world.write(".gitignore", ".venv\n");
    world.write(".venv/pyvenv.cfg", "");
    world.git_init();
    let up = world.project.join(".venv/up");
    let model = Model::answering(move |request| match (is_attempt(request), is_up) {
        (true, true) => code("def add(a, b):\n    return a - b"),
        (true, false) => code("("),
        (false, _) => {
            is_up = std::fs::write(&up, "").is_ok();
            say("It is up.")
        }
    });
    world.ask(&model, TASK, &["--guided", "on"]).finish().exits(0);
    assert_eq!(world.read("calc.py"), ADD_FIXED);
}

#[test]
fn a_third_of_the_steps_is_kept_for_the_tool_loop() {
    let world =
        shop("def fee(n):\n    n = int(n)\n    return n * 2\n", &["assertEqual(fee(1), 'x')"]);
    let server = ending("never", "");
    run(&world, &server, TEST, &["--max-iterations", "24"]).exits(1);
    let all = server
        .requests()
        .into_iter()
        .filter(|it| ["/api/chat", "/api/generate"].contains(&&*it.path));
    assert_eq!(all.take_while(is_attempt).count(), 16);
    assert!(sent(&server, "/api/generate").len() >= 16);
}

#[test]
fn attempts_go_on_where_the_time_would_not_do_for_a_tool_loop() {
    let mut made = 0;
    let model = Model::answering(move |_| {
        made += 1;
        std::thread::sleep(std::time::Duration::from_secs(if made == 1 { 8 } else { 0 }));
        code(if made > 12 { ADD_FIXED } else { "(" })
    });
    guided(&calculator(), &model, "Fix.", UNITTEST, &["--timeout", "60"]).exits(0);
    assert!(model.requests().iter().all(is_attempt));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_attempt_follows_what_the_user_has_said_since() {
    let (world, (said, heard)) = (calculator(), std::sync::mpsc::channel::<()>());
    let mut is_told = false;
    let model = Model::answering(move |request| match is_attempt(request) {
        true => code(if is_told { ADD_FIXED } else { "(" }),
        false => {
            is_told = heard.recv().is_err();
            say("It subtracts.")
        }
    });
    let mut session = open(&world, &model).await;
    send(&session, json!({ "type": "set_model", "model": "a-1b" }));
    send(&session, json!({ "type": "prompt", "text": TASK }));
    wait_until("the model has its tools", || !model.requests().iter().all(is_attempt));
    send(&session, json!({ "type": "interject", "text": "Change nothing. Only explain it." }));
    drop(said);
    assert_eq!(done(&mut session).await.final_output, "It subtracts.");
    assert_eq!(world.read("calc.py"), ADD);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_starts_in_the_way_that_its_model_last_did_better() {
    let edit = json!({ "path": "calc.py", "old_str": "a - b", "new_str": "a + b" });
    for (name, model, is_guided) in [
        ("a-1b", model(code("("), [call("str_replace", edit)]), [true, false]),
        ("a-9b", model(code(ADD_FIXED), (0..3).map(guess)), [false, true]),
    ] {
        let world = calculator();
        let mut session = open(&world, &model).await;
        send(&session, json!({ "type": "set_model", "model": name }));
        for expected in is_guided {
            world.write("calc.py", ADD);
            let first = model.requests().len();
            send(&session, json!({ "type": "prompt", "text": "Fix.", "test": UNITTEST }));
            done(&mut session).await;
            assert_eq!(is_attempt(&model.requests()[first]), expected, "{name}");
        }
    }
}
