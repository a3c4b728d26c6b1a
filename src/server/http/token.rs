//! The bearer token.

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::server::StartError;

pub const TOKEN_VARIABLE: &str = "TERA_PILOT_TOKEN";

const MAX_BYTES: usize = 1024;
const SOUND_BYTES: usize = 16;

#[derive(Clone)]
pub struct Token(SecretString);

impl Token {
    pub fn random() -> Result<Self, StartError> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_err(|cause| StartError(format!("the system gave no random bytes: {cause}")))?;
        Ok(Self(format!("tera-pilot-{}", hex::encode(bytes)).into()))
    }

    /// `source` names the flag, variable or file, for the error.
    pub fn given(text: &str, source: &str) -> Result<Self, StartError> {
        let text = text.trim();
        if !(1..=MAX_BYTES).contains(&text.len()) || !text.bytes().all(|b| b.is_ascii_graphic()) {
            return Err(StartError(format!(
                "{source}: a token is 1 to {MAX_BYTES} ASCII characters, without spaces"
            )));
        }
        Ok(Self(text.into()))
    }

    pub fn is_guessable(&self) -> bool {
        self.expose().len() < SOUND_BYTES
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Compares hashes, so that the time taken shows neither a common start nor the length.
    pub fn matches(&self, offered: &str) -> bool {
        Sha256::digest(self.expose())[..].ct_eq(&Sha256::digest(offered)[..]).into()
    }
}
