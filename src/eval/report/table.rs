//! The report as text.

use super::statistics::Summary;
use super::{Breakdown, Outputs, Report};
use crate::eval::Split;
use crate::eval::task::word;
use crate::text::{harmless, harmless_line};

pub const HEADINGS: [&str; 8] =
    ["tasks", "passed", "rate", "95% interval", "errors", "tokens", "cost", "median time"];

impl Report<'_> {
    pub fn table(&self) -> String {
        let mut parts = Vec::new();
        for group in &self.groups {
            let mut rows = vec![row("category", HEADINGS.map(str::to_owned))];
            let mut add = |prefix: &str, Breakdown { total, by_category }: &Breakdown| {
                let named = by_category.iter().map(|(category, summary)| (word(category), summary));
                for (name, summary) in named.chain([("total".to_owned(), total)]) {
                    rows.push(row(&format!("{prefix}{name}"), cells(summary)));
                }
            };
            if group.by_split.contains_key(&Split::HeldOut) {
                for (split, breakdown) in &group.by_split {
                    add(&format!("{}: ", word(split)), breakdown);
                }
            } else {
                add("", &group.all);
            }
            if group.by_split.len() > 1 {
                rows.push(row("total", cells(&group.all.total)));
            }
            let mut text = format!("{}\n{}", harmless_line(&group.label()), aligned(&rows));
            if let ungraded @ 1.. = group.all.total.ungraded {
                text += &format!(
                    "Runs that were skipped or have no tests, and are in no rate: {ungraded}\n"
                );
            }
            for result in group.results.iter().filter(|_| self.outputs == Outputs::Included) {
                let output = self.output(result).unwrap_or_default();
                let entry = format!("\n== {}: {}\n{output}", result.task_id, word(result.status));
                text += &harmless(&entry);
            }
            parts.push(text);
        }
        parts.join("\n")
    }
}

pub fn row(name: &str, cells: impl IntoIterator<Item = String>) -> Vec<String> {
    [harmless_line(name).into_owned()].into_iter().chain(cells).collect()
}

pub fn passes(summary: &Summary) -> String {
    format!("{}/{}", summary.passed, summary.runs - summary.ungraded)
}

pub fn cells(summary: &Summary) -> [String; 8] {
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    [
        summary.tasks.to_string(),
        passes(summary),
        or_dash(summary.pass_rate.map(percent)),
        or_dash(
            summary.interval.map(|[low, high]| format!("{} to {}", percent(low), percent(high))),
        ),
        summary.errors.to_string(),
        or_dash(summary.tokens.map(|tokens| tokens.to_string())),
        or_dash(summary.cost_usd.map(|cost| format!("${cost:.4}"))),
        format!("{:.1} s", summary.median_duration_sec),
    ]
}

/// The first column to the left, the others to the right.
pub fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            if column == 0 { format!("{cell:<width$}") } else { format!("  {cell:>width$}") }
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
