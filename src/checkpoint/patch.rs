//! A turn's changes as a patch that `git apply` takes. `diff` is for people, and leaves out what
//! they cannot read; this is exact to the byte, for binary files too.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use similar::{Algorithm, DiffTag};

use super::ledger::{Item, Ledger, State};
use super::path::{RelPath, native};
use super::restore::{Desk, Restore};
use super::rules::{Layer, Rules};
use super::store::Store;
use super::tree::Stamp;
use super::{Checkpoints, Result, at};
use crate::protocol::OnConflict;

/// After this long a file's hunks are still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(500);
const CONTEXT_LINES: usize = 3;
const LINK_MODE: u32 = 0o120_000;

impl Checkpoints {
    /// The patch, and a sentence for each change that is not in it. What git ignores is left out
    /// without a word. `turn` is the session's latest.
    pub fn patch(
        &self,
        session: &str,
        turn: u32,
        is_secret: &dyn Fn(&Path) -> bool,
    ) -> Result<(Vec<u8>, Vec<String>)> {
        let desk = Desk::open(self, Restore::Undo)?;
        let records = desk.choose(Restore::Rewind(turn), OnConflict::Keep, Some(session))?;
        let Some(record) = records.last() else { return Ok(Default::default()) };
        let ledger = Ledger::load(&desk.store, record.ledger)?;
        let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority());
        let (root, rules) = (root.map_err(at(&self.root))?, Rules::new(&self.root));
        let belongs = |path: &RelPath| {
            path.leads_to(&rules.tracked())
                || !is_ignored(&rules, None, &root, &RelPath::default(), path)
        };

        let states = |item: &Item| [item.original.unwrap_or(item.before), item.after];
        let objects = |item: &Item| states(item).into_iter().filter_map(State::object);
        let is_secret = |path: &RelPath| is_secret(&native(path.bytes()));
        let secrets = ledger.items.iter().filter(|(path, _)| is_secret(path));
        let secrets = secrets.flat_map(|(_, item)| objects(item));
        let secrets: HashSet<_> =
            secrets.filter(|&hash| desk.store.size_of(hash) != Some(0)).collect();

        let (mut patch, mut gaps) = (Vec::new(), ledger.notes.clone());
        let uncovered = ledger.uncovered.keys().filter(|path| belongs(path));
        gaps.extend(uncovered.map(|path| format!("{path} changed, and is in no snapshot")));
        for (path, item) in ledger.items.iter().filter(|(path, _)| belongs(path)) {
            let [before, after] = states(item);
            if before.is_unread() || after.is_unread() {
                gaps.push(format!("{path} changed, and is too large or no regular file"));
            } else if is_secret(path) || objects(item).any(|hash| secrets.contains(&hash)) {
                gaps.push(format!("{path} changed, and is secret"));
            } else {
                let [before, after] = [before, after].map(|state| blob(state, &desk.store));
                write_change(&mut patch, path, before?, after?);
            }
        }
        Ok((patch, gaps))
    }
}

/// Goes down from `folder`, which is open as `dir`, to `path`.
fn is_ignored(
    rules: &Rules,
    above: Option<&Layer>,
    dir: &Dir,
    folder: &RelPath,
    path: &RelPath,
) -> bool {
    let Some(name) = path.names().nth(folder.names().count()) else { return false };
    let (layer, entry) = (Layer::new(above, dir, folder), folder.join(name));
    let stamp = dir.symlink_metadata(native(name)).map(|found| Stamp::of(&found));
    rules.ignores(Some(&layer), &entry, stamp.unwrap_or_default())
        || match dir.open_dir_nofollow(native(name)) {
            Ok(inner) => is_ignored(rules, Some(&layer), &inner, &entry, path),
            Err(_) => entry != *path && rules.ignores(Some(&layer), path, Stamp::default()),
        }
}

/// A file or link as git knows it. Git knows no folders, and of the permissions only one bit.
#[derive(PartialEq)]
struct Blob {
    mode: u32,
    bytes: Vec<u8>,
}

