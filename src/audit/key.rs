//! The signing key and its public half, in the files that 2.x used.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, Verifier, VerifyingKey};
use sha2::{Digest, Sha256};

use super::AuditError;
use crate::config::{DataDir, create_private_dir, private_file};

pub(super) const PRIVATE_FILE: &str = "audit_key";
pub(super) const PUBLIC_FILE: &str = "audit_key.pub";
const PUBLIC_MAGIC: &[u8] = b"CLWA1";
/// Before the 32 bytes, in the SubjectPublicKeyInfo of RFC 8410.
const DER_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const PEM_LINES: [&str; 2] = ["-----BEGIN PUBLIC KEY-----", "-----END PUBLIC KEY-----"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyFormat {
    /// That of `audit_key.pub`.
    Own,
    /// For cosign and OpenSSL.
    Pem,
}

pub struct Key {
    secret: SigningKey,
    /// Where loading this key put the public file of another.
    pub(super) displaced: Option<PathBuf>,
}

impl Key {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self { secret: SigningKey::from_bytes(seed), displaced: None }
    }

    /// The key given in the environment, or else the data folder's, which is made if there is none.
    /// Of processes that race, all get the same key.
    pub fn load_or_create(data: &DataDir) -> Result<Self, AuditError> {
        if let Some(key) = Self::given(data)? {
            return Ok(key);
        }
        let path = data.path().join(PRIVATE_FILE);
        let key = match Self::read(&path)? {
            Some(key) => key,
            None => {
                let mut seed = [0; 32];
                getrandom::fill(&mut seed)
                    .map_err(|error| io::Error::other(error.to_string()))
                    .and_then(|()| create_once(&path, &seed, 0o600))
                    .map_err(AuditError::io("create", &path))?;
                let cause = "it is a link to nothing";
                Self::read(&path)?.ok_or(AuditError::BadKey { path, cause })?
            }
        };
        let path = data.path().join(PUBLIC_FILE);
        let displaced = key.public().publish(&path).map_err(AuditError::io("write", path))?;
        Ok(Self { displaced, ..key })
    }

    /// A key from a CI secret. It is never stored, and leaves the data folder's own key alone.
    fn given(data: &DataDir) -> Result<Option<Self>, AuditError> {
        let parse = |text: &str| {
            let bytes = hex::decode(text).ok().or_else(|| BASE64_STANDARD.decode(text).ok());
            let seed = bytes.and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
            seed.map(|seed| Self::from_seed(&seed)).ok_or(AuditError::BadGivenKey)
        };
        data.given_audit_key().map(parse).transpose()
    }

    fn read(path: &Path) -> Result<Option<Self>, AuditError> {
        let Some(bytes) = read_key_file(path).map_err(AuditError::io("read", path))? else {
            return Ok(None);
        };
        let cause = "a private key is exactly 32 bytes";
        let seed = bytes.try_into().map_err(|_| AuditError::BadKey { path: path.into(), cause })?;
        Ok(Some(Self::from_seed(&seed)))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.secret.verifying_key())
    }

    pub(super) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.secret.sign(message).to_bytes()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(super) VerifyingKey);

impl PublicKey {
    /// The public half of the key that signs here. Nothing is created.
    pub fn local(data: &DataDir) -> Result<Self, AuditError> {
        if let Some(key) = Key::given(data)? {
            return Ok(key.public());
        }
        match Self::read(&data.path().join(PUBLIC_FILE)) {
            Err(missing @ AuditError::NoKey(_)) => {
                Key::read(&data.path().join(PRIVATE_FILE))?.map(|key| key.public()).ok_or(missing)
            }
            found => found,
        }
    }

    pub fn read(path: &Path) -> Result<Self, AuditError> {
        let bytes = read_key_file(path).map_err(AuditError::io("read", path))?;
        Self::parse(&bytes.ok_or_else(|| AuditError::NoKey(path.into()))?)
            .map_err(|cause| AuditError::BadKey { path: path.into(), cause })
    }

    fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        let text = String::from_utf8_lossy(bytes);
        let body =
            text.split_once(PEM_LINES[0]).and_then(|(_, rest)| rest.split_once(PEM_LINES[1]));
        let der = body.map(|(body, _)| {
            BASE64_STANDARD.decode(String::from_iter(body.split_whitespace())).unwrap_or_default()
        });
        let bare = match &der {
            Some(der) => der.strip_prefix(DER_PREFIX).ok_or("it is not an Ed25519 public key")?,
            None => bytes.strip_prefix(PUBLIC_MAGIC).unwrap_or(bytes),
        };
        let bare = bare
            .try_into()
            .map_err(|_| "a public key is 32 bytes, after `CLWA1` or bare, or is PEM")?;
        // Anyone can make signatures that a key of small order accepts.
        let key = VerifyingKey::from_bytes(bare).ok().filter(|key| !key.is_weak());
        key.map(Self).ok_or("it is not an Ed25519 public key")
    }

    /// The hex SHA-256 of the key's 32 bytes.
    pub fn fingerprint(&self) -> String {
        hex::encode(Sha256::digest(self.0.as_bytes()))
    }

    pub(super) fn signed(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        self.0.verify(message, &Signature::from_bytes(signature)).is_ok()
    }

    pub(super) fn der(&self) -> Vec<u8> {
        [DER_PREFIX, self.0.as_bytes()].concat()
    }

    pub fn pem(&self) -> String {
        format!("{}\n{}\n{}\n", PEM_LINES[0], BASE64_STANDARD.encode(self.der()), PEM_LINES[1])
    }

    /// Writes a file for `--pubkey`. A file that holds anything else is not replaced.
    pub fn save(&self, path: &Path, format: KeyFormat) -> Result<(), AuditError> {
        let bytes = match format {
            KeyFormat::Own => [PUBLIC_MAGIC, self.0.as_bytes()].concat(),
            KeyFormat::Pem => self.pem().into_bytes(),
        };
        let created = File::create_new(path).and_then(|mut file| file.write_all(&bytes));
        match created {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let is_same = Self::read(path).is_ok_and(|found| found == *self);
                let rewritten = if is_same { std::fs::write(path, bytes) } else { Err(error) };
                rewritten.map_err(AuditError::io("create", path))
            }
            created => created.map_err(AuditError::io("create", path)),
        }
    }

    /// Makes `path` hold this key. Another key found there may be all that can check older exports,
    /// so it is kept beside it, at the path that is returned.
    fn publish(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let mut displaced = None;
        if let Some(found) = read_key_file(path)? {
            if Self::parse(&found).as_ref() == Ok(self) {
                return Ok(None);
            }
            let name = format!("{}.pub", hex::encode(&Sha256::digest(&found)[..8]));
            create_once(displaced.insert(path.with_extension(name)), &found, 0o644)?;
        }
        let bytes = [PUBLIC_MAGIC, self.0.as_bytes()].concat();
        draft(path, &bytes, 0o644)?.persist(path).map_err(|failure| failure.error)?;
        Ok(displaced)
    }
}

/// What `doctor` says about the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// It will be made by the first session.
    Absent,
    Ready {
        fingerprint: String,
    },
    /// It works, but other users may read the file.
    Exposed {
        fingerprint: String,
        path: PathBuf,
    },
    /// No session can start. The text gives the cause and the next step.
    Unusable(String),
}

impl KeyState {
    /// Changes nothing.
    pub fn of(data: &DataDir) -> Self {
        match Key::given(data) {
            Ok(Some(key)) => return Self::Ready { fingerprint: key.public().fingerprint() },
            Ok(None) => {}
            Err(error) => return Self::Unusable(error.to_string()),
        }
        let path = data.path().join(PRIVATE_FILE);
        let fingerprint = match Key::read(&path) {
            Ok(Some(key)) => key.public().fingerprint(),
            Ok(None) => return Self::Absent,
            Err(error) => return Self::Unusable(error.to_string()),
        };
        #[cfg(unix)]
        if std::fs::metadata(&path)
            .is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0)
        {
            return Self::Exposed { fingerprint, path };
        }
        Self::Ready { fingerprint }
    }
}

/// Reads more than any key takes, and no more.
fn read_key_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Ok(file) => file.take(4096).read_to_end(&mut bytes).map(|_| Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The file appears whole, and one that is already there stays.
fn create_once(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    match draft(path, bytes, mode)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

/// A synced temporary file beside `path`, which has mode 0600 until it is whole.
#[cfg_attr(not(unix), expect(unused_variables))]
fn draft(path: &Path, bytes: &[u8], mode: u32) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    create_private_dir(folder)?;
    let mut draft = draft_in(folder)?;
    draft.as_file_mut().write_all(bytes)?;
    #[cfg(unix)]
    draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

/// Unlike those of `NamedTempFile::new_in`, its errors do not name a file that nobody will see.
pub(super) fn draft_in(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    let create = |path: &Path| private_file().write(true).create_new(true).open(path);
    tempfile::Builder::new().make_in(folder, create)
}
