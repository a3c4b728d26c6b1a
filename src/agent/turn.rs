//! The turn loop: ask the model, pass its calls through the gate, and repeat until it has finished
//! and the tests agree.

mod calls;
mod finish;
mod request;

use std::sync::Arc;
use std::time::Duration;

use self::request::fall_back;
use super::conversation::Conversation;
use super::error::Stop;
use super::gate::Gate;
use super::{Held, prompt, subagent};
use crate::protocol::{AssistantMessage, Message, Origin, Prompt, StopReason, UserMessage};
use crate::provider::{self, Model, Reply};
use crate::tolerance::{Advice, Watch};

/// How often an answer that the token limit cut off is continued.
const MAX_CONTINUATIONS: u32 = 3;
/// How often the hooks at the end of a turn can send the model back to work.
const HOOK_RETRIES: u32 = 3;
/// For the first request to get out, as starting the sandbox and a snapshot take every core.
const HEAD_START: Duration = Duration::from_millis(20);

pub struct Turn<'a> {
    pub gate: &'a Gate,
    pub conversation: &'a mut Conversation,
    pub model: Arc<Model>,
    fallbacks: std::slice::Iter<'a, String>,
    pub test: Option<String>,
    pub test_retries: u32,
    /// At their latest run.
    pub tests_took: Duration,
    own_calls: u32,
    continuations: u32,
    has_heard_user: bool,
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
            tests_took: Duration::ZERO,
            own_calls: 0,
            continuations: 0,
            has_heard_user: false,
            watch: Watch::default(),
            own_answer: String::new(),
        }
    }

    /// Stores the prompt. Also returns the output of the tests, if the user named some and they fail.
    pub async fn start(
        gate: &'a Gate,
        conversation: &'a mut Conversation,
        prompt: Prompt,
    ) -> Result<(Self, Option<String>), Stop> {
        let services = &gate.services;
        let mut fallbacks = services.settings.saved.fallback_models.iter();
        let model = match gate
            .turn
            .cancel
            .guard(services.models.chosen())
            .await
            .ok_or_else(Stop::cancelled)?
        {
            Ok(model) => model,
            Err(error) => fall_back(gate, &mut fallbacks, error).await?,
        };
        let test = prompt.test.filter(|command| !command.trim().is_empty());
        let mut turn = Self { fallbacks, test, ..Self::new(gate, conversation, model) };
        let request =
            UserMessage { origin: Origin::Prompt, text: prompt.text, images: prompt.images };
        let failure = turn.open(request).await?;
        turn.warm_up();
        Ok((turn, failure))
    }

    pub async fn run(mut self, mut next: Next) -> Result<(), Stop> {
        let mut retries = HOOK_RETRIES;
        loop {
            while next == Next::Step {
                next = self.step().await?;
            }
            next = self.hand_in(&mut retries).await?;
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
            .turn
            .cancel
            .guard(gate.services.models.in_use())
            .await
            .ok_or_else(Stop::cancelled)??;
        let own = gate.subagent.as_ref().and_then(|it| it.custom.as_ref()?.model.clone());
        let model = match own {
            Some(name) => {
                let sibling = gate.services.models.sibling(&model, name);
                gate.turn.cancel.guard(sibling).await.ok_or_else(Stop::cancelled)??
            }
            None => model,
        };
        let mut turn = Self::new(gate, conversation, model);
        turn.conversation.push(Message::user(Origin::Prompt, task))?;
        let steps = subagent::MAX_STEPS;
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
        services.tools.test_command.set(self.test.clone());
        let Some(command) = self.test.clone() else { return Ok(None) };
        let failure = self.run_tests().await?;
        self.gate.turn.ledger.held().baseline_passed = Some(failure.is_none());
        self.conversation.note(match &failure {
            Some(output) => prompt::baseline_failed(&command, output),
            None => prompt::baseline_passed(&command),
        })?;
        Ok(failure)
    }

    /// While the model thinks, starts the sandbox. Where commands have no journal, it also takes
    /// the first snapshot.
    fn warm_up(&self) {
        let (turn, may_write) = (&self.gate.turn, !self.is_read_only());
        let (checkpoint, cancel) = (turn.checkpoint.clone(), turn.cancel.clone());
        let sandbox = self.gate.services.sandbox.clone();
        tokio::spawn(async move {
            if cancel.guard(tokio::time::sleep(HEAD_START)).await.is_some()
                && sandbox.status().await.is_ok_and(|it| it.journal.is_err())
                && may_write
            {
                tokio::task::spawn_blocking(move || checkpoint.warm(&cancel));
            }
        });
    }

    pub async fn step(&mut self) -> Result<Next, Stop> {
        self.check_limits()?;
        self.catch_up()?;
        self.point_out_edited_tests().await?;
        let Reply { mut message, stop, .. } = self.request().await?;
        let looped =
            (stop == provider::Stop::Length).then(|| self.watch.cut_loop(&mut message)).flatten();
        self.keep(&message)?;
        let continues =
            stop == provider::Stop::Length && message.calls.is_empty() && looped.is_none();
        let advice = match stop {
            _ if let Some(advice) = looped => advice,
            provider::Stop::Declined => {
                return Err(Stop::new(
                    StopReason::Declined,
                    "the model or its provider declined to answer, and may do so while this turn is in the conversation. Rewind it, or use another model",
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
                match self.watch.answer(&message.text, self.gate.services.tools.toolbox.served()) {
                    Advice::GoOn => return self.conclude().await,
                    advice => advice,
                }
            }
        };
        self.continuations = if continues { self.continuations + 1 } else { 0 };
        match advice {
            Advice::GoOn => {}
            Advice::Nudge(text) => self.conversation.note(text)?,
            Advice::Stop(reason) => return Err(Stop::new(StopReason::Stuck, reason)),
        }
        Ok(Next::Step)
    }

    pub fn is_read_only(&self) -> bool {
        self.gate.services.policy.read_only(self.gate.levels().mode).is_some()
    }

    /// Whether the user has said more since the prompt.
    pub fn is_steered(&self) -> bool {
        self.has_heard_user || self.gate.services.controls.interjections.pending_count() > 0
    }

    /// Tells the model what has changed since its last step.
    fn catch_up(&mut self) -> Result<(), Stop> {
        let services = &self.gate.services;
        self.conversation.reread_instructions(services)?;
        self.conversation.reach(self.gate.take_reached(), services)?;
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
            (self.watch, self.has_heard_user) = (Watch::default(), true);
        }
        Ok(())
    }

    /// Stores a reply before any of its calls runs. An empty one would only teach the model more of them.
    fn keep(&mut self, message: &AssistantMessage) -> Result<(), Stop> {
        let kept = message.clone();
        let mut ledger = self.gate.turn.ledger.held();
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
}
