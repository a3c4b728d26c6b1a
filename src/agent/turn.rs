//! The turn loop: ask the model, pass its calls through the gate, and repeat until it has finished
//! and the tests agree.

mod finish;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;

use super::compaction::Trigger;
use super::conversation::{Conversation, Summariser};
use super::gate::{Allowance, Gate, Parsed};
use super::ledger::Stop;
use super::models::Audience;
use super::{Held, guided, prompt};
use crate::protocol::{
    AssistantMessage, Event, Message, Origin, Prompt, StopReason, ToolCall, ToolResult, UserMessage,
};
use crate::provider::{self, ErrorKind, Model, ProviderError, Reply, parse_choice};
use crate::session::Record;
use crate::tolerance::{Advice, Watch};
use crate::tools::Failure;

/// How often an answer that the token limit cut off is continued.
const MAX_CONTINUATIONS: u32 = 3;
/// How often the hooks at the end of a turn can send the model back to work.
const HOOK_RETRIES: u32 = 3;
/// For the first request to get out, as a snapshot of a large project takes every core.
const HEAD_START: Duration = Duration::from_millis(20);

pub struct Turn<'a> {
    pub gate: &'a Gate,
    pub conversation: &'a mut Conversation,
    pub model: Arc<Model>,
    fallbacks: std::slice::Iter<'a, String>,
    pub test: Option<String>,
    test_retries: u32,
    pub own_calls: u32,
    continuations: u32,
    watch: Watch,
    /// A subagent's. The turn's own answer is in the ledger.
    own_answer: String,
}

/// What a step leads to.
#[derive(PartialEq, Eq)]
pub enum Next {
    Step,
    Finish,
}

impl<'a> Turn<'a> {
    fn new(gate: &'a Gate, conversation: &'a mut Conversation, model: Arc<Model>) -> Self {
        Self {
            gate,
            conversation,
            model,
            fallbacks: Default::default(),
            test: None,
            test_retries: gate.services.settings.test_retries,
            own_calls: 0,
            continuations: 0,
            watch: Watch::default(),
            own_answer: String::new(),
        }
    }

    pub async fn run(
        gate: &'a Gate,
        conversation: &'a mut Conversation,
        prompt: Prompt,
    ) -> Result<(), Stop> {
        let services = &gate.services;
        let mut fallbacks = services.settings.saved.fallback_models.iter();
        let model =
            match gate.cancel.guard(services.models.chosen()).await.ok_or_else(Stop::cancelled)? {
                Ok(model) => model,
                Err(error) => fall_back(gate, &mut fallbacks, error).await?,
            };
        let test = prompt.test.filter(|command| !command.trim().is_empty());
        let mut turn = Self { fallbacks, test, ..Self::new(gate, conversation, model) };
        let request =
            UserMessage { origin: Origin::Prompt, text: prompt.text, images: prompt.images };
        let failure = turn.open(request).await?;
        turn.warm_checkpoint();
        let mut next = guided::lead(&mut turn, failure).await?;
        let mut retries = HOOK_RETRIES;
        loop {
            while next == Next::Step {
                next = turn.step().await?;
            }
            next = turn.hand_in(&mut retries).await?;
            if next == Next::Finish {
                return Ok(());
            }
        }
    }

    /// A subagent's turn, on the model that its parent is using. Returns its answer.
    pub async fn assist(
        gate: &'a Gate,
        conversation: &'a mut Conversation,
        task: String,
    ) -> Result<String, Stop> {
        let model = gate
            .cancel
            .guard(gate.services.models.in_use())
            .await
            .ok_or_else(Stop::cancelled)??;
        let mut turn = Self::new(gate, conversation, model);
        turn.conversation.push(Message::user(Origin::Prompt, task))?;
        let steps = gate.subagent.as_ref().map_or(0, |subagent| subagent.max_steps);
        for step in 1..=steps {
            if step == steps {
                turn.conversation.note(prompt::LAST_STEP)?;
            }
            if turn.step().await? == Next::Finish {
                return Ok(turn.own_answer);
            }
        }
        Err(Stop::new(StopReason::IterationLimit, format!("it used up its {steps} steps")))
    }

    /// Returns the output of the tests, if the user named some and they fail.
    async fn open(&mut self, request: UserMessage) -> Result<Option<String>, Stop> {
        let services = &self.gate.services;
        if !request.images.is_empty() && !self.model.takes_images() {
            let provider = self.model.info().provider;
            let advice = format!(
                "this model takes no images. Choose one that does, or set providers.{provider}.vision to true."
            );
            return Err(Stop::new(StopReason::Error, advice));
        }
        self.check_limits()?;
        self.conversation.begin_turn()?;
        self.conversation.reread_instructions(services)?;
        self.conversation.address(&self.model, services);
        self.conversation.push(Message::User(request))?;
        services.test_command.set(self.test.clone());
        let Some(command) = self.test.clone() else { return Ok(None) };
        let failure = self.run_tests().await?;
        self.gate.ledger.held().baseline_passed = Some(failure.is_none());
        self.conversation.note(match &failure {
            Some(output) => prompt::baseline_failed(&command, output),
            None => prompt::baseline_passed(&command),
        })?;
        Ok(failure)
    }

