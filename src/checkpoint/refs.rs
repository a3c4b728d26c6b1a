//! What git's refs mean, where restoring their files one by one would go wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, SeekFrom};

use super::disk::{Disk, read_whole};
use super::git;
use super::ledger::Ledger;
use super::path::RelPath;

pub const PACKED: &[u8] = b"packed-refs";
pub const LIMIT: u64 = 256 << 20;
/// In a pack's index of version 2: the counts by first byte follow this, and the names those.
const INDEX_HEADER: u64 = 8;
const COUNTS: u64 = 256 * 4;

/// A ref that has a file of its own.
pub struct Loose<'a> {
    disk: &'a Disk,
    /// The git folder that it belongs to, which may be a submodule's.
    folder: RelPath,
    name: &'a [u8],
}

impl<'a> Loose<'a> {
    pub fn at(disk: &'a Disk, path: &'a RelPath) -> Option<Self> {
        let top = git::folder_of(path)?.names().count();
        let depth = top + path.names().skip(top).position(|name| name == b"refs")?;
        let folder = Some(path.first(depth)).filter(|folder| folder.split().1 != b"logs")?;
        Some(Self { disk, name: &path.bytes()[folder.bytes().len() + 1..], folder })
    }

    fn read(&self, path: &RelPath) -> Vec<u8> {
        self.disk.file(path).and_then(|file| read_whole(file, LIMIT)).unwrap_or_default()
    }

    /// Whether someone else has packed it, so that it lives on without its file.
    pub fn was_packed(&self, ledger: &Ledger) -> bool {
        let packed = self.folder.join(PACKED);
        !ledger.items.contains_key(&packed) && entries(&self.read(&packed)).contains_key(self.name)
    }

    /// In a work tree that the ledger knows nothing of, and that is not the project.
    pub fn is_checked_out(&self, ledger: &Ledger, own_branch: Option<&str>) -> bool {
        let trees = self.folder.join(b"worktrees");
        let linked = self.disk.names(&trees).unwrap_or_default().into_iter();
        let is_linked = self.folder.bytes() == super::path::OUTER_GIT;
        let main = Some(self.folder.clone()).filter(|_| is_linked);
        let mut heads = linked.map(|name| trees.join(&name)).chain(main).map(|it| it.join(b"HEAD"));
        self.name.strip_prefix(b"refs/heads/") != own_branch.map(str::as_bytes)
            && heads.any(|head| {
                !ledger.items.contains_key(&head)
                    && self.read(&head).trim_ascii().strip_prefix(b"ref: ") == Some(self.name)
            })
    }

    /// Whether `value` names an object that git has pruned, and that the ledger does not bring back.
    pub fn dangles(&self, value: &[u8], ledger: &Ledger) -> bool {
        let (digits, objects) = (value.trim_ascii(), self.folder.join(b"objects"));
        let Some(id) = hex::decode(digits).ok().filter(|id| id.len() >= 20) else { return false };
        let exists = |path: RelPath| self.disk.look(&path).is_ok_and(|look| look.stamp.exists());
        let next = ledger.items.range(objects.clone()..).next();
        let packs = self.disk.names(&objects.join(b"pack")).unwrap_or_default();
        let mut indexes = packs.iter().filter(|name| name.ends_with(b".idx"));
        exists(objects.clone())
            && !next.is_some_and(|(path, _)| path.is_at_or_below(&objects))
            && !exists(objects.join(b"info/alternates"))
            && !exists(objects.join(&digits[..2]).join(&digits[2..]))
            && !indexes.any(|name| {
                let index = self.disk.file(&objects.join(b"pack").join(name));
                index.and_then(|index| lists(index, &id)).unwrap_or(true)
            })
    }
}

fn lists(mut index: std::fs::File, id: &[u8]) -> std::io::Result<bool> {
    let mut read = |offset, bytes: &mut [u8]| {
        index.seek(SeekFrom::Start(offset)).and_then(|_| index.read_exact(bytes))
    };
    let (mut total, mut name) = ([0; 4], id.to_vec());
    read(INDEX_HEADER + COUNTS - 4, &mut total)?;
    let mut range = 0..u64::from(u32::from_be_bytes(total));
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        read(INDEX_HEADER + COUNTS + middle * id.len() as u64, &mut name)?;
        match name[..].cmp(id) {
            std::cmp::Ordering::Less => range.start = middle + 1,
            std::cmp::Ordering::Equal => return Ok(true),
            std::cmp::Ordering::Greater => range.end = middle,
        }
    }
    Ok(false)
}

/// Each ref's lines in `packed-refs`, by its name. The heading's name is empty.
fn entries(packed: &[u8]) -> BTreeMap<&[u8], Vec<u8>> {
    let (mut entries, mut name) = (BTreeMap::<_, Vec<u8>>::new(), &b""[..]);
    for line in packed.split_inclusive(|&byte| byte == b'\n') {
        if !matches!(line[0], b'#' | b'^') {
            name = line.splitn(2, |&byte| byte == b' ').last().unwrap_or(line).trim_ascii();
        }
        entries.entry(name).or_default().extend(line);
    }
    entries
}

/// `now`, with each ref that differs between `from` and `to` as in `to`. Also says whether all of
/// those were as in `from`.
pub fn merge_packed(now: &[u8], from: &[u8], to: &[u8]) -> (Vec<u8>, bool) {
    let [mut now, from, to] = [now, from, to].map(entries);
    let names: BTreeSet<_> = from.keys().chain(to.keys()).filter(|it| !it.is_empty()).collect();
    let mut is_clean = true;
    for &name in names.into_iter().filter(|&name| from.get(name) != to.get(name)) {
        is_clean &= now.remove(name).as_ref() == from.get(name);
        now.extend(to.get(name).map(|lines| (name, lines.clone())));
    }
    (now.into_values().flatten().collect(), is_clean)
}
