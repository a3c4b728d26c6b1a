//! The checks `native` and `install`.

use super::*;
use crate::harness::assert_has;

fn check(install: &Install, name: &str) -> Value {
    // Broken settings keep the doctor from probing the usual ports.
    let ended = install.command(&["doctor", "--json"]).env("TERA_PILOT_AUTONOMY", "x").finish();
    let report: Value = serde_json::from_str(&ended.stdout).expect(&ended.stderr);
    let checks = report["checks"].as_array().unwrap();
    checks.iter().find(|check| check["name"] == name).unwrap().clone()
}

#[test]
fn it_reports_each_kind_of_stale_state_with_a_command_that_clears_it() {
    let cases: [Case; 4] = [
        (|world| edit_markers(world, "install_path", "/no/such/install"), "install that is gone"),
        (|world| edit_markers(world, "version", "2.99.0"), "version 2.99.0"),
        (|world| plant(world, "sandbox/.npm-managed.json", ""), "cannot be read"),
        (|world| plant_venv(world, Some(MARKER_OF_2X)), "Python environment of version 2.3.5"),
    ];
    for (change, detail) in cases {
        let world = World::new();
        let install = Install::new(&world, "a");
        change(&world);
        let found = check(&install, "install");
        assert_eq!(found["status"], "warn");
        assert_has(found["detail"].as_str().unwrap(), detail);
        let command = found["hint"].as_str().unwrap().strip_prefix("Run: ").unwrap();
        world.sh(&format!("PATH=../a:$PATH; {command}"));
        assert_eq!(check(&install, "install")["status"], "ok", "{detail}");
    }
}

#[test]
fn it_says_whether_the_addon_is_beside_the_executable() {
    let world = World::new();
    let install = Install::unpacked(&world, "a");
    assert_eq!(check(&install, "native")["status"], "warn");
    world.write("../a/tera-pilot.node", "");
    assert_eq!(check(&install, "native")["status"], "ok");
}
