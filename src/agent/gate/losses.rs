//! Asks before a write destroys something that undo cannot keep.

use std::sync::{Arc, Mutex, Weak};

use super::consent::{Reply, Subject, ask};
use super::{Gate, Halt};
use crate::agent::Held;
use crate::agent::ledger::Ledger;
use crate::agent::services::Services;
use crate::agent::subagent::Subagent;
use crate::cancel::CancelToken;
use crate::policy::Question;
use crate::protocol::Autonomy;
use crate::sandbox::{Journaling, Unkept};
use crate::text::harmless_line;
use crate::tools::Failure;

const REMEDY: &str =
    "The user can remove that cause, or make the change. Limits are set in config.json.";

/// For one call.
pub struct LossApproval {
    /// Weak, as the services own the jobs that own this.
    services: Weak<Services>,
    ledger: Arc<Mutex<Ledger>>,
    subagent: Option<Arc<Subagent>>,
    call_id: String,
    tool: String,
}

impl LossApproval {
    pub fn new(gate: &Gate, call_id: &str, tool: &str) -> Self {
        Self {
            services: Arc::downgrade(&gate.services),
            ledger: gate.ledger.clone(),
            subagent: gate.subagent.clone(),
            call_id: call_id.into(),
            tool: tool.into(),
        }
    }

    /// For a command, whose write waits in the kernel meanwhile.
    pub fn journaling(self, gate: &Gate, cancel: CancelToken) -> Journaling {
        let runtime = tokio::runtime::Handle::current();
        let may_lose = move |unkept: &Unkept, call: &CancelToken| {
            let cancel = cancel.child();
            runtime.block_on(async {
                let mut answer = std::pin::pin!(self.ask(unkept, &cancel));
                tokio::select! {
                    answer = &mut answer => answer,
                    () = call.cancelled() => {
                        cancel.cancel("the call is over");
                        answer.await
                    }
                }
            })
        };
        Journaling { journal: gate.checkpoint.journal(), may_lose: Arc::new(may_lose) }
    }

    /// For a file tool, which has not begun.
    pub async fn obtain(self, unkept: &Unkept, cancel: &CancelToken) -> Result<(), Halt> {
        let refusal = |why| {
            format!("Not done, as undo could not keep {}: {}. {why}", unkept.path, unkept.cause)
        };
        self.ask(unkept, cancel).await.map_err(|why| Failure::Refused.with(refusal(why)).into())
    }

    /// No level of autonomy is a yes to this.
    async fn ask(&self, unkept: &Unkept, cancel: &CancelToken) -> Result<(), String> {
        let services = self.services.upgrade().ok_or("The session has ended.")?;
        if services.controls.levels.held().autonomy == Autonomy::NeverAsk {
            return Err(REMEDY.into());
        }
        let path = harmless_line(&unkept.path);
        let mut reason = format!(
            "Undo could not keep {path}: {}. A yes lets this call destroy whatever cannot be kept.",
            unkept.cause
        );
        if let Some(subagent) = &self.subagent {
            reason = subagent.mark(&reason);
        }
        let subject = Subject {
            call_id: &self.call_id,
            tool: &self.tool,
            summary: format!("change {path} for good"),
            diff: None,
            review: None,
        };
        let question = Question { reason, remember: None, remedy: REMEDY.into() };
        match ask(&services, subject, question, cancel).await.map_err(|error| error.to_string())? {
            Reply::Yes => Ok(()),
            Reply::UseFix => Err("The user did not allow it.".into()),
            Reply::No(error) => Err(error.message),
            Reply::Unanswered(_) => {
                self.ledger.held().went_unanswered = true;
                Err(format!("Nobody approved it. {REMEDY}"))
            }
        }
    }
}
