//! `eval run`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use super::{Bar, RESULTS, TaskFlags, on_bench, print};
use crate::agent::Options;
use crate::cli::flags::TurnFlags;
use crate::cli::{Exit, Usage, tell};
use crate::config::Environment;
use crate::eval::{
    Agent, Driver, EvalError, Outputs, Progress, Report, Runner, Selection, Server, Status, Store,
    Task, TaskResult, word,
};
use crate::protocol::Mode;
use crate::text::{clip, count, harmless_line};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum DriverName {
    /// The agent, in this process, as `run --test` starts it
    Engine,
    /// One request with the task and its files, and no agent
    Direct,
    /// The running server at --api-base
    Api,
    /// Does nothing but run the baseline
    Fake,
}

#[derive(clap::Args)]
#[command(mut_arg("project", |flag| flag.hide(true)))]
#[command(mut_arg("sandbox", |flag| flag.help("The kernel sandbox: on, auto (use it if there is one) or off [default: on]")))]
#[command(mut_arg("timeout", |flag| flag.help("The agent's time for each task [default: the task's timeout_secs]")))]
pub struct RunArgs {
    #[command(flatten)]
    tasks: TaskFlags,
    /// What works on the tasks [default: engine]
    #[arg(long, ignore_case = true)]
    driver: Option<DriverName>,
    /// The token of the server at --api-base [default: TERA_PILOT_TOKEN]
    #[arg(long, value_name = "TOKEN")]
    api_token: Option<String>,
    /// Where results are written
    #[arg(long, value_name = "DIR", default_value = RESULTS)]
    out: PathBuf,
    /// Run each task this many times
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Leave out the runs that --out already has
    #[arg(long)]
    resume: bool,
    /// Also run the tests before the work
    #[arg(long)]
    baseline: bool,
    /// Keep each task's temporary copy, and the engine's session and log
    #[arg(long)]
    keep_workspace: bool,
    /// Show what the engine does, as `run` would
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    agent: AgentFlags,
    #[command(flatten)]
    turn: TurnFlags,
}

#[derive(clap::Args)]
struct AgentFlags {
    /// Run another agent in the sandbox. It gets the prompt as the word {prompt}, or else on stdin
    #[arg(long, value_name = "COMMAND", conflicts_with = "driver", help_heading = "Another agent")]
    agent_command: Option<String>,
    /// A folder that is copied to be its home, with its settings
    #[arg(long, value_name = "DIR", requires = "agent_command", help_heading = "Another agent")]
    agent_home: Option<PathBuf>,
    /// Let it read a folder that it would not see, as under /tmp (repeatable)
    #[arg(long, value_name = "DIR", requires = "agent_command", help_heading = "Another agent")]
    agent_read: Vec<PathBuf>,
    /// Pass it a variable whose name looks secret (repeatable)
    #[arg(long, value_name = "NAME", requires = "agent_command", help_heading = "Another agent")]
    agent_env: Vec<String>,
}

impl AgentFlags {
    fn agent(self, env: &Environment) -> anyhow::Result<Option<Agent>> {
        let Some(line) = self.agent_command else { return Ok(None) };
        if self.agent_env.iter().any(|name| env.get_os(name).is_none()) {
            return Err(Usage("--agent-env takes the name of a variable that is set".into()).into());
        }
        let mut agent = Agent::parse(&line, env)?;
        (agent.home, agent.readable) = (self.agent_home, self.agent_read);
        agent.variables = self.agent_env;
        Ok(Some(agent))
    }
}

