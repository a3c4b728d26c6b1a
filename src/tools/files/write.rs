//! `write_file` and `write_binary_file`.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde::Deserialize;

use super::change::{Change, Editor, Original, Plan};
use super::target::{Place, Target};
use crate::protocol::Effect;
use crate::text::count;
use crate::tools::{Failure, ToolError};
use crate::workspace::Workspace;

#[derive(Deserialize)]
pub struct WriteFile {
    path: Target,
    content: String,
}

impl Editor for WriteFile {
    fn summary(&self) -> String {
        self.path.written.clone()
    }

    fn effects(&self, workspace: &Workspace) -> Result<Vec<Effect>, ToolError> {
        Ok(self.path.writable(workspace)?.writes())
    }

    fn plan(&self, workspace: &Workspace) -> Result<Plan, ToolError> {
        let place = self.path.writable(workspace)?;
        let original = Original::load(workspace, place)?.unchanged_since_read()?;
        let before = original.text().unwrap_or_default();
        let change = original.rewritten(&before, &before.rewritten(&self.content))?;
        Ok(plan(place, change, count(self.content.lines().count(), "line")))
    }
}

#[derive(Deserialize)]
pub struct WriteBinaryFile {
    path: Target,
    content: String,
}

impl Editor for WriteBinaryFile {
    fn summary(&self) -> String {
        self.path.written.clone()
    }

    fn effects(&self, workspace: &Workspace) -> Result<Vec<Effect>, ToolError> {
        Ok(self.path.writable(workspace)?.writes())
    }

    fn plan(&self, workspace: &Workspace) -> Result<Plan, ToolError> {
        let digits: String = self.content.split_whitespace().collect();
        let bytes = BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('=')).map_err(|_| {
            Failure::BadArguments.with("content is not base64. For text, use write_file.")
        })?;
        let place = self.path.writable(workspace)?;
        let original = Original::load(workspace, place)?.unchanged_since_read()?;
        let size = count(bytes.len(), "byte");
        Ok(plan(place, original.replaced(bytes)?, size))
    }
}

fn plan(place: &Place, change: Change, size: String) -> Plan {
    let name = place.name();
    let report = match place.kind {
        None => format!("Created {name} ({size})."),
        Some(_) if change.changes_nothing() => format!("{name} already had this content."),
        Some(_) => format!("Replaced {name} ({size})."),
    };
    Plan { changes: vec![change], report }
}
