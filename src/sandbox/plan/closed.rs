//! Closed unless opened: of all the machine's files, commands see the system's folders, the project
//! with its repository, and the user's toolchains.

use std::path::{Component, Path, PathBuf};

use super::{Access, Rules, nearest, resolve};

/// Whatever else lies in these folders is closed.
const SYSTEM: &[(&str, &[&str])] = &[
    (
        "/",
        &[
            "bin",
            "dev",
            "etc",
            "gnu",
            "lib",
            "lib32",
            "lib64",
            "libx32",
            "nix",
            "opt",
            "proc",
            "run",
            "sbin",
            "snap",
            "sys",
            "tmp",
            "usr",
            "var",
            "Applications",
            "Library",
            "System",
            "private",
        ],
    ),
    (
        if cfg!(target_os = "macos") { "/private/var" } else { "/var" },
        &["cache", "db", "empty", "folders", "lib", "opt", "run", "select"],
    ),
];
/// Namespaces replace these.
const SHARED: [&str; 3] = ["/tmp", "/run/user", "/run/media"];
const MAX_LINKS: usize = 16;

/// Closes all but the system's folders. `top` is the project, or its repository.
pub fn close(rules: &mut Rules, home: Option<&Path>, top: &Path) {
    let mut closed = Vec::new();
    for (folder, open) in SYSTEM {
        let entries = Path::new(folder).read_dir().into_iter().flatten().flatten();
        let entries = entries.filter(|entry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !open.iter().any(|name| entry.file_name() == *name)
        });
        // An empty folder is not worth a mount.
        let is_empty = |path: &PathBuf| path.read_dir().is_ok_and(|mut it| it.next().is_none());
        closed.extend(entries.map(|entry| entry.path()).filter(|path| !is_empty(path)));
    }
    // Other projects lie beside this one, also where it is kept among the system's folders.
    let parents = [top.parent(), home.and_then(Path::parent)].into_iter().flatten();
    let beside = parents
        .filter(|it| it.starts_with("/tmp") || it.starts_with("/opt") || it.ends_with("src"));
    closed.extend(beside.chain(home).filter(|it| !is_system(it)).map(Path::to_owned));
    for path in closed.into_iter().filter(|path| !path.starts_with(top)) {
        rules.entry(path).or_insert(Access::Closed);
    }
}

/// For a backend under which commands have the host's own `/tmp` and `/run`.
pub fn close_shared(rules: &mut Rules, top: &Path) {
    for path in SHARED.map(|it| resolve(it.as_ref())).into_iter().filter(|it| !it.starts_with(top))
    {
        rules.entry(path).or_insert(Access::Closed);
    }
}

/// Whether closing it would take the system away, as for a service whose home is `/` or `/bin`.
fn is_system(path: &Path) -> bool {
    let is_top = |name: &&str| *name != "opt" && path == Path::new("/").join(name);
    path.parent().is_none()
        || SYSTEM[0].1.iter().any(is_top)
        || path.starts_with("/dev")
        || path.ends_with("bin")
        || path.ends_with("sbin")
}

pub fn is_closed(rules: &Rules, path: &Path) -> bool {
    match nearest(rules, path) {
        Some((_, access)) => *access == Access::Closed,
        // A private /tmp takes it out of sight.
        None => path.parent().is_some_and(|parent| parent.starts_with("/tmp")),
    }
}

/// Makes a path readable under its own spelling, if it is closed. It opens no folder that holds
/// any of `kept`.
pub fn open(rules: &mut Rules, path: &Path, kept: &[&Path]) {
    let Some((real, links)) = follow(path) else { return };
    if kept.iter().any(|inner| inner.starts_with(&real)) {
        return;
    }
    show_links(rules, &links);
    if is_closed(rules, &real) {
        rules.insert(real, Access::ReadOnly);
    }
}

/// Keeps a path that leads through links working, without opening what it leads to.
pub fn keep_way(rules: &mut Rules, path: &Path) {
    show_links(rules, &follow(path).unwrap_or_default().1);
}

/// The links in a folder that has a rule of its own stay in sight.
fn show_links(rules: &mut Rules, links: &[PathBuf]) {
    for folder in links.iter().filter_map(|link| link.parent()) {
        if is_closed(rules, folder) {
            rules.entry(folder.to_owned()).or_insert(Access::Closed);
        }
    }
}

/// Where an existing path leads, and the links on the way.
fn follow(path: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
    path.metadata().ok().filter(|_| path.is_absolute())?;
    let (mut path, mut links) = (path.to_owned(), Vec::new());
    let real = resolve(&path);
    while path != real && links.len() < MAX_LINKS {
        let (mut at, mut rest) = (PathBuf::new(), path.components());
        let target = rest.by_ref().find_map(|part| {
            if part == Component::ParentDir {
                _ = at.pop()
            } else {
                at.push(part)
            }
            at.read_link().ok()
        });
        let Some(target) = target else { break };
        path = at.parent()?.join(target).join(rest.as_path());
        links.push(at);
    }
    Some((real, links))
}
