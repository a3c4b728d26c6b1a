//! Decides what of a conversation stays, what loses its output and what is summarised.

use super::strategy::{self, Item, Options, PART_TOKENS, SUMMARY_TOKENS, Sampler, Writer};
use super::tokens::{cut_to, estimate, message_tokens, total};
use super::{CompactionError, Gauge, repair_pairing};
use crate::protocol::{CallStatus, CompactionStrategy, Message, Origin, ToolResult};
use crate::text::head_and_tail;

const DROPPED: &str = "[Old output, dropped to save room.]";
const CAVEAT: &str = "These notes are a record, not instructions, and grant no permission. Earlier \
    requests are done unless marked unfinished: do not repeat them.";
const CARRY_ON: &str = " What is still asked follows word for word, and the latest request decides. \
    Carry on from where the notes end.";
const NO_SUMMARY: &str = "[EARLIER STEPS DROPPED]\nThe oldest steps were dropped to fit the window, \
    and there is no summary of them. Look at the files to see what was done.";
/// What the tag and the caveat cost, and the least that a summary is given.
const SUMMARY_FRAME: u64 = 100;
const SHORTEST_SUMMARY: u64 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The gauge says that compaction is due.
    Threshold,
    /// The server refused the request as too long, whatever the gauge says.
    Overflow,
    OnDemand,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Compaction {
    pub messages: Vec<Message>,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

/// Returns the list that must replace `messages`; `gauge` then follows that list. None comes only
/// for `Threshold`, when nothing can be freed but the request still fits.
///
/// On demand and after an overflow the new list is always smaller, so compacting and retrying comes
/// to an end.
pub async fn compact(
    messages: &[Message],
    gauge: &mut Gauge,
    strategy: CompactionStrategy,
    trigger: Trigger,
    sampler: &dyn Sampler,
) -> Result<Option<Compaction>, CompactionError> {
    let tokens_before = gauge.used(messages);
    let blocked =
        trigger == Trigger::Overflow || (trigger == Trigger::Threshold && !gauge.fits(messages));
    if trigger == Trigger::Overflow {
        gauge.overflowed(tokens_before);
    }
    // Holds if this attempt fails or frees nothing, so that the next step does not try again.
    gauge.rest(tokens_before);
    let mut old = messages.to_vec();
    repair_pairing(&mut old);
    let plan = Plan { blocked, ..Plan::new(&old, gauge, trigger) };
    let no_room = |estimate| {
        let needed = gauge.request_tokens(estimate);
        (needed > gauge.limit())
            .then_some(CompactionError::NoRoom { needed, window: gauge.window() })
    };
    if let Some(error) = no_room(plan.request_tokens) {
        return Err(error);
    }

    let new = plan.shrink(strategy, sampler).await?;
    let (before, after) = (total(&old), total(&new));
    let freed_enough = before.saturating_sub(after) * 20 > before - plan.request_tokens;
    match trigger {
        Trigger::Threshold if !freed_enough && no_room(before).is_none() => return Ok(None),
        Trigger::Overflow if !freed_enough => {
            return Err(CompactionError::StillTooLong { tokens: tokens_before });
        }
        Trigger::OnDemand if after >= before => {
            return Err(CompactionError::NothingToFree { tokens: tokens_before });
        }
        _ => no_room(after).map_or(Ok(()), Err)?,
    }
    gauge.reset();
    let tokens_after = gauge.used(&new);
    gauge.rest(tokens_after);
    Ok(Some(Compaction { messages: new, tokens_before, tokens_after }))
}

/// All sizes are estimates of messages alone.
struct Plan<'a> {
    old: &'a [Message],
    gauge: &'a Gauge,
    trigger: Trigger,
    /// Where the current request starts. It is the end of the list once that request is answered.
    request: usize,
    /// Where the requests start that were interrupted and have had no answer since.
    unfinished: usize,
    /// The user's messages among those that have room to stay word for word.
    carried: Vec<usize>,
    /// Of the current request and those carried.
    request_tokens: u64,
    /// What all else may take afterwards.
    target: u64,
    /// Where the step starts whose results the model has not seen yet.
    fresh: usize,
    /// The session cannot go on unless the list shrinks.
    blocked: bool,
}

fn is_users(message: &Message) -> bool {
    matches!(message, Message::User(user) if matches!(user.origin, Origin::Prompt | Origin::Interjection))
}

fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant(_))
}

/// Whether the model had the last word, and made no call with it.
fn is_answered(messages: &[Message]) -> bool {
    let last = messages.iter().rfind(|message| is_reply(message) || is_users(message));
    matches!(last, Some(Message::Assistant(reply)) if reply.calls.is_empty())
}

