//! Leftovers of the former name. The tests run the commands that the doctor gives.

use tera_pilot::doctor::Status::{Ok, Warn};

use super::{Machine, commands, examine, expect};
use crate::harness::assert_lacks;

/// Runs the hint, after which nothing is left to migrate.
fn migrate(machine: &Machine, project: &str) {
    // Whatever config arrives, no probe is sent.
    let doctor = || {
        examine(machine.doctor().env("TERA_PILOT_AUTONOMY", "broken").args(["--project", project]))
    };
    machine.world.sh(&format!("set +e; {}", commands(expect(&doctor(), "clew", Warn, &[]))));
    expect(&doctor(), "clew", Ok, &[]);
}

#[test]
fn the_old_folder_and_instructions_are_renamed_whatever_their_path_holds() {
    const PROJECT: &str = "it's $(a) \"b\"";
    let machine = Machine::without_data_folder();
    let world = &machine.world;
    world.write(world.home.join(".clew/CLEW.md"), "mine");
    world.write(format!("{PROJECT}/clew.md"), "ours");
    migrate(&machine, PROJECT);
    assert_eq!(world.read(world.data().join("TERA_PILOT.md")), "mine");
    assert_eq!(world.read(format!("{PROJECT}/TERA_PILOT.md")), "ours");
}

#[test]
fn what_is_there_under_the_new_name_is_never_overwritten() {
    let machine = Machine::new();
    let world = &machine.world;
    let config = world.read(world.data().join("config.json"));
    world.sh("mkdir -p ~/.clew/chats; cd ~/.clew; printf old | tee config.json chats/a CLEW.md");
    world.sh("printf old > CLEW.md; printf new | tee TERA_PILOT.md ~/.tera_pilot/TERA_PILOT.md");
    migrate(&machine, ".");
    assert_eq!(world.read(world.data().join("config.json")), config);
    assert_eq!(world.read(world.data().join("chats/a")), "old");
    assert_eq!(world.read(world.home.join(".clew.old/config.json")), "old");
    for folder in [world.data(), world.project.clone()] {
        assert_eq!(world.read(folder.join("TERA_PILOT.md")), "new\nold");
    }
}

#[test]
fn the_hint_does_not_write_through_a_link_that_came_with_the_project() {
    let machine = Machine::new();
    let world = &machine.world;
    world.sh("printf old > CLEW.md; printf mine > ~/notes; ln -s ~/notes TERA_PILOT.md");
    world.sh(commands(expect(&examine(&mut machine.doctor()), "clew", Warn, &["by hand"])));
    assert_eq!(world.read(world.home.join("notes")), "mine");
}

#[test]
fn old_variables_are_renamed_without_showing_their_values() {
    let machine = Machine::new();
    let variables = [("CLEW_HOST", "hunter2"), ("CLEW_PORT", "1"), ("TERA_PILOT_PORT", "2")];
    let report = examine(machine.doctor().envs(variables));
    assert_lacks(format!("{report:?}"), "hunter2");
    let hint = commands(expect(&report, "clew", Warn, &["CLEW_HOST", "CLEW_PORT"]));
    let show = "echo $TERA_PILOT_HOST $TERA_PILOT_PORT $CLEW_HOST $CLEW_PORT";
    let script = format!("CLEW_HOST=hunter2 CLEW_PORT=1 TERA_PILOT_PORT=2 {hint}\n{show}");
    assert_eq!(machine.world.sh(&script), "hunter2 2\n");
}

#[test]
fn an_old_folder_that_is_the_data_folder_is_no_leftover() {
    let machine = Machine::new();
    machine.world.sh("ln -s .tera_pilot ~/.clew");
    expect(&examine(&mut machine.doctor()), "clew", Ok, &[]);
}
