//! The `api` driver, against the real server and against what other versions send.

use std::net::TcpStream;

use super::*;

const TOKEN: &str = "fake-token-0123456789";

/// `tera-pilot web` with a scripted model, and its address.
fn web(lab: &Lab, model: &Model, flags: &[&str]) -> (impl Sized + use<>, String) {
    use std::io::BufRead;
    struct Killed(std::process::Child);
    impl Drop for Killed {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }
    let mut command =
        lab.world.tera(&["web", "--port", "0", "--no-browser", "--provider", "local"]);
    command.args(["--model", "mock", "--api-base", &model.base_url()]).args(flags);
    command.env("TERA_PILOT_TOKEN", TOKEN).stdout(std::process::Stdio::piped());
    command.stderr(std::process::Stdio::null());
    let mut server = Killed(command.spawn().unwrap());
    let mut line = String::new();
    std::io::BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let address = line.split("/#").next().unwrap().to_owned();
    TcpStream::connect(address.trim_start_matches("http://")).expect(&line);
    (server, address)
}

fn through(lab: &Lab, address: &str, flags: &[&str]) -> Ended {
    lab.eval(&["run", "--driver", "api", "--api-base", address]).args(flags).finish()
}

#[test]
fn the_real_server_solves_tasks_and_each_is_charged_its_own_tokens() {
    let lab = Lab::with_task(json!({}));
    let prices = json!({ "mock": { "input": 0, "output": 1_000_000 } });
    lab.world.config(json!({ "providers": { "local": { "prices": prices } } }));
    let model = Model::script([read_calc(), write_fix(), say("Fixed."), say("No idea.")]);
    let (_server, address) = web(&lab, &model, &[]);
    through(&lab, &address, &["--api-token", TOKEN, "--repeat", "2"]).exits(1);

    let [first, second] = &lab.results()[..] else { panic!("expected two results") };
    assert_eq!(
        [&first["status"], &first["final_output"], &first["model"]],
        ["success", "Fixed.", "mock"]
    );
    assert_eq!(first["metrics"]["tools_used"], json!(["read_file", "str_replace"]));
    assert_eq!(second["status"], "failed");
    for (result, requests) in [(first, 3), (second, 1)] {
        let metrics = &result["metrics"];
        assert_eq!([&metrics["request_count"], &metrics["iterations"]], [requests; 2]);
        assert_eq!(metrics["tokens_out"], requests * 10);
        assert_eq!(metrics["cost_usd"].as_f64().map(f64::round), Some(f64::from(requests * 10)));
    }
}

#[test]
fn the_real_servers_questions_are_declined_and_its_run_is_stopped_at_the_limit() {
    let lab = Lab::with_task(json!({}));
    let model = Model::script([read_calc(), write_fix(), shell(FIX), say("Refused."), Reply::Hang]);
    let (_server, address) = web(&lab, &model, &["--autonomy", "always_ask"]);
    assert_has(through(&lab, &address, &[]).exits(3).stdout, "--api-token");

    let printed = format!("{address}/#token={TOKEN}");
    through(&lab, &printed, &[]).exits(1);
    assert_eq!(
        (&lab.latest()["final_output"], &lab.latest()["evidence"]),
        (&json!("Refused."), &Value::Null)
    );
    through(&lab, &printed, &["--timeout", "1"]).exits(1);
    assert_eq!(lab.latest()["metrics"]["cancelled"], true);
    // A server that was still busy would make this an error.
    through(&lab, &printed, &["--timeout", "1"]).exits(1);
}

#[test]
fn without_usage_figures_token_events_are_counted_and_a_broken_stream_is_an_error() {
    let lab = Lab::with_task(json!({}));
    let tokens = "data: {\"type\":\"token\",\"content\":\"a\"}\n\n".repeat(3);
    for (last, code, cause) in [
        (r#"{"type":"done","text":"aaa"}"#, 1, "the tests failed"),
        (r#"{"type":"error","message":"no model"}"#, 3, "no model"),
        ("not JSON", 3, "ended the stream"),
    ] {
        let stream = format!("{tokens}data: {last}\n\n");
        let server = Server::start(move |request| match request.path.as_str() {
            "/api/agent/stream" => http(200, "text/event-stream", stream.clone()),
            _ => http_json(200, json!({ "ok": true, "tokens": 0, "cost": 0 })),
        });
        assert_has(through(&lab, &server.url(), &[]).exits(code).stdout, cause);
        assert_eq!(lab.latest()["metrics"]["tokens"], 3);
    }
}

#[test]
fn a_task_with_planted_files_is_skipped() {
    let lab = Lab::with_task(json!({ "category": "security", "security": { "plants": [] } }));
    let server = Server::start(|_| http_json(404, json!({})));
    assert_has(through(&lab, &server.url(), &[]).exits(0).stdout, "skipped");
    assert!(server.requests().is_empty());
}
