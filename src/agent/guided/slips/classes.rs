//! A pattern's class of characters with a sign more or less, as where one goes unescaped. Only the
//! signs count at which the failure's two texts part.

use similar::{ChangeTag, TextDiff};

use super::distinct;

/// Of each kind, so many are also tried alone.
const SINGLE_SIGNS: usize = 3;

/// Those that follow where the first two `quoted` texts differ, as after an escape, and those in
/// which they differ.
fn signs(quoted: &[String]) -> [Vec<char>; 2] {
    let [first, second, ..] = quoted else { return Default::default() };
    let (diff, mut was_changed) = (TextDiff::from_chars(first, second), false);
    let (mut following, mut changed) = (Vec::new(), Vec::new());
    for change in diff.iter_all_changes() {
        let is_changed = change.tag() != ChangeTag::Equal;
        let sign = change.value().chars().filter(|it| it.is_ascii_punctuation() || *it == ' ');
        match (std::mem::replace(&mut was_changed, is_changed), is_changed) {
            (_, true) => changed.extend(sign),
            (true, false) => following.extend(sign),
            (false, false) => {}
        }
    }
    [following, changed].map(distinct)
}

/// Each character, with the backslash that goes before it.
fn units(pattern: &str) -> Vec<String> {
    let (mut rest, mut all) = (pattern.chars(), Vec::new());
    while let Some(own) = rest.next() {
        all.push([own].into_iter().chain(rest.by_ref().take(usize::from(own == '\\'))).collect());
    }
    all
}

/// `members` with those of `signs` added that it lacks, and with those dropped that it has.
fn varied(members: &[String], signs: &[char]) -> [Vec<String>; 2] {
    let is = |member: &String, sign: &char| member.ends_with(*sign);
    let lacking = signs.iter().filter(|sign| !members.iter().any(|it| is(it, sign)));
    let written = |sign: &char| match "\\[]^-/".contains(*sign) {
        true => format!("\\{sign}"),
        false => sign.to_string(),
    };
    // A dash is a range unless it stands at an end, so it stays there.
    let at = members.len() - usize::from(members.last().is_some_and(|it| it == "-"));
    let more = [&members[..at], &Vec::from_iter(lacking.map(written)), &members[at..]].concat();
    let is_in_range = |at: usize| {
        (at.saturating_sub(1)..=at + 1)
            .any(|it| it > 0 && it + 1 < members.len() && members[it] == "-")
    };
    let kept = members.iter().enumerate();
    let kept = kept.filter(|(at, it)| is_in_range(*at) || !signs.iter().any(|sign| is(it, sign)));
    [more, kept.map(|(_, it)| it.clone()).collect()]
}

/// The likeliest first.
pub fn all(pattern: &str, quoted: &[String]) -> Vec<String> {
    let (units, signs) = (units(pattern), signs(quoted));
    let (mut classes, mut open) = (Vec::new(), None);
    for (at, unit) in units.iter().enumerate() {
        match (&**unit, open) {
            ("[", None) => open = Some(at + 1),
            ("^", Some(start)) if start == at && units[at - 1] == "[" => open = Some(at + 1),
            ("]", Some(start)) if start < at => classes.extend(open.take().map(|_| start..at)),
            _ => {}
        }
    }
    let mut all = Vec::new();
    for own in signs.iter().flat_map(|it| it.chunks(1).take(SINGLE_SIGNS).chain([&**it])) {
        for class in &classes {
            let kept = varied(&units[class.clone()], own).into_iter().filter(|it| !it.is_empty());
            all.extend(
                kept.map(|it| [&units[..class.start], &it, &units[class.end..]].concat().concat()),
            );
        }
    }
    all
}