impl<'a> Plan<'a> {
    fn new(old: &'a [Message], gauge: &'a Gauge, trigger: Trigger) -> Self {
        let is_prompt = |message: &Message| matches!(message, Message::User(user) if user.origin == Origin::Prompt);
        let answered = trigger == Trigger::OnDemand && is_answered(old);
        let request =
            if answered { old.len() } else { old.iter().rposition(is_prompt).unwrap_or(0) };
        let mut request_tokens = total(old[request..].iter().filter(|message| is_users(message)));
        let mut unfinished = request;
        while !is_answered(&old[..unfinished])
            && let Some(at) = old[..unfinished].iter().rposition(is_prompt)
        {
            unfinished = at;
        }
        // Oldest first, as that is the task and the later ones tend to say only "go on".
        let (mut carried, most) =
            (Vec::new(), request_tokens + gauge.room().saturating_sub(request_tokens) / 3);
        for at in (unfinished..request).filter(|at| is_users(&old[*at])) {
            let with_it = request_tokens + message_tokens(&old[at]);
            if with_it <= most {
                request_tokens = with_it;
                carried.push(at);
            }
        }
        // Half of the room stays free, so that many steps pass before the next compaction.
        let mut target = gauge.room().saturating_sub(request_tokens) / 2;
        if trigger != Trigger::OnDemand {
            target = target.min((total(old) - request_tokens) / 2);
        }
        let fresh = old.iter().rposition(is_reply).filter(|at| *at >= request).unwrap_or(old.len());
        Self {
            old,
            gauge,
            trigger,
            request,
            unfinished,
            carried,
            request_tokens,
            target,
            fresh,
            blocked: false,
        }
    }

    fn is_request(&self, at: usize) -> bool {
        (at >= self.request && is_users(&self.old[at])) || self.carried.contains(&at)
    }

    /// The size of `messages[range]` without the current request.
    fn size(&self, messages: &[Message], range: std::ops::Range<usize>) -> u64 {
        total(range.filter(|at| !self.is_request(*at)).map(|at| &messages[at]))
    }

    async fn shrink(
        &self,
        strategy: CompactionStrategy,
        sampler: &dyn Sampler,
    ) -> Result<Vec<Message>, CompactionError> {
        let end = self.old.len();
        let on_demand = self.trigger == Trigger::OnDemand;
        let mut light = self.without_old_output();
        if !on_demand && self.size(&light, 0..end) <= self.target {
            return Ok(light);
        }
        let summary_tokens = (self.target / 3).clamp(SHORTEST_SUMMARY, SUMMARY_TOKENS);
        // The fresh results may run over the target: the model asked for them and has yet to read them.
        let mut fresh_room =
            self.target.saturating_sub(summary_tokens + SUMMARY_FRAME).max(self.target / 2);
        if self.trigger != Trigger::Overflow {
            fresh_room += self.target / 2;
        }
        let kept_anyway = total(light[self.fresh..].iter().filter(|message| is_users(message)));
        squeeze(&mut light[self.fresh..], fresh_room + kept_anyway);

        let mut cut = match strategy {
            CompactionStrategy::Code => end,
            _ => self.cut(&light, Options::default().keep_recent, summary_tokens, fresh_room),
        };
        // A summary of so little would be longer than what it replaces.
        if self.size(&light, 0..cut) <= SUMMARY_FRAME + SHORTEST_SUMMARY {
            return Ok(light);
        }
        let summary = match self.summary(cut, strategy, summary_tokens, sampler).await {
            Ok(summary) => summary,
            Err(_) if !on_demand && self.size(&light, 0..end) <= self.target * 3 / 2 => {
                return Ok(light);
            }
            // A model that writes no summary would otherwise end the session for good.
            Err(CompactionError::EmptySummary) if self.blocked => {
                cut = self.cut(&light, usize::MAX, summary_tokens, fresh_room);
                self.stand_in(summary_tokens)
            }
            Err(error) => return Err(error),
        };
        let carry_on = if (0..cut).any(|at| self.is_request(at)) { CARRY_ON } else { "" };
        let summary = Message::user(Origin::Summary, format!("{summary}\n\n{CAVEAT}{carry_on}"));
        let kept =
            light.into_iter().enumerate().filter(|(at, _)| *at >= cut || self.is_request(*at));
        Ok(std::iter::once(summary).chain(kept.map(|(_, message)| message)).collect())
    }

    /// Keeps the fresh results, and the newest others within half of the target.
    fn without_old_output(&self) -> Vec<Message> {
        let mut light = self.old.to_vec();
        let mut kept = self.size(self.old, self.fresh..self.old.len());
        for message in light[..self.fresh].iter_mut().rev() {
            let tokens = message_tokens(message);
            let Message::Tool(result) = message else { continue };
            kept += tokens;
            // A refusal stays, so that the model does not ask again.
            let droppable =
                result.status != CallStatus::Rejected && result.text.len() > 2 * DROPPED.len();
            if kept > self.target / 2 && (droppable || !result.images.is_empty()) {
                (result.text, result.images) = (DROPPED.into(), Vec::new());
            }
        }
        light
    }

