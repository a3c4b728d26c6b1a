//! The web UI that `/gui` starts. It is a process of its own, with sessions of its own, and it ends
//! with the terminal UI.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::agent::Options;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_MESSAGE_BYTES: u64 = 4096;

pub struct Gui {
    child: Child,
    project: PathBuf,
    pub address: String,
}

impl Gui {
    /// The server opens the browser, and prints its address as its first line.
    pub async fn start(options: &Options) -> Result<Self> {
        let mut child = Command::new(&options.helper)
            .args(["web", "--project"])
            .arg(&options.project)
            .env_clear()
            .envs(options.env.iter())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
        let (mut stdout, mut stderr) = (BufReader::new(stdout), stderr.take(MAX_MESSAGE_BYTES));
        let mut line = String::new();
        timeout(PATIENCE, stdout.read_line(&mut line)).await.context("it did not answer")??;
        if line.trim().is_empty() {
            let _ = timeout(PATIENCE, stderr.read_to_string(&mut line)).await;
            bail!("{}", line.trim());
        }
        // A full pipe would stall the server, and a closed one would fail its writes.
        let mut rest = stderr.into_inner().chain(stdout);
        tokio::spawn(async move { tokio::io::copy(&mut rest, &mut tokio::io::sink()).await });
        Ok(Self { child, project: options.project.clone(), address: line.trim().into() })
    }

    pub fn serves(&mut self, options: &Options) -> bool {
        self.project == options.project && matches!(self.child.try_wait(), Ok(None))
    }

    /// It gets the time to close its sessions, and is killed after that.
    pub async fn stop(mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process};
            let pid = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            if pid.is_some_and(|pid| kill_process(pid, Signal::TERM).is_ok()) {
                let _ = timeout(PATIENCE, self.child.wait()).await;
            }
        }
        let _ = self.child.kill().await;
    }
}
