//! What version 3.0 stored, opened by this one. The samples are never made again: if a test here
//! fails, users' files would fail in the same way.

mod newer;
mod records;
mod settings;
mod work;

use std::process::Command;

use crate::faults::mounts::Mounts;
use crate::harness::{EXECUTABLE, Ended, Launch, Model, World, fixture};

/// The session of three turns, the last of them undone.
const SESSION: &str = "769cbef0d9de";

/// A copy of the samples, which the executable sees under `/tmp`, where they were made. Keys, signed
/// records and the queue hold the project's path, so no other place would do.
struct Samples {
    mounts: Mounts,
    world: World,
}

impl Samples {
    fn new() -> Option<Self> {
        let world = World::new();
        // Modes are set here, as a checkout does not keep them. The data is copied last, so that no
        // file of the project is newer than the journal of the turn that was killed.
        let copy = r#"cp -R "$0/project" "$0/results" "$0"/*.json ..
            chmod -R u=rwX,go=rX . ../results ../*.json; find . -type f -exec chmod 644 {} +
            cp -R "$0/data" ~/.tera_pilot; chmod -R u=rwX,go= ~/.tera_pilot"#;
        world.program("sh").args(["-ec", copy]).arg(fixture("formats/3.0")).finish().exits(0);
        // The build folder may itself be under /tmp.
        let script = format!(
            "cd ..; touch tera-pilot; mount --bind '{EXECUTABLE}' tera-pilot; mount --rbind \"$PWD\" /tmp"
        );
        Some(Self { mounts: Mounts::new(&world, &script)?, world })
    }

    fn program(&self, program: &str) -> Command {
        let mut command = self.world.program(program);
        self.mounts.enter(command.env("HOME", "/tmp/home").current_dir("/tmp/project"))
    }

    fn tera(&self, line: &str) -> Ended {
        self.program("/tmp/tera-pilot").args(line.split(' ')).finish()
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    fn output(&self, line: &str) -> String {
        self.tera(line).exits(0).stdout
    }

    /// The provider and the model come from the sample config.
    fn run(&self, model: &Model, flags: &[&str]) -> Ended {
        let mut command = self.program("/tmp/tera-pilot");
        command.args(["run", "Go on.", "--api-base", &model.base_url()]).args(flags).finish()
    }
}
