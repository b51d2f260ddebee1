//! Passing on HTTP that came in the clear. It never gets a credential.

use std::io;
use std::sync::Arc;

use anteroom_broker::Io;
use anteroom_journal::ConnectionStatus;
use anteroom_policy::network::Permit;
use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response, StatusCode, upgrade};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::Mutex;

use super::{MAX_BUFFER, Recipient, Version, check_names, serve, stopped};
use crate::client::Client;
use crate::connection_log::ConnectionRecord;
use crate::egress::Gateway;
use crate::relay::relay;
use crate::{DialError, Dialer};

/// The server's side of one client connection, dialled again if the server closes it between requests.
pub(crate) struct Upstream {
    dialer: Arc<Dialer>,
    permit: Permit,
    version: Version,
    link: Mutex<Link>,
}

enum Link {
    Dialled(Box<dyn Io>),
    One(http1::SendRequest<Incoming>),
    Two(http2::SendRequest<Incoming>),
    Closed,
}

type Reply = Response<Either<Incoming, Full<Bytes>>>;

pub(crate) async fn forward(client: Client, upstream: Upstream) {
    let record = client.record.clone();
    let version = upstream.version;
    let upstream = Arc::new(upstream);
    let _ = serve(client, version, Recipient::Server, move |request| {
        pass_on(record.clone(), upstream.clone(), request)
    })
    .await;
}

/// Sends one request to the server. A server that drops a request unanswered has the client's
/// dropped too, so that it retries as usual.
async fn pass_on(
    record: Arc<ConnectionRecord>,
    upstream: Arc<Upstream>,
    mut request: Request<Incoming>,
) -> hyper::Result<Reply> {
    if let Err(reason) = check_names(&request, &record.endpoint.host) {
        return Ok(stopped(&record, reason.into()).map(Either::Right));
    }
    record.reached(ConnectionStatus::Tunnelled);
    let near = upgrade::on(&mut request);
    let mut reply = match upstream.send(request).await {
        Ok(reply) => reply?,
        Err(error) => return Ok(stopped(&record, error.into()).map(Either::Right)),
    };
    if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
        let far = upgrade::on(&mut reply);
        tokio::spawn(async move {
            if let Ok((near, far)) = tokio::try_join!(near, far) {
                relay(TokioIo::new(near), TokioIo::new(far)).await;
            }
        });
    }
    Ok(reply.map(Either::Left))
}

impl Upstream {
    pub fn plain(gateway: &Gateway, permit: Permit, server: Box<dyn Io>, version: Version) -> Self {
        Self {
            dialer: gateway.dialer.clone(),
            permit,
            version,
            link: Mutex::new(Link::Dialled(server)),
        }
    }

    async fn send(
        &self,
        request: Request<Incoming>,
    ) -> Result<hyper::Result<Response<Incoming>>, DialError> {
        let mut link = self.link.lock().await;
        loop {
            match &mut *link {
                Link::One(sender) => match sender.ready().await {
                    Ok(()) => return Ok(sender.send_request(request).await),
                    Err(_closed) => {}
                },
                Link::Two(sender) if !sender.is_closed() => {
                    let reply = sender.send_request(request);
                    drop(link);
                    return Ok(reply.await);
                }
                _ => {}
            }
            let server = match std::mem::replace(&mut *link, Link::Closed) {
                Link::Dialled(server) => server,
                _ => self.dialer.connect(&self.permit).await?,
            };
            *link = handshake(server, self.version)
                .await
                .map_err(io::Error::other)?;
        }
    }
}

/// Starts HTTP on a stream, and returns once the server can be sent a request.
async fn handshake(server: Box<dyn Io>, version: Version) -> hyper::Result<Link> {
    let server = TokioIo::new(server);
    match version {
        Version::One => {
            let mut client = http1::Builder::new();
            client.preserve_header_case(true).max_buf_size(MAX_BUFFER);
            let (mut sender, connection) = client.handshake(server).await?;
            tokio::spawn(connection.with_upgrades());
            sender.ready().await.map(|()| Link::One(sender))
        }
        Version::Two => {
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), server).await?;
            tokio::spawn(connection);
            sender.ready().await.map(|()| Link::Two(sender))
        }
    }
}
