//! Changes that need no model. Testing one takes a moment, where a small model takes a quarter of a
//! minute for each line. They are the kinds that studies of one-line fixes find most often, and are
//! made of what the code and the failing test already hold.
//!
//! A `site` is a suspect line. `swaps` change one of its pieces, `statements` the whole of it, and
//! `guards` put it under a condition. `retouch` tries the swaps on a model's lines.

mod classes;
mod clues;
mod guards;
mod retouch;
mod site;
mod statements;
mod swaps;

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{ChangeTag, TextDiff};

use self::clues::Clues;
use self::retouch::changed_lines;
pub use self::retouch::{hoisted, is_canned, repeated, retouched};
use self::site::Site;
use super::candidates::Candidate;
use super::dialect::Dialect;
use super::failure::Failure;
use super::files::Files;
use super::lead::{Diversion, Lead};
use super::oddities::Oddity;
use super::places::{Passage, odds};
use crate::code::Source;

const MAX_ALTERNATIVES: usize = 40;
const MAX_LINES: usize = 80;
/// The turn cannot be stopped meanwhile. Less likely lines are left out after it.
const MAX_MAKING_TIME: Duration = Duration::from_secs(3);
const PROBED_LINES: usize = 24;
/// Of the conditions in one reply.
const MAX_BORROWED: usize = 3;

#[derive(Clone, Debug)]
pub struct Patch {
    /// Its place in `Files`.
    pub file: usize,
    /// Some bytes of the file, and what takes their place.
    edits: Vec<(Range<usize>, String)>,
    /// How likely it is to be the fix, compared with others.
    pub odds: f64,
    /// Whether it makes sense by itself, as the opposite operator or a check for null does. Any other
    /// may pass only because it puts its line out of action, as `+= 0` does.
    is_plausible: bool,
}

/// Each once, in their order, and no more than are worth trying.
fn distinct<T: PartialEq>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let (mut all, mut kept) = (all.into_iter(), Vec::new());
    while kept.len() < MAX_ALTERNATIVES
        && let Some(one) = all.next()
    {
        if !kept.contains(&one) {
            kept.push(one);
        }
    }
    kept
}

fn plausible(patches: Vec<Patch>) -> Vec<Patch> {
    patches.into_iter().map(|it| Patch { is_plausible: true, ..it }).collect()
}

impl Patch {
    fn applied(&self, text: &str) -> String {
        let (mut text, mut edits) = (text.to_owned(), self.edits.clone());
        edits.sort_by_key(|(bytes, _)| bytes.start);
        edits.into_iter().rev().for_each(|(bytes, new)| text.replace_range(bytes, &new));
        text
    }

    pub fn candidate(&self, files: &Files) -> Candidate {
        Candidate { file: self.file, text: self.applied(&files.0[self.file].text) }
    }

    /// Patches that put its lines out of action. If the tests pass with one, they cannot tell this
    /// from a deletion.
    pub fn voids(&self, files: &Files) -> Vec<Self> {
        let text = &files.0[self.file].text;
        let edits = self.edits.iter().filter(|_| !self.is_plausible);
        let lines =
            edits.map(|(bytes, _)| (self.file, text[..bytes.start].matches('\n').count(), 1.0));
        let probes = at_sites(files, &Clues::default(), &Vec::from_iter(lines), guards::probes);
        probes.into_iter().map(|(_, patch)| patch).collect()
    }

    /// Both, if they are apart in one file and each makes sense, or they make the same change. Any
    /// two others would pass by luck.
    pub fn with(&self, other: &Self) -> Option<Self> {
        let are_apart = self.edits.iter().all(|(own, _)| {
            other.edits.iter().all(|(it, _)| own.end < it.start || it.end < own.start)
        });
        let (edits, is_plausible) =
            ([&self.edits[..], &other.edits].concat(), self.is_plausible && other.is_plausible);
        let are_alike = self.edits[0].1 == other.edits[0].1;
        (self.file == other.file && are_apart && (is_plausible || are_alike)).then_some(Self {
            edits,
            is_plausible,
            ..*self
        })
    }
}

