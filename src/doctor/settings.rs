//! The config file, the rules for commands, and the network settings.

use std::path::Path;

use super::report::Finding;
use crate::config::{ConfigError, Settings};
use crate::net::{HostRules, Net, NetError, Url};
use crate::policy::{Policy, PolicyError};
use crate::text::count;

pub(super) fn config(settings: Result<&Settings, &ConfigError>) -> Finding {
    let settings = match settings {
        Ok(settings) => settings,
        Err(error) => return Finding::fail(error, "No session starts until this is mended."),
    };
    let file = settings.data.config_file();
    if let Err(error) = HostRules::parse(&settings.allow_hosts) {
        return Finding::fail(error, format!("Correct network.allow_hosts in {}.", file.display()));
    }
    let absent = if file.exists() { "" } else { " is absent, so the defaults apply" };
    Finding::Ok(format!(
        "{}{absent}\nautonomy {}, sandbox {}, guardian {}",
        file.display(),
        settings.autonomy,
        settings.sandbox,
        settings.guardian,
    ))
}

pub(super) fn policy(settings: &Settings, project: &Path) -> Finding {
    let Some(root) = dunce::canonicalize(project).ok().filter(|root| root.is_dir()) else {
        return super::unchecked();
    };
    match Policy::load(settings, &root) {
        Ok(policy) if policy.notices().is_empty() => {
            Finding::Ok("the rules for commands are read, and no grant is waiting".to_owned())
        }
        Ok(policy) => Finding::warn(
            policy.notices().join("\n"),
            "Review the grants with `tera-pilot trust`, or correct the file that is named.",
        ),
        // `config` has reported it.
        Err(PolicyError::Host(_)) => super::unchecked(),
        Err(error) => Finding::fail(error, "No session starts here until this is mended."),
    }
}

/// Sends nothing. Trouble here is a warning, as a local model needs neither proxy nor certificate.
pub(super) fn network(settings: &Settings, net: &Net) -> Finding {
    if settings.local_only {
        return Finding::Ok("local_only: everything but loopback is refused".to_owned());
    }
    let mut lines = Vec::new();
    for url in ["https://example.com", "http://example.com"].into_iter().flat_map(Url::parse) {
        match net.proxy_for(&url) {
            Ok(Some(variable)) => lines.push(format!("{} goes through {variable}", url.scheme())),
            Err(NetError::Proxy { variable, cause, .. }) => {
                let hint = format!("Set {variable} to http://HOST:PORT, or unset it.");
                return Finding::warn(format!("{variable} cannot be used: {cause}"), hint);
            }
            Ok(None) | Err(_) => {}
        }
    }
    lines.push(match net.count_roots() {
        Ok(0) => {
            let hint = "Install the ca-certificates package, or set SSL_CERT_FILE to a PEM bundle.";
            return Finding::warn("no certificate root was found, so https cannot work", hint);
        }
        Ok(roots) => count(roots, "certificate root"),
        Err(cause) => return Finding::warn(cause, "Correct or unset it, or https cannot work."),
    });
    lines.push(format!("{} for commands", count(settings.allow_hosts.len(), "host rule")));
    Finding::Ok(lines.join("; "))
}
