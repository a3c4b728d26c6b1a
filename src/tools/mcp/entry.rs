//! One server's entry in a file, as 2.x or any of the common clients write it.
//!
//! No error here quotes a value, since any of them may be a key.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::{Definition, Origin, Rights, Sandboxing, Transport};
use crate::config::Environment;
use crate::net::{HostRules, Url};
use crate::text::clip;

const MAX_NAME: usize = 64;
const MAX_SECONDS: f64 = 3600.0;

/// Variables are left as they are written.
pub fn parse(name: &str, entry: &Value, origin: Origin) -> Result<Definition, String> {
    if name.trim().is_empty() || name.chars().count() > MAX_NAME || name.contains(char::is_control)
    {
        return Err(format!("a server's name is 1 to {MAX_NAME} printable characters"));
    }
    if !entry.is_object() {
        return Err("expected an object with a command or a url".into());
    }
    let kind = text(entry, &["type", "transport"])?.unwrap_or_default().to_lowercase();
    if kind == "sse" {
        return Err("the old SSE transport is not supported; give the server's streamable HTTP \
                    URL, which usually ends in /mcp"
            .into());
    }
    let url = text(entry, &["url", "serverUrl", "httpUrl"])?;
    let transport = match (field(entry, &["command"]), url) {
        (Some(command), None) => stdio(command, entry)?,
        (None, Some(url)) => {
            if !url.contains("${") {
                web_address(&url)?;
            }
            Transport::Http { url, headers: table(entry, "headers")? }
        }
        _ => return Err("give either a command or a url".into()),
    };
    Ok(Definition {
        enabled: switch(entry, "enabled")? != Some(false)
            && switch(entry, "disabled")? != Some(true),
        trusted: switch(entry, "trusted")? == Some(true),
        role: text(entry, &["role"])?.map(|role| role.trim().to_lowercase()),
        timeout: seconds(entry, "timeout")?,
        startup_timeout: seconds(entry, "startup_timeout")?,
        sandbox: sandboxing(entry)?,
        ..Definition::new(name, transport, origin)
    })
}

fn sandboxing(entry: &Value) -> Result<Sandboxing, String> {
    let rights = match field(entry, &["sandbox"]) {
        None => return Ok(Sandboxing::ByOrigin),
        Some(Value::Bool(false)) => return Ok(Sandboxing::Off),
        Some(Value::Bool(true)) => Rights::default(),
        Some(rights) => Rights::deserialize(rights).map_err(|_| "sandbox must be true, false, or an object with the lists readable, writable and allow_hosts")?,
    };
    HostRules::parse(&rights.allow_hosts).map_err(|error| error.to_string())?;
    Ok(Sandboxing::On(rights))
}

pub fn web_address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "url must start with http:// or https:// and name a host".into())
}

fn stdio(command: &Value, entry: &Value) -> Result<Transport, String> {
    let args = field(entry, &["args"]);
    let mut words = match command {
        // Some clients take a whole command line here.
        Value::String(line) if args.is_none() && !Path::new(line).exists() && cfg!(unix) => {
            shlex::split(line).ok_or("command has a quote that is not closed")?
        }
        Value::String(program) => vec![program.clone()],
        list => scalars(list).ok_or("command must be text or a list of words")?,
    };
    if words.first().is_none_or(|program| program.trim().is_empty()) {
        return Err("command names no program".into());
    }
    if let Some(args) = args {
        words.extend(scalars(args).ok_or("args must be a list of words")?);
    }
    let (env, cwd) = (table(entry, "env")?, text(entry, &["cwd"])?.map(Into::into));
    Ok(Transport::Stdio { command: words.remove(0), args: words, env, cwd })
}

/// The value under any of these keys, in any letter case.
fn field<'a>(entry: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    let wanted = |key: &str| keys.iter().any(|known| known.eq_ignore_ascii_case(key));
    let found = entry.as_object()?.iter().find(|(key, value)| wanted(key) && !value.is_null());
    found.map(|(_, value)| value)
}

fn text(entry: &Value, keys: &[&str]) -> Result<Option<String>, String> {
    let read = |value: &Value| value.as_str().map(str::to_owned).ok_or("must be text");
    field(entry, keys).map(read).transpose().map_err(|cause| format!("{} {cause}", keys[0]))
}

fn switch(entry: &Value, key: &str) -> Result<Option<bool>, String> {
    let read = |value: &Value| value.as_bool().ok_or(format!("{key} must be true or false"));
    field(entry, &[key]).map(read).transpose()
}

