//! A whole statement: moved, or made to be as one like it is. None is ever deleted, as tests that
//! pass without a statement more often miss its purpose than prove it wrong.

use super::super::words::words;
use super::Patch;
use super::site::{Site, alike};
use crate::code::{Piece, Role};

/// How alike two statements must be for one to be the other's model.
const ALIKE: f64 = 0.6;
const MAX_TWINS: usize = 8;

fn block_of(piece: &Piece) -> Option<usize> {
    match piece.role {
        Role::Statement { block, .. } => Some(block),
        _ => None,
    }
}

fn leaves(piece: &Piece) -> bool {
    matches!(
        words(piece.span.text).next(),
        Some("return" | "raise" | "throw" | "break" | "continue")
    )
}

/// The statement before `own` in its block, and the one after it.
fn neighbours<'a>(site: &Site<'a>, own: &Piece) -> [Option<&'a Piece<'a>>; 2] {
    let all = || site.around.iter().filter(|it| block_of(it) == block_of(own));
    let start = own.span.start;
    [all().rfind(|it| it.span.start < start), all().find(|it| it.span.start > start)]
}

pub fn all(site: &Site) -> Vec<Patch> {
    let Some((own, (depth, step))) = site.statement() else { return Vec::new() };
    let (span, mut all) = (own.span, Vec::new());
    for other in neighbours(site, own).into_iter().flatten() {
        if !leaves(own) && !leaves(other) && site.depth(other.span) == Some(depth) {
            let edits = [(span, other.span), (other.span, span)];
            all.push(
                site.patch(0.1, edits.map(|(old, new)| (old.bytes(), new.text.into())).into()),
            );
        }
    }
    if span.text.contains('\n') {
        return all;
    }
    let other_jump = match words(span.text).next() {
        Some("break") => Some(span.text.replacen("break", "continue", 1)),
        Some("continue") => Some(span.text.replacen("continue", "break", 1)),
        _ => None,
    };
    all.extend(site.instead(span, 0.6, other_jump));
    let is_call = site.own.iter().any(|it| {
        matches!(it.role, Role::Call { .. }) && it.span.text == span.text.trim_end_matches(';')
    });
    let is_last = neighbours(site, own)[1].is_none();
    all.extend(site.instead(
        span,
        0.15,
        (is_call && is_last).then(|| format!("return {}", span.text)),
    ));

    let others = site.near.iter().filter(|it| block_of(it).is_some() && it.line != site.line);
    let models = alike(span.text, ALIKE, others.clone().map(|it| it.span.text));
    // One that does less would drop what no test may miss.
    let usable =
        |text: &&str| text.len() >= span.text.len() && !text.contains('\n') && site.can_use(text);
    all.extend(site.instead(span, 0.25, models.iter().copied().filter(usable)));
    // What goes before or after such a statement elsewhere may be missing here.
    let twins = others.filter(|it| it.span.text == span.text || models.contains(&it.span.text));
    let (mut longer, present) = (Vec::new(), neighbours(site, own));
    // A copy must not declare anew what the line's function has in use.
    let redeclares = |copy: &Piece| {
        let mut bound = site.around.iter().filter(|it| it.role == Role::Binding);
        matches!(copy.role, Role::Statement { is_plain: false, .. })
            && bound.any(|it| it.line == copy.line && site.variables.contains(&it.span.text))
    };
    for [before, after] in twins.take(MAX_TWINS).map(|it| neighbours(site, it)) {
        let missing = |piece: Option<&Piece>| {
            let piece = piece.filter(|it| {
                site.can_use(it.span.text) && site.can_indent(it.span) && !redeclares(it)
            })?;
            let text = piece
                .span
                .text
                .replace(&format!("\n{}", site.depth(piece.span)?), &format!("\n{depth}"));
            present.iter().flatten().all(|it| it.span.text != text).then_some(text)
        };
        longer.extend(missing(before).map(|it| format!("{it}\n{depth}{}", span.text)));
        let after = after.filter(|it| !leaves(own) && (!leaves(it) || present[1].is_none()));
        longer.extend(missing(after).map(|it| format!("{}\n{depth}{it}", span.text)));
    }
    all.extend(site.instead(span, 0.3, longer));

    // An error that gets out, handled as the function handles others.
    if site.dialect.is_python()
        && let Some(error) = site.clues.raised.first()
    {
        let tried =
            format!("try:\n{depth}{step}{}\n{depth}except {error}:\n{depth}{step}", span.text);
        all.extend(site.instead(span, 0.08, site.exits().iter().map(|it| format!("{tried}{it}"))));
    }
    all
}
