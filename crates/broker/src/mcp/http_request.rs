//! The `http_request` tool.

use std::collections::BTreeMap;

use anteroom_policy::network::Endpoint;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request};
use rmcp::schemars;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::{Position, Url};

use super::{Tools, invalid, select::select};
use crate::pipeline::{Directions, within};
use crate::{Body, Failure, http};

const MAX_REPLY: usize = 64 << 20;
const MAX_FIELDS: usize = 64;

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// GET unless given.
    method: Option<String>,
    /// An https URL.
    url: String,
    /// Leave out authentication, which is added for you.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// A string is sent as it is. An object or array is sent as JSON.
    #[schemars(with = "Option<String>")]
    body: Option<Value>,
    /// Return only these fields of a JSON reply, such as `id`, `user.login` or `items[0].name`. A name
    /// applied to an array gives that field of every element.
    #[serde(default)]
    select: Vec<String>,
    /// The credential's name, needed only where several are bound to the URL.
    credential: Option<String>,
    /// From 1 to 600; 30 unless given.
    timeout_seconds: Option<u64>,
}

impl Tools {
    pub(super) async fn http_request(&self, arguments: Arguments) -> Result<Value, Failure> {
        let (endpoint, request) = arguments.request()?;
        let credential = arguments
            .credential
            .map(|name| name.parse())
            .transpose()
            .map_err(invalid("credential"))?;
        let timeout = Some(super::timeout(arguments.timeout_seconds)?);
        let response = self
            .session
            .http(
                &endpoint,
                request,
                Directions {
                    credential,
                    concern: None,
                    timeout,
                },
            )
            .await?;
        let (head, body) = response.into_parts();
        let mut body =
            Vec::from(within(timeout, http::collect(body, MAX_REPLY, "the reply")).await?);

        // A failure's own words matter more than the fields that were hoped for.
        let wants_fields = !arguments.select.is_empty() && head.status.is_success();
        let document = wants_fields
            .then(|| serde_json::from_slice(&body).ok())
            .flatten();
        let mut reply = Map::from_iter([("status".into(), head.status.as_u16().into())]);
        match &document {
            Some(document) => body = select(document, &arguments.select).to_string().into(),
            None => drop(reply.insert("headers".into(), self.shown(&head.headers).await?)),
        }
        if wants_fields && document.is_none() {
            reply.insert(
                "note".into(),
                "the reply is not JSON, so `select` was not applied".into(),
            );
        }
        // This comes after selecting, which undoes escapes.
        self.replies
            .put(&mut reply, "body", self.session.scrub_all(body).await?)
            .await?;
        if let (Some(_), Some(body)) = (document, reply.get_mut("body"))
            && let Some(fields) = body
                .as_str()
                .and_then(|text| serde_json::from_str(text).ok())
        {
            *body = fields;
        }
        Ok(reply.into())
    }

    /// Returns the headers that the agent may see. A cookie that a server sets is a credential too, so
    /// it is left out.
    async fn shown(&self, headers: &HeaderMap) -> Result<Value, Failure> {
        let mut lines = Vec::new();
        for name in headers.keys().filter(|name| *name != header::SET_COOKIE) {
            let values: Vec<_> = headers
                .get_all(name)
                .iter()
                .map(HeaderValue::as_bytes)
                .collect();
            lines.extend([name.as_ref(), &b": "[..], &values.join(&b", "[..]), b"\n"].concat());
        }
        let lines = self.session.scrub_all(lines).await?;
        Ok(String::from_utf8_lossy(&lines)
            .lines()
            .filter_map(|line| line.split_once(": "))
            .collect())
    }
}

impl Arguments {
    fn request(&self) -> Result<(Endpoint, Request<Body>), Failure> {
        let url = Url::parse(&self.url).map_err(invalid("url"))?;
        if url.scheme() != "https" {
            return Err(invalid("url")("a credential goes only over https"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("url")("leave out the user and password"));
        }
        if self.select.len() > MAX_FIELDS {
            return Err(invalid("select")(format!("at most {MAX_FIELDS} fields")));
        }
        let endpoint =
            Endpoint::of_url(&url).ok_or_else(|| invalid("url")("it names no valid host"))?;
        let method = self
            .method
            .as_deref()
            .map_or(Method::GET.to_string(), |method| {
                method.trim().to_uppercase()
            });
        let mut request = Request::builder()
            .method(&*method)
            .uri(&url[Position::BeforePath..Position::AfterQuery]);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let content = match &self.body {
            None => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(json) => json.to_string(),
        };
        let is_json = content.starts_with(['{', '['])
            && serde_json::from_str::<serde::de::IgnoredAny>(&content).is_ok();
        let length = (!content.is_empty() || matches!(&*method, "POST" | "PUT" | "PATCH"))
            .then_some(content.len());
        let mut request = request
            .body(http::full(content))
            .map_err(invalid("method, url or headers"))?;

        let headers = request.headers_mut();
        headers.remove(header::CONTENT_LENGTH);
        headers.extend(length.map(|length| (header::CONTENT_LENGTH, length.into())));
        headers
            .entry(header::USER_AGENT)
            .or_insert(HeaderValue::from_static("anteroom"));
        if is_json {
            headers
                .entry(header::CONTENT_TYPE)
                .or_insert(HeaderValue::from_static("application/json"));
        }
        Ok((endpoint, request))
    }
}
