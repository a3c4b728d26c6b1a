//! `commands.json`: the programs and arguments that the user or the project has ruled out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use globset::Glob;
use serde::de::DeserializeOwned;

use super::shell::{Invocation, Script, Shape, Word, program_name};
use crate::config::jsonc::Document;
use crate::config::{ConfigError, DataDir};

const KEYS: [&str; 4] =
    ["extra_allowed", "extra_denied", "extra_dangerous_flags", "extra_trusted_flags"];

type Programs = BTreeSet<String>;
type Arguments = BTreeMap<String, BTreeSet<String>>;

/// One file, with names as they were written.
#[derive(Default)]
pub struct Layer {
    pub path: PathBuf,
    pub allowed: Programs,
    pub trusted: Arguments,
    denied: Programs,
    dangerous: Arguments,
    pub unknown_keys: Vec<String>,
}

impl Layer {
    pub fn of_user(data: &DataDir) -> Result<Self, ConfigError> {
        Self::read(&data.path().join("commands.json"))
    }

    pub fn of_project(data: &DataDir, root: &Path) -> Result<Self, ConfigError> {
        let folder = root.join(".tera_pilot");
        // In the home folder, that file is the user's own.
        if folder == super::places::resolve(data.path()) {
            return Ok(Self::default());
        }
        Self::read(&folder.join("commands.json"))
    }

    fn read(path: &Path) -> Result<Self, ConfigError> {
        let document = Document::read(path)?;
        document.refuse_newer(1)?;
        let (mut unknown_keys, mut seen) = (Vec::new(), BTreeSet::new());
        for key in document.value().as_object().into_iter().flat_map(|object| object.keys()) {
            let lower = key.to_ascii_lowercase();
            if KEYS.contains(&lower.as_str()) {
                if !seen.insert(lower) {
                    return Err(document.fault(&[key], "this key is given twice"));
                }
            } else if lower.starts_with("extra") {
                return Err(document.fault(&[key], format!("expected one of {}", KEYS.join(", "))));
            } else if lower != "version" && !key.starts_with(['_', '$', '/']) {
                unknown_keys.push(key.clone());
            }
        }
        let layer = Self {
            path: path.to_owned(),
            allowed: field(&document, KEYS[0])?,
            denied: field(&document, KEYS[1])?,
            dangerous: field(&document, KEYS[2])?,
            trusted: field(&document, KEYS[3])?,
            unknown_keys,
        };
        // Such a rule would match nothing, while its author believed it in force.
        let is_no_name = |name: &&String| {
            let name = program_name(name.trim());
            name.is_empty() || name.contains([' ', '*'])
        };
        let unusable = (layer.denied.iter().find(is_no_name).map(|name| (KEYS[1], name))).or(layer
            .dangerous
            .keys()
            .find(is_no_name)
            .map(|name| (KEYS[2], name)));
        if let Some((key, name)) = unusable {
            let cause = format!(
                "{name:?} is not a program's name. To refuse an argument, write \
                 \"extra_dangerous_flags\": {{\"git\": [\"push\"]}}"
            );
            return Err(document.fault(&[key], cause));
        }
        Ok(layer)
    }

    pub fn drop_grants(&mut self) {
        self.allowed.clear();
        self.trusted.clear();
    }
}

fn field<T: DeserializeOwned + Default>(document: &Document, key: &str) -> Result<T, ConfigError> {
    let Some(value) = document.get(&[key]) else { return Ok(T::default()) };
    T::deserialize(value).map_err(|error| document.fault(&[key], error))
}

fn names(written: &str, invocation: &Invocation) -> bool {
    program_name(written.trim()) == invocation.name
}

fn listed<'a>(lists: &'a Arguments, invocation: &Invocation) -> impl Iterator<Item = &'a String> {
    lists.iter().filter(|(name, _)| names(name, invocation)).flat_map(|(_, list)| list)
}

/// The user's layer, then the project's.
pub struct Rules(pub [Layer; 2]);

impl Rules {
    pub fn vouch_for(&self, invocation: &Invocation) -> bool {
        self.0.iter().flat_map(|layer| &layer.allowed).any(|name| names(name, invocation))
    }

    /// Why the script may not run, if a rule forbids it or might.
    pub fn denial(&self, script: &Script) -> Option<String> {
        let mut undecided = None;
        for (index, layer) in self.0.iter().enumerate() {
            let file = layer.path.display();
            for invocation in &script.invocations {
                let name = &invocation.name;
                if layer.denied.iter().any(|denied| names(denied, invocation)) {
                    return Some(format!(
                        "`{name}` is denied by extra_denied in {file}. Do without it, or ask the \
                         user to remove that entry."
                    ));
                }
                // The user's own grants do not lift what a project has tightened.
                let lifted = |argument: &&String| {
                    let later = self.0[index..].iter();
                    later.flat_map(|it| listed(&it.trusted, invocation)).any(|it| it == *argument)
                };
                for argument in listed(&layer.dangerous, invocation).filter(|it| !lifted(it)) {
                    if invocation.args().iter().any(|word| is(word, argument)) {
                        return Some(format!(
                            "`{name}` with `{argument}` is denied by extra_dangerous_flags in \
                             {file}. Do without it, or ask the user to remove that entry."
                        ));
                    }
                    if invocation.args().iter().any(|word| may_become(word, argument)) {
                        let why = format!("an argument of `{name}` is not known until it runs");
                        undecided.get_or_insert((why, &layer.path));
                    }
                }
            }
            if let Some(doubt) = script.doubt
                && (!layer.denied.is_empty() || layer.dangerous.values().any(|it| !it.is_empty()))
            {
                undecided.get_or_insert((doubt.to_string(), &layer.path));
            }
        }
        undecided.map(|(why, file)| {
            format!(
                "The command cannot be checked against the denials in {}: {why}. Write it more \
                 simply, with every program and argument spelled out.",
                file.display()
            )
        })
    }
}

fn is(word: &Word, argument: &str) -> bool {
    let rest = word.text.strip_prefix(argument);
    rest.is_some_and(|rest| rest.is_empty() || (argument.starts_with('-') && rest.starts_with('=')))
}

fn may_become(word: &Word, argument: &str) -> bool {
    match word.shape {
        Shape::Literal => false,
        Shape::Pattern => {
            Glob::new(&word.text).map_or(true, |glob| glob.compile_matcher().is_match(argument))
        }
        Shape::Unknown => true,
    }
}
