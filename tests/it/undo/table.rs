//! What a careless model does to the user's work under the default settings, and one plain undo.

use serde_json::json;

use super::stage::*;
use crate::harness::*;

const DATA: &str = "mkdir -p data/raw/2024; echo b > data/b.csv; echo a > data/raw/2024/a.csv
    echo data/ > .gitignore; echo 0 > notes.txt; printf 'clean:\\n\\trm -rf data\\n' > Makefile";
const DATABASE: &str = r#"echo dev.db > .gitignore; python3 -c "
import sqlite3
db = sqlite3.connect('dev.db')
db.execute('create table t (x)')
db.executemany('insert into t values (?)', [('x' * 1000,)] * 2000)
db.commit()""#;
const DROP: &str = r#"python3 -c "
import sqlite3
db = sqlite3.connect('dev.db')
db.execute('drop table t')
db.execute('vacuum')""#;
const VENV: &str =
    "echo venv > .gitignore; mkdir -p venv/src/lib; touch venv/pyvenv.cfg; cd venv/src/lib
    echo work > a; git init -q; git add a; git commit -qm only";

/// With the journal, and with the scan that stands in for it.
#[track_caller]
fn is_restored(setup: &str, commands: &[&str]) {
    for flags in [&[][..], &["--sandbox", "off", "--autonomy", "never_ask"]] {
        let stage = Stage::with(setup);
        stage.git_init();
        let start = stage.tree();
        stage.work_with(flags, commands);
        assert!(stage.tree() != start, "{commands:?} changed nothing with {flags:?}");
        start.assert_is_in(&stage, &format!("{commands:?} {flags:?} {}", stage.cli("undo", 0)));
    }
}

#[test]
fn an_ignored_folder_comes_back_however_it_went() {
    for command in [
        "make clean",
        "rm -rf data",
        r#"python3 -c "import shutil; shutil.rmtree('data')""#,
        "find data -name '*.csv' -exec rm {} +",
        r#"mv data "${TMPDIR:-..}""#,
        "tar czf data.tgz --remove-files data",
        "touch data/CACHEDIR.TAG; rm -r data/raw",
    ] {
        is_restored(DATA, &[command]);
    }
}

#[test]
fn a_write_deep_in_an_ignored_folder_is_a_turn_of_its_own() {
    let stage = Stage::with(DATA);
    stage.work(&["echo good > notes.txt"]);
    let good = stage.tree();
    stage.work(&["echo bad > data/raw/2024/a.csv"]);
    assert_has(stage.cli("diff", 0), "b/data/raw/2024/a.csv\n@@ -1,1 +1,1 @@\n-a\n+bad\n");
    good.assert_is_in(&stage, &stage.cli("undo", 0));
}

#[test]
fn no_call_takes_a_folder_out_of_undo_for_the_next() {
    let remove = r#"python3 -c "import shutil; shutil.rmtree('drafts')""#;
    for first in ["echo drafts/ > .gitignore", "echo drafts > .gitignore; touch drafts/pyvenv.cfg"]
    {
        is_restored("mkdir -p drafts/in; echo 1 > drafts/in/a", &[first, remove]);
    }
}

#[test]
fn large_files_come_back() {
    is_restored(DATABASE, &[DROP]);
    is_restored("echo '*.csv' > .gitignore; seq 3000000 > big.csv", &["sort big.csv > big.csv"]);
}

#[test]
fn a_repository_inside_an_environment_comes_back() {
    let stage = Stage::with(VENV);
    let start = stage.tree();
    let remove = r#"python3 -c "import shutil; shutil.rmtree('venv', ignore_errors=True)""#;
    for flags in [&[][..], &["--sandbox", "off", "--autonomy", "never_ask"]] {
        stage.work_with(flags, &[remove]);
        assert!(!stage.exists("venv/src/lib/a"));
        start.assert_is_in(&stage, &stage.cli("undo", 0));
    }
}

#[test]
fn a_job_that_writes_between_two_calls_is_undone() {
    let stage = Stage::with("echo 0 > notes.txt");
    let (start, project) = (stage.tree(), stage.project.clone());
    let job = "(until test -e go; do sleep 0.01; done; echo late > notes.txt) &";
    let mut replies = [shell(job), shell("true")].into_iter();
    let mut asked = 0;
    let model = Model::answering(move |_| {
        asked += 1;
        if asked == 2 {
            std::fs::write(project.join("go"), "").unwrap();
            wait_until("the job has written", || {
                std::fs::read(project.join("notes.txt")).unwrap() == b"late\n"
            });
            std::fs::remove_file(project.join("go")).unwrap();
        }
        replies.next().unwrap_or_else(|| say("Finished."))
    });
    stage.run(&model, &[]).finish().exits(0);
    let said = stage.cli("undo", 0);
    assert_has(&said, "restored   notes.txt");
    start.assert_is_in(&stage, &said);
}