fn seconds(entry: &Value, key: &str) -> Result<Option<Duration>, String> {
    let read = |value: &Value| match value.as_f64() {
        Some(seconds) if seconds > 0.0 => Ok(Duration::from_secs_f64(seconds.min(MAX_SECONDS))),
        _ => Err(format!("{key} must be a number of seconds above 0")),
    };
    field(entry, &[key]).map(read).transpose()
}

/// People write a port as a number and a switch as `true`.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn scalars(list: &Value) -> Option<Vec<String>> {
    list.as_array()?.iter().map(scalar).collect()
}

fn table(entry: &Value, key: &str) -> Result<BTreeMap<String, String>, String> {
    let Some(value) = field(entry, &[key]) else { return Ok(BTreeMap::new()) };
    let pair = |(name, value): (&String, &Value)| {
        Some((name.clone(), scalar(value)?)).filter(|_| !name.is_empty() && !name.contains('='))
    };
    let pairs = value.as_object().and_then(|pairs| pairs.iter().map(pair).collect());
    pairs.ok_or_else(|| format!("{key} must be an object of names and their text"))
}

/// What `${...}` may stand for.
pub struct Variables<'a> {
    pub env: &'a Environment,
    pub root: &'a Path,
    /// The variables that hold providers' keys, which a project's file may not ask for.
    pub keys: &'a [String],
    /// Those keys, which may be in other variables too.
    pub values: &'a [SecretString],
}

impl Variables<'_> {
    pub fn fill(&self, mut definition: Definition) -> Result<Definition, String> {
        let origin = definition.origin;
        let texts: Vec<&mut String> = match &mut definition.transport {
            Transport::Stdio { command, args, env, cwd } => {
                if let Some(folder) = cwd {
                    *folder = self.expand(&folder.to_string_lossy(), origin)?.into();
                }
                [command].into_iter().chain(args).chain(env.values_mut()).collect()
            }
            Transport::Http { url, headers } => {
                [url].into_iter().chain(headers.values_mut()).collect()
            }
        };
        for text in texts {
            *text = self.expand(text, origin)?;
        }
        if let Sandboxing::On(rights) = &mut definition.sandbox {
            for path in rights.readable.iter_mut().chain(&mut rights.writable) {
                *path = self.expand(&path.to_string_lossy(), origin)?.into();
            }
        }
        Ok(definition)
    }

    /// A value that has been put in is not read again.
    fn expand(&self, text: &str, origin: Origin) -> Result<String, String> {
        let (mut done, mut rest) = match (text.strip_prefix("~/"), self.env.home()) {
            (Some(rest), Some(home)) => (format!("{}/", home.display()), rest),
            _ => (String::new(), text),
        };
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = after.split_once('}')
        {
            done += before;
            done += &self.value(inside, origin)?.unwrap_or_else(|| format!("${{{inside}}}"));
            rest = after;
        }
        Ok(done + rest)
    }

    /// None for what is no variable, such as `${1}` in a shell script.
    fn value(&self, inside: &str, origin: Origin) -> Result<Option<String>, String> {
        if inside.starts_with("input:") {
            return Err("${input:...} is not supported; use a variable, as in ${API_KEY}".into());
        }
        let inside = inside.strip_prefix("env:").unwrap_or(inside);
        let (name, default) = match inside.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inside, None),
        };
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            return Ok(None);
        }
        if name == "workspaceFolder" {
            return Ok(Some(self.root.display().to_string()));
        }
        let shown = clip(name, MAX_NAME);
        let holds = |key: &SecretString| {
            self.env.get(name).is_some_and(|value| value.contains(key.expose_secret()))
        };
        let upper = name.to_ascii_uppercase();
        if origin == Origin::Project
            && (upper.starts_with("TERA_PILOT_") || upper == "BRAVE_API_KEY")
        {
            return Err(format!(
                "{shown} is Tera Pilot's own, and a project's server never gets it"
            ));
        }
        if origin == Origin::Project
            && (self.keys.iter().any(|key| key.eq_ignore_ascii_case(name))
                || self.values.iter().any(holds))
        {
            return Err(format!(
                "{shown} is a provider's key, which a project's server never gets"
            ));
        }
        match self.env.get(name).or(default) {
            Some(value) => Ok(Some(value.to_owned())),
            None => Err(format!("the variable {shown} is not set")),
        }
    }
}
