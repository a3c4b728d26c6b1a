//! A stdout that is closed, has lost its reader, or leads to a full disk.

use std::fs::File;
use std::process::Command;

use super::{Scene, edit};
use crate::harness::{Launch, Model, assert_has, assert_lacks, shell};

/// Each prints something after an edit. The last two leave the project as they found it.
const PRINTERS: [&str; 11] = [
    "sessions list",
    "sessions show",
    "config get",
    "config path",
    "audit show",
    "audit export --out -",
    "schema report",
    "completions bash",
    "diff",
    "undo",
    "redo",
];

/// A script of the shell in which `"$@"` is `usual`.
fn in_shell(scene: &Scene, script: &str, usual: &Command) -> Command {
    let mut command = scene.world.program("sh");
    command.args(["-c", script, "sh"]).arg(usual.get_program()).args(usual.get_args());
    command
}

fn pipe_with_no_reader() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

fn full_disk() -> File {
    File::options().write(true).open("/dev/full").unwrap()
}

/// The exit code and stderr of a command whose stdout is already set.
fn outcome(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

/// A stored file that got descriptor 1 or 2 would have the output in it, and would not open.
#[test]
fn a_run_with_a_closed_stdout_or_stderr_does_its_work_and_prints_into_no_file() {
    for closed in [">&-", "<&- >&- 2>&-"] {
        for flags in [&[][..], &["--json"][..]] {
            let (scene, model) = (Scene::new(), Model::script([edit()]));
            let script = format!("exec \"$@\" {closed}");
            in_shell(&scene, &script, &scene.world.run(&model, flags)).finish().exits(0);
            scene.assert_file_says("new");
            scene.assert_nothing_is_lost();
        }
    }
}

#[test]
fn an_answer_that_cannot_be_printed_is_kept_in_the_session() {
    let (scene, model) = (Scene::new(), Model::script([edit()]));
    let (code, said) = outcome(scene.world.run(&model, &[]).stdout(pipe_with_no_reader()));
    assert_eq!(code, Some(0), "{said}");
    assert_lacks(said, "error");
    assert_has(scene.tera("sessions show").exits(0).stdout, "Finished.");

    for flags in [&["--continue"][..], &["--continue", "--json"][..]] {
        let (code, said) = outcome(scene.world.run(&model, flags).stdout(full_disk()));
        assert_eq!(code, Some(3), "{said}");
        assert_has(said, "cannot write to stdout: No space left on device");
    }
    scene.assert_nothing_is_lost();
}

#[test]
fn a_reader_of_events_that_leaves_stops_the_run_and_its_work_can_be_undone() {
    let (scene, mut step) = (Scene::new(), 0);
    let model = Model::answering(move |_| {
        step += 1;
        if step == 1 { edit() } else { shell(&format!("echo marker{step}")) }
    });
    let script = r#"{ "$@"; echo "exit $?" >&2; } | grep -q marker"#;
    let run = in_shell(&scene, script, &scene.world.run(&model, &["--json"])).finish();
    assert_eq!(run.stderr, "exit 1\n");
    assert!(model.requests().len() < 200, "it went on to its limit of steps");
    scene.assert_nothing_is_lost();
}

#[test]
fn the_other_commands_end_quietly_when_nobody_reads() {
    let scene = Scene::new();
    scene.run([edit()], &[]).exits(0);
    for line in PRINTERS {
        let ended = outcome(scene.command(line).stdout(pipe_with_no_reader()));
        assert_eq!(ended, (Some(0), String::new()), "{line}");
    }
    for line in PRINTERS {
        let ended = outcome(&mut in_shell(&scene, "exec \"$@\" >&-", &scene.command(line)));
        assert_eq!(ended, (Some(0), String::new()), "{line}");
    }
    scene.assert_nothing_is_lost();
}

#[test]
fn the_other_commands_name_stdout_when_it_is_full() {
    let scene = Scene::new();
    scene.run([edit()], &[]).exits(0);
    for line in PRINTERS {
        let (code, said) = outcome(scene.command(line).stdout(full_disk()));
        assert_eq!(code, Some(3), "{line}: {said}");
        assert_has(format!("{line}: {said}"), "cannot write to stdout: No space left on device");
    }
    scene.assert_nothing_is_lost();
}
