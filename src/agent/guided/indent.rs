//! Indents the code of a reply for its place in a file. A text of several lines keeps them as they are.

use super::file::File;
use super::words::{indentation, is_code};
use crate::code::{Kind, Source};

const USUAL_STEP: &str = "    ";

/// `code` with each line changed, but for those that go on with a text. Of those, one is changed only
/// if that gives a line of the file, as a model moves the texts that it copies along with the code.
fn changed(file: &File, code: &[&str], change: impl Fn(&str) -> String) -> Vec<String> {
    let (reply, mut next) = (code.join("\n"), 0_usize);
    let source = Source::of(&file.path, &reply);
    let is_known = |line: &str| file.text.lines().any(|it| it == line);
    let each = |&line: &&str| {
        let (new, before) = (change(line), next.saturating_sub(1));
        next += line.len() + 1;
        let is_text = new != line && source.as_ref().is_some_and(|it| it.is_in_string(before));
        if is_text && (is_known(line) || !is_known(&new)) { line.into() } else { new }
    };
    code.iter().map(each).collect()
}

/// By how much the next line of code is deeper than the one `at`.
fn step_after<'a>(lines: &[&'a str], at: usize) -> Option<&'a str> {
    let next = lines.get(at + 1..)?.iter().find(|line| is_code(line))?;
    indentation(next).strip_prefix(indentation(lines[at])).filter(|step| !step.is_empty())
}

/// The step of the first of the lines `among` that opens a block.
fn step<'a>(lines: &[&'a str], among: impl Iterator<Item = usize>) -> Option<&'a str> {
    let opens = |at: &usize| lines.get(*at).is_some_and(|it| it.trim_end().ends_with([':', '{']));
    among.filter(opens).find_map(|at| step_after(lines, at))
}

/// With tabs or with spaces, whichever the file's functions have.
pub fn restyled(file: &File, code: &[&str]) -> Vec<String> {
    let lines = file.lines();
    let (foreign, own) = match step(&lines, file.of_kind(Kind::Function).map(|it| it.name_line)) {
        Some("\t") => {
            // The first line has often lost its own indentation.
            let written = step(code, (0..code.len()).rev());
            (written.filter(|it| it.starts_with(' ') && it.len() > 1).unwrap_or(USUAL_STEP), "\t")
        }
        own => ("\t", own.unwrap_or("\t")),
    };
    changed(file, code, |line| match lines.contains(&line) {
        true => line.into(),
        false => indentation(line).replace(foreign, own) + line.trim_start(),
    })
}

/// Moved, so that its first line starts at `depth`.
pub fn indented(file: &File, code: &[&str], depth: &str) -> Vec<String> {
    let own = code.first().map_or("", |line| indentation(line));
    changed(file, code, |line| match line.strip_prefix(own) {
        _ if line.trim().is_empty() => String::new(),
        Some(rest) => format!("{depth}{rest}"),
        None => {
            let outdent = own.len().saturating_sub(indentation(line).len());
            let kept = depth.get(..depth.len().saturating_sub(outdent)).unwrap_or_default();
            format!("{kept}{}", line.trim_start())
        }
    })
}
