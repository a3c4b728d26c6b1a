//! A home folder that is read-only, is missing, or vanishes.

use super::{Scene, assert_fails, edit};
use crate::harness::{Launch, Model, assert_has, shell};

const READ_ONLY: &str = "Read-only file system";

/// A mount, as permissions do not stop root.
fn remount_home(scene: &Scene, option: &str) {
    scene.sh(&format!("mount -o remount,bind,{option} ~"));
}

#[test]
fn a_first_run_with_a_read_only_home_changes_nothing() {
    let Some(scene) = Scene::with_small_disk("~") else { return };
    remount_home(&scene, "ro");
    assert_fails(scene.run([edit()], &[]), &[READ_ONLY, ".tera_pilot"]);
    let report = scene.run([edit()], &["--json"]).exits(3).report();
    assert_has(report["error"].to_string(), READ_ONLY);
    scene.assert_file_says("old");
}

#[test]
fn a_read_only_home_can_be_read_and_exported_and_refuses_the_rest() {
    let Some(scene) = Scene::with_small_disk("~") else { return };
    scene.run([edit()], &[]).exits(0);
    remount_home(&scene, "ro");
    for flags in [&[][..], &["--continue"][..]] {
        assert_fails(scene.run([shell("echo later > a.txt")], flags), &[READ_ONLY, ".tera_pilot"]);
    }
    for line in ["undo", "config set tools core", "audit export"] {
        assert_fails(scene.tera(line), &[READ_ONLY, ".tera_pilot"]);
    }
    scene.assert_file_says("new");
    for line in ["sessions show", "audit show"] {
        assert_has(scene.tera(line).exits(0).stdout, "echo new > a.txt");
    }
    scene.assert_logs_verify();
    remount_home(&scene, "rw");
    scene.assert_nothing_is_lost();
}

#[test]
fn with_no_home_or_a_file_for_one_the_cause_is_named_and_a_data_folder_serves() {
    let scene = Scene::new();
    let (world, model) = (&scene.world, Model::script([edit()]));
    let file = world.root.join("file");
    world.write(&file, "mine");
    for (home, cause) in [
        (None, "Set HOME or TERA_PILOT_HOME"),
        (Some(""), "Set HOME or TERA_PILOT_HOME"),
        (file.to_str(), "Not a directory"),
    ] {
        let others = ["undo", "config set tools core"].map(|line| scene.command(line));
        for mut command in others.into_iter().chain([world.run(&model, &[])]) {
            command.env_remove("HOME").envs(home.map(|home| ("HOME", home)));
            assert_fails(command.finish(), &[cause]);
        }
    }
    assert_eq!(scene.sh("cat a.txt ../file; ls -A"), "old\nminea.txt\n");

    let mut run = world.run(&model, &[]);
    run.env_remove("HOME").env("TERA_PILOT_HOME", world.data()).finish().exits(0);
    scene.assert_nothing_is_lost();
}

#[test]
fn a_home_that_does_not_exist_yet_is_made() {
    let scene = Scene::new();
    scene.sh("rmdir ~");
    scene.run([edit()], &[]).exits(0);
    scene.assert_nothing_is_lost();
}

#[test]
fn a_data_folder_that_is_deleted_during_a_run_stops_it_before_the_next_change() {
    let scene = Scene::new();
    let run = scene.pause(edit(), [shell("echo later > a.txt")]);
    scene.sh("rm -rf ~/.tera_pilot");
    assert_fails(run.resume(), &["No such file or directory", ".tera_pilot"]);
    scene.assert_file_says("new");
    scene.run([], &[]).exits(0);
    scene.assert_logs_verify();
}
