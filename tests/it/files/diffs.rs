//! `apply_diff` on diffs as models and as real programs write them.

use proptest::prelude::*;
use serde_json::{Value, json};
use tera_pilot::tools::Failure;

use super::{Project, path, seeded};

fn diff(diff: &str) -> Value {
    json!({ "path": "f", "diff": diff })
}

#[test]
fn sloppy_forms_of_one_diff_all_apply() {
    for sloppy in [
        "--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n one\n \n-two\n+2\n three\n",
        "diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n@@ -3 +3 @@\n-two\n+2\n",
        "--- other.orig\t2020-01-01\n+++ other\t2020-01-01\n@@ -90,1 +7,55 @@\n-two\n+2",
        "@@ ... @@\n one\n\n-two\n+2\n\n\n",
        "@@\r\n-two\r\n+2\r\n",
        "-two\n+2\n",
        "one\n\n-two\n+2\nthree",
        "--- f\n+++ f\n-two\n+2\n",
        "+++ b/f\n@@\n-two\n+2\n",
        "@@\n- two\n+ 2\n  three\n",
        "Here it is:\n```diff\n@@ -3 +3 @@\n-two\n+2\n```\n- That fixes it.\n",
        "*** Begin Patch\n*** Update File: f\n@@ one\n-two\n+2\n*** End Patch\n",
        "f\n<<<<<<< SEARCH\ntwo\n=======\n2\n>>>>>>> REPLACE\n",
    ] {
        let project = Project::with("one\n\ntwo\nthree\n");
        project.ok("apply_diff", diff(sloppy));
        assert_eq!(project.read("f"), "one\n\n2\nthree\n", "{sloppy}");
    }
}

#[test]
fn hunks_land_where_they_belong() {
    let twins = "def a():\n    pass\ndef b():\n    pass\n";
    let second = "def a():\n    pass\ndef b():\n    go()\n";
    for (before, patch, after) in [
        (twins, "@@ -4 +4 @@\n-    pass\n+    go()\n", second),
        (twins, "@@ def b():\n-    pass\n+    go()\n", second),
        ("a\nb\nc\n", "@@\n-c\n+C\n@@\n-a\n+A\n", "A\nb\nC\n"),
        ("a\nb\nc\n", "@@\n-a\n+A\n b\n@@\n b\n-c\n+C\n", "A\nb\nC\n"),
        ("a\nx\nx\n", "@@ -11 +11 @@\n-a\n+A\n@@ -13 +13 @@\n-x\n+X\n", "A\nx\nX\n"),
        ("", "--- /dev/null\n+++ b/f\n@@\n+a\n\n+b\n", "a\n\nb\n"),
        ("a\nb\n", "@@ -1,0 +2 @@\n+new\n", "a\nnew\nb\n"),
        ("-- old\nx\n", "@@\n--- old\n+++ new\n x\n", "++ new\nx\n"),
        ("```\na\n```\n", "@@\n ```\n-a\n+b\n ```\n", "```\nb\n```\n"),
        ("a\r\nb", "@@\n a\n-b\n+B\n+c\n", "a\r\nB\r\nc"),
        ("a", "@@\n-a\n\\ No newline at end of file\n+b\n", "b\n"),
        ("{\n\ta();\n}\n", "@@\n {\n     a();\n+    b();\n }\n", "{\n\ta();\n\tb();\n}\n"),
    ] {
        let project = Project::with(before);
        project.ok("apply_diff", diff(patch));
        assert_eq!(project.read("f"), after, "{patch}");
    }
}

#[test]
fn a_diff_that_cannot_be_placed_changes_nothing() {
    let before = "first line\nx\nmiddle\nx\n";
    for (patch, failure, part) in [
        ("@@\n-middle\n+M\n@@\n-first lime\n+F\n", Failure::NoMatch, "Hunk 2 of f does not match"),
        ("@@ -1 +1 @@\n-x\n+X\n", Failure::NoMatch, "2 places (lines 2, 4)"),
        ("@@\n-middle\n+A\n@@\n-middle\n+B\n", Failure::NoMatch, "same lines as hunk 1"),
        ("@@ first line\n-x\n+X\n", Failure::NoMatch, "2 places"),
        ("@@\n+where?\n", Failure::NoMatch, "does not say where"),
        ("Please change x to y.", Failure::BadArguments, "changes nothing"),
        ("<<<<<<< SEARCH\nmiddle\n=======\nM", Failure::BadArguments, "no end"),
        ("--- /dev/null\n+++ b/f\n@@\n+new\n", Failure::BadArguments, "already exists"),
        (
            "@@\n-middle\n+M\ndiff --git a/g b/h\nrename from g\nrename to h\n",
            Failure::BadArguments,
            "rename_file",
        ),
    ] {
        let project = Project::with(before);
        project.fails("apply_diff", diff(patch), failure, part);
        assert_eq!(project.read("f"), before);
    }
    let nameless = json!({ "diff": "-a\n+b" });
    Project::new().fails("apply_diff", nameless, Failure::BadArguments, "Give path");
}

#[test]
fn several_files_change_together_or_not_at_all() {
    let project = Project::with("a\n");
    project.write("gone", "bye\n");
    project.write("last", "y\n");
    let patch = json!({ "diff": "--- a/f\n+++ b/f\n@@\n-a\n+b\n\
        --- /dev/null\n+++ b/new/file\n@@ -0,0 +1 @@\n+hello\n\
        --- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-bye\n\
        --- a/last\n+++ b/last\n@@\n-z\n+Z\n" });
    let tree = || project.sh("find . -type f | sort | xargs grep -H ''");
    project.fails("apply_diff", patch.clone(), Failure::NoMatch, "Hunk 1 of last");
    assert_eq!(tree(), "./f:a\n./gone:bye\n./last:y\n");

    project.write("last", "z\n");
    project.ok("apply_diff", patch);
    assert_eq!(tree(), "./f:b\n./last:Z\n./new/file:hello\n");
}

#[test]
fn a_step_that_fails_late_takes_back_the_earlier_ones() {
    let project = Project::with("a\n");
    // Each is possible alone, but `new` cannot be both a file and a folder.
    let patch = "*** Update File: f\n-a\n+b\n*** Add File: new\n+1\n*** Add File: new/below\n+2\n";
    assert!(project.attempt("apply_diff", json!({ "diff": patch })).is_err());
    assert_eq!(project.sh("find . | sort; cat f"), ".\n./f\na\n");
}

#[test]
fn a_hunk_placed_by_number_alone_needs_the_file_as_it_was_read() {
    let project = Project::with("a\nb\n");
    project.ok("read_file", path("f"));
    project.write("f", "top\na\nb\n");
    project.fails("apply_diff", diff("@@ -1,0 +2 @@\n+new\n"), Failure::Stale, "Read it again");
}

fn text() -> impl Strategy<Value = String> {
    let line =
        prop::sample::select(&["a", "b", " b", "", "-- c", "++ d", "@@", "```", "*** e"][..]);
    (prop::collection::vec(line, 0..14), any::<bool>())
        .prop_map(|(lines, ended)| lines.join("\n") + if ended { "\n" } else { "" })
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn what_git_writes_applies_exactly(before in text(), after in text(), context in 0..4) {
        prop_assume!(before != after);
        let project = Project::with(&before);
        project.write("g", &after);
        let patch = project.sh(&format!("git diff --no-index -U{context} f g || true"));
        project.ok("apply_diff", diff(&patch));
        prop_assert_eq!(project.read("f"), after, "{}", patch);
    }
}
