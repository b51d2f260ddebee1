//! Pooled connections to servers.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anteroom_policy::network::Endpoint;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Uri, Version};
use hyper_util::client::legacy::{Client, connect};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::Body;
use super::tls::secure;
use crate::{Binding, Dial, Failure, Io, Purpose};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// It follows no redirect: the caller sees the redirect, and its next request is judged anew.
pub(crate) struct Upstream {
    any: Client<Connector, Body>,
    for_upgrades: Client<Connector, Body>,
}

/// Connections that carry credentials. Those for a wildcard are kept apart, because only an exactly
/// named host may be at a private address.
pub(crate) struct Servers {
    named_exactly: Upstream,
    by_wildcard: Upstream,
}

impl Servers {
    pub fn new(dial: Arc<dyn Dial>) -> Self {
        let pool =
            |named_exactly| Upstream::over_tls(dial.clone(), Purpose::Credential { named_exactly });
        Self {
            named_exactly: pool(true),
            by_wildcard: pool(false),
        }
    }

    pub fn for_binding(&self, binding: &Binding, endpoint: &Endpoint) -> &Upstream {
        let exact = binding
            .hosts
            .iter()
            .any(|rule| rule.covers(endpoint) && rule.pattern.exact().is_some());
        if exact {
            &self.named_exactly
        } else {
            &self.by_wildcard
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocols {
    Any,
    Http1,
}

pub(crate) struct Connection {
    io: TokioIo<Box<dyn Io>>,
    http2: bool,
}

type Connecting = Pin<Box<dyn Future<Output = io::Result<Connection>> + Send>>;

#[derive(Clone)]
struct Connector {
    open: Arc<dyn Fn(Endpoint, Protocols) -> Connecting + Send + Sync>,
    protocols: Protocols,
}

impl Upstream {
    pub fn over_tls(dial: Arc<dyn Dial>, purpose: Purpose) -> Self {
        Self::new(move |endpoint, protocols| {
            let dial = dial.clone();
            Box::pin(async move {
                secure(
                    dial.dial(&endpoint, purpose).await?,
                    dial.authorities(),
                    &endpoint,
                    protocols,
                )
                .await
            })
        })
    }

    pub fn new(open: impl Fn(Endpoint, Protocols) -> Connecting + Send + Sync + 'static) -> Self {
        let open = Arc::new(open);
        let client = |protocols| {
            let connector = Connector {
                open: open.clone(),
                protocols,
            };
            Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .build(connector)
        };
        Self {
            any: client(Protocols::Any),
            for_upgrades: client(Protocols::Http1),
        }
    }

    /// Sends a request that has been through [`readdress`].
    pub async fn send(
        &self,
        endpoint: &Endpoint,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Failure> {
        let client = if request.headers().contains_key(header::UPGRADE) {
            &self.for_upgrades
        } else {
            &self.any
        };
        let mut response = client.request(request).await.map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Failure::because(format_args!("cannot reach {endpoint}"), cause)
        })?;
        if !matches!(
            list(response.headers(), header::TRANSFER_ENCODING)
                .join(",")
                .as_str(),
            "" | "chunked"
        ) {
            return Err(Failure::Failed(format!(
                "{endpoint} used a transfer coding other than chunked"
            )));
        }
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            remove_hop_headers(response.headers_mut());
        }
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }
}

/// Points a caller's request at `endpoint`, whatever host it named, and drops what concerned only
/// the caller's own connection. Returns that connection if the caller wants a WebSocket.
pub(crate) fn readdress(
    head: &mut Parts,
    endpoint: &Endpoint,
) -> Result<Option<OnUpgrade>, Failure> {
    let authority = if endpoint.port == 443 {
        endpoint.host.to_string()
    } else {
        endpoint.to_string()
    };
    let path = head
        .uri
        .path_and_query()
        .filter(|path| path.as_str().starts_with('/'))
        .cloned();
    let uri = path.and_then(|path| {
        Uri::builder()
            .scheme("https")
            .authority(authority)
            .path_and_query(path)
            .build()
            .ok()
    });
    head.uri = uri.ok_or_else(|| Failure::Invalid("the request has no path".into()))?;
    head.version = Version::HTTP_11;

    let headers = &mut head.headers;
    let upgrade = head
        .extensions
        .remove::<OnUpgrade>()
        .filter(|_| list(headers, header::UPGRADE) == ["websocket"]);
    let takes_trailers = list(headers, header::TE)
        .iter()
        .any(|coding| coding == "trailers");
    head.extensions.clear();
    remove_hop_headers(headers);
    headers.remove(header::HOST);
    headers.remove(header::EXPECT);
    if takes_trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
    if upgrade.is_some() {
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    // HTTP/2 may split cookies over several headers, which HTTP/1 does not allow.
    let cookies: Vec<_> = headers
        .get_all(header::COOKIE)
        .iter()
        .map(HeaderValue::as_bytes)
        .collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::try_from(cookies.join(&b"; "[..]))
    {
        headers.insert(header::COOKIE, joined);
    }
    Ok(upgrade)
}

/// Returns the items of a comma-separated header, in lower case.
pub(super) fn list(headers: &HeaderMap, name: impl header::AsHeaderName) -> Vec<String> {
    let items = headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    items
        .map(|item| String::from_utf8_lossy(item.trim_ascii()).to_ascii_lowercase())
        .collect()
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let always = [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
    ];
    for name in list(headers, header::CONNECTION)
        .iter()
        .map(String::as_str)
        .chain(always)
    {
        headers.remove(name);
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = Connection;
    type Error = io::Error;
    type Future = Connecting;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Connecting {
        let Self { open, protocols } = self.clone();
        Box::pin(async move {
            let host = uri
                .host()
                .unwrap_or_default()
                .parse()
                .map_err(io::Error::other)?;
            let opening = open(
                Endpoint {
                    host,
                    port: uri.port_u16().unwrap_or(443),
                },
                protocols,
            );
            tokio::time::timeout(CONNECT_TIMEOUT, opening)
                .await
                .map_err(|_| io::ErrorKind::TimedOut)?
        })
    }
}

impl Connection {
    pub fn new(io: Box<dyn Io>, http2: bool) -> Self {
        Self {
            io: TokioIo::new(io),
            http2,
        }
    }
}

impl connect::Connection for Connection {
    fn connected(&self) -> connect::Connected {
        if self.http2 {
            connect::Connected::new().negotiated_h2()
        } else {
            connect::Connected::new()
        }
    }
}

impl Read for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buf)
    }
}

impl Write for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
