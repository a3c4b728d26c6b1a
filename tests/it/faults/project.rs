//! A project that vanishes under a run, and one that two runs share.

use serde_json::json;

use super::{Scene, assert_fails, edit};
use crate::harness::{Reply, assert_has, call, say, shell};

const GONE: &str = "no longer exists";

fn read() -> Reply {
    call("read_file", json!({ "path": "a.txt" }))
}

fn write(path: &str) -> Reply {
    call("write_file", json!({ "path": path, "content": "written\n" }))
}

#[test]
fn a_deleted_project_ends_the_run_whatever_the_model_does_next() {
    for next in [shell("touch b.txt"), write("b.txt"), read(), say("All done.")] {
        println!("{next:?}");
        let scene = Scene::new();
        let (run, project) = (scene.pause(edit(), [next]), &scene.world.project);
        std::fs::remove_dir_all(project).unwrap();
        assert_fails(run.resume(), &[GONE, project.to_str().unwrap()]);

        // This fails if the run made the folder again.
        std::fs::create_dir(project).unwrap();
        scene.assert_logs_verify();
        scene.tera("undo --force").exits(0);
        scene.assert_file_says("old");
        scene.run([], &["--continue"]).exits(0);
    }
}

#[test]
fn nothing_is_written_to_a_project_that_was_moved_away_or_to_the_folder_in_its_place() {
    let scene = Scene::new();
    let run = scene.pause(edit(), [write("b.txt"), shell("touch c.txt")]);
    scene.sh("cd ..; mv project moved; mkdir project");
    assert_fails(run.resume(), &[GONE]);
    assert_eq!(scene.sh("ls -A; ls -A ../moved"), "a.txt\n");
    scene.sh("cd ..; rmdir project; mv moved project");
    scene.assert_nothing_is_lost();
}

#[test]
fn two_runs_in_one_project_each_undo_their_own_changes() {
    let scene = Scene::new();
    let first = scene.pause(edit(), [write("first.txt")]);
    scene.run([write("second.txt")], &[]).exits(0);
    first.resume().exits(0);
    scene.tera("undo").exits(0);
    assert_eq!(scene.sh("cat a.txt; ls -A"), "old\na.txt\nsecond.txt\n");
    scene.tera("undo").exits(0);
    assert_eq!(scene.sh("ls -A"), "a.txt\n");
    scene.assert_logs_verify();
}

#[test]
fn a_run_does_not_overwrite_what_another_wrote_after_it_read_the_file() {
    let scene = Scene::new();
    let first = scene.pause(read(), [write("a.txt")]);
    scene.run([edit()], &[]).exits(0);
    assert_has(first.resume().stderr, "a.txt has changed since you read it");
    scene.assert_file_says("new");
}

#[test]
fn undo_leaves_a_running_turn_alone_and_says_so() {
    let scene = Scene::new();
    let run = scene.pause(edit(), []);
    assert_has(scene.tera("undo").exits(1).stderr, "in the middle of a turn");
    scene.assert_file_says("new");
    run.resume().exits(0);
    scene.assert_nothing_is_lost();
}
