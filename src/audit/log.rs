//! One session's log on disk: a signed record a line, only ever added to.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::limits::{MAX_RECORD, fit};
use super::record::{NO_HASH, Record, Signed, VERSION, open_record, timestamp};
use super::{AuditError, Defect, Entry, Hashed, Key};
use crate::config::{DataDir, create_private_dir, private_file};

/// Holds a folder for each project, inside the data folder.
pub(super) const FOLDER: &str = "audit";
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub struct Log {
    path: PathBuf,
    file: File,
    key: Key,
    project: String,
    session: String,
    tip: Mutex<Tip>,
}

/// The end of the chain, as this process last saw it.
#[derive(Clone)]
struct Tip {
    length: u64,
    next_seq: u64,
    hash: String,
}

impl Log {
    /// Opens or creates the log of a session in the project at `root`, whose links are resolved.
    pub fn open(data: &DataDir, root: &Path, session: &str) -> Result<Self, AuditError> {
        Self::open_with_key(data, root, session, Key::load_or_create(data)?)
    }

    pub fn open_with_key(
        data: &DataDir,
        root: &Path,
        session: &str,
        key: Key,
    ) -> Result<Self, AuditError> {
        let project = data.claim_project_key(root);
        let folder = data.path().join(FOLDER).join(&project);
        let path = folder.join(file_name(session)?);
        let file = create_private_dir(&folder)
            .and_then(|()| private_file().read(true).write(true).create(true).open(&path))
            .map_err(AuditError::io("open the audit log", &path))?;
        let tip = Mutex::new(Tip { length: 0, next_seq: 0, hash: NO_HASH.into() });
        let log = Self { path, file, key, project, session: session.into(), tip };
        log.exclusively(|_| Ok(()))?;
        Ok(log)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Any 32 bytes are a key, so a changed public half is the only sign of damage to one.
    pub fn key_warning(&self) -> Option<String> {
        let kept = self.key.displaced.as_ref()?.display();
        Some(format!(
            "audit_key does not match audit_key.pub, which is kept as {kept}. Unless you replaced \
             the key, one of the two is damaged: restore it, or earlier sessions may not export."
        ))
    }

    /// On success the entry is with the kernel, and outlives this process however it dies. On
    /// failure the log is as it was, and can be tried again.
    pub fn append(&self, entry: Entry) -> Result<(), AuditError> {
        self.append_filtered(entry, |_| {})
    }

    /// As `append`, once `filter` has changed the entry's data.
    pub fn append_filtered(
        &self,
        entry: Entry,
        filter: impl FnOnce(&mut serde_json::Value),
    ) -> Result<(), AuditError> {
        let parts = fit(&entry, filter)?;
        self.exclusively(|tip| self.write(tip, parts))
    }

    /// Makes what was appended outlive a loss of power too. It waits for the disk.
    pub fn sync(&self) -> Result<(), AuditError> {
        self.file.sync_data().map_err(self.failed_to("write the audit log"))?;
        // The name of a new log is in its folder. Not every system can sync one.
        if let Some(Ok(folder)) = self.path.parent().map(File::open) {
            let _ = folder.sync_all();
        }
        Ok(())
    }

    /// Runs `work` at the true end of the chain, with other threads and processes kept out.
    fn exclusively(
        &self,
        work: impl FnOnce(&mut Tip) -> Result<(), AuditError>,
    ) -> Result<(), AuditError> {
        // A tip is replaced whole, so a panic cannot leave it half changed.
        let mut tip = self.tip.lock().unwrap_or_else(PoisonError::into_inner);
        let _lock = FileLock::take(&self.file).map_err(self.failed_to("lock the audit log"))?;
        let length = self.length()?;
        if length < tip.length {
            return Err(self.damaged("it was cut short while in use"));
        }
        if length > tip.length {
            self.catch_up(&mut tip, length)?;
        }
        work(&mut tip)
    }

    /// A write to a file that was deleted or replaced would succeed, and be lost.
    fn length(&self) -> Result<u64, AuditError> {
        let named = fs::metadata(&self.path).map_err(self.failed_to("write the audit log"))?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            let open = self.file.metadata().map_err(self.failed_to("write the audit log"))?;
            if (open.dev(), open.ino()) != (named.dev(), named.ino()) {
                return Err(self.damaged("it was replaced while in use"));
            }
        }
        if !named.is_file() {
            return Err(self.damaged("it is not a regular file"));
        }
        Ok(named.len())
    }

