//! Walks tree-sitter's tree.
//!
//! That grammar is made for editors, and reads some text otherwise than bash does without
//! reporting an error. So the text between nodes and inside leaves is checked too, and a reading
//! that bash would not share becomes a doubt.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::word::WordBuilder;
use super::{Doubt, Script, Shape, Word};

/// Levels of the tree. Each `&&` of a chain adds one.
const MAX_DEPTH: usize = 128;
/// Reports of progress, which come every hundred steps of the parser.
const MAX_EFFORT: u32 = 10_000;
const MAX_REPAIRS: usize = 3;

pub fn read(source: &str, nesting: usize) -> Script {
    let (mut source, mut round) = (source.to_owned(), 0);
    loop {
        let Some(tree) = parse(&source) else {
            return Script { doubt: Some(Doubt::Syntax), ..Script::default() };
        };
        let mut walk = Walk {
            source: &source,
            script: Script::default(),
            nesting,
            depth: 0,
            repairs: Vec::new(),
        };
        let root = tree.root_node();
        walk.check_gap(0, root.start_byte());
        walk.check_gap(root.end_byte(), source.len());
        walk.visit(root, Vec::new());
        let Walk { mut script, mut repairs, .. } = walk;
        if repairs.is_empty() || round == MAX_REPAIRS {
            if root.has_error() || !repairs.is_empty() || source.contains('\0') {
                script.doubt = Some(Doubt::Syntax);
            }
            return script;
        }
        repairs.sort_unstable();
        repairs.dedup();
        repairs.iter().rev().for_each(|&(at, text)| source.insert_str(at, text));
        round += 1;
    }
}

