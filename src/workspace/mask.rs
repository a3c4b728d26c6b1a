//! How file tools see a file's text: with a mark in place of each secret.

pub trait Mask: Send + Sync {
    fn apply(&self, text: String) -> Masked;

    /// An edit has kept this secret, perhaps in a place where its form no longer gives it away.
    fn remember(&self, secret: &str);
}

pub struct Masked {
    /// It has the same lines as the text that it was made from.
    pub text: String,
    /// Each mark, and what it stands for.
    pub secrets: std::collections::BTreeMap<String, String>,
}

pub(super) struct NoMask;

impl Mask for NoMask {
    fn apply(&self, text: String) -> Masked {
        Masked { text, secrets: Default::default() }
    }

    fn remember(&self, _: &str) {}
}