/// What `make` gives for each of `lines`, which are a file's place, a line and its odds.
fn at_sites<T>(
    files: &Files,
    clues: &Clues,
    lines: &[(usize, usize, f64)],
    make: impl Fn(&Site) -> Vec<T>,
) -> Vec<T> {
    let (began, mut all) = (Instant::now(), Vec::new());
    for (at, file) in files.0.iter().enumerate() {
        let mut own = lines.iter().filter(|it| it.0 == at).peekable();
        if let Some(source) = own.peek().and_then(|_| Source::of(&file.path, &file.text)) {
            let pieces = source.pieces();
            let own = own.take_while(|_| began.elapsed() < MAX_MAKING_TIME);
            let sites = own.filter_map(|&place| Site::new(&source, &pieces, clues, place));
            all.extend(sites.flat_map(|site| make(&site)));
        }
    }
    all
}

fn likeliest(passages: &[Passage], most: usize) -> Vec<(usize, usize, f64)> {
    let mut lines = Vec::new();
    for passage in passages {
        lines.extend(passage.suspects.iter().map(|&(line, it)| (passage.file, line, odds(it))));
    }
    lines.sort_by(|a, b| b.2.total_cmp(&a.2));
    lines.truncate(most);
    lines
}

/// Each way to divert the suspect lines, with a patch that always does, the likeliest first.
/// Such a patch is no fix. It shows whether a condition there could be one.
pub fn probes(files: &Files, passages: &[Passage]) -> Vec<(Lead, Patch)> {
    let lines = likeliest(passages, PROBED_LINES);
    let mut all = at_sites(files, &Clues::default(), &lines, guards::probes);
    all.sort_by(|a, b| b.1.odds.total_cmp(&a.1.odds));
    all
}

/// For each condition that the kept changes have written, the probes that force it.
pub fn of_changes(files: &Files) -> Vec<(Lead, Patch)> {
    let mut lines = Vec::new();
    for (at, file) in files.0.iter().enumerate().filter(|(_, it)| it.is_changed()) {
        let diff = TextDiff::from_lines(file.stored.as_deref().unwrap_or_default(), &file.text);
        let added = diff.iter_all_changes().filter(|it| it.tag() == ChangeTag::Insert);
        lines.extend(added.filter_map(|it| Some((at, it.new_index()?, 1.0))));
    }
    let mut all = at_sites(files, &Clues::default(), &lines, guards::probes);
    all.retain(|(lead, _)| matches!(lead.diversion, Diversion::Forced(_)));
    all
}

/// The likeliest last. Some may not parse.
pub fn corrections(
    files: &Files,
    failure: &Failure,
    passages: &[Passage],
    leads: &[Lead],
    oddities: &[Oddity],
) -> Vec<Patch> {
    let (clues, lines) = (Clues::of(files, failure), likeliest(passages, MAX_LINES));
    let mut all = at_sites(files, &clues, &lines, |site| {
        let guards = [guards::all(site, leads), guards::for_oddities(site, oddities)].concat();
        [swaps::all(site), statements::all(site), guards].concat()
    });
    // On top of a change that mends only some tests, any other would pass by luck.
    let is_second = files.0.iter().any(|file| file.is_changed());
    all.retain(|it| it.is_plausible || !is_second);
    all.sort_by(|a, b| b.odds.total_cmp(&a.odds));
    all.reverse();
    all
}

/// The conditions that `candidate` adds, each way round, at `spot` and at the leads. A small model
/// often has the right condition, and the wrong sense or place for it.
pub fn rearranged(files: &Files, candidate: &Candidate, spot: usize, leads: &[Lead]) -> Vec<Patch> {
    let file = &files.0[candidate.file];
    let Some(source) = Source::of(&file.path, &candidate.text) else { return Vec::new() };
    let (lines, mut changed) = (changed_lines(&file.text, &candidate.text), source.pieces());
    changed.retain(|it| lines.contains(&it.line));
    let (before, mut checks) = (file.part(&(spot..spot + 1)), Vec::new());
    for check in Dialect(source.language()).checks(&changed) {
        if !before.contains(&check.holds) && checks.len() < MAX_BORROWED {
            checks.push(check);
        }
    }
    let led = leads.iter().filter(|it| it.file == candidate.file).map(|it| it.line);
    let mut places = Vec::from_iter(led.map(|line| (candidate.file, line, 1.0)));
    if places.iter().all(|it| it.1 != spot) {
        places.push((candidate.file, spot, 1.0));
    }
    at_sites(files, &Clues::default(), &places, |site| guards::under(site, leads, &checks))
}
