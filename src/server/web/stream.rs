//! Reading a chat's feed, and sending it to the page.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::unfold;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::watch;

use super::chat::{Chat, Live};
use super::feed::{Cursor, Frame, Note, Standing};
use super::history::notice;
use super::hub::Hub;
use crate::protocol::{Event, Severity};
use crate::server::http::{Call, Events, Result, blocking, event_data};
use crate::server::render;

pub const KEEPALIVE: &str = ":\n\n";

const KEEPALIVE_AFTER: Duration = Duration::from_secs(15);
/// Between two batches of a live stream, so that a reply is not rendered for each token.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Reader {
    /// Keeps the chat open.
    _chat: Arc<Chat>,
    live: watch::Receiver<Live>,
    cursor: Cursor,
    /// Whether the last batch reached the feed's end.
    is_current: bool,
}

impl Reader {
    pub fn new(chat: Arc<Chat>, cursor: Cursor) -> Self {
        Self { live: chat.live.subscribe(), _chat: chat, cursor, is_current: false }
    }

    /// The next frames, which after a silence are none, and how the chat stands. None when the
    /// chat is closed or the reader has fallen behind.
    pub async fn next(&mut self) -> Option<(Vec<Frame>, Standing)> {
        if self.is_current && !self.live.borrow().is_closed {
            tokio::time::sleep(PAUSE).await;
            let _ = tokio::time::timeout(KEEPALIVE_AFTER, self.live.changed()).await;
        }
        let live = self.live.borrow_and_update();
        let frames = live.feed.read(&mut self.cursor)?;
        self.is_current = self.cursor == live.feed.end();
        (!live.is_closed || !frames.is_empty()).then(|| (frames, live.standing.clone()))
    }
}

#[derive(Serialize, JsonSchema)]
pub struct PageFrame {
    #[serde(flatten)]
    frame: Frame,
    /// With `text`, the whole reply so far. Otherwise the frame's diff. It is safe to insert.
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<String>,
}

#[derive(Default)]
struct Page {
    shown: Option<Standing>,
    is_ready: bool,
    reply: String,
}

pub async fn events(hub: Arc<Hub>, call: Call) -> Result<Events<PageFrame>> {
    let chat = hub.chat(&call.id).await?;
    chat.refresh(&hub).await?;
    let (start, is_cut) = {
        let live = chat.live.borrow();
        (live.feed.start(), live.feed.is_cut)
    };
    let cut = is_cut.then(|| {
        notice(Severity::Info, "The start is not shown: `tera-pilot sessions show` prints all.")
    });
    let step = |(mut reader, mut page, cut): (Reader, Page, Option<Frame>)| async move {
        let (frames, standing) = reader.next().await?;
        let (frames, is_current) = (cut.into_iter().chain(frames).collect(), reader.is_current);
        let writing = blocking(move || Ok((page.write(frames, standing, is_current), page)));
        let (text, page) = writing.await.ok()?;
        Some((text, (reader, page, None)))
    };
    Ok(Events::of(unfold((Reader::new(chat, start), Page::default(), cut), step)))
}

impl Page {
    fn write(&mut self, mut frames: Vec<Frame>, standing: Standing, is_current: bool) -> String {
        if self.shown.is_none() {
            frames.insert(0, Frame::Note(Note::Session(self.shown.insert(standing).clone())));
        } else if is_current && self.shown.as_ref() != Some(&standing) {
            frames.push(Frame::Note(Note::Session(self.shown.insert(standing).clone())));
        }
        if is_current && !std::mem::replace(&mut self.is_ready, true) {
            frames.push(Frame::Note(Note::Ready));
        }
        if frames.is_empty() {
            return KEEPALIVE.into();
        }
        let write = |frame| event_data(&PageFrame { html: self.render(&frame), frame });
        frames.into_iter().map(write).collect()
    }

    fn render(&mut self, frame: &Frame) -> Option<String> {
        let Frame::Event(event) = frame else { return None };
        let diff = match event {
            Event::Text { delta } => {
                self.reply += delta;
                return Some(render::markdown(&self.reply));
            }
            Event::Step { .. }
            | Event::ToolStarted { .. }
            | Event::Retrying { .. }
            | Event::TextWasReasoning
            | Event::Done { .. } => {
                self.reply.clear();
                return None;
            }
            Event::ToolFinished { diff, .. } | Event::Subagent { diff, .. } => diff.as_ref()?,
            Event::ApprovalWanted(request) => request.diff.as_ref()?,
            Event::Diff { diff } => diff,
            _ => return None,
        };
        Some(render::diff(diff).html)
    }
}
