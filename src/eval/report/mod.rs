//! Sums results up. Nothing here shows a test's output or a model's answer unless it is asked to.

mod compare;
mod junit;
mod statistics;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

pub use self::compare::Comparison;
use self::statistics::Summary;
use super::result::TaskResult;
use super::{Category, Split};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outputs {
    Included,
    LeftOut,
}

/// What was measured: a driver, a set of flags and a model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Subject<'a> {
    driver: &'a str,
    setup: &'a str,
    provider: Option<&'a str>,
    model: Option<&'a str>,
}

/// The results of one subject, which are never mixed with another's.
#[derive(Serialize)]
struct Group<'a> {
    #[serde(flatten)]
    subject: Subject<'a>,
    #[serde(flatten)]
    all: Breakdown,
    by_split: BTreeMap<Split, Breakdown>,
    #[serde(skip)]
    results: Vec<&'a TaskResult>,
}

#[derive(Serialize)]
struct Breakdown {
    total: Summary,
    by_category: BTreeMap<Category, Summary>,
}

pub struct Report<'a> {
    groups: Vec<Group<'a>>,
    outputs: Outputs,
}

fn grouped<'a, K: Ord>(
    results: impl IntoIterator<Item = &'a TaskResult>,
    key: impl Fn(&'a TaskResult) -> K,
) -> BTreeMap<K, Vec<&'a TaskResult>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    results.into_iter().for_each(|result| groups.entry(key(result)).or_default().push(result));
    groups
}

impl Breakdown {
    fn of(results: &[&TaskResult]) -> Self {
        let categories = grouped(results.iter().copied(), |result| result.category).into_iter();
        Self {
            total: Summary::of(results),
            by_category: categories.map(|(key, results)| (key, Summary::of(&results))).collect(),
        }
    }
}

impl<'a> Subject<'a> {
    fn of(result: &'a TaskResult) -> Self {
        Self {
            driver: &result.driver,
            setup: &result.run.setup,
            provider: result.provider.as_deref(),
            model: result.model.as_deref(),
        }
    }

    /// A run that never reached its model has only the names from the flags, if any. Were it kept
    /// apart, its error would be missing from that model's rate.
    fn completed(self, reached: &BTreeSet<Self>) -> Self {
        let fits = |given: Option<&str>, full: Option<&str>| {
            given.is_none_or(|given| full.is_some_and(|full| full.eq_ignore_ascii_case(given)))
        };
        let mut candidates = reached.iter().filter(|other| {
            (other.driver, other.setup) == (self.driver, self.setup)
                && fits(self.provider, other.provider)
                && fits(self.model, other.model)
        });
        match (candidates.next(), candidates.next()) {
            (Some(only), None) => *only,
            _ => self,
        }
    }
}

impl<'a> Group<'a> {
    fn all(results: &'a [TaskResult]) -> Vec<Self> {
        let reached: BTreeSet<_> =
            results.iter().filter(|result| result.run.agent_ran).map(Subject::of).collect();
        let groups = grouped(results, |result| {
            let subject = Subject::of(result);
            if result.run.agent_ran { subject } else { subject.completed(&reached) }
        });
        let group = |(subject, results): (Subject<'a>, Vec<&'a TaskResult>)| {
            let splits = grouped(results.iter().copied(), |result| result.split).into_iter();
            Self {
                subject,
                all: Breakdown::of(&results),
                by_split: splits.map(|(key, results)| (key, Breakdown::of(&results))).collect(),
                results,
            }
        };
        groups.into_iter().map(group).collect()
    }

    fn label(&self) -> String {
        let Subject { driver, setup, provider, model } = self.subject;
        let model = Vec::from_iter(provider.into_iter().chain(model)).join("/");
        let setup = if setup.is_empty() { String::new() } else { format!("setup {setup}") };
        let parts = [driver, &model, &setup];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ")
    }
}

impl<'a> Report<'a> {
    pub fn new(results: &'a [TaskResult], outputs: Outputs) -> Self {
        Self { groups: Group::all(results), outputs }
    }

    pub fn json(&self) -> Value {
        let group = |group: &Group| {
            let mut value = json!(group);
            value["results"] = group.results.iter().map(|result| self.row(result)).collect();
            value
        };
        json!({ "schema_version": 1, "groups": Value::from_iter(self.groups.iter().map(group)) })
    }

    /// Fields are listed one by one, so that a new one is not shown by accident.
    fn row(&self, result: &TaskResult) -> Value {
        let metrics = &result.metrics;
        let mut row = json!({
            "task_id": result.task_id,
            "category": result.category,
            "split": result.split,
            "status": result.status,
            "reason": result.reason(),
            "test_passed": metrics.test_passed,
            "verification_status": metrics.verification_status,
            "baseline": result.workspace.baseline,
            "duration_sec": metrics.duration_sec,
            "tokens": statistics::tokens(result),
            "cost_usd": statistics::cost(result),
        });
        if self.outputs == Outputs::Included {
            row["test_output"] = json!(metrics.test_output);
            row["final_output"] = json!(result.final_output);
            row["error"] = json!(result.run.error);
        }
        row
    }

    /// What a run printed, if that was asked for.
    fn output(&self, result: &TaskResult) -> Option<String> {
        let parts = [
            ("Error", result.run.error.as_deref().unwrap_or_default()),
            ("Answer", &result.final_output),
            ("Tests", &result.metrics.test_output),
        ];
        let parts = parts.into_iter().filter(|(_, text)| !text.trim().is_empty());
        let parts = parts.map(|(name, text)| format!("{name}:\n{}\n", text.trim_end()));
        (self.outputs == Outputs::Included).then(|| parts.collect())
    }
}
