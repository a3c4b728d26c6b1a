//! A model's second look at a risky call. It can only stop a call, or propose another: its approval
//! takes the place of nobody else's.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::protocol::{GuardianLevel, GuardianReview, Risk, Verdict};
use crate::text::{clip, head_and_tail};

/// The system prompt of a review.
pub const PROMPT: &str = include_str!("prompt.txt");

/// Bytes of the user's request, and of each text argument but a command.
const MAX_TEXT: usize = 4000;
/// Bytes of all the arguments.
const MAX_ARGUMENTS: usize = 24_000;
const MAX_RATIONALE: usize = 1000;

pub fn reviews(level: GuardianLevel, risk: Risk) -> bool {
    match level {
        GuardianLevel::Off => false,
        GuardianLevel::DangerousOnly => risk == Risk::High,
        GuardianLevel::All => risk >= Risk::Medium,
    }
}

/// One call up for review.
pub struct Case<'a> {
    /// The user's prompt for this turn.
    pub request: &'a str,
    pub tool: &'a str,
    pub arguments: &'a Value,
    pub risk: Risk,
    pub reasons: &'a [String],
}

#[derive(Debug, thiserror::Error)]
#[error("the call is longer than the {MAX_ARGUMENTS} bytes that can be reviewed")]
pub struct TooLong;

#[derive(Deserialize)]
struct Reply {
    verdict: String,
    #[serde(default)]
    rationale: String,
    suggested_args: Option<Value>,
}

impl Case<'_> {
    /// The message that follows the prompt: one line of JSON, so no text in it can end the data.
    pub fn message(&self) -> Result<String, TooLong> {
        let mut arguments = self.arguments.clone();
        for (name, value) in arguments.as_object_mut().into_iter().flatten() {
            // The part that was cut from a command could be the part that matters.
            if let Value::String(text) = value
                && !matches!(name.as_str(), "command" | "code" | "url")
            {
                *text = head_and_tail(text, MAX_TEXT).into_owned();
            }
        }
        if arguments.to_string().len() > MAX_ARGUMENTS {
            return Err(TooLong);
        }
        let data = json!({
            "user_request": head_and_tail(self.request, MAX_TEXT),
            "tool": clip(self.tool, 200),
            "arguments": arguments,
            "risk": self.risk,
            "reasons": self.reasons,
        });
        Ok(without_tags(&data.to_string()))
    }

    /// The review in a model's reply. Anything but one well-formed verdict rejects.
    pub fn review(&self, reply: &str) -> GuardianReview {
        let Some(reply) = parse(reply) else {
            return self.failed("the reply was not one JSON object with a verdict");
        };
        let fix = reply.suggested_args.filter(Value::is_object);
        let (verdict, suggested_args) = match reply.verdict.trim().to_ascii_uppercase().as_str() {
            "APPROVE" => (Verdict::Approve, None),
            "REJECT" => (Verdict::Reject, None),
            "MODIFY" if fix.is_some() => (Verdict::Modify, fix),
            "MODIFY" => return self.failed("the reply wanted other arguments, and gave none"),
            _ => return self.failed("the verdict was not APPROVE, REJECT or MODIFY"),
        };
        self.conclude(verdict, &reply.rationale, suggested_args)
    }

    /// The rejection for a review that could not be had.
    pub fn failed(&self, cause: impl Display) -> GuardianReview {
        let rationale = format!(
            "The review failed, which counts as a rejection: {}. Check guardian_model in \
             config.json, or set guardian_level to off.",
            clip(cause.to_string().trim_end_matches('.'), MAX_RATIONALE / 2)
        );
        self.conclude(Verdict::Reject, &rationale, None)
    }

    fn conclude(&self, verdict: Verdict, rationale: &str, fix: Option<Value>) -> GuardianReview {
        GuardianReview {
            verdict,
            rationale: clip(rationale.trim(), MAX_RATIONALE).into_owned(),
            suggested_args: fix,
            risk: self.risk,
            reasons: self.reasons.to_vec(),
        }
    }
}

/// An object is not looked for inside prose, where it could be a quotation from the call.
fn parse(reply: &str) -> Option<Reply> {
    let reply = reply.trim();
    let fenced = reply.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.map_or(reply, |text| text.trim_start_matches(char::is_alphabetic).trim());
    text.starts_with('{').then(|| serde_json::from_str(text).ok())?
}

/// Escapes what a server could take for one of a chat template's own marks, such as `<|im_end|>`,
/// `</s>` or `[INST]`. The JSON means the same.
fn without_tags(json: &str) -> String {
    let mut plain = String::with_capacity(json.len());
    let mut chars = json.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, chars.peek()) {
            ('<', Some(next)) if next.is_alphabetic() || "|/｜".contains(*next) => {
                plain.push_str("\\u003c");
            }
            ('[', Some('A'..='Z' | '/')) => plain.push_str("\\u005b"),
            _ => plain.push(c),
        }
    }
    plain
}
