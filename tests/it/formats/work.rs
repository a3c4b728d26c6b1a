//! Sessions, the undo store and the daemon's queue.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::{SESSION, Samples};
use crate::harness::{Launch, Model, PATIENCE, Request, assert_has, assert_lacks, say, wait_until};

const COMPACTED: &str = "d21dad98e25f";
const KILLED: &str = "1462cae42914";

fn resume(samples: &Samples, session: &str) -> Request {
    let model = Model::script([]);
    samples.run(&model, &["--resume", session]).exits(0);
    model.requests().remove(0)
}

#[test]
fn a_session_resumes_with_its_prompts_calls_and_results() {
    let Some(samples) = Samples::new() else { return };
    assert_has(samples.output("sessions list"), "Say goodbye.");
    let request = resume(&samples, SESSION);
    let mut prompts = request.texts("user");
    assert_has(prompts.remove(1), "grep -q goodbye greeting.txt");
    assert_eq!(prompts, ["Say goodbye.", "Tidy up.", "Write a draft.", "Go on."]);
    assert_eq!(request.texts("tool")[..2], ["héllo\n", "Edited greeting.txt at line 1."]);
    assert_eq!(request.texts("assistant").last().unwrap(), "Drafted.");
    assert_has(request.body.to_string(), "rm -r old; echo new > new.txt");
    assert_has(samples.output(&format!("sessions show {SESSION}")), "turn 4");
}

#[test]
fn a_compacted_session_resumes_from_its_summary_and_a_killed_one_from_its_last_result() {
    let Some(samples) = Samples::new() else { return };
    let compacted = resume(&samples, COMPACTED);
    assert_has(&compacted.texts("user")[0], "Summary: the shop sells tea.");
    assert_lacks(compacted.body.to_string(), "Noted.");
    assert_has(samples.output(&format!("sessions show {COMPACTED}")), "Noted.");
    assert_eq!(resume(&samples, KILLED).texts("tool"), ["[no output; exit code 0]"]);
}

#[test]
fn the_undo_store_redoes_an_undone_turn_and_undoes_a_killed_one_and_all_before() {
    let Some(samples) = Samples::new() else { return };
    let world = &samples.world;
    samples.output("redo");
    assert_eq!(world.read("draft.txt"), "draft\n");
    for _ in 0..4 {
        samples.output("undo");
    }
    assert_eq!(world.sh("ls; ls old"), "greeting.txt\nold\ndata.bin\nempty\nlink\nrun.sh\n");
    assert_eq!(world.read("greeting.txt"), "héllo\r\n");
    assert_eq!(std::fs::read(world.project.join("old/data.bin")).unwrap(), [0, 255, 1]);
    assert_eq!(world.sh("readlink old/link; stat -c %a old/run.sh"), "data.bin\n755\n");
}

#[test]
fn the_daemon_takes_its_saved_token_serves_its_ended_tasks_and_runs_the_waiting_one() {
    let Some(samples) = Samples::new() else { return };
    let (world, model) = (&samples.world, Model::script([say("Three.")]));
    world.write("../address", "");
    let script = format!(
        "exec /tmp/tera-pilot daemon --port 0 --api-base {} > ../address",
        model.base_url()
    );
    let daemon = samples.program("sh").args(["-c", &script]).start();
    daemon.wait_for("daemon.json", 1);
    wait_until("the daemon gives its address", || world.read("../address").ends_with('\n'));
    let address = world.read("../address").trim().replace("http://", "");
    let get = |path: &str| {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!(
            "GET {path} HTTP/1.0\r\nHost: {address}\r\nLast-Event-ID: 0\r\n\
             Authorization: Bearer tera-pilot-794c591476efaecda1161b1cdd2392f6\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        assert_has(head, " 200 ");
        body.to_owned()
    };
    let object = |path: &str| serde_json::from_str::<Value>(&get(path)).unwrap();

    // A stream ends with its task.
    assert_has(get("/stream/77a6f1378233"), "event: completed");
    assert_eq!(object("/task/77a6f1378233")["result"], "Three.");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(model.requests()[0].texts("user"), ["Count the files."]);

    assert_eq!(object("/task/02031f8f0613")["state"], "failed");
    assert_eq!(object("/task/4e8038f7c9d9")["token_count"], 1521);
    assert_eq!(object("/task/4e8038f7c9d9/report")["final_output"], "It says hello.");
    assert_has(get("/stream/4e8038f7c9d9"), "event: iteration_start");
}
