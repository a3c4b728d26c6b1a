//! Background jobs: `job_output` and `job_stop`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Action, Builtin, Call, Failure, Output, ToolError, describe_outcome, output_budget};
use crate::protocol::Effect;
use crate::sandbox::{Outcome, Process};
use crate::workspace::Workspace;

const MAX_JOBS: usize = 16;
/// Long enough to see a command fail at its start.
const FIRST_LOOK: Duration = Duration::from_millis(300);
const MAX_WAIT_SECONDS: u64 = 600;

/// A session's jobs. One stays listed until it is stopped, or its end has been read.
#[derive(Default)]
pub struct Jobs(Mutex<Table>);

#[derive(Default)]
struct Table {
    last_id: u64,
    jobs: BTreeMap<u64, Arc<Process>>,
}

impl Jobs {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn start(&self, command: &str, call: &Call) -> Result<Output, ToolError> {
        if self.table().jobs.len() >= MAX_JOBS {
            return Err(Failure::Refused.with(format!(
                "There are {MAX_JOBS} jobs already ({}). End one with job_stop.",
                self.ids()
            )));
        }
        let process = Arc::new(call.channel.start(command).await?);
        let id = {
            let mut table = self.table();
            table.last_id += 1;
            let id = table.last_id;
            table.jobs.insert(id, process);
            id
        };
        self.read(id, FIRST_LOOK, call).await
    }

    pub fn any_running(&self) -> bool {
        self.table().jobs.values().any(|job| job.ending().is_none())
    }

    fn ids(&self) -> String {
        self.table().jobs.keys().map(u64::to_string).collect::<Vec<_>>().join(", ")
    }

    fn get(&self, id: u64) -> Result<Arc<Process>, ToolError> {
        let found = self.table().jobs.get(&id).cloned();
        found.ok_or_else(|| match self.ids().as_str() {
            "" => Failure::NotFound.with(format!("There is no job {id}, and none is running.")),
            ids => Failure::NotFound.with(format!("There is no job {id}. The jobs are: {ids}.")),
        })
    }

    async fn read(&self, id: u64, wait: Duration, call: &Call) -> Result<Output, ToolError> {
        let process = self.get(id)?;
        call.cancel.guard(tokio::time::timeout(wait, process.wait())).await;
        let ending = process.ending();
        let output = process.take_output(output_budget(call.budget));
        let Some(ending) = ending else {
            let how = format!(
                r#"job_output {{"id":{id},"wait":SECONDS}} reads on, job_stop {{"id":{id}}} ends it"#
            );
            return Ok(format!("{}\n[job {id} is still running. {how}]", output.trim_end())
                .trim_start()
                .to_owned()
                .into());
        };
        self.table().jobs.remove(&id);
        let mut finished =
            describe_outcome(Outcome { ending, hints: process.hints(&output), output });
        finished.text += &format!("\n[job {id} has ended]");
        finished.into_result()
    }
}

fn id_schema(more: Option<(&str, Value)>) -> Value {
    let properties: serde_json::Map<_, _> = [("id", json!({ "type": "integer" }))]
        .into_iter()
        .chain(more)
        .map(|(name, schema)| (name.into(), schema))
        .collect();
    json!({ "type": "object", "properties": properties, "required": ["id"] })
}

#[derive(Deserialize)]
pub struct JobOutput {
    id: u64,
    #[serde(default)]
    wait: u64,
}

impl Builtin for JobOutput {
    const NAME: &str = "job_output";
    const DESCRIPTION: &str = "Read a background job's new output.";

    fn parameters() -> Value {
        id_schema(Some((
            "wait",
            json!({ "type": "integer", "description": "Seconds to wait for its end" }),
        )))
    }
}

#[async_trait]
impl Action for JobOutput {
    fn summary(&self) -> String {
        format!("job {}", self.id)
    }

    fn effects(&self, _: &Workspace) -> Result<Vec<Effect>, ToolError> {
        Ok(Vec::new())
    }

    async fn run(&self, call: &Call) -> Result<Output, ToolError> {
        call.channel
            .jobs()
            .read(self.id, Duration::from_secs(self.wait.min(MAX_WAIT_SECONDS)), call)
            .await
    }
}

#[derive(Deserialize)]
pub struct JobStop {
    id: u64,
}

impl Builtin for JobStop {
    const NAME: &str = "job_stop";
    const DESCRIPTION: &str = "End a background job.";

    fn parameters() -> Value {
        id_schema(None)
    }
}

#[async_trait]
impl Action for JobStop {
    fn summary(&self) -> String {
        format!("job {}", self.id)
    }

    fn effects(&self, _: &Workspace) -> Result<Vec<Effect>, ToolError> {
        Ok(Vec::new())
    }

    async fn run(&self, call: &Call) -> Result<Output, ToolError> {
        let jobs = call.channel.jobs();
        let process = jobs.get(self.id)?;
        process.stop().await;
        jobs.table().jobs.remove(&self.id);
        let output = process.take_output(output_budget(call.budget));
        Ok(format!("{}\n[job {} is stopped]", output.trim_end(), self.id)
            .trim_start()
            .to_owned()
            .into())
    }
}
