//! `replace_definition`.

use std::sync::Arc;

use serde::Deserialize;

use super::Parameter::*;
use super::change::{Editing, Editor, Original, Plan};
use super::definition::{bare, named, parsed};
use super::drafts::{Draft, drafts};
use super::target::{Place, Target};
use crate::code::{Definition, Kind, Source, new_syntax_errors};
use crate::protocol::Effect;
use crate::tools::{Failure, Tool, ToolError};
use crate::workspace::Workspace;

const MAX_CHOICES_NAMED: usize = 10;

pub fn replace_definition() -> Arc<dyn Tool> {
    super::tool::<Editing<ReplaceDefinition>>(
        "replace_definition",
        "Replace a whole function or class.",
        &[Text("path"), Text("symbol"), Text("content"), Number("line")],
    )
}

#[derive(Deserialize)]
pub struct ReplaceDefinition {
    path: Target,
    symbol: String,
    content: String,
    /// Any line of it, to tell namesakes apart.
    line: Option<usize>,
}

impl Editor for ReplaceDefinition {
    fn summary(&self) -> String {
        format!("{} in {}", self.symbol, self.path.written)
    }

    fn effects(&self, workspace: &Workspace) -> Result<Vec<Effect>, ToolError> {
        let place = self.path.writable(workspace)?.existing(workspace)?;
        Ok([vec![place.read()], place.writes()].concat())
    }

    fn plan(&self, workspace: &Workspace) -> Result<Plan, ToolError> {
        let place = self.path.writable(workspace)?.existing(workspace)?;
        let original = Original::load(workspace, place)?.unchanged_since_read()?;
        let (before, name) = (original.document()?, place.name());
        let source = parsed(place, before.text())?;
        let old = self.choose(&source, place)?;
        // Where such a definition ends is a guess, and what follows it could be lost.
        if let Some(error) = source.syntax_errors().iter().find(|it| old.lines.contains(&it.line)) {
            return Err(Failure::NoMatch.with(format!(
                "{name} cannot be parsed at line {}, so it was left alone. Use str_replace.",
                error.line + 1
            )));
        }
        let refused =
            |why: &str| Failure::BadArguments.with(format!("{name} was left alone: {why}"));
        let all = drafts(&source, old, &self.content.replace("\r\n", "\n")).map_err(refused)?;
        let written =
            all.map(|Draft { splices, start, kept }| (before.edited(splices), start, kept));
        let parses = |text| new_syntax_errors(source.language(), before.text(), text).is_empty();
        let (after, first, kept) =
            written.iter().find(|it| parses(it.0.text())).unwrap_or(&written[0]);
        let end = old.bytes.end + after.text().len() - before.text().len();
        let is_new = |it: &&Definition| {
            (*first..end).contains(&it.name_byte) && (it.kind != Kind::Value || old.kind == it.kind)
        };
        let changed = parsed(place, after.text())?;
        let added = || changed.definitions().iter().filter(is_new);
        let Some(new) = added().find(|it| it.qualified == old.qualified).or(added().next()) else {
            return Err(refused(
                "content is no whole definition. Send all of it, from its first line on. To change \
                 a part or to delete it, use str_replace.",
            ));
        };
        if let Some(kept) = kept.filter(|_| new.bytes.start != *first) {
            return Err(refused(&format!(
                "content must start with {}, or its {kept} would go to other code.",
                old.name
            )));
        }
        let note = kept.map(|it| format!(" It has kept its {it}.")).unwrap_or_default();
        let (symbol, from, to) = (&old.qualified, new.lines.start + 1, new.lines.end);
        let change = original.overwritten(&before, after)?;
        let report = match change.changes_nothing() {
            true => format!("{symbol} in {name} already had this content."),
            false => format!("Replaced {symbol} in {name}, now at lines {from}-{to}.{note}"),
        };
        Ok(Plan { changes: vec![change], report })
    }
}

impl ReplaceDefinition {
    fn choose<'s>(&self, source: &'s Source, place: &Place) -> Result<&'s Definition, ToolError> {
        let mut found = named(source, place, &self.symbol)?;
        let line = self.line.and_then(|line| line.checked_sub(1));
        if line.is_some() {
            found = source.namesakes(bare(&self.symbol));
        }
        let is_at = |it: &Definition| line.is_some_and(|line| it.lines.contains(&line));
        let is_meant = |it: &&Definition| is_at(it) || found.len() == 1;
        if let [only] = found[..]
            && !is_at(only)
            && let Some(other) = source.namesakes(&only.name).into_iter().find(|it| is_at(it))
        {
            return Err(Failure::NoMatch.with(format!(
                "That line is in {}, not in {}. Give the name and the line of one of them.",
                other.qualified, only.qualified
            )));
        }
        if let [only] = found.iter().copied().filter(is_meant).collect::<Vec<_>>()[..] {
            return Ok(only);
        }
        let choices = found.iter().take(MAX_CHOICES_NAMED);
        let choices: Vec<_> =
            choices.map(|it| format!("{} (line {})", it.qualified, it.name_line + 1)).collect();
        Err(Failure::NoMatch.with(format!(
            "That name fits {} definitions: {}. Give the whole name, or line.",
            found.len(),
            choices.join(", ")
        )))
    }
}
