//! The parts of code that a small change replaces, in the same terms for every language.

use std::ops::Range;

use tree_sitter::Node;

use super::syntax::{children, field, is_docstring, parts, text_of, walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<'a> {
    /// In bytes.
    pub start: usize,
    pub text: &'a str,
}

impl Span<'_> {
    pub fn bytes(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// A node may have several, as `a < b` is a condition and an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role<'a> {
    /// An assignment is one too.
    Operation {
        left: Span<'a>,
        operator: Span<'a>,
        right: Span<'a>,
    },
    Negation {
        operand: Span<'a>,
    },
    /// Without the parentheses that the language asks for.
    Condition,
    Choice {
        then: Span<'a>,
        otherwise: Span<'a>,
    },
    Call {
        callee: Span<'a>,
        arguments: Vec<Span<'a>>,
    },
    Member {
        object: Span<'a>,
        name: Span<'a>,
    },
    Index {
        object: Span<'a>,
    },
    /// An index, or an end of a slice.
    Bound,
    /// What is assigned or returned.
    Value,
    /// A name where a function declares it.
    Binding,
    Variable,
    Number,
    Truth,
    Text,
    Pattern,
    /// The type or types that an `except` names.
    Caught,
    /// `block` is the same for its neighbours. A plain one declares nothing and holds no others.
    Statement {
        block: usize,
        is_plain: bool,
        is_in_loop: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Piece<'a> {
    pub role: Role<'a>,
    pub span: Span<'a>,
    /// Where it starts.
    pub line: usize,
    /// The bytes of the innermost function around it, or of the file.
    pub scope: Range<usize>,
}

fn is_function(node: &Node) -> bool {
    let kind = node.kind();
    ["func", "lambda", "closure_ex", "method_de", "constructor_de"]
        .iter()
        .any(|it| kind.contains(it))
}

fn is_loop(node: &Node) -> bool {
    ["for_", "while_", "loop_", "do_"].iter().any(|it| node.kind().contains(it))
}

/// What a node is by its own kind.
fn form<'a>(node: Node, span: &impl Fn(Node) -> Span<'a>) -> Option<Role<'a>> {
    let (kind, all) = (node.kind(), Vec::from_iter(parts(node)));
    Some(match (kind, &all[..]) {
        ("not_operator" | "unary_expression", &[operand]) => {
            let negates = kind == "not_operator" || span(node).text.starts_with('!');
            negates.then(|| Role::Negation { operand: span(operand) })?
        }
        ("conditional_expression", &[then, _, otherwise])
        | ("ternary_expression", &[_, then, otherwise]) => {
            Role::Choice { then: span(then), otherwise: span(otherwise) }
        }
        ("call" | "call_expression" | "method_invocation", _) => {
            let list =
                field(node, &["arguments"]).filter(|it| it.kind().starts_with("argument"))?;
            let Span { start, text } = span(node);
            let callee = Span { start, text: text[..list.start_byte() - start].trim_end() };
            Role::Call { callee, arguments: parts(list).map(span).collect() }
        }
        ("attribute" | "member_expression" | "field_expression", &[object, name])
        | ("selector_expression" | "field_access", &[object, name]) => {
            Role::Member { object: span(object), name: span(name) }
        }
        (_, &[object, ..]) if is_index(kind) => Role::Index { object: span(object) },
        (_, &[left, right])
            if ["binary", "boolean_op", "comparison", "assignment", "range_expression"]
                .iter()
                .any(|it| kind.contains(it)) =>
        {
            let operator = children(node).find(|it| !it.is_named())?;
            Role::Operation { left: span(left), operator: span(operator), right: span(right) }
        }
        ("integer" | "number" | "int_literal" | "integer_literal", _)
        | ("decimal_integer_literal", _) => Role::Number,
        ("true" | "false" | "boolean_literal", _) => Role::Truth,
        ("string" | "string_literal" | "interpreted_string_literal", _)
        | ("template_string" | "raw_string_literal", _) => Role::Text,
        ("regex_pattern", _) => Role::Pattern,
        _ => return None,
    })
}

