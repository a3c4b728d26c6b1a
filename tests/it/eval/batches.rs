//! Choosing, repeating, sharding and resuming.

use rustix::process::Signal;

use super::*;

fn three_tasks() -> Lab {
    let lab = Lab::new();
    let quick = json!(["grep", "-q", "+", "calc.py"]);
    lab.task("a", json!({ "test_command": quick, "tags": ["small", "python"] }));
    lab.task("b", json!({ "test_command": quick, "tags": ["python"], "category": "feature" }));
    lab.task("c", json!({ "test_command": quick, "split": "held_out", "category": "refactor" }));
    lab
}

#[test]
fn tasks_are_chosen_by_id_path_category_tag_split_and_shard() {
    let lab = three_tasks();
    for (flags, ids) in [
        (&[][..], "a b c"),
        (&["c", "a", "a"], "a c"),
        (&["eval/tasks/b", "eval/tasks/c/task.json"], "b c"),
        (&["eval/tasks", "--dir", "elsewhere"], "a b c"),
        (&["--category", "feature,Refactor"], "b c"),
        (&["--tag", "python"], "a b"),
        (&["--tag", "python", "--tag", "small"], "a"),
        (&["--split", "held_out"], "c"),
        (&["--split", "tuning", "--shard", "2/2"], "b"),
        (&["--shard", "1/2"], "a c"),
        (&["--shard", "4/4"], ""),
        (&["a", "b", "--repeat", "2"], "a b a b"),
    ] {
        lab.eval(&["run", "--driver", "fake"]).args(flags).finish().exits(0);
        let ran: Vec<_> = lab.results().iter().map(|it| text(&it["task_id"]).to_owned()).collect();
        assert_eq!(ran.join(" "), ids, "{flags:?}");
        std::fs::remove_dir_all(lab.world.project.join("eval/results")).unwrap();
    }
}

#[test]
fn a_mistake_in_the_request_is_named_before_anything_runs() {
    let lab = three_tasks();
    for (flags, code, reason) in [
        (&["aa"][..], 2, "Did you mean a?"),
        (&["--dir", "nowhere"], 2, "there are no tasks in nowhere"),
        (&["--tag", "rust"], 2, "no task matches"),
        (&["--shard", "0/2"], 2, "from 1 to N"),
        (&["--repeat", "0"], 2, "--repeat"),
        (&["--driver", "api"], 2, "--api-base"),
        (&["--project", "eval"], 2, "its own copy"),
        (&["--out", "eval/tasks/a/task.json"], 3, "cannot write results"),
    ] {
        assert_has(lab.eval(&["run"]).args(flags).finish().exits(code).stderr, reason);
    }
    assert!(lab.results().is_empty());
}

#[test]
fn an_interrupted_batch_leaves_nothing_behind_and_resumes_where_it_stopped() {
    let lab = three_tasks();
    let mut replies = [say("No."), Reply::Hang].into_iter();
    let model = Model::answering(move |_| replies.next().unwrap_or_else(|| say("No.")));
    let run = |flags: &[&str]| {
        let mut command = lab.with_model(&model, &["--test-retries", "0", "--resume"]);
        command.args(flags).start()
    };
    let running = run(&[]);
    wait_until("the second task is under way", || model.requests().len() == 2);
    running.signal(Signal::INT);
    assert_has(running.finish().exits(130).stderr, "--resume");
    assert_eq!((lab.results().len(), lab.leftovers().len()), (1, 0));

    let resumed = run(&[]).finish().exits(1).stdout;
    assert_has(&resumed, "(done before)");
    assert_has(&resumed, "0/3");
    assert_eq!((lab.results().len(), model.requests().len()), (3, 4));

    // Another task or other flags make it another run.
    lab.file("a", "repo/README", "new");
    run(&[]).finish();
    assert_eq!(lab.results().len(), 4);
    run(&["--timeout", "100"]).finish();
    assert_eq!(lab.results().len(), 7);
}

#[test]
fn resuming_replaces_only_a_run_in_which_the_agent_never_got_to_work() {
    let lab = three_tasks();
    let refusal = || http_json(401, json!({ "error": { "message": "bad key" } }));
    let model = Model::script([refusal(), read_calc(), refusal(), read_calc(), write_fix()]);
    lab.with_model(&model, &["a", "b"]).finish().exits(3);
    lab.with_model(&model, &["a", "b", "--resume"]).finish().exits(3);
    let outcomes: Vec<_> =
        lab.results().iter().map(|it| json!([it["task_id"], it["status"]])).collect();
    assert_eq!(outcomes, [json!(["b", "error"]), json!(["a", "success"])]);
}

#[test]
fn resuming_does_not_take_one_models_results_for_anothers() {
    let lab = three_tasks();
    let model = Model::answering(|_| say("No."));
    for (saved, variable, results) in
        [("one", None, 1), ("one", None, 1), ("two", None, 2), ("two", Some("three"), 3)]
    {
        let providers = json!({ "local": { "model": saved, "api_base": model.base_url() } });
        lab.world.config(json!({ "active_provider": "local", "providers": providers }));
        let mut command = lab.eval(&["run", "a", "--resume", "--test-retries", "0"]);
        command.envs(variable.map(|name| ("TERA_PILOT_MODEL", name)));
        command.finish().exits(1);
        assert_eq!(lab.results().len(), results, "{saved} {variable:?}");
    }
}

#[test]
fn a_terminal_shows_a_progress_bar_and_a_pipe_does_not() {
    let lab = three_tasks();
    let run = || lab.eval(&["run", "--driver", "fake"]);
    assert_has(run().env("TERM", "xterm").start_in_terminal().finish().exits(0).stderr, "/3 ");
    assert_eq!(run().finish().exits(0).stderr, "3 results in eval/results\n");
}
