//! `audit verify --project`.

use tera_pilot::protocol::{ChangeKind, FileChange};

use super::*;

/// Each path with the content that it was left with, or `None` if it was deleted.
fn changed(changes: &[(&str, Option<&str>)]) -> Entry {
    let change = |(path, content): &(&str, Option<&str>)| FileChange {
        path: (*path).into(),
        kind: content.map_or(ChangeKind::Deleted, |_| ChangeKind::Modified),
        before: None,
        after: content.map(sha256),
        restorable: true,
    };
    Entry::FilesChanged { call_id: None, changes: changes.iter().map(change).collect() }
}

fn verify_project(trail: &Trail) -> Ended {
    let export = trail.save("export.json", trail.export(&["--all"]));
    trail.audit(&["verify", &export, "--project", "."])
}

#[test]
fn files_must_be_as_the_last_change_left_them() {
    for (edit, complaint) in [
        ("true", None),
        ("echo x > unrelated", None),
        ("printf old > src/a", Some("src/a: its content differs")),
        ("rm src/a", Some("src/a: it is missing")),
        ("rm src/a; mkdir src/a", Some("src/a: its content differs")),
        ("rm src/a; mkfifo src/a", Some("src/a: its content differs")),
        ("ln -sfn other link", Some("link: its content differs")),
        ("ln -s nowhere gone", Some("gone: it exists, but the run deleted it")),
        // What lies outside has the right content, and must not be looked at.
        ("mv src ..; ln -s ../src src", Some("src/a: it is missing")),
        ("mv src/a ..; ln -s ../../a src/a", Some("src/a: its content differs")),
    ] {
        let trail = Trail::new();
        let log = trail.log("s");
        log.append(changed(&[("src/a", Some("old")), ("gone", Some("x"))])).unwrap();
        log.append(changed(&[("src/a", Some("new")), ("gone", None), ("link/b", None)])).unwrap();
        log.append(changed(&[("link", Some("/nowhere"))])).unwrap();
        trail.world.sh(&format!("mkdir src; printf new > src/a; ln -s /nowhere link; {edit}"));
        let shown = verify_project(&trail).exits(complaint.is_some().into()).stdout;
        assert_has(shown, complaint.unwrap_or("Project: as the run left it, in 4 changed paths"));
    }
}

#[test]
fn a_path_that_leaves_the_project_is_never_read() {
    let trail = Trail::new();
    let outside = trail.save("outside", "secret");
    let entry = changed(&[("../outside", Some("secret")), (&outside, Some("secret"))]);
    trail.log("s").append(entry).unwrap();
    let shown = verify_project(&trail).exits(1).stdout;
    assert_eq!(shown.matches("not a path inside the project").count(), 2);
}

#[test]
fn between_sessions_the_later_change_counts() {
    let trail = Trail::new();
    let (first, second) = (trail.log("first"), trail.log("second"));
    first.append(changed(&[("a", Some("old"))])).unwrap();
    second.append(changed(&[("a", Some("new"))])).unwrap();
    first.append(result(0, CallStatus::Ok)).unwrap();
    trail.world.write("a", "new");
    verify_project(&trail).exits(0);
}

#[test]
fn what_could_not_be_checked_is_said() {
    let trail = Trail::new();
    let log = trail.session("s", 1);
    let (path, kind) = ("big\u{1b}.bin".into(), ChangeKind::Created);
    let changes = vec![FileChange { path, kind, before: None, after: None, restorable: false }];
    log.append(Entry::FilesChanged { call_id: None, changes }).unwrap();
    log.append(intent(1, "make")).unwrap();
    let shown = verify_project(&trail).exits(0).stdout;
    assert_has(&shown, "no file to check");
    assert_has(&shown, "big\\u{1b}.bin: not checked");
    assert_has(&shown, "1 call never finished");
}
