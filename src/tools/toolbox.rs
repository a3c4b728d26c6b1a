//! The list of tools, and which of them each set advertises.

use std::sync::Arc;

use super::command::{ExecuteCommand, RunCode};
use super::jobs::{JobOutput, JobStop};
use super::plan::UpdatePlan;
use super::verify::{TestCommand, Verifier};
use super::{Tool, builtin, files, git};
use crate::protocol::{ToolSet, ToolSpec};

const CORE: &[&str] =
    &["read_file", "write_file", "str_replace", "execute_command", "grep", "glob"];

const FULL: &[&str] = &[
    "apply_diff",
    "delete_file",
    "rename_file",
    "list_files",
    "git_status",
    "git_diff",
    "git_stage",
    "git_commit",
    "self_verify",
    "update_plan",
    "job_output",
    "job_stop",
];

/// Every built-in tool. Those in neither set are 2.x names, served but never advertised.
pub struct Toolbox {
    tools: Vec<Arc<dyn Tool>>,
    specs: Vec<ToolSpec>,
}

impl Toolbox {
    pub fn new(test_command: TestCommand) -> Self {
        let own = [
            builtin::<ExecuteCommand>(),
            builtin::<RunCode>(),
            builtin::<JobOutput>(),
            builtin::<JobStop>(),
            builtin::<UpdatePlan>(),
            Arc::new(Verifier(test_command)),
        ];
        let tools: Vec<_> = files::all().into_iter().chain(git::all()).chain(own).collect();
        Self { specs: tools.iter().map(|tool| tool.spec()).collect(), tools }
    }

    pub fn served(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub fn advertised(&self, set: ToolSet) -> Vec<ToolSpec> {
        let names = CORE.iter().chain(if set == ToolSet::Full { FULL } else { &[] });
        names.filter_map(|name| Some(self.get(name)?.1.clone())).collect()
    }

    pub fn get(&self, name: &str) -> Option<(&dyn Tool, &ToolSpec)> {
        self.tools.iter().map(Arc::as_ref).zip(&self.specs).find(|(_, spec)| spec.name == name)
    }
}
