//! When a turn is guided.

use serde_json::json;

use super::*;

fn first_request(world: &World, task: &str, flags: &[&str]) -> Request {
    let model = Model::script([]);
    let base = model.base_url();
    let own = ["run", task, "--provider", "local", "--api-base", &base, "--max-iterations", "1"];
    world.tera(&[&own, flags].concat()).finish();
    model.requests().remove(0)
}

#[test]
fn the_size_of_the_model_decides_unless_the_user_does() {
    let cases: [(&str, &[&str], bool); 9] = [
        ("smollm2:1.7b", &[], true),
        ("SmolLM2-360M-Instruct", &[], true),
        ("qwen3-4B", &[], true),
        ("qwen2.5-coder:7b", &[], false),
        ("qwen3-30b-a3b", &[], false),
        ("mystery-1m", &[], false),
        ("mock", &[], false),
        ("smollm2:1.7b", &["--guided", "off"], false),
        ("qwen2.5-coder:7b", &["--guided", "on"], true),
    ];
    let world = calculator();
    for (name, flags, expected) in cases {
        let flags = [&["--model", name, "--test", UNITTEST], flags].concat();
        assert_eq!(is_attempt(&first_request(&world, "Fix it.", &flags)), expected, "{flags:?}");
    }
}

#[test]
fn the_size_that_a_server_states_beats_the_name() {
    for (name, size, expected) in
        [("mine", 1_711_376_384_u64, true), ("mine-1b", 8_000_000_000, false)]
    {
        let server = Server::start(move |request| match request.path.as_str() {
            "/v1/models" => http_json(
                200,
                json!({ "data": [{ "id": name, "meta": { "n_ctx": 8192, "n_params": size } }] }),
            ),
            _ => say("Done."),
        });
        let base = format!("{}/v1", server.url());
        let flags = [
            "run",
            "Fix it.",
            "--provider",
            "local",
            "--api-base",
            &base,
            "--test",
            UNITTEST,
            "--max-iterations",
            "1",
        ];
        calculator().tera(&flags).finish();
        assert_eq!(is_attempt(server.requests().last().unwrap()), expected, "{name}");
    }
}

#[test]
fn a_task_that_blames_the_tests_is_left_to_the_tool_loop() {
    let world = calculator();
    for (task, expected) in [
        ("Update the tests for the new sign.", false),
        ("Please repair test_calc.py.", false),
        ("The test is out of date.", false),
        ("The code is right, so make CI green.", false),
        ("Fix the sum. Don't change the tests.", true),
        ("Make test_calc.py pass without editing the tests.", true),
    ] {
        let request = first_request(&world, task, &["--model", "a-1b", "--test", UNITTEST]);
        assert_eq!(is_attempt(&request), expected, "{task}");
    }
}

#[test]
fn without_failing_tests_the_model_gets_the_named_files_and_a_cap_on_its_reply() {
    let world = calculator();
    world.write("pkg/deep/notes.py", "LIMIT = 7\n");
    world.write(".env", "TOKEN=fake-value-in-a-secret-file\n");
    world.write("secrets/.env.py", "x = 1\n");
    let request = first_request(
        &world,
        "Explain notes.py, ./calc.py and .env",
        &["--model", "a-1b", "--context-window", "8000"],
    );
    assert!(!is_attempt(&request));
    assert_has(asked(&request), "pkg/deep/notes.py:\n```python\nLIMIT = 7\n```");
    assert_has(asked(&request), ADD);
    assert_lacks(request.body.to_string(), "fake-value");
    assert_eq!(request.body["max_tokens"], 2000);

    let request = first_request(&world, "Explain calc.py", &["--model", "a-9b"]);
    assert_lacks(asked(&request), ADD);
    assert!(request.body.get("max_tokens").is_none());
}

#[test]
fn a_plan_changes_nothing() {
    let (world, model) = (calculator(), Model::script([code(ADD_FIXED)]));
    guided(&world, &model, "Fix it.", UNITTEST, &["--plan"]);
    assert!(!model.requests().iter().any(is_attempt));
    assert_eq!(world.read("calc.py"), ADD);
}
