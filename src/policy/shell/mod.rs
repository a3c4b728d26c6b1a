//! Reads a shell command into the programs that it would start.
//!
//! The reading is static. Whatever it cannot settle is recorded as a doubt, never guessed.

mod syntax;
mod word;
mod wrappers;

pub use word::{Shape, Word};

pub const MAX_BYTES: usize = 256 << 10;
/// Commands inside commands, as with `sudo env sh -c`.
pub const MAX_NESTING: usize = 8;

/// What a command line would do, with every branch and loop taken once.
#[derive(Debug, Default)]
pub struct Script {
    /// In source order. A wrapper and the program that it starts are both listed.
    pub invocations: Vec<Invocation>,
    pub assignments: Vec<(String, Word)>,
    /// The files that redirections read.
    pub inputs: Vec<Word>,
    /// The files that redirections write.
    pub outputs: Vec<Word>,
    /// Why the list of programs may be incomplete.
    pub doubt: Option<Doubt>,
    /// Whether it has loops, functions, tests or arithmetic, which can change what a name means.
    pub intricate: bool,
    pub fork_bomb: bool,
    /// Whether quoted text looks like `a[$(command)]`, which arithmetic would run.
    quotes_substitution: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("its syntax cannot be parsed with certainty")]
    Syntax,
    #[error("it is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("it is nested too deeply")]
    TooDeep,
    #[error("it works out at run time which program to start")]
    Computed,
    #[error("it gives a shell text that is not known until it runs")]
    HiddenScript,
}

#[derive(Debug)]
pub struct Invocation {
    /// The first word as `program_name` gives it.
    pub name: String,
    /// Never empty.
    pub words: Vec<Word>,
}

impl Invocation {
    pub fn args(&self) -> &[Word] {
        &self.words[1..]
    }

    /// Whether the program is found on `PATH`, so that its name says what it is.
    pub fn is_bare(&self) -> bool {
        self.words[0].text == self.name
    }

    pub fn has(&self, argument: &str) -> bool {
        self.args().iter().any(|word| word.text == argument)
    }

    pub fn operands(&self) -> impl Iterator<Item = &Word> {
        operands(self.args())
    }
}

/// The words that are not options.
pub fn operands(args: &[Word]) -> impl Iterator<Item = &Word> {
    let end = args.iter().position(|word| word.text == "--").unwrap_or(args.len());
    let before = args[..end].iter().filter(|word| !word.text.starts_with('-'));
    before.chain(args.iter().skip(end + 1))
}

/// Whether an option is given: one of the letters, alone or in a cluster, or the long name or an
/// abbreviation of it.
pub fn has_option(args: &[Word], letters: &str, long: &str) -> bool {
    let options = args.iter().map(|word| word.text.as_str()).take_while(|text| *text != "--");
    options.filter_map(|text| text.strip_prefix('-')).any(|text| match text.strip_prefix('-') {
        Some(name) => long.starts_with(name.split('=').next().unwrap_or(name)),
        None => text.contains(|letter| letters.contains(letter)),
    })
}

/// A program's name without its folder or Windows suffix, and in lower case, as some file systems
/// ignore case.
pub fn program_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_lowercase();
    let stem = [".exe", ".cmd", ".bat"].iter().find_map(|suffix| name.strip_suffix(suffix));
    stem.unwrap_or(&name).to_owned()
}

impl Script {
    pub fn parse(command: &str) -> Self {
        let mut script = Self::default();
        script.read(command, 0);
        let evaluates = |one: &Invocation| {
            matches!(one.name.as_str(), "let" | "read" | "test" | "[" | "wait")
                || (one.name == "printf" && one.has("-v"))
        };
        if script.quotes_substitution
            && (script.intricate || script.invocations.iter().any(evaluates))
        {
            script.doubt(Doubt::HiddenScript);
        }
        script
    }

    fn read(&mut self, source: &str, nesting: usize) {
        if source.len() > MAX_BYTES {
            self.doubt(Doubt::TooLong);
        } else {
            self.absorb(syntax::read(source, nesting));
        }
    }

    fn absorb(&mut self, inner: Self) {
        self.invocations.extend(inner.invocations);
        self.assignments.extend(inner.assignments);
        self.inputs.extend(inner.inputs);
        self.outputs.extend(inner.outputs);
        self.doubt = self.doubt.or(inner.doubt);
        self.intricate |= inner.intricate;
        self.fork_bomb |= inner.fork_bomb;
        self.quotes_substitution |= inner.quotes_substitution;
    }

    fn doubt(&mut self, doubt: Doubt) {
        self.doubt.get_or_insert(doubt);
    }

    /// Records a simple command, and then whatever it starts in turn.
    fn invoke(&mut self, words: Vec<Word>, nesting: usize) {
        let Some(first) = words.first() else { return };
        if nesting > MAX_NESTING {
            return self.doubt(Doubt::TooDeep);
        }
        if first.shape != Shape::Literal {
            self.doubt(Doubt::Computed);
        }
        let invocation = Invocation { name: program_name(&first.text), words };
        let mut inner = Self::default();
        wrappers::unwrap(&invocation, &mut inner, nesting + 1);
        self.invocations.push(invocation);
        self.absorb(inner);
    }
}
