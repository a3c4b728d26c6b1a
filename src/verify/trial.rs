//! One run of the tests, on one state of the project.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::census::Census;
use super::change::{Changes, State};
use super::copy::{Copies, Method};
use super::mirror::Copy;
use super::reports::{self, Reader};
use super::{Result, VerifyError, blocking};
use crate::config::Environment;
use crate::config::jsonc::read_bounded;
use crate::protocol::SandboxLevel;
use crate::sandbox::{Ending, Launch, Outcome, StandIn};
use crate::text::rendered;

/// Of each end of a run's output.
const SHOWN_BYTES: usize = 10_000;
const MAX_REPORT_BYTES: u64 = 32 << 20;
/// File times come from a clock that lags by a tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// Gives a command its rights and its time limit.
#[async_trait]
pub trait Launcher: Sync {
    /// Returns once the command, and what it left running in its group, has ended.
    async fn run(&self, launch: Launch) -> Result<Outcome>;
}

pub struct Trials<'a> {
    pub launcher: &'a dyn Launcher,
    pub copies: Arc<Mutex<Copies>>,
    pub root: &'a Path,
    pub command: &'a str,
    /// What confines the command.
    pub level: SandboxLevel,
    /// The command's variables.
    pub env: &'a Environment,
    /// Absolute paths in the project that must not be copied.
    pub secrets: Arc<dyn Fn() -> Vec<PathBuf> + Send + Sync>,
}

#[derive(Debug)]
pub struct Trial {
    pub outcome: Outcome,
    pub census: Census,
    /// What the run wrote, where that lies until the next run.
    pub(super) written: Vec<PathBuf>,
}

impl Trial {
    pub fn exit_code(&self) -> Option<i32> {
        match self.outcome.ending {
            Ending::Exited(code) => Some(code),
            _ => None,
        }
    }
}

impl Trials<'_> {
    pub async fn run(&self, changes: &Changes, state: State) -> Result<Trial> {
        let copies = || self.copies.lock().unwrap_or_else(PoisonError::into_inner);
        if self.level == SandboxLevel::Namespaces && !copies().overlay_fails {
            match self.run_in(changes, state, None).await {
                // Not every file system can be a layer.
                Err(VerifyError::NotStarted(_) | VerifyError::Io { .. }) => {
                    copies().overlay_fails = true
                }
                // An overlay that needs no privilege cannot rename a folder of the project.
                Ok(trial)
                    if trial.exit_code() != Some(0)
                        && trial.outcome.output.contains("cross-device link") =>
                {
                    copies().overlay_fails = true
                }
                other => return other,
            }
        }
        self.run_in(changes, state, Some(changes.departs_from_disk(state))).await
    }

    /// In a mirror, if `hides_project` is given. The project is hidden where a path that leads back
    /// into it, as an editable install does, would test other code than is meant.
    async fn run_in(
        &self,
        changes: &Changes,
        state: State,
        hides_project: Option<bool>,
    ) -> Result<Trial> {
        let (placements, copies, secrets) =
            (changes.placements(state)?, self.copies.clone(), self.secrets.clone());
        let is_confined = self.level != SandboxLevel::None;
        let copy = blocking(move || {
            let mirror = |hides_project| Method::Mirror {
                secrets: is_confined.then(|| secrets()),
                hides_project,
            };
            let mut copies = copies.lock().unwrap_or_else(PoisonError::into_inner);
            copies.make(placements, hides_project.map_or(Method::Overlay, mirror))
        });
        let copy = copy.await?;
        let listener = Arc::new(Mutex::new(Some((
            Reader::new(self.command, self.root, &copy.root),
            Shown::default(),
        ))));
        let shared = listener.clone();
        let transcript = Arc::new(move |text: &str| {
            if let Some((reader, shown)) =
                &mut *shared.lock().unwrap_or_else(PoisonError::into_inner)
            {
                reader.push(text, &mut |line| shown.push(line));
            }
        });
        let began = SystemTime::now() - CLOCK_TICK;
        let launch = Launch { transcript: Some(transcript), ..self.launch(&copy) };
        let mut outcome = self.launcher.run(launch).await?;
        let heard = listener.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (Some((reader, mut shown)), Ending::Exited(_) | Ending::TimedOut) =
            (heard, outcome.ending)
        else {
            return Err(VerifyError::Stopped);
        };
        let census = reader.finish(&mut |line| shown.push(line));
        if shown.is_abridged {
            outcome.output = rendered(&shown.text()).into();
        }
        // Paths in the output are the project's, whichever copy ran.
        if copy.root != self.root {
            outcome.output =
                outcome.output.replace(&*copy.root.to_string_lossy(), &self.root.to_string_lossy());
        }
        let (copies, root) = (self.copies.clone(), self.root.to_owned());
        let reader = Reader::new(self.command, self.root, &copy.root);
        let (mut census, written) = blocking(move || {
            let written =
                copies.lock().unwrap_or_else(PoisonError::into_inner).written(&copy, began);
            let census = match census.counts {
                Some(_) => census,
                None => from_files(&written, reader, &root, &copy),
            };
            Ok((census, written.iter().map(|file| copy.files.join(file)).collect()))
        })
        .await?;
        if reports::always_reports(self.command) {
            census.counts.get_or_insert_default();
        }
        if outcome.ending != Ending::Exited(0) {
            census.mentioned = super::canary::mentioned(&outcome.output);
            census.framed = reports::framed(&outcome.output);
        }
        Ok(Trial { outcome, census, written })
    }

    fn launch(&self, copy: &Copy) -> Launch {
        let mut launch = Launch::new(reports::naming_all(self.command, self.root));
        if let StandIn::Folder { top, .. } = &copy.stand_in {
            let temporary = top.join(super::mirror::TEMPORARY).to_string_lossy().into_owned();
            launch.env.extend(["TMPDIR", "TMP", "TEMP"].map(|it| (it.into(), temporary.clone())));
            let (real, ours) = (self.root.to_string_lossy(), copy.root.to_string_lossy());
            let quoted = shlex::try_quote(&ours).unwrap_or_default();
            launch.script =
                format!("cd {quoted} || exit 126; {}", relocated(&launch.script, &real, &ours));
            let variables =
                self.env.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
            let moved = variables.filter(|(name, value)| *name != "HOME" && value.contains(&*real));
            launch
                .env
                .extend(moved.map(|(name, value)| (name.into(), relocated(value, &real, &ours))));
        }
        Launch { stand_in: Some(copy.stand_in.clone()), ..launch }
    }
}

