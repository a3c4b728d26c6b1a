//! A signed statement that other tools can check: a DSSE envelope in a Sigstore bundle.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{AuditError, Defect, Key, PublicKey};
use crate::config::jsonc::read_bounded;

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const MAX_BYTES: u64 = 1 << 20;

pub struct Bundle(Value);

impl Bundle {
    pub fn sign(statement: &[u8], key: &Key) -> Self {
        let signature = key.sign(&signed_bytes(statement));
        let hint = BASE64_STANDARD.encode(Sha256::digest(key.public().der()));
        Self(json!({
            "mediaType": MEDIA_TYPE,
            "verificationMaterial": { "publicKey": { "hint": hint } },
            "dsseEnvelope": {
                "payload": BASE64_STANDARD.encode(statement),
                "payloadType": PAYLOAD_TYPE,
                "signatures": [{ "sig": BASE64_STANDARD.encode(signature) }],
            },
        }))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        format!("{:#}\n", self.0).into_bytes()
    }

    /// None for a file that is anything else.
    pub fn read(path: &Path) -> Option<Self> {
        let bytes = read_bounded(path, MAX_BYTES).ok()?;
        let value: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).ok()?;
        value.get("dsseEnvelope").is_some().then_some(Self(value))
    }

    /// The statement, if `key` signed it. `path` is for the error.
    pub fn open(&self, key: &PublicKey, path: &Path) -> Result<Vec<u8>, AuditError> {
        let envelope = &self.0["dsseEnvelope"];
        let decoded = |value: &Value| BASE64_STANDARD.decode(value.as_str()?).ok();
        let signature =
            decoded(&envelope["signatures"][0]["sig"]).and_then(|it| <[u8; 64]>::try_from(it).ok());
        let defect = match decoded(&envelope["payload"]).zip(signature) {
            Some(_) if envelope["payloadType"] != PAYLOAD_TYPE => {
                Defect::malformed("it holds no in-toto statement")
            }
            Some((statement, signature)) if key.signed(&signed_bytes(&statement), &signature) => {
                return Ok(statement);
            }
            Some(_) => Defect::Signature,
            None => Defect::malformed("its payload or its signature is missing"),
        };
        Err(super::error::Stop::from(defect).in_file(path))
    }
}

/// DSSE's pre-authentication encoding. No record of the log starts like it.
fn signed_bytes(statement: &[u8]) -> Vec<u8> {
    let head = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), statement.len());
    [head.as_bytes(), statement].concat()
}
