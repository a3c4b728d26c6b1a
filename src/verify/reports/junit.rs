//! JUnit XML, which most runners can write.

use crate::verify::census::{Census, Ending};

/// Any other text adds nothing.
pub fn read(text: &str, census: &mut Census) {
    let Ok(document) = roxmltree::Document::parse(text.trim_start_matches('\u{feff}')) else {
        return;
    };
    if !document.root_element().tag_name().name().starts_with("testsuite") {
        return;
    }
    census.count(Ending::Passed, 0);
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let has = |tag: &str| case.children().any(|child| child.has_tag_name(tag));
        let parts = [case.attribute("classname"), case.attribute("name")];
        let name =
            Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty())).join(".");
        match (has("error"), has("failure"), has("skipped")) {
            // An error may stand for a whole file that did not load.
            (true, ..) => census.could_not_load(&name),
            (_, true, _) => census.name_and_count(&name, Ending::Failed),
            (.., true) => census.name_and_count(&name, Ending::Skipped),
            _ => census.name_and_count(&name, Ending::Passed),
        }
    }
}
