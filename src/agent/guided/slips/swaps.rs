//! One piece of a line for another: an operator, a name, a literal or an argument.
//!
//! The figures are odds: 1 for the likeliest kind of slip, and less for the rarer.

use super::super::dialect::{is_closed, joins};
use super::super::words::{is_word, mentions};
use super::site::{Site, alike};
use super::{Patch, classes, plausible};
use crate::code::{Piece, Role, Span};

/// Each may have been typed for another of its row.
const CONFUSED: &[&[&str]] = &[
    &["<", "<=", ">", ">="],
    &["==", "!="],
    &["===", "!=="],
    &["and", "or"],
    &["&&", "||"],
    &["+", "-"],
    &["*", "/", "//", "%"],
    &["+=", "-="],
    &["|", "&"],
    &["<<", ">>"],
    &["..", "..="],
    &["is", "is not"],
    &["in", "not in"],
    &["True", "False"],
    &["true", "false"],
    &["min", "max"],
    &["any", "all"],
    &["some", "every"],
    &["floor", "ceil", "round"],
    &["int", "round"],
    &["startswith", "endswith"],
    &["startsWith", "endsWith"],
    &["strip", "lstrip", "rstrip"],
    &["split", "rsplit"],
    &["find", "rfind"],
    &["indexOf", "lastIndexOf"],
    &["lower", "upper"],
    &["toLowerCase", "toUpperCase"],
    &["append", "extend"],
    &["push", "unshift"],
    &["pop", "shift"],
    &["keys", "values", "items"],
];
const PYTHON_TYPES: [&str; 7] = ["str", "list", "int", "tuple", "dict", "float", "set"];
const MAX_SIGN_BYTES: usize = 3;
const PATTERN_ODDS: f64 = 0.15;
const CLASS_ODDS: f64 = 0.6;
/// How alike a text must be to the one that it replaces.
const ALIKE: f64 = 0.5;

fn confused(site: &Site, word: Span, odds: f64) -> Vec<Patch> {
    let Some(row) = CONFUSED.iter().find(|row| row.contains(&word.text)) else { return Vec::new() };
    // Its partner first, and for a comparison then its mirror image.
    let own = row.iter().take_while(|it| **it != word.text).count();
    let row = (1..=3).filter_map(|step| row.get(own ^ step));
    site.instead(word, odds, row.copied().filter(|it| *it != "//" || site.dialect.is_python()))
}

fn exchanged(site: &Site, odds: f64, first: Span, second: Span) -> Vec<Patch> {
    let edits = vec![(first.bytes(), second.text.into()), (second.bytes(), first.text.into())];
    vec![site.patch(odds, edits)]
}

fn off_by_one(site: &Site, number: Span, odds: f64) -> Vec<Patch> {
    let is_counted = number.text.contains(|c: char| c.is_alphabetic())
        && !number.text.contains(['"', '\'', '=', '\n'])
        && !number.text.ends_with(" 1");
    let texts = ["- 1", "+ 1"].map(|step| format!("{} {step}", number.text));
    site.instead(number, odds, texts.into_iter().filter(|_| is_counted))
}

fn operation(site: &Site, whole: Span, [left, operator, right]: [Span; 3]) -> Vec<Patch> {
    if operator.text == "+" && [left, right].iter().any(|it| it.text.ends_with(['"', '\''])) {
        return Vec::new();
    }
    let mut all = plausible(confused(site, operator, 1.0));
    all.extend(match operator.text {
        "+" | "-" if right.text == "1" => site.instead(whole, 0.8, [left.text]),
        "-" | "/" | "//" | "%" => exchanged(site, 0.3, left, right),
        "<" | "<=" | ">" | ">=" => {
            [off_by_one(site, right, 0.1), site.instead(operator, 0.1, ["==", "!="])].concat()
        }
        "==" | "===" | "!=" | "!==" if right.text.parse::<i64>().is_ok() => {
            site.instead(operator, 0.3, [">", "<=", ">=", "<"])
        }
        "==" if site.dialect.0.is_script() => site.instead(operator, 0.3, ["==="]),
        "+=" => site.instead(operator, 0.3, ["="]),
        "=" => site.instead(operator, 0.05, ["+="]),
        word if joins(word) => site.instead(whole, 0.15, [left.text, right.text]),
        _ => Vec::new(),
    });
    all
}

