//! What the session stands at, and the line that shows it.

use super::render::{Look, Row, clip, span, width_of};
use crate::protocol::{Autonomy, GuardianLevel, Mode, ModelInfo, SandboxLevel, Usage};

const SEPARATOR: &str = " · ";

pub struct Status {
    pub model: Option<ModelInfo>,
    pub autonomy: Autonomy,
    pub mode: Mode,
    pub guardian: GuardianLevel,
    /// None until the sandbox has been tried, which the first turn does.
    pub sandbox: Option<SandboxLevel>,
    pub context_tokens: u64,
    /// Of the turns that have ended, and of the one that runs.
    pub earlier: Usage,
    pub turn: Usage,
    pub branch: Option<String>,
}

impl Default for Status {
    fn default() -> Self {
        Self {
            model: None,
            autonomy: Autonomy::default(),
            mode: Mode::default(),
            guardian: GuardianLevel::default(),
            sandbox: None,
            context_tokens: 0,
            earlier: Usage::ZERO,
            turn: Usage::ZERO,
            branch: None,
        }
    }
}

pub fn cost(usage: Usage) -> String {
    match usage.cost_usd {
        Some(cost) if cost > 0.0 && cost < 0.01 => format!("${cost:.4}"),
        Some(cost) => format!("${cost:.2}"),
        None => "cost unknown".into(),
    }
}

impl Status {
    pub fn usage(&self) -> Usage {
        let mut usage = self.earlier;
        usage += self.turn;
        usage
    }

    pub fn context_percent(&self) -> Option<u64> {
        self.context_tokens.saturating_mul(100).checked_div(self.model.as_ref()?.context_window)
    }

    /// Where the row is too narrow, the parts of the highest rank go first.
    pub fn render(&self, look: Look) -> Row {
        let (dim, warn) = (look.theme.dim, look.theme.warn);
        let mut parts = match &self.model {
            Some(model) => vec![
                (0, crate::text::clip(&model.model, (look.width / 3).max(8)).into_owned(), dim),
                if model.local { (1, "local".into(), dim) } else { (1, "cloud".into(), warn) },
            ],
            None => vec![(0, "no model".to_owned(), dim)],
        };
        parts.push(match (self.mode, self.autonomy) {
            (Mode::Plan, _) => (2, "plan (read only)".into(), look.theme.accent),
            (_, Autonomy::NeverAsk) => (2, self.autonomy.to_string(), warn),
            (_, level) => (2, level.to_string(), dim),
        });
        parts.extend(self.sandbox.map(|level| match level {
            SandboxLevel::None => (1, "no sandbox".into(), warn),
            level => (5, format!("{level:?}").to_lowercase(), dim),
        }));
        let context = |percent: u64| {
            (3, format!("{percent}% context"), if percent >= 80 { warn } else { dim })
        };
        parts.extend(self.context_percent().map(context));
        parts.push((4, cost(self.usage()), dim));
        parts.extend(self.branch.clone().map(|branch| (6, branch, dim)));
        for rank in (1..=6).rev() {
            let total: usize =
                parts.iter().map(|(_, text, _)| width_of(text) + width_of(SEPARATOR)).sum();
            if total > look.width + 1 {
                parts.retain(|part| part.0 != rank);
            }
        }
        let mut spans = Vec::new();
        for (_, text, style) in parts {
            let lead = if spans.is_empty() { "  " } else { SEPARATOR };
            spans.extend([span(lead, dim), span(text, style)]);
        }
        clip(&spans, look.width)
    }
}
