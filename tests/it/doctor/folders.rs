//! The data folder, the audit key and the project.

use std::process::Command;

use tera_pilot::audit::Log;
use tera_pilot::config::DataDir;
use tera_pilot::doctor::Status::{Fail, Ok, Warn};

use super::{Machine, commands, examine, expect};

/// Makes file permissions bind the command even if the tests run as root.
fn bound_by_permissions(mut command: Command) -> Command {
    #[cfg(target_os = "linux")]
    if rustix::process::geteuid().is_root() {
        use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
        let give_up =
            || Result::Ok(remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE)?);
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, give_up) };
    }
    command
}

#[test]
fn a_project_that_is_missing_or_no_folder_fails() {
    let machine = Machine::new();
    machine.world.write("file", "");
    for (project, cause) in [("gone", "No such file"), ("file", "not a folder")] {
        let report = examine(machine.doctor().args(["--project", project]));
        expect(&report, "workspace", Fail, &[project, cause, "--project"]);
        assert_eq!(report.counts.fail, 1);
    }
}

#[test]
fn folders_that_cannot_be_written_fail() {
    let machine = Machine::new();
    machine.world.sh("chmod 500 . ~/.tera_pilot");
    let report = examine(&mut bound_by_permissions(machine.doctor()));
    machine.world.sh("chmod 700 . ~/.tera_pilot");
    expect(&report, "workspace", Fail, &["permission denied"]);
    expect(&report, "config_dir", Fail, &["permission denied", "TERA_PILOT_HOME"]);
}

#[test]
fn the_home_folder_and_those_above_it_are_no_project() {
    let machine = Machine::new();
    for project in [&machine.world.home, &machine.world.root] {
        let report = examine(machine.doctor().current_dir(project));
        expect(&report, "workspace", Warn, &["read-only", "--project"]);
    }
}

#[test]
fn a_data_folder_that_is_absent_is_fine_and_is_not_created() {
    let machine = Machine::without_data_folder();
    expect(&examine(&mut machine.doctor()), "config_dir", Ok, &["to be created"]);
    assert_eq!(machine.world.sh("find ~ . -mindepth 1"), "");
}

#[test]
fn a_file_in_the_place_of_the_data_folder_or_no_home_at_all_fails() {
    let machine = Machine::without_data_folder();
    expect(&examine(machine.doctor().env_remove("HOME")), "config_dir", Fail, &["TERA_PILOT_HOME"]);
    machine.world.write(machine.world.data(), "");
    expect(&examine(&mut machine.doctor()), "config_dir", Fail, &["not a directory"]);
}

#[test]
fn the_hints_close_a_data_folder_and_a_key_that_others_may_read() {
    let machine = Machine::new();
    let world = &machine.world;
    expect(&examine(&mut machine.doctor()), "audit_key", Ok, &["none yet"]);
    drop(Log::open(&DataDir::at(world.data()), &world.project, "session").unwrap());
    world.sh("chmod 755 ~/.tera_pilot; chmod 644 ~/.tera_pilot/audit_key");
    let report = examine(&mut machine.doctor());
    for name in ["config_dir", "audit_key"] {
        world.sh(commands(expect(&report, name, Warn, &["other users"])));
    }
    let report = examine(&mut machine.doctor());
    expect(&report, "config_dir", Ok, &[]);
    expect(&report, "audit_key", Ok, &["fingerprint"]);
}

#[test]
fn a_damaged_audit_key_fails_and_is_left_as_it_is() {
    let machine = Machine::new();
    let key = machine.world.data().join("audit_key");
    machine.world.write(&key, "damaged");
    expect(&examine(&mut machine.doctor()), "audit_key", Fail, &["audit_key"]);
    assert_eq!(machine.world.read(&key), "damaged");
}
