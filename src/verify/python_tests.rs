//! Finds the tests at the top level of a Python source: `test` functions and `TestCase` classes.

/// A statement at the top level, with its decorators and its body.
struct Block<'a> {
    /// Its first line after the decorators.
    head: &'a str,
    text: String,
}

impl Block<'_> {
    fn is_test(&self) -> bool {
        (self.head.starts_with("def test_") && self.text.contains("assert"))
            || (self.head.starts_with("class ")
                && self.head.contains("TestCase)")
                && self.text.contains(" def test"))
    }

    fn name(&self) -> &str {
        self.head.split('(').next().unwrap_or_default()
    }
}

fn blocks(source: &str) -> Vec<Block<'_>> {
    let mut blocks: Vec<Block> = Vec::new();
    for line in source.split_inclusive('\n') {
        let starts = line.starts_with(|c: char| c.is_alphabetic() || "@_".contains(c));
        match blocks.last_mut() {
            Some(last) if !starts || last.head.starts_with('@') => {
                last.head = if starts { line } else { last.head };
                last.text += line;
            }
            _ => blocks.push(Block { head: line, text: line.into() }),
        }
    }
    blocks
}

/// Whether it defines tests, and no other function or class.
pub fn holds_only_tests(source: &str) -> bool {
    let mut definitions = blocks(source);
    definitions.retain(|block| block.head.starts_with("def ") || block.head.starts_with("class "));
    !definitions.is_empty() && definitions.iter().all(Block::is_test)
}

/// `code` with each test that `tests` has. None if it has them already.
pub fn blend(code: &str, tests: &str) -> Option<String> {
    let (mut mixed, mut differs) = (blocks(code), false);
    for old in blocks(tests).into_iter().filter(Block::is_test) {
        match mixed.iter_mut().rfind(|new| new.name() == old.name()) {
            Some(new) if new.text.trim_end() == old.text.trim_end() => continue,
            Some(new) => new.text = old.text + "\n",
            None => mixed.push(Block { head: old.head, text: format!("\n{}", old.text) }),
        }
        differs = true;
    }
    differs.then(|| mixed.into_iter().map(|block| block.text).collect())
}
