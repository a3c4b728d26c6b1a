//! The changes that undo would take back, as a unified diff.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use super::ledger::{Item, Ledger, Side, State};
use super::path::{RelPath, native};
use super::restore::{Desk, Restore};
use super::store::Store;
use super::{Checkpoints, Result};
use crate::protocol::OnConflict;
use crate::text::{count, harmless_line};

const DIFF_LIMIT: usize = 4 << 20;
const TEXT_LIMIT: usize = 1 << 20;
/// After this long a file's diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(500);

impl Checkpoints {
    /// Of the latest turn, or the latest of one session. A path for which `is_secret` holds is named
    /// without its content, and so is a renamed copy of it. File content is not made harmless.
    pub fn diff(&self, session: Option<&str>, is_secret: &dyn Fn(&Path) -> bool) -> Result<String> {
        let desk = Desk::open(self, Restore::Undo)?;
        let record = &desk.choose(Restore::Undo, OnConflict::Keep, session)?[0];
        let ledger = Ledger::load(&desk.store, record.ledger)?;
        let objects = |item: &Item| [item.before, item.after].into_iter().filter_map(State::object);
        let secrets = ledger.items.iter().filter(|(path, _)| is_secret(&native(path.bytes())));
        let hidden = secrets.flat_map(|(_, item)| objects(item));
        let hidden: HashSet<_> =
            hidden.filter(|&hash| desk.store.size_of(hash) != Some(0)).collect();

        let mut text: String = ledger.notes.iter().map(|note| format!("# {note}\n")).collect();
        for path in ledger.uncovered.keys() {
            text += &format!("# Changed, and not restorable: {}\n", label("", path));
        }
        let mut items = ledger.items.iter().filter(|(_, item)| item.side != Side::Before);
        while let Some((path, item)) = items.next() {
            let is_hidden = objects(item).any(|hash| hidden.contains(&hash));
            let shown = section(path, item, Some(&desk.store).filter(|_| !is_hidden))?;
            if text.len() + shown.len() > DIFF_LIMIT {
                let rest = count(items.count() + 1, "more path");
                text +=
                    &format!("# Not shown: {rest}. `tera-pilot undo --dry-run` lists them all.\n");
                break;
            }
            text += &shown;
        }
        Ok(text)
    }
}

fn label(side: &str, path: &RelPath) -> String {
    format!("{side}{}", harmless_line(&path.to_string()))
}

/// The mode as git writes it, with all of the permission bits.
fn mode(state: State) -> Option<u32> {
    match state {
        State::File { mode, .. } => Some(0o100_000 | mode),
        State::Link { .. } => Some(0o120_000),
        _ => None,
    }
}

/// Without a store, the content is withheld.
fn section(path: &RelPath, item: &Item, store: Option<&Store>) -> Result<String> {
    let (name, &Item { before, after, .. }) = (label("", path), item);
    if before.is_unread() || after.is_unread() {
        return Ok(format!("# Changed, and too large or not a regular file: {name}\n"));
    }
    let mut text = match (before, after) {
        (State::Folder { mode: old }, State::Folder { mode: new }) => {
            format!("# Folder mode changed from {old:o} to {new:o}: {name}\n")
        }
        (State::Folder { .. }, _) => format!("# Folder deleted: {name}\n"),
        (_, State::Folder { .. }) => format!("# Folder created: {name}\n"),
        _ => String::new(),
    };
    let (old_name, new_name) = (label("a/", path), label("b/", path));
    let modes = match (mode(before), mode(after)) {
        (None, None) => return Ok(text),
        (None, Some(new)) => format!("new file mode {new:o}\n"),
        (Some(old), None) => format!("deleted file mode {old:o}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ => String::new(),
    };
    text += &format!("diff --git {old_name} {new_name}\n{modes}");
    if before.object() == after.object() {
        return Ok(text);
    }
    let Some(store) = store else { return Ok(text + "# The content is secret, and not shown.\n") };
    let [old, new] = [before, after].map(|state| state.object().map(|hash| store.get(hash)));
    let (old, new) = (old.transpose()?, new.transpose()?);
    let old_name = if old.is_some() { &old_name } else { "/dev/null" };
    let new_name = if new.is_some() { &new_name } else { "/dev/null" };
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    if old.len().max(new.len()) > TEXT_LIMIT {
        return Ok(text + &format!("# Too long to show: {} bytes, now {}.\n", old.len(), new.len()));
    }
    let [Some(old), Some(new)] =
        [&old, &new].map(|bytes| str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
    else {
        return Ok(text + &format!("Binary files {old_name} and {new_name} differ\n"));
    };
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
    Ok(text + &diff.unified_diff().header(old_name, new_name).to_string())
}
