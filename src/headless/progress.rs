//! A turn as a person reads it.

use std::io::{self, IsTerminal, Write};

use super::{Style, View};
use crate::config::Environment;
use crate::protocol::{
    CallStatus, ConnectionOutcome, Event, Report, RunStatus, SandboxLevel, Severity, StepStatus,
    VerificationStatus,
};
use crate::text::{clip, count, harmless, harmless_line};

const LINE_CHARACTERS: usize = 200;
const DIFF_LINES: usize = 30;
const RESULT_LINES: usize = 6;
const NAMED_FILES: usize = 8;

/// Where the model's text goes while it is written. Only the last reply is the answer, and which is
/// the last shows only at its end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Streaming {
    /// Both streams are terminals: the text is shown once, as it comes.
    Stdout,
    /// Somebody watches stderr, and the answer goes elsewhere.
    Stderr,
    /// Nobody watches: text that turns out not to be the answer is logged whole.
    Held,
}

/// What the cursor's line holds so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    Empty,
    Text,
    Reasoning,
}

pub struct Progress {
    style: Style,
    streaming: Streaming,
    line: Line,
    /// The text of the latest reply.
    reply: String,
    /// The call whose start is the last thing shown.
    latest_call: Option<String>,
    /// The diff that an approval has shown.
    shown_diff: Option<String>,
    sandbox: SandboxLevel,
}

impl Progress {
    pub fn new(env: &Environment) -> Self {
        let streaming = match (io::stdout().is_terminal(), io::stderr().is_terminal()) {
            (true, true) => Streaming::Stdout,
            (false, true) => Streaming::Stderr,
            (_, false) => Streaming::Held,
        };
        Self {
            style: Style::of(&io::stderr(), env),
            streaming,
            line: Line::Empty,
            reply: String::new(),
            latest_call: None,
            shown_diff: None,
            sandbox: SandboxLevel::None,
        }
    }

    /// Progress is not worth stopping the work for, so errors on stderr are ignored.
    fn put(&mut self, text: &str) {
        let _ = io::stderr().write_all(text.as_bytes());
    }

    fn continue_line(&mut self, kind: Line, delta: &str) -> io::Result<()> {
        if self.line != kind {
            self.end_line();
        }
        self.line = if delta.ends_with('\n') { Line::Empty } else { kind };
        match kind {
            Line::Reasoning => self.put(&self.style.dim(delta)),
            _ if self.streaming == Streaming::Stderr => self.put(&harmless(delta)),
            _ => write!(io::stdout(), "{}", harmless(delta)).and_then(|()| io::stdout().flush())?,
        }
        Ok(())
    }

    fn end_line(&mut self) {
        if std::mem::replace(&mut self.line, Line::Empty) != Line::Empty {
            self.put("\n");
        }
    }

    /// `line` must be harmless already.
    fn say(&mut self, line: &str) {
        self.end_line();
        self.latest_call = None;
        self.put(&format!("{line}\n"));
    }

    fn log_held_reply(&mut self) {
        if self.streaming == Streaming::Held && !self.reply.trim().is_empty() {
            let reply = std::mem::take(&mut self.reply);
            self.say(&harmless(reply.trim()));
        }
    }

    fn finished(
        &mut self,
        call_id: &str,
        tool: &str,
        status: CallStatus,
        result: &str,
        diff: Option<&str>,
    ) {
        let style = self.style;
        if let Some(diff) = diff.filter(|diff| self.shown_diff.take().as_deref() != Some(diff)) {
            let lines: Vec<_> = diff.lines().skip_while(|line| !line.starts_with("@@")).collect();
            let shown: Vec<_> =
                lines.iter().take(DIFF_LINES).map(|line| clip(line, LINE_CHARACTERS)).collect();
            self.end_line();
            self.put(&style.diff(&shown.join("\n")));
            if lines.len() > DIFF_LINES {
                self.say(
                    &style
                        .dim(&format!("  … and {}", count(lines.len() - DIFF_LINES, "more line"))),
                );
            }
        }
        let word = match status {
            CallStatus::Ok => return,
            CallStatus::Error => "failed",
            CallStatus::Rejected => "refused",
            CallStatus::Timeout => "timed out",
            CallStatus::Cancelled | CallStatus::Interrupted => "stopped",
        };
        let whose = if self.latest_call.as_deref() == Some(call_id) {
            String::new()
        } else {
            format!("{tool} ")
        };
        self.say(&style.red(&format!("  {whose}{word}")));
        let lines: Vec<_> = result.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(RESULT_LINES)..] {
            self.say(&style.dim(&format!("    {}", clip(line, 2 * LINE_CHARACTERS))));
        }
    }

    fn done(&mut self, report: &Report) -> io::Result<()> {
        self.end_line();
        let answer = report.final_output.trim();
        let on_screen = self.streaming == Streaming::Stdout && self.reply.trim() == answer;
        let printed = if answer.is_empty() || on_screen {
            Ok(())
        } else {
            writeln!(io::stdout(), "{}", harmless(answer))
        };

        let style = self.style;
        let error = report.error.as_deref().unwrap_or_default();
        let status = match report.status {
            RunStatus::Success => style.green("success"),
            RunStatus::Failed => format!("{}: {}", style.red("failed"), harmless(error)),
            RunStatus::Error => format!("{}: {}", style.red("error"), harmless(error)),
        };
        let changed = &report.metadata.changed_files;
        if !changed.is_empty() {
            let more = if changed.len() > NAMED_FILES { ", …" } else { "" };
            let names = changed[..changed.len().min(NAMED_FILES)].join(", ");
            self.say(&format!(
                "changed {}: {}{more}",
                count(changed.len(), "path"),
                harmless_line(&names)
            ));
            // The next run would take a weakened test as it finds it.
            if report.verification.status == VerificationStatus::Failed {
                self.say("those changes stay, and a new run starts from them: `tera-pilot undo` takes them back");
            }
        }
        match report.verification.status {
            VerificationStatus::Passed if let Some(verdict) = &report.verdict => {
                let text = format!("tests passed: {}", harmless_line(&verdict.reason));
                self.say(&if verdict.test_changes_allowed { style.yellow(&text) } else { text });
            }
            VerificationStatus::Unknown => {
                self.say(&style.yellow("the final state of the files is untested"))
            }
            _ => {}
        }
        let failing = report.verdict.as_ref().map(|it| &it.failing[..]).unwrap_or_default();
        for name in failing.iter().take(NAMED_FILES) {
            self.say(&format!("failing: {}", harmless_line(&clip(name, LINE_CHARACTERS))));
        }
        if failing.len() > NAMED_FILES {
            self.say("failing: … --report lists more");
        }
        if report.iterations > 0 {
            let cost =
                report.cost_usd.map_or("cost unknown".to_owned(), |cost| format!("${cost:.4}"));
            let (steps, tokens) =
                (count(report.iterations as usize, "step"), count(report.tokens as usize, "token"));
            let (seconds, session) = (report.duration_sec, &report.metadata.session);
            self.say(
                &style
                    .dim(&format!("{steps}, {tokens}, {cost}, {seconds:.1} s, session {session}")),
            );
        }
        self.say(&status);
        printed
    }
}