fn is_index(kind: &str) -> bool {
    kind.starts_with("subscript")
        || ["index_expression", "slice_expression", "array_access"].contains(&kind)
}

/// What a node is by where it stands.
fn place<'a>(node: Node, above: &[Node]) -> Option<Role<'a>> {
    let wraps = |it: &&Node| match it.kind() {
        "parenthesized_expression" | "expression_list" => parts(**it).count() == 1,
        _ => false,
    };
    if wraps(&&node) {
        return None;
    }
    let wrappers = above.iter().rev().take_while(wraps).count();
    let (&parent, rest) = above[..above.len() - wrappers].split_last()?;
    let own = above.get(rest.len() + 1).copied().unwrap_or(node);
    let is = |name: &str| parent.child_by_field_name(name) == Some(own);
    let is_part = |at: usize| parts(parent).nth(at) == Some(own);
    Some(match parent.kind() {
        _ if is("condition") && !node.kind().starts_with("let_") => Role::Condition,
        "if_clause" => Role::Condition,
        "conditional_expression" if is_part(1) => Role::Condition,
        "block" | "statement_block" | "statement_list" | "switch_case" if !is("value") => {
            let starts = ["expression", "assignment", "return", "raise", "throw", "break"];
            let starts = starts.iter().chain(&["continue", "delete", "inc_", "dec_"]);
            let is_plain = { starts }.any(|it| node.kind().starts_with(it))
                && parts(node).all(|it| field(it, &["body", "consequence"]).is_none());
            let mut within = above.iter().rev().take_while(|it| !is_function(it));
            (!["statement_list", "case_clause"].contains(&node.kind())).then_some(())?;
            Role::Statement { block: parent.id(), is_plain, is_in_loop: within.any(is_loop) }
        }
        "slice" => Role::Bound,
        kind if is_index(kind) && !is_part(0) && node.kind() != "slice" => Role::Bound,
        "return_statement" | "return_expression" => Role::Value,
        kind if kind.contains("assign") || kind.contains("declarat") => {
            (is("right") || is("value")).then_some(Role::Value)?
        }
        "except_clause" if is_part(0) && node.kind() != "as_pattern" => Role::Caught,
        "as_pattern" if is_part(0) && rest.last()?.kind() == "except_clause" => Role::Caught,
        _ => return None,
    })
}

/// What an identifier is, unless it names a function, a member or a keyword argument.
fn name<'a>(node: Node, above: &[Node]) -> Option<Role<'a>> {
    let is_list = |it: &&Node| it.kind().contains("pattern") || it.kind() == "expression_list";
    let at = above.iter().rposition(|it| !is_list(&it))?;
    let (parent, own) = (above[at], above.get(at + 1).copied().unwrap_or(node));
    let is = |name: &str| parent.child_by_field_name(name) == Some(own);
    let kind = parent.kind();
    let declares = ["assignment", "for_statement", "short_var_declaration", "range_clause"];
    if kind.contains("parameter") && !is("value") && !is("type")
        || is("parameter")
        || is("pattern")
        || kind == "variable_declarator" && is("name")
        || is("left") && (declares.contains(&kind) || kind.starts_with("for_in"))
    {
        return Some(Role::Binding);
    }
    let is_other =
        ["function", "name", "attribute", "field", "constructor"].iter().any(|it| is(it));
    (!is_other).then_some(Role::Variable)
}

/// In the order of the text, outer before inner.
pub fn find<'a>(root: Node, text: &'a str) -> Vec<Piece<'a>> {
    let span = |node: Node| Span { start: node.start_byte(), text: text_of(node, text) };
    let mut found = Vec::new();
    walk(root, |node, above| {
        if node.is_extra() || is_docstring(node) {
            return false;
        }
        let named = (node.kind() == "identifier").then(|| name(node, above)).flatten();
        let scope = above.iter().rfind(|it| is_function(it)).unwrap_or(&root).byte_range();
        for role in [place(node, above), form(node, &span), named].into_iter().flatten() {
            let line = node.start_position().row;
            found.push(Piece { role, span: span(node), line, scope: scope.clone() });
        }
        true
    });
    found
}
