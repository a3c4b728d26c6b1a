//! Whether a link to a server still stands, and the limit on what the server may send over it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::cancel::CancelToken;

/// The size of one message.
pub const MAX_MESSAGE: usize = 16 << 20;
pub const TOO_LARGE: &str = "it sent a message of more than 16 MiB. Ask it for less.";
const WINDOW: Duration = Duration::from_secs(60);
const BYTES_IN_WINDOW: usize = 64 << 20;
const MESSAGES_IN_WINDOW: usize = 10_000;
const FLOODED: &str = "it sent more than 10,000 messages or 64 MiB in a minute, and was cut off. \
                       Turn down its logging.";

/// Clones share one state.
#[derive(Clone)]
pub struct Life {
    /// Its reason is a cause and a next step.
    pub ended: CancelToken,
    window: Arc<Mutex<Window>>,
}

struct Window {
    began: Instant,
    bytes: usize,
    messages: usize,
}

impl Window {
    fn new() -> Self {
        Self { began: Instant::now(), bytes: 0, messages: 0 }
    }
}

impl Life {
    pub fn new(ended: CancelToken) -> Self {
        Self { ended, window: Arc::new(Mutex::new(Window::new())) }
    }

    /// Counts what has arrived, and ends the link if that is a flood.
    pub fn admit(&self, bytes: usize, messages: usize) -> std::io::Result<()> {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        if window.began.elapsed() > WINDOW {
            *window = Window::new();
        }
        window.bytes += bytes;
        window.messages += messages;
        if window.bytes > BYTES_IN_WINDOW || window.messages > MESSAGES_IN_WINDOW {
            self.ended.cancel(FLOODED);
            return Err(std::io::Error::other(FLOODED));
        }
        Ok(())
    }
}
