//! The settings that the page can change: a few keys of the config.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::hub::Hub;
use crate::agent::{Resume, Session};
use crate::config::jsonc::Document;
use crate::config::{Overrides, Saved};
use crate::net::HostRules;
use crate::protocol::{Autonomy, GuardianLevel, ToolSet, ToolSpec};
use crate::server::http::{Call, Done, Failure, Result, blocking};
use crate::text::clip;
use crate::tools::{TestCommand, Toolbox};

/// A key, the variable that beats it, and how to drop the flag that beats it.
type Key = (&'static str, Option<&'static str>, fn(&mut Overrides));

const KEYS: &[Key] = &[
    ("agent_autonomy", Some("TERA_PILOT_AUTONOMY"), |flags| flags.autonomy = None),
    ("guardian_level", Some("TERA_PILOT_GUARDIAN"), |flags| flags.guardian = None),
    ("diff_review", None, |_| {}),
    ("agent_enable_planning", None, |_| {}),
    ("agent_max_iterations", Some("TERA_PILOT_MAX_ITERATIONS"), |flags| {
        flags.max_iterations = None
    }),
    ("max_cost_usd", None, |flags| flags.max_cost_usd = None),
    ("tools", Some("TERA_PILOT_TOOLS"), |flags| flags.tools = None),
    ("agent_os_sandbox", Some("TERA_PILOT_OS_SANDBOX"), |flags| flags.sandbox = None),
    ("agent_run_timeout", None, |_| {}),
    ("agent_max_output", None, |_| {}),
    ("network.allow_hosts", None, |_| {}),
    ("local_only", Some("TERA_PILOT_LOCAL_ONLY"), |_| {}),
    ("test_timeout", None, |_| {}),
    ("test_retries", None, |_| {}),
];

fn parts(key: &str) -> Vec<&str> {
    key.split('.').collect()
}

pub fn read(hub: &Hub, _: Call) -> Result<Json<Map<String, Value>>> {
    let document = Document::read(&hub.data()?.config_file())?;
    let saved = |(key, ..): &Key| (key.to_string(), json!(document.get(&parts(key))));
    Ok(Json(KEYS.iter().map(saved).collect()))
}

#[derive(Serialize, JsonSchema)]
pub struct SavedWith {
    /// Why a value that was saved will have no effect.
    notes: Vec<String>,
}

pub async fn write(hub: Arc<Hub>, call: Call<Map<String, Value>>) -> Result<Json<Done<SavedWith>>> {
    Done::with(SavedWith { notes: save(&hub, call.input).await? })
}

async fn save(hub: &Arc<Hub>, values: Map<String, Value>) -> Result<Vec<String>> {
    let find = |name: &String| {
        KEYS.iter().find(|(key, ..)| key == name).ok_or_else(|| {
            let known: Vec<_> = KEYS.iter().map(|(key, ..)| *key).collect();
            Failure::bad(format!("{:?} is not one of {}.", clip(name, 60), known.join(", ")))
        })
    };
    let keys: Vec<&Key> = values.keys().map(find).collect::<Result<_>>()?;
    if let Some(Ok(hosts)) = values.get("network.allow_hosts").map(Vec::<String>::deserialize) {
        HostRules::parse(&hosts).map_err(Failure::bad)?;
    }
    let changes = |key: &str| values.contains_key(key);
    let (autonomy, guardian) = (changes("agent_autonomy"), changes("guardian_level"));
    let saver = hub.clone();
    let (settings, notes) = blocking(move || {
        let set =
            |document: Document, (key, value): (&String, &Value)| document.with(&parts(key), value);
        let saved = saver.save(|document| values.iter().try_fold(document, set))?;
        let mut notes = Vec::new();
        for (key, variable, drop_flag) in keys {
            saver.change_flags(drop_flag);
            notes.extend(
                Saved::doubt(&saved.document, &parts(key)).map(|why| format!("{key}: {why}")),
            );
            let set = variable.filter(|name| saved.env.get(name).is_some());
            notes
                .extend(set.map(|name| format!("{key}: {name} is set, and wins over the config.")));
        }
        Ok((saver.settings()?, notes))
    })
    .await?;
    let (autonomy, guardian) =
        (autonomy.then_some(settings.autonomy), guardian.then_some(settings.guardian));
    if autonomy.is_some() || guardian.is_some() {
        hub.set_levels(autonomy, guardian).await;
    }
    Ok(notes)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Level<T> {
    level: T,
}

pub async fn autonomy(
    hub: Arc<Hub>,
    call: Call<Level<Autonomy>>,
) -> Result<Json<Done<Level<Autonomy>>>> {
    save(&hub, Map::from_iter([("agent_autonomy".into(), json!(call.input.level))])).await?;
    Done::with(call.input)
}

pub async fn guardian(
    hub: Arc<Hub>,
    call: Call<Level<GuardianLevel>>,
) -> Result<Json<Done<Level<GuardianLevel>>>> {
    save(&hub, Map::from_iter([("guardian_level".into(), json!(call.input.level))])).await?;
    Done::with(call.input)
}

#[derive(Serialize, JsonSchema)]
pub struct ToolList {
    tools: Vec<ListedTool>,
}

#[derive(Serialize, JsonSchema)]
struct ListedTool {
    name: String,
    description: String,
    /// Whether the set `core` has it. The set `full` has all.
    core: bool,
}

/// Some tools exist only under some settings, so a session is asked. It starts and stores nothing.
pub async fn tools(hub: Arc<Hub>, _: Call) -> Result<Json<ToolList>> {
    let mut options = hub.options();
    options.resume = Resume::Unsaved;
    let (session, toolbox) = (Session::open(options).await?, Toolbox::new(TestCommand::default()));
    let (core, full) = (toolbox.advertised(ToolSet::Core), toolbox.advertised(ToolSet::Full));
    let is_old_name = |spec: &ToolSpec| toolbox.served().contains(spec) && !full.contains(spec);
    let describe = |spec: &ToolSpec| ListedTool {
        core: core.contains(spec),
        name: spec.name.clone(),
        description: spec.description.clone(),
    };
    let mut tools: Vec<_> =
        session.tools().iter().filter(|spec| !is_old_name(spec)).map(describe).collect();
    tools.sort_by_key(|tool| !tool.core);
    session.close().await;
    Ok(Json(ToolList { tools }))
}
