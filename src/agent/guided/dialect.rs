//! How each language writes a condition.

use super::words::mentions;
use crate::code::{Language, Piece, Role};
use crate::verify::Trait;

const OPPOSITES: [[&str; 2]; 6] =
    [["===", "!=="], ["==", "!="], ["is", "is not"], ["in", "not in"], ["<", ">="], [">", "<="]];

/// A condition and its opposite, each fit to be an operand of `and`.
#[derive(Clone, PartialEq, Eq)]
pub struct Check {
    pub holds: String,
    pub fails: String,
}

impl Check {
    pub fn opposite(&self) -> Self {
        Self { holds: self.fails.clone(), fails: self.holds.clone() }
    }
}

pub fn joins(operator: &str) -> bool {
    ["and", "or", "&&", "||"].contains(&operator)
}

/// What is not within brackets or quotes, or all of it if those do not match.
fn outer(code: &str) -> String {
    let (mut depth, mut quote, mut is_escaped) = (0, None, false);
    let outer = String::from_iter(code.chars().filter(|&c| {
        match quote {
            _ if std::mem::take(&mut is_escaped) => {}
            _ if c == '\\' => is_escaped = true,
            Some(open) => quote = quote.filter(|_| c != open),
            None if "\"'`".contains(c) => quote = Some(c),
            None => depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c)),
        }
        depth <= 0 && quote.is_none()
    }));
    if depth == 0 && quote.is_none() { outer } else { code.into() }
}

/// Whether it has an operator that binds less than `or`.
fn is_loosest(code: &str) -> bool {
    let outer = outer(code).replace("?.", "");
    mentions(&outer, "if") || ["?", " = ", ":="].iter().any(|it| outer.contains(it))
}

fn enclosed(code: &str, is_needed: bool) -> String {
    if is_needed { format!("({code})") } else { code.into() }
}

/// Whether no operator can take a part of it.
pub fn is_closed(code: &str) -> bool {
    !outer(code).contains(|c: char| c.is_whitespace() || "+-*/%<>=&|?".contains(c))
}

#[derive(Clone, Copy)]
pub struct Dialect(pub Language);

impl Dialect {
    pub fn is_python(self) -> bool {
        self.0 == Language::Python
    }

