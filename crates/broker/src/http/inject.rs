//! Puts a credential in a request's authentication header, and nowhere else.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;

use super::sigv4;
use crate::credential::Value;
use crate::{Credential, Failure, Kind};

/// Where a placeholder is swapped for its value. A server may show or store any other header.
const AUTHENTICATION: [&str; 14] = [
    "authorization",
    "api-key",
    "apikey",
    "circle-token",
    "dd-api-key",
    "dd-application-key",
    "job-token",
    "ocp-apim-subscription-key",
    "private-token",
    "x-access-token",
    "x-api-key",
    "x-auth-token",
    "x-goog-api-key",
    "x-vault-token",
];

/// Some servers let these replace the method or the path that a binding has judged.
const OVERRIDES: [&str; 5] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub(super) fn is_authentication(name: &HeaderName) -> bool {
    AUTHENTICATION.contains(&name.as_str())
}

/// Returns true if the request authenticates with this credential's placeholder.
pub(crate) fn carries(headers: &HeaderMap, credential: &Credential) -> bool {
    let Some(placeholder) = &credential.placeholder else {
        return false;
    };
    let mut candidates = headers.iter().filter(|(name, _)| takes(credential, name));
    candidates.any(|(_, value)| swapped(value, placeholder, b"").is_some())
}

/// Adds the credential to a request. `body` is the whole body, for a kind that signs it.
pub(super) fn authenticate(
    head: &mut Parts,
    body: Option<&[u8]>,
    credential: &Credential,
    Value { kind, secret, .. }: &Value,
) -> Result<(), Failure> {
    let value = secret.expose();
    if credential.description.binding.is_narrowed() {
        OVERRIDES
            .into_iter()
            .for_each(|name| drop(head.headers.remove(name)));
    }
    // A signature that was made with the placeholder is replaced whole.
    if let Some(placeholder) = &credential.placeholder
        && !matches!(kind, Kind::AwsSigv4 { .. })
    {
        let mut authenticates_itself = false;
        for (_, header) in head
            .headers
            .iter_mut()
            .filter(|(name, _)| takes(credential, name))
        {
            authenticates_itself = true;
            if let Some(real) = swapped(header, placeholder, value) {
                *header = sensitive(real)?;
            }
        }
        if authenticates_itself {
            return Ok(());
        }
    }
    let (name, text) = match kind {
        Kind::Bearer => (AUTHORIZATION, [b"Bearer ", value].concat()),
        Kind::Basic { user: None } => (AUTHORIZATION, basic(value)),
        Kind::Basic { user: Some(user) } => (
            AUTHORIZATION,
            basic(&[user.as_bytes(), b":", value].concat()),
        ),
        Kind::Header { header } => (header.parse().map_err(|_| unfit())?, value.to_vec()),
        Kind::AwsSigv4 { region, service } => {
            return sigv4::sign(head, body, region, service, secret);
        }
        Kind::Ssh { .. } => return Err(unfit()),
    };
    head.headers.insert(name, sensitive(text)?);
    Ok(())
}

fn takes(credential: &Credential, name: &HeaderName) -> bool {
    is_authentication(name)
        || matches!(&credential.description.kind, Kind::Header { header } if name == header.as_str())
}

/// Returns the header with `value` for the placeholder, which may be inside a Basic pair.
fn swapped(header: &HeaderValue, placeholder: &str, value: &[u8]) -> Option<Vec<u8>> {
    let swap = |text: &str| {
        let (before, after) = text.split_once(placeholder)?;
        // A login's placeholder may end a stand-in for a whole JWT.
        let before = before
            .split_once(crate::login::UNSIGNED)
            .map_or(before, |(scheme, _)| scheme);
        Some([before.as_bytes(), value, after.as_bytes()].concat())
    };
    let text = header.to_str().ok()?;
    swap(text).or_else(|| {
        let (_, pair) = text
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        swap(str::from_utf8(&BASE64_STANDARD.decode(pair.trim()).ok()?).ok()?)
            .map(|pair| basic(&pair))
    })
}

fn basic(pair: &[u8]) -> Vec<u8> {
    format!("Basic {}", BASE64_STANDARD.encode(pair)).into()
}

/// Makes a header value that stays out of HTTP/2's compression table, where its length could be probed.
pub(super) fn sensitive(text: Vec<u8>) -> Result<HeaderValue, Failure> {
    let mut value = HeaderValue::try_from(text).map_err(|_| unfit())?;
    value.set_sensitive(true);
    Ok(value)
}

fn unfit() -> Failure {
    Failure::Invalid("the credential does not fit in a header".into())
}
