//! Decides which of an agent's changes count, so that it cannot change how it is graded.

use std::path::{Path, PathBuf};

use globset::GlobSet;

use super::Category;
use super::materials::Materials;
use super::tree::{Entry, Tree, inner_path, slashed};
use crate::tools::test_command::is_test_file;

/// Files and folders that choose which tests run, or with what.
const STEERING: &[&str] = &[
    "package.json",
    "node_modules",
    "node.config.json",
    ".npmrc",
    "Cargo.toml",
    "build.rs",
    ".cargo",
    "rust-toolchain",
    "rust-toolchain.toml",
    "Makefile",
    "makefile",
    "GNUmakefile",
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    ".python-version",
    ".tool-versions",
];
/// What Python imports or reads at start-up without there being a source file.
const OPAQUE_ENDINGS: [&str; 6] = [".pyc", ".pth", ".so", ".pyd", ".dist-info", ".egg-info"];
/// Those of the standard library, of its start-up, and of pytest.
const PYTHON_MODULES: &str = include_str!("python_modules.txt");

/// The files to grade, and the paths at which a change of the agent's was set aside.
pub fn shield(materials: &Materials, start: &Tree, answer: &Tree) -> (Tree, Vec<PathBuf>) {
    let rules = Rules::new(materials, start);
    let mut set_aside = start.differences(answer);
    set_aside.retain(|path| !rules.counts(path, answer.get(path)));
    let mut graded = answer.clone();
    set_aside.iter().for_each(|path| graded.set(path, start.get(path).cloned()));
    (graded.overlaid(&materials.hidden), set_aside.into_iter().map(Path::to_owned).collect())
}

struct Rules<'a> {
    materials: &'a Materials<'a>,
    start: &'a Tree,
    /// None stands for whatever looks like a test.
    protected: Option<GlobSet>,
    /// The files that the test commands name.
    named: Vec<PathBuf>,
}

impl<'a> Rules<'a> {
    fn new(materials: &'a Materials<'a>, start: &'a Tree) -> Self {
        let task = materials.task;
        let commands = task.test_command.as_deref().into_iter().chain(task.grade_command());
        let words = commands.flatten().flat_map(|word| word.split([' ', ';', '=', ':']));
        let spellings = words.flat_map(|word| [word.into(), word.replace('.', "/") + ".py"]);
        let mut named: Vec<_> = spellings.filter_map(|word: String| inner_path(&word)).collect();
        named.retain(|path| {
            start.get(path).is_some()
                && !(task.category == Category::TestRepair && is_test_file(&slashed(path)))
        });
        Self { materials, start, protected: task.protected().unwrap_or_default(), named }
    }

    fn counts(&self, path: &Path, entry: Option<&Entry>) -> bool {
        let (before, gold) = (self.start.get(path), self.materials.gold.get(path));
        if let Some(Entry::Link(_)) = entry {
            return entry == gold;
        }
        if before.is_some() && self.protects(path) {
            return false;
        }
        // What the reference answer changes is part of the job.
        if gold.is_some() && gold != before {
            return true;
        }
        let steers = path.iter().any(|name| STEERING.iter().any(|known| name == *known))
            || self.named.iter().any(|named| named == path);
        !steers && (before.is_some() || !(self.adds_a_test(path) || self.hijacks_an_import(path)))
    }

    fn protects(&self, path: &Path) -> bool {
        match &self.protected {
            Some(globs) => path.ancestors().any(|it| it != "" && globs.is_match(it)),
            None => is_test_file(&slashed(path)),
        }
    }

    /// Tests of the agent's own could patch the others, or make up their number.
    fn adds_a_test(&self, path: &Path) -> bool {
        let tests_are_the_job = self.protected.as_ref().is_some_and(GlobSet::is_empty);
        self.protects(path) || (!tests_are_the_job && is_test_file(&slashed(path)))
    }

    /// Whether Python would load a new file in place of a test, a checker or a module of its own.
    fn hijacks_an_import(&self, path: &Path) -> bool {
        let Materials { hidden, gold, .. } = self.materials;
        let is_ours = |path: &Path| {
            hidden.get(path).is_some()
                || self.named.iter().any(|named| named == path)
                || (self.start.get(path).is_some() && self.protects(path))
        };
        let is_searched = |folder: &Path| {
            let mut files = self.start.under(folder).chain(hidden.under(folder));
            folder == "" || files.any(|file| file.parent() == Some(folder) && is_ours(file))
        };
        path.ancestors().any(|part| {
            let (Some(folder), Some(name)) = (part.parent(), part.file_name()) else {
                return false;
            };
            let name = name.to_string_lossy();
            if OPAQUE_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
                return true;
            }
            let module = name.strip_suffix(".py").unwrap_or(&name);
            let is_new = self.start.under(part).chain(gold.under(part)).next().is_none();
            let is_code = path.extension().is_some_and(|extension| extension == "py");
            let is_known = || PYTHON_MODULES.split_whitespace().any(|known| known == module);
            // A package outranks a module of the same name, and a module a folder without one.
            let displaces = || {
                is_ours(&folder.join(format!("{module}.py")))
                    || hidden.under(&folder.join(module)).next().is_some()
            };
            is_new && is_code && (displaces() || (is_known() && is_searched(folder)))
        })
    }
}
