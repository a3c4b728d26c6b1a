//! `eval check` and `eval smoke`.

use std::path::PathBuf;

use futures_util::StreamExt;

use super::{Bar, TASKS, TaskFlags, on_bench, print};
use crate::agent::Options;
use crate::cli::{Exit, executable};
use crate::config::Environment;
use crate::eval::{
    Bench, Driver, EvalError, Runner, Selection, Store, Task, baseline_fault, examine,
};
use crate::protocol::SandboxMode;
use crate::text::count;

const MAX_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    tasks: TaskFlags,
    /// Also show that the baseline is as declared, that gold/ passes, and that wrong answers fail
    #[arg(long)]
    deep: bool,
    #[command(flatten)]
    confinement: Confinement,
}

#[derive(clap::Args)]
pub struct SmokeArgs {
    /// The folder of tasks, with smoke.json beside it
    #[arg(long, value_name = "DIR", default_value = TASKS)]
    dir: PathBuf,
    /// Write the results to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    confinement: Confinement,
}

#[derive(clap::Args)]
struct Confinement {
    /// The kernel sandbox: on, auto (use it if there is one) or off [default: on]
    #[arg(long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
}

impl Confinement {
    fn options(self, env: Environment) -> anyhow::Result<Options> {
        let mut options = Options::new(".", env, executable()?);
        options.overrides.sandbox = self.sandbox;
        Ok(options)
    }
}

impl CheckArgs {
    pub fn run(self, env: Environment) -> anyhow::Result<Exit> {
        let (tasks, unreadable) = Selection::from(self.tasks).load()?;
        for fault in &unreadable {
            print(&format!("FAULT {fault}"))?;
        }
        let total = tasks.len() + unreadable.len();
        if !self.deep {
            let advice = " Their tests were not run; --deep does that.";
            return conclude(total, unreadable.len(), advice);
        }
        on_bench(self.confinement.options(env)?, async |bench| {
            let faulty = go_through(&tasks, async |task| examine(bench, task).await).await?;
            conclude(total, unreadable.len() + faulty, "")
        })
    }
}

impl SmokeArgs {
    pub fn run(self, env: Environment) -> anyhow::Result<Exit> {
        let tasks = Selection::smoke(&self.dir)?.tasks()?;
        let store = self.out.as_deref().map(Store::create).transpose()?;
        on_bench(self.confinement.options(env)?, async |bench| {
            let faulty = go_through(&tasks, async |task| smoke(bench, task, store.as_ref()).await);
            conclude(tasks.len(), faulty.await?, "")
        })
    }
}

async fn smoke(
    bench: &Bench,
    task: &Task,
    store: Option<&Store>,
) -> Result<Vec<String>, EvalError> {
    let result = Runner::new(bench, Driver::Fake).run(task, 1).await?;
    store.map(|store| store.save(&result)).transpose()?;
    let passed = result.workspace.baseline.and_then(|baseline| baseline.test_passed);
    Ok(Vec::from_iter(baseline_fault(task, passed)))
}

/// Prints each task's faults, and returns how many tasks have any.
async fn go_through(
    tasks: &[Task],
    find_faults: impl AsyncFn(&Task) -> Result<Vec<String>, EvalError>,
) -> anyhow::Result<usize> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let find_faults = &find_faults;
    let mut examined = futures_util::stream::iter(tasks)
        .map(|task| async move { (task, find_faults(task).await) })
        .buffer_unordered((cores + 1).min(MAX_AT_ONCE));
    let (bar, mut faulty) = (Bar::new(tasks.len()), 0);
    while let Some((task, found)) = examined.next().await {
        let faults = match found {
            Err(error @ EvalError::Interrupted) => return Err(error.into()),
            found => found.unwrap_or_else(|error| vec![error.to_string()]),
        };
        faulty += usize::from(!faults.is_empty());
        let lines =
            faults.iter().map(|it| format!("FAULT {}: {}", task.id, it.replace('\n', "\n      ")));
        let lines: Vec<_> = lines.collect();
        bar.step(&if lines.is_empty() { format!("ok    {}", task.id) } else { lines.join("\n") })?;
    }
    Ok(faulty)
}

fn conclude(total: usize, faulty: usize, advice: &str) -> anyhow::Result<Exit> {
    print(&format!("{} checked, {faulty} with faults.{advice}", count(total, "task")))?;
    Ok(if faulty == 0 { Exit::Success } else { Exit::Failed })
}
