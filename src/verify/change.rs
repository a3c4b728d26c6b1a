//! What a change did to each path, and the states of the project that can be made from that.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::blend::blend;
use super::roles::{Role, Roles, is_test_file};
use super::{Result, VerifyError, io_error};
use crate::config::jsonc::read_bounded;
use crate::workspace::shown;

/// A larger file is tested as it is on disk.
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_DIFF_BYTES: usize = 200_000;
const MOVED_LIKENESS: f32 = 0.8;
const DIFF_TIME: Duration = Duration::from_millis(200);

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    Absent,
    Folder,
    File {
        bytes: Arc<[u8]>,
        executable: bool,
    },
    Link(PathBuf),
    /// Too large, or no regular file.
    Unknown,
}

impl Version {
    /// Follows no link below `root`.
    pub fn read(root: &Path, path: &Path) -> Result<Self> {
        let full = root.join(path);
        let read = || {
            let mut above = path.ancestors().skip(1).filter(|folder| *folder != "");
            if above.any(|folder| root.join(folder).is_symlink()) {
                return Ok(Self::Absent);
            }
            let metadata = full.symlink_metadata()?;
            Ok(if metadata.is_symlink() {
                Self::Link(fs::read_link(&full)?)
            } else if metadata.is_dir() {
                Self::Folder
            } else if metadata.is_file() && metadata.len() <= MAX_FILE_BYTES {
                let bytes = read_bounded(&full, MAX_FILE_BYTES)?.into();
                Self::File { bytes, executable: is_executable(&metadata) }
            } else {
                Self::Unknown
            })
        };
        read().or_else(|error: io::Error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(Self::Absent),
            ErrorKind::PermissionDenied => Ok(Self::Unknown),
            _ => Err(io_error("read", &full)(error)),
        })
    }

    /// At a path that is free, in a folder that exists.
    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::Absent | Self::Unknown => Ok(()),
            Self::Folder => fs::create_dir(path),
            #[cfg(unix)]
            Self::Link(target) => std::os::unix::fs::symlink(target, path),
            #[cfg(not(unix))]
            Self::Link(target) => fs::write(path, target.as_os_str().as_encoded_bytes()),
            #[cfg(unix)]
            Self::File { bytes, executable: true } => {
                fs::write(path, bytes)?;
                fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            }
            Self::File { bytes, .. } => fs::write(path, bytes),
        }
    }

    pub fn text(&self) -> Option<&str> {
        let Self::File { bytes, .. } = self else { return None };
        str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
    }
}

#[cfg(unix)]
pub(super) fn is_executable(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o100 != 0
}

#[cfg(not(unix))]
pub(super) fn is_executable(_: &fs::Metadata) -> bool {
    false
}

#[derive(Clone, Debug)]
pub struct Change {
    /// Relative to the project.
    pub path: PathBuf,
    pub before: Version,
    pub after: Version,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

impl Change {
    pub fn side(&self, side: Side) -> &Version {
        match side {
            Side::Before => &self.before,
            Side::After => &self.after,
        }
    }
}

/// Which side of a change the code is taken from, and which the tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    pub code: Side,
    pub tests: Side,
}

impl State {
    pub const BEFORE: Self = Self { code: Side::Before, tests: Side::Before };
    /// The new code under the tests as the change found them.
    pub const AS_FOUND: Self = Self { code: Side::After, tests: Side::Before };
    pub const AFTER: Self = Self { code: Side::After, tests: Side::After };
    pub const WITHOUT_FIX: Self = Self { code: Side::Before, tests: Side::After };
}

/// What a copy must hold at a path.
pub(super) struct Placement {
    pub version: Version,
    /// Whether the project's folder holds the same.
    pub is_on_disk: bool,
}

pub(super) type Placements = BTreeMap<PathBuf, Placement>;

#[derive(Clone, Debug)]
pub struct Changes {
    parts: Vec<Part>,
    on_disk: Side,
    /// Sources that the change wrote and git ignores.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug)]
struct Part {
    change: Change,
    role: Role,
    /// In `State::AS_FOUND`.
    as_found: Version,
}

impl Changes {
    /// `on_disk` is the side that the project's folder holds.
    pub fn new(changes: impl IntoIterator<Item = (Change, Role)>, on_disk: Side) -> Self {
        let real = changes.into_iter().filter(|(change, role)| {
            !matches!(role, Role::Product | Role::Ignored)
                && (change.before != change.after || change.before == Version::Unknown)
        });
        let part =
            |(change, role)| Part { as_found: pick(&change, role, State::AS_FOUND), change, role };
        let mut changes = Self { parts: real.map(part).collect(), on_disk, ignored: Vec::new() };
        changes.follow_moved_modules();
        changes
    }

    /// A Rust source takes its tests along when it is moved.
    fn follow_moved_modules(&mut self) {
        let is_rust = |part: &Part| {
            part.role == Role::Code && part.change.path.extension().is_some_and(|it| it == "rs")
        };
        let gone = self.parts.iter().filter(|it| is_rust(it) && it.change.after == Version::Absent);
        let gone = gone.map(|it| it.change.before.clone());
        let gone: Vec<_> =
            gone.filter(|it| it.text().is_some_and(|text| text.contains("#[test]"))).collect();
        for part in
            self.parts.iter_mut().filter(|it| is_rust(it) && it.change.before == Version::Absent)
        {
            let Some(new) = part.change.after.text() else { continue };
            let is_origin = |old: &&Version| {
                let old = old.text().unwrap_or_default();
                similar::TextDiff::configure().timeout(DIFF_TIME).diff_words(old, new).ratio()
                    > MOVED_LIKENESS
            };
            if let Some(old) = gone.iter().find(is_origin) {
                part.as_found = blend(&part.change.path, &part.change.after, old);
            }
        }
    }

