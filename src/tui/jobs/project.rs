//! What is read from the project: file names, the branch, images and prompt files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use super::{Outcome, Place};
use crate::config::jsonc::read_bounded;
use crate::protocol::ToolSet;
use crate::tools::{TestCommand, Toolbox, files};
use crate::workspace::git::Repository;
use crate::workspace::{Entry, Kind, Scope, Step, Workspace, shown};

const MAX_FILES: usize = 100_000;
const MAX_PROMPT_BYTES: u64 = 256 << 10;
const MAX_PROMPTS: usize = 500;

/// A prompt of the user's, run as `/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PromptFile {
    pub name: String,
    pub description: String,
    /// The prompt, or why the file cannot be used.
    pub text: Result<String, String>,
}

impl PromptFile {
    fn read(name: String, path: &Path) -> Self {
        let text = read_bounded(path, MAX_PROMPT_BYTES)
            .map_err(|error| error.to_string())
            .and_then(|bytes| match encoding_rs::UTF_8.decode(&bytes) {
                (text, _, false) => Ok(text.replace("\r\n", "\n")),
                _ => Err("it is not UTF-8".into()),
            });
        let text = match text {
            Ok(text) => text,
            Err(cause) => {
                let text = Err(format!("Cannot use {}: {cause}.", path.display()));
                return Self { name, description: "cannot be read".into(), text };
            }
        };
        let matter = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
        let (matter, body) = matter.unwrap_or(("", text.as_str()));
        let stated = matter.lines().find_map(|line| line.strip_prefix("description:"));
        let description = stated.or(body.trim().lines().next()).unwrap_or_default();
        Self {
            name,
            description: description.trim_matches([' ', '"', '#']).into(),
            text: Ok(body.trim().into()),
        }
    }
}

/// The project's win. They must be no links, which could make a secret file into a prompt.
pub fn prompts(place: &Place) -> Vec<PromptFile> {
    let in_project = place.project.join(".claude").join("commands");
    let mut found = BTreeMap::new();
    for folder in [&place.data.path().join("commands"), &in_project] {
        for path in std::fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .take(MAX_PROMPTS)
            .map(|entry| entry.path())
        {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_direct = || dunce::canonicalize(&path).is_ok_and(|real| real == path);
            if let Some(name) = file_name.strip_suffix(".md")
                && (*folder != in_project || is_direct())
            {
                let name = name.replace(' ', "-");
                found.insert(name.clone(), PromptFile::read(name, &path));
            }
        }
    }
    found.into_values().collect()
}

pub fn files(place: &Place) -> Result<Outcome> {
    let found = Mutex::new(Vec::new());
    let visit = |entry: &Entry<'_>| {
        let mut found = found.lock().unwrap_or_else(PoisonError::into_inner);
        if entry.kind == Kind::File {
            found.push(shown(entry.path));
        }
        if found.len() < MAX_FILES { Step::Continue } else { Step::Quit }
    };
    Workspace::open(&place.project)?.walk(Path::new(""), Scope::Searchable, &visit)?;
    let mut found = found.into_inner().unwrap_or_else(PoisonError::into_inner);
    found.sort_by_cached_key(|path| (path.matches('/').count(), path.clone()));
    Ok(Outcome::Files(found))
}

pub fn branch(place: &Place) -> Outcome {
    let head = Repository::find(&place.project)
        .ok()
        .flatten()
        .and_then(|repository| repository.head().ok());
    let name = head.as_ref().and_then(|head| head.branch().or_else(|| head.commit()?.get(..7)));
    Outcome::Branch(name.map(String::from))
}

pub fn image(place: &Place, typed: &str) -> Result<Outcome> {
    let path = place.path(typed);
    let advice = || format!("Cannot attach {typed}");
    let bytes = read_bounded(&path, files::MAX_IMAGE_BYTES as u64).with_context(advice)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Outcome::Image { name, image: files::image(&bytes).with_context(advice)? })
}

pub fn tools() -> Outcome {
    let toolbox = Toolbox::new(TestCommand::default());
    let core = toolbox.advertised(ToolSet::Core);
    let mut rows = vec![["Tool", "Set", "What it does"].map(String::from).to_vec()];
    for spec in toolbox.advertised(ToolSet::Full) {
        let set = if core.contains(&spec) { "core" } else { "full" };
        let gist = spec
            .description
            .split(". ")
            .next()
            .unwrap_or_default()
            .trim_end_matches('.')
            .to_owned();
        rows.push(vec![spec.name, set.into(), gist]);
    }
    Outcome::Table(rows)
}
