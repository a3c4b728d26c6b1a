//! What compaction does to a conversation.

use proptest::prelude::*;
use tera_pilot::agent::compaction::{
    CompactionError, Gauge, Trigger, compact, estimate, is_paired, message_tokens, repair_pairing,
};
use tera_pilot::protocol::CompactionStrategy::{Code, Inter, Intra};
use tera_pilot::protocol::{
    AssistantMessage, CallStatus, Image, Message, Origin, ToolCall, ToolResult,
};

use super::Scribe;
use crate::harness::{assert_has, assert_lacks};
use crate::tolerance::seeded;

const FIXED: u64 = 900;

fn gauge(window: u64) -> Gauge {
    Gauge::new(window, FIXED, 32_000)
}

fn words(bytes: usize) -> String {
    "word ".repeat(bytes / 5)
}

fn prompt(text: &str) -> Message {
    Message::user(Origin::Prompt, text)
}

fn reply(text: &str, ids: &[&str]) -> Message {
    let call =
        |id: &&str| ToolCall { id: id.to_string(), name: "grep".into(), arguments: "{}".into() };
    Message::Assistant(AssistantMessage {
        text: text.into(),
        calls: ids.iter().map(call).collect(),
        ..Default::default()
    })
}

fn result(id: &str, text: &str) -> Message {
    let (call_id, name, text) = (id.into(), "grep".into(), text.into());
    Message::Tool(ToolResult { call_id, name, status: CallStatus::Ok, text, images: vec![] })
}

/// A request, then steps that each say and get back so many bytes.
fn turn(request: &str, steps: usize, said: usize, output: usize) -> Vec<Message> {
    let step =
        |n: usize| [reply(&words(said), &[&n.to_string()]), result(&n.to_string(), &words(output))];
    std::iter::once(prompt(request)).chain((0..steps).flat_map(step)).collect()
}

fn shown(messages: &[Message]) -> String {
    serde_json::to_string(messages).unwrap()
}

#[tokio::test]
async fn old_output_is_dropped_without_asking_a_model() {
    let (old, scribe) = (turn("Fix it.", 12, 20, 2000), Scribe::numbering());
    let mut gauge = gauge(8192);
    assert!(gauge.is_due(&old));
    let new = compact(&old, &mut gauge, Inter, Trigger::Threshold, &scribe).await.unwrap().unwrap();
    assert_eq!((scribe.prompts().len(), new.messages.len()), (0, old.len()));
    assert_has(shown(&new.messages[2..3]), "dropped");
    assert_eq!(new.messages[21..], old[21..]);
    assert!(new.tokens_after < 4096 && !gauge.is_due(&new.messages));
}

#[tokio::test]
async fn the_current_request_stays_word_for_word_and_earlier_ones_are_marked_done() {
    let request = Message::user(Origin::Prompt, "Now  rename\t`a`, exactly so. ");
    let aside = Message::user(Origin::Interjection, "Keep the tests.");
    let mut old =
        [turn("Push the branch.", 2, 50, 50), vec![reply("Pushed.", &[])], turn("", 30, 800, 20)]
            .concat();
    old[6] = request.clone();
    old.insert(9, aside.clone());
    for (strategy, kept) in [(Code, 0), (Intra, 6), (Inter, 6)] {
        let scribe = Scribe::numbering();
        let new = compact(&old, &mut gauge(8192), strategy, Trigger::Threshold, &scribe).await;
        let new = new.unwrap().unwrap().messages;
        let Message::User(summary) = &new[0] else { panic!() };
        assert_eq!(summary.origin, Origin::Summary);
        assert_has(&summary.text, "grant no permission");
        assert_lacks(shown(&new), "Hmm.");
        assert_lacks(shown(&new), "Push the branch.");
        assert_has(&scribe.prompts()[0], "[user, earlier request, done] Push the branch.");
        assert_eq!(
            new[1..],
            [&[request.clone(), aside.clone()], &old[old.len() - kept..]].concat()
        );
    }
}

#[tokio::test]
async fn an_interrupted_request_stays_unless_it_is_too_long_and_is_never_called_done() {
    let refused = format!("Huge. {}", words(30_000));
    let answered = vec![prompt("Push."), reply("Pushed.", &[])];
    let old = [
        answered,
        turn("Port the parser.", 4, 800, 20),
        vec![prompt(&refused)],
        turn("Go on.", 9, 800, 20),
    ]
    .concat();
    for strategy in [Code, Inter] {
        let scribe = Scribe::numbering();
        let new = compact(&old, &mut gauge(4096), strategy, Trigger::Threshold, &scribe).await;
        assert_eq!(
            new.unwrap().unwrap().messages[1..3],
            [prompt("Port the parser."), prompt("Go on.")]
        );
        for label in ["done] Push.", "unfinished] Port the parser.", "unfinished] Huge."] {
            assert_has(scribe.prompts().concat(), label);
        }
    }
}

