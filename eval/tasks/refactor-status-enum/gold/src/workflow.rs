use crate::{Status, Ticket};

/// Records our reply, after which it is the customer's turn.
pub fn reply(ticket: &mut Ticket) {
    if ticket.status != Status::Closed {
        ticket.status = Status::Waiting;
    }
}

pub fn needs_attention(tickets: &[Ticket]) -> usize {
    tickets.iter().filter(|ticket| ticket.status == Status::Open).count()
}