fn parse(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut effort = 0;
    let mut watch = |_: &ParseState| {
        effort += 1;
        if effort > MAX_EFFORT { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut text = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
    parser.parse_with_options(
        &mut text,
        None,
        Some(ParseOptions::new().progress_callback(&mut watch)),
    )
}

struct Walk<'a> {
    source: &'a str,
    script: Script,
    nesting: usize,
    depth: usize,
    /// Text to insert that means nothing to bash, and sets the grammar right.
    repairs: Vec<(usize, &'static str)>,
}

impl<'a> Walk<'a> {
    fn slice(&self, start: usize, end: usize) -> &'a str {
        self.source.get(start..end).unwrap_or_default()
    }

    fn text(&self, node: Node) -> &'a str {
        self.slice(node.start_byte(), node.end_byte())
    }

    fn misread(&mut self) {
        self.script.doubt(Doubt::Syntax);
    }

    /// The grammar skips `\ ` and carriage returns, and takes a continued line for a space. To bash
    /// all of them are part of a word.
    fn check_gap(&mut self, start: usize, end: usize) {
        let gap = self.slice(start, end);
        if gap.is_empty() {
            return;
        }
        // It also drops a lone `-` before a redirection, as in `python3 - <<END`.
        if let Some(at) = gap.find(" - ") {
            return self.repairs.push((start + at + 2, "''"));
        }
        let rest = gap.replace("\\\n", "");
        let blank = |c| matches!(c, ' ' | '\t' | '\n');
        let apart = !rest.is_empty() || self.slice(0, start).ends_with(['&', '|', ';']);
        if !apart || !rest.chars().all(blank) {
            self.misread();
        }
    }

    fn children<'t>(&mut self, node: Node<'t>) -> Vec<Node<'t>> {
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        let one_line = matches!(
            node.kind(),
            "command"
                | "declaration_command"
                | "unset_command"
                | "redirected_statement"
                | "file_redirect"
                | "herestring_redirect"
                | "variable_assignment"
                | "variable_assignments"
                | "concatenation"
        );
        for pair in children.windows(2) {
            let (start, end) = (pair[0].end_byte(), pair[1].start_byte());
            self.check_gap(start, end);
            let new_line = self.slice(start, end).replace("\\\n", "").contains('\n')
                || self.text(pair[1]).starts_with('\n')
                || pair[1].kind() == "comment";
            if one_line && new_line && pair[0].kind() != "comment" {
                // The grammar has run one line on into the next.
                self.repairs.push((start, " ;"));
            }
        }
        children
    }

    /// `trailing` holds the words after a redirection, which belong to the last simple command.
    fn visit(&mut self, node: Node, trailing: Vec<Word>) {
        if self.depth == MAX_DEPTH {
            return self.script.doubt(Doubt::TooDeep);
        }
        self.depth += 1;
        match node.kind() {
            "command" => self.command(node, trailing),
            "redirected_statement" => self.redirected(node, trailing),
            "list" | "pipeline" | "negated_command" => {
                let children = self.children(node);
                if let Some((last, others)) = children.split_last() {
                    others.iter().for_each(|child| self.visit(*child, Vec::new()));
                    self.visit(*last, trailing);
                }
            }
            _ => {
                if !trailing.is_empty() {
                    self.misread();
                }
                self.other(node);
            }
        }
        self.depth -= 1;
    }

    fn other(&mut self, node: Node) {
        let text = self.text(node);
        match node.kind() {
            "string" | "raw_string" | "ansi_c_string" | "concatenation" => {
                return drop(self.word(node));
            }
            "variable_assignment" => return self.assignment(node),
            "file_redirect" | "herestring_redirect" => {
                if !self.redirect(node, &mut Vec::new()).is_empty() {
                    self.misread();
                }
                return;
            }
            "comment" => {
                let before = self.slice(0, node.start_byte());
                if !before.is_empty() && !before.ends_with([' ', '\t', '\n', ';', '&', '|', '(']) {
                    self.misread();
                }
                return;
            }
            "command_substitution" => {
                let inside = text.strip_prefix('`').and_then(|text| text.strip_suffix('`'));
                if inside.is_some_and(|inside| inside.contains(['`', '\\', '#'])) {
                    self.misread();
                }
            }
            "function_definition" => {
                let name = node.child_by_field_name("name").map_or("", |name| self.text(name));
                let packed: String = text.split_whitespace().collect();
                self.script.fork_bomb |= packed.contains(&format!("{name}|{name}&"));
                self.script.intricate = true;
            }
            "expansion" => {
                // `${x@P}` runs the substitutions in a variable's value.
                if text.contains("@P") {
                    self.script.doubt(Doubt::HiddenScript);
                }
                self.script.intricate |= node.child_count() != 3 || text.contains('[');
            }
            "program" | "subshell" | "simple_expansion" | "process_substitution" => {}
            _ if node.child_count() == 0 => return self.check_leaf(node),
            _ => self.script.intricate = true,
        }
        self.children(node).into_iter().for_each(|child| self.visit(child, Vec::new()));
    }

    /// The grammar sometimes leaves a substitution, or the end of a line, inside a leaf.
    fn check_leaf(&mut self, node: Node) {
        let text = self.text(node);
        let missed = substitutes(text) || text.contains("<(") || text.contains(">(");
        if (node.is_named() && (missed || text.contains('\n'))) || node.kind() == "``" {
            self.misread();
        }
    }

    fn command(&mut self, node: Node, trailing: Vec<Word>) {
        let mut words = Vec::new();
        let mut end = None;
        for child in self.children(node) {
            match child.kind() {
                "variable_assignment" | "comment" => self.visit(child, Vec::new()),
                "file_redirect" | "herestring_redirect" => {
                    words.extend(self.redirect(child, &mut Vec::new()));
                }
                "subshell" => {
                    if words != [Word::literal("time")] {
                        self.misread();
                    }
                    self.visit(child, Vec::new());
                }
                _ => {
                    // Two words with nothing between them are one to bash.
                    if end == Some(child.start_byte()) {
                        self.misread();
                    }
                    words.push(self.word(child));
                    end = Some(child.end_byte());
                }
            }
        }
        words.extend(trailing);
        self.script.invoke(words, self.nesting);
    }

    fn redirected(&mut self, node: Node, trailing: Vec<Word>) {
        let body = node.child_by_field_name("body");
        let (mut words, mut later) = (Vec::new(), Vec::new());
        for child in self.children(node).into_iter().filter(|child| Some(*child) != body) {
            words.extend(self.redirect(child, &mut later));
        }
        words.extend(trailing);
        match body {
            Some(body) => self.visit(body, words),
            None if words.is_empty() => {}
            None => {
                self.misread();
                self.script.invoke(words, self.nesting);
            }
        }
        later.into_iter().for_each(|statement| self.visit(statement, Vec::new()));
    }

    /// Returns the command's own words, which the grammar files under the redirection. Statements
    /// filed there are added to `later`.
    fn redirect<'t>(&mut self, node: Node<'t>, later: &mut Vec<Node<'t>>) -> Vec<Word> {
        if node.kind() == "heredoc_redirect" {
            return self.heredoc(node, later);
        }
        let (mut operator, mut words) = ("", Vec::new());
        for child in self.children(node) {
            match child.kind() {
                "file_descriptor" | "comment" => {}
                kind if !child.is_named() => operator = kind,
                _ => words.push(self.word(child)),
            }
        }
        if words.is_empty() || operator.ends_with('-') {
            return words;
        }
        let target = words.remove(0);
        let descriptor = target.known().is_some_and(|to| to == "-" || to.parse::<u8>().is_ok());
        match operator {
            "<<<" => {}
            "<&" | ">&" if descriptor => {}
            "<" => self.script.inputs.push(target),
            _ if matches!(target.known(), Some("/dev/null" | "/dev/stdout" | "/dev/stderr")) => {}
            _ => self.script.outputs.push(target),
        }
        words
    }

    fn heredoc<'t>(&mut self, node: Node<'t>, later: &mut Vec<Node<'t>>) -> Vec<Word> {
        let (mut words, mut start, mut body, mut head_end) = (Vec::new(), "", None, 0);
        for (index, child) in (0..).zip(node.children(&mut node.walk())) {
            match (child.kind(), node.field_name_for_child(index)) {
                ("heredoc_body", _) => body = Some(child),
                ("heredoc_end", _) => {}
                ("heredoc_start", _) => start = self.text(child),
                (_, Some("argument")) => words.push(self.word(child)),
                (_, Some("redirect")) => words.extend(self.redirect(child, later)),
                _ if child.is_named() => later.push(child),
                _ => {}
            }
            if body.is_none() {
                head_end = child.end_byte();
            }
        }
        let delimiter = start.trim_matches(['\'', '"', '\\']);
        let expands = delimiter == start;
        let strips_tabs = node.children(&mut node.walk()).any(|child| child.kind() == "<<-");
        let (rest_of_head, lines) =
            self.slice(head_end, node.end_byte()).split_once('\n').unwrap_or(("?", ""));
        let lines = if expands { lines.replace("\\\n", "") } else { lines.to_owned() };
        let ends = |line: &str| {
            delimiter == if strips_tabs { line.trim_start_matches('\t') } else { line }
        };
        let after = self.slice(node.end_byte(), self.source.len());
        let sound = delimiter.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
            && rest_of_head.trim_matches([' ', '\t']).is_empty()
            && lines.split('\n').position(ends) == Some(lines.matches('\n').count())
            && (after.is_empty() || after.starts_with('\n'));
        if !sound {
            self.misread();
        }
        if let Some(body) = body.filter(|_| expands) {
            let mut at = head_end;
            let children: Vec<_> = body.named_children(&mut body.walk()).collect();
            for child in children.into_iter().filter(|child| child.kind() != "heredoc_content") {
                self.check_quoted(at, child.start_byte());
                self.visit(child, Vec::new());
                at = child.end_byte();
            }
            self.check_quoted(at, node.end_byte());
        }
        words
    }

    fn check_quoted(&mut self, start: usize, end: usize) {
        if substitutes(&self.slice(start, end).replace("\\\n", "")) {
            self.misread();
        }
    }

    fn assignment(&mut self, node: Node) {
        let (mut name, mut value) = ("", Word::default());
        for (index, child) in self.children(node).into_iter().enumerate() {
            match index {
                0 => {
                    name = self.text(child);
                    self.visit(child, Vec::new());
                }
                1 => {}
                _ => value = self.word(child),
            }
        }
        self.script.assignments.push((name.to_owned(), value));
    }

    fn word(&mut self, node: Node) -> Word {
        let mut builder = WordBuilder::default();
        self.part(node, &mut builder);
        let word = builder.finish();
        let index = word.text.split_once('[').and_then(|(_, rest)| rest.rsplit_once(']'));
        self.script.quotes_substitution |=
            word.shape != Shape::Unknown && index.is_some_and(|(index, _)| substitutes(index));
        word
    }

    fn part(&mut self, node: Node, word: &mut WordBuilder) {
        let text = self.text(node);
        let inside = |open: usize| text.get(open..text.len().saturating_sub(1)).unwrap_or_default();
        match node.kind() {
            "command_name" | "concatenation" => {
                self.children(node).into_iter().for_each(|child| self.part(child, word));
            }
            "word" | "number" | "==" | "=~" if node.child_count() == 0 => {
                self.check_leaf(node);
                word.unquoted(text);
            }
            "raw_string" => word.quoted(inside(1)),
            "ansi_c_string" => {
                if !word.ansi_quoted(inside(2)) {
                    self.misread();
                }
            }
            "string" => self.string(node, word),
            _ => {
                self.visit(node, Vec::new());
                word.expansion(text);
            }
        }
    }

    fn string(&mut self, node: Node, word: &mut WordBuilder) {
        let mut at = node.start_byte() + 1;
        let children: Vec<_> = node.named_children(&mut node.walk()).collect();
        for child in children.into_iter().filter(|child| child.kind() != "string_content") {
            // The node of an expansion can begin with the blanks before it.
            let text = self.text(child).trim_start();
            let start = child.end_byte() - text.len();
            self.check_quoted(at, start);
            word.double_quoted(self.slice(at, start));
            if child.kind() == "comment" {
                self.misread();
            }
            self.visit(child, Vec::new());
            match quoted_heredoc(text) {
                Some(lines) => word.quoted(lines),
                None => word.expansion(text),
            }
            at = child.end_byte();
        }
        let end = node.end_byte().saturating_sub(1);
        self.check_quoted(at, end);
        word.double_quoted(self.slice(at, end));
    }
}

/// Whether text holds the start of a command substitution that is not escaped.
fn substitutes(text: &str) -> bool {
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'`' => return true,
            b'$' if bytes.peek() == Some(&b'(') => return true,
            _ => {}
        }
    }
    false
}

/// The value of `$(cat <<'END' ... END)`, the usual way to write a commit message.
fn quoted_heredoc(substitution: &str) -> Option<&str> {
    let rest = substitution.strip_prefix("$(cat <<")?.trim_start_matches(' ').strip_prefix('\'')?;
    let (delimiter, rest) = rest.split_once("'\n")?;
    let (lines, rest) = rest.split_once(&format!("\n{delimiter}\n"))?;
    let whole = rest.trim() == ")" && !delimiter.contains('\'');
    (whole && lines.lines().next() != Some(delimiter)).then(|| lines.trim_end_matches('\n'))
}
