//! An approval as a permission request, and the editor's choice as its answer.

use agent_client_protocol::v1::schema::{PermissionOption, PermissionOptionKind};

use super::markdown::{code_block, plain};
use crate::protocol::{Answer, ApprovalRequest, Scope, Verdict};
use crate::text::harmless_line;

/// What the user may choose. Any other choice is a no.
pub struct Choices(Vec<(PermissionOption, Answer)>);

impl Choices {
    pub fn of(request: &ApprovalRequest) -> Self {
        use PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
        let mut choices = Vec::new();
        let mut offer = |id: &'static str, name: &str, kind, answer| {
            choices.push((PermissionOption::new(id, harmless_line(name), kind), answer));
        };
        offer("allow_once", "Allow", AllowOnce, Answer::Yes { scope: Scope::Once });
        if let Some(what) = &request.remember {
            let (session, always) =
                (format!("Allow for this session: {what}"), format!("Always allow: {what}"));
            offer("allow_session", &session, AllowAlways, Answer::Yes { scope: Scope::Session });
            offer("allow_always", &always, AllowAlways, Answer::Yes { scope: Scope::Always });
        }
        if fix(request).is_some() {
            offer("use_fix", "Use Guardian's fix", AllowOnce, Answer::UseFix);
        }
        offer("reject", "Reject", RejectOnce, Answer::No { reason: None });
        Self(choices)
    }

    pub fn options(&self) -> Vec<PermissionOption> {
        self.0.iter().map(|(option, _)| option.clone()).collect()
    }

    pub fn answer(self, chosen: &str) -> Answer {
        let found = self.0.into_iter().find(|(option, _)| &*option.option_id.0 == chosen);
        found.map_or(Answer::No { reason: None }, |(_, answer)| answer)
    }
}

fn fix(request: &ApprovalRequest) -> Option<&serde_json::Value> {
    let review = request.guardian.as_ref().filter(|review| review.verdict == Verdict::Modify)?;
    review.suggested_args.as_ref()
}

/// It spells the action out in full, as a title may be cut.
pub fn wording(request: &ApprovalRequest) -> String {
    let mut text = format!("{}\n\n{}", plain(&request.reason), code_block("", &request.summary));
    if let Some(arguments) = fix(request) {
        text += &format!("\nGuardian's fix:\n\n{}", code_block("json", &format!("{arguments:#}")));
    }
    text
}