fn blob(state: State, store: &Store) -> Result<Option<Blob>> {
    let (mode, hash) = match state {
        State::File { content, mode } if mode & 0o100 == 0 => (0o100_644, content),
        State::File { content, .. } => (0o100_755, content),
        State::Link { target } => (LINK_MODE, target),
        _ => return Ok(None),
    };
    Ok(Some(Blob { mode, bytes: store.get(hash)? }))
}

fn write_change(patch: &mut Vec<u8>, path: &RelPath, before: Option<Blob>, after: Option<Blob>) {
    let modes = match (&before, &after) {
        (Some(old), Some(new)) if (old.mode == LINK_MODE) != (new.mode == LINK_MODE) => {
            write_change(patch, path, before, None);
            return write_change(patch, path, None, after);
        }
        _ if before == after => return,
        (Some(old), Some(new)) if old.mode != new.mode => {
            format!("old mode {:o}\nnew mode {:o}\n", old.mode, new.mode)
        }
        (None, Some(new)) => format!("new file mode {:o}\n", new.mode),
        (Some(old), None) => format!("deleted file mode {:o}\n", old.mode),
        _ => String::new(),
    };
    let (old_name, new_name) = (quoted("a/", path), quoted("b/", path));
    patch.extend(format!("diff --git {old_name} {new_name}\n{modes}").bytes());
    let old_name = if before.is_some() { &old_name } else { "/dev/null" };
    let new_name = if after.is_some() { &new_name } else { "/dev/null" };
    let [old, new] = [before, after].map(|blob| blob.map(|blob| blob.bytes).unwrap_or_default());
    if old != new {
        patch.extend(format!("--- {old_name}\n+++ {new_name}\n").bytes());
        write_hunks(patch, &old, &new);
    }
}

/// As git quotes a name that is not plain.
fn quoted(side: &str, path: &RelPath) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let escaped = path.bytes().iter().map(|byte| match is_plain(byte) || *byte == b' ' {
        true => char::from(*byte).to_string(),
        false => format!("\\{byte:03o}"),
    });
    let name: String = escaped.collect();
    if path.bytes().iter().all(is_plain) {
        format!("{side}{name}")
    } else {
        format!("\"{side}{name}\"")
    }
}

/// A line ends at a newline and nowhere else, and may hold any byte.
fn write_hunks(patch: &mut Vec<u8>, old: &[u8], new: &[u8]) {
    let [old, new] =
        [old, new].map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let deadline = Some(Instant::now() + PATIENCE);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    // Only the lengths of the operations are relied on, so each line is placed by counting.
    let mut lines: Vec<(u8, usize, usize)> = Vec::new();
    let (mut from, mut to) = (0, 0);
    for (tag, removed, added) in operations.iter().map(|operation| operation.as_tag_tuple()) {
        if tag == DiffTag::Equal {
            lines.extend((0..removed.len()).map(|n| (b' ', from + n, to + n)));
        } else {
            lines.extend((0..removed.len()).map(|n| (b'-', from + n, to)));
            lines.extend((0..added.len()).map(|n| (b'+', from + removed.len(), to + n)));
        }
        (from, to) = (from + removed.len(), to + added.len());
    }
    let changed: Vec<usize> = (0..lines.len()).filter(|&index| lines[index].0 != b' ').collect();
    for run in changed.chunk_by(|one, next| next - one <= 2 * CONTEXT_LINES + 1) {
        let end = (run[run.len() - 1] + CONTEXT_LINES + 1).min(lines.len());
        let hunk = &lines[run[0].saturating_sub(CONTEXT_LINES)..end];
        let range = |start: usize, other_side: u8| {
            let length = hunk.iter().filter(|(sign, ..)| *sign != other_side).count();
            format!("{},{length}", start + usize::from(length > 0))
        };
        let (_, from, to) = hunk[0];
        patch.extend(format!("@@ -{} +{} @@\n", range(from, b'+'), range(to, b'-')).bytes());
        for &(sign, from, to) in hunk {
            let line = if sign == b'+' { new[to] } else { old[from] };
            patch.push(sign);
            patch.extend(line);
            if !line.ends_with(b"\n") {
                patch.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
}
