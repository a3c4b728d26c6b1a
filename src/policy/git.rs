//! What a git command line does.

use super::shell::{Invocation, Shape, Word, has_option, operands};

/// Subcommands that never change the repository.
const READS: &[&str] = &[
    "annotate",
    "archive",
    "blame",
    "cat-file",
    "check-attr",
    "check-ignore",
    "check-ref-format",
    "cherry",
    "clean",
    "clone",
    "count-objects",
    "describe",
    "diff",
    "diff-files",
    "diff-index",
    "diff-tree",
    "for-each-ref",
    "format-patch",
    "fsck",
    "grep",
    "help",
    "log",
    "ls-files",
    "ls-remote",
    "ls-tree",
    "merge-base",
    "name-rev",
    "range-diff",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "show-branch",
    "show-ref",
    "status",
    "var",
    "verify-commit",
    "verify-tag",
    "version",
    "whatchanged",
];

/// Subcommands that change the repository and start no program of the caller's choosing, but for
/// the options that `runs_more` looks for.
const PLAIN_WRITES: &[&str] = &[
    "add",
    "am",
    "apply",
    "bisect",
    "branch",
    "checkout",
    "cherry-pick",
    "commit",
    "config",
    "fetch",
    "gc",
    "init",
    "merge",
    "mv",
    "notes",
    "prune",
    "pull",
    "push",
    "rebase",
    "reflog",
    "remote",
    "repack",
    "reset",
    "restore",
    "revert",
    "rm",
    "sparse-checkout",
    "stage",
    "stash",
    "submodule",
    "switch",
    "symbolic-ref",
    "tag",
    "update-ref",
    "worktree",
];

const REMOTE: [&str; 5] = ["clone", "fetch", "ls-remote", "pull", "push"];

pub struct Git<'a> {
    /// Empty when there is none.
    pub subcommand: &'a str,
    pub args: &'a [Word],
    /// The values of `-C`, in order.
    pub folders: Vec<Word>,
    /// The values of `--git-dir` and `--work-tree`.
    pub locations: Vec<Word>,
    /// Whether an option before the subcommand could name a program.
    configured: bool,
}

impl<'a> Git<'a> {
    pub fn of(invocation: &'a Invocation) -> Option<Self> {
        if invocation.name != "git" {
            return None;
        }
        let mut git = Self {
            subcommand: "",
            args: invocation.args(),
            folders: Vec::new(),
            locations: Vec::new(),
            configured: !invocation.is_bare(),
        };
        while let Some(word) = git.args.split_off_first() {
            git.configured |= word.shape != Shape::Literal;
            let (name, attached) = match word.text.split_once('=') {
                Some((name, _)) if name.starts_with("--") => (name, Some(name.len() + 1)),
                _ if word.text.len() > 2 && word.text.starts_with("-C") => ("-C", Some(2)),
                _ => (word.text.as_str(), None),
            };
            let mut value = || match attached {
                Some(start) => word.from(start),
                None => git.args.split_off_first().cloned().unwrap_or_default(),
            };
            match name {
                "-C" => git.folders.push(value()),
                "--git-dir" | "--work-tree" => git.locations.push(value()),
                "-c" => git.configured |= !value().known().is_some_and(is_harmless_setting),
                "--config-env" | "--namespace" | "--attr-source" => {
                    value();
                    git.configured = true;
                }
                "--exec-path" => git.configured = true,
                _ if name.starts_with('-') => {}
                _ => {
                    git.subcommand = &word.text;
                    break;
                }
            }
        }
        Some(git)
    }

    pub fn verb(&self) -> &str {
        operands(self.args).next().map_or("", |word| &word.text)
    }

    fn has_any(&self, options: &[&str]) -> bool {
        let name = |word: &'a Word| word.text.split('=').next().unwrap_or_default();
        self.args.iter().map(name).any(|name| options.contains(&name))
    }

    /// Whether it needs to write in the git folder. An alias or an extension may.
    pub fn writes(&self) -> bool {
        let operands = operands(self.args).count();
        let lists = operands == 0
            || self.has_any(&["-l", "--list", "--contains", "--no-contains", "--points-at"])
            || self.has_any(&["--merged", "--no-merged"]);
        match self.subcommand {
            "" => false,
            _ if self.args.first().is_some_and(|word| matches!(&*word.text, "-h" | "--help")) => {
                false
            }
            "branch" => {
                !lists
                    || self.has_any(&["-u", "--set-upstream-to", "--unset-upstream"])
                    || self.has_any(&["--edit-description"])
            }
            "tag" => !lists,
            "config" => {
                let gets = matches!(self.verb(), "get" | "list")
                    || self.has_any(&["-l", "--list", "--get", "--get-all", "--get-regexp"]);
                let edits = self.has_any(&["-e", "--edit", "--unset", "--unset-all"])
                    || self.has_any(&["--remove-section"]);
                !gets && (operands > 1 || edits || self.verb() == "edit")
            }
            "stash" => !matches!(self.verb(), "list" | "show"),
            "remote" => !matches!(self.verb(), "" | "show" | "get-url"),
            "notes" => !matches!(self.verb(), "" | "list" | "show"),
            "submodule" => !matches!(self.verb(), "" | "status" | "summary"),
            "worktree" | "sparse-checkout" => self.verb() != "list",
            "reflog" => matches!(self.verb(), "expire" | "delete" | "drop"),
            "symbolic-ref" => operands > 1 || self.has_any(&["-d", "--delete"]),
            "apply" => self.has_any(&["--index", "--cached", "--3way", "-3", "-N"]),
            "hash-object" => self.has_any(&["-w"]),
            other => !READS.contains(&other),
        }
    }

