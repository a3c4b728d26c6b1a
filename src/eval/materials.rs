//! A task's files, read once.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::task::Source;
use super::tree::{Tree, is_by_product};
use super::{Bench, EvalError, Task};
use crate::config::Environment;
use crate::text::clip;

const GIT_TIME: Duration = Duration::from_secs(120);

pub struct Materials<'a> {
    pub task: &'a Task,
    /// What the agent starts with.
    pub files: Tree,
    /// The content of `.git`, if there is one.
    history: Tree,
    pub commit: Option<String>,
    pub gold: Tree,
    pub hidden: Tree,
}

impl<'a> Materials<'a> {
    pub async fn read(task: &'a Task, bench: &Bench) -> Result<Self, EvalError> {
        let mut materials = Self {
            task,
            files: Tree::default(),
            history: Tree::default(),
            commit: None,
            gold: Tree::read_optional(&task.folder.join("gold"))?,
            hidden: Tree::read_optional(&task.folder.join("hidden"))?,
        };
        let source = task.source();
        if let Source::Folder(folder) = &source {
            materials.files = Tree::read(folder, is_by_product)?;
            materials.history = Tree::read_optional(&folder.join(".git"))?;
            if materials.history.is_empty() && !task.git_init {
                return Ok(materials);
            }
        }
        let stage = bench.stage()?;
        materials.lay_out(&materials.files, &stage.project)?;
        let git = Git { env: &bench.settings.env, folder: &stage.project, task };
        if let Source::Bundle(bundle) = &source {
            git.run(&["clone", "--template=", &bundle.to_string_lossy(), "."]).await?;
            // The remote would tell the agent where the task's folder is.
            git.run(&["remote", "remove", "origin"]).await?;
            materials.files = Tree::read(&stage.project, is_by_product)?;
        } else if materials.history.is_empty() {
            git.run(&["init", "--template=", "--initial-branch=main"]).await?;
            git.run(&["add", "--all"]).await?;
            git.run(&["commit", "--allow-empty", "--message=Start"]).await?;
        }
        materials.commit = Some(git.run(&["rev-parse", "--verify", "HEAD"]).await?);
        materials.history = Tree::read(&stage.project.join(".git"), |path| path == "logs")?;
        Ok(materials)
    }

    /// Writes `files` and the task's own history into an empty folder.
    pub fn lay_out(&self, files: &Tree, project: &Path) -> Result<(), EvalError> {
        files.write(project)?;
        if self.history.is_empty() {
            return Ok(());
        }
        let git = project.join(".git");
        self.history.write(&git)?;
        // A tree holds no empty folders, and these are expected to be there.
        ["refs", "hooks"].iter().try_for_each(|name| {
            std::fs::create_dir_all(git.join(name)).map_err(EvalError::io("create", &git))
        })
    }
}

/// Git without the user's settings and with a fixed clock, so that a commit's id can be repeated.
/// It runs only on what the task supplies, never on what an agent has touched.
struct Git<'a> {
    env: &'a Environment,
    folder: &'a Path,
    task: &'a Task,
}

impl Git<'_> {
    async fn run(&self, arguments: &[&str]) -> Result<String, EvalError> {
        let fault = |cause: &str| {
            let cause = format!("git {} failed: {}", arguments[0], clip(cause.trim(), 500));
            EvalError::invalid(&self.task.folder, cause)
        };
        let program = self.env.which("git").ok_or_else(|| fault("put git on PATH"))?;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).current_dir(self.folder).stdin(Stdio::null()).kill_on_drop(true);
        let needed = self.env.iter().filter(|(name, _)| {
            ["PATH", "SYSTEMROOT"].iter().any(|needed| name.eq_ignore_ascii_case(needed))
        });
        command.env_clear().envs(needed).env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Tera Pilot eval");
            command.env(format!("GIT_{role}_EMAIL"), "eval@example.invalid");
            command.env(format!("GIT_{role}_DATE"), "2025-01-01T00:00:00Z");
        }
        let output = tokio::time::timeout(GIT_TIME, command.output()).await;
        let output = output.map_err(|_| fault("it took too long"))?;
        let output = output.map_err(|error| fault(&error.to_string()))?;
        if !output.status.success() {
            return Err(fault(&String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