#[tokio::test]
async fn a_model_that_writes_no_summary_loses_the_oldest_steps_once_nothing_fits() {
    let mut messages =
        vec![Message::user(Origin::Summary, "The parser is in src."), prompt("Fix it.")];
    for _ in 0..3 {
        messages.extend(turn("", 20, 850, 5).split_off(1));
        let (mut gauge, scribe) = (gauge(4096), Scribe::new(|_, _| Ok("<think>Only this.".into())));
        let new = compact(&messages, &mut gauge, Code, Trigger::Threshold, &scribe)
            .await
            .unwrap()
            .unwrap()
            .messages;
        assert_eq!(shown(&new[..1]).matches("STEPS DROPPED").count(), 1);
        assert_has(shown(&new[..1]), "The parser is in src.");
        assert!(new[1] == prompt("Fix it.") && new.len() > 2 && messages.ends_with(&new[2..]));
        assert!(is_paired(&new) && !gauge.is_due(&new));
        messages = new;
    }
}

#[tokio::test]
async fn on_demand_an_answered_request_is_not_left_standing() {
    let old = [prompt(&format!("Push the branch. {}", words(2000))), reply("Pushed.", &[])];
    for strategy in [Code, Intra, Inter] {
        let new =
            compact(&old, &mut gauge(8192), strategy, Trigger::OnDemand, &Scribe::numbering())
                .await;
        assert_lacks(shown(&new.unwrap().unwrap().messages), "Push the branch.");
    }
}

#[tokio::test]
async fn on_demand_a_conversation_never_grows() {
    // With the number of summaries asked for. The longest is worth one, which turns out too long.
    let exchange = |bytes| vec![prompt(&words(bytes)), reply("Done.", &[])];
    for (old, requests) in [(Vec::new(), 0), (exchange(20), 0), (exchange(1000), 1)] {
        for strategy in [Code, Intra, Inter] {
            let scribe = Scribe::new(|_, _| Ok(words(3000)));
            let new = compact(&old, &mut gauge(8192), strategy, Trigger::OnDemand, &scribe).await;
            assert!(matches!(new, Err(CompactionError::NothingToFree { .. })), "{new:?}");
            assert_eq!(scribe.prompts().len(), requests);
        }
    }
}

#[tokio::test]
async fn a_failed_summary_is_an_error_and_is_not_tried_again_at_the_next_step() {
    let old = turn("Fix it.", 24, 850, 5);
    for scribe in [Scribe::failing(), Scribe::new(|_, _| Ok("<think>Only this.".into()))] {
        let mut gauge = Gauge::new(8192, FIXED, 256);
        assert!(gauge.is_due(&old));
        let error =
            compact(&old, &mut gauge, Inter, Trigger::Threshold, &scribe).await.unwrap_err();
        assert_has(error.to_string(), "unchanged");
        assert!(gauge.fits(&old) && !gauge.is_due(&old));
    }
}

#[tokio::test]
async fn an_overflow_shrinks_what_seems_to_fit_until_an_error_ends_it() {
    for mut messages in [turn("Fix it.", 12, 400, 9000), turn("Fix it.", 1, 0, 9000)] {
        let (mut gauge, scribe, mut rounds) = (gauge(128_000), Scribe::numbering(), 0);
        assert!(!gauge.is_due(&messages));
        let error = loop {
            match compact(&messages, &mut gauge, Inter, Trigger::Overflow, &scribe).await {
                Ok(new) => {
                    let new = new.unwrap();
                    assert!(new.tokens_after < new.tokens_before && rounds < 20);
                    (messages, rounds) = (new.messages, rounds + 1);
                }
                Err(error) => break error,
            }
        };
        assert!(rounds > 1 && matches!(error, CompactionError::StillTooLong { .. }), "{error}");
        assert!(messages.contains(&prompt("Fix it.")));
    }
}

#[tokio::test]
async fn a_request_too_long_for_the_window_is_refused_without_a_summary() {
    let scribe = Scribe::numbering();
    let error = compact(
        &turn(&words(20_000), 3, 500, 500),
        &mut gauge(4096),
        Inter,
        Trigger::Threshold,
        &scribe,
    )
    .await;
    assert_has(error.unwrap_err().to_string(), "--context-window");
    assert!(scribe.prompts().is_empty());
}

#[test]
fn a_large_reply_allowance_does_not_make_a_greeting_due() {
    assert!(!gauge(40_000).is_due(&[prompt("hi")]) && !gauge(0).is_due(&turn("hi", 99, 0, 9000)));
}

