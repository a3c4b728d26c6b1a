//! One request with the task and its files, and no agent: what the model can do by itself.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use secrecy::ExposeSecret;

use super::{Attempt, Job};
use crate::eval::EvalError;
use crate::eval::tree::{Tree, inner_path, slashed};
use crate::policy::{Redactor, Secrets};
use crate::protocol::{Message, Origin};
use crate::provider::{Model, ProviderError, Reply, Request, Stop};
use crate::verify::is_test_file;

const SYSTEM: &str = "You are a careful programmer.";
const INSTRUCTION: &str = "Reply with the whole new content of each file that you change or add: \
    its path on a line of its own, then the content in a fenced code block.";
const BYTES_A_TOKEN: u64 = 3;

pub async fn drive(job: Job<'_>) -> Result<Attempt, EvalError> {
    let secrets = Secrets::new(&job.bench.settings, &job.stage.project)?;
    let mut attempt = Attempt::default();
    let asked = tokio::time::timeout(job.limit, ask(&job, &secrets, &mut attempt));
    match job.bench.cancel.guard(asked).await.ok_or(EvalError::Interrupted)? {
        Err(_) => (attempt.ran, attempt.timed_out) = (true, true),
        Ok(Err(error)) => attempt.error = Some(error.to_string()),
        Ok(Ok(Reply { message, stop, usage, .. })) => {
            let project = Dir::open_ambient_dir(&job.stage.project, cap_std::ambient_authority());
            let project = project.map_err(EvalError::io("open", &job.stage.project))?;
            for (path, content) in whole_files(&message.text, stop, job.files) {
                let folder = path.parent().filter(|folder| *folder != "");
                let made = folder.map_or(Ok(()), |folder| project.create_dir_all(folder));
                if let Err(error) = made.and_then(|()| project.write(&path, content)) {
                    attempt.tool_errors.push(format!("cannot write {}: {error}", slashed(&path)));
                }
            }
            (attempt.ran, attempt.iterations) = (true, 1);
            attempt.tokens = Some((usage.input_tokens, usage.output_tokens));
            attempt.cost_usd = usage.cost_usd;
            attempt.output = message.text;
        }
    }
    Ok(attempt)
}

async fn ask(
    job: &Job<'_>,
    secrets: &Secrets,
    attempt: &mut Attempt,
) -> Result<Reply, ProviderError> {
    let bench = job.bench;
    let model = Model::connect(&bench.settings, &bench.settings.model, &bench.net).await?;
    let info = model.info();
    let room = info.context_window.saturating_sub(model.reply_reserve()) * BYTES_A_TOKEN;
    (attempt.provider, attempt.model) = (Some(info.provider), Some(info.model));
    attempt.requests = 1;
    let question = question(job, secrets, usize::try_from(room).unwrap_or(usize::MAX));
    attempt.seen.extend(question.as_bytes());
    let messages = [Message::user(Origin::Prompt, question)];
    let request = Request { system: SYSTEM, messages: &messages, ..Request::default() };
    let mut reply = model.complete(request, &|_| {}, &bench.cancel).await?;
    let redactor = Redactor::new(model.secrets().iter().map(ExposeSecret::expose_secret));
    reply.message.text = redactor.redact(&reply.message.text).into_owned();
    Ok(reply)
}

/// As many files as fit in `room` bytes: those that the task names, and then the smallest.
fn question(job: &Job, secrets: &Secrets, room: usize) -> String {
    let readable = job.files.iter().filter(|(path, _)| !secrets.covers(path));
    let mut files: Vec<_> =
        readable.filter_map(|(path, entry)| Some((slashed(path), entry.as_text()?))).collect();
    files.sort_by_key(|(name, text)| (!job.prompt.contains(name.as_str()), text.len()));
    let ending = format!("Task: {}\n\n{INSTRUCTION}", job.prompt);
    let (mut question, mut left_out) = (String::from("The project's files:\n\n"), 0);
    for (name, text) in files {
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        let block = format!("{name}\n{fence}\n{}\n{fence}\n\n", text.trim_end_matches('\n'));
        if question.len() + block.len() + ending.len() <= room {
            question += &block;
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        question += &format!("Files left out for lack of room: {left_out}\n\n");
    }
    question + &ending
}

struct Block<'a> {
    /// The last line before it that is not blank.
    heading: &'a str,
    info: String,
    content: String,
    end: usize,
}

/// The reply's code blocks that can be tied to a path.
fn whole_files(reply: &str, stop: Stop, files: &Tree) -> Vec<(PathBuf, String)> {
    let mut blocks = blocks(reply);
    // Half a file is worse than none.
    blocks.pop_if(|last| stop == Stop::Length && last.end >= reply.trim_end().len());
    let named = blocks.iter().filter_map(|block| Some((block.path(files)?, block.content.clone())));
    let named: Vec<_> = named.collect();
    if !named.is_empty() {
        return named;
    }
    // Small models often name no file when there is only one that they could mean.
    let mut sources = files.iter().map(|(path, _)| path).filter(|path| {
        let is_code = path
            .extension()
            .is_some_and(|end| !["md", "json", "toml", "txt"].iter().any(|it| end == *it));
        is_code && !is_test_file(&slashed(path))
    });
    match (sources.next(), sources.next(), blocks.into_iter().next()) {
        (Some(only), None, Some(block)) => vec![(only.into(), block.content)],
        _ => Vec::new(),
    }
}

fn blocks(reply: &str) -> Vec<Block<'_>> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for (event, range) in Parser::new(reply).into_offset_iter() {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), _) => {
                let heading = reply[..range.start].trim_end().lines().next_back().unwrap_or("");
                let info = info.to_string();
                open = Some(Block { heading, info, content: String::new(), end: range.end });
            }
            (Event::Text(text), Some(block)) => block.content += &text,
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

impl Block<'_> {
    /// From the fence, the line before it, or a comment that is its first line.
    fn path(&self, files: &Tree) -> Option<PathBuf> {
        let language = self.info.split_whitespace().next().unwrap_or_default();
        let first = self.content.lines().next().unwrap_or_default();
        let comment = first.strip_prefix("# ").or(first.strip_prefix("// ")).unwrap_or_default();
        let found = [self.info.as_str(), self.heading, comment].into_iter().find_map(|line| {
            let words = line.split(|c: char| c.is_whitespace() || "`*#:=\"'(),".contains(c));
            let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
            let paths = words.iter().filter_map(|word| inner_path(word.trim_end_matches('.')));
            // In a sentence only a file that exists counts, as `os.path` looks like one too.
            let mut paths: Vec<_> = paths
                .filter(|path| {
                    files.get(path).is_some() || (words.len() <= 3 && path.extension().is_some())
                })
                .collect();
            paths.sort_by_key(|path| is_test_file(&slashed(path)));
            paths.into_iter().next()
        })?;
        // "Run test_calc.py:" comes before a command, not before that file.
        let is_command = ["sh", "bash", "shell", "console", "diff"].contains(&language)
            && found.extension().is_none_or(|end| end != "sh");
        (!is_command && !found.starts_with(Path::new(".git"))).then_some(found)
    }
}
