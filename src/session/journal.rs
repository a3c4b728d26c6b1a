//! The one writer of a session file.

use std::fs::{File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{
    FORMAT_VERSION, MAX_LINE_BYTES, Record, Records, SessionError, State, Stored, folder,
    is_whole_id,
};
use crate::config::{DataDir, create_private_dir, private_file};
use crate::protocol::Message;

/// Unlocks when dropped. Closing is not enough: a child that is just being started has a copy.
pub(super) struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Holds the file's lock, which the kernel releases however the process ends.
pub struct Journal {
    id: String,
    path: PathBuf,
    project: PathBuf,
    /// None until the first record, so that a session in which nothing happened leaves no file.
    file: Option<Locked>,
    /// The length of the whole records. Whatever lies beyond is torn.
    length: u64,
    torn: bool,
    unterminated: bool,
    /// Every record is dropped.
    unsaved: bool,
}

impl Journal {
    pub fn create(data: &DataDir, project: &Path) -> Self {
        Self::named(data, project, format!("{:012x}", fastrand::u64(..) >> 16))
    }

    /// Under an id that the front end made.
    pub fn create_as(data: &DataDir, project: &Path, id: &str) -> Result<Self, SessionError> {
        Some(id)
            .filter(|id| is_whole_id(id))
            .map(|id| Self::named(data, project, id.into()))
            .filter(|journal| !journal.path.exists())
            .ok_or_else(|| SessionError::BadNewId(id.into()))
    }

    /// For a conversation that nobody will resume.
    pub fn unsaved(data: &DataDir, project: &Path) -> Self {
        Self { unsaved: true, ..Self::create(data, project) }
    }

    fn named(data: &DataDir, project: &Path, id: String) -> Self {
        let path = folder(data, project).join(format!("{id}.jsonl"));
        Self {
            id,
            path,
            project: project.into(),
            file: None,
            length: 0,
            torn: false,
            unterminated: false,
            unsaved: false,
        }
    }

    pub fn resume(stored: Stored, project: &Path) -> Result<(Self, State), SessionError> {
        let file = lock(&stored)?;
        let Stored { id, path, .. } = stored;
        let mut records =
            Records::of(&path, file.0.try_clone().map_err(SessionError::io("read", &path))?);
        let mut state = State::default();
        for record in &mut records {
            state.apply(record?);
        }
        let (length, unterminated) = (records.whole, records.unterminated);
        Ok((
            Self {
                id,
                path,
                project: project.into(),
                file: Some(file),
                length,
                torn: true,
                unterminated,
                unsaved: false,
            },
            state,
        ))
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// On an error the record counts as not written, and a later append starts on a clean line.
    pub fn append(&mut self, record: &Record<'_>) -> Result<(), SessionError> {
        if self.unsaved {
            return Ok(());
        }
        self.write(record)
            .map_err(|cause| SessionError::io("write the session to", &self.path)(cause))
    }

    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        let mut bytes = if self.unterminated { vec![b'\n'] } else { Vec::new() };
        let header = (self.length == 0).then(|| Record::Session {
            version: FORMAT_VERSION,
            id: self.id.clone(),
            project: self.project.to_string_lossy().into_owned(),
            created_at: Timestamp::now(),
        });
        for record in header.iter().chain([record]) {
            serde_json::to_writer(&mut bytes, record)?;
            bytes.push(b'\n');
        }
        if bytes.len() as u64 > MAX_LINE_BYTES {
            return Err(io::Error::other(format!(
                "a record is longer than {MAX_LINE_BYTES} bytes"
            )));
        }
        let Locked(file) = match &mut self.file {
            Some(file) => file,
            empty => {
                self.path.parent().map(create_private_dir).transpose()?;
                let file = private_file().write(true).create_new(true).open(&self.path)?;
                file.lock()?;
                empty.insert(Locked(file))
            }
        };
        if std::mem::replace(&mut self.torn, true) {
            file.set_len(self.length)?;
            file.seek(SeekFrom::Start(self.length))?;
        }
        file.write_all(&bytes)?;
        self.length += bytes.len() as u64;
        (self.torn, self.unterminated) = (false, false);
        Ok(())
    }

    /// The conversation as it stood when a turn began.
    pub fn before_turn(&self, wanted: u32) -> Result<Vec<Message>, SessionError> {
        let mut state = State::default();
        if self.file.is_some() {
            for record in Records::open(&self.path)? {
                match record? {
                    Record::Turn { turn, .. } if turn == wanted => return Ok(state.messages),
                    record => state.apply(record),
                }
            }
        }
        Err(SessionError::NoSuchTurn(wanted))
    }
}

pub(super) fn lock(stored: &Stored) -> Result<Locked, SessionError> {
    let opened = File::options().read(true).write(true).open(&stored.path);
    let file = opened.map_err(SessionError::io("open", &stored.path))?;
    match file.try_lock() {
        Ok(()) => Ok(Locked(file)),
        Err(TryLockError::WouldBlock) => Err(SessionError::Busy(stored.id.clone())),
        Err(TryLockError::Error(cause)) => Err(SessionError::io("lock", &stored.path)(cause)),
    }
}