impl RunArgs {
    pub fn run(self, env: Environment) -> anyhow::Result<Exit> {
        let agent = self.agent.agent(&env)?;
        let mut options = self.turn.into_options(env)?;
        // The runner keeps the time, whichever driver works.
        let timeout = options.overrides.timeout.take();
        if options.project != dunce::canonicalize(".")? || options.overrides.mode == Mode::Plan {
            let cause = "--project and --plan do not apply, as each task is done in its own copy";
            return Err(Usage(cause.into()).into());
        }
        let driver = match (agent, self.driver.unwrap_or(DriverName::Engine)) {
            (Some(agent), _) => Driver::Command(agent),
            (_, DriverName::Engine) if self.verbose => Driver::Engine(Progress::Shown),
            (_, DriverName::Engine) => Driver::Engine(Progress::Hidden),
            (_, DriverName::Direct) => Driver::Direct,
            (_, DriverName::Api) => Driver::Api(server(&options, self.api_token)?),
            (_, DriverName::Fake) => Driver::Fake,
        };
        let tasks = Selection::from(self.tasks).tasks()?;
        let store = Store::create(&self.out)?;
        on_bench(options, async |bench| {
            let runner = Runner {
                timeout,
                baseline: self.baseline,
                keep_workspace: self.keep_workspace,
                results: Some(store.folder().into()),
                ..Runner::new(bench, driver)
            };
            let earlier = if self.resume { Store::read(store.folder())?.0 } else { Vec::new() };
            let results = batch(&runner, &tasks, self.repeat, &store, &earlier).await?;
            if results.len() > 1 {
                print(&format!("\n{}", Report::new(&results, Outputs::LeftOut).table()))?;
            }
            tell(&format!("{} in {}", count(results.len(), "result"), self.out.display()));
            Ok(match results.iter().map(|result| result.status).max() {
                Some(Status::Error) => Exit::Error,
                Some(Status::Failed) => Exit::Failed,
                _ => Exit::Success,
            })
        })
    }
}

fn server(options: &Options, token: Option<String>) -> Result<Server, EvalError> {
    let base = options.overrides.model.api_base.as_deref().ok_or_else(|| {
        EvalError::Request("--driver api needs --api-base, the address of `tera-pilot web`".into())
    })?;
    let in_address = base.contains("#token=");
    let variable = options.env.get("TERA_PILOT_TOKEN").filter(|_| !in_address);
    Server::new(base, token.or(variable.map(str::to_owned)))
}

/// Every task once before any is repeated, so that a batch that is cut short is still balanced.
async fn batch(
    runner: &Runner<'_>,
    tasks: &[Task],
    repeats: NonZeroU32,
    store: &Store,
    earlier: &[(PathBuf, TaskResult)],
) -> anyhow::Result<Vec<TaskResult>> {
    let bar = Bar::new(tasks.len().saturating_mul(repeats.get() as usize));
    if let Driver::Engine(Progress::Shown) = runner.driver {
        bar.0.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }
    let mut results = Vec::new();
    for (repeat, task) in (1..=repeats.get()).flat_map(|n| tasks.iter().map(move |task| (n, task)))
    {
        let key = runner.key(task, repeat)?;
        let before = earlier.iter().rfind(|(_, result)| result.run.key == key);
        // Only an agent that never got to work is given another try, or the rate would be flattered.
        let stands = |result: &TaskResult| result.status != Status::Error || result.run.agent_ran;
        if let Some((_, result)) = before.filter(|(_, result)| stands(result)) {
            bar.step(&format!("{} (done before)", line(result)))?;
            results.push(result.clone());
            continue;
        }
        bar.0.set_message(task.id.clone());
        let result = runner.run(task, repeat).await.inspect_err(|error| {
            if let EvalError::Interrupted = error {
                bar.0.suspend(|| tell("Interrupted. The same command with --resume carries on."));
            }
        })?;
        store.save(&result)?;
        if let Some((file, _)) = before {
            std::fs::remove_file(file)?;
        }
        // With stdout gone, the results are still worth having.
        let _ = bar.step(&line(&result));
        results.push(result);
    }
    Ok(results)
}

fn line(result: &TaskResult) -> String {
    let TaskResult { status, task_id, metrics, workspace, .. } = result;
    let mut line = format!("{:<8} {task_id}  {:.1} s", word(status), metrics.duration_sec);
    let error = result.run.error.clone().filter(|_| *status == Status::Error);
    if let Some(reason) = error.or_else(|| result.reason()) {
        line += &format!("  {}", harmless_line(&clip(&reason, 500)));
    }
    for (name, path) in [("workspace", &workspace.path), ("session and log", &workspace.records)] {
        line.extend(path.as_ref().map(|path| format!("\n         {name}: {path}")));
    }
    line
}
