use crate::{Status, Ticket};

pub fn parse(line: &str) -> Option<Ticket> {
    let (word, title) = line.split_once(": ")?;
    Some(Ticket { title: title.to_string(), status: Status::from_word(word)? })
}

pub fn print(ticket: &Ticket) -> String {
    format!("{}: {}", ticket.status.word(), ticket.title)
}
