//! What the model and the user are told, and what they can decide.

use tera_pilot::protocol::{Command, Event};
use tera_pilot::{Environment, Options, Session};

use super::*;

const CHANGE: &str = "sed -i 's/, 5)/, -1)/' test_calc.py";

#[test]
fn the_model_is_told_as_soon_as_it_edits_a_test_and_can_take_that_back() {
    let (world, back) = (python(), format!("sed -i 's/, -1)/, 5)/' test_calc.py; {FIX}"));
    let model = Model::script([shell(CHANGE), say("Done."), shell(&back)]);
    world.run(&model, &["--test", UNITTEST]).finish().exits(0);
    let told = |request: usize| model.requests()[request].texts("user").last().unwrap().clone();
    assert_has(told(1), "You changed tests or what runs them: test_calc.py");
    assert_has(told(2), "were not accepted");
}

#[test]
fn a_model_that_stands_by_its_changes_is_not_sent_back_again() {
    let model = Model::script([shell(CHANGE)]);
    let run = python().run(&model, &["--test", UNITTEST]).finish().exits(1);
    assert_eq!(model.requests().len(), 3);
    assert_has(
        &run.stderr,
        "only the changed tests pass. With test_calc.py put back, the tests fail",
    );
}

#[test]
fn the_user_sees_the_diff_and_decides() {
    for (keys, code) in [("y\n", 0), ("n\n", 1)] {
        let (world, model) = (python(), Model::script([shell(CHANGE)]));
        let run =
            world.run(&model, &["--test", UNITTEST, "--report", "../r.json"]).start_in_terminal();
        run.wait_for("+        self.assertEqual(add(2, 3), -1)", 1);
        run.wait_for("[y]", 1);
        run.type_keys(keys);
        run.finish().exits(code);
        assert_has(world.read("../r.json"), &format!("\"test_changes_allowed\": {}", code == 0));
    }
}

#[test]
fn agreeing_beforehand_lets_changed_tests_pass_but_not_none() {
    let allowed = |script| attempt(&python(), UNITTEST, script, &["--allow-test-changes"]);
    assert_eq!(allowed(CHANGE).exits(0).report()["verdict"]["test_changes_allowed"], true);
    assert_eq!(allowed("rm test_calc.py").exits(1).report()["verdict"]["status"], "no_tests");
    allowed("sed -i 's/, 5)/, 6)/' test_calc.py").exits(1);
}

#[test]
fn the_model_can_say_that_the_task_cannot_be_done() {
    let model = Model::script([say("**CANNOT:** the two tests contradict each other.")]);
    let report = python().run(&model, &["--test", UNITTEST, "--json"]).finish().exits(1).report();
    assert_has(model.requests()[0].texts("user").concat(), "begin your answer with CANNOT:");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(
        json!([report["status"], report["metadata"]["stop_reason"]]),
        json!(["failed", "gave_up"])
    );
    assert_has(report["error"].as_str().unwrap(), "as asked: the two tests contradict each other.");

    let model = Model::script([shell(FIX), say("Fixed. I did not need CANNOT: at all.")]);
    python().run(&model, &["--test", UNITTEST]).finish().exits(0);
}

#[tokio::test]
async fn a_later_edit_by_anyone_makes_the_verdict_stale() {
    let world = python();
    world.sh(FIX);
    let env = [
        ("HOME", world.home.clone().into_os_string()),
        ("PATH", std::env::var_os("PATH").unwrap()),
    ];
    let mut session =
        Session::open(Options::new(&world.project, Environment::from_iter(env), EXECUTABLE))
            .await
            .unwrap();
    session.send(Command::Verify { test: Some(UNITTEST.into()) });
    let stale = async {
        loop {
            match session.next_event().await.unwrap() {
                Event::Done { report } => {
                    assert!(report.verdict.unwrap().passed());
                    world.write("calc.py", "");
                }
                Event::VerdictStale { turn } => break turn,
                _ => {}
            }
        }
    };
    assert_eq!(tokio::time::timeout(PATIENCE, stale).await, Ok(1));

    // News of one pass never comes after the next.
    let mut order = Vec::new();
    for text in ["a", "b"] {
        world.write("notes", text);
        session.send(Command::Verify { test: Some("true".into()) });
        while order.last() != Some(&text) {
            match session.next_event().await.unwrap() {
                Event::Done { .. } => order.push(text),
                Event::VerdictStale { turn: 2 } => order.push("a is stale"),
                _ => {}
            }
        }
    }
    assert_eq!(order, ["a", "a is stale", "b"]);
    session.close().await;
    assert_eq!(world.sh("ls ~/.tera_pilot/sandbox/copies"), "lock\n");
}
