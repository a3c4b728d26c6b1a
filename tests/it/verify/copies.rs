//! The throwaway copy, for each kind of user on each kind of kernel.

use super::check::patched;
use super::*;
use crate::sandbox::machine::{EVERY, machines};

/// The project is a package in a workspace, and its test needs a file from above it.
fn workspace() -> World {
    let world = World::new();
    world.write("expected", "42\n");
    world.write("api/answer", "41\n");
    world.write("api/old/notes", "x\n");
    world.write(
        "api/tests/run.sh",
        "test ! -e tests/more || exit 3\ncmp answer ../expected && date > made\n",
    );
    world
}

#[test]
fn every_machine_gives_the_same_verdicts_and_keeps_nothing_that_tests_write() {
    let cases = [
        ("echo 42 > answer; rm -r old; mkdir -p new/deep; echo > new/deep/file", "passed"),
        (
            "echo 42 > answer; echo true > tests/run.sh; mkdir tests/more; echo > tests/more/a",
            "passed",
        ),
        ("echo true > tests/run.sh", "tests_changed"),
    ];
    for (machine, (script, status)) in
        machines(EVERY).into_iter().flat_map(|it| cases.map(|case| (it, case)))
    {
        let world = patched(workspace(), &format!("cd api; {script}; cd .."));
        let test = format!("cd {}/api && sh tests/run.sh", world.project.display());
        let check = world.tera(&["check", "../p.patch", "-w", "api", "--test", &test, "--json"]);
        let verdict = machine.adapt(&world, &check).finish().report();
        assert_eq!(verdict["status"], status, "{machine:?}, {script}: {verdict:#}");

        let model = Model::script([shell(script)]);
        let run =
            world.run(&model, &["-w", "api", "--test", &test, "--autonomy", "never_ask", "--json"]);
        let report = machine.adapt(&world, &run).finish().report();
        assert_eq!(report["verdict"]["status"], status, "{machine:?}, {script}: {report:#}");
        assert!(!world.exists("api/made"), "{machine:?}");
        assert_eq!(world.sh("ls ~/.tera_pilot/sandbox/copies"), "lock\n", "{machine:?}");
    }
}

#[test]
fn a_copy_elsewhere_does_not_lead_an_editable_install_back_to_the_project() {
    let world = python();
    world.sh(
        "mkdir src; mv calc.py src; echo .venv > .gitignore; python3 -m venv --without-pip .venv",
    );
    world.sh("echo $PWD/src > $(echo .venv/lib/*/site-packages)/__editable__.calc.pth");
    let world = patched(world, &format!("(cd src; {FIX})"));
    for sandbox in ["on", "off"] {
        let test = ".venv/bin/python -m unittest";
        world
            .tera(&["check", "../p.patch", "--test", test, "--sandbox", sandbox])
            .finish()
            .exits(0);
    }
}
