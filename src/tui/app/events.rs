//! What the engine and the jobs report.

use std::time::Duration;

use super::{Action, App, Completing, Dialog, Target, Work};
use crate::protocol::{
    ApprovalRequest, ConnectionOutcome, Event, Report, Severity, Usage, Verdict,
};
use crate::tui::approval::{self, Question};
use crate::tui::jobs::{Local, MAX_FILES, Opened, Outcome};
use crate::tui::menu::{Item, Menu};
use crate::tui::render::{Break, amount, clip, span, table};
use crate::tui::transcript::Ended;
use crate::tui::viewer::{Kind, Page, Viewer};

/// After a turn this long, the user has probably looked away.
const LONG_TURN: Duration = Duration::from_secs(10);

impl App {
    pub(super) fn event(&mut self, event: Event) {
        let look = self.look();
        match event {
            Event::TurnStarted { sandbox, .. } => self.status.sandbox = Some(sandbox),
            Event::Model(model) => {
                if self.end(|work| work == Work::SetModel).is_some() {
                    self.transcript.note(&format!("Using {} of {}.", model.model, model.provider));
                    self.act(Action::Chose(model.clone()));
                }
                self.status.model = Some(model);
            }
            Event::Step { .. } => {
                self.transcript.end_reply();
                self.show_steering();
                self.relabel("Working");
            }
            Event::Text { delta } => {
                self.relabel("Writing");
                self.transcript.text(&delta);
            }
            Event::Reasoning { delta } => {
                self.relabel("Thinking");
                self.transcript.think(&delta);
            }
            Event::TextWasReasoning => {
                if self.transcript.drop_reply() {
                    self.transcript.note("(The text above was the model's reasoning.)");
                }
            }
            Event::Retrying { attempt, delay_ms, reason } => {
                let void =
                    if self.transcript.drop_reply() { " The text above is void." } else { "" };
                let seconds = delay_ms as f64 / 1000.0;
                self.transcript.warn(&format!("{reason} (retry {attempt} in {seconds:.1}s){void}"));
                self.relabel("Retrying");
            }
            Event::Usage { turn, context_tokens, .. } => {
                (self.status.turn, self.status.context_tokens) = (turn, context_tokens);
                self.transcript.end_reply();
                self.relabel("Working");
            }
            Event::ToolStarted { call_id, tool, summary, .. } => {
                self.transcript.start_call(call_id, tool, summary)
            }
            Event::ToolOutput { call_id, text } => self.transcript.call_output(&call_id, &text),
            Event::ToolFinished { call_id, status, result, diff, duration_ms, .. } => {
                let ended = Ended {
                    status,
                    result: &result,
                    diff: diff.as_deref(),
                    seconds: duration_ms / 1000.0,
                };
                self.transcript.end_call(&call_id, ended);
            }
            Event::Subagent { call_id, agent, tool, summary, status, diff } => {
                let ended = Ended { status, result: "", diff: diff.as_deref(), seconds: 0.0 };
                self.transcript.subagent_call(&call_id, agent, &tool, &summary, ended);
            }
            // A suggested change comes again, with the question that it leads to.
            Event::Guardian { review, .. } if review.verdict != Verdict::Modify => {
                self.transcript.block(approval::verdict(&review, look));
            }
            Event::ApprovalWanted(request) => self.ask(request),
            Event::ApprovalClosed { id, .. } => {
                drop(self.question.take_if(|open| open.request.id == id))
            }
            Event::Connection(to) => match to.outcome {
                ConnectionOutcome::Allowed => drop(self.hosts.insert(to.host)),
                ConnectionOutcome::Refused => self
                    .transcript
                    .warn(&format!("Refused a connection to {}:{}", to.host, to.port)),
                ConnectionOutcome::Failed => {}
            },
            Event::Plan { steps } => self.transcript.plan = steps,
            Event::Compacted { tokens_before, tokens_after } => {
                self.end(|work| work == Work::Compact);
                self.status.context_tokens = tokens_after;
                let (before, after) = (amount(tokens_before), amount(tokens_after));
                self.transcript
                    .note(&format!("Compacted the conversation from {before} to {after} tokens."));
            }
            Event::Restored(restoration) => {
                if let Some(Work::Restore(heading)) =
                    self.end(|work| matches!(work, Work::Restore(_))).map(|busy| busy.work)
                {
                    self.transcript.restored(heading, &restoration);
                }
            }
            Event::Diff { diff } => {
                self.end(|work| work == Work::Diff);
                self.viewer =
                    Viewer::new(vec![Page::new("What /undo would take back", &diff, Kind::Diff)]);
            }
            Event::Notice { severity: Severity::Info, text } => self.transcript.note(&text),
            Event::Notice { severity: Severity::Warning, text } => self.transcript.warn(&text),
            Event::VerdictStale { .. } => self.transcript.warn(crate::protocol::STALE_NOTICE),
            Event::CommandFailed { message } => {
                self.end(|work| work != Work::Remote);
                self.transcript.fail(&message);
            }
            Event::Done { report } => self.done(&report),
            Event::Guardian { .. } | Event::FilesChanged { .. } => {}
        }
    }