    /// Whether the code now has more of any of these words than it had.
    pub(super) fn adds_to_code(&self, words: &[&str]) -> bool {
        let uses = |version: &Version| -> usize {
            words
                .iter()
                .map(|word| version.text().map_or(0, |text| text.matches(word).count()))
                .sum()
        };
        self.parts
            .iter()
            .any(|it| it.role == Role::Code && uses(&it.as_found) > uses(&it.change.before))
    }

    /// For a change that was handed in, where nothing is a by-product. `decide` has the last word
    /// on each role.
    pub fn listed(
        root: &Path,
        command: &str,
        changes: Vec<Change>,
        on_disk: Side,
        decide: impl Fn(&Roles, &Change, Role) -> Role,
    ) -> Self {
        let before: BTreeMap<_, _> = changes.iter().map(|it| (&*it.path, &it.before)).collect();
        let found = |path: &Path| before.get(path).map_or(Version::Unknown, |it| (*it).clone());
        let roles = Roles::new(root, command, before.keys().copied(), &found);
        let usual = |path: &Path| match roles.of(path) {
            Role::Product | Role::Ignored if is_test_file(&shown(path)) || roles.steers(path) => {
                Role::Test
            }
            Role::Product | Role::Ignored => Role::Code,
            other => other,
        };
        let cast = |change: &Change| (change.clone(), decide(&roles, change, usual(&change.path)));
        Self::new(changes.iter().map(cast), on_disk)
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    fn test_parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| {
            let Change { before, after, .. } = &part.change;
            let has_content =
                |version: &Version| !matches!(version, Version::Absent | Version::Folder);
            part.role != Role::Bytecode
                && (has_content(before) || has_content(after))
                && (part.as_found != *after
                    || (part.role == Role::Test && *after == Version::Unknown))
        })
    }

    /// The changes to tests, and to what steers their runner.
    pub fn to_tests(&self) -> impl Iterator<Item = &Change> {
        self.test_parts().map(|part| &part.change)
    }

    /// The paths of `to_tests`, less new files that only hold tests.
    pub fn beyond_new_tests(&self) -> impl Iterator<Item = &Path> {
        let is_new_test = |it: &Change| {
            it.before == Version::Absent
                && is_test_file(&shown(&it.path))
                && !it.path.ends_with("conftest.py")
        };
        self.to_tests().filter(move |change| !is_new_test(change)).map(|change| &*change.path)
    }

    pub(super) fn only_adds_tests(&self) -> bool {
        self.test_parts()
            .all(|part| part.role == Role::Code || part.change.before == Version::Absent)
    }

    pub(super) fn touches_code(&self) -> bool {
        self.parts.iter().any(|part| {
            matches!(part.role, Role::Code | Role::Whole) && part.as_found != part.change.before
        })
    }

    /// Whether `state` has other code than the project's folder has.
    pub(super) fn departs_from_disk(&self, state: State) -> bool {
        state.code != self.on_disk && self.touches_code()
    }

    /// What `to_tests` did, for a person.
    pub fn test_diff(&self) -> String {
        let mut diff = String::new();
        for Part { change, as_found, .. } in self.test_parts() {
            let name = shown(&change.path);
            let texts = [as_found, &change.after].map(|version| match version {
                Version::Absent | Version::Folder => Some(""),
                other => other.text(),
            });
            diff += &match texts {
                [Some(old), Some(new)] if old != new && diff.len() < MAX_DIFF_BYTES => {
                    let lines =
                        similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
                    lines
                        .unified_diff()
                        .header(&format!("a/{name}"), &format!("b/{name}"))
                        .to_string()
                }
                _ => format!("--- a/{name}\n+++ b/{name}\n(changed, and not shown)\n"),
            };
        }
        diff
    }

    pub(super) fn placements(&self, state: State) -> Result<Placements> {
        let mut placements = Placements::new();
        for Part { change, role, as_found } in &self.parts {
            let version = match state {
                State::AS_FOUND => as_found.clone(),
                _ => pick(change, *role, state),
            };
            if version != Version::Unknown {
                let is_on_disk = version == *change.side(self.on_disk);
                placements.insert(change.path.clone(), Placement { version, is_on_disk });
            } else if *role == Role::Test && state.tests != self.on_disk {
                return Err(VerifyError::NotKept(change.path.clone()));
            }
        }
        Ok(placements)
    }
}

fn pick(change: &Change, role: Role, State { code, tests }: State) -> Version {
    let (code, tests) = (change.side(code), change.side(tests));
    match role {
        Role::Bytecode => Version::Absent,
        Role::Whole => code.clone(),
        Role::Test => tests.clone(),
        Role::Code | Role::Product | Role::Ignored if code == tests => code.clone(),
        Role::Code | Role::Product | Role::Ignored => blend(&change.path, code, tests),
    }
}
