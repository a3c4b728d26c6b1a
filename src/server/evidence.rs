//! What a session left on disk: its changes and its signed log. Every function here blocks.

use std::collections::VecDeque;
use std::path::Path;

use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::{Map, Value};

use super::http::{Failure, Result};
use crate::audit::{
    self, AuditError, Export, Format, HostTotal, Key, Logs, PublicKey, Sessions, Signing, Source,
    Verified,
};
use crate::checkpoint::{CheckpointError, Checkpoints};
use crate::config::{DataDir, Settings};
use crate::policy::Secrets;
use crate::provider;

const MAX_LISTED: usize = 2000;

/// What undo would take back of this session, without secrets. Empty if there is nothing.
pub fn diff(settings: &Settings, project: &Path, session: &str) -> Result<String> {
    let secrets = Secrets::new(settings, project)?;
    let checkpoints = Checkpoints::open(&settings.data, project, &settings.saved.undo);
    match checkpoints.diff(Some(session), &|path| secrets.covers(path)) {
        Ok(diff) => {
            secrets.project_files();
            let keys = provider::known_keys(settings);
            Ok(secrets.redactor(keys.iter().map(ExposeSecret::expose_secret)).redact(&diff).into())
        }
        Err(CheckpointError::NothingTo(_)) => Ok(String::new()),
        Err(error) => Err(Failure::conflict(error)),
    }
}

pub fn export(data: &DataDir, project: &Path, of: &Sessions, format: Format) -> Result<Vec<u8>> {
    let (logs, key) = (&Logs::find(data, project, of)?, &Key::load_or_create(data)?);
    let mut bytes = Vec::new();
    Export { logs, key, format, signing: Signing::Signed }.write(&mut bytes)?;
    Ok(bytes)
}

#[derive(Serialize, JsonSchema)]
pub struct Signature {
    state: SignatureState,
    /// Of a broken log, those that precede the fault.
    records: u64,
    /// Of the key that was trusted.
    fingerprint: Option<String>,
    /// What is wrong, or what this kind of file cannot prove.
    message: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SignatureState {
    Verified,
    Broken,
    Empty,
}

impl Signature {
    fn of(outcome: Result<Verified, AuditError>, read: u64) -> Self {
        let (state, records, fingerprint, message) = match outcome {
            Ok(Verified { records, fingerprint, evidence, .. }) => {
                let caveat = evidence.caveat().map(String::from);
                (SignatureState::Verified, records, Some(fingerprint), caveat)
            }
            Err(AuditError::NoLog { .. }) => (SignatureState::Empty, 0, None, None),
            Err(error) => (SignatureState::Broken, read, None, Some(error.to_string())),
        };
        Self { state, records, fingerprint, message }
    }

    pub fn of_file(data: &DataDir, path: &Path) -> Self {
        let verify = |key| audit::verify(&Source::file(data, path), &key, None);
        Self::of(PublicKey::local(data).and_then(verify), 0)
    }

    /// The same, with a temporary file's name left out of the message.
    pub fn without(mut self, path: &Path) -> Self {
        self.message = self.message.map(|text| text.replace(&*path.to_string_lossy(), "the file"));
        self
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Evidence {
    signature: Signature,
    /// The last 2,000 records that verify.
    timeline: VecDeque<Line>,
    tests: VecDeque<TestRun>,
    /// Empty unless the whole log verifies.
    #[schemars(with = "Vec<Map<String, Value>>")]
    hosts: Vec<HostTotal>,
}

#[derive(Serialize, JsonSchema)]
struct Line {
    seq: u64,
    time: String,
    kind: String,
    summary: String,
}

#[derive(Serialize, JsonSchema)]
struct TestRun {
    time: String,
    command: String,
    passed: bool,
    exit_code: Option<i64>,
    /// Its beginning.
    output: String,
}

impl Evidence {
    pub fn of(data: &DataDir, project: &Path, session: &str) -> Self {
        let (mut timeline, mut tests, mut hosts) = (VecDeque::new(), VecDeque::new(), Vec::new());
        let mut read = 0;
        let outcome = Logs::find(data, project, &Sessions::Id(session.into())).and_then(|logs| {
            let (source, key) = (Source::Logs(logs), PublicKey::local(data)?);
            let verified = audit::timeline(&source, &key, |moment| {
                let audit::Moment { seq, time, kind, summary, data, .. } = moment;
                if kind == "test_run" {
                    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                    let run = TestRun {
                        time: time.clone(),
                        command: text(&data["command"]),
                        passed: data["passed"] == true,
                        exit_code: data["exit_code"].as_i64(),
                        output: text(&data["output"]["preview"]),
                    };
                    keep(&mut tests, run);
                }
                keep(&mut timeline, Line { seq, time, kind, summary });
                read += 1;
                Ok(())
            })?;
            hosts = audit::egress(&source, &key)?.totals;
            Ok(verified)
        });
        Self { signature: Signature::of(outcome, read), timeline, tests, hosts }
    }
}

fn keep<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == MAX_LISTED {
        latest.pop_front();
    }
    latest.push_back(item);
}
