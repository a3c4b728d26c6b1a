//! A record, and the signed envelope that it is stored in.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::canonical::stored_form;
use super::limits::MAX_RECORD;
use super::{Defect, Key};

/// The export of Tera Pilot 2.x is version 1.
pub const VERSION: u64 = 2;
/// The `prev` of a session's first record.
pub const NO_HASH: &str = "0000000000000000000000000000000000000000000000000000000000000000";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub data: Box<RawValue>,
    pub kind: String,
    pub prev: String,
    pub project: String,
    pub seq: u64,
    pub session: String,
    pub time: String,
    pub version: u64,
}

impl Record {
    /// `data` as a tree. It was parsed once already, so this does not fail.
    pub fn fields(&self) -> serde_json::Value {
        serde_json::from_str(self.data.get()).unwrap_or_default()
    }
}

/// Stored bytes and a signature that is not yet checked.
pub struct Signed {
    pub bytes: Vec<u8>,
    pub signature: [u8; 64],
}

impl Signed {
    pub fn new(content: &impl Serialize, key: &Key) -> serde_json::Result<Self> {
        let bytes = stored_form(&serde_json::to_vec(content)?)?;
        Ok(Self { signature: key.sign(&bytes), bytes })
    }

    /// Reads an envelope, however it is indented and escaped.
    pub fn parse(json: &[u8]) -> Result<Self, Defect> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Envelope<'a> {
            #[serde(borrow)]
            record: &'a RawValue,
            signature: String,
        }
        let envelope: Envelope = parse_object(json)?;
        let bytes = stored_form(envelope.record.get().as_bytes())?;
        Ok(Self { bytes, signature: parse_signature(&envelope.signature)? })
    }

    /// Reads the record or seal inside, if its version is known.
    pub fn content<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Defect> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        match parse_object::<Versioned>(&self.bytes)?.version {
            VERSION => parse_object(&self.bytes),
            version if version > VERSION => Err(Defect::NewerVersion(version)),
            version => Err(Defect::Malformed(format!("no record has version {version}"))),
        }
    }

    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.bytes))
    }

    pub fn envelope(&self) -> Vec<u8> {
        let signature = hex::encode(self.signature);
        [b"{\"record\":", &self.bytes[..], b",\"signature\":\"", signature.as_bytes(), b"\"}"]
            .concat()
    }
}

/// Serde would also fill a struct from an array, which is another meaning.
pub fn parse_object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Defect> {
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(Defect::Malformed("expected an object".into()));
    }
    Ok(serde_json::from_slice(json)?)
}

/// Lower case only, so that a signature has one spelling.
pub fn parse_signature(text: &str) -> Result<[u8; 64], Defect> {
    let mut signature = [0; 64];
    if text.bytes().any(|digit| digit.is_ascii_uppercase())
        || hex::decode_to_slice(text, &mut signature).is_err()
    {
        return Err(Defect::Malformed("a signature is 128 lower-case hex digits".into()));
    }
    Ok(signature)
}

/// Of a fixed width, so that times compare as text.
pub fn timestamp(time: jiff::Timestamp) -> String {
    format!("{time:.6}")
}

pub fn open_record(json: &[u8]) -> Result<(Signed, Record), Defect> {
    let signed = Signed::parse(json)?;
    let record: Record = signed.content()?;
    if signed.bytes.len() > MAX_RECORD || !record.data.get().starts_with('{') {
        return Err(Defect::malformed("it is too long, or its data is not an object"));
    }
    Ok((signed, record))
}
