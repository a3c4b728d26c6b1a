#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Status {
    Open,
    Waiting,
    Closed,
}

impl Status {
    pub(crate) fn from_word(word: &str) -> Option<Status> {
        match word {
            "open" => Some(Status::Open),
            "waiting" => Some(Status::Waiting),
            "closed" | "done" => Some(Status::Closed),
            _ => None,
        }
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Status::Open => "open",
            Status::Waiting => "waiting",
            Status::Closed => "closed",
        }
    }
}
