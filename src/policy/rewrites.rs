//! The git commands that rewrite what no confined command may change: git's config, and the files
//! that tie a worktree or a submodule to its repository.

use super::git::Git;
use super::shell::has_option;

pub struct Rewrite {
    /// A whole sentence.
    pub cause: String,
    /// What works in the sandbox, in whole sentences.
    pub instead: Option<&'static str>,
}

const UPSTREAM: &str = "records an upstream in git's config";
const CONFIG: &str = "changes git's config";

impl Rewrite {
    /// None also where only running it tells, as for `git checkout NAME`.
    pub fn of(git: &Git) -> Option<Self> {
        if !git.writes() {
            return None;
        }
        let given = |letters, long| has_option(git.args, letters, long);
        let (what, instead) = match (git.subcommand, git.verb()) {
            ("config", _) if !given("f", "file") => {
                (CONFIG, "Pass the setting to one command, as in `git -c user.name=NAME commit`.")
            }
            ("remote", "add" | "remove" | "rm" | "rename" | "set-url" | "set-branches") => {
                (CONFIG, "Give fetch, pull or push the URL in place of a remote's name.")
            }
            ("push", _) if given("u", "set-upstream") => {
                (UPSTREAM, "Leave out -u, as in `git push origin BRANCH`.")
            }
            ("fetch" | "pull", _) if given("", "set-upstream") => {
                (UPSTREAM, "Leave out --set-upstream.")
            }
            ("checkout" | "switch" | "branch", _) | ("worktree", "add") if given("t", "track") => {
                (UPSTREAM, "Use --no-track, as in `git switch --no-track -c NAME origin/NAME`.")
            }
            ("branch", _) if given("u", "set-upstream-to") || given("", "unset-upstream") => {
                (UPSTREAM, "Name the remote and the branch in each pull and push.")
            }
            ("branch", _) if given("mMcC", "move") || given("", "copy") => {
                (CONFIG, "Use `git switch -c NEW OLD`, and then `git branch -d OLD`.")
            }
            ("branch", _) if given("", "edit-description") => (CONFIG, ""),
            ("sparse-checkout", "init" | "set" | "disable") => (CONFIG, ""),
            ("submodule", "update") => (
                "rewrites each submodule's config",
                "For a submodule that is checked out, get its commit from `git ls-tree HEAD PATH` \
                 and run `git -C PATH checkout COMMIT`.",
            ),
            ("submodule", "add" | "init" | "deinit" | "sync" | "set-url" | "absorbgitdirs") => {
                (CONFIG, "")
            }
            ("worktree", "remove" | "move" | "prune" | "repair") if !given("n", "dry-run") => {
                ("changes the files that tie a worktree to its repository", "")
            }
            _ => return None,
        };
        Some(Self {
            cause: format!("`git {}` {what}, which the sandbox keeps read-only.", git.subcommand),
            instead: Some(instead).filter(|text| !text.is_empty()),
        })
    }
}
