//! The gate's first half: policy, then hooks, then Guardian, then a person.

use std::path::Path;

use super::{Facts, Gate, Halt, Work, is_users_own, not_run};
use crate::agent::approvals::{Outcome, PATIENCE};
use crate::agent::models::Audience;
use crate::agent::services::Services;
use crate::agent::{Edits, EngineError, Held, Levels, blocking, guardian};
use crate::audit::{ApprovedBy, Entry};
use crate::cancel::CancelToken;
use crate::policy::{Decision, Grants, Judgement, Question, Situation, Undo};
use crate::protocol::{
    Answer, ApprovalRequest, Effect, Event, GuardianReview, Message, Mode, Origin, SandboxLevel,
    Verdict,
};
use crate::provider::{Request, Stop, parse_choice};
use crate::tools::{Failure, ToolError};

impl Gate {
    pub(super) async fn judge(
        &self,
        effects: &[Effect],
        levels: Levels,
    ) -> Result<Judgement, Halt> {
        let (gate, effects) = (self.clone(), effects.to_vec());
        let (mut level, mut has_journal) = (SandboxLevel::None, false);
        if effects.iter().any(|effect| matches!(effect, Effect::Run { .. })) {
            let status = gate.services.sandbox.status().await;
            let status =
                status.map_err(|error| Failure::Refused.with(format!("Not run: {error}")))?;
            (level, has_journal) = (status.level, status.journal.is_ok());
            gate.ledger.held().sandbox = level;
        }
        blocking(move || {
            let covers = |path: &Path| gate.checkpoint.covers(path, &gate.cancel);
            let situation = Situation {
                autonomy: levels.autonomy,
                mode: levels.mode,
                sandbox: gate.services.settings.sandbox,
                level,
                undo: if has_journal { Undo::Journal } else { Undo::Scan(&covers) },
            };
            Ok(gate.services.policy.judge(&effects, &situation))
        })
        .await
    }
}

pub struct Consent<'a> {
    pub gate: &'a Gate,
    pub facts: &'a mut Facts,
}

impl Consent<'_> {
    /// Returns the work to do, which is Guardian's if the user took its fix, and that work's rights.
    pub async fn obtain(self, mut work: Work) -> Result<(Work, Grants), Halt> {
        let Gate { services, cancel, .. } = self.gate;
        let mut reviewed = false;
        loop {
            if cancel.is_cancelled() {
                return Err(not_run().into());
            }
            let judgement = self.gate.judge(&work.effects, self.gate.levels()).await?;
            if let Decision::Refuse(mut reason) = judgement.decision {
                if let Some(why) =
                    services.policy.read_only(Mode::Plan).filter(|_| self.gate.only_reads())
                {
                    reason = reason
                        .replace(why, "You may only read. Describe the change in your answer.");
                }
                return Err(Failure::Refused.with(format!("Refused. {reason}")).into());
            }
            self.gate.before_call(self.facts, &work.effects).await?;
            let review = if std::mem::replace(&mut reviewed, true) {
                None
            } else {
                self.review(&work, &judgement).await?
            };
            let Judgement { decision, grants, by_rule, .. } = judgement;
            let mut question = match (decision, &review) {
                (_, Some(review)) if review.verdict == Verdict::Reject => {
                    return Err(Failure::Refused
                        .with(format!("Guardian rejected this call: {}", review.rationale))
                        .into());
                }
                (Decision::Ask(question), _) => question,
                (_, Some(review)) if review.verdict == Verdict::Modify => Question {
                    reason: format!("Guardian suggests a change: {}", review.rationale),
                    remember: None,
                    remedy: "Answer in a terminal, or use --guardian off.".into(),
                },
                _ if services.edits == Edits::Reviewed
                    && work.effects.iter().any(|effect| matches!(effect, Effect::Write { .. })) =>
                {
                    Question {
                        reason: "With diff_review on, an edit needs approval.".into(),
                        remember: None,
                        remedy: "Set diff_review to false to allow it.".into(),
                    }
                }
                _ => {
                    if let Some(rule) = by_rule {
                        allowed_by_rule(
                            services,
                            &self.facts.id,
                            &self.facts.tool,
                            &work.action.summary(),
                            &rule,
                        )?;
                    }
                    return Ok((work, grants));
                }
            };

            if let Some(subagent) = &self.gate.subagent {
                question.reason = subagent.mark(&question.reason);
            }
            let diff = match work.action.preview(&self.gate.workspace) {
                Ok(diff) => diff,
                // A miss quotes the closest lines, which for a secret file the user must allow first.
                Err(_) if self.gate.touches_secret(&work) => None,
                Err(error) => return Err(error.into()),
            };
            let fix = review
                .as_ref()
                .filter(|review| review.verdict == Verdict::Modify)
                .and_then(|review| review.suggested_args.clone());
            let subject = Subject {
                call_id: &self.facts.id,
                tool: &self.facts.tool,
                summary: work.action.summary(),
                diff,
                review,
            };
            match (ask(services, subject, question, cancel).await?, fix) {
                (Reply::Yes, _) => return Ok((work, grants)),
                (Reply::UseFix, Some(arguments)) => {
                    work = self.gate.work(&self.facts.tool, arguments.clone())?;
                    self.facts.note =
                        format!("[The user replaced your arguments with {arguments}]\n");
                    self.facts.arguments = arguments;
                }
                (Reply::UseFix, None) => {
                    return Err(Failure::Refused.with("Refused: there was no fix to use.").into());
                }
                (Reply::No(error), _) => return Err(error.into()),
                (Reply::Unanswered(error), _) => {
                    self.gate.ledger.held().went_unanswered = true;
                    return Err(error.into());
                }
            }
        }
    }

    async fn review(
        &self,
        work: &Work,
        judgement: &Judgement,
    ) -> Result<Option<GuardianReview>, Halt> {
        let Gate { services, cancel, request, .. } = self.gate;
        let level = services.controls.levels.held().guardian;
        if is_users_own(&work.effects) || !guardian::reviews(level, judgement.risk) {
            return Ok(None);
        }
        let (recorder, call_id) = (&services.recorder, &self.facts.id);
        let arguments = &self.facts.arguments;
        let case = guardian::Case {
            request,
            tool: &self.facts.tool,
            arguments,
            risk: judgement.risk,
            reasons: &judgement.reasons,
        };
        let review = match case.message() {
            Ok(message) => match cancel.guard(self.consult(message)).await.ok_or_else(not_run)?? {
                Ok(text) => case.review(&text),
                Err(cause) => case.failed(cause),
            },
            Err(cause) => case.failed(cause),
        };
        recorder.record(Entry::Guardian { call_id: call_id.clone(), review: review.clone() })?;
        recorder.events.emit(Event::Guardian { call_id: call_id.clone(), review: review.clone() });
        Ok(Some(review))
    }

    /// The reviewer's whole answer, or why there is none.
    async fn consult(&self, message: String) -> Result<Result<String, String>, EngineError> {
        let Gate { services, cancel, ledger, .. } = self.gate;
        let reviewer = match &services.settings.saved.guardian_model {
            Some(choice) => services.models.connect(parse_choice(choice)).await,
            None => services.models.in_use().await,
        };
        let messages = [Message::user(Origin::Engine, message)];
        let request =
            Request { system: guardian::PROMPT, messages: &messages, ..Request::default() };
        let reply = match reviewer {
            Ok(reviewer) => {
                services
                    .models
                    .complete(&reviewer, request, Audience::Engine, ledger, cancel)
                    .await?
            }
            Err(error) => Err(error),
        };
        Ok(match reply {
            Ok(reply) if reply.stop == Stop::End => Ok(reply.message.text),
            Ok(_) => Err("its answer was cut off or declined".into()),
            Err(error) => Err(error.summary()),
        })
    }
}

