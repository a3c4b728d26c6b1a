//! Tells a real credential from a word, a template or an example, by its looks alone.

/// What people write where a password would go.
const STAND_INS: &[&str] = &[
    "a",
    "abc",
    "access",
    "admin",
    "api",
    "app",
    "auth",
    "bad",
    "bar",
    "baz",
    "db",
    "def",
    "default",
    "demo",
    "dev",
    "development",
    "fake",
    "foo",
    "guest",
    "hello",
    "here",
    "hunter",
    "insecure",
    "invalid",
    "key",
    "local",
    "login",
    "me",
    "mock",
    "my",
    "mysql",
    "name",
    "new",
    "none",
    "not",
    "null",
    "old",
    "open",
    "p",
    "pass",
    "passwd",
    "password",
    "phrase",
    "postgres",
    "pw",
    "pwd",
    "real",
    "redis",
    "root",
    "sample",
    "secret",
    "sekret",
    "sesame",
    "some",
    "test",
    "testing",
    "the",
    "tiger",
    "token",
    "user",
    "value",
    "word",
    "world",
    "wrong",
    "xyz",
];
/// A value that holds one of these asks to be filled in.
const BLANKS: &[&str] = &[
    "${",
    "$(",
    "{{",
    "#{",
    "%s",
    "%(",
    "...",
    "***",
    "xxxx",
    "example",
    "your",
    "changeme",
    "change-me",
    "change_me",
    "replace",
    "placeholder",
    "redacted",
];
const LONGEST_STAND_IN: usize = 64;

/// Whether it says where a value goes, as `${TOKEN}`, `<password>` and `your-key-here` do.
pub fn is_blank(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_variable = |name: &str| {
        name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_') && !is_random(name)
    };
    let enclosed = |[open, close]: [char; 2]| value.starts_with(open) && value.ends_with(close);
    value.chars().all(|c| value.starts_with(c) && !c.is_ascii_alphabetic())
        || value.strip_prefix('$').is_some_and(is_variable)
        || [['<', '>'], ['{', '}'], ['[', ']'], ['%', '%']].into_iter().any(enclosed)
        || BLANKS.iter().any(|blank| lower.contains(blank))
}

/// Whether it is a blank, or made of nothing but stand-ins, as `testpass123` and `hunter2` are.
pub fn is_dummy(value: &str) -> bool {
    if is_blank(value) {
        return true;
    }
    let lower = value.to_ascii_lowercase();
    let runs = |of: fn(&char) -> bool| lower.split(move |c| !of(&c)).filter(|it| !it.is_empty());
    let classes = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
    // Whoever takes the trouble to meet a password rule means it.
    let is_meant =
        value.len() >= 12 && classes.iter().all(|class| value.as_bytes().iter().any(class));
    !is_meant
        && lower.len() <= LONGEST_STAND_IN
        && lower.is_ascii()
        && runs(char::is_ascii_digit).all(|run| run.len() <= 2 || "01234567890".contains(run))
        && runs(char::is_ascii_alphabetic).all(is_made_of_stand_ins)
}

fn is_made_of_stand_ins(letters: &str) -> bool {
    let mut reached = [false; LONGEST_STAND_IN + 1];
    reached[0] = true;
    for at in 0..letters.len() {
        for word in STAND_INS.iter().filter(|word| letters[at..].starts_with(**word)) {
            reached[at + word.len()] |= reached[at];
        }
    }
    reached[letters.len()]
}

/// Whether a machine made it. Random text changes between digits, small and capital letters at
/// nearly every second character, and names and words seldom do.
pub fn is_random(value: &str) -> bool {
    let changes = value.as_bytes().windows(2).filter(|pair| {
        let (this, next) = (pair[0], pair[1]);
        (this.is_ascii_digit() && next.is_ascii_alphabetic())
            || (this.is_ascii_alphabetic() && next.is_ascii_digit())
            || (this.is_ascii_lowercase() && next.is_ascii_uppercase())
    });
    let has_digit = value.bytes().any(|c| c.is_ascii_digit());
    let least = if has_digit { (value.len() / 5).max(4) } else { (value.len() / 4).max(6) };
    let changes = changes.count();
    // Letters alone may change less often, but cannot be spoken.
    let vowels = value.bytes().filter(|c| b"aeiouAEIOU".contains(c)).count();
    let is_unspeakable = value.len() >= 16
        && changes >= 2
        && value.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_uppercase))
        && 4 * vowels < value.len()
        && value.bytes().all(|c| c.is_ascii_alphabetic());
    changes >= least || is_unspeakable
}

/// Whether a value beside a name such as `SORT_KEY` is only another name, as `created_at` is.
pub fn is_lookup_key(name: &str, value: &str) -> bool {
    let is_words = value.bytes().all(|c| c.is_ascii_lowercase() || b"_-.:".contains(&c));
    let name = name.to_ascii_lowercase();
    is_words
        && name.ends_with("_key")
        && !["api", "secret", "access", "private"].iter().any(|it| name.contains(it))
}

/// Whether a value is unlikely to turn up in output by chance. `ollama`, `password`, `lm-studio`
/// and `12345678` are not.
pub fn is_distinctive(value: &str) -> bool {
    let wordy = value.chars().all(|c| c.is_ascii_lowercase() || "-_ .".contains(c))
        || value.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let numeric = value.chars().all(|c| c.is_ascii_digit() || c == '.');
    let repeated = value.chars().all(|c| value.starts_with(c));
    !repeated && value.len() >= if wordy || numeric { 16 } else { 8 }
}
