mod line;
mod status;
mod workflow;

pub use line::{parse, print};
pub use status::Status;
pub use workflow::{needs_attention, reply};

pub struct Ticket {
    pub title: String,
    pub status: Status,
}
