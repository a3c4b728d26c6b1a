//! The search services: SearXNG and Brave.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::markdown::without_tags;
use super::{FOREIGN, failed};
use crate::config::{ConfigError, SearchProvider, Settings};
use crate::net::header::{self, HeaderValue};
use crate::net::{Net, Request, StatusCode, Url};
use crate::protocol::Cause;
use crate::text::clip;
use crate::tools::{Failure, ToolError};

const BRAVE_URL: &str = "https://api.search.brave.com/res/v1/web/search";
const BRAVE_VARIABLE: &str = "BRAVE_API_KEY";
const MAX_BYTES: usize = 4 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The service that the user has configured.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) url: Url,
    pub provider: SearchProvider,
    key: Option<SecretString>,
}

impl Endpoint {
    pub fn configured(settings: &Settings) -> Result<Option<Self>, ConfigError> {
        let section = &settings.saved.web_search;
        let fault = |key, cause: &str| settings.document.fault(&["web_search", key], cause);
        let (provider, url) = match (section.provider, section.url.as_deref()) {
            (None, None) => return Ok(None),
            (Some(SearchProvider::Brave), url) => (SearchProvider::Brave, url.unwrap_or(BRAVE_URL)),
            (_, Some(url)) => (SearchProvider::Searxng, url),
            (_, None) => return Err(fault("url", "SearXNG needs the url of an instance")),
        };
        let mut url = Url::parse(url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| fault("url", "expected http:// or https:// and a host"))?;
        let mut key = None;
        if provider == SearchProvider::Brave {
            let saved = section.api_key.clone().filter(|key| !key.expose_secret().is_empty());
            key = settings.env.get(BRAVE_VARIABLE).map(SecretString::from).or(saved);
            if key.is_none() {
                return Err(fault("api_key", "Brave needs a key, here or in BRAVE_API_KEY"));
            }
        } else {
            let base = url.path().trim_end_matches('/').trim_end_matches("/search").to_owned();
            url.set_path(&format!("{base}/search"));
        }
        Ok(Some(Self { url, provider, key }))
    }

    /// Without a login or a path.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub fn secrets(&self) -> Vec<String> {
        let key = self.key.as_ref().map(|key| key.expose_secret());
        key.into_iter().chain(self.url.password()).map(str::to_owned).collect()
    }

    pub(super) async fn search(
        &self,
        net: &Net,
        query: &str,
        most: usize,
    ) -> Result<String, ToolError> {
        let late = |_| Failure::Timeout.with("The search took over 30 s. Try again later.");
        let answer = tokio::time::timeout(TIME_LIMIT, self.ask(net, query, most)).await;
        let answer = answer.map_err(late)??;
        let (results, snippet) = match self.provider {
            SearchProvider::Searxng => (&answer["results"], "content"),
            SearchProvider::Brave => (&answer["web"]["results"], "description"),
        };
        let results = results.as_array().into_iter().flatten();
        let mut text = String::new();
        for (number, result) in (1..).zip(results.filter(|it| it["url"].is_string()).take(most)) {
            let words = |key: &str| without_tags(result[key].as_str().unwrap_or_default());
            let (title, snippet) = (words("title"), words(snippet));
            let url = clip(result["url"].as_str().unwrap_or_default(), 2000);
            text +=
                &format!("\n{number}. {}\n   {url}\n   {}", clip(&title, 200), clip(&snippet, 400));
        }
        Ok(match text.is_empty() {
            true => "No results. Try other words.".to_owned(),
            false => format!("[{FOREIGN}]{text}"),
        })
    }

    async fn ask(&self, net: &Net, query: &str, most: usize) -> Result<Value, ToolError> {
        let mut request = Request::get(self.url.clone());
        let (name, value) = match self.provider {
            SearchProvider::Searxng => ("format", "json".to_owned()),
            SearchProvider::Brave => ("count", most.to_string()),
        };
        request.url.query_pairs_mut().append_pair("q", query).append_pair(name, &value);
        request.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        if let Some(key) = &self.key {
            let unfit = |_| Failure::Io.with("The search key has a character that HTTP forbids.");
            let mut key = HeaderValue::from_str(key.expose_secret()).map_err(unfit)?;
            key.set_sensitive(true);
            request.headers.insert("x-subscription-token", key);
        }
        let mut response = net.send(Cause::Tool, request).await.map_err(failed)?;
        if !response.status.is_success() {
            let (status, advice) = (response.status, self.advice(response.status));
            return Err(Failure::Io.with(format!("The search answered {status}. {advice}.")));
        }
        let body = response.bytes(MAX_BYTES).await.map_err(failed)?;
        serde_json::from_slice(&body).ok().filter(Value::is_object).ok_or_else(|| {
            Failure::Io
                .with("The search did not answer in JSON. The user must check web_search.url.")
        })
    }

    fn advice(&self, status: StatusCode) -> &'static str {
        match (self.provider, status.as_u16()) {
            (_, 429 | 500..) => "Try again later",
            (SearchProvider::Searxng, 403) => {
                "The user must add json to search.formats in SearXNG's settings.yml"
            }
            (SearchProvider::Brave, 401 | 403 | 422) => "The user must check the Brave key",
            _ => "The user must check web_search.url in the config",
        }
    }
}
