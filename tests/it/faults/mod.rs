//! Faults of the machine, made for real. Each gives a message that names the cause, and nothing is
//! lost.

mod damage;
mod disk;
mod home;
pub mod mounts;
mod output;
mod project;

use std::process::Command;
use std::sync::mpsc::{Sender, channel};

use self::mounts::Mounts;
use crate::harness::{
    Ended, Launch, Model, Reply, Running, World, assert_has, say, shell, wait_until,
};

fn edit() -> Reply {
    shell("echo new > a.txt")
}

/// A project whose one file, `a.txt`, says `old`.
struct Scene {
    mounts: Option<Mounts>,
    world: World,
}

impl Scene {
    fn new() -> Self {
        let world = World::new();
        world.write("a.txt", "old\n");
        Self { mounts: None, world }
    }

    /// With a disk of 1 MiB at `folder`, which is a word of the shell, in the project.
    fn with_small_disk(folder: &str) -> Option<Self> {
        let world = World::new();
        let script = format!(
            "mount -t tmpfs -o size=1m tmpfs {folder}
             mkdir -p ~ \"$PWD\"; echo old > \"$PWD/a.txt\""
        );
        Some(Self { mounts: Some(Mounts::new(&world, &script)?), world })
    }

    fn enter(&self, command: Command) -> Command {
        match &self.mounts {
            Some(mounts) => mounts.enter(&command),
            None => command,
        }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut command = self.world.program("sh");
        command.args(["-ec", script]);
        self.enter(command).finish().exits(0).stdout
    }

    fn command(&self, line: &str) -> Command {
        let words: Vec<&str> = line.split(' ').collect();
        self.enter(self.world.tera(&words))
    }

    fn tera(&self, line: &str) -> Ended {
        self.command(line).finish()
    }

    fn run(&self, replies: impl IntoIterator<Item = Reply>, flags: &[&str]) -> Ended {
        let model = Model::script(replies);
        self.enter(self.world.run(&model, flags)).finish()
    }

    /// Starts a run, and holds it once the calls of its first reply are done.
    fn pause(&self, first: Reply, later: impl IntoIterator<Item = Reply>) -> Paused {
        let (release, held) = channel::<()>();
        let mut first = Some(first);
        let mut later = later.into_iter().collect::<Vec<_>>().into_iter();
        let model = Model::answering(move |_| {
            first.take().unwrap_or_else(|| {
                let _ = held.recv();
                later.next().unwrap_or_else(|| say("Finished."))
            })
        });
        let run = self.enter(self.world.run(&model, &[])).start();
        wait_until("the second request comes", || model.requests().len() == 2);
        Paused { run, release, _model: model }
    }

    #[track_caller]
    fn assert_file_says(&self, word: &str) {
        assert_eq!(self.sh("cat a.txt"), format!("{word}\n"));
    }

    #[track_caller]
    fn assert_logs_verify(&self) {
        self.tera("audit export --all --out ../logs.json").exits(0);
        assert_has(self.tera("audit verify ../logs.json").exits(0).stdout, "Intact");
    }

    /// Checks all that an `edit` leaves: its snapshot, its conversation and its log.
    #[track_caller]
    fn assert_nothing_is_lost(&self) {
        self.tera("undo").exits(0);
        self.assert_file_says("old");
        let model = Model::script([]);
        self.enter(self.world.run(&model, &["--continue"])).finish().exits(0);
        assert_has(model.requests()[0].body.to_string(), "echo new > a.txt");
        self.assert_logs_verify();
    }
}

struct Paused {
    run: Running,
    release: Sender<()>,
    _model: Model,
}

impl Paused {
    fn resume(self) -> Ended {
        drop(self.release);
        self.run.finish()
    }
}

/// Checks that a command ended with an error, and that its message has each of `parts`.
#[track_caller]
fn assert_fails(ended: Ended, parts: &[&str]) {
    let said = ended.exits(3).stderr;
    for part in parts {
        assert_has(&said, part);
    }
}
