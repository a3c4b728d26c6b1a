//! The branches of `if` and `switch` statements, and the texts that each is taken for.

use tree_sitter::Node;

use super::pieces::Span;
use super::syntax::{children, field, parts, text_of, walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// An `if` with no `else` before or after it.
    Alone,
    Chained,
    /// Of a `switch`.
    Case,
}

#[derive(Clone, Debug)]
pub struct Branch<'a> {
    /// From its `if`, `elif` or `case` to the end of its body, which a `case` may share with the next.
    pub own: Span<'a>,
    pub form: Form,
    /// The first byte of the block that holds its statement, or of the body of its `switch`.
    pub block: usize,
    /// Each expression that its condition holds equal to a text, and that text with its quotes.
    pub compared: Vec<(Span<'a>, Span<'a>)>,
    /// Whether its condition has an `and` anywhere.
    pub has_and: bool,
}

fn unwrapped(node: Node<'_>) -> Node<'_> {
    parts(node).next().filter(|_| node.kind() == "parenthesized_expression").unwrap_or(node)
}

fn comparisons(condition: Node<'_>) -> Vec<(Node<'_>, Node<'_>)> {
    let mut found = Vec::new();
    walk(condition, |node, _| {
        let operator = children(node).find(|it| !it.is_named()).map(|it| it.kind());
        if let [subject, other] = Vec::from_iter(parts(node))[..] {
            match (operator, other.kind()) {
                (Some("==" | "==="), _) => found.push((subject, other)),
                (Some("in"), "tuple" | "list" | "set") => {
                    found.extend(parts(other).map(|it| (subject, it)));
                }
                _ => {}
            }
        }
        node.kind() == "parenthesized_expression"
            || matches!(operator, Some("&&" | "||" | "and" | "or"))
    });
    found
}

fn has_and(condition: Node) -> bool {
    let mut is_found = false;
    walk(condition, |node, _| {
        is_found |= children(node).any(|it| ["and", "&&"].contains(&it.kind()));
        !is_found
    });
    is_found
}

/// In the order of the text.
pub fn find<'a>(root: Node, text: &'a str) -> Vec<Branch<'a>> {
    let span = |node: Node| Span { start: node.start_byte(), text: text_of(node, text) };
    let is_link =
        |node: &Node| ["if_statement", "else_clause", "elif_clause"].contains(&node.kind());
    let read = |node: Node, above: &[Node]| {
        let (form, end, compared) = match node.kind() {
            "if_statement" | "elif_clause" => {
                let is_chained =
                    above.last().is_some_and(is_link) || field(node, &["alternative"]).is_some();
                let form = if is_chained { Form::Chained } else { Form::Alone };
                (form, field(node, &["consequence"])?, comparisons(field(node, &["condition"])?))
            }
            "switch_case" => {
                let subject = unwrapped(field(*above.iter().nth_back(1)?, &["value"])?);
                let mut clauses = std::iter::successors(Some(node), Node::next_named_sibling);
                let last = clauses.find(|it| field(*it, &["body"]).is_some())?;
                (Form::Case, last, vec![(subject, field(node, &["value"])?)])
            }
            _ => return None,
        };
        let texts = compared.into_iter().filter(|(_, it)| it.kind() == "string");
        Some(Branch {
            own: Span {
                start: node.start_byte(),
                text: text.get(node.start_byte()..end.end_byte())?,
            },
            form,
            block: above.iter().rfind(|it| !is_link(it))?.start_byte(),
            compared: texts.map(|(subject, text)| (span(subject), span(text))).collect(),
            has_and: field(node, &["condition"]).is_some_and(has_and),
        })
    };
    let mut found = Vec::new();
    walk(root, |node, above| {
        found.extend(read(node, above));
        true
    });
    found
}
