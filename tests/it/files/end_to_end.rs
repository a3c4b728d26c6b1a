//! The file tools as a model reaches them: through the executable and its gate.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::reading::IMAGES;
use super::{content, edit, path};
use crate::harness::*;

fn replace(path: &str, old: &str, new: &str) -> Reply {
    call("str_replace", json!({ "path": path, "old_str": old, "new_str": new }))
}

/// `command`, started by a shell once `setup` has run.
fn after(world: &World, setup: &str, command: &Command) -> Command {
    let mut shell = world.program("sh");
    shell
        .args(["-ec", &format!("{setup}; exec \"$@\""), "sh", EXECUTABLE])
        .args(command.get_args());
    shell
}

#[test]
fn an_edit_changes_only_the_bytes_it_means_to() {
    let patch = json!({ "path": "f", "diff": "@@ -1 +1 @@\n-a\n+A\n" });
    let cases: [(&[u8], &str, Value, &[u8]); 6] = [
        (b"a\r\nb\r\nc\n", "str_replace", edit("a\n", "1\n2\n"), b"1\r\n2\r\nb\r\nc\n"),
        (b"\xEF\xBB\xBFold\n", "write_file", content("f", "new\n"), b"\xEF\xBB\xBFnew\n"),
        (b"Acme\x99\nold\n", "str_replace", edit("old", "né"), b"Acme\x99\nn\xE9\n"),
        (b"\xFF\xFEa\0\r\0\n\0", "str_replace", edit("a", "b"), b"\xFF\xFEb\0\r\0\n\0"),
        (
            b"{\n\ta()\n}\n",
            "str_replace",
            edit("    a()", "    a()\n    b()"),
            b"{\n\ta()\n\tb()\n}\n",
        ),
        (b"a\nb", "apply_diff", patch, b"A\nb"),
    ];
    let world = World::new();
    let script = cases.iter().enumerate().map(|(n, (before, tool, arguments, _))| {
        let mut arguments = arguments.clone();
        arguments["path"] = format!("f{n}").into();
        world.write(format!("f{n}"), before);
        call(tool, arguments)
    });
    let model = Model::script(script);
    world.sh("chmod 755 f0");
    world.run(&model, &[]).finish().exits(0);
    for (n, (.., expected)) in cases.iter().enumerate() {
        let found = fs::read(world.project.join(format!("f{n}"))).unwrap();
        assert_eq!(found, *expected, "{}", model.results()[n]);
    }
    world.sh("test -x f0");
}

#[test]
fn a_file_is_stale_only_when_someone_else_changed_its_content() {
    let world = World::new();
    world.write("f", "one\n");
    let file = world.project.join("f");
    let model = Model::answering(move |request| match request.texts("tool").len() {
        0 => call("read_file", path("f")),
        1 => replace("f", "one", "two"),
        2 => {
            fs::write(&file, "two\n").unwrap();
            call("write_file", content("f", "three\n"))
        }
        3 => {
            fs::write(&file, "three\ntheirs\n").unwrap();
            call("write_file", content("f", "lost\n"))
        }
        4 => replace("f", "three", "four"),
        _ => say("Done."),
    });
    world.run(&model, &[]).finish().exits(0);
    assert_has(&model.results()[2], "Replaced f");
    assert_has(&model.results()[3], "changed since you read it");
    assert_eq!(world.read("f"), "four\ntheirs\n");
}

#[test]
fn a_change_between_two_runs_of_a_session_is_noticed() {
    let world = World::new();
    world.write("f", "one\n");
    world.run(&Model::script([call("read_file", path("f"))]), &[]).finish().exits(0);
    world.write("f", "theirs\n");
    let model = Model::script([call("write_file", content("f", "lost\n"))]);
    world.run(&model, &["--continue"]).finish().exits(0);
    assert_has(model.results().last().unwrap(), "changed since you read it");
    assert_eq!(world.read("f"), "theirs\n");
}

#[test]
fn a_change_made_while_the_diff_awaits_approval_is_kept() {
    let world = World::new();
    world.write("f", "one\n");
    let model = Model::script([replace("f", "one", "two")]);
    let running = world.run(&model, &["--autonomy", "always_ask"]).start_in_terminal();
    running.wait_for("+two", 1);
    running.wait_for("[y", 1);
    world.write("f", "one\ntheirs\n");
    running.type_keys("y\n");
    running.finish();
    assert_has(&model.results()[0], "changed while this call was waiting");
    assert_eq!(world.read("f"), "one\ntheirs\n");
}