    /// Whether the command line could make git start another program, or write a file of the
    /// caller's choosing.
    pub fn runs_more(&self) -> bool {
        let given = |letters, long| has_option(self.args, letters, long);
        let known = READS.contains(&self.subcommand) || PLAIN_WRITES.contains(&self.subcommand);
        // Nothing that these two accept names a program.
        let any_words = matches!(self.subcommand, "add" | "commit");
        self.configured
            || !(known || self.subcommand.is_empty())
            || (!any_words && self.args.iter().any(|word| word.shape == Shape::Unknown))
            || match self.subcommand {
                "rebase" => given("x", "exec"),
                "bisect" => matches!(self.verb(), "run" | "visualize" | "view"),
                "submodule" => self.verb() == "foreach",
                "grep" => given("O", "open-files-in-pager"),
                "init" => given("", "template") || given("", "separate-git-dir"),
                "apply" | "am" => given("", "unsafe-paths"),
                "archive" | "clone" | "format-patch" | "help" => true,
                "fetch" | "pull" | "push" | "ls-remote" => {
                    given("", "upload-pack") || given("", "receive-pack") || given("", "exec")
                }
                _ => self.has_any(&["--output"]),
            }
    }

    pub fn uses_network(&self) -> bool {
        REMOTE.contains(&self.subcommand)
            || matches!((self.subcommand, self.verb()), ("submodule", "add" | "update"))
            || matches!((self.subcommand, self.verb()), ("remote", "update"))
    }

    pub fn forces_push(&self) -> bool {
        self.subcommand == "push"
            && (has_option(self.args, "f", "force-with-lease")
                || has_option(self.args, "", "mirror")
                || operands(self.args).any(|word| word.text.starts_with('+')))
    }

    /// Whether it throws work away, so that one approval must not stand for other arguments.
    pub fn discards(&self) -> bool {
        let given = |letters, long| has_option(self.args, letters, long);
        let removes_ref = |word: &Word| word.text.starts_with([':', '+']);
        self.forces_push()
            || match self.subcommand {
                "add" | "commit" | "log" | "diff" | "show" | "grep" | "status" => false,
                "push" | "fetch" | "pull" => {
                    given("fd", "delete")
                        || given("", "force")
                        || given("", "prune")
                        || operands(self.args).any(removes_ref)
                }
                "stash" => matches!(self.verb(), "drop" | "clear"),
                "reflog" | "remote" | "worktree" | "update-ref" | "gc" | "prune" => self.writes(),
                _ => {
                    given("fdDMBC", "delete")
                        || ["force-create", "hard", "discard-changes"]
                            .iter()
                            .any(|it| given("", it))
                }
            }
    }
}

fn is_harmless_setting(setting: &str) -> bool {
    let setting = setting.to_ascii_lowercase();
    let (key, value) = setting.split_once('=').unwrap_or((&setting, ""));
    match key {
        "user.name" | "user.email" | "core.quotepath" | "init.defaultbranch" => true,
        "commit.gpgsign" | "tag.gpgsign" | "core.fsmonitor" | "maintenance.auto" => {
            value == "false"
        }
        "core.editor" => value == "true",
        "core.pager" => value == "cat",
        _ => key.starts_with("color.") || key.starts_with("advice."),
    }
}

/// Whether setting a variable leaves alone which programs run, and on what.
pub fn is_harmless_variable(name: &str, value: &Word) -> bool {
    match name {
        "GIT_EDITOR" | "GIT_SEQUENCE_EDITOR" | "EDITOR" => {
            matches!(value.known(), Some("true" | ":"))
        }
        "GIT_PAGER" | "PAGER" => matches!(value.known(), Some("cat" | "")),
        "LANG" | "TZ" | "CI" | "NO_COLOR" | "GIT_TERMINAL_PROMPT" => true,
        _ => ["GIT_AUTHOR_", "GIT_COMMITTER_", "LC_"].iter().any(|start| name.starts_with(start)),
    }
}
