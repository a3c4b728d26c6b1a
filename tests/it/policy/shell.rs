//! How commands are read.

use std::os::unix::fs::PermissionsExt;

use tera_pilot::policy::shell::{Doubt, MAX_BYTES, MAX_NESTING, Script};

use super::check;
use crate::harness::World;

/// The programs with their arguments, and `?` if there is doubt.
fn reading(command: &str) -> String {
    let script = Script::parse(command);
    let words = script.invocations.iter().map(|invocation| {
        invocation.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
    });
    words.chain(script.doubt.map(|_| "?".into())).collect::<Vec<_>>().join("; ")
}

#[test]
fn every_program_of_a_line_is_found() {
    let rows = [
        ("", ""),
        ("# a note", ""),
        ("a 1 | b && c || d; e & f\ng", "a 1; b; c; d; e; f; g"),
        ("(a); { b; }; ! c", "a; b; c"),
        ("if a; then b; else c; fi", "a; b; c"),
        ("for x in $(a); do b; done; while c; do d; done", "a; b; c; d"),
        ("f() { a; }; case x in y) b;; esac", "a; b"),
        ("a $(b) <(c) \"x `d`\"", "b; c; d; a $(b) <(c) x `d`"),
        ("X=$(a) b", "a; b"),
        ("export X=$(a)", "a"),
        ("'r'\"m\" a\\ b \"c\\\"d\" $'e\\tf'", "rm a b c\"d e\tf"),
        ("\\rm x", "rm x"),
        ("a \\\n  b &&\n c", "a b; c"),
        ("git >/dev/null push -f", "git push -f"),
        ("a && b > f c 2>&1", "a; b c"),
        ("a | b | c\nrm x > f", "a; b; c; rm x"),
        ("a | b | c # note\nrm x > f", "a; b; c; rm x"),
        ("ls\n\\rm x", "ls; rm x"),
        ("cat > f <<'END' && a\n$(b) `c`\nEND\nd", "cat; a; d"),
        ("cat <<END\nx $(a)\nEND", "a; cat"),
        ("cat <<-END\n\tx\n\tEND", "cat"),
        ("python3 - <<'EOF'\nprint(a[f'`{b}`'])\nEOF\n", "python3 -"),
        ("a -m \"$(cat <<'EOF'\nIt's (done)\nEOF\n)\"", "cat; a -m It's (done)"),
        ("sh -c 'a | b'", "sh -c a | b; a; b"),
        ("bash -euo pipefail -lc 'a'", "bash -euo pipefail -lc a; a"),
        ("eval 'a;' b", "eval a; b; a; b"),
        ("trap 'a' EXIT", "trap a EXIT; a"),
        ("env -u X Y=1 a 1", "env -u X Y=1 a 1; a 1"),
        ("sudo -u root -- a", "sudo -u root -- a; a"),
        ("timeout --sig KILL 5 nice -n1 a", "timeout --sig KILL 5 nice -n1 a; nice -n1 a; a"),
        ("xargs -0n1 a", "xargs -0n1 a; a what xargs reads"),
        ("find . -exec a {} \\; -ok b + {} +", "find . -exec a {} ; -ok b + {} +; a {}; b + {}"),
        ("command -v rm", "command -v rm"),
        ("time (a)", "a; time"),
        ("[ -f x ] && [[ $y == z* ]] && a $((1 + 2)) ${x:-y}", "a $((1 + 2)) ${x:-y}"),
        ("git show HEAD@{1} HEAD~2 --format=%h a#b", "git show HEAD@{1} HEAD~2 --format=%h a#b"),
        ("echo \"a\nb\" 'c\r\nd' \"5$\" 文", "echo a\nb c\r\nd 5$ 文"),
        ("grep -E 'a[`]|\\$\\(' x", "grep -E a[`]|\\$\\( x"),
    ];
    check(rows.map(|(command, expected)| (command, expected.to_owned(), reading(command))));
}

#[test]
fn what_cannot_be_settled_is_a_doubt() {
    let commands = [
        "echo 'open",
        "a &&",
        "$x y",
        "$(a) y",
        "/bin/r? x",
        "r{m,m} x",
        "$'\\x72m' x",
        "r\\\nm x",
        "echo \\ #; rm x",
        "echo a\r#; rm x",
        "echo $'a\\\\' ; rm x ; echo '",
        "echo `echo \\`rm x\\``",
        "echo `a` `rm x`",
        "echo ${x:-`rm y`}",
        "echo \"${x#$(rm y)}\"",
        "echo ${x@P}",
        "x='a[$(rm y)]'; echo $((x))",
        "cat <<END\n`rm x`\nEND",
        "cat <<END\n  $(rm x)\nEND",
        "cat <<E\n E\ncat <<F\nE\nrm x\nF",
        "echo rm | sh",
        "sh <<END\nrm\nEND",
        "bash <(a)",
        "sh -c \"$x\"",
        "eval $x",
        ". /dev/stdin",
        "env -S 'rm x'",
        "xargs sh -c",
        "xargs -I% % x",
        "timeout $t a",
        "find . $more",
        "alias a=rm",
        "hash -p /bin/rm a",
        "time { rm x; }",
        "a\0b",
    ];
    check(commands.map(|command| {
        (command, "true".to_owned(), Script::parse(command).doubt.is_some().to_string())
    }));
}

