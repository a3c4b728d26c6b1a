//! What the editor sends as a prompt: text, files, images, or a slash command.

use std::path::Path;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, ContentBlock, EmbeddedResourceResource,
    UnstructuredCommandInput,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

use super::invalid;
use super::markdown::fence_for;
use crate::config::PromptFile;
use crate::protocol::{Command, Image, OnConflict, Prompt};
use crate::text::{clip, harmless_line};
use crate::tools::files;
use crate::workspace::shown;

const MAX_TEXT_BYTES: usize = 4 << 20;

/// Name, description, and a hint at what may follow.
const COMMANDS: [(&str, &str, Option<&str>); 5] = [
    ("undo", "Take back the latest turn's file changes", Some("force, to overwrite later edits")),
    ("redo", "Put back what undo took", Some("force, to overwrite later edits")),
    ("diff", "Show what undo would take back", None),
    ("verify", "Run the tests in the sandbox", Some("a test command")),
    ("compact", "Summarise the conversation so far", None),
];

pub fn commands(saved: &[PromptFile]) -> Vec<AvailableCommand> {
    let input =
        |hint: &str| AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint));
    let saved = saved.iter().filter(|file| COMMANDS.iter().all(|(name, ..)| *name != file.name));
    let saved =
        saved.map(|file| (file.name.as_str(), file.description.as_str(), Some("arguments")));
    let command = |(name, about, hint): (&str, &str, Option<&str>)| {
        AvailableCommand::new(name, harmless_line(about)).input(hint.map(input))
    };
    COMMANDS.into_iter().chain(saved).map(command).collect()
}

pub fn command(
    mut blocks: Vec<ContentBlock>,
    folder: &Path,
    saved: &[PromptFile],
) -> Result<Command, Error> {
    // An editor may add the open file to every prompt, so a command is known by the first block.
    if let Some(ContentBlock::Text(first)) = blocks.first_mut() {
        let text = first.text.trim();
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        if let Some(command) = slash_command(word, rest)? {
            return Ok(command);
        }
        if let Some(file) =
            saved.iter().find(|file| word.strip_prefix('/') == Some(file.name.as_str()))
        {
            let unusable = |cause| invalid(format!("cannot use {}: {cause}", file.path.display()));
            first.text = file.expand(rest.trim()).map_err(unusable)?;
        }
    }
    let (mut prompt, mut attached) = (Prompt::default(), String::new());
    for block in blocks {
        match block {
            ContentBlock::Text(block) => add(&mut prompt.text, &block.text),
            ContentBlock::Image(block) => prompt.images.push(image(&decode(&block.data)?)?),
            // Only its name: the model reads it through the gate, like any file.
            ContentBlock::ResourceLink(link) => add(&mut prompt.text, &name(&link.uri, folder)),
            ContentBlock::Resource(embedded) => {
                let (uri, text) = match embedded.resource {
                    EmbeddedResourceResource::TextResourceContents(file) => (file.uri, file.text),
                    EmbeddedResourceResource::BlobResourceContents(file) => {
                        match String::from_utf8(decode(&file.blob)?) {
                            Ok(text) => (file.uri, text),
                            Err(binary) => {
                                prompt.images.push(image(binary.as_bytes())?);
                                continue;
                            }
                        }
                    }
                    _ => return Err(unsupported()),
                };
                let (name, fence) = (name(&uri, folder), fence_for(&text));
                add(&mut prompt.text, &name);
                let text = text.strip_suffix('\n').unwrap_or(&text);
                attached += &format!("\n\nThe user attached {name}:\n{fence}\n{text}\n{fence}");
            }
            _ => return Err(unsupported()),
        }
    }
    prompt.text += &attached;
    if prompt.text.len() > MAX_TEXT_BYTES {
        return Err(invalid("the prompt is over 4 MiB. Name large files, and do not attach them"));
    }
    if prompt.text.trim().is_empty() {
        if prompt.images.is_empty() {
            return Err(invalid("the prompt is empty. Say what is to be done"));
        }
        prompt.text = "See the image.".into();
    }
    Ok(Command::Prompt(prompt))
}

/// None for any other text, which may well start with a path.
fn slash_command(word: &str, rest: &str) -> Result<Option<Command>, Error> {
    let on_conflict = || match rest.trim() {
        "" => Ok(OnConflict::Keep),
        "force" | "--force" => Ok(OnConflict::Force),
        _ => Err(invalid(format!("{word} takes nothing, or the word force"))),
    };
    Ok(Some(match word {
        "/undo" => Command::Undo { on_conflict: on_conflict()? },
        "/redo" => Command::Redo { on_conflict: on_conflict()? },
        "/verify" => Command::Verify { test: (!rest.is_empty()).then(|| rest.trim().into()) },
        "/diff" | "/compact" if !rest.is_empty() => {
            return Err(invalid(format!("{word} takes nothing after it")));
        }
        "/diff" => Command::Diff,
        "/compact" => Command::Compact,
        _ => return Ok(None),
    }))
}

/// Blocks are the pieces of one text, and may come without the space between two.
fn add(text: &mut String, piece: &str) {
    if text.ends_with(|c: char| !c.is_whitespace()) && !piece.starts_with(char::is_whitespace) {
        text.push(' ');
    }
    text.push_str(piece);
}

/// A file of the project goes by the path that the tools take. A fragment names a selection.
fn name(uri: &str, folder: &Path) -> String {
    let inside = || {
        let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
        let path = shown(url.to_file_path().ok()?.strip_prefix(folder).ok()?);
        Some(url.fragment().map_or(path.clone(), |lines| format!("{path} ({lines})")))
    };
    inside().unwrap_or_else(|| clip(uri, 2000).into_owned())
}

fn decode(base64: &str) -> Result<Vec<u8>, Error> {
    let digits: String = base64.split_whitespace().collect();
    BASE64_STANDARD.decode(digits).map_err(|_| invalid("an attachment is not valid base64"))
}

fn image(bytes: &[u8]) -> Result<Image, Error> {
    files::image(bytes).map_err(|error| invalid(format!("cannot use an attachment: {error}")))
}

fn unsupported() -> Error {
    invalid("a prompt may hold text, files and images. Remove the other attachments")
}
