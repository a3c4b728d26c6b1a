//! Go's and LLVM's coverage. They count for a whole run, so there is one of the failing tests and
//! one of the others.

use std::path::Path;

use super::selection::{Runner, Selection};

/// No block of code is longer.
const MAX_BLOCK_LINES: usize = 2000;

/// It writes `*.failed` and `*.passed` in `$TERA_TRACE`. None for a runner that a tracer follows.
pub fn script(selection: &Selection, command: &str) -> Option<String> {
    let go = |side: &str, flag: &str| {
        let flags =
            format!("-covermode=count -coverpkg=./... '-coverprofile=$TERA_TRACE/go.{side}'");
        format!("(export GOFLAGS=\"$GOFLAGS {flags}\"; {}\n)", selection.go(flag))
    };
    match selection.runner {
        Runner::Unittest => None,
        Runner::Go => Some(format!("{}; {}", go("failed", "-run"), go("passed", "-skip"))),
        // LLVM's tools read the profiles of their own version only.
        Runner::Cargo => Some(format!(
            r#"PATH="$TERA_TRACE:$(rustc --print target-libdir)/../bin:$PATH"
major=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
export TERA_LLVM=; command -v "llvm-cov-$major" && TERA_LLVM=-$major
"llvm-cov$TERA_LLVM" --version | grep -q "version $major\." || exit
export "CARGO_TARGET_$(rustc -vV | sed -n 's/^host: //p' | tr a-z.- A-Z__)_RUNNER=tera-cover"
export RUSTC_WORKSPACE_WRAPPER=tera-cover LLVM_PROFILE_FILE=/dev/null TERA_FAILING='{}'
{command}"#,
            selection.names.join(" ")
        )),
    }
}

/// Gives `note` each file of the project, line and count in a Go profile or an lcov report.
pub fn read(report: &str, root: &Path, note: &mut dyn FnMut(&str, usize, u64)) {
    let (mut named, mut path) = ("", None);
    for line in report.lines() {
        let (file, block) = match line.split_once(':') {
            Some(("SF", file)) => (file, None),
            Some(("DA", figures)) => (named, lcov_line(figures)),
            Some((file, block)) if file.ends_with(".go") => (file, go_block(block)),
            _ => continue,
        };
        if file != named {
            (named, path) = (file, within(root, file));
        }
        if let Some((path, (first, last, count @ 1..))) = path.zip(block) {
            (first..=last).take(MAX_BLOCK_LINES).for_each(|line| note(path, line, count));
        }
    }
}

/// `12,3`
fn lcov_line(figures: &str) -> Option<(usize, usize, u64)> {
    let mut figures = figures.split(',');
    let line = figures.next()?.parse().ok()?;
    Some((line, line, figures.next()?.parse().ok()?))
}

/// `12.2,14.16 2 3`
fn go_block(block: &str) -> Option<(usize, usize, u64)> {
    let [first, _, last, _, _, count] = Vec::from_iter(block.split(['.', ',', ' ']))[..] else {
        return None;
    };
    Some((first.parse().ok()?, last.parse().ok()?, count.parse().ok()?))
}

/// The longest end of an import path, or of a path in a copy, that is a file of the project.
fn within<'a>(root: &Path, name: &'a str) -> Option<&'a str> {
    let is_foreign =
        ["/registry/src/", "/rustc/", "/rustlib/", ".."].iter().any(|it| name.contains(it));
    let mut ends = name.match_indices('/').map(|(at, _)| &name[at + 1..]);
    ends.find(|end| !is_foreign && !end.starts_with('/') && root.join(end).is_file())
}
