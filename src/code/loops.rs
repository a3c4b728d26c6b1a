//! What loops go through, and what the collections that are written out hold.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::definitions::Definition;
use super::syntax::{field, parts, text_of, walk};

/// The names that an expression takes its value from. That of a call with arguments is left out,
/// as it computes its result.
#[derive(Clone, Debug, Default)]
pub struct Origins<'a> {
    pub line: usize,
    pub names: Vec<&'a str>,
    /// Those that are taken whole, as `calc` is not in `calc.OPS`.
    pub whole: Vec<&'a str>,
}

fn origins<'a>(expression: Node, text: &'a str) -> Origins<'a> {
    let mut found = Origins { line: expression.start_position().row, ..Origins::default() };
    walk(expression, |word, _| {
        let (name, rest) = (text_of(word, text), &text[word.end_byte()..]);
        let computes = rest.starts_with('(') && !rest.starts_with("()");
        if word.child_count() == 0 && word.kind().contains("identifier") && !computes {
            found.names.push(name);
            found.whole.extend((!rest.starts_with('.')).then_some(name));
        }
        true
    });
    found
}

pub fn looped<'a>(root: Node, text: &'a str) -> Vec<Origins<'a>> {
    let mut found = Vec::new();
    walk(root, |node, _| {
        found.extend(subject(node, text).map(|it| origins(it, text)));
        true
    });
    found
}

fn subject<'t>(node: Node<'t>, text: &str) -> Option<Node<'t>> {
    match node.kind() {
        "for_statement"
        | "for_in_statement"
        | "for_in_clause"
        | "for_expression"
        | "enhanced_for_statement"
        | "range_clause" => field(node, &["right", "value", "condition"]),
        "member_expression" | "field_expression" | "method_invocation" => {
            let method = text_of(field(node, &["property", "field", "name"])?, text);
            let goes_through = ["forEach", "for_each", "every", "all", "filter", "map"];
            field(node, &["object", "value"]).filter(|_| goes_through.contains(&method))
        }
        _ => None,
    }
}

/// Each name that is given a value, and each function without parameters, which stands for what it
/// returns.
pub fn bindings<'a>(root: Node, text: &'a str) -> Vec<(&'a str, Origins<'a>)> {
    let mut found = Vec::new();
    walk(root, |node, _| {
        let is_getter = field(node, &["parameters"])
            .is_some_and(|it| parts(it).all(|it| ["self", "cls"].contains(&text_of(it, text))));
        let value = match node.kind() {
            "assignment" | "assignment_expression" | "short_var_declaration" => "right",
            "variable_declarator" | "let_declaration" | "const_item" | "var_spec" => "value",
            _ if is_getter => "body",
            _ => return true,
        };
        let target = field(node, &["left", "name", "pattern"]).map(|it| text_of(it, text));
        let name = target.and_then(|it| it.rsplit('.').next());
        found.extend(name.zip(field(node, &[value]).map(|it| origins(it, text))));
        true
    });
    found
}

/// The elements or keys of the outermost collections in a definition, or the members of an
/// enumeration.
pub fn entries<'a>(root: Node, text: &'a str, of: &Definition) -> Option<BTreeSet<&'a str>> {
    let mut found = None::<BTreeSet<_>>;
    walk(root, |node, _| {
        let bytes = node.byte_range();
        if bytes.end <= of.name_byte || bytes.start >= of.bytes.end {
            return false;
        }
        let is_collection = match node.kind() {
            "list" | "tuple" | "set" | "dictionary" | "array" | "object" | "array_expression"
            | "literal_value" | "array_initializer" | "enum_body" | "token_tree" => true,
            // Go has one around every value.
            "expression_list" => parts(node).nth(1).is_some(),
            "block" => node.parent().is_some_and(|it| is_enumeration(it, text)),
            _ => false,
        };
        if is_collection && bytes.start > of.name_byte {
            let keys = parts(node).map(|it| text_of(field(it, &["key"]).unwrap_or(it), text));
            found.get_or_insert_default().extend(keys);
            return false;
        }
        true
    });
    found
}

fn is_enumeration(class: Node, text: &str) -> bool {
    class.child_by_field_name("superclasses").is_some_and(|it| text_of(it, text).contains("Enum"))
}
