//! The client: HTTP/1.1 with keep-alive over TLS. It honours `HTTPS_PROXY`, as the peers need.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as Waker, Poll};
use std::time::{Duration, Instant};
use std::{env, io};

use anteroom_bench::median;
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, HOST as HOST_HEADER, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Uri};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use crate::site::HOST;

struct Connection {
    sender: SendRequest<Filler>,
    authorization: String,
}

/// A body of this many bytes.
struct Filler(u64);

/// Prints the requests a second on that many connections, and the median milliseconds on one.
pub fn requests(connections: u64) -> Result<()> {
    block_on(async {
        // Lets a peer's compiler warm up.
        repeat(connections, Duration::from_secs(1)).await?;
        let period = Duration::from_secs(2);
        let per_second = repeat(connections, period).await?.len() as f64 / period.as_secs_f64();
        let latency = median(repeat(1, Duration::from_secs(1)).await?);
        println!("[{per_second}, {}]", latency.as_secs_f64() * 1e3);
        Ok(())
    })
}

/// Moves the large body each way, and then stays until stdin closes.
pub fn stream(size: u64) -> Result<()> {
    block_on(async {
        let (mut connection, started) = (Connection::open().await?, Instant::now());
        ensure!(length_of(connection.send(Method::GET, "/large", 0).await?).await? == size);
        let down = started.elapsed();
        let counted = connection
            .send(Method::PUT, "/upload", size)
            .await?
            .collect()
            .await?;
        ensure!(counted.to_bytes() == size.to_string());
        println!(
            "{:.1} s down, {:.1} s up",
            down.as_secs_f64(),
            (started.elapsed() - down).as_secs_f64()
        );
        Ok(())
    })?;
    Ok(io::read_to_string(io::stdin()).map(drop)?)
}

pub fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(work)
}

pub async fn length_of(mut body: Incoming) -> Result<u64> {
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        length += frame?.data_ref().map_or(0, Bytes::len) as u64;
    }
    Ok(length)
}

/// The time that each request took.
async fn repeat(connections: u64, period: Duration) -> Result<Vec<Duration>> {
    let mut opened = Vec::new();
    for _ in 0..connections {
        opened.push(Connection::open().await?);
    }
    let end = Instant::now() + period;
    let work = async move |mut connection: Connection| {
        let mut times = Vec::new();
        while let started = Instant::now()
            && started < end
        {
            length_of(connection.send(Method::GET, "/", 0).await?).await?;
            times.push(started.elapsed());
        }
        Ok(times)
    };
    let workers: JoinSet<_> = opened
        .into_iter()
        .map(|connection| async move { work(connection).await })
        .collect();
    Ok(workers
        .join_all()
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat())
}

impl Connection {
    async fn open() -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_file_iter(env::var("SSL_CERT_FILE")?)?.flatten(),
        );
        #[expect(deprecated, reason = "ring is the one provider that is built")]
        let tls = ClientConfig::builder()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let stream = TlsConnector::from(Arc::new(tls))
            .connect(HOST.try_into()?, dial().await?)
            .await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self {
            sender,
            authorization: format!("Bearer {}", env::var("TOKEN")?),
        })
    }

    async fn send(&mut self, method: Method, path: &'static str, length: u64) -> Result<Incoming> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(HOST_HEADER, HOST);
        let request = request
            .header(AUTHORIZATION, &self.authorization)
            .body(Filler(length))?;
        self.sender.ready().await?;
        let reply = self.sender.send_request(request).await?;
        ensure!(
            reply.status().is_success(),
            "{path} gave {}",
            reply.status()
        );
        Ok(reply.into_body())
    }
}

async fn dial() -> Result<TcpStream> {
    let target = format!("{HOST}:443");
    let proxy = env::var("HTTPS_PROXY")
        .ok()
        .map(Uri::try_from)
        .transpose()?;
    let first = proxy
        .as_ref()
        .and_then(Uri::authority)
        .map_or(&*target, |authority| authority.as_str());
    let (login, address) = first.rsplit_once('@').unwrap_or(("", first));
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    if proxy.is_none() {
        return Ok(stream);
    }
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    let request = Request::connect(&target).header(HOST_HEADER, &target);
    let request = request.header(
        PROXY_AUTHORIZATION,
        format!("Basic {}", BASE64_STANDARD.encode(login)),
    );
    let tunnel = hyper::upgrade::on(sender.send_request(request.body(Filler(0))?).await?).await?;
    Ok(tunnel
        .downcast::<TokioIo<TcpStream>>()
        .ok()
        .context("the tunnel is no TCP stream")?
        .io
        .into_inner())
}

impl Body for Filler {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Waker<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        static CHUNK: [u8; 65536] = [b'x'; 65536];
        let length = self.0.min(CHUNK.len() as u64);
        self.0 -= length;
        Poll::Ready(
            (length > 0).then(|| Ok(Frame::data(Bytes::from_static(&CHUNK[..length as usize])))),
        )
    }

    fn is_end_stream(&self) -> bool {
        self.0 == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0)
    }
}
