//! Two sets of results side by side, on the tasks that both have.

use std::collections::BTreeSet;

use serde::Serialize;

use super::statistics::{Summary, sign_test};
use super::table::{HEADINGS, aligned, cells, passes, row};
use super::{Group, grouped};
use crate::eval::result::TaskResult;
use crate::eval::{EvalError, Split};
use crate::text::harmless_line;

#[derive(Serialize)]
pub struct Comparison<'a> {
    schema_version: u32,
    a: Side<'a>,
    b: Side<'a>,
    tasks: Vec<Pair<'a>>,
    a_better: usize,
    b_better: usize,
    p_value: f64,
}

#[derive(Serialize)]
struct Side<'a> {
    label: String,
    total: Summary,
    held_out: Summary,
    /// Tasks that the other side lacks, and that count in no figure.
    unmatched: Vec<&'a str>,
}

#[derive(Serialize)]
struct Pair<'a> {
    task_id: &'a str,
    a: Summary,
    b: Summary,
    /// Whether every run started from the same files.
    same_repo: bool,
}

impl<'a> Comparison<'a> {
    pub fn new(a: &'a [TaskResult], b: &'a [TaskResult]) -> Result<Self, EvalError> {
        let by_task = |results: &'a [TaskResult]| grouped(results, |it| it.task_id.as_str());
        let theirs = by_task(b);
        let pair = |(task_id, a): (&'a str, Vec<&TaskResult>)| {
            let b = theirs.get(task_id)?;
            let hashes: BTreeSet<_> = a.iter().chain(b).map(|it| &it.workspace.repo_hash).collect();
            Some(Pair {
                task_id,
                a: Summary::of(&a),
                b: Summary::of(b),
                same_repo: hashes.len() == 1,
            })
        };
        let tasks: Vec<_> = by_task(a).into_iter().filter_map(pair).collect();
        if tasks.is_empty() {
            return Err(EvalError::Request("the two have no task in common".into()));
        }
        let rates = || tasks.iter().filter_map(|pair| pair.a.pass_rate.zip(pair.b.pass_rate));
        let a_better = rates().filter(|(a, b)| a > b).count();
        let b_better = rates().filter(|(a, b)| a < b).count();
        Ok(Self {
            schema_version: 1,
            a: Side::new(a, &tasks),
            b: Side::new(b, &tasks),
            p_value: sign_test(a_better, b_better),
            tasks,
            a_better,
            b_better,
        })
    }

    pub fn table(&self) -> String {
        let sides = [("A", &self.a), ("B", &self.b)];
        let mut tasks = vec![row("task", ["A", "B", "A time", "B time", ""].map(str::to_owned))];
        for Pair { task_id, a, b, same_repo } in &self.tasks {
            let [a_time, b_time] = [a, b].map(|it| format!("{:.1} s", it.median_duration_sec));
            let note = if *same_repo { "" } else { "repo_hash differs" };
            tasks.push(row(task_id, [passes(a), passes(b), a_time, b_time, note.into()]));
        }
        let mut totals = vec![row("", HEADINGS.map(str::to_owned))];
        totals.extend(sides.map(|(name, side)| row(name, cells(&side.total))));
        for (name, side) in sides.iter().filter(|(_, side)| side.held_out.runs > 0) {
            totals.push(row(&format!("{name} held_out"), cells(&side.held_out)));
        }
        let mut text = String::new();
        for (name, side) in sides {
            text += &format!("{name}: {}\n", harmless_line(&side.label));
            if !side.unmatched.is_empty() {
                text += &format!(
                    "   left out, as only here: {}\n",
                    harmless_line(&side.unmatched.join(", "))
                );
            }
        }
        format!(
            "{text}\n{}\n{}\nTasks on which A did better: {}. B: {}. Sign test: p = {:.3}\n",
            aligned(&tasks),
            aligned(&totals),
            self.a_better,
            self.b_better,
            self.p_value,
        )
    }
}

impl<'a> Side<'a> {
    fn new(results: &'a [TaskResult], shared: &[Pair]) -> Self {
        let is_shared = |it: &&TaskResult| shared.iter().any(|pair| pair.task_id == it.task_id);
        let (matched, others): (Vec<_>, Vec<_>) = results.iter().partition(is_shared);
        let held_out: Vec<_> =
            matched.iter().copied().filter(|it| it.split == Split::HeldOut).collect();
        Self {
            label: Vec::from_iter(Group::all(results).iter().map(Group::label)).join(" and "),
            total: Summary::of(&matched),
            held_out: Summary::of(&held_out),
            unmatched: grouped(others, |it| it.task_id.as_str()).into_keys().collect(),
        }
    }
}
