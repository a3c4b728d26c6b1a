//! `models`.

use std::io::{self, Write};
use std::sync::Arc;

use serde_json::json;

use super::{Exit, block_on, stdout};
use crate::config::{Environment, ModelChoice, Overrides, Settings};
use crate::net::{Net, Reach};
use crate::provider::{Listed, list_models};
use crate::text::{harmless_json, harmless_line};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a provider's models, with their windows and prices
    Models {
        /// The provider to ask [default: the one that a run would use]
        #[arg(long, short, value_name = "ID")]
        provider: Option<String>,
        /// The server's address
        #[arg(long, value_name = "URL")]
        api_base: Option<String>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self, env: Environment) -> anyhow::Result<Exit> {
        let Self::Models { provider, api_base, json } = self;
        let model = ModelChoice { provider, api_base, ..ModelChoice::default() };
        let settings = Settings::load(env, Overrides { model, ..Overrides::default() })?;
        let net = Net::new(&settings.env, Reach::of(&settings), Arc::new(drop));
        let server = block_on(async { Ok(list_models(&settings, &settings.model, &net).await?) })?;
        let mut models = server.models?;
        models.sort_by(|one, other| one.id.cmp(&other.id));
        let mut out = stdout();
        if json {
            let (provider, url) = (server.provider, server.url);
            let listing =
                json!({ "schema_version": 1, "provider": provider, "url": url, "models": models });
            writeln!(out, "{}", harmless_json(&listing.to_string()))?;
        } else if models.is_empty() {
            writeln!(out, "{} at {} has no models.", harmless_line(&server.label), server.url)?;
        } else {
            writeln!(out, "{} at {}\n", harmless_line(&server.label), server.url)?;
            print_table(&mut out, &models)?;
        }
        Ok(Exit::Success)
    }
}

fn print_table(out: &mut impl Write, models: &[Listed]) -> io::Result<()> {
    let answer = |known: Option<bool>| known.map_or("?", |yes| if yes { "yes" } else { "no" });
    let row = |model: &Listed| {
        [
            harmless_line(&model.id).into_owned(),
            model.context_window.map_or("?".into(), |tokens| tokens.to_string()),
            answer(model.tools).into(),
            answer(model.vision).into(),
            model.price.map_or("?".into(), |price| format!("{} / {}", price.input, price.output)),
        ]
    };
    let head = ["MODEL", "WINDOW", "TOOLS", "IMAGES", "USD PER MILLION IN / OUT"].map(String::from);
    let rows: Vec<_> = [head].into_iter().chain(models.iter().map(row)).collect();
    let width = rows.iter().map(|row| row[0].chars().count()).max().unwrap_or(0).min(72);
    for [id, window, tools, images, price] in &rows {
        writeln!(out, "{id:width$}  {window:>8}  {tools:5}  {images:6}  {price}")?;
    }
    Ok(())
}