/// Logs that an earlier, lasting answer stood in for a question.
pub fn allowed_by_rule(
    services: &Services,
    call_id: &str,
    tool: &str,
    summary: &str,
    rule: &str,
) -> Result<(), EngineError> {
    services.recorder.record(Entry::Approval {
        call_id: call_id.into(),
        tool: tool.into(),
        summary: summary.into(),
        reason: rule.into(),
        approved: true,
        by: ApprovedBy::Rule,
        scope: None,
    })
}

/// What a question is about.
pub struct Subject<'a> {
    pub call_id: &'a str,
    pub tool: &'a str,
    pub summary: String,
    pub diff: Option<String>,
    pub review: Option<GuardianReview>,
}

pub enum Reply {
    Yes,
    UseFix,
    No(ToolError),
    /// Nobody was there, or nobody spoke.
    Unanswered(ToolError),
}

/// Asks, logs who settled it, and remembers a lasting yes.
pub async fn ask(
    services: &Services,
    subject: Subject<'_>,
    question: Question,
    cancel: &CancelToken,
) -> Result<Reply, EngineError> {
    let (recorder, Question { reason, remember, remedy }) = (&services.recorder, question);
    let request = ApprovalRequest {
        id: 0,
        call_id: subject.call_id.into(),
        tool: subject.tool.into(),
        summary: subject.summary,
        reason: reason.clone(),
        diff: subject.diff,
        remember: remember.as_ref().map(ToString::to_string),
        guardian: subject.review,
    };
    let refusal = |message: String| Failure::Refused.with(message);
    let (reply, by, scope) = match services.controls.approvals.ask(request.clone(), cancel).await {
        Outcome::Answered(Answer::Yes { scope }) => {
            (Reply::Yes, ApprovedBy::User, remember.as_ref().map(|_| scope))
        }
        Outcome::Answered(Answer::UseFix) => (Reply::UseFix, ApprovedBy::User, None),
        Outcome::Answered(Answer::No { reason }) => {
            let reason = reason.map_or("Do not try it another way.".into(), |reason| {
                format!("Their reason: {reason}")
            });
            (Reply::No(refusal(format!("The user said no. {reason}"))), ApprovedBy::User, None)
        }
        Outcome::Nobody => (
            Reply::Unanswered(refusal(format!(
                "Refused. {reason} Nobody can approve it here. {remedy}"
            ))),
            ApprovedBy::Nobody,
            None,
        ),
        Outcome::Silence => {
            let message =
                format!("Refused. {reason} Nobody answered in {} s. {remedy}", PATIENCE.as_secs());
            (Reply::Unanswered(refusal(message)), ApprovedBy::Timeout, None)
        }
        Outcome::Cancelled => (Reply::No(not_run()), ApprovedBy::Cancellation, None),
    };
    let ApprovalRequest { call_id, tool, summary, reason, .. } = request;
    let (approved, summary) = match reply {
        Reply::Yes => (true, summary),
        Reply::UseFix => (true, format!("Guardian's fix in place of: {summary}")),
        Reply::No(_) | Reply::Unanswered(_) => (false, summary),
    };
    recorder.record(Entry::Approval { call_id, tool, summary, reason, approved, by, scope })?;
    if let Some((what, scope)) = remember.zip(scope)
        && let Err(error) = services.policy.remember(&what, scope)
    {
        recorder.events.warn(format!("the approval holds for this session only: {error}"));
    }
    Ok(reply)
}
