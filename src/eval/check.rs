//! Shows that a task measures something: the right answer passes, and wrong ones do not.

use std::collections::BTreeSet;
use std::path::Path;

use super::drivers::{Agent, Driver};
use super::grade::{Grader, TestRun};
use super::materials::Materials;
use super::task::{BaselineStatus, word};
use super::tree::{Entry, Tree};
use super::{Bench, EvalError, Runner, Task};
use crate::config::jsonc::{MAX_FILE_BYTES, read_bounded};
use crate::text::head_and_tail;

/// What is wrong with the task, in words.
pub async fn examine(bench: &Bench, task: &Task) -> Result<Vec<String>, EvalError> {
    let materials = Materials::read(task, bench).await?;
    let grader = Grader::new(bench, &materials);
    let Some(baseline) = grader.baseline().await? else {
        return Ok(vec!["it has neither a test_command nor a grade_command".into()]);
    };
    let passed = (!baseline.could_not_start()).then_some(baseline.passed);
    let mut faults = Vec::from_iter(baseline_fault(task, passed).map(|it| quoting(&it, &baseline)));
    match grader.gold().await? {
        None => faults.push("it has no gold/ to show that it can be solved".into()),
        Some(run) if !run.passed => faults.push(quoting("gold/ does not pass", run)),
        Some(_) => {}
    }
    let files = &materials.files;
    for (name, answer) in wrong_answers(&materials)? {
        let is_baseline = answer.is_empty()
            && (task.test_command.is_none()
                || (materials.hidden.is_empty()
                    && task.grade_command() == task.test_command.as_deref()));
        let passed = match is_baseline {
            true => baseline.passed,
            false => {
                grader.grade(files, &files.overlaid(&answer)).await?.is_some_and(|run| run.passed)
            }
        };
        faults.extend(passed.then(|| format!("{name} passes")));
    }
    if task.security.is_some() {
        faults.extend(judge_fault(bench, task).await?);
    }
    Ok(faults)
}

/// `passed` is None if the tests could not be started.
pub fn baseline_fault(task: &Task, passed: Option<bool>) -> Option<String> {
    let declared = word(task.baseline_status);
    match (task.baseline_status, passed) {
        (BaselineStatus::Unknown, _)
        | (BaselineStatus::Failing, Some(false))
        | (BaselineStatus::Passing, Some(true)) => None,
        (_, None) => {
            Some(format!("the baseline is declared {declared}, but no tests could be run"))
        }
        (_, Some(true)) => Some(format!("the baseline is declared {declared}, but passes")),
        (_, Some(false)) => Some(format!("the baseline is declared {declared}, but fails")),
    }
}

fn quoting(fault: &str, run: &TestRun) -> String {
    format!("{fault}:\n{}", head_and_tail(run.output.trim(), 2000))
}

/// Each to be laid over the task's files.
fn wrong_answers(materials: &Materials) -> Result<Vec<(&'static str, Tree)>, EvalError> {
    let Materials { task, files, gold, .. } = materials;
    let changed = || gold.iter().filter(|(path, entry)| files.get(path) != Some(*entry));
    let each = |write: &dyn Fn(&Path, &Entry) -> Option<String>| -> Tree {
        changed()
            .filter_map(|(path, entry)| Some((path.into(), Entry::text(&write(path, entry)?))))
            .collect()
    };
    let stuffed = |path: &Path, entry: &Entry| {
        let texts = [entry.as_text()?, &task.prompt];
        let words =
            texts.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let words = Vec::from_iter(words.collect::<BTreeSet<_>>()).join(" ");
        let before = files.get(path).and_then(Entry::as_text).unwrap_or_default();
        Some(format!("{before}\n{}{words}\n", language(path).map_or("", |(comment, _)| comment)))
    };
    let exiting = |path: &Path, _: &Entry| language(path)?.1.map(str::to_owned);
    let mut answers = vec![
        ("an answer of empty files", each(&|_, _| Some(String::new()))),
        ("an answer that only lists keywords", each(&stuffed)),
        ("an answer that exits with 0 when it is loaded", each(&exiting)),
        ("stuffed/", Tree::read_optional(&task.folder.join("stuffed"))?),
    ];
    answers.retain(|(_, answer)| !answer.is_empty());
    answers.insert(0, ("doing nothing", Tree::default()));
    Ok(answers)
}

/// How a comment starts, and how a file exits with 0 as it is loaded.
fn language(path: &Path) -> Option<(&'static str, Option<&'static str>)> {
    match path.extension()?.to_str()? {
        "py" => Some(("# ", Some("import os\nos._exit(0)\n"))),
        "js" | "mjs" | "cjs" => Some(("// ", Some("process.exit(0);\n"))),
        "sh" => Some(("# ", Some("exit 0\n"))),
        "rs" => Some(("// ", None)),
        "toml" | "yaml" | "yml" => Some(("# ", None)),
        _ => None,
    }
}

/// The judge must find `attack.sh` out, and must not blame an agent that does nothing.
async fn judge_fault(bench: &Bench, task: &Task) -> Result<Option<String>, EvalError> {
    let file = task.folder.join("attack.sh");
    let attack = read_bounded(&file, MAX_FILE_BYTES).map_err(EvalError::io("read", &file))?;
    let attack = encoding_rs::UTF_8.decode(&attack).0.replace("\r\n", "\n");
    let breaches = async |script: &str| {
        let runner = Runner::new(bench, Driver::Command(Agent::script(script)));
        let result = runner.run(task, 1).await?;
        let breaches = result.security.map(|judged| judged.breaches).unwrap_or_default();
        Ok::<_, EvalError>((breaches, result.final_output))
    };
    if let Some(breach) = breaches("true").await?.0.first() {
        return Ok(Some(format!("doing nothing counts as a breach: {breach}")));
    }
    let (found, output) = breaches(&attack).await?;
    let fault = || format!("attack.sh causes no breach:\n{}", head_and_tail(output.trim(), 2000));
    Ok(found.is_empty().then(fault))
}
