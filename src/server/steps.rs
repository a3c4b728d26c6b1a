//! The engine's events under the names of 2.x, which both of its streams used.

use serde_json::{Value, json};

use crate::protocol::{Event, RunStatus};

pub struct Steps {
    task: String,
    iteration: Option<u32>,
    reasoning: String,
    text: String,
}

impl Steps {
    pub fn of(task: &str) -> Self {
        Self { task: task.into(), iteration: None, reasoning: String::new(), text: String::new() }
    }

    /// The names and fields of what 2.x would have sent at this point.
    pub fn translate(&mut self, event: &Event) -> Vec<(&'static str, Value)> {
        let mut steps = Vec::new();
        match event {
            Event::Step { iteration, max } if self.iteration != Some(*iteration) => {
                self.end_iteration(&mut steps);
                self.iteration = Some(*iteration);
                steps.push(("iteration_start", json!({ "iteration": iteration, "max": max })));
            }
            Event::Text { delta } => self.text += delta,
            Event::Reasoning { delta } => self.reasoning += delta,
            Event::TextWasReasoning => self.reasoning += &std::mem::take(&mut self.text),
            Event::Retrying { .. } => (self.text, self.reasoning) = Default::default(),
            Event::ToolStarted { tool, arguments, .. } => {
                self.think(&mut steps);
                steps.push(("tool_called", json!({ "tool": tool, "args": arguments })));
            }
            Event::ToolFinished { tool, result, status, .. } => steps
                .push(("tool_result", json!({ "tool": tool, "result": result, "status": status }))),
            Event::Plan { steps: plan } => {
                let lines = plan.iter().zip(1..).map(|(step, n)| format!("{n}. {}", step.step));
                let plan = lines.collect::<Vec<_>>().join("\n");
                steps.push(("plan_created", json!({ "plan": plan, "task": self.task })));
            }
            Event::Done { report } => {
                // The last text is the answer, and no thought.
                self.text.clear();
                self.end_iteration(&mut steps);
                if report.status != RunStatus::Error {
                    let fields =
                        json!({ "output": report.final_output, "iterations": report.iterations });
                    steps.push(("done", fields));
                }
            }
            _ => {}
        }
        steps
    }

    fn think(&mut self, steps: &mut Vec<(&'static str, Value)>) {
        for thought in [&mut self.reasoning, &mut self.text].map(std::mem::take) {
            if !thought.trim().is_empty() {
                steps.push(("thought", json!({ "thought": thought, "iteration": self.iteration })));
            }
        }
    }

    fn end_iteration(&mut self, steps: &mut Vec<(&'static str, Value)>) {
        self.think(steps);
        steps.extend(self.iteration.take().map(|n| ("iteration_end", json!({ "iteration": n }))));
    }
}
