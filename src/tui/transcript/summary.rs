//! What came of a turn, or of an undo.

use std::collections::BTreeSet;

use super::Transcript;
use crate::protocol::{ChangeKind, Report, Restoration, StopReason, VerificationStatus};
use crate::text::count;
use crate::tui::render::{Break, amount, duration};

const NAMED: usize = 8;

fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = names.len().saturating_sub(NAMED);
    let named = names.take(NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{named} and {more} more") } else { named }
}

impl Transcript {
    pub fn end_turn(&mut self, report: &Report, hosts: &BTreeSet<String>) {
        self.end_reply();
        self.abandon_calls();
        let plan = self.plan_rows(usize::MAX);
        self.plan.clear();
        self.block(plan);
        match (report.metadata.stop_reason, &report.error) {
            (StopReason::Cancelled, _) => self.warn("Stopped."),
            (_, Some(error)) => self.fail(error),
            _ => {}
        }
        let (look, theme, changed) = (self.look, self.look.theme, &report.metadata.changed_files);
        let mut lines = Vec::new();
        if !changed.is_empty() {
            let text = format!("Changed {} · /diff · /undo", some_of(changed.iter()));
            lines.push((text, theme.dim));
        }
        let verdict = report.verdict.as_ref();
        lines.extend(match report.verification.status {
            VerificationStatus::Passed if verdict.is_some_and(|it| it.test_changes_allowed) => {
                Some(("Tests passed, with changes to them that you allowed".into(), theme.warn))
            }
            VerificationStatus::Passed if verdict.is_some_and(|it| it.tests.is_none()) => {
                Some(("Tests passed, by the exit code alone".into(), theme.good))
            }
            VerificationStatus::Passed => Some(("Tests passed".into(), theme.good)),
            VerificationStatus::Failed => Some(("Tests failed".into(), theme.bad)),
            VerificationStatus::Unknown => {
                Some(("The final state of the files is untested".into(), theme.warn))
            }
            VerificationStatus::Ran => Some(("No tests were found".into(), theme.warn)),
            VerificationStatus::NotRequested => None,
        });
        let mut facts = Vec::new();
        if report.tokens > 0 {
            facts.extend([
                duration(report.duration_sec),
                format!("{} tokens", amount(report.tokens)),
            ]);
        }
        if !hosts.is_empty() {
            facts.push(format!("contacted {}", some_of(hosts.iter())));
        }
        lines.push((facts.join(" · "), theme.dim));
        let rows = lines
            .iter()
            .flat_map(|(text, style)| look.marked(("─ ", theme.dim), text, *style, Break::Words));
        self.block(rows.collect());
    }

    pub fn restored(&mut self, heading: &str, restoration: &Restoration) {
        const LISTED: usize = 20;
        let (look, theme) = (self.look, self.look.theme);
        let heading = format!("{heading}: {} changed", count(restoration.changes.len(), "path"));
        let mut rows = look.marked(("✓ ", theme.good), &heading, theme.plain, Break::Words);
        let mut line = |text: String, style| {
            rows.extend(look.marked(("  ", style), &text, style, Break::Words))
        };
        for change in restoration.changes.iter().take(LISTED) {
            let word = match change.kind {
                ChangeKind::Created => "recreated",
                ChangeKind::Modified => "restored",
                ChangeKind::Deleted => "removed",
            };
            line(format!("{word} {}", change.path), theme.dim);
        }
        if restoration.changes.len() > LISTED {
            line(format!("and {} more", restoration.changes.len() - LISTED), theme.dim);
        }
        for left in &restoration.left_alone {
            line(format!("left {} alone: {}", left.path, left.reason), theme.warn);
        }
        for note in &restoration.notes {
            line(note.clone(), theme.warn);
        }
        self.block(rows);
    }
}
