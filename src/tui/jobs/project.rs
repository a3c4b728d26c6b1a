//! What is read from the project: file names, the branch and images.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use super::{Outcome, Place};
use crate::config::jsonc::read_bounded;
use crate::protocol::ToolSet;
use crate::tools::{TestCommand, Toolbox, files};
use crate::workspace::git::Repository;
use crate::workspace::{Entry, Kind, Scope, Step, Workspace, shown};

pub const MAX_FILES: usize = 100_000;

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
    found.sort_unstable();
    found.sort_by_cached_key(|path| path.matches('/').count());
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
    let conditional = [
        ["web_fetch", "full", "Read a web page"],
        ["web_search", "full", "Search the web, if /websearch names a service"],
        ["get_skill", "core", "Read a skill, if /skills lists any"],
    ];
    rows.extend(conditional.map(|row| row.map(String::from).to_vec()));
    Outcome::Table(rows)
}
