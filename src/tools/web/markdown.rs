//! HTML to Markdown.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};

use crate::net::Url;

const SKIPPED: [&str; 9] =
    ["head", "script", "style", "noscript", "template", "svg", "iframe", "nav", "select"];
/// Elements that need no end tag.
const UNCLOSED: [&str; 25] = [
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track",
    "wbr", "param", "p", "li", "dt", "dd", "tr", "td", "th", "option", "tbody", "thead", "path",
];
/// The parser's time grows with the square of the depth, and the converter recurses.
const MAX_DEPTH: usize = 400;
/// While one of these is open, the parser copies it into each new paragraph.
const FORMATS: [&str; 14] = [
    "a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u",
];
const MAX_COPIES: usize = 1_000_000;
/// Of all of a page's links, made absolute. A long base would otherwise be repeated without end.
const MAX_LINK_BYTES: usize = 4 << 20;

/// The page's `main` element if it has one with text, and its title. Links become absolute.
pub fn of(html: &str, url: &Url) -> String {
    let converted = if is_tangled(html) { None } else { convert(html, url) };
    converted.unwrap_or_else(|| without_tags(html))
}

fn convert(html: &str, url: &Url) -> Option<String> {
    let tree = HtmlToMarkdown::new().html_to_tree(html).ok()?;
    let root = tree.root();
    if depth(&root) > MAX_DEPTH {
        return None;
    }
    let element = |tag: &str| root.find(|node| node.tag_name() == Some(tag));
    let base = element("base").and_then(|base| url.join(&base.attr("href")?).ok());
    let converter = converter(base.unwrap_or_else(|| url.clone()));
    let main = element("main").and_then(|main| converter.convert(&main).ok());
    let text =
        main.filter(|text| !text.trim().is_empty()).or_else(|| converter.convert(&tree).ok())?;
    let title = element("title").and_then(|title| Some(one_line(&title.first_child()?.text()?)));
    Some(match title.filter(|title| !title.is_empty()) {
        Some(title) => format!("Title: {title}\n\n{}", text.trim()),
        None => text.trim().to_owned(),
    })
}

fn converter(base: Url) -> HtmlToMarkdown {
    let spent = AtomicUsize::new(0);
    let reference = move |handlers: &dyn Handlers, element: &Element| -> Option<HandlerResult> {
        let (mark, attribute, text) = match element.tag {
            "img" => ("!", "src", element.node.attr("alt")?.to_string()),
            _ => ("", "href", handlers.walk_children_content(element.node, element.context)),
        };
        let written = element.node.attr(attribute).filter(|to| !to.starts_with('#'));
        let written = written.filter(|_| spent.load(Ordering::Relaxed) < MAX_LINK_BYTES);
        let to = written.and_then(|to| base.join(&to).ok());
        spent.fetch_add(to.as_ref().map_or(0, |to| to.as_str().len()), Ordering::Relaxed);
        let to = to.filter(|to| matches!(to.scheme(), "http" | "https" | "mailto"));
        Some(match to.filter(|_| !element.context.literal && !text.trim().is_empty()) {
            Some(to) => {
                let to = to.as_str().replace('(', "%28").replace(')', "%29");
                format!("{mark}[{}]({to})", one_line(&text)).into()
            }
            None => text.into(),
        })
    };
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let builder = HtmlToMarkdown::builder().options(options).skip_tags(SKIPPED.to_vec());
    builder.add_handler(vec!["a", "img"], reference).build()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Estimates, without parsing, whether the parser would need too much time or memory.
fn is_tangled(html: &str) -> bool {
    let mut open = HashMap::<String, usize>::new();
    let (mut depth, mut formats, mut copies, mut in_script) = (0, 0, 0, false);
    for tag in html.split('<').skip(1) {
        copies += formats;
        let rest = tag.strip_prefix('/').unwrap_or(tag);
        let name = rest.split([' ', '>', '/', '\n', '\r', '\t']).next().unwrap_or_default();
        let name = name.to_ascii_lowercase();
        if name == "script" {
            in_script = rest.len() == tag.len();
        }
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        // Outside a drawing, the slash in `<div/>` closes nothing.
        let closes_itself = open.get("svg").is_some_and(|count| *count > 0)
            && tag.split_once('>').is_some_and(|(inside, _)| inside.ends_with('/'));
        if in_script
            || name == "script"
            || !is_name
            || closes_itself
            || UNCLOSED.contains(&name.as_str())
        {
            continue;
        }
        let format = usize::from(FORMATS.contains(&name.as_str()));
        let count = open.entry(name).or_default();
        if rest.len() == tag.len() {
            (*count, depth, formats) = (*count + 1, depth + 1, formats + format);
        } else if *count > 0 {
            (*count, depth, formats) = (*count - 1, depth - 1, formats - format);
        }
        if depth > MAX_DEPTH {
            return true;
        }
    }
    copies > MAX_COPIES
}

fn depth(root: &Node<'_>) -> usize {
    let (mut pending, mut deepest) = (Vec::from_iter(root.first_child().map(|it| (it, 1))), 0);
    while let Some((node, depth)) = pending.pop() {
        deepest = deepest.max(depth);
        pending.extend(node.next_sibling().map(|next| (next, depth)));
        pending.extend(node.first_child().map(|child| (child, depth + 1)));
    }
    deepest
}

/// The words of a piece of HTML, for what cannot be parsed or is too small to need it.
pub fn without_tags(html: &str) -> String {
    let mut pieces = html.split('<');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_tag = piece.starts_with(|c: char| c.is_ascii_alphabetic() || "/!".contains(c));
        match piece.split_once('>').filter(|_| is_tag) {
            Some((tag, _)) if tag.starts_with("script") || tag.starts_with("style") => {}
            Some((_, after)) => text += after,
            None => text += &format!("<{piece}"),
        }
    }
    let entities =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#x27;", "'"), ("&amp;", "&")];
    entities.iter().fold(one_line(&text), |text, (entity, plain)| text.replace(entity, plain))
}
