//! A copy of the environment variables. Nothing below the command line reads the process's own, so
//! two sessions in one process can differ.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use secrecy::SecretString;

use super::ConfigError;

/// Holds the key that signs the log, where there is no data folder to keep one in, as in CI.
pub const AUDIT_KEY_VARIABLE: &str = "TERA_PILOT_AUDIT_KEY";

#[derive(Clone, Default)]
pub struct Environment {
    variables: Arc<BTreeMap<OsString, OsString>>,
    /// Kept apart from the variables, so that no setting can pass it on to a program.
    pub(super) audit_key: Option<SecretString>,
}

impl Environment {
    pub fn of_process() -> Self {
        std::env::vars_os().collect()
    }

    /// A variable that is set and not empty.
    pub fn get_os(&self, name: &str) -> Option<&OsStr> {
        let value = match self.variables.get(OsStr::new(name)) {
            None if cfg!(windows) => self.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1,
            found => found?,
        };
        (!value.is_empty()).then_some(value)
    }

    /// A variable as text, less surrounding white space.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_os(name)?.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn parse<T: FromStr<Err: fmt::Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, ConfigError> {
        let invalid = |error: T::Err| ConfigError::Variable {
            name: name.to_owned(),
            cause: error.to_string(),
        };
        self.get(name).map(str::parse).transpose().map_err(invalid)
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.get_os("HOME").or_else(|| self.get_os("USERPROFILE")).map(PathBuf::from)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.variables.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// Finds a program on this environment's `PATH`. Relative entries are passed over, as they
    /// would let the project supply the program.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let folders =
            std::env::split_paths(self.get_os("PATH")?).filter(|folder| folder.is_absolute());
        which::which_in_global(program, std::env::join_paths(folders).ok()).ok()?.next()
    }
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let (key, variables): (BTreeMap<OsString, OsString>, _) =
            pairs.into_iter().map(|(name, value)| (name.into(), value.into())).partition(
                |(name, _): &(OsString, OsString)| name.eq_ignore_ascii_case(AUDIT_KEY_VARIABLE),
            );
        let mut keys = key.values().map(|value| value.to_string_lossy().trim().to_owned());
        let audit_key = keys.find(|key| !key.is_empty()).map(SecretString::from);
        Self { variables: Arc::new(variables), audit_key }
    }
}

/// Names only: values may be keys.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}
