//! A project whose turns are played through the library, and whole trees to compare.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tera_pilot::checkpoint::{Checkpoints, Keeper, Scope, Turn};
use tera_pilot::config::{DataDir, UndoSection};
use tera_pilot::protocol::{Command, Event, FileChange};
use tera_pilot::sandbox::Loss;
use tera_pilot::{CancelToken, Environment, Options, Session};

use crate::harness::*;

/// Keeps a command running until the test makes the file `go`.
pub const AWAIT_GO: &str = "until test -e go; do sleep 0.01; done";

/// Each path's type and mode, and its bytes or target. The top `.git` is left out.
#[derive(Clone, PartialEq)]
pub struct Tree(BTreeMap<PathBuf, (u32, Vec<u8>)>);

impl Tree {
    pub fn of(root: &Path) -> Self {
        let (mut found, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            for path in paths.filter(|path| *path != root.join(".git")) {
                let metadata = path.symlink_metadata().unwrap();
                let content = match fs::read_link(&path) {
                    Ok(target) => target.into_os_string().into_encoded_bytes(),
                    Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
                    Err(_) => Vec::new(),
                };
                found.insert(path.strip_prefix(root).unwrap().into(), (metadata.mode(), content));
                folders.extend(metadata.is_dir().then_some(path));
            }
        }
        Self(found)
    }

    pub fn paths(&self) -> Vec<&Path> {
        self.0.keys().map(PathBuf::as_path).collect()
    }

    #[track_caller]
    pub fn assert_is_in(&self, world: &World, context: &str) {
        let now = Self::of(&world.project);
        let show = |tree: &Self, path: &Path| {
            let brief = |bytes: &[u8]| bytes[..bytes.len().min(40)].escape_ascii().to_string();
            tree.0.get(path).map(|(mode, bytes)| format!("{mode:o} {}", brief(bytes)))
        };
        for path in self.0.keys().chain(now.0.keys()) {
            let (wanted, found) = (|| show(self, path), || show(&now, path));
            let is_same = self.0.get(path) == now.0.get(path);
            assert!(is_same, "{path:?} should be {:?}, is {:?}\n{context}", wanted(), found());
        }
    }
}

pub struct Stage {
    pub world: World,
    pub limits: UndoSection,
}

impl std::ops::Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Stage {
    /// A project that a script has filled.
    pub fn with(script: &str) -> Self {
        let world = World::new();
        world.write(world.home.join(".gitconfig"), "[user]\nname = T\nemail = t@example.invalid\n");
        world.sh(script);
        Self { world, limits: UndoSection::default() }
    }

    pub fn tree(&self) -> Tree {
        Tree::of(&self.project)
    }

    pub fn store(&self) -> PathBuf {
        self.data().join("undo").join(DataDir::at(self.data()).project_key(&self.project))
    }

    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints::open(&DataDir::at(self.data()), &self.project, &self.limits)
    }

    pub fn begin(&self, number: u32) -> Turn {
        self.begin_in("session", number)
    }

    pub fn begin_in(&self, session: &str, number: u32) -> Turn {
        Turn::begin(&Keeper::new(&self.checkpoints(), session, Arc::new(|_| false)), number)
    }

    /// The room that all stores take.
    pub fn store_size(&self) -> u64 {
        let total = self.sh("du -sb \"$HOME\"/.tera_pilot/undo | cut -f1");
        total.trim().parse().unwrap()
    }

    /// A run of the executable in which the model gives these commands. Returns their results.
    #[track_caller]
    pub fn work(&self, commands: &[&str]) -> Vec<String> {
        self.work_with(&[], commands)
    }

    #[track_caller]
    pub fn work_with(&self, flags: &[&str], commands: &[&str]) -> Vec<String> {
        let model = Model::script(commands.iter().map(|command| shell(command)));
        self.run(&model, flags).finish().exits(0);
        model.results()
    }

    pub async fn session(&self, model: &Model) -> Session {
        let env = [("HOME", self.home.clone().into()), ("PATH", std::env::var_os("PATH").unwrap())];
        let mut options = Options::new(&self.project, Environment::from_iter(env), EXECUTABLE);
        options.overrides.model.provider = Some("local".into());
        options.overrides.model.model = Some("mock".into());
        options.overrides.model.api_base = Some(model.base_url());
        Session::open(options).await.unwrap()
    }

    /// One call in a turn.
    pub fn step(&self, turn: &Turn, scope: Scope, script: &str) -> Vec<FileChange> {
        let step = turn.before(scope, &CancelToken::new()).unwrap();
        self.sh(script);
        turn.after(step).unwrap()
    }

    /// A whole turn of one command, which the scan follows.
    pub fn turn(&self, number: u32, script: &str) -> Turn {
        let turn = self.begin(number);
        self.step(&turn, Scope::Scanned, script);
        turn.finish().unwrap();
        turn
    }

    /// Runs the executable, and gives all that it printed.
    #[track_caller]
    pub fn cli(&self, words: &str, code: i32) -> String {
        let ended = self.tera(&words.split(' ').collect::<Vec<_>>()).finish().exits(code);
        ended.stdout + &ended.stderr
    }
}

pub fn paths(paths: &[&str]) -> Scope {
    Scope::Paths(paths.iter().map(PathBuf::from).collect(), Loss::Refused)
}

/// `created a, modified b!`, where `!` marks what is not restorable.
pub fn summary(changes: &[FileChange]) -> String {
    let one = |change: &FileChange| {
        let kind = format!("{:?}", change.kind).to_lowercase();
        format!("{kind} {}{}", change.path, if change.restorable { "" } else { "!" })
    };
    changes.iter().map(one).collect::<Vec<_>>().join(", ")
}

pub async fn ask(session: &mut Session, command: Command) -> Event {
    session.send(command);
    loop {
        let event = tokio::time::timeout(PATIENCE, session.next_event()).await.unwrap().unwrap();
        if matches!(
            event,
            Event::Done { .. }
                | Event::Restored(_)
                | Event::Diff { .. }
                | Event::CommandFailed { .. }
        ) {
            return event;
        }
    }
}

/// The sandbox dies with the agent, but not in the same instant.
pub fn wait_for_commands_to_end(project: &Path) {
    wait_until("no process is left in the project", || {
        let mut processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        !processes
            .any(|process| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == project))
    });
}