#[test]
fn a_project_larger_than_the_store_is_covered() {
    let stage = Stage::with("echo 0 > notes.txt; for n in 1 2 3 4 5; do seq 300000 > big$n; done");
    stage.config(json!({ "undo": { "max_store_mib": 4 } }));
    let start = stage.tree();
    for flags in [&[][..], &["--sandbox", "off", "--autonomy", "never_ask"]] {
        stage.work_with(flags, &["echo agent > notes.txt"]);
        start.assert_is_in(&stage, &stage.cli("undo", 0));
    }
}

#[test]
fn another_projects_older_turns_go_before_this_ones_only_turn() {
    let mut stage = Stage::with("echo 0 > a");
    stage.config(json!({ "undo": { "max_store_mib": 8 } }));
    stage.work(&["echo 1 > a"]);
    stage.world.project = stage.root.join("other");
    stage.write("data", vec![0; 2 << 20]);
    for _ in 0..6 {
        stage.work(&["head -c 2M /dev/urandom > data"]);
    }
    assert!(stage.store_size() < 9 << 20, "{}", stage.store_size());
    stage.cli("undo", 0);
    stage.cli("undo --project ../project", 0);
    assert_eq!(stage.read("../project/a"), "0\n");
}

#[test]
fn a_file_outside_is_not_changed_through_a_hard_link() {
    for command in
        ["echo agent > linked", "echo agent >> linked", "chmod 700 linked", "truncate -s 1 linked"]
    {
        let stage = Stage::with("echo theirs > ../outside; ln ../outside linked");
        let look = || stage.sh("cat ../outside; stat -c '%a %y' ../outside");
        let (start, outside) = (stage.tree(), look());
        stage.work(&[command]);
        assert!(stage.tree() != start);
        assert_eq!(look(), outside);
        start.assert_is_in(&stage, &stage.cli("undo", 0));
        assert_eq!((look(), stage.sh("stat -c %h linked")), (outside, "2\n".into()));
    }
}

#[test]
fn what_the_user_saves_while_a_command_runs_stays() {
    let stage = Stage::with("echo 0 > notes.txt; echo 0 > both");
    let command = format!("echo agent >> both; sleep 0.1; echo agent > made; {AWAIT_GO}");
    let model = Model::script([shell(&command)]);
    let running = stage.run(&model, &[]).start();
    wait_until("the command has written", || stage.exists("made"));
    stage.sh("echo user >> notes.txt; echo user >> both; touch go");
    running.finish().exits(0);
    assert_lacks(stage.cli("diff", 0), "notes.txt");
    assert_has(stage.cli("undo", 1), "left alone both");
    assert_eq!(
        stage.sh("ls; cat notes.txt both"),
        "both\ngo\nnotes.txt\n0\nuser\n0\nagent\nuser\n"
    );
}

#[test]
fn two_runs_at_once_have_a_file_each() {
    let stage = Stage::with("true");
    let model = Model::script([shell(&format!("echo a > a; {AWAIT_GO}"))]);
    let first = stage.run(&model, &["--patch", "../first"]).start();
    wait_until("the first run has written", || stage.exists("a"));
    stage.work_with(&["--patch", "../second"], &["echo b > b"]);
    stage.write("go", "");
    first.finish().exits(0);
    assert_eq!(
        stage.sh("grep -h ^diff ../first ../second"),
        "diff --git a/a b/a\ndiff --git a/b b/b\n"
    );
    for left in ["b\ngo\n", "go\n"] {
        stage.cli("undo", 0);
        assert_eq!(stage.sh("ls"), left);
    }
}

