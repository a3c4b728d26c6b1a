//! A command can neither hang the run nor exhaust its memory, confined or not.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tera_pilot::CancelToken;
use tera_pilot::protocol::SandboxMode;
use tera_pilot::sandbox::{Ending, Launch, Sandbox, SandboxError};

use super::session::{BUDGET, HOLD, Session, is_held, spec, until};
use crate::harness::{assert_has, assert_lacks};

fn sessions() -> [Session; 2] {
    [SandboxMode::On, SandboxMode::Off].map(|mode| {
        let session = Session::new(mode);
        session.world.sh("mkfifo held");
        session
    })
}

#[tokio::test]
async fn output_is_merged_in_order_and_the_exit_code_kept() {
    for session in sessions() {
        let outcome = session.run("echo a; echo b >&2; echo c > /dev/stdout; pwd; exit 7").await;
        assert_eq!(outcome.output, format!("a\nb\nc\n{}\n", session.world.project.display()));
        assert_eq!(outcome.ending, Ending::Exited(7));
        assert_eq!(session.run("kill -9 $$").await.ending, Ending::Exited(137));
        assert_eq!(session.output("yes | head -1").await, "y\n");
    }
}

#[tokio::test]
async fn input_is_empty_unless_it_is_given() {
    for session in sessions() {
        assert_eq!(session.output("wc -c").await.trim(), "0");
        let launch = |script: &str| Launch {
            stdin: Some(vec![b'x'; 1 << 20]),
            env: vec![("EXTRA".into(), "given".into())],
            ..Launch::new(script)
        };
        assert_eq!(session.launch(launch("echo $EXTRA $(wc -c)")).await.output, "given 1048576\n");
        assert_eq!(session.launch(launch("true")).await.ending, Ending::Exited(0));
        assert_eq!(session.output("echo ${EXTRA-unset}").await, "unset\n");
    }
}

#[tokio::test]
async fn a_timeout_kills_the_whole_pipeline_and_keeps_its_output() {
    for session in sessions() {
        let script = format!("{HOLD}; trap '' TERM; echo partial; touch up; sleep 600 | cat");
        let process = session.start(Launch::new(script)).await;
        session.until_exists("up").await;
        assert!(is_held(&session.world));
        let outcome = process.finish(Some(Duration::ZERO), &CancelToken::new(), BUDGET).await;
        assert_eq!((outcome.ending, &*outcome.output), (Ending::TimedOut, "partial\n"));
        until("the pipeline's end", || !is_held(&session.world)).await;
    }
}

#[tokio::test]
async fn cancelling_sends_term_first() {
    for session in sessions() {
        let script = "trap 'echo tidied; exit' TERM; sleep 600 & : > up; wait";
        let process = session.start(Launch::new(script)).await;
        session.until_exists("up").await;
        let cancel = CancelToken::new();
        cancel.cancel("stop");
        let outcome = process.finish(None, &cancel, BUDGET).await;
        assert_eq!(outcome.ending, Ending::Stopped);
        assert_has(outcome.output, "tidied");
    }
}

#[tokio::test]
async fn dropping_a_running_command_kills_it() {
    for session in sessions() {
        let process = session.start(Launch::new(format!("{HOLD}; touch up; sleep 600"))).await;
        session.until_exists("up").await;
        drop(process);
        until("its end", || !is_held(&session.world)).await;
    }
}

