//! `cargo test` and `cargo nextest`.

use super::{count_all, totals};
use crate::verify::census::{Census, Ending};

pub fn read(line: &str, census: &mut Census) {
    if let Some((_, rest)) =
        line.strip_prefix("test result: ").and_then(|rest| rest.split_once(". "))
    {
        let figures = rest.split_once("; finished").map_or(rest, |(figures, _)| figures);
        totals(figures, ';').inspect(|parts| count_all(parts, census));
    } else if let Some((name, result)) =
        line.strip_prefix("test ").and_then(|rest| rest.rsplit_once(" ... "))
    {
        let ending = match result {
            "ok" => Ending::Passed,
            "FAILED" => Ending::Failed,
            _ if result.starts_with("ignored") => Ending::Skipped,
            _ => return,
        };
        census.name(bare(name), ending);
    } else if let Some(name) =
        line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"))
    {
        census.name(bare(name), Ending::Failed);
    } else if let Some((word, rest)) = line.trim_start().split_once(" [") {
        let Some((_, rest)) = rest.split_once("s] ") else { return };
        let name = rest.rsplit(' ').next().unwrap_or_default();
        match (word, rest.split_once(" run: ")) {
            ("PASS", _) => census.name(name, Ending::Passed),
            ("FAIL", _) => census.name(name, Ending::Failed),
            ("Summary", Some((_, figures))) => {
                let parts =
                    figures.split(',').filter_map(|part| totals(part.split(" (").next()?, ','));
                count_all(&parts.flatten().collect::<Vec<_>>(), census);
            }
            _ => {}
        }
    }
}

/// A doctest's name holds its line, which any edit above it changes.
fn bare(name: &str) -> &str {
    name.split(" (line ").next().unwrap_or(name).trim_end_matches(" - should panic")
}
