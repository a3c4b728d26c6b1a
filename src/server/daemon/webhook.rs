//! `--notify`: each task that ends is posted to the URL in the config.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Task;
use crate::config::Settings;
use crate::net::{Net, Reach, Request, StatusCode, Url};
use crate::protocol::Cause;
use crate::server::StartError;

const PATIENCE: Duration = Duration::from_secs(10);
/// The seconds before each attempt.
const PAUSES: [u64; 3] = [0, 1, 4];

pub struct Webhook {
    url: Url,
    net: Net,
}

impl Webhook {
    pub fn of(settings: &Settings) -> Result<Self, StartError> {
        let url =
            settings.saved.daemon.webhook.as_deref().and_then(|url| Url::parse(url.trim()).ok());
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
            let advice = "Set one with: tera-pilot config set daemon.webhook URL";
            StartError(format!("--notify needs an http or https address. {advice}"))
        })?;
        Ok(Self { url, net: Net::new(&settings.env, Reach::of(settings), Arc::new(drop)) })
    }

    /// The error does not hold the URL, whose path is often a secret.
    pub async fn announce(&self, task: &Task) -> Result<(), String> {
        let state = task.state.as_str();
        let text = format!("Tera Pilot task {}: {state}", task.id);
        let body = json!({ "event": state, "text": text, "task": task }).to_string();
        let mut cause = String::new();
        for pause in PAUSES {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            let sending =
                self.net.send(Cause::Tool, Request::post_json(self.url.clone(), body.clone()));
            let may_pass;
            (cause, may_pass) = match tokio::time::timeout(PATIENCE, sending).await {
                Ok(Ok(reply)) if reply.status.is_success() => return Ok(()),
                Ok(Ok(reply)) => (
                    format!("it answered HTTP {}", reply.status.as_u16()),
                    reply.status.is_server_error() || reply.status == StatusCode::TOO_MANY_REQUESTS,
                ),
                Ok(Err(error)) => (error.to_string(), error.is_transient()),
                Err(_) => (format!("it did not answer in {} s", PATIENCE.as_secs()), true),
            };
            if !may_pass {
                break;
            }
        }
        Err(format!("the webhook was not told of task {}: {cause}", task.id))
    }
}