#[tokio::test]
async fn a_child_in_the_background_does_not_delay_the_result_and_ends_with_the_session() {
    let daemon = if cfg!(target_os = "linux") { "setsid sleep 600 &" } else { "" };
    for session in sessions() {
        let logger =
            "(until [ -e go ]; do sleep 0.01; done; seq 100000; touch logged; sleep 600) &";
        let script = format!("{HOLD}; {daemon} {logger} echo started");
        assert_eq!(session.output(&script).await, "started\n");
        session.world.write("go", "");
        session.until_exists("logged").await;
        assert!(is_held(&session.world));
        session.sandbox.shutdown().await;
        until("its end", || !is_held(&session.world)).await;
        assert_eq!(session.world.data().join("sandbox/run").read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_background_job_yields_only_its_new_output() {
    for session in sessions() {
        let script = r"printf 'one \346\226'; until [ -e go ]; do sleep 0.01; done; printf '\207'; sleep 600";
        let (job, mut seen) = (session.start(Launch::new(script)).await, String::new());
        let mut shows = |text: &str| {
            seen += &job.take_output(BUDGET);
            seen == text
        };
        until("the first part", || shows("one ")).await;
        session.world.write("go", "");
        until("the rest of the character", || shows("one 文")).await;
        assert_eq!(job.ending(), None);
        assert_eq!(job.stop().await, Ending::Stopped);
    }
}

#[tokio::test]
async fn long_output_keeps_both_ends_and_a_command_can_read_the_middle() {
    for session in sessions() {
        for (lines, kept) in [(2000, "all are"), (200_000, "all are"), (5_000_000, "first 8388608")]
        {
            let text = session.output(&format!("seq {lines}")).await;
            assert!(text.len() <= BUDGET && text.starts_with("1\n2\n"), "{text}");
            assert!(text.ends_with(&format!("\n{lines}\n")), "{text}");
            let note = text.lines().find(|line| line.parse::<u32>().is_err()).unwrap();
            assert_has(note, kept);
            let file = note.split(' ').find(|word| word.starts_with('/')).unwrap();
            assert_eq!(session.output(&format!("sed -n '1000{{p;q;}}' {file}")).await, "1000\n");
        }
    }
}

#[tokio::test]
async fn a_cut_splits_no_character_and_no_word() {
    let session = Session::new(SandboxMode::Off);
    for length in [9000, 900_000] {
        let text = session.output(&format!("yes 文 | tr -d '\\n' | head -c {length}")).await;
        assert!(text.starts_with('文') && text.ends_with('文'));
        assert_lacks(text, "\u{fffd}");
    }
    let text = session.output("yes sk-a-fake-key-0123456789 | head -999 | tr '\\n' ' '").await;
    let mut words =
        text.lines().filter(|line| !line.starts_with('[')).flat_map(str::split_whitespace);
    assert!(words.all(|word| word == "sk-a-fake-key-0123456789"), "{text}");
}

#[tokio::test]
async fn any_bytes_are_decoded() {
    let session = Session::new(SandboxMode::Off);
    for (encoding, message) in [
        (encoding_rs::IBM866, "Не удается найти указанный файл, проверьте путь."),
        (encoding_rs::GBK, "系统找不到指定的文件，请检查路径是否正确。"),
        (encoding_rs::WINDOWS_1252, "Le fichier spécifié est introuvable, vérifiez déjà."),
    ] {
        session.world.write("message", encoding.encode(message).0);
        let script = "echo ASCII; sleep 0.02; cat message; echo; echo 'and UTF-8: ✓'";
        assert_eq!(session.output(script).await, format!("ASCII\n{message}\nand UTF-8: ✓\n"));
    }
    assert_eq!(session.output(r"printf 'a\0\377b'").await, "a\0\u{fffd}b");
    assert!(session.output("head -c 999999 /dev/urandom").await.len() <= BUDGET);
}

#[tokio::test]
async fn live_output_arrives_in_whole_characters_and_is_capped() {
    let session = Session::new(SandboxMode::Off);
    let heard = Arc::new(Mutex::new(String::new()));
    let shared = heard.clone();
    let script = r"printf '\346'; sleep 0.02; printf '\226\207'; yes | head -c 9000000";
    let live = Arc::new(move |text: &str| shared.lock().unwrap().push_str(text));
    session.launch(Launch { live: Some(live), ..Launch::new(script) }).await;
    let heard = heard.lock().unwrap();
    assert!(heard.starts_with("文y\n") && heard.len() < 2 << 20);
    assert!(heard.ends_with("not shown live ...]\n"));
}

#[tokio::test]
async fn a_script_that_no_shell_can_take_is_refused_with_the_reason() {
    let session = Session::new(SandboxMode::On);
    for (script, reason) in [("echo \0".into(), "NUL"), ("#".repeat(128 << 10), "128 KiB")] {
        assert_has(
            session.sandbox.spawn(Launch::new(script)).await.err().unwrap().to_string(),
            reason,
        );
    }
    session.output(&"#".repeat((128 << 10) - 1)).await;
}

#[tokio::test]
async fn a_missing_helper_is_an_error_and_never_a_reason_to_run_unconfined() {
    for helper in ["/nonexistent/tera-pilot", "/bin/true"] {
        let session = Session::with(SandboxMode::Auto, |_, spec| spec.helper = helper.into());
        let error = session.sandbox.spawn(Launch::new("touch ran")).await.err().unwrap();
        assert!(matches!(error, SandboxError::Helper { .. }), "{error}");
        assert!(!session.world.exists("ran"));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_helper_that_dies_takes_its_commands_along_and_is_replaced() {
    for signal in ["KILL", "STOP"] {
        let [_, session] = sessions();
        let script = format!("{HOLD}; setsid sleep 600 & kill -{signal} $PPID; sleep 600");
        assert_eq!(session.run(&script).await.ending, Ending::Lost);
        until("their end", || !is_held(&session.world)).await;
        assert_eq!(session.output("echo again").await, "again\n");
    }
}

#[tokio::test]
async fn the_files_of_a_session_that_lost_its_helper_are_cleared_by_a_later_one() {
    let session = Session::new(SandboxMode::Off);
    session.world.sh("mkdir -p ~/.tera_pilot/sandbox/run/abandoned/output");
    let running = Sandbox::new(spec(&session.world, SandboxMode::Off));
    running.spawn(Launch::new("true")).await.unwrap().wait().await;
    session.world.sh("cd ~/.tera_pilot/sandbox/run; touch -t 202001010000 *; mkdir starting");
    session.output("true").await;
    session.sandbox.shutdown().await;
    let left = session.world.sh("ls ~/.tera_pilot/sandbox/run");
    assert!(left.lines().count() == 2 && !left.contains("abandoned"), "{left}");
    running.shutdown().await;
}
