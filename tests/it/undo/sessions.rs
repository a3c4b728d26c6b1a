//! Undo of what real runs did: from the command line, and through a session's handle.

use serde_json::json;
use tera_pilot::protocol::{Command, Event, OnConflict, Prompt};

use super::stage::*;
use crate::harness::*;

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({ "path": path, "content": content }))
}

#[test]
fn a_run_outside_git_is_undone_and_the_log_still_matches_the_files() {
    let stage = Stage::with("mkdir src; echo 0 > src/a; echo 0 > b");
    let start = stage.tree();
    let model = Model::script([shell("rm -r src; echo 1 >> b"), write("node_modules/p/c", "new")]);
    let report = stage.run(&model, &["--json"]).finish().exits(0).report();
    let changed = report["metadata"]["changed_files"].as_array().unwrap();
    assert!(["b", "src/a", "node_modules/p/c"].iter().all(|path| changed.contains(&json!(path))));
    assert_has(stage.cli("diff", 0), " 0\n+1\n");
    let said = stage.cli("undo", 0);
    assert_has(&said, "recreated  src/a");
    start.assert_is_in(&stage, &said);
    stage.cli("audit export --out ../export.json", 0);
    stage.cli("audit verify ../export.json --project .", 0);
}

#[test]
fn a_second_instance_leaves_the_first_ones_snapshots() {
    let stage = Stage::with("echo 0 > a");
    let start = stage.tree();
    let slow = Model::script([shell("echo 1 > a"), Reply::Hang]);
    let first = stage.run(&slow, &[]).start();
    wait_until("the first instance has edited", || slow.requests().len() == 2);
    stage.run(&Model::script([shell("touch b")]), &[]).finish().exits(0);
    first.signal(rustix::process::Signal::INT);
    first.finish();
    assert_has(stage.cli("undo", 0), "restored   a");
    start.assert_is_in(&stage, &stage.cli("undo", 0));
}

#[test]
fn an_edit_made_while_an_approval_is_pending_is_not_undone() {
    let stage = Stage::with("echo 0 > mine");
    let model = Model::script([shell("touch agents")]);
    let running = stage.run(&model, &["--autonomy", "always_ask"]).start_in_terminal();
    running.wait_for("Allow?", 1);
    stage.write("mine", "user");
    running.type_keys("y\n");
    running.finish().exits(0);
    assert!(stage.exists("agents"));
    stage.cli("undo", 0);
    assert_eq!(stage.sh("ls; cat mine"), "mine\nuser");
}

#[test]
fn what_a_background_job_writes_between_calls_is_undone() {
    let stage = Stage::with("true");
    let job = "until test -e go; do sleep 0.01; done; touch late; sleep 60";
    let start = call("execute_command", json!({ "command": job, "background": true }));
    let (mut replies, late) = ([start, write("go", "")].into_iter(), stage.project.join("late"));
    let model = Model::answering(move |_| {
        replies.next().unwrap_or_else(|| {
            wait_until("the job has written", || late.exists());
            say("Finished.")
        })
    });
    stage.run(&model, &[]).finish().exits(0);
    stage.cli("undo", 0);
    assert_eq!(stage.sh("ls"), "");
}

#[test]
fn a_run_without_the_journal_says_what_undo_does_not_cover() {
    let stage = Stage::with("truncate -s 11G huge; echo 0 > a");
    let flags = &["--sandbox", "off", "--autonomy", "never_ask"];
    let ended = stage.run(&Model::script([shell("echo 1 >> huge")]), flags).finish().exits(0);
    assert_has(ended.stderr, "not restorable by undo: huge");
    assert!(stage.store().join("pack-0").metadata().unwrap().len() < 10_000);

    stage.config(json!({ "undo": { "max_files": 1 } }));
    let model = Model::script([shell("touch b"), write("c", "")]);
    assert_has(
        stage.run(&model, flags).finish().exits(0).stderr,
        "only the files that file tools touch",
    );
    assert_has(stage.cli("undo", 0), "was not recorded");
    assert_eq!(stage.sh("ls"), "a\nb\nhuge\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_undoes_redoes_and_rewinds_files_and_conversation() {
    let stage = Stage::with("echo 0 > a");
    let edit = |number| [shell(&format!("echo {number} > a; touch t{number}")), say("Done.")];
    let model = Model::script([1, 2, 3].into_iter().flat_map(edit));
    let session = &mut stage.session(&model).await;
    let prompt = |text: &str| Command::Prompt(Prompt { text: text.into(), ..Prompt::default() });
    let (on_conflict, mut trees) = (OnConflict::Keep, Vec::new());
    for text in ["the first task", "the second task", "the third task"] {
        ask(session, prompt(text)).await;
        trees.push(stage.tree());
    }

    let event = ask(session, Command::Diff).await;
    assert!(matches!(&event, Event::Diff { diff } if diff.contains("-2\n+3\n")), "{event:?}");
    for (command, tree) in [
        (Command::Undo { on_conflict }, &trees[1]),
        (Command::Redo { on_conflict }, &trees[2]),
        (Command::Rewind { turn: 2, on_conflict }, &trees[0]),
    ] {
        let event = ask(session, command).await;
        assert!(matches!(event, Event::Restored(_)), "{event:?}");
        tree.assert_is_in(&stage, &format!("{event:?}"));
    }
    ask(session, prompt("the fourth task")).await;
    let conversation = model.requests().pop().unwrap().body["messages"].to_string();
    ["the first task", "the fourth task"].iter().for_each(|kept| assert_has(&conversation, kept));
    ["the second task", "touch t3"].iter().for_each(|gone| assert_lacks(&conversation, gone));

    let event = ask(session, Command::Rewind { turn: 9, on_conflict }).await;
    assert!(matches!(event, Event::CommandFailed { .. }), "{event:?}");
}