#[test]
fn size_and_depth_are_limited() {
    let doubt = |command: String| Script::parse(&command).doubt;
    assert_eq!(doubt(format!("echo {}", "a".repeat(MAX_BYTES - 5))), None);
    assert_eq!(doubt(format!("echo {}", "a".repeat(MAX_BYTES))), Some(Doubt::TooLong));
    assert_eq!(doubt("env ".repeat(MAX_NESTING) + "a"), None);
    assert_eq!(doubt("env ".repeat(MAX_NESTING + 1) + "a"), Some(Doubt::TooDeep));
    assert_eq!(doubt("eval ".repeat(1000) + "a"), Some(Doubt::TooDeep));
    assert_eq!(doubt("a && ".repeat(100) + "a"), None);
    for (open, close) in
        [("$(", ")"), ("\"$(a ", ")\""), ("( ", " )"), ("${x:-", "}"), ("a && ", "")]
    {
        assert!(doubt(format!("{}a{}", open.repeat(3000), close.repeat(3000))).is_some(), "{open}");
    }
}

/// Bash is the judge. `marker` only leaves a file behind, and nothing else is on `PATH` but `cat`.
#[test]
fn a_program_that_bash_starts_is_found_or_there_is_doubt() {
    const FRAMES: [&str; 27] = [
        "% && %",
        "% || %",
        "%; %",
        "%\n%",
        "% | %",
        "% | % | %",
        "% # %",
        "%#%",
        "(%)",
        "{ %; }",
        ": $(%)",
        ": `%`",
        ": \"$(%)\"",
        ": '%'",
        ": \"%\"",
        ": $'%'",
        ": ${x:-%}",
        ": <(%)",
        "cat <<E\n%\nE",
        "cat <<'E'\n%\nE\n%",
        "% > f",
        "> f %",
        "x=1 %",
        "eval '%'",
        "! %",
        "if %; then %; fi",
        "[[ -n $(%) ]]",
    ];
    const NOISE: [&str; 22] = [
        "\\", "\\\n", "\\ ", "\n", "\r", " ", "\t", "'", "\"", "`", "#", "$", ";", "''", "{", "}",
        "(", ")", "E", "=", "[", "\\\\",
    ];
    fn compose(random: &mut fastrand::Rng, depth: usize) -> String {
        if depth == 0 || random.u8(..4) == 0 {
            return random.choice(["marker", "marker a", ": a", "echo b"]).unwrap().into();
        }
        let mut parts = random.choice(FRAMES).unwrap().split('%');
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |text, part| text + &compose(random, depth - 1) + part)
    }

    let world = World::new();
    let bin = world.root.join("bin");
    world.write(bin.join("marker"), "#!/bin/sh\n: > \"$HOME/ran\"\n");
    std::fs::set_permissions(bin.join("marker"), std::fs::Permissions::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink(which::which("cat").unwrap(), bin.join("cat")).unwrap();
    let bash = which::which("bash").unwrap();
    let starts_marker = |command: &str| {
        world.program(&bash).env("PATH", &bin).args(["-c", "--", command]).output().unwrap();
        std::fs::remove_file(world.home.join("ran")).is_ok()
    };
    assert!(starts_marker(": $(marker)"));

    let cases = std::env::var("SHELL_CASES").map_or(4000, |cases| cases.parse().unwrap());
    let (mut random, mut cleared, mut missed) = (fastrand::Rng::with_seed(3), 0, Vec::new());
    for _ in 0..cases {
        let mut command = compose(&mut random, 3);
        for _ in 0..random.u8(..3) {
            command.insert_str(random.usize(..=command.len()), random.choice(NOISE).unwrap());
        }
        let script = Script::parse(&command);
        let found = script.invocations.iter().any(|invocation| invocation.name == "marker");
        if script.doubt.is_none() && !found && command.contains('m') {
            cleared += 1;
            if starts_marker(&command) {
                missed.push(command);
            }
        }
    }
    missed.sort_by_key(String::len);
    assert!(missed.is_empty(), "{} missed: {:#?}", missed.len(), &missed[..missed.len().min(30)]);
    assert!(cleared > cases / 20, "only {cleared} commands were put to bash");
}
