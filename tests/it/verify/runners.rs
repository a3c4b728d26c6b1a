//! Reports that real runners printed for one suite: `adds` fails, two tests pass, one is skipped.

use super::*;

fn verdict(command: &str, capture: &str) -> Value {
    let world = World::new();
    world.write("capture", std::fs::read_to_string(fixture("runners").join(capture)).unwrap());
    let model = Model::script([]);
    world
        .run(&model, &["--test", command, "--test-retries", "0", "--json"])
        .finish()
        .exits(1)
        .report()["verdict"]
        .take()
}

#[test]
fn each_runner_s_totals_and_failures_are_read_even_if_its_exit_code_is_lost() {
    let cases = [
        ("pytest.txt", 2, Some("test_a.py::test_adds")),
        ("node-tap.txt", 2, Some("adds")),
        ("node-spec.txt", 2, Some("adds")),
        ("jest.txt", 2, Some("adds")),
        ("jest-two-files.txt", 3, Some("adds")),
        ("vitest.txt", 2, Some("adds")),
        ("mocha.txt", 2, None),
        ("cargo-quiet.txt", 2, Some("adds")),
        ("nextest.txt", 2, Some("adds")),
    ];
    for (capture, passed, failing) in cases {
        let verdict = verdict("cat capture", capture);
        assert_eq!(
            verdict["tests"],
            json!({ "passed": passed, "failed": 1, "skipped": 1 }),
            "{capture}"
        );
        assert_eq!(verdict["failing"][0].as_str(), failing, "{capture}");
    }
}

#[test]
fn a_report_in_a_file_is_read_too() {
    for (command, capture) in [
        ("mkdir out; cp capture out/TEST-a.xml", "pytest.xml"),
        ("sed 's/$/\\r/' capture > a.log", "jest.txt"),
    ] {
        assert_eq!(
            verdict(command, capture)["tests"],
            json!({ "passed": 2, "failed": 1, "skipped": 1 }),
            "{capture}"
        );
    }
}

#[test]
fn a_report_is_read_whole_however_long_it_is() {
    let world = World::new();
    let noise = "head -c 3000000 /dev/zero | tr '\\0' x | fold -w 100; echo";
    let test = format!("{noise}; echo '1 failed, 1 passed in 0.1s'; {noise}");
    assert_eq!(fails(world, &test, "true", "failed")["verdict"]["tests"]["failed"], 1);
}