    /// Takes the first snapshot while the model thinks.
    fn warm_checkpoint(&self) {
        if !self.is_read_only() {
            let (checkpoint, cancel) = (self.gate.checkpoint.clone(), self.gate.cancel.clone());
            tokio::spawn(async move {
                if cancel.guard(tokio::time::sleep(HEAD_START)).await.is_some() {
                    tokio::task::spawn_blocking(move || checkpoint.warm(&cancel));
                }
            });
        }
    }

    async fn step(&mut self) -> Result<Next, Stop> {
        self.check_limits()?;
        self.catch_up()?;
        let Reply { message, stop, .. } = self.request().await?;
        self.keep(&message)?;
        let advice = match stop {
            provider::Stop::Declined => {
                return Err(Stop::new(
                    StopReason::Declined,
                    "the model or its provider declined to answer",
                ));
            }
            _ if !message.calls.is_empty() => {
                let results = self.run_calls(&message.calls, stop).await?;
                self.watch.step(&message.calls, &results)
            }
            provider::Stop::Length if message.text.trim().is_empty() => self.watch.empty_reply(),
            provider::Stop::Length if self.continuations < MAX_CONTINUATIONS => {
                Advice::Nudge(prompt::CUT_TEXT.into())
            }
            provider::Stop::Length => {
                Advice::Stop("the model's answer kept running into the token limit".into())
            }
            provider::Stop::End => {
                match self.watch.answer(&message.text, self.gate.services.toolbox.served()) {
                    Advice::GoOn => return self.conclude().await,
                    advice => advice,
                }
            }
        };
        let continues = stop == provider::Stop::Length && message.calls.is_empty();
        self.continuations = if continues { self.continuations + 1 } else { 0 };
        match advice {
            Advice::GoOn => {}
            Advice::Nudge(text) => self.conversation.note(text)?,
            Advice::Stop(reason) => return Err(Stop::new(StopReason::Stuck, reason)),
        }
        Ok(Next::Step)
    }

