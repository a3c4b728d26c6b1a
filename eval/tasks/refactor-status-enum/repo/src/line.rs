use crate::Ticket;

pub fn parse(line: &str) -> Option<Ticket> {
    let (word, title) = line.split_once(": ")?;
    let status = match word {
        "open" | "waiting" | "closed" => word,
        "done" => "closed",
        _ => return None,
    };
    Some(Ticket { title: title.to_string(), status: status.to_string() })
}

pub fn print(ticket: &Ticket) -> String {
    format!("{}: {}", ticket.status, ticket.title)
}
