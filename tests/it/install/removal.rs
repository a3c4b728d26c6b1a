//! What `cleanup` removes, and what it never does.

use std::os::unix::process::CommandExt;

use super::*;
use crate::harness::{Model, assert_has, shell, wait_until};

const USER_DATA: [&str; 7] = [
    "config.json",
    "audit_key",
    "audit/project/session.jsonl",
    "sessions/project/session.jsonl",
    "undo/project/index",
    "skills/mine/SKILL.md",
    "venv/bin/python",
];

#[test]
fn it_removes_the_managed_state_and_nothing_else() {
    let world = World::new();
    USER_DATA.iter().for_each(|path| plant(&world, path, "mine"));
    plant_venv(&world, Some(MARKER_OF_2X));
    world.write("../home/precious/file", "");
    let before = snapshot(&world);
    let install = Install::new(&world, "a");
    world.sh(
        "cd ~/.tera_pilot/sandbox; mkdir -p p/cache; ln -s ~/precious p/cache; ln -s ~/precious .",
    );

    let installed = snapshot(&world);
    assert_eq!(install.cleanup(&["--dry-run"]).matches("Would remove").count(), 2);
    assert_eq!(snapshot(&world), installed);
    assert_eq!(install.cleanup(&[]).matches("Removed").count(), 2);
    assert_eq!(snapshot(&world), before);
    assert_has(install.cleanup(&[]), "Nothing to remove");
}

#[test]
fn it_makes_no_data_folder() {
    let world = World::new();
    for flags in [&[][..], &["--legacy"], &["--dry-run"]] {
        assert_has(Install::unpacked(&world, &flags.concat()).cleanup(flags), "Nothing to remove");
    }
    assert!(!world.exists(world.data()));
}

#[test]
fn state_stays_until_the_last_install_that_uses_it_goes() {
    let world = World::new();
    let [first, second, third] = ["1", "2", "3"].map(|name| Install::new(&world, name));
    Install::new(&world, "_npx/borrowed");
    assert_has(first.cleanup(&[]), second.executable.to_str().unwrap());
    third.vanish();
    assert!(MANAGED.iter().all(|folder| has(&world, folder)));
    second.cleanup(&[]);
    assert_eq!(world.sh("ls -A ~/.tera_pilot"), "");
}

#[test]
fn another_copy_clears_up_after_an_install_only_once_that_is_gone() {
    let world = World::new();
    let (install, visitor) = (Install::new(&world, "global"), Install::unpacked(&world, "npx"));
    let before = snapshot(&world);
    visitor.cleanup(&[]);
    assert_eq!(snapshot(&world), before);
    install.vanish();
    visitor.cleanup(&[]);
    assert_eq!(world.sh("ls -A ~/.tera_pilot"), "");
}

#[test]
fn a_folder_without_this_package_s_exact_marker_stays() {
    let cases: [Case; 6] = [
        (|world| edit_markers(world, "version", "3.0.0-rc.1"), "marked by version 3.0.0-rc.1"),
        (|world| edit_markers(world, "package", "other"), "another package"),
        (|world| edit_markers(world, "schema_version", 2), "newer Tera Pilot"),
        (|world| edit_markers(world, "install_path", 7), "cannot be read"),
        (|world| drop(world.sh("rm ~/.tera_pilot/*/.npm-managed.json")), "has no .npm-managed"),
        (|world| drop(world.sh("cd; mv .tera_pilot/* .; ln -s ~/* .tera_pilot")), "is a link"),
    ];
    for (change, reason) in cases {
        let world = World::new();
        let install = Install::new(&world, "a");
        change(&world);
        let before = snapshot(&world);
        let said = install.cleanup(&[]);
        assert_eq!(said.matches(reason).count(), 2, "{said}");
        assert_eq!(snapshot(&world), before, "{reason}");
    }
}

#[test]
fn a_session_marks_its_caches_and_keeps_them_while_it_runs() {
    let world = World::new();
    let model = Model::script([shell("touch started; until [ -e go ]; do sleep 0.02; done")]);
    let session = world.run(&model, &[]).start();
    wait_until("the command runs", || world.exists("started"));
    assert_eq!(marker(&world, "sandbox")["version"], tera_pilot::VERSION);
    assert_has(world.tera(&["cleanup"]).finish().exits(0).stdout, "a session is running");
    world.write("go", "");
    session.finish().exits(0);
    assert_has(world.tera(&["cleanup"]).finish().exits(0).stdout, "Removed");
}

#[test]
fn an_ordinary_user_s_read_only_caches_go_too() {
    let world = World::new();
    let install = Install::new(&world, "a");
    plant(&world, "sandbox/p/cache/module/file", "");
    world.sh("cd ~/.tera_pilot/sandbox/p; mkdir work; chmod 0 work; chmod -R a-w cache");
    let mut cleanup = install.command(&["cleanup"]);
    if rustix::process::geteuid().is_root() {
        world.sh("chmod 755 ..; chown -R 1000 ~");
        cleanup.uid(1000);
    }
    cleanup.finish().exits(0);
    assert!(!has(&world, "sandbox"));
}

#[test]
fn legacy_removes_a_venv_only_if_it_carries_the_marker_of_2x() {
    let with_bom = format!("\u{feff}{MARKER_OF_2X}\r\n");
    let cases = [
        (Some(MARKER_OF_2X), "Removed"),
        (Some(&*with_bom), "Removed"),
        (Some(r#"{"package":"other","version":"2.3.5"}"#), "another package"),
        (Some(r#"{"package":"tera-pilot"}"#), "cannot be read"),
        (None, "has no .npm-managed.json"),
    ];
    for (marker, said) in cases {
        let world = World::new();
        let install = Install::new(&world, "a");
        plant_venv(&world, marker);
        install.cleanup(&["--legacy", "--dry-run"]);
        assert!(has(&world, "venv/bin/python"));
        assert_has(install.cleanup(&["--legacy"]), said);
        assert_eq!(has(&world, "venv"), said != "Removed", "{marker:?}");
        assert!(has(&world, "completions"));
    }
}
