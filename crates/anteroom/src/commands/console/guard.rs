//! What every request must show, and what every response forbids.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Console;
use super::reply::Refusal;

/// With no trusted type allowed, the browser itself refuses to turn a string into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Refuses another site's page, and a name that was rebound to this machine.
pub async fn own_origin(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match check_origin(&request, console.entrance.port) {
        Ok(()) => next.run(request).await,
        Err(why) => Refusal::new(StatusCode::FORBIDDEN, why).into_response(),
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check_origin(request: &Request, port: u16) -> Result<(), &'static str> {
    let is_own = |host: &&str| {
        ["127.0.0.1", "localhost"]
            .iter()
            .any(|name| *host == format!("{name}:{port}"))
    };
    let host = text_of(request, header::HOST)
        .filter(is_own)
        .ok_or("the console answers only at the address in its link")?;
    match request.headers().get(header::ORIGIN) {
        Some(origin) if *origin == format!("http://{host}") => Ok(()),
        None if [Method::GET, Method::HEAD].contains(request.method()) => Ok(()),
        _ => Err("the console answers only its own page"),
    }
}

/// Hands the request's sitting to its handler.
pub async fn sitting(
    State(console): State<Arc<Console>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let key =
        text_of(&request, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
    let sitting = key
        .and_then(|key| console.entrance.sitting(key))
        .ok_or_else(Refusal::no_link)?;
    request.extensions_mut().insert(sitting);
    Ok(next.run(request).await)
}

fn text_of(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}
