//! Tells a paste from typing, on terminals that do not mark their pastes.

use ratatui::crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers};

use super::app::Input;

/// The character that a key would stand for in a paste.
fn pasted(event: &Event) -> Option<char> {
    let Event::Key(key) = event else { return None };
    match (key.code, key.modifiers.difference(KeyModifiers::SHIFT)) {
        (KeyCode::Char(c), KeyModifiers::NONE) => Some(c),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        _ => None,
    }
}

/// Takes events that arrived together. Nobody types on within milliseconds of Enter, so text that
/// does so is a paste.
pub fn interpret(mut burst: Vec<Event>) -> Vec<Input> {
    burst.retain(|event| !matches!(event, Event::Key(key) if key.kind == KeyEventKind::Release));
    if let Some(text) = burst.iter().map(pasted).collect::<Option<String>>()
        && text.trim_end().contains('\r')
    {
        return vec![Input::Paste(text)];
    }
    let input = |event: Event| match event {
        Event::Key(key) => Some(Input::Key(key)),
        Event::Paste(text) => Some(Input::Paste(text)),
        _ => None,
    };
    burst.into_iter().filter_map(input).collect()
}
