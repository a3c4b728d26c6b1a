//! Pass rates, and how far they can be trusted.

use serde::Serialize;

use super::grouped;
use crate::eval::result::{Figure, Status, TaskResult};

/// Of a two-sided 95% interval.
const Z: f64 = 1.959_964;

#[derive(Serialize)]
pub struct Summary {
    /// Those with a verdict.
    pub tasks: usize,
    pub runs: usize,
    pub passed: usize,
    pub failed: usize,
    pub errors: usize,
    /// Skipped, or of a task without tests.
    pub ungraded: usize,
    /// The mean over tasks of the share of their runs that passed.
    pub pass_rate: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// Over the runs that measured them.
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub duration_sec: f64,
    pub median_duration_sec: f64,
}

impl Summary {
    pub fn of(results: &[&TaskResult]) -> Self {
        let count = |verdict| results.iter().filter(|result| result.verdict() == verdict).count();
        let errors = results.iter().filter(|result| result.status == Status::Error).count();
        let by_task = grouped(results.iter().copied(), |result| &result.task_id);
        let rates: Vec<_> = by_task.values().filter_map(|runs| rate(runs)).collect();
        let pass_rate = (!rates.is_empty()).then(|| rates.iter().sum::<f64>() / rates.len() as f64);
        let mut times: Vec<_> = results.iter().map(|result| result.metrics.duration_sec).collect();
        times.sort_by(f64::total_cmp);
        let time = |index: usize| times.get(index).copied().unwrap_or_default();
        Self {
            tasks: rates.len(),
            runs: results.len(),
            passed: count(Some(true)),
            failed: count(Some(false)) - errors,
            errors,
            ungraded: count(None),
            pass_rate,
            // Repeats of a task are not independent, so they do not narrow the interval.
            interval: pass_rate.map(|rate| wilson(rate, rates.len() as f64)),
            tokens: results.iter().filter_map(|result| tokens(result)).reduce(u64::saturating_add),
            cost_usd: results.iter().filter_map(|result| cost(result)).reduce(|a, b| a + b),
            duration_sec: times.iter().sum(),
            median_duration_sec: time(times.len().saturating_sub(1) / 2)
                .midpoint(time(times.len() / 2)),
        }
    }
}

pub fn tokens(result: &TaskResult) -> Option<u64> {
    (!result.metrics.unmeasured.contains(&Figure::Tokens)).then_some(result.metrics.tokens)
}

pub fn cost(result: &TaskResult) -> Option<f64> {
    (!result.metrics.unmeasured.contains(&Figure::CostUsd)).then_some(result.metrics.cost_usd)
}

fn rate(runs: &[&TaskResult]) -> Option<f64> {
    let verdicts: Vec<_> = runs.iter().filter_map(|run| run.verdict()).collect();
    let passed = verdicts.iter().filter(|passed| **passed).count();
    (!verdicts.is_empty()).then(|| passed as f64 / verdicts.len() as f64)
}

/// The Wilson score interval, which holds up for small samples and at 0% and 100%.
fn wilson(rate: f64, size: f64) -> [f64; 2] {
    let spread = Z * Z / size;
    let centre = (rate + spread / 2.0) / (1.0 + spread);
    let half = Z * (rate * (1.0 - rate) / size + spread / (4.0 * size)).sqrt() / (1.0 + spread);
    [(centre - half).max(0.0), (centre + half).min(1.0)]
}

/// The exact two-sided sign test: how likely a split this uneven is if neither side is better.
pub fn sign_test(wins: usize, losses: usize) -> f64 {
    let trials = (wins + losses) as f64;
    // In logarithms, as one half to the power of the trials soon becomes too small to hold.
    let (mut log_chance, mut tail) = (-trials * std::f64::consts::LN_2, 0.0);
    for count in 0..=wins.min(losses) {
        tail += log_chance.exp();
        log_chance += ((trials - count as f64) / (count as f64 + 1.0)).ln();
    }
    (2.0 * tail).min(1.0)
}
