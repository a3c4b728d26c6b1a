//! What to show a model whose quotation is not in the file.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::matcher::Lines;
use super::page::cut;

const LINES_SHOWN: usize = 12;
const BYTES_PER_LINE: usize = 200;
/// Comparing letters is slow, so only the start of a long file gets it.
const LINES_COMPARED: usize = 20_000;
const VOTES_PER_LINE: usize = 8;
const LEAST_SIMILARITY: f64 = 0.4;

/// The next step after a miss, with the lines that come closest to `old`.
pub fn advice(lines: &Lines, old: &[&str]) -> String {
    let Some(start) = by_equal_lines(lines, old).or_else(|| by_letters(lines, old)) else {
        return "Nothing in it is close. Read the file, and copy the text from there.".into();
    };
    let end = lines.count().min(start + old.len());
    let agreeing = lines.get(start..end).iter().zip(old).take_while(|(a, b)| a == b).count();
    // A long quotation is shown from just before the line where it goes wrong.
    let start =
        (start + agreeing.saturating_sub(2)).min(end.saturating_sub(LINES_SHOWN)).max(start);
    let end = end.min(start + LINES_SHOWN);
    let clipped = |line| match cut(line, BYTES_PER_LINE) {
        kept if kept == line => kept.to_owned(),
        kept => format!("{kept}…"),
    };
    let shown: Vec<String> = lines.get(start..end).into_iter().map(clipped).collect();
    let from = start + 1;
    format!("Copy it exactly. The closest text, from line {from}:\n{}", shown.join("\n"))
}

/// Each line that both have votes for an alignment, with its length as its weight.
fn by_equal_lines(lines: &Lines, old: &[&str]) -> Option<usize> {
    let mut positions: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, line) in old.iter().enumerate() {
        positions.entry(line.trim()).or_default().push(position);
    }
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (index, line) in lines.iter().map(str::trim).enumerate().filter(|(_, l)| l.len() > 3) {
        for position in positions.get(line).into_iter().flatten().take(VOTES_PER_LINE) {
            *votes.entry(index.saturating_sub(*position)).or_default() += line.len();
        }
    }
    votes.into_iter().max_by_key(|&(start, votes)| (votes, Reverse(start))).map(|(start, _)| start)
}

/// Aligns the longest quoted line with the line most like it.
fn by_letters(lines: &Lines, old: &[&str]) -> Option<usize> {
    let (position, longest) = old.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let longest = cut(longest.trim(), BYTES_PER_LINE);
    let mut best = (LEAST_SIMILARITY, None);
    for (index, line) in lines.iter().take(LINES_COMPARED).enumerate() {
        let similarity = strsim::sorensen_dice(longest, cut(line.trim(), BYTES_PER_LINE));
        if similarity > best.0 {
            best = (similarity, Some(index.saturating_sub(position)));
        }
    }
    best.1
}
