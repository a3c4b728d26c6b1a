//! `go test`. Subtests count as part of their test.

use super::Line;
use crate::verify::census::{Census, Ending};

pub struct Reader {
    /// Whether `-v` was asked for. Without it, a package that passes names no test.
    is_verbose: bool,
    /// A package's name comes after its tests.
    pending: Vec<(String, Ending)>,
}

impl Reader {
    pub fn new(is_verbose: bool) -> Self {
        Self { is_verbose, pending: Vec::new() }
    }

    pub fn read(&mut self, line: &str, census: &mut Census) -> Line {
        // With `-json`, each line of the usual output is a field of an event.
        if line.starts_with("{\"Time\":")
            && let Ok(event) = serde_json::from_str::<serde_json::Value>(line)
            && let Some(output) = event["Output"].as_str().filter(|it| !it.starts_with('{'))
        {
            return self.read(output.trim_end(), census);
        }
        if let Some((word, rest)) = line.strip_prefix("--- ").and_then(|rest| rest.split_once(": "))
            && let Some((name, _)) = rest.split_once(" (")
        {
            let endings =
                [("PASS", Ending::Passed), ("FAIL", Ending::Failed), ("SKIP", Ending::Skipped)];
            let ending = endings.into_iter().find(|(own, _)| *own == word);
            self.pending.extend(ending.map(|(_, ending)| (name.to_owned(), ending)));
        } else if let Some((word @ ("ok  " | "FAIL" | "?   "), rest)) = line.split_once('\t') {
            let package = rest.split(['\t', ' ']).next().unwrap_or_default();
            self.is_verbose |= self.pending.iter().any(|(_, ending)| *ending == Ending::Passed);
            let tests = std::mem::take(&mut self.pending);
            if self.is_verbose {
                census.count(Ending::Passed, 0);
                if word == "FAIL" && tests.iter().all(|(_, ending)| *ending != Ending::Failed) {
                    census.could_not_load(package);
                }
                for (name, ending) in tests {
                    census.name_and_count(&format!("{package}.{name}"), ending);
                }
            }
        }
        let marks = ["=== RUN ", "=== PAUSE ", "=== CONT ", "=== NAME ", "--- PASS: "];
        if marks.iter().any(|mark| line.trim_start().starts_with(mark)) {
            Line::Asked
        } else {
            Line::Other
        }
    }
}