#[test]
fn nothing_outside_the_project_or_in_git_is_reached() {
    let world = World::new();
    world.git_init();
    world.sh("mkdir ../outside; echo PRIVATE | tee ../x ../outside/x > .env
        ln -s ../outside link; ln -s .env alias; ln -s .git/config settings
        ln ../x shared; ln .git/config copy");
    let protected = || world.sh("cat ../x ../outside/x .git/config .env; ls ../outside");
    let before = protected();
    let model = Model::script([
        call("read_file", path("sub/../../x")),
        call("read_file", path("link/../x")),
        call("read_file", path("alias")),
        call("grep", json!({ "pattern": "PRIVATE", "include": "{x,.env,alias}" })),
        call("rename_file", json!({ "old_path": ".env", "new_path": "plain" })),
        replace(".env", "PRIVATE?", "guess"),
        call("write_file", content("link/new", "x")),
        call("write_file", content("settings", "x")),
        call("write_file", content("shared", "mine")),
        call("write_file", content("copy", "mine")),
    ]);
    world.run(&model, &["--tools", "full"]).finish();
    assert_eq!(model.results().len(), 10);
    assert_lacks(model.results().concat(), "PRIVATE");
    assert_eq!(protected(), before);
    assert_eq!(world.read("shared") + &world.read("copy"), "minemine");
}

#[test]
fn a_gigabyte_on_one_line_a_binary_file_and_a_pipe_get_short_answers_in_little_memory() {
    let world = World::new();
    world.write("huge", "word ".repeat(100_000));
    let huge = fs::File::options().write(true).open(world.project.join("huge")).unwrap();
    huge.write_all_at(b"\nlast line\n", 1 << 30).unwrap();
    world.write("program", b"\x7fELF\0\0");
    world.sh("mkfifo pipe");
    let model = Model::script([
        call("read_file", path("huge")),
        call("read_file", json!({ "path": "huge", "offset": 2 })),
        call("read_file", path("program")),
        call("read_file", path("pipe")),
        call("grep", json!({ "pattern": "absent" })),
    ]);
    after(&world, "ulimit -d 300000", &world.run(&model, &[])).finish().exits(0);
    let expected = ["Line 1 of a 1.1 GB file is cut", "last line", "ELF", "pipe,", "No matches"];
    for (result, part) in model.results().iter().zip(expected) {
        assert_has(result, part);
        assert_lacks(result, "bytes cut ...");
    }
}

/// An edit that takes a file from 8 kB to 8 MB, under a limit on file size of 2 MB at most.
fn edit_past_the_limit(setup: &str) -> (Model, Ended) {
    let world = World::new();
    let before = "x\n".repeat(4000);
    world.write("f", &before);
    let grow =
        json!({ "path": "f", "old_str": "x", "new_str": "y".repeat(2000), "replace_all": true });
    let model = Model::script([call("str_replace", grow)]);
    let setup = format!("ulimit -c 0; ulimit -f 2000; {setup}");
    let ended = after(&world, &setup, &world.run(&model, &[])).finish();
    assert_eq!(world.read("f"), before);
    assert_eq!(world.sh("ls -A"), "f\n");
    (model, ended)
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file_and_says_so() {
    let (model, _) = edit_past_the_limit("trap '' XFSZ");
    assert_has(&model.results()[0], "f: File too large");
    assert_has(&model.results()[0], "No file was changed");
}

/// The kernel kills a process whose write crosses the limit, so this one dies with half a file written.
#[cfg(target_os = "linux")]
#[test]
fn a_crash_in_the_middle_of_a_write_leaves_the_old_file_and_nothing_else() {
    let (_, ended) = edit_past_the_limit("true");
    ended.exits(-Signal::XFSZ.as_raw());
}

#[test]
fn each_call_of_a_reply_sees_what_the_earlier_ones_did() {
    let world = World::new();
    let model = Model::script([calls([
        ("write_file", content("f", "one\n")),
        ("read_file", path("f")),
        ("str_replace", edit("one", "two")),
        ("write_file", content("f", "three\n")),
        ("rename_file", json!({ "old_path": "f", "new_path": "g" })),
        ("grep", json!({ "pattern": "three", "path": "g" })),
    ])]);
    world.run(&model, &[]).finish().exits(0);
    assert_eq!(model.results()[1], "one\n");
    assert_eq!(model.results()[5], "g:1:three");
}

#[test]
fn an_image_reaches_only_a_model_that_takes_images() {
    let (_, png) = IMAGES[0];
    for vision in [true, false] {
        let world = World::new();
        world.write("shot.png", BASE64_STANDARD.decode(png).unwrap());
        world.config(json!({ "providers": { "local": { "vision": vision } } }));
        let model = Model::script([call("read_file", path("shot.png"))]);
        world.run(&model, &[]).finish().exits(0);
        let sent = model.requests()[1].body.to_string();
        assert_eq!(sent.contains(&format!("data:image/png;base64,{png}")), vision);
        assert_eq!(sent.contains("cannot see images"), !vision);
    }
}
