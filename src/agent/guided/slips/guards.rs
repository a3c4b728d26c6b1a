//! A line under a new condition. Many fixes send one kind of input another way. One run of the tests
//! shows whether that could mend the failing test at a line, and only there are conditions tried.

use super::super::dialect::{Check, is_closed};
use super::super::lead::{Diversion, Lead};
use super::super::oddities::Oddity;
use super::super::words::{is_word, words};
use super::site::Site;
use super::{Patch, distinct, plausible};
use crate::code::{Piece, Role, Span};

/// Of the values that a condition is about.
const MAX_SUBJECTS: usize = 5;
/// Of the ways in which its function is left elsewhere.
const MAX_EXITS: usize = 2;

/// With the odds of each.
fn diversions(site: &Site) -> Vec<(Diversion, f64)> {
    let (statement, mut all) = (site.statement().map(|(own, _)| own), Vec::new());
    if site.own.iter().any(|it| it.role == Role::Condition) {
        all.push((Diversion::Forced(false), 1.0));
        // A loop whose condition always holds never ends.
        let first = statement.and_then(|it| words(it.span.text).next());
        all.extend(
            (!matches!(first, Some("while" | "for"))).then_some((Diversion::Forced(true), 1.0)),
        );
    }
    if let Some(&Piece { role: Role::Statement { is_plain, is_in_loop, .. }, span, .. }) = statement
    {
        all.extend((is_plain && site.can_indent(span)).then_some((Diversion::Skipped, 0.7)));
        let end = if span.text.contains(';') { ";" } else { "" };
        let mut ways = Vec::from_iter(is_in_loop.then(|| format!("continue{end}")));
        let exits = site.exits();
        ways.extend(exits.is_empty().then(|| format!("return{end}")));
        ways.extend(exits.into_iter().take(MAX_EXITS).map(String::from));
        let left = |(way, rank)| (Diversion::Left(way), 0.4 / f64::from(rank));
        all.extend(ways.into_iter().filter(|it| it != span.text).zip(1..).map(left));
    }
    all
}

/// The diversion for each of `checks`.
fn patches(site: &Site, diversion: &Diversion, odds: f64, checks: &[Check]) -> Vec<Patch> {
    let (dialect, checks) = (site.dialect, checks.iter());
    let condition = site.own.iter().find(|it| it.role == Role::Condition).map(|it| it.span);
    match (diversion, condition, site.statement()) {
        (Diversion::Forced(true), Some(old), _) => {
            site.instead(old, odds, checks.map(|it| dialect.or(&it.holds, old.text)))
        }
        (Diversion::Forced(false), Some(old), _) => {
            site.instead(old, odds, checks.map(|it| dialect.and(&it.fails, old.text)))
        }
        (Diversion::Skipped, _, Some((&Piece { span: old, .. }, indents))) => {
            site.instead(old, odds, checks.map(|it| dialect.when(&it.fails, old.text, indents)))
        }
        (Diversion::Left(way), _, Some((&Piece { span: old, .. }, indents))) => {
            let guards = checks.map(|it| dialect.when(&it.holds, way, indents));
            site.instead(old, odds, guards.map(|it| format!("{it}\n{}{}", indents.0, old.text)))
        }
        _ => Vec::new(),
    }
}

pub fn probes(site: &Site) -> Vec<(Lead, Patch)> {
    let probe = |(diversion, odds)| {
        let patch = patches(site, &diversion, odds, &[site.dialect.always()]).pop()?;
        Some((Lead { file: site.file, line: site.line, diversion }, patch))
    };
    diversions(site).into_iter().filter_map(probe).collect()
}

/// The values that the line reads. A check of any other would divert it for no reason of its own.
fn subjects<'a>(site: &Site<'a>) -> Vec<&'a str> {
    let variables = &site.variables;
    let is_read = |span: Span| {
        let rest = &site.text[span.bytes().end..];
        !rest.starts_with('(') && !rest.starts_with(" = ") && !span.text.contains(['(', '\n'])
    };
    let own = site.own.iter().filter(|it| match it.role {
        Role::Variable => variables.contains(&it.span.text) && is_read(it.span),
        Role::Member { .. } | Role::Index { .. } => is_read(it.span),
        _ => false,
    });
    // A line that hands on several values has no more to do with one of them than with the others.
    let is_handed_on = |span: Span| {
        let before = site.text[..span.start].trim_end().chars().next_back();
        let after = site.text[span.bytes().end..].trim_start().chars().next();
        matches!(before.zip(after), Some(('(' | ',', ',') | (',', ')')))
    };
    let own = own.filter(|it| site.clues.speaks_of_null || !is_handed_on(it.span));
    let mut all = distinct(own.map(|it| it.span.text));
    all.truncate(MAX_SUBJECTS);
    all
}

/// `check` for `subject`, if it is about one variable.
fn about(site: &Site, check: &Check, subject: &str) -> Option<Check> {
    let [variable] = distinct(words(&check.holds).filter(|it| site.is_declared(it)))[..] else {
        return None;
    };
    let rename = |code: &str| {
        let parts = code.split_inclusive(|c| !is_word(c));
        String::from_iter(parts.map(|part| match part.trim_end_matches(|c| !is_word(c)) {
            word if word == variable => part.replacen(variable, subject, 1),
            _ => part.into(),
        }))
    };
    (variable != "self").then(|| Check { holds: rename(&check.holds), fails: rename(&check.fails) })
}

