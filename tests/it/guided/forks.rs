//! A diff is ended again from a token at which the model wavered.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::hunks::{ended, ollama, prompt, run, sent};
use super::slips::{SOURCE, shop};
use super::tracing::TEST;
use super::*;

const FEE: &str = "def fee(n):\n    n = int(n)\n    return n * 2 + 5\n";
const FEES: [&str; 2] = ["assertEqual(fee(-4), 13)", "assertEqual(fee('3'), 11)"];
const BEGUN: &str = "-    n = int(n)\n+";

/// The first at each place is the one that was written.
fn logprobs(tokens: &[&[(&str, f64)]]) -> Value {
    let one = |&(token, chance): &(&str, f64)| json!({ "token": token, "logprob": chance.ln() });
    let entry = |rivals: &&[(&str, f64)]| {
        let mut own = one(&rivals[0]);
        own["top_logprobs"] = rivals.iter().map(one).collect();
        own
    };
    tokens.iter().map(entry).collect()
}

/// A copy of the line, in which the fix was the third choice.
fn wavering() -> (&'static str, Value) {
    let call = [(" int", 0.4), ("int", 0.2), (" float", 0.15), (" abs", 0.1), (" #", 0.1)];
    let start: [&[_]; 3] = [&[("   ", 0.6), ("  ", 0.4)], &[(" n", 1.0)], &[(" =", 1.0)]];
    ("    n = int(n)\n", logprobs(&[&start[..], &[&call, &[("(n)\n", 1.0)]]].concat()))
}

#[test]
fn the_rivals_of_a_token_are_tried_in_their_order_and_no_request_is_made_twice() {
    let server = ollama(3_000_000_000, |text| match text.rsplit_once(BEGUN).map(|it| it.1) {
        Some("") => {
            let (response, logprobs) = wavering();
            http_json(200, json!({ "response": response, "logprobs": logprobs, "done": true }))
        }
        Some("    n = abs") => ended("(int(n))"),
        _ => {
            let logprobs = logprobs(&[&[("(", 1.0)]]);
            http_json(200, json!({ "response": "(", "logprobs": logprobs, "done": true }))
        }
    });
    let world = shop(FEE, &FEES);
    run(&world, &server, TEST, &[]).exits(0);
    assert_eq!(world.read(SOURCE), FEE.replace("int(n)", "abs(int(n))"));
    let requests = sent(&server, "/api/generate");
    let ends = requests.iter().filter_map(|it| Some(prompt(it).rsplit_once(BEGUN)?.1));
    let ends = Vec::from_iter(
        ends.filter(|it| it.is_empty() || it.contains(['=', '#']) && !it.contains('\n')),
    );
    assert_eq!(ends, ["", "    n = float", "    n = abs"]);
    assert_eq!(BTreeSet::from_iter(requests.iter().map(prompt)).len(), requests.len());
    assert!(requests.iter().all(|it| it.body["options"]["temperature"] == 0.0));
    assert!(requests.iter().all(|it| it.body["logprobs"] == true));
}

#[test]
fn llama_cpp_tells_of_the_rivals_in_its_own_form() {
    let server = Server::start(|request| match &*request.path {
        "/v1/models" => http_json(
            200,
            json!({ "data": [{ "id": "m", "owned_by": "llamacpp", "meta": { "n_params": 3_000_000_000_u64 } }] }),
        ),
        "/v1/completions" if request.body["logprobs"].is_u64() => {
            let (text, content) = match prompt(request).rsplit_once(BEGUN).map(|it| it.1) {
                Some("") => wavering(),
                Some("    n = abs") => ("(int(n))", json!([])),
                _ => ("(", json!([])),
            };
            let choice = json!({ "text": text, "logprobs": { "content": content }, "finish_reason": "stop" });
            let chunk = json!({ "choices": [choice] });
            http(200, "text/event-stream", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
        }
        _ => http(404, "text/plain", ""),
    });
    let world = shop(FEE, &FEES);
    let mut command = world.tera(&["run", "Mend it.", "--test", TEST, "--model", "m"]);
    command.args(["--provider", "local", "--api-base", &server.url()]).finish().exits(0);
    assert_eq!(world.read(SOURCE), FEE.replace("int(n)", "abs(int(n))"));
}

#[test]
fn tokens_that_do_not_make_up_the_reply_are_not_built_on() {
    let server = ollama(3_000_000_000, |_| {
        let wrong: [&[_]; 3] = [&[("x", 9.0)], &[("y", 0.5), ("stray", 0.5)], &[("", 0.0)]];
        http_json(200, json!({ "response": "(", "logprobs": logprobs(&wrong), "done": true }))
    });
    run(&shop(FEE, &FEES), &server, TEST, &["--max-iterations", "20"]).exits(1);
    let requests = sent(&server, "/api/generate");
    assert!(!requests.is_empty() && requests.iter().all(|it| !prompt(it).contains("stray")));
}