fn call(site: &Site, whole: Span, callee: Span, arguments: &[Span]) -> Vec<Patch> {
    let mut all = confused(site, callee, 1.0);
    let calls = || {
        site.near.iter().filter_map(|it| match &it.role {
            Role::Call { callee, arguments } => Some((callee.text, arguments)),
            _ => None,
        })
    };
    let with = |list: &[&str]| format!("{}({})", callee.text, list.join(", "));
    let own = Vec::from_iter(arguments.iter().map(|it| it.text));
    if !callee.text.contains('.') {
        let others = calls().filter(|(it, list)| !it.contains('.') && list.len() == own.len());
        all.extend(site.instead(callee, 0.15, alike(callee.text, 0.0, others.map(|it| it.0))));
    }
    if ["Error", "Exception"].iter().any(|end| callee.text.ends_with(end)) {
        all.extend(site.instead(callee, 1.0, &site.clues.expected));
    }
    if whole.text.contains('\n') {
        return all;
    }
    if let ("isinstance", &[_, types]) = (callee.text, arguments) {
        let checked =
            calls().filter(|(it, _)| *it == callee.text).filter_map(|(_, list)| list.get(1));
        let others = checked.flat_map(|it| it.text.trim_matches(['(', ')']).split(", "));
        let others = PYTHON_TYPES.into_iter().chain(others).filter(|it| !mentions(types.text, it));
        let known = types.text.trim_matches(['(', ')']);
        all.extend(site.instead(types, 0.4, others.map(|it| format!("({known}, {it})"))));
    }
    for (at, &argument) in arguments.iter().enumerate() {
        all.extend(
            arguments.get(at + 1).into_iter().flat_map(|&it| exchanged(site, 0.2, argument, it)),
        );
        let counts =
            ["range", "slice", "substring", "splice"].iter().any(|it| callee.text.ends_with(it));
        all.extend(off_by_one(site, argument, if counts { 0.4 } else { 0.02 }));
        all.extend(wrapped(site, argument, 0.5));
    }
    // What other calls pass besides, or else a variable that this one does not pass.
    let longer = calls().filter(|(it, list)| *it == callee.text && list.len() > own.len());
    let more = longer.flat_map(|(_, list)| list[own.len()..].iter().map(|it| it.text));
    let more = more.filter(|it| site.can_use(it) && !own.contains(it));
    all.extend(site.instead(whole, 0.5, more.map(|it| with(&[&own[..], &[it]].concat()))));
    let unused = site.variables.clone().into_iter().filter(|it| !own.contains(it));
    all.extend(site.instead(whole, 0.03, unused.map(|it| with(&[&own[..], &[it]].concat()))));
    if let [rest @ .., _] = &own[..] {
        all.extend(site.instead(whole, 0.08, (!rest.is_empty()).then(|| with(rest))));
    }
    let inner = match own[..] {
        [only] => Some(only).filter(|it| is_closed(it)),
        [] => callee.text.rsplit_once('.').map(|(object, _)| object),
        _ => None,
    };
    let is_statement = site.statement().is_some_and(|(it, _)| it.span.start == whole.start);
    all.extend(site.instead(whole, 0.08, inner.filter(|_| !is_statement)));
    all
}

/// Converted, or passed through a function or method that the code nearby uses.
fn wrapped(site: &Site, value: Span, odds: f64) -> Vec<Patch> {
    let is_literal =
        |it: &Piece| it.span == value && matches!(it.role, Role::Number | Role::Truth | Role::Text);
    if value.text.contains(['\n', '=', '/']) || site.own.iter().any(is_literal) {
        return Vec::new();
    }
    let conversions: &[&str] = match site.dialect.0 {
        _ if site.dialect.is_python() => &PYTHON_TYPES,
        language if language.is_script() => &["String", "Number"],
        _ => &[],
    };
    let is_mistyped = ["TypeError", "AttributeError"]
        .iter()
        .any(|it| site.clues.raised.iter().any(|own| own == it));
    let converted = conversions.iter().map(|name| format!("{name}({})", value.text));
    let used = site.near.iter().filter_map(|it| match &it.role {
        Role::Call { callee, arguments } if site.can_use(callee.text) => match arguments.len() {
            0 if is_closed(value.text) => {
                Some(format!("{}.{}()", value.text, callee.text.rsplit_once('.')?.1))
            }
            1 if !callee.text.contains(['.', '\n']) && it.line != site.line => {
                Some(format!("{}({})", callee.text, value.text))
            }
            _ => None,
        },
        _ => None,
    });
    let converted = site.instead(value, odds * if is_mistyped { 0.6 } else { 0.06 }, converted);
    [converted, site.instead(value, odds * 0.08, used)].concat()
}

