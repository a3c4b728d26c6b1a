//! The flags that several commands share. Every front end takes those of `SessionFlags`.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;

use super::Project;
use crate::agent::{Options, Resume};
use crate::config::{Environment, ModelChoice, Overrides, Switch};
use crate::net::HostRules;
use crate::protocol::{Autonomy, GuardianLevel, Mode, SandboxMode, ToolSet};

#[derive(clap::Args)]
pub struct SessionFlags {
    #[command(flatten)]
    pub(super) project: Project,

    /// A provider id, such as ollama, lmstudio, local, openai or anthropic [default: discovered]
    #[arg(long, value_name = "ID", help_heading = "Model")]
    provider: Option<String>,
    /// The model's name at that provider
    #[arg(long, short, value_name = "NAME", help_heading = "Model")]
    model: Option<String>,
    /// The provider's base URL
    #[arg(long, value_name = "URL", help_heading = "Model")]
    api_base: Option<String>,
    /// The window in tokens [default: what the server reports]
    #[arg(long, value_name = "N", help_heading = "Model")]
    context_window: Option<NonZeroU64>,
    /// The tools to advertise: core or full [default: core for local servers]
    #[arg(long, value_name = "SET", help_heading = "Model")]
    tools: Option<ToolSet>,
    /// Lead the model through edits and tests: on or off [default: on for a small local model]
    #[arg(long, value_name = "SWITCH", value_parser = switch, help_heading = "Model")]
    guided: Option<bool>,

    /// What goes ahead unasked: always_ask, new_files_only, sandboxed or never_ask [default: sandboxed]
    #[arg(long, value_name = "LEVEL", help_heading = "Permissions")]
    autonomy: Option<Autonomy>,
    /// The kernel sandbox: auto, on (refuse commands without one) or off [default: auto]
    #[arg(long, value_name = "MODE", help_heading = "Permissions")]
    sandbox: Option<SandboxMode>,
    /// Let commands reach a host, *.domain, localhost:PORT, or `registries` (repeatable)
    #[arg(long, value_name = "HOST", value_parser = host, help_heading = "Permissions")]
    allow_host: Vec<String>,
    /// Which calls a model reviews first: off, dangerous_only or all [default: off]
    #[arg(long, value_name = "LEVEL", help_heading = "Permissions")]
    guardian: Option<GuardianLevel>,
    /// Read only: look around and propose a plan
    #[arg(long, help_heading = "Permissions")]
    plan: bool,
    /// Let a turn pass even if only the tests that it changed do
    #[arg(long, help_heading = "Permissions")]
    allow_test_changes: bool,

    /// The most model requests in a turn [default: 200]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_iterations: Option<NonZeroU32>,
    /// Stop once the turn has cost this much
    #[arg(long, value_name = "USD", value_parser = positive, help_heading = "Limits")]
    max_cost: Option<f64>,
}

impl SessionFlags {
    pub fn into_options(self, env: Environment) -> anyhow::Result<Options> {
        let root = self.project.root().map_err(|error| super::Usage(format!("{error:#}")))?;
        let mut options = Options::new(root, env, super::executable()?);
        options.overrides = Overrides {
            model: ModelChoice {
                provider: self.provider,
                model: self.model,
                api_base: self.api_base,
                context_window: self.context_window,
            },
            autonomy: self.autonomy,
            mode: if self.plan { Mode::Plan } else { Mode::Work },
            sandbox: self.sandbox,
            guardian: self.guardian,
            tools: self.tools,
            guided: self.guided,
            allow_hosts: self.allow_host,
            max_iterations: self.max_iterations,
            max_cost_usd: self.max_cost,
            timeout: None,
            test_retries: None,
        };
        options.judging.allow_test_changes = self.allow_test_changes;
        Ok(options)
    }
}

// For the commands that run a turn to its end by themselves.
#[derive(clap::Args)]
pub struct TurnFlags {
    #[command(flatten)]
    session: SessionFlags,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = positive, help_heading = "Limits")]
    timeout: Option<f64>,
    /// How often a test failure is fed back to the model [default: 3]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    test_retries: Option<u32>,
}

impl TurnFlags {
    pub fn into_options(self, env: Environment) -> anyhow::Result<Options> {
        let mut options = self.session.into_options(env)?;
        options.overrides.timeout = self.timeout.map(Duration::from_secs_f64);
        options.overrides.test_retries = self.test_retries;
        options.judging.ends_with_turn = true;
        Ok(options)
    }
}

#[derive(clap::Args)]
pub struct ResumeFlags {
    /// Carry on the project's latest session
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    latest: bool,
    /// Carry on the session with this id
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    resume: Option<String>,
}

impl From<ResumeFlags> for Resume {
    fn from(flags: ResumeFlags) -> Self {
        match flags.resume {
            Some(id) => Self::Id(id),
            None if flags.latest => Self::Latest,
            None => Self::New,
        }
    }
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (f64::MIN_POSITIVE..=1e9).contains(number));
    number.ok_or("expected a number above 0, such as 2.5")
}

fn switch(text: &str) -> Result<bool, &'static str> {
    text.parse().map(|Switch(on)| on).map_err(|_| "expected on or off")
}

/// A blank command would pass, and prove nothing.
pub fn command(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        Err("expected a command, such as \"npm test\"")
    } else {
        Ok(text.into())
    }
}

pub fn host(text: &str) -> Result<String, String> {
    let rule = text.to_owned();
    HostRules::parse(std::slice::from_ref(&rule)).map(|_| rule).map_err(|error| error.to_string())
}