    pub fn check_limits(&self) -> Result<(), Stop> {
        let (settings, ledger) = (&self.gate.services.settings, self.gate.ledger.held());
        if self.gate.cancel.is_cancelled() {
            return Err(Stop::cancelled());
        }
        if ledger.iterations >= settings.max_iterations {
            let message = format!(
                "stopped after {} steps. Raise --max-iterations, or use --continue",
                ledger.iterations
            );
            return Err(Stop::new(StopReason::IterationLimit, message));
        }
        match (settings.max_cost_usd, ledger.usage.cost_usd.filter(|_| self.model.price_known())) {
            (Some(limit), Some(cost)) if cost >= limit => Err(Stop::new(
                StopReason::CostLimit,
                format!("stopped at ${cost:.4}. Raise --max-cost, or use --continue"),
            )),
            (Some(_), None) => {
                let provider = self.model.info().provider;
                let message = format!(
                    "--max-cost cannot be kept, as a model's price is unknown. Set providers.{provider}.prices in the config"
                );
                Err(Stop::new(StopReason::Error, message))
            }
            _ => Ok(()),
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.gate.services.policy.read_only(self.gate.levels().mode).is_some()
    }

    /// Tells the model what has changed since its last step.
    fn catch_up(&mut self) -> Result<(), Stop> {
        let services = &self.gate.services;
        self.conversation.reread_instructions(services)?;
        let reached = std::mem::take(&mut *self.gate.reached.held());
        reached.iter().try_for_each(|path| self.conversation.reach(path, services))?;
        // The user's words are for the agent that they talk to.
        if self.gate.subagent.is_some() {
            return Ok(());
        }
        match (
            self.is_read_only(),
            self.conversation.last_told(prompt::READ_ONLY, prompt::WRITABLE_AGAIN),
        ) {
            (true, false) => self.conversation.note(prompt::READ_ONLY)?,
            (false, true) => self.conversation.note(prompt::WRITABLE_AGAIN)?,
            _ => {}
        }
        if let Some(message) = services.controls.interjections.drain_formatted() {
            self.conversation.push(message)?;
            self.watch = Watch::default();
        }
        Ok(())
    }

    /// One reply, through compaction and fallback models where they are needed.
    async fn request(&mut self) -> Result<Reply, Stop> {
        let Gate { services, ledger, .. } = self.gate;
        let mut counted = None;
        let mut trigger = Trigger::Threshold;
        loop {
            match self.attempt(&mut counted, trigger).await? {
                Ok(reply) => {
                    self.conversation.counted(reply.usage.input_tokens);
                    let (turn, context_tokens) = (ledger.held().usage, self.conversation.tokens());
                    ledger.held().served_by = Some(self.model.info());
                    let usage = Event::Usage { request: reply.usage, turn, context_tokens };
                    self.conversation.tell(services, usage);
                    return Ok(reply);
                }
                // Each such compaction shrinks the request or fails, so this cannot loop.
                Err(error) if matches!(error.kind, ErrorKind::ContextOverflow { .. }) => {
                    trigger = Trigger::Overflow
                }
                Err(error) => {
                    self.model = fall_back(self.gate, &mut self.fallbacks, error).await?;
                    trigger = Trigger::Threshold;
                    ledger.held().iterations -= u32::from(counted.take().is_some());
                    self.check_limits()?;
                }
            }
        }
    }

    /// The inner error is the model's, over the summary or over the step itself. `counted` is the
    /// step's number once it has one: subagents draw on the same count meanwhile.
    async fn attempt(
        &mut self,
        counted: &mut Option<u32>,
        trigger: Trigger,
    ) -> Result<Result<Reply, ProviderError>, Stop> {
        let (Gate { services, ledger, cancel, .. }, model) = (self.gate, &*self.model);
        self.conversation.address(model, services);
        let summariser = Summariser { services, model, ledger, cancel, failure: Mutex::default() };
        if let Err(stop) = self.conversation.compact(trigger, &summariser).await {
            return summariser.failure.held().take().map(Err).ok_or(stop);
        }
        let iteration = *counted.get_or_insert_with(|| {
            let mut ledger = ledger.held();
            ledger.iterations += 1;
            ledger.iterations
        });
        let max = services.settings.max_iterations;
        self.conversation.tell(services, Event::Step { iteration, max });
        let audience = if self.gate.subagent.is_some() { Audience::Engine } else { Audience::User };
        let request = self.conversation.request(services.toolbox.served());
        Ok(services.models.complete(model, request, audience, ledger, cancel).await?)
    }

    /// Stores a reply before any of its calls runs. An empty one would only teach the model more of them.
    fn keep(&mut self, message: &AssistantMessage) -> Result<(), Stop> {
        let kept = self.gate.services.recorder.redact_all(message.clone());
        let mut ledger = self.gate.ledger.held();
        let answer =
            if self.gate.subagent.is_some() { &mut self.own_answer } else { &mut ledger.answer };
        match (kept.calls.is_empty(), self.continuations) {
            (true, 1..) => *answer += &kept.text,
            (true, 0) if kept.text.trim().is_empty() => {}
            (true, 0) => answer.clone_from(&kept.text),
            (false, _) => answer.clear(),
        }
        if !kept.calls.is_empty() || !kept.text.trim().is_empty() {
            self.conversation.push(Message::Assistant(kept))?;
        }
        Ok(())
    }

    /// Calls run in order, but neighbours that only read run together.
    async fn run_calls(
        &mut self,
        calls: &[ToolCall],
        stop: provider::Stop,
    ) -> Result<Vec<ToolResult>, Stop> {
        let gate = self.gate;
        // Parsed only when its turn is near, as what a call would do depends on those before it.
        let parse = |at: usize| {
            calls.get(at).map(|call| match stop {
                provider::Stop::Length => {
                    gate.parse(call).failed(Failure::BadArguments.with(prompt::CUT_CALL))
                }
                _ => gate.parse(call),
            })
        };
        let mut results = Vec::new();
        while let Some(first) = parse(results.len()) {
            let mut batch = vec![first];
            while batch[0].only_reads()
                && let Some(next) = parse(results.len() + batch.len()).filter(Parsed::only_reads)
            {
                batch.push(next);
            }
            let allowance = self.allowance(calls.len() - results.len());
            let mut health = Ok(());
            for (result, after) in
                join_all(batch.into_iter().map(|call| gate.pass(call, allowance))).await
            {
                health =
                    health.and(after).and(self.conversation.push(Message::Tool(result.clone())));
                results.push(result);
            }
            health?;
        }
        let seen = gate.workspace.seen().drain();
        if !seen.is_empty() {
            self.conversation.store(&Record::Seen {
                files: seen.into_iter().map(|file| (file.path, file.sha256)).collect(),
            })?;
        }
        if gate.cancel.is_cancelled() { Err(Stop::cancelled()) } else { Ok(results) }
    }

    fn allowance(&mut self, calls: usize) -> Allowance {
        let room = self.conversation.result_budget(calls);
        let wish = self.gate.services.settings.saved.agent_max_output;
        Allowance {
            bytes: wish.map_or(room, |wish| room.min(wish.get())),
            vision: self.model.takes_images(),
        }
    }
}

/// The first model that the user listed and that can be reached, if the error is one to get round.
async fn fall_back(
    gate: &Gate,
    fallbacks: &mut std::slice::Iter<'_, String>,
    mut error: ProviderError,
) -> Result<Arc<Model>, Stop> {
    let (models, recorder) = (&gate.services.models, &gate.services.recorder);
    if error.fallback_may_help() {
        for next in fallbacks {
            recorder.events.warn(recorder.redact(&format!("{error} Trying {next}.")));
            match gate
                .cancel
                .guard(models.stand_in(parse_choice(next)))
                .await
                .ok_or_else(Stop::cancelled)?
            {
                Ok(model) => return Ok(model),
                Err(failure) => error = failure,
            }
        }
    }
    // The server's words may quote the conversation, so they are shown but stay out of the report.
    if !error.said().is_empty() {
        recorder.events.warn(recorder.redact(&format!("the request failed: {}", error.said())));
    }
    Err(error.into())
}
