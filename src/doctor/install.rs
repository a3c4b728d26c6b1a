//! The Node addon, and what installs have left behind.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;

use super::report::Finding;
use crate::config::{DataDir, Environment};
use crate::install::{Doubt, Standing, State, Venv};

const REFRESH: &str = "Run: tera-pilot cleanup --refresh";

/// The findings `native` and `install`.
pub fn examine(env: &Environment, helper: &Path) -> [Finding; 2] {
    let data = DataDir::locate(env);
    [addon(helper), data.map_or_else(|_| super::unchecked(), |data| leftovers(&data, helper))]
}

/// It looks where `lib/locate.cjs` does.
fn addon(helper: &Path) -> Finding {
    let helper = dunce::canonicalize(helper).unwrap_or_else(|_| helper.into());
    let names = ["tera-pilot.node".into(), format!("{DLL_PREFIX}tera_pilot_addon{DLL_SUFFIX}")];
    match names.map(|name| helper.with_file_name(name)).into_iter().find(|file| file.is_file()) {
        Some(file) => Finding::Ok(format!("the Node addon is {}", file.display())),
        None => Finding::warn(
            format!("there is no Node addon beside {}", helper.display()),
            "The commands need none. To import tera-pilot in Node, install it with npm.",
        ),
    }
}

fn leftovers(data: &DataDir, helper: &Path) -> Finding {
    let state = State::new(data, helper);
    let mut stale = Vec::new();
    for folder in state.folders() {
        let standing = Standing::of(&folder);
        let found = match &standing {
            _ if standing.is_abandoned() => {
                Some(("was left by an install that is gone".into(), REFRESH))
            }
            Standing::Marked(installs) => installs
                .iter()
                .find(|install| state.has_replaced(install))
                .map(|old| (format!("is still that of version {}", old.version), REFRESH)),
            Standing::NotOurs(Doubt::Damaged) => Some((
                "has a marker that cannot be read".into(),
                "Run: TERA_PILOT_FORCE=1 tera-pilot cleanup --refresh",
            )),
            Standing::NotOurs(_) | Standing::Absent => None,
        };
        stale.extend(found.map(|(what, hint)| (format!("{} {what}", folder.display()), hint)));
    }
    stale.extend(Venv::find(data).map(|Venv { path, version }| match version {
        Ok(version) => (
            format!("{} is the Python environment of version {version}", path.display()),
            "Run: tera-pilot cleanup --legacy",
        ),
        Err(doubt) => (
            format!("{} is not used by this version, and {doubt}", path.display()),
            "Remove that folder yourself if nothing else needs it.",
        ),
    }));
    if stale.is_empty() {
        return Finding::Ok("no stale state".into());
    }
    let (details, mut hints): (Vec<String>, Vec<&str>) = stale.into_iter().unzip();
    hints.dedup();
    Finding::warn(details.join("\n"), hints.join("\n"))
}
