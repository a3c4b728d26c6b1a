//! `eval`.

mod check;
mod report;
mod run;

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use indicatif::{ProgressBar, ProgressStyle};

use super::signals::Listener;
use super::{Exit, Usage, stdout};
use crate::agent::Options;
use crate::cancel::CancelToken;
use crate::config::Environment;
use crate::eval::{Bench, Category, EvalError, Selection, Shard, Split};
use crate::text::harmless;

const TASKS: &str = "eval/tasks";
const RESULTS: &str = "eval/results";

#[derive(clap::Args)]
#[command(version = crate::VERSION, arg_required_else_help = true)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Let an agent work on tasks, and grade what it did
    Run(Box<run::RunArgs>),
    /// Check that tasks are well formed and, with --deep, that their grading works
    Check(check::CheckArgs),
    /// Run the tasks of smoke.json with the fake driver, and check their baselines
    Smoke(check::SmokeArgs),
    /// Sum up a folder of results
    Report(report::ReportArgs),
    /// Put two sets of results side by side
    Compare(report::CompareArgs),
}

impl Args {
    pub fn run(self, env: Environment) -> anyhow::Result<Exit> {
        let ended = match self.command {
            Command::Run(args) => args.run(env),
            Command::Check(args) => args.run(env),
            Command::Smoke(args) => args.run(env),
            Command::Report(args) => args.run(),
            Command::Compare(args) => args.run(),
        };
        ended.map_err(|error| match error.downcast_ref() {
            Some(EvalError::Request(cause)) => Usage(cause.clone()).into(),
            _ => error,
        })
    }
}

#[derive(clap::Args)]
struct TaskFlags {
    /// A task's id or folder, or a folder of tasks [default: all in --dir]
    #[arg(value_name = "TASK")]
    named: Vec<String>,
    /// The folder of tasks
    #[arg(long, value_name = "DIR", default_value = TASKS, help_heading = "Tasks")]
    dir: std::path::PathBuf,
    /// Only tasks of this category, or of any of several
    #[arg(long, value_delimiter = ',', ignore_case = true, help_heading = "Tasks")]
    category: Vec<Category>,
    /// Only tasks with this tag, or with all of several
    #[arg(long, value_delimiter = ',', help_heading = "Tasks")]
    tag: Vec<String>,
    /// Only tasks of this split
    #[arg(long, ignore_case = true, help_heading = "Tasks")]
    split: Option<Split>,
    /// Only the Ith of N equal parts, counted from 1
    #[arg(long, value_name = "I/N", help_heading = "Tasks")]
    shard: Option<Shard>,
}

impl From<TaskFlags> for Selection {
    fn from(TaskFlags { named, dir, category, tag, split, shard }: TaskFlags) -> Self {
        Self { folder: dir, named, categories: category, tags: tag, split, shard }
    }
}

/// Does `work` until it ends or a signal stops it. Either way its temporary folders are removed.
fn on_bench(
    options: Options,
    work: impl AsyncFnOnce(&Bench) -> anyhow::Result<Exit>,
) -> anyhow::Result<Exit> {
    super::block_on(async {
        let (mut listener, cancel) = (Listener::new()?, CancelToken::new());
        let received = Arc::new(OnceLock::new());
        let (shared, stop) = (received.clone(), cancel.clone());
        tokio::spawn(async move {
            let (number, name) = listener.next().await;
            shared.get_or_init(|| number);
            stop.cancel(name);
        });
        let ended = work(&Bench::new(options, cancel).await?).await;
        received.get().map_or(ended, |number| Ok(Exit::Signal(*number)))
    })
}

/// A bar on stderr if that is a terminal, under the lines that go to stdout.
struct Bar(ProgressBar);

impl Bar {
    fn new(length: usize) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed_precise} {wide_msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(length as u64).with_style(style);
        bar.enable_steady_tick(std::time::Duration::from_secs(1));
        Self(bar)
    }

    /// Counts one piece of work as done.
    fn step(&self, line: &str) -> io::Result<()> {
        self.0.inc(1);
        self.0.suspend(|| print(line))
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn print(text: &str) -> io::Result<()> {
    writeln!(stdout(), "{}", harmless(text.trim_end()))
}
