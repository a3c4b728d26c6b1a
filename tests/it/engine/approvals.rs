//! Approvals at a real terminal, and with nobody there.

use serde_json::json;

use super::*;

const ASK: [&str; 2] = ["--autonomy", "always_ask"];

#[test]
fn an_edit_is_shown_as_a_diff_and_made_only_after_a_yes() {
    let world = broken_project();
    let model = Model::script([
        call("read_file", json!({ "path": "answer.txt" })),
        change_answer("41", "42"),
    ]);
    let run = world.run(&model, &ASK).start_in_terminal();
    run.wait_for("Allow?", 1);
    run.type_keys("\nmaybe\n");
    run.wait_for("Allow?", 3);
    assert_eq!(world.read("answer.txt"), "41\n");
    run.type_keys("Y\n");
    assert_has(run.finish().exits(0).stderr, "  -41\r\n  +42");
    assert_eq!(world.read("answer.txt"), "42\n");
}

#[test]
fn a_no_and_its_reason_reach_the_model() {
    let world = World::new();
    let model = Model::script([shell("touch made")]);
    let run = world.run(&model, &ASK).start_in_terminal();
    run.wait_for("Allow?", 1);
    run.type_keys("n use the build script\n");
    run.finish().exits(0);
    assert!(!world.exists("made"));
    assert_has(&model.results()[0], "use the build script");
}

#[test]
fn ctrl_c_during_an_approval_stops_at_once_and_the_session_goes_on() {
    let world = World::new();
    let model = Model::script([shell("touch made")]);
    let run = world.run(&model, &ASK).start_in_terminal();
    run.wait_for("Allow?", 1);
    run.type_keys("\x03");
    assert_has(run.finish().exits(130).stderr, "stopped by Ctrl-C");
    assert!(!world.exists("made"));

    world.run(&model, &["--continue"]).finish().exits(0);
    assert_has(&model.results()[0], "Not run");
    let bare = ["run", "--continue", "-p", "local", "-m", "mock", "--api-base", &model.base_url()];
    world.tera(&bare).finish().exits(0);
    assert_eq!(model.requests()[2].texts("user").last().unwrap(), "Carry on.");
}

#[test]
fn keys_typed_before_the_question_do_not_answer_it() {
    let world = World::new();
    let (release, held) = std::sync::mpsc::channel::<()>();
    let model =
        Model::answering(
            move |_| if held.recv().is_ok() { shell("touch made") } else { say("Done.") },
        );
    let run = world.run(&model, &ASK).start_in_terminal();
    run.type_keys("yes\n");
    run.wait_for("yes", 1);
    release.send(()).unwrap();
    drop(release);
    run.wait_for("Allow?", 1);
    run.type_keys("n\n");
    run.finish().exits(0);
    assert!(!world.exists("made"));
}

#[test]
fn a_file_edited_while_the_question_is_open_is_not_overwritten() {
    let world = broken_project();
    let model = Model::script([write("answer.txt", "42\n")]);
    let run = world.run(&model, &ASK).start_in_terminal();
    run.wait_for("Allow?", 1);
    world.write("answer.txt", "mine\n");
    run.type_keys("y\n");
    run.finish().exits(0);
    assert_eq!(world.read("answer.txt"), "mine\n");
}

#[test]
fn with_nobody_to_ask_the_answer_is_no_and_names_the_flag() {
    let world = World::new();
    let model = Model::script([write("new.txt", "x")]);
    let run = world.run(&model, &ASK).arg("--json").finish().exits(1);
    assert!(!world.exists("new.txt"));
    assert_has(&model.results()[0], "--autonomy");
    assert_eq!(run.report()["metadata"]["stop_reason"], "approval_needed");
    assert_has(run.report()["error"].as_str().unwrap(), "--autonomy");

    let model = Model::script([write("new.txt", "x")]);
    world.run(&model, &ASK).args(["--test", "true"]).finish().exits(0);
}

#[test]
fn plan_mode_changes_nothing_at_any_level() {
    let world = broken_project();
    let model =
        Model::script([change_answer("41", "42"), shell("echo 42 > answer.txt; cat answer.txt")]);
    world.run(&model, &["--plan", "--autonomy", "never_ask"]).finish().exits(0);
    assert_eq!(world.read("answer.txt"), "41\n");
    assert_has(model.requests()[0].texts("user").concat(), "read-only");
}

#[test]
fn an_approved_secret_reaches_the_model_but_not_the_log() {
    let world = World::new();
    world.write(".env", "A=FAKE-OLD\n");
    let model = Model::script([
        shell("cat .env"),
        call("read_file", json!({ "path": ".env" })),
        write(".env", "A=FAKE-NEW\n"),
    ]);
    let run = world.run(&model, &[]).start_in_terminal();
    for question in 1..=3 {
        run.wait_for("Allow?", question);
        run.type_keys("y\n");
    }
    run.finish().exits(0);
    assert_eq!(model.results().concat().matches("FAKE-OLD").count(), 2);
    let log = world.sh("cat ~/.tera_pilot/audit/*/*");
    assert_has(&log, "cat .env");
    assert_lacks(&log, "FAKE-");
}

#[test]
fn a_new_host_is_asked_about_once_and_a_lasting_yes_is_on_record() {
    let (world, server) = (World::new(), Server::start(|_| http(200, "text/plain", "served")));
    let fetch =
        || shell(&format!("curl -s --noproxy '' {0}; curl -s --noproxy '' {0}", server.url()));
    for (answer, result) in [("n\n", "said no"), ("y\n", "servedserved"), ("a\n", "servedserved")] {
        let model = Model::script([fetch()]);
        let run = world.run(&model, &[]).start_in_terminal();
        run.wait_for("Allow?", 1);
        run.type_keys(answer);
        assert_eq!(run.finish().exits(0).stderr.matches("Allow?").count(), 1);
        assert_has(&model.results()[0], result);
    }
    world.run(&Model::script([fetch()]), &[]).finish().exits(0);
    assert_eq!(server.requests().len(), 6);
    assert_has(world.tera(&["audit", "show"]).finish().exits(0).stdout, "approved by rule");
}
