//! The signed log, its exports and the `audit` command.

mod commands;
mod forged;
mod keys;
mod legacy;
mod log;
mod mutations;
mod project;
mod run;
mod tampering;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tera_pilot::audit::{
    AuditError, Confined, Entry, Excerpt, Fault, Log, PublicKey, Source, Verified, verify,
};
use tera_pilot::config::DataDir;
use tera_pilot::protocol::{CallStatus, CommandSource, Confinement, Effect, SandboxLevel};

use crate::harness::*;

/// Every kind of character that JSON tools escape differently.
const AWKWARD: &str = "é 文 🚀 \u{2028} \u{7f} \u{1b}[2J \u{0} \u{8} \"q\" \\ / \t\r\n  two spaces";

/// A world, and the logs in it.
struct Trail {
    world: World,
    data: DataDir,
}

impl Trail {
    fn new() -> Self {
        let world = World::new();
        Self { data: DataDir::at(world.data()), world }
    }

    fn log(&self, session: &str) -> Log {
        Log::open(&self.data, &self.world.project, session).unwrap()
    }

    /// A session of that many calls, which is twice as many records.
    fn session(&self, id: &str, calls: usize) -> Log {
        let log = self.log(id);
        for number in 0..calls {
            log.append(intent(number, &format!("echo {number} {AWKWARD}"))).unwrap();
            log.append(result(number, CallStatus::Ok)).unwrap();
        }
        log
    }

    fn audit(&self, args: &[&str]) -> Ended {
        self.world.tera(&["audit"]).args(args).finish()
    }

    #[track_caller]
    fn export(&self, flags: &[&str]) -> String {
        self.audit(&[&["export", "--out", "-"], flags].concat()).exits(0).stdout
    }

    #[track_caller]
    fn export_json(&self, flags: &[&str]) -> Value {
        serde_json::from_str(&self.export(flags)).unwrap()
    }

    /// Saves a file outside the project, and returns its path.
    fn save(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.world.root.join(name);
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().into()
    }

    fn public_key_file(&self) -> PathBuf {
        self.world.data().join("audit_key.pub")
    }

    fn check(&self, file: impl AsRef<Path>) -> Result<Verified, Fault> {
        let key = PublicKey::local(&self.data).unwrap();
        verify(&Source::file(&self.data, file.as_ref()), &key, None).map_err(|error| match error {
            AuditError::Unverified { fault, .. } => fault,
            other => panic!("{other}"),
        })
    }

    /// Whether the independent verifier finds each file intact.
    fn node_verdicts(&self, files: &[String]) -> Vec<bool> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/audit/verify.js");
        let ended =
            self.world.program("node").arg(script).arg(self.public_key_file()).args(files).finish();
        let verdict = |line| serde_json::from_str::<Value>(line).unwrap()["ok"] == true;
        let verdicts: Vec<bool> = ended.stdout.lines().map(verdict).collect();
        assert_eq!(verdicts.len(), files.len(), "{}", ended.stderr);
        verdicts
    }
}

fn intent(number: usize, command: &str) -> Entry {
    let (source, confinement) = (CommandSource::Model, Confinement::Sandbox);
    let effects = vec![Effect::Run { command: command.into(), source, confinement }];
    Entry::ToolIntent {
        call_id: format!("call_{number}"),
        tool: "execute_command".into(),
        // Tools order these keys differently: by number, by UTF-16 unit, or not at all.
        arguments: json!({
            "command": command, "timeout": 1.5, "10": [-1, null, true], "9": {}, "__proto__": 1,
            "🚀": 9_007_199_254_740_991_u64, "\u{ff5e}": u64::MAX,
        }),
        confined: Confined::of(&effects, SandboxLevel::Namespaces),
        effects,
    }
}

fn result(number: usize, status: CallStatus) -> Entry {
    Entry::ToolResult {
        call_id: format!("call_{number}"),
        tool: "execute_command".into(),
        status,
        duration_ms: 12,
        output: Excerpt::of(AWKWARD),
    }
}

/// The records of a log file, without their signatures.
fn records(log: impl AsRef<Path>) -> Vec<Value> {
    let record = |line| serde_json::from_str::<Value>(line).unwrap()["record"].take();
    fs::read_to_string(log).unwrap().lines().map(record).collect()
}

fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(content))
}
