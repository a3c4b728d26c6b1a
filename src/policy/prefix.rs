//! The part of a command for which an approval can be remembered.
//!
//! Each program of a command line has exactly one prefix, and a line is covered only if all its
//! prefixes were approved. So an approval of `find -name x` says nothing of `find -delete`, and an
//! approval of `cargo test` says nothing of what follows `&&`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::{Git, is_harmless_variable};
use super::pinned_code;
use super::programs::{changes, destroys, family, only_prints};
use super::shell::{Invocation, Script, Shape, Word};
use crate::config::Environment;
use crate::protocol::SandboxLevel;

const MAX_PREFIXES: usize = 8;
const MAX_PREFIX_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prefix {
    words: Vec<String>,
    /// Whether any arguments may follow.
    open: bool,
    /// A yes given under one confinement does not hold under another.
    sandbox: SandboxLevel,
    /// Nor does it hold for other code of the project's under the same words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    code: Vec<String>,
}

impl Prefix {
    /// Ties it to the program, if that is a file of the project, and without a sandbox to the
    /// scripts that it names too. `folders` are where it may run.
    pub(super) fn tied(mut self, folders: &[PathBuf], root: &Path, env: &Environment) -> Self {
        let words: Vec<_> = self.words.iter().map(String::as_str).collect();
        let code = folders.iter().flat_map(|folder| match self.sandbox {
            SandboxLevel::None => pinned_code::named(&words, folder, root, env),
            _ => pinned_code::inside(
                words
                    .iter()
                    .take(1)
                    .flat_map(|it| pinned_code::programs(it, folder, env))
                    .collect(),
                root,
            ),
        });
        self.code = code
            .filter(|file| root.join(file).is_file())
            .map(|file| pinned_code::digest(root, &file))
            .collect();
        self
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |word: &String| match shlex::try_quote(word) {
            Ok(quoted) => quoted.into_owned(),
            Err(_) => format!("{word:?}"),
        };
        f.write_str(&self.words.iter().map(quote).collect::<Vec<_>>().join(" "))?;
        f.write_str(if self.open { " ..." } else { "" })?;
        f.write_str(if self.sandbox == SandboxLevel::None { " (without a sandbox)" } else { "" })
    }
}

/// Whether the list of programs is all that there is to know of a script.
pub fn is_transparent(script: &Script) -> bool {
    script.doubt.is_none()
        && !script.intricate
        && script.outputs.is_empty()
        && script.assignments.iter().all(|(name, value)| is_harmless_variable(name, value))
}

/// None when a yes to this script can only count once.
pub fn prefixes(script: &Script, sandbox: SandboxLevel) -> Option<Vec<Prefix>> {
    if !is_transparent(script) || !script.inputs.is_empty() {
        return None;
    }
    let mut prefixes = Vec::new();
    for invocation in &script.invocations {
        let opening = opening(invocation);
        let words = opening.as_deref().unwrap_or(&invocation.words);
        let words: Vec<_> =
            words.iter().map(|word| word.known().map(str::to_owned)).collect::<Option<_>>()?;
        let settled = invocation.words.iter().all(|word| word.shape != Shape::Unknown);
        if !settled || reads_code(invocation) || words.concat().len() > MAX_PREFIX_BYTES {
            return None;
        }
        let prefix = Prefix { words, open: opening.is_some(), sandbox, code: Vec::new() };
        if !prefixes.contains(&prefix) {
            prefixes.push(prefix);
        }
    }
    (1..=MAX_PREFIXES).contains(&prefixes.len()).then_some(prefixes)
}

/// Whether an interpreter takes its program from its input, which its words do not show.
pub fn reads_code(invocation: &Invocation) -> bool {
    matches!(family(invocation), "python" | "node" | "ruby" | "perl" | "php")
        && (invocation.args().is_empty() || invocation.has("-"))
}

/// The leading words that say what an invocation does. None if it takes all of them.
fn opening(invocation: &Invocation) -> Option<Vec<Word>> {
    if destroys(invocation).is_some() || !changes(invocation).is_empty() {
        return None;
    }
    if let Some(git) = Git::of(invocation) {
        let here = git.folders.is_empty() && git.locations.is_empty();
        let usual = here && !git.runs_more() && !git.discards() && git.subcommand != "config";
        return (usual && !git.subcommand.is_empty())
            .then(|| vec![Word::literal("git"), Word::literal(git.subcommand)]);
    }
    let text = |index: usize| invocation.words.get(index).map_or("", |word| &word.text);
    let length = match (family(invocation), text(1)) {
        ("python", "-m") if text(2) == "pip" => 4,
        ("python", "-m") => 3,
        ("npm" | "pnpm" | "yarn" | "bun" | "uv" | "poetry" | "bundle", "run" | "exec") => 3,
        (
            "npm" | "pnpm" | "yarn" | "bun" | "npx" | "cargo" | "go" | "pip" | "uv" | "poetry"
            | "make" | "just" | "dotnet" | "mvn" | "gradle" | "gradlew" | "bundle" | "python"
            | "node" | "ruby" | "sh" | "bash",
            _,
        ) => 2,
        (
            "pytest" | "jest" | "vitest" | "tsc" | "eslint" | "prettier" | "ruff" | "mypy"
            | "black" | "isort" | "flake",
            _,
        ) => 1,
        // Where `cd` leads decides what the next command does.
        ("cd", _) => return None,
        _ if only_prints(invocation) => 1,
        _ => return None,
    };
    let words = invocation.words.get(..length)?;
    let last = text(length - 1);
    let interpreter = length > 1
        && (last.starts_with("python") || matches!(last, "node" | "sh" | "bash" | "ruby" | "env"));
    let options = words.iter().any(|word| word.text.starts_with('-') && word.text != "-m");
    (!interpreter && !options).then(|| words.to_vec())
}
