//! A parsed text, and what can be asked of it.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::branches::{self, Branch};
use super::definitions::{self, Definition, Kind};
use super::errors::{self, SyntaxError};
use super::language::Language;
use super::loops::{self, Origins};
use super::pieces::{self, Piece};
use super::syntax::{is_docstring, lines_of, parts, text_of, walk};

pub const MAX_SOURCE_BYTES: usize = 2 << 20;
const MAX_PARSE_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference<'a> {
    pub name: &'a str,
    pub line: usize,
    pub byte: usize,
    pub is_call: bool,
}

pub struct Source<'a> {
    language: Language,
    text: &'a str,
    tree: Tree,
    definitions: OnceCell<Vec<Definition>>,
}

impl<'a> Source<'a> {
    pub fn of(path: impl AsRef<Path>, text: &'a str) -> Option<Self> {
        Self::parse(Language::of(path)?, text)
    }

    /// None if the text is too large, or takes too long.
    pub fn parse(language: Language, text: &'a str) -> Option<Self> {
        if text.len() > MAX_SOURCE_BYTES {
            return None;
        }
        let mut parser = Parser::new();
        parser.set_language(&language.grammar()).ok()?;
        let began = Instant::now();
        let mut watch = |_: &ParseState| match began.elapsed() > MAX_PARSE_TIME {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        let mut read = |at: usize, _| text.as_bytes().get(at..).unwrap_or_default();
        let options = ParseOptions::new().progress_callback(&mut watch);
        let tree = parser.parse_with_options(&mut read, None, Some(options))?;
        Some(Self { language, text, tree, definitions: OnceCell::new() })
    }

    pub fn language(&self) -> Language {
        self.language
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// In the order of the text, outer before inner.
    pub fn definitions(&self) -> &[Definition] {
        self.definitions
            .get_or_init(|| definitions::find(self.language, self.tree.root_node(), self.text))
    }

    /// The innermost definition around `line`.
    pub fn enclosing(&self, line: usize) -> Option<&Definition> {
        self.definitions().iter().rfind(|it| it.lines.contains(&line))
    }

    /// The innermost function or test around `line`.
    pub fn function_at(&self, line: usize) -> Option<&Definition> {
        self.definitions()
            .iter()
            .rfind(|it| matches!(it.kind, Kind::Function | Kind::Test) && it.lines.contains(&line))
    }

    /// Of the `namesakes`, those whose whole name it is, or else all.
    pub fn named(&self, name: &str) -> Vec<&Definition> {
        let (mut all, dotted) = (self.namesakes(name), name.replace("::", "."));
        if all.iter().any(|it| it.qualified == dotted) {
            all.retain(|it| it.qualified == dotted);
        }
        all
    }

    /// Those called `pop`, `Cache.pop` or `Cache::pop`.
    pub fn namesakes(&self, name: &str) -> Vec<&Definition> {
        let dotted = name.replace("::", ".");
        let end = format!(".{dotted}");
        // As `set` in `res.set = res.header = function () {}`.
        let is_alias = |it: &Definition| {
            let before = &self.text[it.bytes.start.min(it.name_byte)..it.name_byte];
            let mut targets =
                before.rsplit('=').skip(1).filter_map(|it| it.split_whitespace().next_back());
            self.language.is_script() && targets.any(|it| it == dotted || it.ends_with(&end))
        };
        let is_called = |it: &Definition| {
            it.name == name || it.qualified == dotted || it.qualified.ends_with(&end)
        };
        self.definitions().iter().filter(|it| is_called(it) || is_alias(it)).collect()
    }

    /// Each identifier that is not the name in a definition.
    pub fn references(&self) -> Vec<Reference<'a>> {
        let names: HashSet<_> = self.definitions().iter().map(|it| it.name_byte).collect();
        let mut found = Vec::new();
        walk(self.tree.root_node(), |node, _| {
            let (name, byte) = (text_of(node, self.text), node.start_byte());
            let is_word = node.child_count() == 0 && node.kind().contains("identifier");
            if is_word && !name.is_empty() && !names.contains(&byte) {
                let rest = &self.text[node.end_byte()..];
                let is_call = ["(", "!(", "::<", "?.("].iter().any(|next| rest.starts_with(next));
                found.push(Reference { name, line: node.start_position().row, byte, is_call });
            }
            true
        });
        found
    }

    pub fn branches(&self) -> Vec<Branch<'a>> {
        branches::find(self.tree.root_node(), self.text)
    }

    pub fn pieces(&self) -> Vec<Piece<'a>> {
        pieces::find(self.tree.root_node(), self.text)
    }

    /// What each loop goes through.
    pub fn looped(&self) -> Vec<Origins<'a>> {
        loops::looped(self.tree.root_node(), self.text)
    }

    /// What each variable, and each function without parameters, gets its value from.
    pub fn bindings(&self) -> Vec<(&'a str, Origins<'a>)> {
        loops::bindings(self.tree.root_node(), self.text)
    }

    /// What the lists, tables and enumerations that are written out in a definition hold. None if
    /// it has none.
    pub fn entries(&self, definition: &Definition) -> Option<BTreeSet<&'a str>> {
        loops::entries(self.tree.root_node(), self.text, definition)
    }

    pub fn syntax_errors(&self) -> Vec<SyntaxError> {
        errors::find(self.language, self.tree.root_node(), self.text)
    }

    /// Whether a string has begun before `byte` and goes on there. A docstring does not count.
    pub fn is_in_string(&self, byte: usize) -> bool {
        let mut is_inside = false;
        walk(self.tree.root_node(), |node, _| {
            let is_around = node.start_byte() < byte && byte < node.end_byte();
            let is_code = self.language != Language::Python || !is_docstring(node);
            is_inside |= is_around && node.kind().contains("string");
            is_around && is_code
        });
        is_inside
    }

    /// The lines of each import at the top level.
    pub fn imports(&self) -> Vec<Range<usize>> {
        let is_import = |node: &Node| match node.kind() {
            "use_declaration" | "extern_crate_declaration" => true,
            "lexical_declaration" | "variable_declaration" => parts(*node)
                .filter_map(|part| part.child_by_field_name("value"))
                .any(|value| text_of(value, self.text).starts_with("require(")),
            kind => kind.contains("import_"),
        };
        parts(self.tree.root_node()).filter(is_import).map(lines_of).collect()
    }
}

/// The errors that a change brought. Grammars lag behind their languages, so what they could not read
/// before does not count.
pub fn new_syntax_errors(language: Language, before: &str, after: &str) -> Vec<SyntaxError> {
    let errors_in = |text| Source::parse(language, text).map(|source| source.syntax_errors());
    let Some(mut errors) = errors_in(after).filter(|errors| !errors.is_empty()) else {
        return Vec::new();
    };
    let Some(mut old) = errors_in(before) else { return Vec::new() };
    let are_more = errors.len() > old.len();
    let (was, is): (Vec<_>, Vec<_>) = (before.lines().collect(), after.lines().collect());
    let same_start = was.iter().zip(&is).take_while(|(a, b)| a == b).count();
    let same_end = was.iter().rev().zip(is.iter().rev()).take_while(|(a, b)| a == b).count();
    errors.retain(|error| {
        let is_same = |it: &SyntaxError| {
            it.message == error.message && was.get(it.line) == is.get(error.line)
        };
        if let Some(at) = old.iter().position(is_same) {
            old.swap_remove(at);
            return false;
        }
        are_more || (error.lines.end >= same_start && error.line <= is.len() - same_end)
    });
    errors
}
