//! How full the window is.

use super::strategy::threshold;
use super::tokens::total;
use crate::protocol::Message;

/// The bounds of one tool result, in bytes.
const SMALLEST_RESULT: u64 = 256;
const LARGEST_RESULT: u64 = 48 * 1024;
const BYTES_PER_TOKEN: u64 = 3;
/// No overflow error lowers the window below this.
const SMALLEST_WINDOW: u64 = 4096;

/// Follows one growing conversation with one model. Each message is measured once, so the cost of
/// a step does not grow with the session.
#[derive(Clone, Debug)]
pub struct Gauge {
    window: u64,
    fixed: u64,
    reply: u64,
    /// How many messages are measured, and their estimate.
    measured: usize,
    estimate: u64,
    /// The server's last count, and `estimate` as it was for that request.
    anchor: Option<(u64, u64)>,
    /// How many tokens the server counts for each that we estimate.
    scale: f64,
    /// Compaction could not get below the threshold, so it rests until this many tokens.
    resting_until: u64,
    overflowed_before: bool,
}

impl Gauge {
    /// `fixed` comes from `fixed_tokens`. At most 15% of the window is reserved for the reply,
    /// whatever `reply` says. A window of 0 is unknown, and never full.
    pub fn new(window: u64, fixed: u64, reply: u64) -> Self {
        Self {
            window: if window == 0 { u64::MAX >> 16 } else { window.min(u64::MAX >> 16) },
            fixed,
            reply,
            measured: 0,
            estimate: 0,
            anchor: None,
            scale: 1.0,
            resting_until: 0,
            overflowed_before: false,
        }
    }

    pub fn window(&self) -> u64 {
        self.window
    }

    /// To be called when the conversation changed other than by growing. `compact` does so itself.
    pub fn reset(&mut self) {
        (self.measured, self.estimate, self.anchor, self.resting_until) = (0, 0, None, 0);
    }

    /// The tokens of a request that holds `messages`.
    pub fn used(&mut self, messages: &[Message]) -> u64 {
        if messages.len() < self.measured {
            self.reset();
        }
        self.estimate += total(&messages[self.measured..]);
        self.measured = messages.len();
        match self.anchor {
            Some((counted, then)) => counted.saturating_add(self.scaled(self.estimate - then)),
            None => self.request_tokens(self.estimate),
        }
    }

    /// Takes the server's count of the request that held exactly `sent`.
    pub fn correct(&mut self, sent: &[Message], input_tokens: u64) {
        self.used(sent);
        let ratio = input_tokens as f64 / (self.fixed + self.estimate).max(1) as f64;
        // Some servers count only what they did not have cached, or nothing.
        if ratio >= 0.5 {
            self.anchor = Some((input_tokens, self.estimate));
            self.scale = ratio.clamp(1.0, 2.5);
        }
    }

    pub fn is_due(&mut self, messages: &[Message]) -> bool {
        self.used(messages) >= threshold(self.window).max(self.resting_until)
            || !self.fits(messages)
    }

    /// Whether the request leaves room for a reply.
    pub fn fits(&mut self, messages: &[Message]) -> bool {
        self.used(messages) <= self.limit()
    }

    /// The bytes that the next tool result may take, when `calls` of this step still lack theirs.
    pub fn result_budget(&mut self, messages: &[Message], calls: usize) -> usize {
        let room = self.room();
        let left = threshold(self.window).saturating_sub(self.used(messages));
        // A nearly full window is about to be compacted, so it is no reason to starve the result.
        let tokens = self.unscaled(left).clamp(room / 4, room / 3);
        (tokens * BYTES_PER_TOKEN / calls.max(1) as u64).clamp(SMALLEST_RESULT, LARGEST_RESULT)
            as usize
    }

    fn scaled(&self, estimate: u64) -> u64 {
        (estimate as f64 * self.scale).ceil() as u64
    }

    pub(super) fn unscaled(&self, tokens: u64) -> u64 {
        (tokens as f64 / self.scale) as u64
    }

    /// The tokens of a request whose messages have this estimate.
    pub(super) fn request_tokens(&self, estimate: u64) -> u64 {
        self.scaled(self.fixed + estimate)
    }

    pub(super) fn limit(&self) -> u64 {
        self.window - self.reply.min(self.window - threshold(self.window))
    }

    /// The estimate that messages may reach before compaction is due.
    pub(super) fn room(&self) -> u64 {
        self.unscaled(threshold(self.window)).saturating_sub(self.fixed)
    }

    /// Waits for half of the remaining room to fill before the next attempt.
    pub(super) fn rest(&mut self, used: u64) {
        self.resting_until = used + self.limit().saturating_sub(used) / 2;
    }

    /// One refusal may be chance. After a second, the window is taken to end below `used`.
    pub(super) fn overflowed(&mut self, used: u64) {
        if std::mem::replace(&mut self.overflowed_before, true) {
            self.window =
                self.window.min(used.max(SMALLEST_WINDOW).max(self.request_tokens(0) * 2));
        }
    }
}
