//! Walks tree-sitter's trees. Its queries are not used: they take longer to compile than most files
//! take to parse.

use std::ops::Range;

use tree_sitter::Node;

/// What is nested deeper is passed over.
const MAX_DEPTH: usize = 500;

/// Visits each named node with those above it, outermost first. `visit` says whether to enter it.
pub fn walk<'t>(root: Node<'t>, mut visit: impl FnMut(Node<'t>, &[Node<'t>]) -> bool) {
    let (mut cursor, mut above) = (root.walk(), Vec::new());
    loop {
        let node = cursor.node();
        if node.is_named()
            && visit(node, &above)
            && above.len() < MAX_DEPTH
            && cursor.goto_first_child()
        {
            above.push(node);
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
            above.pop();
        }
    }
}

/// Punctuation and comments too.
pub fn children(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let (mut cursor, mut has_begun) = (node.walk(), false);
    std::iter::from_fn(move || {
        let has_moved = match std::mem::replace(&mut has_begun, true) {
            true => cursor.goto_next_sibling(),
            false => cursor.goto_first_child(),
        };
        has_moved.then(|| cursor.node())
    })
    .fuse()
}

/// The children that are code.
pub fn parts(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    children(node).filter(|child| child.is_named() && !child.is_extra())
}

/// The first of these fields that it has.
pub fn field<'t>(node: Node<'t>, names: &[&str]) -> Option<Node<'t>> {
    names.iter().find_map(|it| node.child_by_field_name(it))
}

pub fn text_of<'a>(node: Node, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

pub fn lines_of(node: Node) -> Range<usize> {
    let (start, end) = (node.start_position().row, node.end_position());
    start..(end.row + usize::from(end.column > 0)).max(start + 1)
}

/// A string that is a statement of its own.
pub fn is_docstring(node: Node) -> bool {
    node.kind() == "expression_statement"
        && parts(node).all(|part| matches!(part.kind(), "string" | "concatenated_string"))
}
