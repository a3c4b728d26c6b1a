//! What a new session in this project would have: skills, hooks, MCP servers and web search.

use std::sync::Arc;

use anyhow::Result;

use super::{Outcome, Place};
use crate::config::{HooksSection, Overrides, Settings};
use crate::policy::{Extension, Secrets, Standing, Trust};
use crate::text::clip;
use crate::tools::mcp;
use crate::tools::skills::Skills;
use crate::tools::web::Endpoint;
use crate::workspace::Workspace;

fn settings(place: &Place) -> Result<Settings> {
    Ok(Settings::load(place.env.clone(), Overrides::default())?)
}

fn table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>, if_none: &str) -> Outcome {
    if rows.is_empty() {
        return Outcome::Note(if_none.into());
    }
    Outcome::Table([heading.map(String::from)].into_iter().chain(rows).map(Vec::from).collect())
}

pub fn skills(place: &Place) -> Result<Outcome> {
    let secrets = Arc::new(Secrets::new(&settings(place)?, &place.project)?);
    let hiding = secrets.clone();
    let workspace = Workspace::open(&place.project)?.hiding(move |path| hiding.covers(path));
    let skills = Skills::find(&place.data, &place.env, &workspace, &secrets).all.into_iter();
    let rows =
        skills.map(|it| [it.name, it.place.shown(), clip(&it.description, 160).into_owned()]);
    let if_none = "There are no skills. One is a folder with a SKILL.md, in .agents/skills here or \
        in your home folder.";
    Ok(table(["Skill", "Folder", "What it is for"], rows.collect(), if_none))
}

pub fn hooks(place: &Place) -> Result<Outcome> {
    let mut sections = vec![("you", settings(place)?.saved.hooks)];
    for file in Trust::read(&place.data, &place.project)?.files(Extension::Hooks) {
        let is_trusted = file.standing == Standing::Trusted;
        let from =
            if is_trusted { "the project" } else { "the project; off until `tera-pilot trust`" };
        sections.push((from, HooksSection::of_project(&file.document)?));
    }
    let mut rows = Vec::new();
    for (from, section) in &sections {
        for (event, hook) in section.entries() {
            let only = [hook.tools.as_slice(), hook.paths.as_slice()].concat().join(", ");
            rows.push([event.as_str().into(), only, hook.command.clone(), (*from).to_owned()]);
        }
    }
    let if_none = "There are no hooks. Add yours under \"hooks\" in config.json, or the project's in \
        .tera_pilot/hooks.json.";
    Ok(table(["Event", "Only for", "Command", "From"], rows, if_none))
}

pub fn mcp_servers(place: &Place) -> Result<Outcome> {
    let listing = mcp::list(&settings(place)?, &place.project);
    let lines: Vec<_> =
        listing.servers.iter().map(|server| server.line()).chain(listing.warnings).collect();
    if lines.is_empty() {
        return Ok(Outcome::Note(
            "There are no MCP servers. `tera-pilot mcp add` adds one.".into(),
        ));
    }
    Ok(Outcome::Note(lines.join("\n")))
}

pub fn web_search(place: &Place) -> Result<Outcome> {
    let settings = settings(place)?;
    let servers = mcp::list(&settings, &place.project).servers;
    let server = servers.iter().find(|it| it.is_in_use() && it.role.as_deref() == Some("search"));
    let service = match server {
        Some(server) => Some(format!("the MCP server {}", server.name)),
        None => Endpoint::configured(&settings)?.map(|endpoint| endpoint.origin()),
    };
    Ok(Outcome::Note(match service {
        Some(service) => {
            format!("web_search uses {service}. The full set offers it (/tools full).")
        }
        None => {
            "No search service is set, so there is no web_search. `tera-pilot doctor` says how \
            to add one."
                .into()
        }
    }))
}
