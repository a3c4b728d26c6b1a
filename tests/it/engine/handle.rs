//! The session handle, as a front end uses it.

use serde_json::json;
use tera_pilot::protocol::{Answer, Command, Event, Message, Report, Scope, StopReason};
use tera_pilot::{Approver, Options, Session};

use super::*;

pub async fn open(world: &World, model: &Model) -> Session {
    world.config(json!({ "active_provider": "local", "providers": { "local": { "api_base": model.base_url(), "model": "mock" } } }));
    let env = [
        ("HOME", world.home.clone().into_os_string()),
        ("PATH", std::env::var_os("PATH").unwrap()),
    ];
    let mut options = Options::new(&world.project, env.into_iter().collect(), EXECUTABLE);
    options.approver = Approver::FrontEnd;
    Session::open(options).await.unwrap()
}

/// Commands are sent as JSON, which also tests their wire form.
pub fn send(session: &Session, command: serde_json::Value) {
    session.send(serde_json::from_value::<Command>(command).unwrap());
}

async fn until<T>(session: &mut Session, mut pick: impl FnMut(Event) -> Option<T>) -> T {
    loop {
        let event = tokio::time::timeout(PATIENCE, session.next_event()).await.unwrap().unwrap();
        if let Some(found) = pick(event) {
            return found;
        }
    }
}

pub async fn done(session: &mut Session) -> Report {
    until(session, |event| if let Event::Done { report } = event { Some(*report) } else { None })
        .await
}

