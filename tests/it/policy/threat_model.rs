//! THREAT_MODEL.md names only what exists.

use std::path::Path;
use std::process::Command;

#[test]
fn every_test_module_and_page_that_it_names_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(root.join("THREAT_MODEL.md")).unwrap();
    let listing = Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    let tests: Vec<_> = listing.lines().filter_map(|line| line.strip_suffix(": test")).collect();

    let prose: String = text.split("```").step_by(2).collect();
    let links = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
    let code: Vec<_> = prose.split('`').skip(1).step_by(2).collect();
    let is_source =
        |span: &str| span.starts_with("src/") || span.starts_with("lib/") || span == "action.yml";
    let paths = code
        .iter()
        .copied()
        .filter(|span| is_source(span) || span.starts_with("tests/"))
        .chain(links);
    let mut missing: Vec<_> = paths.filter(|path| !root.join(path).exists()).collect();
    missing.extend(code.iter().filter(|span| span.contains("::") && !tests.contains(span)));
    assert!(missing.is_empty(), "{missing:#?}");

    let scenarios: Vec<_> = prose.split("\n### ").skip(1).collect();
    assert_eq!(scenarios.len(), 8);
    for scenario in scenarios {
        let is_control = |line: &&str| line.starts_with("| ") && !line.starts_with("| Control |");
        let controls: Vec<_> = scenario.lines().filter(is_control).collect();
        assert!(!controls.is_empty(), "{scenario}");
        for control in controls {
            let names_a_test = control.contains("::") || control.contains(".test.js`");
            assert!(control.split('`').any(is_source) && names_a_test, "{control}");
        }
    }
}