impl View for Progress {
    fn show(&mut self, event: &Event) -> io::Result<()> {
        let style = self.style;
        let one_line = |text: &str| harmless_line(&clip(text, LINE_CHARACTERS)).into_owned();
        match event {
            Event::TurnStarted { sandbox, .. } => self.sandbox = *sandbox,
            Event::Model(model) => {
                let place = if model.local { "local" } else { "cloud" };
                let name = one_line(&format!("{}/{}", model.provider, model.model));
                let sandbox = format!("{:?}", self.sandbox).to_lowercase();
                self.say(&style.dim(&format!(
                    "{name} ({place}, {}-token window), sandbox: {sandbox}",
                    model.context_window
                )));
            }
            Event::Step { .. } => {
                self.end_line();
                self.log_held_reply();
                self.reply.clear();
            }
            Event::Text { delta } => {
                self.reply += delta;
                if self.streaming != Streaming::Held {
                    self.continue_line(Line::Text, delta)?;
                }
            }
            Event::Reasoning { delta } if self.streaming != Streaming::Held => {
                self.continue_line(Line::Reasoning, delta)?
            }
            Event::TextWasReasoning => {
                self.end_line();
                self.reply.clear();
            }
            Event::Retrying { attempt, delay_ms, reason } => {
                self.reply.clear();
                let seconds = *delay_ms as f64 / 1000.0;
                self.say(
                    &style.yellow(&format!(
                        "{} (retry {attempt} in {seconds:.1} s)",
                        one_line(reason)
                    )),
                );
            }
            Event::ToolStarted { call_id, tool, summary, .. } => {
                // What precedes the engine's own test run may be the answer.
                if !call_id.starts_with(crate::agent::OWN_CALL_PREFIX)
                    || tool != crate::tools::SELF_VERIFY
                {
                    self.log_held_reply();
                }
                self.say(&format!(
                    "{} {}",
                    style.bold(&format!("> {}", one_line(tool))),
                    one_line(summary)
                ));
                self.latest_call = Some(call_id.clone());
            }
            Event::ToolFinished { call_id, tool, status, result, diff, .. } => {
                self.finished(call_id, &one_line(tool), *status, result, diff.as_deref());
            }
            Event::Subagent { call_id, agent, tool, summary, status, diff, .. } => {
                self.say(&style.dim(&format!(
                    "  subagent {agent} > {} {}",
                    one_line(tool),
                    one_line(summary)
                )));
                self.latest_call = Some(call_id.clone());
                self.finished(call_id, tool, *status, "", diff.as_deref());
                self.latest_call = None;
            }
            Event::ApprovalWanted(request) => self.shown_diff.clone_from(&request.diff),
            Event::Connection(to) if to.outcome == ConnectionOutcome::Refused => {
                self.say(&style.yellow(&format!(
                    "  refused a connection to {}:{}",
                    one_line(&to.host),
                    to.port
                )));
            }
            Event::Plan { steps } => {
                for step in steps {
                    let mark = match step.status {
                        StepStatus::Pending => ' ',
                        StepStatus::InProgress => '>',
                        StepStatus::Completed => 'x',
                    };
                    self.say(&format!("  [{mark}] {}", one_line(&step.step)));
                }
            }
            Event::Compacted { tokens_before, tokens_after } => {
                self.say(&style.dim(&format!(
                    "compacted the conversation from {tokens_before} to {tokens_after} tokens"
                )));
            }
            Event::Notice { severity: Severity::Info, text } => {
                self.log_held_reply();
                self.say(&style.dim(text));
            }
            Event::Notice { severity: Severity::Warning, text } => {
                self.say(&style.yellow(&format!("warning: {text}")))
            }
            Event::Done { report } => self.done(report)?,
            _ => {}
        }
        Ok(())
    }
}
