//! The user's and the project's instruction files.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use encoding_rs::{UTF_8, WINDOWS_1252};

use crate::config::DataDir;
use crate::workspace::Workspace;

const FILE_CHARACTERS: usize = 16_000;
const TOTAL_CHARACTERS: usize = 32_000;

/// Names are matched in any letter case. The first file with any text counts.
const USER_FILES: &[&str] = &["TERA_PILOT.md", "CLAUDE.md"];
const PROJECT_FILES: &[&str] = &["TERA_PILOT.md", ".tera_pilot.md", "CLAUDE.md", ".claude.md"];
/// Read beside the project's own file, as other agents share it.
const SHARED_FILES: &[&str] = &["AGENTS.md"];
const RULE_FOLDERS: &[&str] = &[".tera_pilot", ".claude"];

type Stamp = Option<(SystemTime, u64)>;

#[derive(Default)]
pub struct Instructions {
    /// Every file's text under its name. Empty when there is none.
    pub text: String,
    pub warnings: Vec<String>,
    /// The files read and the folders listed, as they were then.
    watched: Vec<(PathBuf, Stamp)>,
    bodies: HashSet<String>,
    characters: usize,
}

impl Instructions {
    pub fn read(data: &DataDir, workspace: &Workspace) -> Self {
        let mut all = Self::default();
        let own = all.list(data.path());
        for name in named(&own, USER_FILES) {
            let path = data.path().join(name);
            let open = || {
                if path.is_file() {
                    std::fs::File::open(&path).map_err(|e| e.to_string())
                } else {
                    Err("it is not a file".into())
                }
            };
            if all.add("the user, for every project", &path, open) {
                break;
            }
        }

        let in_project = |all: &mut Self, name: &str| {
            // A repository could link such a file to a secret, to have it sent to the provider.
            all.add(name, &workspace.root().join(name), || {
                let path = workspace.resolve(name).map_err(|_| "it leads outside the project")?;
                if workspace.is_hidden(&path) {
                    return Err("it is a secret file".into());
                }
                workspace.open_file(&path).map_err(|error| error.to_string())
            })
        };
        let top = all.list(workspace.root());
        for candidates in [PROJECT_FILES, SHARED_FILES] {
            named(&top, candidates).any(|name| in_project(&mut all, name));
        }
        let mut rules = HashSet::new();
        for folder in
            RULE_FOLDERS.iter().filter(|folder| workspace.root().join(folder) != data.path())
        {
            for name in all.list(&workspace.root().join(folder)) {
                if rules.insert(name.clone()) {
                    in_project(&mut all, &format!("{folder}/{name}"));
                }
            }
        }
        all
    }

    /// Whether reading again could give something else.
    pub fn may_have_changed(&self) -> bool {
        self.watched.iter().any(|(path, then)| stamp(path) != *then)
    }

    /// The names of a folder's Markdown files, sorted.
    fn list(&mut self, folder: &Path) -> Vec<String> {
        self.watched.push((folder.into(), stamp(folder)));
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> =
            names.filter(|name| name.to_ascii_lowercase().ends_with(".md")).collect();
        names.sort();
        names
    }

    /// Returns whether the file has any text.
    fn add<R: Read>(
        &mut self,
        title: &str,
        path: &Path,
        open: impl FnOnce() -> Result<R, String>,
    ) -> bool {
        self.watched.push((path.into(), stamp(path)));
        let mut warn = |what: String| self.warnings.push(format!("{}: {what}", path.display()));
        let (body, cut) =
            match open().and_then(|file| start_of(file).map_err(|error| error.to_string())) {
                Ok(read) => read,
                Err(cause) => {
                    warn(format!("left out of the instructions, as {cause}"));
                    return false;
                }
            };
        if body.is_empty() || self.bodies.contains(&body) {
            return !body.is_empty();
        }
        if self.characters >= TOTAL_CHARACTERS {
            warn(format!(
                "left out, as the instructions have reached {TOTAL_CHARACTERS} characters"
            ));
            return true;
        }
        if cut {
            warn(format!("only its first {FILE_CHARACTERS} characters are used"));
        }
        self.characters += body.chars().count();
        self.text += &format!("\n\n# Instructions from {title}\n{body}");
        self.bodies.insert(body)
    }
}

fn named<'a>(listing: &'a [String], wanted: &'a [&str]) -> impl Iterator<Item = &'a str> {
    wanted
        .iter()
        .flat_map(|name| listing.iter().filter(|found| found.eq_ignore_ascii_case(name)))
        .map(String::as_str)
}

fn stamp(path: &Path) -> Stamp {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

/// The text that fits the limit, and whether there was more.
fn start_of(file: impl Read) -> std::io::Result<(String, bool)> {
    let mut bytes = Vec::new();
    file.take(4 * FILE_CHARACTERS as u64 + 8).read_to_end(&mut bytes)?;
    // A BOM overrides either. An error with no length is a character cut by the limit.
    let legacy = std::str::from_utf8(&bytes).is_err_and(|error| error.error_len().is_some());
    let text = if legacy { WINDOWS_1252 } else { UTF_8 }.decode(&bytes).0.replace("\r\n", "\n");
    let mut characters = text.trim().chars();
    let body = characters.by_ref().take(FILE_CHARACTERS).collect();
    Ok((body, characters.next().is_some()))
}
