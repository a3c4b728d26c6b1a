//! The report as JUnit XML: a suite for each setup, split and category, and a case for each run.

use super::statistics::Summary;
use super::{Report, grouped};
use crate::eval::result::{Status, TaskResult};
use crate::eval::task::word;
use crate::text::harmless;

impl Report<'_> {
    pub fn junit(&self) -> String {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for group in &self.groups {
            let suites = grouped(group.results.iter().copied(), |it| (it.split, it.category));
            for ((split, category), results) in suites {
                let class = format!("{}.{}", word(split), word(category));
                let summary = Summary::of(&results);
                let Summary { runs, failed, errors, ungraded, duration_sec, .. } = summary;
                xml += &format!(
                    "  <testsuite name=\"{class} ({})\" tests=\"{runs}\" failures=\"{failed}\" \
                     errors=\"{errors}\" skipped=\"{ungraded}\" time=\"{duration_sec:.3}\">\n",
                    escaped(&group.label()),
                );
                xml += &properties(&summary);
                xml.extend(results.iter().map(|result| self.case(&class, result)));
                xml += "  </testsuite>\n";
            }
        }
        xml + "</testsuites>\n"
    }

    fn case(&self, class: &str, result: &TaskResult) -> String {
        let mut name = escaped(&result.task_id);
        if result.run.repeat > 1 {
            name += &format!(" #{}", result.run.repeat);
        }
        let element = match (result.verdict(), result.status) {
            (Some(true), _) => None,
            (None, _) => Some("skipped"),
            (_, Status::Error) => Some("error"),
            _ => Some("failure"),
        };
        let reason = escaped(&result.reason().unwrap_or_else(|| "not graded".into()));
        let outcome = element.map(|element| format!("<{element} message=\"{reason}\"/>"));
        let output =
            self.output(result).map(|text| format!("<system-out>{}</system-out>", escaped(&text)));
        format!(
            "    <testcase classname=\"{class}\" name=\"{name}\" time=\"{:.3}\">{}{}</testcase>\n",
            result.metrics.duration_sec,
            outcome.unwrap_or_default(),
            output.unwrap_or_default(),
        )
    }
}

fn properties(summary: &Summary) -> String {
    let figures = [
        ("pass_rate", summary.pass_rate),
        ("interval_low", summary.interval.map(|[low, _]| low)),
        ("interval_high", summary.interval.map(|[_, high]| high)),
        ("tokens", summary.tokens.map(|tokens| tokens as f64)),
        ("cost_usd", summary.cost_usd),
    ];
    let known = figures.into_iter().filter_map(|(name, value)| {
        Some(format!("<property name=\"{name}\" value=\"{}\"/>", value?))
    });
    format!("    <properties>{}</properties>\n", known.collect::<String>())
}

/// XML has no way to write most control characters, or these two.
fn escaped(text: &str) -> String {
    harmless(text)
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
