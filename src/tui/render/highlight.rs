//! Syntax colours for code blocks. The grammars are loaded when the first block needs them.

use std::cell::OnceCell;

use ratatui::style::Style;
use ratatui::text::Span;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

use super::{Theme, span};

/// Grammars backtrack, so a longer line could stall the screen.
const MAX_LINE_BYTES: usize = 500;

#[derive(Default)]
pub struct Grammars(OnceCell<SyntaxSet>);

/// Where the reading of one block stands.
pub struct Code {
    parser: ParseState,
    scopes: ScopeStack,
}

impl Grammars {
    fn set(&self) -> &SyntaxSet {
        self.0.get_or_init(SyntaxSet::load_defaults_newlines)
    }

    pub fn begin(&self, language: &str) -> Option<Code> {
        let token = match language {
            "" | "text" | "txt" => return None,
            "ts" | "tsx" | "typescript" | "jsx" | "mjs" => "js",
            "shell" | "console" => "sh",
            other => other,
        };
        let parser = ParseState::new(self.set().find_syntax_by_token(token)?);
        Some(Code { parser, scopes: ScopeStack::new() })
    }

    /// None if the line cannot be coloured.
    pub fn line(&self, code: &mut Code, line: &str, theme: Theme) -> Option<Vec<Span<'static>>> {
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let line = format!("{line}\n");
        let changes = code.parser.parse_line(&line, self.set()).ok()?;
        let mut spans = Vec::new();
        for (text, change) in ScopeRegionIterator::new(&changes, &line) {
            code.scopes.apply(change).ok()?;
            let mut inner_first = code.scopes.as_slice().iter().rev();
            let style = inner_first.find_map(|scope| style_of(&scope.build_string(), theme));
            spans.push(span(text.trim_end_matches('\n'), style.unwrap_or(theme.plain)));
        }
        Some(spans)
    }
}

fn style_of(scope: &str, theme: Theme) -> Option<Style> {
    let styles = [
        ("comment", theme.dim),
        ("string", theme.good),
        ("constant", theme.warn),
        ("keyword.operator", theme.plain),
        ("keyword", theme.keyword),
        ("storage", theme.keyword),
        ("entity.name", theme.function),
        ("support", theme.accent),
        ("markup.inserted", theme.added),
        ("markup.deleted", theme.removed),
    ];
    styles.into_iter().find(|(prefix, _)| scope.starts_with(prefix)).map(|(_, style)| style)
}