async fn question(session: &mut Session) -> u64 {
    until(
        session,
        |event| if let Event::ApprovalWanted(request) = event { Some(request.id) } else { None },
    )
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_sent_mid_turn_reach_the_next_step_in_order() {
    let (world, model) = (World::new(), Model::script([shell("touch made")]));
    let mut session = open(&world, &model).await;
    send(&session, json!({ "type": "configure", "autonomy": "always_ask" }));
    send(&session, json!({ "type": "prompt", "text": "Go." }));
    let id = question(&mut session).await;
    send(&session, json!({ "type": "interject", "text": "one" }));
    send(&session, json!({ "type": "interject", "text": "two" }));
    session.send(Command::Answer { id: id + 1, answer: Answer::No { reason: None } });
    send(&session, json!({ "type": "answer", "id": id, "answer": "yes", "scope": "once" }));
    done(&mut session).await;

    assert!(world.exists("made"));
    let last = model.requests()[1].messages().last().unwrap().clone();
    let queries: Vec<_> = last["content"]
        .as_str()
        .unwrap()
        .split("<user_query>\n")
        .skip(1)
        .map(|rest| &rest[..3])
        .collect();
    assert_eq!(queries, ["one", "two"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_ends_one_turn_and_a_late_yes_does_nothing() {
    let (world, model) = (World::new(), Model::script([shell("touch made")]));
    let mut session = open(&world, &model).await;
    send(&session, json!({ "type": "configure", "autonomy": "always_ask" }));
    send(&session, json!({ "type": "prompt", "text": "Go." }));
    let id = question(&mut session).await;
    send(&session, json!({ "type": "interject", "text": "unheard" }));
    send(&session, json!({ "type": "cancel", "reason": "enough" }));
    session.send(Command::Answer { id, answer: Answer::Yes { scope: Scope::Once } });
    assert_eq!(done(&mut session).await.metadata.stop_reason, StopReason::Cancelled);

    send(&session, json!({ "type": "prompt", "text": "Next." }));
    assert_eq!(done(&mut session).await.final_output, "Finished.");
    let said = model.requests()[1].texts("user").concat();
    assert!(said.contains("unheard") && said.ends_with("Next."), "{said}");
    assert!(!world.exists("made"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_model_can_change_part_way_and_a_bad_choice_keeps_the_old_one() {
    let (world, model) = (World::new(), Model::script([]));
    let mut session = open(&world, &model).await;
    send(&session, json!({ "type": "prompt", "text": "First." }));
    send(&session, json!({ "type": "set_model", "model": "other" }));
    send(&session, json!({ "type": "set_model", "provider": "nonsense" }));
    send(&session, json!({ "type": "prompt", "text": "Second." }));
    until(&mut session, |event| matches!(event, Event::CommandFailed { .. }).then_some(())).await;
    assert_eq!(done(&mut session).await.model.as_deref(), Some("other"));
    assert_extends(&model.requests()[0], &model.requests()[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_ends_background_jobs_and_frees_the_session() {
    let sleep = marked_sleep();
    let world = World::new();
    let model =
        Model::script([call("execute_command", json!({ "command": sleep, "background": true }))]);
    let mut session = open(&world, &model).await;
    send(&session, json!({ "type": "prompt", "text": "Go." }));
    done(&mut session).await;
    wait_until("the job runs", || is_running(&sleep));
    session.close().await;
    wait_until("the job has ended", || !is_running(&sleep));
    world.run(&model, &["--continue"]).finish().exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_user_s_own_command_is_confined_undoable_and_shown_to_the_model() {
    let (world, model) = (broken_project(), Model::script([]));
    let mut session = open(&world, &model).await;
    send(&session, json!({ "type": "configure", "autonomy": "always_ask" }));
    send(
        &session,
        json!({ "type": "shell", "command": "echo 42 | tee answer.txt; touch ../outside" }),
    );
    assert_eq!(done(&mut session).await.metadata.changed_files, ["answer.txt"]);
    assert!(!world.exists("../outside"));
    let verify = json!({ "type": "verify", "test": "sh check.sh" });
    send(&session, verify.clone());
    assert_eq!(done(&mut session).await.metadata.stop_reason, StopReason::Finished);
    send(&session, json!({ "type": "undo" }));
    send(&session, verify);
    assert_eq!(done(&mut session).await.metadata.stop_reason, StopReason::TestsFailed);

    send(&session, json!({ "type": "prompt", "text": "Why?" }));
    done(&mut session).await;
    assert_eq!(model.requests().len(), 1);
    for part in ["tee answer.txt", "undid", "expected 42, got 41"] {
        assert_has(model.requests()[0].texts("user").concat(), part);
    }
}

#[test]
fn the_interjection_buffer_numbers_cuts_and_empties() {
    let buffer = tera_pilot::agent::InterjectionBuffer::default();
    assert_eq!(
        [buffer.push("é".repeat(25_000), None), buffer.push("é".repeat(25_001), None)],
        [1, 2]
    );
    assert_eq!(buffer.pending_count(), 2);
    let sizes: Vec<_> =
        buffer.drain().iter().map(|item| (item.raw_text.chars().count(), item.truncated)).collect();
    assert_eq!(sizes, [(25_000, false), (25_000, true)]);
    assert_eq!(buffer.drain_formatted(), None);
    assert_eq!(buffer.push("x".repeat(30_000), None), 3);
    assert!(
        matches!(buffer.drain_formatted(), Some(Message::User(message)) if message.text.ends_with("[cut at 25000 characters]"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_starts_in_the_way_in_which_the_model_last_did_better() {
    let (world, wrong) = (World::new(), "def answer():\n    return 41\n");
    world.write("check.py", "from quiz import answer\nassert answer() == 42\n");
    let right = wrong.replace("41", "42");
    // In the first turn only its attempts are of use, and from then on only its tools.
    let (mut guesses, mut is_first, mut has_written) = (0.., true, false);
    let model = Model::answering(move |request| match request.body.get("tools") {
        None if std::mem::take(&mut is_first) => say(&format!("```\n{right}")),
        None => say("```\n("),
        Some(_) if is_first => {
            call("read_file", json!({ "path": format!("{}.py", guesses.next().unwrap()) }))
        }
        Some(_) => {
            has_written = !has_written;
            if has_written { shell("sed -i s/41/42/ quiz.py") } else { say("Done.") }
        }
    });
    let (mut session, mut starts) = (open(&world, &model).await, Vec::new());
    for _ in 0..3 {
        world.write("quiz.py", wrong);
        let known = model.requests().len();
        send(
            &session,
            json!({ "type": "prompt", "text": "Fix quiz.py.", "test": "python3 -B check.py" }),
        );
        done(&mut session).await;
        assert_has(world.read("quiz.py"), "42");
        starts.push(model.requests()[known].body.get("tools").is_some());
    }
    assert_eq!(starts, [true, false, true]);
}
