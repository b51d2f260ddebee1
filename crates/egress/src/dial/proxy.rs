//! A tunnel through the approved proxy, which resolves the name itself.

use std::io;
use std::sync::Arc;

use anteroom_base::Secret;
use anteroom_broker::{Authorities, Io};
use anteroom_policy::network::{AddressKind, Endpoint, Permit, ProxyScheme, ProxyUrl};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;

use super::{DialError, direct};

pub(super) struct Proxy {
    url: ProxyUrl,
    login: Option<Secret>,
    authorities: Arc<Authorities>,
}

impl Proxy {
    pub fn new(url: ProxyUrl, login: Option<Secret>, authorities: Arc<Authorities>) -> Self {
        Self {
            url,
            login,
            authorities,
        }
    }

    pub fn url(&self) -> &ProxyUrl {
        &self.url
    }

    pub async fn tunnel(&self, permit: &Permit) -> Result<Box<dyn Io>, DialError> {
        let failed = |cause| DialError::Proxy {
            proxy: self.url.clone(),
            cause,
        };
        let reply = self.ask(permit.endpoint()).await.map_err(failed)?;
        match reply.status() {
            StatusCode::PROXY_AUTHENTICATION_REQUIRED | StatusCode::UNAUTHORIZED => {
                Err(DialError::ProxyLogin(self.url.clone()))
            }
            status if !status.is_success() => Err(DialError::ProxyAnswered {
                proxy: self.url.clone(),
                status,
            }),
            _ => match hyper::upgrade::on(reply).await {
                Ok(tunnel) => Ok(Box::new(TokioIo::new(tunnel))),
                Err(cause) => Err(failed(io::Error::other(cause))),
            },
        }
    }

    async fn ask(&self, target: &Endpoint) -> io::Result<Response<Incoming>> {
        let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
        if let Some(login) = &self.login {
            request = request.header(
                PROXY_AUTHORIZATION,
                format!("Basic {}", BASE64_STANDARD.encode(login.expose())),
            );
        }
        let request = request
            .body(Empty::<Bytes>::new())
            .map_err(io::Error::other)?;
        let stream = TokioIo::new(self.connect().await?);
        let handshake = hyper::client::conn::http1::Builder::new()
            .title_case_headers(true)
            .handshake(stream);
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        sender.send_request(request).await.map_err(io::Error::other)
    }

    async fn connect(&self) -> io::Result<Box<dyn Io>> {
        let mut addresses = direct::resolve(&self.url.endpoint).await?;
        addresses.retain(|address| AddressKind::of(address.ip()) != AddressKind::Forbidden);
        let stream = direct::first_to_answer(addresses).await?;
        if self.url.scheme == ProxyScheme::Http {
            return Ok(Box::new(stream));
        }
        let name = ServerName::try_from(self.url.endpoint.host.bare()).map_err(io::Error::other)?;
        Ok(Box::new(
            self.authorities.connector().connect(name, stream).await?,
        ))
    }
}