    /// Takes in what another process, or an earlier one, appended.
    fn catch_up(&self, tip: &mut Tip, length: u64) -> Result<(), AuditError> {
        let tail = Tail::read(&self.file, length).map_err(self.failed_to("read the audit log"))?;
        if Signed::parse(&tail.unfinished).is_ok() {
            let last = self.tip_after(&tail.unfinished, length + 1)?;
            self.write_at(length, b"\n")?;
            *tip = last;
            return Ok(());
        }
        let whole = length - tail.unfinished.len() as u64;
        if whole > 0 {
            *tip = self.tip_after(&tail.last_line, whole)?;
        }
        if tail.unfinished.is_empty() {
            return Ok(());
        }
        // The append of this line never returned, so nothing was done on the strength of it.
        self.file.set_len(whole).map_err(self.failed_to("repair the audit log"))?;
        self.write(tip, fit(&Entry::LogRepaired { dropped: Hashed::of(&tail.unfinished) }, |_| {})?)
    }

    fn tip_after(&self, line: &[u8], length: u64) -> Result<Tip, AuditError> {
        let bad = |defect: Defect| self.damaged(format!("its last record is bad: {defect}"));
        let (signed, record) = open_record(line).map_err(bad)?;
        if !self.key.public().signed(&signed.bytes, &signed.signature) {
            return Err(bad(Defect::Signature));
        }
        if (&record.project, &record.session) != (&self.project, &self.session) {
            return Err(self.damaged("it is the log of another session"));
        }
        Ok(Tip { length, next_seq: record.seq + 1, hash: signed.hash() })
    }

    fn write(&self, tip: &mut Tip, parts: Vec<serde_json::Value>) -> Result<(), AuditError> {
        let (mut next, mut lines) = (tip.clone(), Vec::new());
        for part in parts {
            let record = Record {
                data: serde_json::value::to_raw_value(&part["data"])?,
                kind: part["kind"].as_str().unwrap_or_default().into(),
                prev: next.hash,
                project: self.project.clone(),
                seq: next.next_seq,
                session: self.session.clone(),
                time: timestamp(jiff::Timestamp::now()),
                version: VERSION,
            };
            let signed = Signed::new(&record, &self.key)?;
            lines.extend(signed.envelope());
            lines.push(b'\n');
            let length = tip.length + lines.len() as u64;
            next = Tip { length, next_seq: record.seq + 1, hash: signed.hash() };
        }
        self.write_at(tip.length, &lines)?;
        *tip = next;
        Ok(())
    }

    fn write_at(&self, end: u64, bytes: &[u8]) -> Result<(), AuditError> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(end)).and_then(|_| file.write_all(bytes)).map_err(|cause| {
            // Should this fail too, the next append finds the torn line and drops it.
            let _ = file.set_len(end);
            self.failed_to("write the audit log")(cause)
        })
    }

    fn failed_to(&self, action: &'static str) -> impl FnOnce(io::Error) -> AuditError {
        AuditError::io(action, &self.path)
    }

    fn damaged(&self, cause: impl Into<String>) -> AuditError {
        AuditError::Damaged { path: self.path.clone(), cause: cause.into() }
    }
}

pub(super) fn file_name(session: &str) -> Result<String, AuditError> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    if (1..=128).contains(&session.len()) && session.bytes().all(allowed) {
        Ok(format!("{session}.jsonl"))
    } else {
        Err(AuditError::BadSessionId(session.into()))
    }
}

/// The end of a log file.
pub(super) struct Tail {
    /// The last line that has its newline, or nothing.
    pub last_line: Vec<u8>,
    /// What follows that line.
    pub unfinished: Vec<u8>,
}

impl Tail {
    pub fn read(mut file: &File, length: u64) -> io::Result<Self> {
        for window in [8 << 10, 2 * MAX_RECORD as u64 + 2] {
            let start = length.saturating_sub(window);
            let mut bytes = vec![0; (length - start) as usize];
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut bytes)?;
            let mut lines = bytes.rsplit(|byte| *byte == b'\n');
            let (unfinished, last_line) = (lines.next(), lines.next());
            if start == 0 || lines.next().is_some() {
                let owned = |line: Option<&[u8]>| line.unwrap_or_default().to_vec();
                return Ok(Self { last_line: owned(last_line), unfinished: owned(unfinished) });
            }
        }
        Err(io::Error::other("it ends in a line that is longer than any record"))
    }
}

struct FileLock<'a>(&'a File);

impl<'a> FileLock<'a> {
    /// A holder that was stopped must not hang every other process.
    fn take(file: &'a File) -> io::Result<Self> {
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if start.elapsed() > LOCK_PATIENCE => {
                    return Err(io::Error::other("another process keeps it locked"));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(100)),
            }
        }
    }
}

impl Drop for FileLock<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