fn member(site: &Site, object: Span, name: Span) -> Vec<Patch> {
    let is_called = |name: Span| site.text[name.bytes().end..].starts_with('(');
    let others = site.near.iter().filter_map(|it| match it.role {
        Role::Member { object: same, name: other } if same.text == object.text => {
            (is_called(other) == is_called(name)).then_some(other.text)
        }
        _ => None,
    });
    let is_own = ["self", "this"].contains(&object.text);
    [
        confused(site, name, 0.8),
        site.instead(name, 0.25, alike(name.text, 0.0, others)),
        if is_own || !is_called(name) { Vec::new() } else { wrapped(site, object, 1.0) },
    ]
    .concat()
}

/// A large round number was chosen, and is at most a zero off. One more would only bend a rounding.
fn numbers(typed: i64) -> Vec<i64> {
    let mut all = Vec::new();
    let is_round = typed > 0 && typed % 10 == 0;
    if !is_round || typed < 100 {
        all.extend([typed + 1, typed - 1]);
    }
    if is_round {
        all.extend([typed * 10, typed / 10]);
    }
    all
}

/// Anchored or not, and with `+` for `*`.
fn patterns(pattern: &str) -> Vec<String> {
    let bare = pattern.trim_start_matches('^').trim_end_matches('$');
    let grouped = if bare.contains('|') { format!("({bare})") } else { bare.into() };
    let mut all = vec![format!("^{grouped}$"), format!("^{grouped}"), format!("{grouped}$")];
    all.push(bare.into());
    for (at, sign) in pattern.match_indices(['+', '*']) {
        let other = if sign == "+" { "*" } else { "+" };
        if !pattern[..at].ends_with('\\') {
            all.push(format!("{}{other}{}", &pattern[..at], &pattern[at + 1..]));
        }
    }
    all
}

fn pattern(site: &Site, old: Span) -> Vec<Patch> {
    let classes = site.instead(old, CLASS_ODDS, classes::all(old.text, &site.clues.quoted));
    [site.instead(old, PATTERN_ODDS, patterns(old.text)), classes].concat()
}

/// What the literal must be for the failure's actual text to become the expected one.
fn expected(site: &Site, inner: &str) -> Vec<String> {
    let (quoted, mut all) = (&site.clues.quoted, Vec::new());
    for (before, after) in quoted.iter().filter_map(|actual| actual.split_once(inner)) {
        let middles = quoted.iter().filter_map(|it| it.strip_prefix(before)?.strip_suffix(after));
        all.extend(middles.map(String::from));
    }
    all
}

fn text(site: &Site, old: Span) -> Vec<Patch> {
    let Some((prefix, rest)) = old.text.split_once(['"', '\'']) else { return Vec::new() };
    let Some(text) = rest.strip_suffix(['"', '\'']) else { return Vec::new() };
    let inner = Span { start: old.start + prefix.len() + 1, text };
    if prefix == "r" {
        return pattern(site, inner);
    }
    let tested = site.clues.texts.iter().map(String::as_str);
    let nearby = site.near.iter().filter(|it| it.role == Role::Text).map(|it| it.span.text);
    let nearby = nearby.filter(|it| it.len().abs_diff(old.text.len()) < 4);
    let mut all = site.instead(old, 0.06, alike(old.text, 0.0, nearby));
    // Compared with a test's own input, the code would suit that test and no other.
    let compares = |it: &Piece| match it.role {
        Role::Operation { operator, .. } => {
            ["==", "!=", "in"].iter().any(|it| operator.text.contains(it))
        }
        _ => it.role == Role::Condition,
    };
    if site.own.iter().any(|it| compares(it) && it.span.bytes().contains(&old.start)) {
        return all;
    }
    let is_sign = |it: &str| it.len() <= MAX_SIGN_BYTES && !it.contains(is_word);
    if is_sign(text) {
        all.extend(site.instead(inner, 0.4, site.clues.quoted.iter().filter(|it| is_sign(it))));
    }
    if !text.is_empty() {
        all.extend(site.instead(inner, 2.0, expected(site, text)));
        all.extend(site.instead(old, 0.4, alike(old.text, ALIKE, tested)));
    }
    all
}

