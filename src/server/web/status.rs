//! The routes that only report: status, usage, the doctor, and the audit routes of 2.x.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::hub::{Hub, Totals};
use super::providers::{self, Provider};
use crate::agent::Options;
use crate::audit::{Format, Sessions};
use crate::config::Settings;
use crate::doctor;
use crate::protocol::{Autonomy, GuardianLevel, Mode, SandboxMode};
use crate::server::http::{Call, Done, Failure, Result};
use crate::server::{evidence, held};
use crate::workspace::git::Repository;

const DEFAULT_ENTRIES: usize = 50;
const MAX_ENTRIES: usize = 2000;

#[derive(Serialize, JsonSchema)]
pub struct ServerStatus {
    version: &'static str,
    project: String,
    data_dir: String,
    api_port: u16,
    /// Why the config cannot be used. The fields that come from it are then null or empty.
    config_error: Option<String>,
    agent_available: bool,
    busy: bool,
    active_provider: Option<String>,
    /// As named by a flag or the config. `/api/model` asks the provider.
    model: Option<String>,
    provider: ProviderStatus,
    autonomy: Option<Autonomy>,
    mode: Mode,
    guardian: Option<GuardianLevel>,
    sandbox_mode: Option<SandboxMode>,
    /// The session of the latest turn.
    active_chat_id: Option<String>,
    ui: Map<String, Value>,
    git_available: bool,
    git_status: Option<GitStatus>,
    token_stats: TokenStats,
}

#[derive(Serialize, JsonSchema)]
struct ProviderStatus {
    active: Option<String>,
    providers: Vec<Provider>,
}

#[derive(Serialize, JsonSchema)]
struct GitStatus {
    /// Or the start of the commit's hash.
    branch: Option<String>,
}

/// Since the server started.
#[derive(Clone, Serialize, JsonSchema)]
struct TokenStats {
    total_tokens_in: u64,
    total_tokens_out: u64,
    total_tokens: u64,
    /// In US dollars, of the requests whose price is known.
    total_cost: f64,
    request_count: u64,
}

impl TokenStats {
    fn of(totals: &Totals) -> Self {
        Self {
            total_tokens_in: totals.tokens_in,
            total_tokens_out: totals.tokens_out,
            total_tokens: totals.tokens_in.saturating_add(totals.tokens_out),
            total_cost: totals.cost,
            request_count: totals.requests,
        }
    }
}

fn is_busy(hub: &Hub) -> bool {
    hub.chats().iter().any(|chat| chat.standing().busy)
}

/// The provider and model that the settings name.
fn named(settings: &Settings) -> (Option<String>, Option<String>) {
    let provider = providers::active(settings);
    let saved = provider.and_then(|id| settings.saved.providers.get(id)?.model.clone());
    (provider.map(String::from), settings.model.model.clone().or(saved))
}

pub fn status(hub: &Hub, _: Call) -> Result<Json<ServerStatus>> {
    let Options { project, overrides, .. } = hub.options();
    let totals = held(&hub.totals).clone();
    let loaded = hub.settings().and_then(|known| Ok((providers::all(&known)?, known)));
    let (providers, settings, config_error) = match loaded {
        Ok((providers, settings)) => (providers, Some(settings), None),
        Err(failure) => (Vec::new(), None, Some(failure.error)),
    };
    let (active, model) = settings.as_ref().map(named).unwrap_or_default();
    let git_status = Repository::find(&project).ok().flatten().map(|repository| {
        let head = repository.head().ok();
        let name = head.as_ref().and_then(|head| head.branch().or_else(|| head.commit()?.get(..7)));
        GitStatus { branch: name.map(String::from) }
    });
    Ok(Json(ServerStatus {
        version: crate::VERSION,
        project: project.to_string_lossy().into(),
        data_dir: hub.data()?.path().to_string_lossy().into(),
        api_port: hub.port,
        agent_available: config_error.is_none(),
        config_error,
        busy: is_busy(hub),
        active_provider: active.clone(),
        model,
        provider: ProviderStatus { active, providers },
        autonomy: settings.as_ref().map(|known| known.autonomy),
        mode: overrides.mode,
        guardian: settings.as_ref().map(|known| known.guardian),
        sandbox_mode: settings.as_ref().map(|known| known.sandbox),
        ui: settings.map(|known| known.saved.ui.0).unwrap_or_default(),
        git_available: git_status.is_some(),
        git_status,
        token_stats: TokenStats::of(&totals),
        active_chat_id: totals.chat,
    }))
}

#[derive(Serialize, JsonSchema)]
pub struct UsageSoFar {
    provider: Option<String>,
    model: Option<String>,
    tokens: u64,
    cost: f64,
    busy: bool,
    #[serde(flatten)]
    stats: TokenStats,
}

pub fn usage(hub: &Hub, _: Call) -> Result<Json<Done<UsageSoFar>>> {
    let totals = held(&hub.totals).clone();
    let stats = TokenStats::of(&totals);
    let (provider, model) = match totals.model {
        Some(info) => (Some(info.provider), Some(info.model)),
        None => hub.settings().as_ref().map(named).unwrap_or_default(),
    };
    let (tokens, cost, busy) = (stats.total_tokens, stats.total_cost, is_busy(hub));
    Done::with(UsageSoFar { provider, model, tokens, cost, busy, stats })
}

pub async fn doctor(hub: Arc<Hub>, _: Call) -> Result<Json<doctor::Report>> {
    let Options { env, project, helper, .. } = hub.options();
    Ok(Json(doctor::examine(&env, &project, &helper).await))
}

/// An empty array while nothing has been logged, as in 2.x. That does not verify.
fn old_export(hub: &Hub, sessions: &Sessions) -> Result<Vec<u8>> {
    match evidence::export(&hub.data()?, &hub.project_of_runs(), sessions, Format::V1) {
        Err(failure) if failure.is_missing() => Ok(b"[]".into()),
        outcome => outcome,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct SignedExport {
    signed_json: String,
}

pub fn signed_export(hub: &Hub, _: Call) -> Result<Json<Done<SignedExport>>> {
    let signed_json =
        String::from_utf8(old_export(hub, &Sessions::All)?).map_err(Failure::internal)?;
    Done::with(SignedExport { signed_json })
}

#[derive(Deserialize, JsonSchema)]
pub struct Recent {
    /// At most 2,000. The default is 50.
    n: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Activity {
    /// The oldest first.
    entries: Vec<Value>,
    total: usize,
}

pub fn activity(hub: &Hub, call: Call<Recent>) -> Result<Json<Done<Activity>>> {
    let export = old_export(hub, &Sessions::Latest)?;
    let mut all: Vec<Value> = serde_json::from_slice(&export).map_err(Failure::internal)?;
    let (total, wanted) = (all.len(), call.input.n.unwrap_or(DEFAULT_ENTRIES).min(MAX_ENTRIES));
    Done::with(Activity { entries: all.split_off(total.saturating_sub(wanted)), total })
}
