mod line;
mod workflow;

pub use line::{parse, print};
pub use workflow::{needs_attention, reply};

pub struct Ticket {
    pub title: String,
    pub status: String,
}