fn of(site: &Site, piece: &Piece) -> Vec<Patch> {
    let span = piece.span;
    match &piece.role {
        &Role::Operation { left, operator, right } => {
            operation(site, span, [left, operator, right])
        }
        Role::Negation { operand } => plausible(site.instead(span, 1.0, [operand.text])),
        Role::Condition => {
            let checks = site.dialect.checks(site.own);
            let own = checks.iter().filter(|it| is_closed(&it.holds));
            let mut all = Vec::new();
            for check in own {
                let mut within =
                    site.own.iter().map(|it| it.span).filter(|it| it.start >= span.start);
                let Some(old) = within.find(|it| it.text == check.holds) else { continue };
                all.extend(site.instead(old, 0.8, [&check.fails]));
                // Zero and the empty text are false too, which is often not meant.
                let is_value = !check.holds.ends_with(')') && !check.holds.starts_with('!');
                let null = site.dialect.is_null(&check.holds).filter(|_| is_value);
                all.extend(site.instead(old, 0.3, null.map(|it| it.fails)));
            }
            plausible(all)
        }
        &Role::Choice { then, otherwise } => exchanged(site, 0.4, then, otherwise),
        Role::Call { callee, arguments } => call(site, span, *callee, arguments),
        &Role::Member { object, name } => member(site, object, name),
        Role::Bound => off_by_one(site, span, 0.4),
        Role::Value => [off_by_one(site, span, 0.04), wrapped(site, span, 1.0)].concat(),
        Role::Variable => {
            let mut others = site.variables.clone();
            let is_local = others.contains(&span.text);
            others.retain(|_| is_local);
            // As in `width=height`, where there is a `width` too.
            let before =
                site.text[..span.start].trim_end().strip_suffix(['=', ':']).unwrap_or_default();
            let is_label = |name: &&str| {
                let rest = before.trim_end().strip_suffix(*name);
                rest.is_some_and(|it| it.trim_end().ends_with(['(', ',', '.']))
            };
            let namesake = others.iter().copied().filter(is_label);
            [site.instead(span, 2.0, namesake), site.instead(span, 0.25, others.clone())].concat()
        }
        Role::Number => {
            let near = span.text.parse::<u32>().into_iter().flat_map(|it| numbers(it.into()));
            site.instead(span, 0.7, near.map(|it| it.to_string()))
        }
        Role::Truth => confused(site, span, 0.8),
        Role::Text => text(site, span),
        Role::Pattern => {
            let closing = Span { start: span.bytes().end, text: "/" };
            let flagless = site.text[closing.start..]
                .strip_prefix('/')
                .is_some_and(|it| !it.starts_with(is_word));
            let flags = site.instead(closing, 0.08, ["/g", "/i"].into_iter().filter(|_| flagless));
            [pattern(site, span), flags].concat()
        }
        Role::Caught => {
            let caught = span.text.trim_matches(['(', ')']);
            site.instead(span, 2.0, site.clues.raised.iter().map(|it| format!("({caught}, {it})")))
        }
        Role::Index { object } if site.clues.raised.iter().any(|it| it == "KeyError") => {
            let key = span.text[object.text.len()..]
                .strip_prefix('[')
                .and_then(|it| it.strip_suffix(']'));
            site.instead(span, 1.0, key.map(|key| format!("{}.get({key})", object.text)))
        }
        Role::Index { .. } | Role::Binding | Role::Statement { .. } => Vec::new(),
    }
}

pub fn all(site: &Site) -> Vec<Patch> {
    site.own.iter().flat_map(|piece| of(site, piece)).collect()
}