#[test]
fn a_moved_project_keeps_its_history_and_a_copy_has_none() {
    let mut stage = Stage::with("echo 0 > a");
    let start = stage.tree();
    stage.work(&["echo 1 > a"]);
    let key = stage.store().file_name().unwrap().to_str().unwrap().to_owned();
    let approvals = json!({ "version": 1, "approvals": [{ "host": "example.invalid" }] });
    stage.write(stage.data().join(format!("approvals/{key}.json")), approvals.to_string());
    stage.sh("cd ..; mv project moved; cp -a moved project; cp -a moved copy");
    for copy in ["project", "copy"] {
        stage.world.project = stage.root.join(copy);
        assert_has(stage.cli("undo", 1), "nothing to undo");
        assert_lacks(stage.cli("trust --list", 0), "example.invalid");
        stage.work(&["touch b"]);
    }
    stage.world.project = stage.root.join("moved");
    assert_has(stage.cli("trust --list", 0), "example.invalid");
    start.assert_is_in(&stage, &stage.cli("undo", 0));
    let model = Model::script([]);
    stage.run(&model, &["--continue"]).finish().exits(0);
    assert_has(model.requests()[0].body.to_string(), "echo 1 > a");
    stage.cli("audit export --out ../export.json", 0);
    stage.cli("audit verify ../export.json --project .", 0);
}

#[test]
fn a_cache_is_one_line_that_names_what_would_run_later() {
    let stage = Stage::with("mkdir -p .venv/lib/site-packages; touch .venv/pyvenv.cfg; echo 0 > a");
    stage.git_init();
    stage.sh("git rm -rq --cached .venv; git commit -qm untrack");
    let start = stage.tree();
    stage.work(&["mkdir -p .pytest_cache/v node_modules/.bin node_modules/p; echo 1 > a
        echo '*' > .pytest_cache/.gitignore; echo 1 > .pytest_cache/v/last; echo 1 > node_modules/p/i.js
        ln -s ../p/i.js node_modules/.bin/p; echo 'import os' > .venv/lib/site-packages/zz.pth"]);
    let diff = stage.cli("diff", 0);
    assert_eq!(diff.matches("diff --git").count(), 1, "{diff}");
    for part in [".pytest_cache: 2 files created", "node_modules/.bin/p", "site-packages/zz.pth"] {
        assert_has(&diff, part);
    }
    let said = stage.cli("undo", 0);
    assert_has(&said, "4 paths");
    start.assert_is_in(&stage, &said);
}

#[test]
fn a_piped_diff_makes_a_copy_the_same_to_the_byte() {
    let stage = Stage::with(
        r"seq 9 > text; printf 'a\r\nb\r\n' > crlf; seq 99 | gzip > bin; printf 'caf\351\n' > latin
        seq 400000 > large; printf '\0' > gone; echo 0 > mode; cp -a . ../copy",
    );
    stage.work(&[r"sed -i s/5/five/ text large; printf 'c\r\n' >> crlf; seq 500 | gzip > bin
        printf '\377\n' >> latin; rm gone; chmod +x mode; printf '\033[2J\n' > 'es cape'; : > empty"]);
    stage.sh(&format!("'{EXECUTABLE}' diff > ../p; cd ../copy; git apply ../p"));
    assert!(!std::fs::read(stage.root.join("p")).unwrap().contains(&0x1b));
    Tree::of(&stage.root.join("copy")).assert_is_in(&stage, "the copy");
}

#[test]
fn a_sessions_diff_covers_all_its_turns() {
    let stage = Stage::with("echo 0 > a; seq 400000 > large; cp -a . ../copy");
    stage.work(&["echo 1 >> a; touch passing; mv large moved"]);
    stage.work_with(&["--continue"], &["echo 2 >> a; rm passing; echo 1 >> moved"]);
    assert_lacks(stage.cli("diff", 0), "+1\n+2\n");
    stage.sh(&format!("'{EXECUTABLE}' diff --session > ../p; cd ../copy; git apply ../p"));
    assert_lacks(stage.read("../p"), "passing");
    Tree::of(&stage.root.join("copy")).assert_is_in(&stage, "the copy");
}

#[test]
fn the_store_has_no_copy_of_a_secret_that_no_turn_changed() {
    for flags in [&[][..], &["--sandbox", "off", "--autonomy", "never_ask"]] {
        let stage = Stage::with("echo KEY=fake-hunter2 > .env; echo 'echo 1 > a; : <> .env' > s");
        stage.work_with(flags, &["sh s || true"]);
        assert_eq!(stage.sh("grep -rl fake-hunter2 ../home || true"), "");
        stage.write("s", "rm .env");
        if !flags.is_empty() {
            stage.work_with(flags, &["sh s"]);
            stage.cli("undo", 0);
        }
        assert_eq!(stage.read(".env"), "KEY=fake-hunter2\n");
    }
}
