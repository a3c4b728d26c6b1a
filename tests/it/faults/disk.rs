//! A full disk under the home folder, under the project, or under both.

use serde_json::json;

use super::{Scene, assert_fails, edit};
use crate::harness::{Reply, assert_has, call, shell};

const FULL: &str = "No space left on device";
const HOME: &str = "~";
const PROJECT: &str = "../project";

impl Scene {
    fn fill(&self, folder: &str) {
        self.sh(&format!("! head -c 2000000 /dev/zero > {folder}/filler"));
    }

    fn make_room(&self, folder: &str) {
        self.sh(&format!("rm {folder}/filler"));
    }
}

/// A page more of room moves the failure to the next file: the key, the log, the session, the store.
#[test]
fn wherever_the_home_runs_out_of_room_the_cause_is_named_and_the_project_can_be_put_back() {
    let mut codes = Vec::new();
    for kib in (0..64).step_by(4).chain([900]) {
        println!("with {kib} KiB free");
        let Some(scene) = Scene::with_small_disk(HOME) else { return };
        scene.fill(HOME);
        scene.sh(&format!("truncate -s -{kib}K ~/filler"));
        let run = scene.run([edit(), shell("seq 3000 > b.txt")], &[]);
        if run.code != 0 || scene.sh("cat a.txt; ls") != "new\na.txt\nb.txt\n" {
            assert_has(&run.stderr, FULL);
        }
        codes.push(run.code);

        scene.make_room(HOME);
        let undo = scene.tera("undo");
        assert_eq!(scene.sh("cat a.txt; ls -A"), "old\na.txt\n", "{undo:?}");
        scene.run([], &[]).exits(0);
        scene.assert_logs_verify();
    }
    assert_eq!((codes.first(), codes.last()), (Some(&3), Some(&0)));
}

#[test]
fn a_home_that_fills_up_during_a_run_stops_it_before_the_next_change() {
    let Some(scene) = Scene::with_small_disk(HOME) else { return };
    // Longer than what is left of any file's last page.
    let text = (0..3000).map(|number| number.to_string()).collect::<Vec<_>>().join(" ");
    let arguments = json!({ "command": "echo later > a.txt" }).to_string();
    let next = Reply::Chat { text, calls: vec![("execute_command".into(), arguments)] };
    let run = scene.pause(edit(), [next]);
    scene.fill(HOME);
    assert_fails(run.resume(), &[FULL, ".tera_pilot"]);
    scene.assert_file_says("new");
    scene.make_room(HOME);
    scene.assert_nothing_is_lost();
}

#[test]
fn on_a_full_home_settings_keep_their_values_and_no_half_written_file_stays() {
    let Some(scene) = Scene::with_small_disk(HOME) else { return };
    scene.run([edit()], &[]).exits(0);
    scene.tera("config set tools core").exits(0);
    scene.fill(HOME);
    let files = || scene.sh("cd ~/.tera_pilot; ls -A | grep -v lock; cat config.json");
    let before = files();
    for (line, file) in [
        ("config set tools full", "config.json"),
        ("mcp add notes -- true", "mcp.json"),
        ("audit export", "audit_export_"),
    ] {
        assert_fails(scene.tera(line), &[FULL, file]);
        assert_eq!(files(), before, "{line}");
    }
    assert_has(scene.tera("diff").exits(0).stdout, "+new");
    scene.make_room(HOME);
    scene.tera("config set tools full").exits(0);
    scene.assert_nothing_is_lost();
}

#[test]
fn an_undo_that_a_full_home_stops_is_finished_by_the_next() {
    let Some(scene) = Scene::with_small_disk(HOME) else { return };
    scene.run([edit()], &[]).exits(0);
    scene.sh("rm ~/.tera_pilot/undo/reserve");
    scene.fill(HOME);
    assert_fails(scene.tera("undo"), &[FULL, ".tera_pilot"]);
    scene.make_room(HOME);
    scene.assert_nothing_is_lost();
}

#[test]
fn an_edit_on_a_full_project_disk_leaves_the_file_whole() {
    let Some(scene) = Scene::with_small_disk(PROJECT) else { return };
    scene.fill(PROJECT);
    let replies = [
        call("read_file", json!({ "path": "a.txt" })),
        call("str_replace", json!({ "path": "a.txt", "old_str": "old", "new_str": "new" })),
        call("write_file", json!({ "path": "a.txt", "content": "new\n" })),
        call("write_file", json!({ "path": "folder/b.txt", "content": "new\n" })),
    ];
    let said = scene.run(replies, &[]).stderr;
    assert_eq!(said.matches(FULL).count(), 3, "{said}");
    assert_eq!(scene.sh("cat a.txt; ls -A"), "old\na.txt\nfiller\n");
}

#[test]
fn an_undo_that_a_full_project_disk_stops_is_finished_by_the_next() {
    let Some(scene) = Scene::with_small_disk(PROJECT) else { return };
    scene.run([shell("touch earlier")], &[]).exits(0);
    scene.run([edit()], &[]).exits(0);
    scene.fill(PROJECT);
    let undo = scene.tera("undo");
    assert_ne!(undo.code, 0);
    assert_has(format!("{}{}", undo.stdout, undo.stderr), FULL);
    scene.assert_file_says("new");
    scene.make_room(PROJECT);
    scene.tera("undo").exits(0);
    assert_eq!(scene.sh("cat a.txt; ls -A"), "old\na.txt\nearlier\n");
}

#[test]
fn an_export_or_a_report_that_does_not_fit_is_an_error_and_leaves_no_part_of_itself() {
    let Some(scene) = Scene::with_small_disk(PROJECT) else { return };
    scene.sh("echo earlier > export.json");
    scene.fill(PROJECT);
    assert_fails(scene.run([], &["--report", "report.json"]), &[FULL, "report.json"]);
    assert_fails(scene.tera("audit export --out export.json"), &[FULL, "export.json"]);
    assert_eq!(scene.sh("cat export.json; ls -A"), "earlier\na.txt\nexport.json\nfiller\n");
    scene.assert_logs_verify();
}

#[test]
fn a_command_that_fills_the_one_disk_of_home_and_project_is_undone() {
    let Some(scene) = Scene::with_small_disk("..") else { return };
    let run = scene.run([shell("echo new > a.txt; head -c 2000000 /dev/urandom > filler")], &[]);
    assert_has(run.stderr, FULL);
    scene.assert_nothing_is_lost();
}