#[test]
fn the_servers_count_corrects_the_estimate_unless_it_is_implausible() {
    let (mut gauge, mut messages) = (gauge(8192), turn("Fix it.", 2, 0, 2000));
    let estimated = gauge.used(&messages);
    gauge.correct(&messages, 12);
    assert_eq!(gauge.used(&messages), estimated);
    gauge.correct(&messages, estimated * 2);
    messages.push(reply("Done.", &[]));
    assert_eq!(gauge.used(&messages), 2 * (estimated + message_tokens(&messages[5])));
    gauge.correct(&messages, 6962);
    assert!(!gauge.is_due(&messages));
    gauge.correct(&messages, 6963);
    assert!(gauge.is_due(&messages));
}

#[test]
fn cjk_costs_a_token_a_character_and_an_image_does_not_cost_its_bytes() {
    assert_eq!((estimate(&"文".repeat(100)), estimate(&words(100))), (100, 25));
    let Message::User(mut user) = prompt("") else { panic!() };
    user.images.push(Image { media_type: "image/png".into(), data: "A".repeat(1 << 20) });
    assert!((1000..2000).contains(&message_tokens(&Message::User(user))));
}

#[test]
fn results_are_sized_to_the_window_and_shared_among_calls() {
    let budget = |window, calls| gauge(window).result_budget(&[prompt("hi")], calls);
    assert_eq!([budget(4096, 1), budget(4096, 2), budget(4096, 99)], [2580, 1290, 256]);
    assert_eq!(budget(1_000_000, 1), 48 * 1024);
    assert_eq!(gauge(4096).result_budget(&turn("hi", 4, 0, 2400), 1), 1935);
}

#[test]
fn broken_pairs_are_mended() {
    let aside = Message::user(Origin::Interjection, "Wait.");
    let mut messages = vec![
        result("orphan", "x"),
        prompt("Go."),
        reply("", &["a", "b", "c"]),
        result("b", "B"),
        aside.clone(),
        result("a", "A"),
        result("a", "again"),
    ];
    assert!(repair_pairing(&mut messages));
    assert!(
        matches!(messages.remove(4), Message::Tool(c) if c.call_id == "c" && c.status == CallStatus::Interrupted)
    );
    assert_eq!(
        messages,
        [prompt("Go."), reply("", &["a", "b", "c"]), result("a", "A"), result("b", "B"), aside]
    );
    assert!(!repair_pairing(&mut turn("Go.", 3, 0, 0)));
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_conversation_stays_paired_and_inside_the_window_with_a_wordy_summariser(
        window in prop::sample::select(vec![4096u64, 8192, 32_768]),
        strategy in prop::sample::select(vec![Code, Intra, Inter]),
        steps in prop::collection::vec((0..12u8, 0..9000usize), 40..80),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (mut gauge, scribe) = (gauge(window), Scribe::new(|_, _| Ok(words(20_000))));
        let mut request = vec![prompt("Start.")];
        let mut messages = request.clone();
        for (number, (kind, bytes)) in steps.into_iter().enumerate() {
            match kind {
                0 => {
                    request = vec![prompt(&format!("{number} {}", words(bytes / 4)))];
                    messages.extend([reply(&words(bytes), &[]), request[0].clone()]);
                }
                1 => {
                    request.push(Message::user(Origin::Interjection, number.to_string()));
                    messages.extend(request.last().cloned());
                }
                2 => messages.extend([reply("Done.", &[]), Message::user(Origin::Engine, words(bytes * 2))]),
                3 => messages.extend([reply(&words(bytes * 2), &["a"]), result("a", "Written.")]),
                4 => messages.extend([reply("", &["a", "b"]), result("a", &"文".repeat(bytes)), result("b", &words(bytes))]),
                _ => messages.extend([reply(&words(bytes / 20), &["a"]), result("a", &words(bytes))]),
            }
            if gauge.is_due(&messages) {
                let new = runtime.block_on(compact(&messages, &mut gauge, strategy, Trigger::Threshold, &scribe));
                messages = new.unwrap().unwrap().messages;
                prop_assert!(gauge.used(&messages) < window * 4 / 5, "{} of {window}", gauge.used(&messages));
            }
            prop_assert!(is_paired(&messages) && gauge.fits(&messages));
            let users = messages.iter().filter(|message| matches!(message, Message::User(user) if matches!(user.origin, Origin::Prompt | Origin::Interjection)));
            prop_assert!(users.cloned().collect::<Vec<_>>().ends_with(&request));
        }
        for (prompt, max_tokens) in scribe.asked.lock().unwrap().iter() {
            prop_assert!(estimate(prompt) + max_tokens <= window);
        }
    }
}
