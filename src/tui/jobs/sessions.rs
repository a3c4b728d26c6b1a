//! What is read from stored sessions: their list, their turns and earlier prompts.

use jiff::tz::TimeZone;

use super::{Outcome, Place};
use crate::protocol::{Message, Origin, UserMessage};
use crate::session::{Record, Records, Stored};
use crate::tui::menu::Item;
use crate::tui::transcript::Past;

const MAX_LISTED: usize = 200;
const SESSIONS_IN_HISTORY: usize = 10;

fn all(place: &Place) -> Vec<Stored> {
    Stored::list(&place.data, Some(&place.project)).unwrap_or_default()
}

pub fn current(place: &Place) -> Option<Stored> {
    all(place).into_iter().find(|stored| stored.id == place.session)
}

/// As far as it can be read. Damage is reported by the engine, when a session is opened.
fn read(stored: &Stored) -> impl Iterator<Item = Record<'static>> + use<> {
    Records::open(&stored.path).into_iter().flatten().map_while(Result::ok)
}

/// Of a session that is known to be stored, which is found without listing the others.
pub fn past(place: &Place) -> Option<Past> {
    let stored = Stored::find_in(&place.data, &place.project, &place.session).ok()?;
    Some(read(&stored).collect())
}

fn user_message<'a>(record: &'a Record<'_>) -> Option<&'a UserMessage> {
    let Record::Message { message } = record else { return None };
    if let Message::User(user) = message.as_ref() { Some(user) } else { None }
}

pub fn history(place: &Place) -> Outcome {
    let mut prompts = Vec::new();
    for stored in all(place).iter().take(SESSIONS_IN_HISTORY).rev() {
        for record in read(stored) {
            let typed = user_message(&record).filter(|user| user.origin == Origin::Prompt);
            prompts.extend(typed.map(|user| user.text.clone()));
        }
    }
    Outcome::History(prompts)
}

pub fn list(place: &Place) -> anyhow::Result<Outcome> {
    let stored = Stored::list(&place.data, Some(&place.project))?;
    let others = stored.iter().filter(|stored| stored.id != place.session).take(MAX_LISTED);
    let item = |stored: &Stored| {
        let command = format!("/sessions {}", stored.id);
        // Picking a damaged one shows what is wrong with it.
        let Ok(summary) = stored.summary() else {
            return Item::run(stored.id.as_str(), "cannot be read", command);
        };
        let time = summary
            .updated_at
            .to_zoned_datetime(TimeZone::system())
            .strftime("%Y-%m-%d %H:%M")
            .to_string();
        let title = if summary.title.is_empty() { "(no prompt)" } else { summary.title.as_str() };
        Item::run(crate::text::clip(title, 44), format!("{time}  {}", summary.id), command)
    };
    let items: Vec<_> = others.map(item).collect();
    if items.is_empty() {
        return Ok(Outcome::Note("This project has no other session.".into()));
    }
    Ok(Outcome::Menu { title: "Resume a session".into(), items })
}

pub fn turns(place: &Place) -> Outcome {
    let (mut items, mut open) = (Vec::new(), None);
    for record in current(place).into_iter().flat_map(|stored| read(&stored)) {
        if let Record::Turn { turn, .. } = record {
            open = Some(turn);
            items.push(Item::run(format!("Turn {turn}"), "", format!("/rewind {turn}")));
        }
        // A turn without the model has only the engine's note of it.
        if let (Some(user), Some(_), Some(item)) = (user_message(&record), open, items.last_mut()) {
            let line = user.text.trim().lines().next().unwrap_or_default();
            item.detail = crate::text::clip(line.split(". Its output").next().unwrap_or(line), 200)
                .into_owned();
            open.take_if(|_| user.origin == Origin::Prompt);
        }
    }
    if items.is_empty() {
        return Outcome::Note("This session has no turn yet. Each turn is a checkpoint.".into());
    }
    items.reverse();
    Outcome::Menu { title: "Rewind the files and the conversation to before a turn".into(), items }
}
