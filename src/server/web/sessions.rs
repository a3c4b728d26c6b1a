//! The routes of sessions: the list, commands, changes and evidence.

use std::cmp::Reverse;
use std::io::Write;
use std::sync::Arc;

use axum::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::{self, OldChat};
use super::hub::Hub;
use super::project;
use crate::audit::{Format, Sessions};
use crate::protocol::{Command, Image, Prompt};
use crate::server::evidence::{self, Evidence, Signature};
use crate::server::http::{Call, Done, Download, Failure, Result, blocking};
use crate::server::render::{self, FileDiff};
use crate::session::Stored;
use crate::tools::files;

/// Of each kind.
const MAX_LISTED: usize = 200;
const MAX_IMAGES: usize = 8;

#[derive(Serialize, JsonSchema)]
pub struct SessionList {
    sessions: Vec<ListedSession>,
}

#[derive(Serialize, JsonSchema)]
struct ListedSession {
    id: String,
    title: String,
    #[schemars(with = "String")]
    updated_at: Timestamp,
    busy: bool,
    read_only: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct TitleSearch {
    /// Only those with this text in their title, in any case.
    #[serde(default)]
    q: String,
}

pub fn list(hub: &Hub, call: Call<TitleSearch>) -> Result<Json<SessionList>> {
    const UNREADABLE: &str = "(cannot be read)";
    let (data, open, wanted) = (hub.data()?, hub.chats(), call.input.q.trim().to_lowercase());
    let is_wanted = |session: &ListedSession| session.title.to_lowercase().contains(&wanted);
    let modified = |path: &std::path::Path| {
        let time = path.metadata().and_then(|found| found.modified()).ok();
        time.and_then(|time| Timestamp::try_from(time).ok()).unwrap_or_default()
    };
    let own = |stored: Stored| ListedSession {
        title: stored.summary().map_or(UNREADABLE.into(), |summary| summary.title),
        updated_at: modified(&stored.path),
        busy: open.iter().any(|chat| chat.id == stored.id && chat.standing().busy),
        read_only: false,
        id: stored.id,
    };
    let stored = Stored::list(&data, Some(&hub.project()))?.into_iter().map(own);
    let mut sessions: Vec<_> = stored.filter(is_wanted).take(MAX_LISTED).collect();
    let mut old = OldChat::list(&data);
    old.sort_by_cached_key(|(_, path)| Reverse(modified(path)));
    let old = old.into_iter().map(|(id, path)| {
        let title =
            OldChat::read(&path).map(|chat| history::title(&chat.title.unwrap_or_default()));
        let title = title.unwrap_or(UNREADABLE.into());
        ListedSession { id, title, updated_at: modified(&path), busy: false, read_only: true }
    });
    sessions.extend(old.filter(is_wanted).take(MAX_LISTED));
    Ok(Json(SessionList { sessions }))
}

#[derive(Serialize, JsonSchema)]
pub struct NewSession {
    id: String,
}

pub async fn create(hub: Arc<Hub>, _: Call) -> Result<Json<NewSession>> {
    Ok(Json(NewSession { id: hub.new_chat(hub.project()).await?.id.clone() }))
}

pub async fn delete(hub: Arc<Hub>, call: Call) -> Result<Json<Done>> {
    let (chat, data) = (hub.chat(&call.id).await?, hub.data()?);
    if chat.standing().read_only {
        return Err(Failure::conflict("chats of 2.x are only read. Its file is under chats/."));
    }
    chat.rest(&hub).await?;
    let doomed = chat.clone();
    blocking(move || Ok(doomed.stored(&data)?.map(Stored::delete).transpose()?)).await?;
    hub.forget(&chat).await;
    Done::plain()
}

pub async fn command(hub: Arc<Hub>, call: Call<Command>) -> Result<Json<Done>> {
    let command = blocking(move || checked(call.input)).await?;
    hub.chat(&call.id).await?.submit(&hub, command).await?;
    Done::plain()
}

/// Refuses what the terminal would not have let the user send.
fn checked(mut command: Command) -> Result<Command> {
    let filled = |text: &str, what: &str| match text.trim() {
        "" => Err(Failure::bad(format!("{what} is empty."))),
        _ => Ok(()),
    };
    let images: &mut [Image] = match &mut command {
        Command::Prompt(Prompt { text, images, test }) => {
            filled(text, "the prompt")?;
            test.iter().try_for_each(|test| filled(test, "the test command"))?;
            images
        }
        Command::Interject { text, image } => {
            filled(text, "the message")?;
            image.as_mut_slice()
        }
        Command::Shell { command } | Command::Verify { test: Some(command) } => {
            filled(command, "the command")?;
            &mut []
        }
        _ => &mut [],
    };
    if images.len() > MAX_IMAGES {
        return Err(Failure::bad(format!("a prompt takes at most {MAX_IMAGES} images.")));
    }
    for image in images {
        let unfit = |cause: String| Failure::bad(format!("cannot attach an image: {cause}"));
        let bytes =
            BASE64_STANDARD.decode(&image.data).map_err(|_| unfit("it is not base64".into()))?;
        *image = files::image(&bytes).map_err(|error| unfit(error.to_string()))?;
    }
    Ok(command)
}

#[derive(Serialize, JsonSchema)]
pub struct Changes {
    files: Vec<FileDiff>,
    notes: Vec<String>,
    /// The same as a unified diff.
    diff: String,
    turns: Vec<ListedTurn>,
}

#[derive(Serialize, JsonSchema)]
struct ListedTurn {
    turn: u32,
    title: String,
}

pub async fn changes(hub: Arc<Hub>, call: Call) -> Result<Json<Changes>> {
    let chat = hub.chat(&call.id).await?;
    blocking(move || {
        let turns = chat.stored(&hub.data()?)?.map(|stored| history::turns(&stored.path));
        let turns = turns.into_iter().flatten().map(|(turn, title)| ListedTurn { turn, title });
        let found =
            hub.settings().and_then(|known| evidence::diff(&known, &chat.project, &chat.id));
        let (diff, note) = match found {
            Ok(diff) if diff.is_empty() => (diff, Some("There is nothing to undo.".into())),
            Ok(diff) => (diff, None),
            Err(failure) => (String::new(), Some(failure.error)),
        };
        let (files, mut notes) = render::split(&diff);
        notes.extend(note);
        Ok(Json(Changes { files, notes, diff, turns: turns.collect() }))
    })
    .await
}

pub async fn evidence(hub: Arc<Hub>, call: Call) -> Result<Json<Evidence>> {
    let chat = hub.chat(&call.id).await?;
    blocking(move || Ok(Json(Evidence::of(&hub.data()?, &chat.project, &chat.id)))).await
}

pub async fn export(hub: Arc<Hub>, call: Call) -> Result<Download> {
    let (chat, session) = (hub.chat(&call.id).await?, Sessions::Id(call.id));
    blocking(move || evidence::export(&hub.data()?, &chat.project, &session, Format::V2))
        .await
        .map(Download)
}

/// One of the two.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToVerify {
    /// The export's text.
    document: Option<String>,
    /// Its file, from the project's root.
    path: Option<String>,
}

pub fn verify(hub: &Hub, call: Call<ToVerify>) -> Result<Json<Signature>> {
    let data = hub.data()?;
    match call.input {
        ToVerify { document: None, path: Some(typed) } => {
            let path = project::path(hub, &typed);
            // Opening a pipe would never return.
            if !path.is_file() {
                return Err(Failure::bad(format!("{} is not a file.", path.display())));
            }
            Ok(Json(Signature::of_file(&data, &path)))
        }
        ToVerify { document: Some(text), path: None } => {
            let mut file =
                tempfile::NamedTempFile::new_in(data.ensure("web")?).map_err(Failure::internal)?;
            file.write_all(text.as_bytes()).map_err(Failure::internal)?;
            Ok(Json(Signature::of_file(&data, file.path()).without(file.path())))
        }
        _ => Err(Failure::bad("give either document or path.")),
    }
}
