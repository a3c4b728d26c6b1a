use crate::Ticket;

/// Records our reply, after which it is the customer's turn.
pub fn reply(ticket: &mut Ticket) {
    if ticket.status != "closed" {
        ticket.status = "waiting".to_string();
    }
}

pub fn needs_attention(tickets: &[Ticket]) -> usize {
    tickets.iter().filter(|ticket| ticket.status == "open").count()
}
