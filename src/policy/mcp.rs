//! Judges a call to a tool of an MCP server. What such a tool does is known only from its server.

use super::{Approval, Policy, Ruling, Situation, quoted};
use crate::protocol::{Autonomy, Risk};

pub struct Call<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    pub trusted: bool,
    pub read_only: bool,
}

impl Policy {
    pub(super) fn judge_mcp(&self, call: &Call, situation: &Situation, ruling: &mut Ruling) {
        let (server, tool) = (quoted(call.server), quoted(call.tool));
        let risk = if call.trusted || call.read_only { Risk::Medium } else { Risk::High };
        ruling.rate(risk, format!("calls {tool} of the MCP server {server}, outside the sandbox"));
        let read_only = self.read_only(situation.mode);
        if let Some(why) = read_only.filter(|_| !call.read_only) {
            return ruling
                .refuse(format!("{tool} of the MCP server {server} may change things. {why}"));
        }
        let approval = [Approval::Mcp { server: call.server.into(), tool: call.tool.into() }];
        if call.trusted || self.is_approved(&approval, ruling) {
            return;
        }
        let reason = format!("The MCP server {server} is not trusted, and no sandbox confines it.");
        let remedy = "Set \"trusted\": true for it in mcp.json to allow it.";
        // A read-only session does not take an unknown server's word, even at never_ask.
        if read_only.is_some() || situation.autonomy != Autonomy::NeverAsk {
            ruling.widen(situation.autonomy, &reason, remedy, Some(&approval));
        }
    }
}