    fn word(self, python: &'static str, other: &'static str) -> &'static str {
        if self.is_python() { python } else { other }
    }

    pub fn not(self, code: &str) -> String {
        let not = self.word("not ", "!");
        if is_closed(code) { format!("{not}{code}") } else { format!("{not}({code})") }
    }

    fn operand(code: &str) -> String {
        let outer = outer(code);
        enclosed(code, mentions(&outer, "or") || outer.contains("||") || is_loosest(code))
    }

    pub fn and(self, first: &str, second: &str) -> String {
        format!("{first} {} {}", self.word("and", "&&"), Self::operand(second))
    }

    pub fn or(self, first: &str, second: &str) -> String {
        format!("{first} {} {}", self.word("or", "||"), enclosed(second, is_loosest(second)))
    }

    pub fn always(self) -> Check {
        Check { holds: self.word("True", "true").into(), fails: self.word("False", "false").into() }
    }

    pub fn equals(self, left: &str, right: &str) -> Check {
        let [is, is_not] = OPPOSITES[usize::from(!self.0.is_script())];
        Check { holds: format!("{left} {is} {right}"), fails: format!("{left} {is_not} {right}") }
    }

    /// None where the types rule that out.
    pub fn is_null(self, value: &str) -> Option<Check> {
        let (is, is_not) = match self.0 {
            Language::Python => ("is None", "is not None"),
            Language::Go => ("== nil", "!= nil"),
            Language::Rust => return None,
            _ => ("== null", "!= null"),
        };
        Some(Check { holds: format!("{value} {is}"), fails: format!("{value} {is_not}") })
    }

    pub fn is_empty(self, value: &str) -> Check {
        match self.0 {
            Language::Go => self.equals(&format!("len({value})"), "0"),
            Language::Rust => self.check(&format!("{value}.is_empty()")),
            Language::Java => self.check(&format!("{value}.isEmpty()")),
            _ => self.check(value).opposite(),
        }
    }

    /// For Python and JavaScript.
    pub fn has(self, value: &str, own: &Trait) -> Option<Check> {
        let quoted = |signs: &str| format!("'{}'", signs.escape_default()).replace("\\\"", "\"");
        let method = |name, signs| self.check(&format!("{value}.{name}({})", quoted(signs)));
        let apart = |[holds, fails]: [&str; 2], left: &str, right: &str| Check {
            holds: format!("{left} {holds} {right}"),
            fails: format!("{left} {fails} {right}"),
        };
        Some(match (own, self.is_python()) {
            (Trait::Any, _) => return None,
            (Trait::Null, _) => self.is_null(value)?,
            (Trait::Empty, true) => self.is_empty(value),
            (Trait::Empty, false) => self.equals(&format!("{value}.length"), "0"),
            (Trait::Zero, _) => self.equals(value, "0"),
            (Trait::Negative, _) => apart(["<", ">="], value, "0"),
            (Trait::Type(name), true) => self.check(&format!("isinstance({value}, {name})")),
            (Trait::Type(name), false) if name == "Array" => {
                self.check(&format!("Array.isArray({value})"))
            }
            (Trait::Type(name), false) => self.equals(&format!("typeof {value}"), &quoted(name)),
            (Trait::Is(signs), _) => self.equals(value, &quoted(signs)),
            (Trait::Starts(sign), _) => method(self.word("startswith", "startsWith"), sign),
            (Trait::Ends(sign), _) => method(self.word("endswith", "endsWith"), sign),
            (Trait::Has(sign), true) => apart(["in", "not in"], &quoted(sign), value),
            (Trait::Has(sign), false) => method("includes", sign),
        })
    }

    fn check(self, code: &str) -> Check {
        Check { holds: Self::operand(code), fails: self.not(code) }
    }

    /// The simplest parts of the conditions among `pieces`, each once.
    pub fn checks(self, pieces: &[Piece]) -> Vec<Check> {
        let (mut wanted, mut all) = (Vec::new(), Vec::new());
        for (at, piece) in pieces.iter().enumerate() {
            if piece.role == Role::Condition {
                wanted.push(piece.span);
            }
            let is_last = pieces.get(at + 1).is_none_or(|next| next.span != piece.span);
            let is_wanted = is_last && wanted.contains(&piece.span);
            let check = match piece.role {
                Role::Operation { left, operator, right } if joins(operator.text) => {
                    wanted.extend([left, right]);
                    continue;
                }
                _ if !is_wanted || piece.span.text.contains('\n') => continue,
                Role::Negation { operand } => self.check(operand.text).opposite(),
                Role::Operation { left, operator, right }
                    if let Some(pair) = OPPOSITES.iter().find(|it| it.contains(&operator.text))
                        && (operator.text != "in" || self.is_python()) =>
                {
                    let opposite = pair[usize::from(pair[0] == operator.text)];
                    let fails = format!("{} {opposite} {}", left.text, right.text);
                    Check { holds: piece.span.text.into(), fails }
                }
                _ => self.check(piece.span.text),
            };
            wanted.retain(|it| it.start > piece.span.start);
            if !all.contains(&check) && !all.contains(&check.opposite()) {
                all.push(check);
            }
        }
        all
    }

    /// `body` under a condition, for a place whose lines start with `depth`. A level is `step`.
    pub fn when(self, condition: &str, body: &str, (depth, step): (&str, &str)) -> String {
        let body = body.replace('\n', &format!("\n{step}"));
        match self.0 {
            Language::Python => format!("if {condition}:\n{depth}{step}{body}"),
            Language::Go | Language::Rust => {
                format!("if {condition} {{\n{depth}{step}{body}\n{depth}}}")
            }
            _ => format!("if ({condition}) {{\n{depth}{step}{body}\n{depth}}}"),
        }
    }
}
