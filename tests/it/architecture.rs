//! The rules of `docs/architecture.md`, checked on the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

/// From the top floor down.
const FLOORS: [&[&str]; 6] = [
    &["cli", "embed"],
    &["headless", "tui", "server", "acp", "mcp_server", "eval", "demo", "doctor"],
    &["agent"],
    &["provider", "tools", "session", "checkpoint", "verify"],
    &["policy", "sandbox", "audit", "workspace", "net", "install", "config"],
    &["protocol", "tolerance", "cancel", "text"],
];

type Imports = BTreeMap<String, BTreeSet<String>>;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => {
            Vec::from_iter(path.extension().is_some_and(|end| end == "rs").then(|| path.into()))
        }
    }
}

/// Each file of the library below its root: its module, its path in `src`, and its code.
fn sources() -> Vec<(String, PathBuf, String)> {
    let src = root().join("src");
    let describe = |file: PathBuf| {
        let path = file.strip_prefix(&src).unwrap().to_owned();
        let module =
            path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs").to_owned();
        let text = std::fs::read_to_string(&file).unwrap();
        let code =
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>();
        (module, path, code.join("\n"))
    };
    rust_files(&src)
        .into_iter()
        .map(describe)
        .filter(|(module, ..)| module != "lib" && module != "main")
        .collect()
}

fn faults(imports: &Imports) -> Vec<String> {
    let floor = |module: &str| FLOORS.iter().position(|floor| floor.contains(&module));
    let mut faults = Vec::new();
    for (module, used) in imports {
        for other in used {
            match (floor(module), floor(other)) {
                (Some(from), Some(to)) if to >= from => {}
                (Some(_), Some(_)) => {
                    faults.push(format!("{module} imports {other}, which is above it"))
                }
                _ => faults.push(format!("{module} imports {other}, and one of them has no floor")),
            }
        }
        let (mut reached, mut pending) = (BTreeSet::new(), Vec::from_iter(used));
        while let Some(next) = pending.pop() {
            if reached.insert(next) {
                pending.extend(imports.get(next).into_iter().flatten());
            }
        }
        if reached.contains(module) {
            faults.push(format!("{module} is in a circle"));
        }
    }
    faults
}

#[test]
fn imports_point_down_or_sideways_without_a_circle() {
    let import = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let mut imports = Imports::new();
    for (module, path, code) in sources() {
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let to_root = "super::".repeat(depth);
        assert!(
            path.iter().count() == 1 || !code.contains(&to_root),
            "{path:?} must write crate:: for {to_root}"
        );
        let used = import.captures_iter(&code).map(|found| found[1].to_owned());
        let used: Vec<_> = used.filter(|other| *other != module && other != "VERSION").collect();
        imports.entry(module).or_default().extend(used);
    }
    assert_eq!(
        imports.keys().map(String::as_str).collect::<BTreeSet<_>>(),
        FLOORS.concat().into_iter().collect()
    );
    assert_eq!(faults(&imports), [""; 0]);
}

#[test]
fn the_import_check_finds_each_kind_of_fault() {
    let check = |pairs: &[(&str, &str)]| {
        faults(
            &pairs
                .iter()
                .map(|(from, to)| (from.to_string(), BTreeSet::from([to.to_string()])))
                .collect(),
        )
    };
    assert_eq!(check(&[("tools", "agent")]), ["tools imports agent, which is above it"]);
    assert_eq!(
        check(&[("net", "audit"), ("audit", "net")]),
        ["audit is in a circle", "net is in a circle"]
    );
    assert_eq!(check(&[("cli", "{")]), ["cli imports {, and one of them has no floor"]);
}

#[test]
fn the_library_is_a_guest_in_its_process() {
    let host_only = Regex::new(
        r"process::exit|tokio::signal|static mut |env::(set_|var|current_exe)|\be?println!",
    )
    .unwrap();
    let allowed = |path: &Path| {
        ["cli", "config/environment.rs", "sandbox/helper"]
            .iter()
            .any(|place| path.to_str().unwrap().starts_with(place))
    };
    for (_, path, code) in sources().iter().filter(|(_, path, _)| !allowed(path)) {
        assert_eq!(host_only.find(code).map(|found| found.as_str()), None, "in {path:?}");
    }
}

#[test]
fn the_npm_package_has_the_crate_s_version() {
    let package = std::fs::read_to_string(root().join("package.json")).unwrap();
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&package).unwrap()["version"],
        tera_pilot::VERSION
    );
}
