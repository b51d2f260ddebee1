//! An HTTP request's way through the pipeline, for MCP actions and in-line injection alike.

mod inject;
mod reply;
mod sigv4;
mod tls;
mod upgrade;
mod upstream;

use std::fmt::Write;

use anteroom_base::Escaped;
use anteroom_policy::network::Endpoint;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};

pub(crate) use inject::carries;
pub use tls::{Authorities, certificates_in, tls_provider};
pub(crate) use upstream::{Connection, Protocols, Servers, Upstream, readdress};

use crate::Failure;
use crate::credential::Target;
use crate::pipeline::{Directions, Pipeline};

pub type Body = UnsyncBoxBody<Bytes, BoxError>;
pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Marks a reply that the broker made itself. A server's own header of this name is dropped.
pub const FAILURE: HeaderName = HeaderName::from_static("anteroom-failure");

/// The most of a request's body that is kept in memory, to sign it or to show it to the person.
const MAX_BUFFERED: usize = 64 << 20;
const MAX_SHOWN: usize = 8 << 10;

pub(crate) async fn act(
    pipeline: &Pipeline,
    servers: &Servers,
    endpoint: &Endpoint,
    request: Request<Body>,
    directions: &Directions,
) -> Result<Response<Body>, Failure> {
    let (mut head, mut body) = request.into_parts();
    if matches!(head.method, Method::TRACE | Method::CONNECT) {
        return Err(Failure::Invalid(format!(
            "no credential goes with a {} request",
            head.method
        )));
    }
    let caller_upgrade = upstream::readdress(&mut head, endpoint)?;
    let method = head.method.clone();
    let uri = head.uri.clone();
    let target = Target::Http {
        endpoint,
        method: &method,
        path: uri.path(),
    };

    let caller = pipeline
        .open(target, directions)?
        .bind()?
        .approve_caller()
        .await?;
    let mut content = None;
    if caller.will_ask() || sigv4::signs_body(&caller.description().kind) {
        let whole = collect(
            body,
            MAX_BUFFERED,
            "a request that is signed or shown to the person",
        )
        .await?;
        (body, content) = (full(whole.clone()), Some(whole));
    }
    let approved = caller
        .approve_use(|| exact_action(&head, content.as_deref().unwrap_or_default()))
        .await?;
    let intended = approved.journal_intent().await?;
    let acted = intended.act(async |credential, value| {
        reply::ask_for_what_can_be_scrubbed(&mut head.headers);
        inject::authenticate(&mut head, content.as_deref(), &credential, &value)?;
        let upstream = servers.for_binding(&credential.description.binding, endpoint);
        let response = upstream
            .send(endpoint, Request::from_parts(head, body))
            .await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            credential.rejected(&value);
        }
        Ok(reply::Raw {
            response,
            caller_upgrade,
        })
    });
    acted.await?.scrub()
}

/// Sends a request on as it is: to a server with no credential, or to the broker that has one.
pub(crate) async fn pass(
    upstream: &Upstream,
    endpoint: &Endpoint,
    request: Request<Body>,
    directions: Option<(HeaderName, HeaderValue)>,
) -> Result<Response<Body>, Failure> {
    let (mut head, body) = request.into_parts();
    let caller_upgrade = upstream::readdress(&mut head, endpoint)?;
    head.headers.extend(directions);
    let mut response = upstream
        .send(endpoint, Request::from_parts(head, body))
        .await?;
    if let Some(upgrade) = upgrade::Upgrade::of(caller_upgrade, &mut response)? {
        tokio::spawn(upgrade.splice());
    }
    Ok(response.map(boxed))
}

/// Returns the reply that tells an ordinary tool why its request was not sent.
pub(crate) fn explain(failure: &Failure) -> Response<Body> {
    let mut response = Response::new(full(format!("anteroom: {failure}\n")));
    *response.status_mut() = match failure {
        Failure::Invalid(_) => StatusCode::BAD_REQUEST,
        Failure::Journal(_) => StatusCode::SERVICE_UNAVAILABLE,
        Failure::TimedOut(_) => StatusCode::GATEWAY_TIMEOUT,
        Failure::Failed(_) | Failure::Unreadable(..) => StatusCode::BAD_GATEWAY,
        _ => StatusCode::FORBIDDEN,
    };
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    response
        .headers_mut()
        .insert(FAILURE, crate::wire::to_header(failure));
    response
}

pub(crate) fn boxed(
    body: impl hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
) -> Body {
    body.map_err(Into::into).boxed_unsync()
}

pub(crate) fn full(content: impl Into<Bytes>) -> Body {
    boxed(Full::new(content.into()))
}

pub(crate) async fn collect(body: Body, limit: usize, what: &str) -> Result<Bytes, Failure> {
    let collecting: std::pin::Pin<Box<dyn Future<Output = Result<_, BoxError>> + Send>> =
        Box::pin(Limited::new(body, limit).collect());
    match collecting.await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Failure::Invalid(format!(
            "{what} can be at most {} MiB",
            limit >> 20
        ))),
        Err(error) => Err(Failure::because(
            format_args!("cannot read {what}"),
            &*error,
        )),
    }
}

fn exact_action(head: &Parts, body: &[u8]) -> String {
    let mut text = format!("{} {}", head.method, Escaped::new(&head.uri.to_string()));
    for (name, value) in head
        .headers
        .iter()
        .filter(|(name, _)| !inject::is_authentication(name))
    {
        let _ = write!(text, "\n{name}: {}", Escaped::new(value));
    }
    let (shown, rest) = body.split_at(body.len().min(MAX_SHOWN));
    if !shown.is_empty() {
        let _ = write!(text, "\n\n{}", Escaped::new(shown));
    }
    if !rest.is_empty() {
        let _ = write!(text, "\n({} more bytes are not shown)", rest.len());
    }
    text
}
