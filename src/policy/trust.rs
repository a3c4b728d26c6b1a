//! What a project asks to be granted, and the user's agreement in `project_trust.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::rules::Layer;
use crate::config::jsonc::Document;
use crate::config::{ConfigError, DataDir};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    NothingAsked,
    Waiting,
    /// The user agreed to other grants than the project asks for now.
    Changed,
    Trusted,
}

/// A project's grants, as read at one moment. Agreement covers all of them or none.
pub struct Trust {
    file: PathBuf,
    root: PathBuf,
    /// What is hashed and recorded. A kind of grant that is not asked for has no key, so a new
    /// kind leaves earlier agreements standing.
    granted: BTreeMap<&'static str, Value>,
    descriptions: Vec<String>,
}

impl Trust {
    pub fn read(data: &DataDir, root: &Path) -> Result<Self, ConfigError> {
        Ok(Self::of(data, root, &Layer::of_project(data, root)?))
    }

    /// For `revoke`, which must work even when the project's files are broken.
    pub fn unread(data: &DataDir, root: &Path) -> Self {
        Self::of(data, root, &Layer::default())
    }

    pub(super) fn of(data: &DataDir, root: &Path, commands: &Layer) -> Self {
        let mut trust = Self {
            file: data.path().join("project_trust.json"),
            root: root.to_owned(),
            granted: BTreeMap::new(),
            descriptions: Vec::new(),
        };
        let allowed = commands.allowed.iter();
        trust.ask(
            "extra_allowed",
            json!(commands.allowed),
            allowed.map(|name| format!("{name:?} is not high risk by its name")),
        );
        let trusted = commands.trusted.iter();
        trust.ask(
            "extra_trusted_flags",
            json!(commands.trusted),
            trusted.map(|(name, words)| {
                let words: Vec<_> = words.iter().map(|word| format!("{word:?}")).collect();
                format!("{name:?} may take {}, even if you have denied that", words.join(", "))
            }),
        );
        trust
    }

    fn ask(&mut self, key: &'static str, value: Value, lines: impl Iterator<Item = String>) {
        let before = self.descriptions.len();
        self.descriptions.extend(lines.map(|line| format!("{key}: {line}")));
        if self.descriptions.len() > before {
            self.granted.insert(key, value);
        }
    }

    /// One line for each grant. They hold the project's text.
    pub fn descriptions(&self) -> &[String] {
        &self.descriptions
    }

    fn hash(&self) -> String {
        hex::encode(Sha256::digest(python_json(&json!(self.granted))))
    }

    /// None for a path that is not text, as two such paths could share a key.
    fn key(&self) -> Option<&str> {
        self.root.to_str()
    }

    pub fn standing(&self) -> Result<Standing, ConfigError> {
        if self.granted.is_empty() {
            return Ok(Standing::NothingAsked);
        }
        let document = Document::read(&self.file)?;
        Ok(match self.key().and_then(|key| document.value().get(key)) {
            None => Standing::Waiting,
            Some(entry) if entry["content_hash"] == self.hash() => Standing::Trusted,
            Some(_) => Standing::Changed,
        })
    }

    pub fn agree(&self) -> Result<(), ConfigError> {
        let not_text = || std::io::Error::other("the project's path is not valid Unicode");
        let key = self.key().ok_or_else(|| ConfigError::io("trust", &self.root)(not_text()))?;
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string();
        let entry =
            json!({ "content_hash": self.hash(), "approved_at": now, "granted": self.granted });
        Document::update(&self.file, |document| document.with(&[key], &entry))
    }

    /// Returns whether there was an agreement.
    pub fn revoke(&self) -> Result<bool, ConfigError> {
        let document = Document::read(&self.file)?;
        let Some(key) = self.key().filter(|key| document.value().get(key).is_some()) else {
            return Ok(false);
        };
        Document::update(&self.file, |document| document.with(&[key], &Value::Null))?;
        Ok(true)
    }
}

/// The layout of Python's `json.dumps` with sorted keys, in which 2.x hashed the grants.
fn python_json(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(python_json).collect::<Vec<_>>().join(", "))
        }
        Value::Object(map) => {
            let sorted: BTreeMap<_, _> = map.iter().collect();
            let entry = |(key, value)| format!("{}: {}", json!(key), python_json(value));
            format!("{{{}}}", sorted.into_iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}
