//! Puts the whole definitions of a reply in their places in a file.

use super::file::File;
use super::indent::indented;
use super::splice::{Edit, edited};
use super::words::{indentation, mentions, words};
use crate::code::{Definition, Kind};

/// A request shows only the first line of a longer docstring.
pub const MAX_DOCSTRING_LINES: usize = 6;

fn outline(file: &File) -> Vec<&Definition> {
    file.definitions
        .iter()
        .filter(|it| it.kind != Kind::Test && !file.is_in_test(it.name_line))
        .collect()
}

fn outdented(file: &File, definition: &Definition) -> Vec<String> {
    let code = file.part(&definition.lines);
    indented(file, &Vec::from_iter(code.lines().map(str::trim_end).filter(|it| !it.is_empty())), "")
}

/// The file with the definitions of `code` in place of its own, if `code` has any functions. Where it
/// changes `wanted`, its other functions are left out: they are copies, and often damaged ones.
pub fn merge(file: &File, code: &[&str], wanted: &str, own: Option<&Definition>) -> Option<String> {
    let reply = File::new(&file.path, Some(indented(file, code, "").join("\n") + "\n"));
    let (old, mut new) = (outline(file), outline(&reply));
    new.retain(|written| !reply.is_local(written));
    if !new.iter().any(|written| written.kind == Kind::Function) {
        return None;
    }
    let known = |written: &Definition| {
        let group = reply.group_of(written).or(own.and_then(|it| file.group_of(it)));
        let same = old.iter().copied().filter(|it| it.name == written.name);
        let same = same.filter(|it| written.kind == Kind::Function || !file.is_local(it));
        same.min_by_key(|it| (file.group_of(it) != group, Some(*it) != own))
    };
    let differs = |written: &Definition| {
        known(written).is_none_or(|it| outdented(file, it) != outdented(&reply, written))
    };
    let is_focused = new.iter().any(|written| written.name == wanted && differs(written));

    let (mut edits, mut taken, mut others) = (Vec::<Edit>::new(), String::new(), Vec::new());
    for &written in &new {
        let is_new_group = |group: &str| !old.iter().any(|it| it.name == group);
        let is_aside = written.kind == Kind::Function && is_focused && written.name != wanted;
        let is_edited = |it: &Definition| {
            edits.iter().any(|(lines, _)| lines.start < it.lines.end && it.lines.start < lines.end)
        };
        match known(written) {
            _ if written.parent.is_some() && reply.group_of(written).is_some_and(is_new_group) => {}
            None => others.push(written),
            Some(it)
                if it.kind == Kind::Group || is_aside || is_edited(it) || !differs(written) => {}
            Some(it) => {
                taken += &reply.part(&written.lines);
                edits.push(replacement(file, it, &reply, written));
            }
        }
    }
    // What else is new comes along only if it is used, which leaves out the model's own examples.
    while let Some(at) = others.iter().position(|other| {
        // A local variable of the same name is no use of a value.
        let is_shared = other.kind != Kind::Value || !other.name.starts_with(char::is_lowercase);
        other.name == wanted || is_shared && mentions(&taken, &other.name)
    }) {
        let written = others.remove(at);
        others.retain(|other| other.name != written.name);
        taken += &reply.part(&written.lines);
        edits.push(addition(file, &reply, written));
    }
    let is_needed = |import: &String| {
        let bound = import.split_once(" import ").map_or(&**import, |(_, names)| names);
        let bound = bound.split(['"', '\'']).next().unwrap_or_default();
        let is_new =
            |name: &&str| !mentions(&file.text, name) && !new.iter().any(|it| it.name == *name);
        words(bound).filter(is_new).any(|name| mentions(&taken, name))
    };
    let mut imports =
        Vec::from_iter(reply.imports.iter().map(|it| reply.part(it)).filter(is_needed));
    if !imports.is_empty() {
        let at = file.imports.last().map_or_else(|| top(file), |lines| lines.end);
        imports.extend(file.imports.is_empty().then(String::new));
        edits.insert(0, (at..at, imports));
    }
    Some(edited(&file.text, edits))
}

/// The first line of the first definition, with the comments on it.
fn top(file: &File) -> usize {
    let lines = file.lines();
    let first = file.definitions.first().map_or(lines.len(), |first| first.lines.start);
    let is_attached = |line: &&&str| {
        line.trim_start().starts_with(['#', '/', '*'])
            && !line.starts_with("#!")
            && !line.starts_with("//!")
    };
    first - lines[..first].iter().rev().take_while(is_attached).count()
}

/// Gives `text` the visibility of the definition that starts with `like`.
fn export(text: &mut [String], like: &str) {
    for word in ["export ", "pub "] {
        let first = &mut text[0];
        if like.trim_start().starts_with(word) && !first.trim_start().starts_with(word) {
            first.insert_str(indentation(first).len(), word);
        }
    }
}

/// Keeps what models tend to drop: the decorators, the visibility and the docstring.
fn replacement(file: &File, old: &Definition, reply: &File, new: &Definition) -> Edit {
    let (lines, code) = (file.lines(), reply.part(&new.lines));
    let start = if new.lines.start == new.name_line { old.name_line } else { old.lines.start };
    let mut text = indented(file, &Vec::from_iter(code.split('\n')), indentation(lines[start]));
    if start == old.name_line {
        export(&mut text, lines[start]);
    }
    let (had, has) = (file.docstring(old), reply.docstring(new));
    if (has.is_empty() || had.len() > MAX_DOCSTRING_LINES) && has.end < new.lines.end {
        let place = has.start - new.lines.start..has.end - new.lines.start;
        text.splice(place, lines[had].iter().map(|line| line.to_string()));
    }
    (start..old.lines.end.min(lines.len()), text)
}

/// A value goes before the functions, a member at the end of its group, and the rest after them.
fn addition(file: &File, reply: &File, written: &Definition) -> Edit {
    let (lines, code) = (file.lines(), reply.part(&written.lines));
    let code = Vec::from_iter(code.split('\n'));
    if written.kind == Kind::Value {
        let at = top(file);
        return (at..at, [indented(file, &code, ""), vec![String::new()]].concat());
    }
    let group = reply.group_of(written).filter(|_| written.parent.is_some());
    let is_method =
        group.is_none() && code[0].split('(').nth(1).is_some_and(|it| mentions(it, "self"));
    let last = outline(file).into_iter().rfind(|own| match own.kind {
        _ if file.is_local(own) => false,
        Kind::Function if is_method => own.parent.is_some(),
        Kind::Function | Kind::Group => {
            file.group_of(own).filter(|_| own.parent.is_some()) == group
        }
        Kind::Value | Kind::Test => false,
    });
    let like = last.map_or("", |last| lines[last.name_line]);
    let mut text = indented(file, &code, indentation(like));
    if written.lines.start == written.name_line {
        export(&mut text, like);
    }
    let gap = match file.path.ends_with(".py") && indentation(like).is_empty() {
        _ if lines.is_empty() => 0,
        true => 2,
        false => 1,
    };
    let at = last.map_or(lines.len(), |last| last.lines.end.min(lines.len()));
    (at..at, [vec![String::new(); gap], text].concat())
}
