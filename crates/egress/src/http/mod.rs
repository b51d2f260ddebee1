//! Serving HTTP to the run, so that the name in every request is checked.

mod plain;

use std::convert::Infallible;
use std::error::Error;
use std::future::ready;
use std::pin::Pin;

use anteroom_broker::Io;
use anteroom_policy::network::Host;
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};

pub(crate) use self::plain::{Upstream, forward};
use crate::Reason;
use crate::client::Client;
use crate::connection::same_host;
use crate::connection_log::ConnectionRecord;
use crate::refusal::Stop;

/// The largest head of a request, and the most that is buffered for one direction of a connection.
const MAX_BUFFER: usize = 256 * 1024;
const MAX_STREAMS: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    One,
    Two,
}

/// Who gets a connection's requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recipient {
    /// It gets them as they came, even from a client that has closed its half.
    Server,
    /// A client that closes has cancelled its request, which must not be approved and sent later.
    Broker,
}

/// Serves one connection to its end. An error from `handle` cuts the request off with no reply. The
/// client has seen how the connection ended, so nobody else need be told.
pub(crate) fn serve<F, B, E>(
    stream: impl Io + 'static,
    version: Version,
    recipient: Recipient,
    handle: impl Fn(Request<Incoming>) -> F + Send + 'static,
) -> Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>
where
    F: Future<Output = Result<Response<B>, E>> + Send + 'static,
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    E: Into<Box<dyn Error + Send + Sync>> + 'static,
{
    let stream = TokioIo::new(stream);
    let service = service_fn(handle);
    match version {
        Version::One => {
            let mut server = http1::Builder::new();
            let verbatim = recipient == Recipient::Server;
            server
                .half_close(verbatim)
                .preserve_header_case(verbatim)
                .auto_date_header(false);
            Box::pin(
                server
                    .max_buf_size(MAX_BUFFER)
                    .serve_connection(stream, service)
                    .with_upgrades(),
            )
        }
        Version::Two => {
            let mut server = http2::Builder::new(TokioExecutor::new());
            server
                .auto_date_header(false)
                .max_concurrent_streams(MAX_STREAMS);
            Box::pin(
                server
                    .max_header_list_size(MAX_BUFFER as u32)
                    .serve_connection(stream, service),
            )
        }
    }
}

/// Answers a client that goes no further.
pub(crate) async fn answer_with(client: &mut Client, version: Version, stop: &Stop) {
    let reply = explanation(&client.record, stop);
    let stream = TokioIo::new(client);
    let service = service_fn(move |_| ready(Ok::<_, Infallible>(reply.clone())));
    let _ = match version {
        Version::One => {
            http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .serve_connection(stream, service)
                .await
        }
        Version::Two => {
            http2::Builder::new(TokioExecutor::new())
                .serve_connection(stream, service)
                .await
        }
    };
}

/// Records the stop of one request, and makes its reply.
pub(crate) fn stopped(record: &ConnectionRecord, stop: Stop) -> Response<Full<Bytes>> {
    record.stopped(&stop);
    explanation(record, &stop)
}

fn explanation(record: &ConnectionRecord, stop: &Stop) -> Response<Full<Bytes>> {
    let mut reply = Response::new(Full::from(stop.explain(&record.endpoint) + "\n"));
    *reply.status_mut() = match stop {
        Stop::Refused(_) => StatusCode::FORBIDDEN,
        Stop::Failed(_) => StatusCode::BAD_GATEWAY,
    };
    reply.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    reply
}

/// Fails unless every name in a request is the connection's own, or if it would use the server as a
/// proxy.
pub(crate) fn check_names<B>(request: &Request<B>, allowed: &Host) -> Result<(), Reason> {
    let headers = request
        .headers()
        .get_all(HOST)
        .into_iter()
        .map(|value| Authority::try_from(value.as_bytes()));
    for authority in headers.chain(request.uri().authority().cloned().map(Ok)) {
        let authority = authority
            .ok()
            .filter(|it| !it.as_str().contains('@'))
            .ok_or(Reason::Unreadable)?;
        if !same_host(
            &authority.host().parse().map_err(|_| Reason::Unreadable)?,
            allowed,
        ) {
            return Err(Reason::OtherName);
        }
    }
    if request.method() == Method::CONNECT {
        Err(Reason::OtherName)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_in_a_request_is_checked() {
        let check = |target: &str, hosts: &[&str]| {
            let request = hosts.iter().fold(Request::get(target), |request, host| {
                request.header(HOST, *host)
            });
            check_names(&request.body(()).unwrap(), &"a.example".parse().unwrap())
        };
        assert_eq!(check("/", &["A.example.:8080"]), Ok(()));
        assert_eq!(check("http://a.example/", &[]), Ok(()));
        assert_eq!(
            check("/", &["a.example", "b.example"]),
            Err(Reason::OtherName)
        );
        assert_eq!(
            check("http://b.example/", &["a.example"]),
            Err(Reason::OtherName)
        );
        assert_eq!(
            check("/", &["b.example@a.example"]),
            Err(Reason::Unreadable)
        );
    }
}
