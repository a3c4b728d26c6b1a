//! `eval report` and `eval compare`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{RESULTS, print};
use crate::cli::{Exit, stdout, warn};
use crate::eval::{Comparison, Outputs, Report, Store, TaskResult};
use crate::text::harmless_json;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The folder of results (repeatable)
    #[arg(long, value_name = "DIR", default_value = RESULTS)]
    dir: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print JUnit XML
    #[arg(long, conflicts_with = "json")]
    junit: bool,
    /// Include test output, final answers and errors, which may quote private code
    #[arg(long)]
    with_output: bool,
}

#[derive(clap::Args)]
pub struct CompareArgs {
    /// A result, or a folder of results
    a: PathBuf,
    /// Another
    b: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl ReportArgs {
    pub fn run(self) -> anyhow::Result<Exit> {
        let mut results = Vec::new();
        for folder in &self.dir {
            results.extend(read(folder)?);
        }
        let outputs = if self.with_output { Outputs::Included } else { Outputs::LeftOut };
        let report = Report::new(&results, outputs);
        match (self.json, self.junit) {
            (true, _) => print_json(&report.json())?,
            (_, true) => print(&report.junit())?,
            _ => print(&report.table())?,
        }
        Ok(Exit::Success)
    }
}

impl CompareArgs {
    pub fn run(self) -> anyhow::Result<Exit> {
        let (a, b) = (read(&self.a)?, read(&self.b)?);
        let comparison = Comparison::new(&a, &b)?;
        if self.json {
            print_json(&comparison)?
        } else {
            print(&comparison.table())?
        }
        Ok(Exit::Success)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<TaskResult>> {
    let (results, faults) = Store::read(path)?;
    faults.iter().for_each(|fault| warn(&format!("left out {fault}")));
    anyhow::ensure!(
        !results.is_empty(),
        "there are no results in {}. `tera-pilot eval run --out DIR` writes them",
        path.display()
    );
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(stdout(), "{}", harmless_json(&serde_json::to_string_pretty(value)?))
}