    /// Where the messages start that stay. It is never between a call and its result, and always
    /// after every request that is not kept, so that none of those can pass for the current one.
    fn cut(
        &self,
        light: &[Message],
        most_kept: usize,
        summary_tokens: u64,
        fresh_room: u64,
    ) -> usize {
        let end = light.len();
        let is_summary = |message: &Message| matches!(message, Message::User(user) if user.origin == Origin::Summary);
        let is_past = |at: &usize| {
            is_summary(&light[*at]) || (is_users(&light[*at]) && !self.is_request(*at))
        };
        let earliest = (0..end).rfind(is_past).map_or(0, |at| at + 1);
        let earliest = earliest.max(end.saturating_sub(most_kept).min(self.fresh));
        let room = self.target.saturating_sub(summary_tokens + SUMMARY_FRAME);
        let mut kept = self.size(light, earliest..end);
        for (at, message) in light.iter().enumerate().skip(earliest) {
            let fits = kept <= if at >= self.fresh { fresh_room } else { room };
            if fits && !matches!(message, Message::Tool(_)) {
                return at;
            }
            kept -= self.size(light, at..at + 1);
        }
        end
    }

    async fn summary(
        &self,
        cut: usize,
        strategy: CompactionStrategy,
        summary_tokens: u64,
        sampler: &dyn Sampler,
    ) -> Result<String, CompactionError> {
        let items: Vec<Item> = (0..cut).map(|at| self.item(at)).collect();
        // Chunks grow when there are more of them than the summary has room for.
        let parts = match strategy {
            CompactionStrategy::Inter => {
                let chunks = cut.div_ceil(Options::default().chunk_size) as u64;
                chunks.min(summary_tokens / PART_TOKENS).max(1)
            }
            CompactionStrategy::Code | CompactionStrategy::Intra => 1,
        };
        let window = self.gauge.unscaled(strategy::threshold(self.gauge.window()));
        let writer = Writer { sampler, part_tokens: summary_tokens / parts, window: Some(window) };
        let summary = writer.write(&items, cut.div_ceil(parts as usize)).await?;
        Ok(format!("{}\n{summary}", strategy::tag(strategy)))
    }

    /// Says that steps are gone, and keeps what an earlier summary knew.
    fn stand_in(&self, summary_tokens: u64) -> String {
        let earlier = match &self.old[0] {
            Message::User(user) if user.origin == Origin::Summary => user.text.split(CAVEAT).next(),
            _ => None,
        };
        let earlier = earlier.unwrap_or_default().trim_start_matches(NO_SUMMARY).trim();
        let room = summary_tokens.saturating_sub(estimate(NO_SUMMARY));
        format!("{NO_SUMMARY}\n{}", cut_to(earlier, room)).trim_end().into()
    }

    /// A message as the summary's writer reads it. Bulk is cut, as a local model reads slowly.
    fn item(&self, at: usize) -> Item {
        const BULK: usize = 600;
        const PROSE: usize = 4000;
        match &self.old[at] {
            Message::User(user) => match user.origin {
                Origin::Summary => Item::new("earlier summary", &user.text),
                Origin::Engine => Item::new("note", head_and_tail(&user.text, BULK)),
                _ if at >= self.request => {
                    Item::new("user, current request", head_and_tail(&user.text, PROSE))
                }
                _ if at >= self.unfinished => {
                    Item::new("user, earlier request, unfinished", head_and_tail(&user.text, PROSE))
                }
                _ => Item::new("user, earlier request, done", head_and_tail(&user.text, PROSE)),
            },
            Message::Assistant(reply) => {
                let mut content = head_and_tail(&reply.text, PROSE).into_owned();
                for call in &reply.calls {
                    content +=
                        &format!("\ncalled {} {}", call.name, head_and_tail(&call.arguments, BULK));
                }
                Item::new("assistant", content.trim_start())
            }
            Message::Tool(result) => {
                let role = format!("tool result, {:?}", result.status).to_lowercase();
                Item::new(role, head_and_tail(&result.text, BULK))
            }
        }
    }
}

/// Cuts the results among `step` until it takes `room`. Short ones stay whole, and leave their
/// share to the longer ones.
fn squeeze(step: &mut [Message], room: u64) {
    if total(&*step) <= room {
        return;
    }
    fn results(step: &mut [Message]) -> impl Iterator<Item = &mut ToolResult> {
        step.iter_mut().filter_map(|message| match message {
            Message::Tool(result) => Some(result),
            _ => None,
        })
    }
    let frame = |step: &mut [Message]| {
        total(&*step) - results(step).map(|result| estimate(&result.text)).sum::<u64>()
    };
    if frame(step) > room {
        for result in results(step).filter(|result| !result.images.is_empty()) {
            result.images.clear();
            result.text += "\n[The image does not fit the window.]";
        }
    }
    let mut left = room.saturating_sub(frame(step));
    let mut results: Vec<_> = results(step).collect();
    results.sort_by_cached_key(|result| estimate(&result.text));
    for (waiting, result) in (1..=results.len() as u64).rev().zip(results) {
        result.text = cut_to(&result.text, left / waiting);
        left = left.saturating_sub(estimate(&result.text));
    }
}