/// Each list has conditions of one kind, the likeliest first. None holds an input of the tests that
/// the code does not know already, which would suit those tests and no other.
fn conditions(site: &Site) -> [Vec<Check>; 4] {
    let (dialect, subjects) = (site.dialect, subjects(site));
    let both = |check: Check| [check.clone(), check.opposite()];
    let edges = subjects
        .iter()
        .flat_map(|it| dialect.is_null(it).into_iter().chain([dialect.is_empty(it)]));
    let inner = |text: &'_ str| text.trim_matches(['"', '\'']).to_owned();
    let is_known = |text: &&String| {
        inner(text).is_empty()
            || site
                .around
                .iter()
                .any(|it| it.role == Role::Text && inner(it.span.text) == inner(text))
    };
    let known = distinct(site.clues.texts.iter().filter(is_known));
    let equal = known.iter().flat_map(|text| subjects.iter().map(|it| dialect.equals(it, text)));

    let mut nearby = dialect.checks(site.around);
    let line = |check: &Check| {
        let is_it = |it: &&&Piece| [&check.holds, &check.fails].contains(&&it.span.text.into());
        site.near.iter().find(is_it).map_or(usize::MAX, |it| it.line.abs_diff(site.line))
    };
    nearby.sort_by_cached_key(line);
    nearby.retain(|it| line(it) > 0);
    let usable = nearby.iter().filter(|it| site.can_use(&it.holds)).cloned();
    let general =
        distinct(nearby.iter().filter(|it| !is_closed(&it.holds) || it.holds.ends_with(')')));
    let renamed = general
        .iter()
        .flat_map(|check| subjects.iter().take(2).filter_map(|it| about(site, check, it)));
    [
        distinct(edges),
        distinct(equal),
        distinct(usable.flat_map(both)),
        distinct(renamed.flat_map(both)),
    ]
}

fn led<'a>(site: &Site, leads: &'a [Lead]) -> Vec<&'a Lead> {
    leads.iter().filter(|it| (it.file, it.line) == (site.file, site.line)).collect()
}

/// A default for a variable that the line reads.
fn defaults(site: &Site, subject: &str, null: Check) -> Vec<Patch> {
    let is_read = site.own.iter().any(|it| it.role == Role::Variable && it.span.text == subject);
    let end = if site.dialect.is_python() { "" } else { ";" };
    let values = ["''", "[]", "{}", "0"].into_iter().filter(|_| is_read).zip(1..);
    let given = |(value, rank)| {
        let default = Diversion::Left(format!("{subject} = {value}{end}"));
        patches(site, &default, 0.2 / f64::from(rank), std::slice::from_ref(&null))
    };
    values.flat_map(given).collect()
}

pub fn all(site: &Site, leads: &[Lead]) -> Vec<Patch> {
    let (dialect, subjects, mut all) = (site.dialect, subjects(site), Vec::new());
    let nulls = Vec::from_iter(subjects.iter().filter_map(|it| dialect.is_null(it)));
    // There `!text` also holds for zero, null and false.
    let empty_text = |it| dialect.0.is_script().then(|| dialect.equals(it, "''"));
    let empties =
        subjects.iter().flat_map(|it| empty_text(it).into_iter().chain([dialect.is_empty(it)]));
    let empties = Vec::from_iter(empties);
    // A probe diverts every round of a loop and every call, so it can miss what one value needs.
    let null_odds = if site.clues.speaks_of_null { 0.4 } else { 0.02 };
    let empty_odds = if site.clues.speaks_of_empty { 0.2 } else { 0.01 };
    for (diversion, own) in diversions(site) {
        all.extend(plausible(patches(site, &diversion, own * null_odds, &nulls)));
        all.extend(plausible(patches(site, &diversion, own * empty_odds, &empties)));
    }
    if site.clues.speaks_of_null && (dialect.is_python() || dialect.0.is_script()) {
        all.extend(
            subjects.iter().zip(nulls).flat_map(|(it, null)| plausible(defaults(site, it, null))),
        );
    }
    for Lead { diversion, .. } in led(site, leads) {
        let [edges, equal, usable, renamed] = conditions(site);
        all.extend(plausible(patches(site, diversion, 0.6, &edges)));
        all.extend(plausible(patches(site, diversion, 0.5, &equal)));
        all.extend(patches(site, diversion, 0.4, &usable));
        all.extend(patches(site, diversion, 0.25, &renamed));
    }
    all
}

/// Each diversion, for the edge values that only failing tests bring to the line.
pub fn for_oddities(site: &Site, oddities: &[Oddity]) -> Vec<Patch> {
    let own =
        oddities.iter().filter(|it| it.is_edge && (it.file, it.line) == (site.file, site.line));
    let own = own.filter(|it| subjects(site).contains(&&*it.subject));
    let diverted = |it: &Oddity| {
        let (strength, check) = (it.strength, [it.check.clone()]);
        let all = diversions(site).into_iter();
        all.flat_map(move |(way, odds)| patches(site, &way, odds * strength, &check))
    };
    own.flat_map(diverted).collect()
}

/// Each of `checks` and its opposite, for the diversions that are known to help, or else for the
/// line's likeliest.
pub fn under(site: &Site, leads: &[Lead], checks: &[Check]) -> Vec<Patch> {
    let checks = Vec::from_iter(checks.iter().flat_map(|it| [it.clone(), it.opposite()]));
    let mut ways = Vec::from_iter(led(site, leads).into_iter().map(|it| it.diversion.clone()));
    if ways.is_empty() {
        ways.extend(diversions(site).into_iter().take(2).map(|(diversion, _)| diversion));
    }
    ways.iter().flat_map(|it| patches(site, it, 1.0, &checks)).collect()
}