    fn show_steering(&mut self) {
        for text in std::mem::take(&mut self.steering) {
            self.transcript.user(&text);
        }
    }

    fn ask(&mut self, request: ApprovalRequest) {
        let question = Question::new(request);
        self.transcript.block(question.describe(self.look()));
        let request = &question.request;
        if let Some(call) = self.transcript.call(&request.call_id) {
            call.approved_diff.clone_from(&request.diff);
        }
        (self.question, self.dialog, self.completion) = (Some(question), None, None);
        self.ring();
    }

    fn done(&mut self, report: &Report) {
        let busy = self.end(|work| matches!(work, Work::Prompt | Work::Errand));
        self.question = None;
        self.status.earlier += std::mem::replace(&mut self.status.turn, Usage::ZERO);
        self.transcript.end_turn(report, &std::mem::take(&mut self.hosts));
        if !self.steering.is_empty() {
            self.show_steering();
            self.transcript
                .note("The turn ended first, so the model gets that with your next message.");
        }
        if busy.zip(self.now).is_some_and(|(busy, now)| now.duration_since(busy.since) >= LONG_TURN)
        {
            self.ring();
        }
        self.act(Action::Local(Local::Branch));
    }

    pub(super) fn outcome(&mut self, outcome: Outcome) {
        let look = self.look();
        match outcome {
            Outcome::Opened(opened) => self.opened(opened),
            Outcome::Note(text) => self.transcript.note(&text),
            Outcome::Success(text) => {
                self.transcript.block(look.marked(
                    ("✓ ", look.theme.good),
                    &text,
                    look.theme.plain,
                    Break::Words,
                ));
            }
            Outcome::Failure(text) => self.transcript.fail(&text),
            Outcome::Table(rows) => self.transcript.block(table::plain(&rows, look)),
            Outcome::Page(page) => self.viewer = Viewer::new(vec![page]),
            Outcome::Menu { title, items } => self.pick_from(&title, items, ""),
            Outcome::Connected(model) => {
                self.act(Action::Using(model.clone()));
                self.status.model = Some(model);
            }
            Outcome::NeedsKey(provider) => {
                self.dialog = Some(Dialog::Key { provider, typed: String::new() })
            }
            Outcome::KeySaved(provider) => {
                self.outcome(Outcome::Success(format!(
                    "The key for {provider} works, and is saved."
                )));
                self.act(Action::Open(Target::Same));
                self.run(&format!("/provider {provider}"));
            }
            Outcome::Progress { label, done, total } => {
                if let Some(busy) = self.busy.as_mut().filter(|busy| busy.work == Work::Remote) {
                    (busy.label, busy.progress) =
                        (label, (total > 0).then_some((done.min(total), total)));
                }
            }
            Outcome::Pulled(model) => self.run(&format!("/provider ollama {model}")),
            Outcome::Files(paths) => {
                if let Some((Completing::File, menu)) = &mut self.completion {
                    let caveat = (paths.len() >= MAX_FILES)
                        .then(|| format!("only {} files are listed", amount(MAX_FILES as u64)));
                    // A completion inserts the label, so the path is held once.
                    let items = paths.into_iter().map(|path| Item::insert(path, "", ""));
                    *menu = Menu::new(items.collect()).with_caveat(caveat);
                    self.complete();
                }
            }
            Outcome::History(earlier) => self.composer.remember_earlier(earlier),
            Outcome::Branch(branch) => self.status.branch = branch,
            Outcome::Image { name, image } => self.images.push((name, image)),
            Outcome::Edited(text) => {
                self.composer.take();
                self.composer.set(text.replace("\r\n", "\n").trim_end());
            }
        }
    }

    pub(super) fn pick_from(&mut self, title: &str, items: Vec<Item>, current: &str) {
        let mut menu = Menu::new(items);
        menu.select(current);
        self.dialog = Some(Dialog::Picker { title: title.into(), menu });
    }

    fn opened(&mut self, opened: Opened) {
        let (look, theme) = (self.look(), self.look().theme);
        let name = span("Tera Pilot", theme.bold.patch(theme.accent));
        let facts = span(format!(" {} · {}", crate::VERSION, opened.project), theme.dim);
        let state = match opened.past {
            None => "New session".into(),
            Some(_) => format!("Resumed session {}", opened.id),
        };
        let help = look.row(format!("{state} · /help lists the commands and keys"), theme.dim);
        self.transcript.block(vec![clip(&[name, facts], look.width), help]);
        (self.status.earlier, self.status.context_tokens) = (Usage::ZERO, 0);
        if let Some(past) = &opened.past {
            self.transcript.replay(past);
            self.status.earlier = past.usage;
        }
        self.prompts = opened.prompts;
        self.act(Action::Local(Local::Branch));
        self.act(Action::Local(Local::History));
    }
}
