//! Makes a test command run some of its tests only.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::census::{Census, Ending};
use super::content::{is_javascript, is_test_file, words};
use super::planting::{loading, naming_the_folder, planted};
use super::reports::{is_go, plain_words};
use super::trial::Trials;
use super::version::Version;

/// In a command line.
const MAX_NAMES: usize = 40;
const FOCUSERS: [(&str, &str); 2] = [
    ("tera_focus.py", include_str!("tracers/tera_focus.py")),
    ("focus.cjs", include_str!("tracers/focus.cjs")),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    Unittest,
    Go,
    Cargo,
}

/// For a runner that is given names in its command.
pub struct Selection<'a> {
    command: &'a str,
    pub runner: Runner,
    /// They hold nothing that a shell or a pattern reads.
    pub names: Vec<&'a str>,
}

impl<'a> Selection<'a> {
    /// None if the runner takes no selection, or names no failing test.
    pub fn of_failing(command: &'a str, root: &Path, census: &'a Census) -> Option<Self> {
        let plain = plain_words(command).unwrap_or_default();
        let has = |pair: [&str; 2]| plain.windows(2).any(|own| own == pair);
        let runner = match census.with(Ending::Failed).next()? {
            _ if has(["-m", "unittest"]) => Runner::Unittest,
            _ if has(["cargo", "test"]) => Runner::Cargo,
            _ if is_go(command, root) => Runner::Go,
            _ => return None,
        };
        let own = |name: &'a str| match runner {
            Runner::Unittest => words(name).last(),
            Runner::Go => {
                words(name).find(|it| it.starts_with("Test") || it.starts_with("Example"))
            }
            Runner::Cargo => {
                name.chars().all(|c| c.is_alphanumeric() || "_:".contains(c)).then_some(name)
            }
        };
        let names: BTreeSet<_> = census.with(Ending::Failed).map(own).collect::<Option<_>>()?;
        Some(Self { command, runner, names: names.into_iter().take(MAX_NAMES).collect() })
    }

    pub fn only(&self) -> String {
        let Self { command, names, .. } = self;
        match self.runner {
            Runner::Unittest => format!("{command} -k {}", names.join(" -k ")),
            Runner::Go => self.go("-run"),
            Runner::Cargo if command.contains(" -- ") => format!("{command} {}", names.join(" ")),
            Runner::Cargo => format!("{command} -- {}", names.join(" ")),
        }
    }

    /// With one of Go's flags that take a pattern of tests.
    pub fn go(&self, flag: &str) -> String {
        format!(
            r#"export GOFLAGS="$GOFLAGS {flag}=^({})\$"; {}"#,
            self.names.join("|"),
            self.command
        )
    }
}

/// A command for some of the tests. A runner may take no notice, and run others or none.
pub struct Narrowed {
    pub command: String,
    pub planted: Vec<(PathBuf, Version)>,
}

/// With those of which only a subtest failed.
fn failed_in_pytest(census: &Census) -> BTreeSet<&str> {
    let all = census.with(Ending::Failed).chain(census.failed_cases.iter().map(|it| &*it.0));
    all.filter(|it| it.contains(".py::")).collect()
}

impl Narrowed {
    fn plain(command: String) -> Self {
        Self { command, planted: Vec::new() }
    }

    /// `names` are pytest's tests, or else files for Node.
    fn focused(command: &str, names: BTreeSet<&str>, has_neighbours: bool) -> Option<Self> {
        let is_pytest = names.first()?.contains(".py::");
        let plugin = r#"export PYTEST_ADDOPTS="$PYTEST_ADDOPTS -p tera_focus"; "#;
        let listed = if is_pytest { names } else { names.into_iter().take(MAX_NAMES).collect() };
        let focus = json!({ "names": listed, "has_neighbours": has_neighbours }).to_string();
        let files = FOCUSERS.into_iter().chain([("focus.json", &*focus)]);
        let own = if is_pytest { format!("{plugin}{command}") } else { command.into() };
        let command = format!("{}; {}", naming_the_folder(), loading(&own, "focus.cjs"));
        Some(Self { command, planted: files.map(planted).collect() })
    }

    /// To the tests that failed in `census`.
    pub fn to_failing(command: &str, root: &Path, census: &Census) -> Option<Self> {
        Self::focused(command, failed_in_pytest(census), false)
            .or_else(|| Some(Self::plain(Selection::of_failing(command, root, census)?.only())))
    }

    /// To all tests in the files of those.
    pub fn to_their_files(command: &str, root: &Path, census: &Census) -> Option<Self> {
        if let Some(selection) = Selection::of_failing(command, root, census) {
            // A test of unittest is named by its module, its class and itself.
            let module = |name: &'_ str| Some(name.rsplitn(3, '.').nth(2)?.to_owned());
            let is_plain =
                |it: &String| it.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
            let modules = census.with(Ending::Failed).map(|it| module(it).filter(is_plain));
            let modules: BTreeSet<_> = modules.collect::<Option<_>>()?;
            let flags = modules.iter().take(MAX_NAMES).map(|it| format!(" -k {it}."));
            let own = Self::plain(format!("{command}{}", String::from_iter(flags)));
            return (selection.runner == Runner::Unittest).then_some(own);
        }
        let named = census.framed.iter().map(|it| it.strip_prefix(root).unwrap_or(it));
        let scripts = named.filter(|it| it.is_relative() && is_javascript(it));
        let scripts = scripts.filter_map(Path::to_str).filter(|it| {
            is_test_file(it) && !it.contains("node_modules") && root.join(it).is_file()
        });
        Self::focused(command, failed_in_pytest(census), true)
            .or_else(|| Self::focused(command, scripts.collect(), true))
    }
}

impl<'a> Trials<'a> {
    /// The same, with another command.
    pub(super) fn of<'b>(&self, command: &'b str) -> Trials<'b>
    where
        'a: 'b,
    {
        Trials { command, copies: self.copies.clone(), secrets: self.secrets.clone(), ..*self }
    }
}