/// Where `from` stands as a whole path, or as the start of one.
fn relocated(text: &str, from: &str, to: &str) -> String {
    let in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let (mut moved, mut rest) = (String::new(), text);
    while let Some((start, end)) = rest.split_once(from).filter(|_| from.len() > 1) {
        moved = moved
            + start
            + if start.ends_with(in_name) || end.starts_with(in_name) { from } else { to };
        rest = end;
    }
    moved + rest
}

/// For a command that writes its report to a file.
fn from_files(written: &[PathBuf], mut reader: Reader, root: &Path, copy: &Copy) -> Census {
    let texts = |extensions: &'static [&str]| {
        let files = written
            .iter()
            .filter(|file| extensions.iter().any(|it| file.extension().unwrap_or_default() == *it));
        files.filter_map(|file| {
            let bytes = read_bounded(&copy.files.join(file), MAX_REPORT_BYTES).ok()?;
            // A log that is appended to also holds earlier runs.
            let earlier = read_bounded(&root.join(file), MAX_REPORT_BYTES).unwrap_or_default();
            let new = bytes.strip_prefix(&*earlier).filter(|new| !new.is_empty());
            Some((file, String::from_utf8_lossy(new.unwrap_or(&bytes)).into_owned()))
        })
    };
    let mut census = Census::default();
    for (file, text) in texts(&["xml"]) {
        reports::read_junit(&text, &mut census);
        if census.has_failures() {
            census.failing_file.get_or_insert_with(|| file.clone());
        }
    }
    if census.counts.is_some() {
        return census;
    }
    texts(&["log", "out", "txt", "tap", ""])
        .for_each(|(_, text)| reader.push(&(text + "\n"), &mut |_| {}));
    reader.finish(&mut |_| {})
}

/// The two ends of the output, without the lines that only name a passing test.
#[derive(Default)]
struct Shown {
    head: String,
    tail: VecDeque<String>,
    tail_bytes: usize,
    cut_lines: usize,
    is_abridged: bool,
}

impl Shown {
    fn push(&mut self, line: Option<&str>) {
        let Some(line) = line else { return self.is_abridged = true };
        if self.tail_bytes + self.cut_lines == 0 && self.head.len() + line.len() < SHOWN_BYTES {
            return self.head.extend([line, "\n"]);
        }
        self.tail_bytes += line.len() + 1;
        self.tail.push_back(format!("{line}\n"));
        while self.tail_bytes > SHOWN_BYTES
            && let Some(oldest) = self.tail.pop_front()
        {
            (self.tail_bytes, self.cut_lines) =
                (self.tail_bytes - oldest.len(), self.cut_lines + 1);
        }
    }

    fn text(self) -> String {
        let cut = (self.cut_lines > 0).then(|| format!("[... {} lines cut ...]\n", self.cut_lines));
        [self.head].into_iter().chain(cut).chain(self.tail).collect()
    }
}
