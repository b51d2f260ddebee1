//! A caller's side of the broker's socket. It outlives any one broker: after a lock and an unlock it
//! attaches again, as a new caller.

use std::io;
use std::sync::Arc;

use anteroom_base::{Dirs, socket};
use anteroom_policy::network::Endpoint;
use hyper::{Request, Response};
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;
use tokio::task::JoinHandle;

use crate::http::{self, Body, Connection, Protocols, Upstream};
use crate::pipeline::Directions;
use crate::wire::{self, Call, DialRequest};
use crate::{Attachment, Control, Description, Dial, Failure, Question, Run};

pub(crate) struct Link {
    dirs: Dirs,
    run: Option<Run>,
    dial: Arc<dyn Dial>,
    live: tokio::sync::Mutex<Option<Arc<BrokerConnection>>>,
}

/// The attachment to one broker process.
pub(crate) struct BrokerConnection {
    line: Line,
    upstream: Upstream,
    dialing: JoinHandle<()>,
}

#[derive(Clone)]
struct Line {
    dirs: Dirs,
    ticket: String,
}

impl Link {
    pub fn new(
        dirs: Dirs,
        run: Option<Run>,
        dial: Arc<dyn Dial>,
        attachment: Option<Attachment>,
    ) -> Result<Self, Failure> {
        let live = attachment
            .map(|attachment| BrokerConnection::start(&dirs, attachment, &dial))
            .transpose()?;
        Ok(Self {
            dirs,
            run,
            dial,
            live: live.into(),
        })
    }

    pub async fn live(&self) -> Result<Arc<BrokerConnection>, Failure> {
        let mut slot = self.live.lock().await;
        if let Some(live) = slot.as_ref().filter(|live| !live.dialing.is_finished()) {
            return Ok(live.clone());
        }
        let run = self.run.clone();
        let attachment = self
            .control(move |control| control.attach(run, Vec::new()))
            .await?;
        Ok(slot
            .insert(BrokerConnection::start(&self.dirs, attachment, &self.dial)?)
            .clone())
    }

    pub async fn list(&self) -> Result<Vec<Description>, Failure> {
        self.control(|mut control| control.list()).await
    }

    /// Asks the person about a use of a launcher's variable.
    pub async fn ask(&self, question: Question) -> Result<(), Failure> {
        match self.live().await {
            Err(Failure::Locked) => Err(Failure::CannotAsk(question.concern.unwrap_or_default())),
            live => live?.call(Call::Ask(question)).await.map(|((), _)| ()),
        }
    }

    async fn control<T: Send + 'static>(
        &self,
        ask: impl FnOnce(Control) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let control = Control::connect(&self.dirs)
            .map_err(|error| Failure::from(&error))?
            .ok_or(Failure::Locked)?;
        tokio::task::spawn_blocking(|| ask(control))
            .await
            .map_err(|error| wire::lost(error.into()))?
    }
}

impl BrokerConnection {
    fn start(
        dirs: &Dirs,
        attachment: Attachment,
        dial: &Arc<dyn Dial>,
    ) -> Result<Arc<Self>, Failure> {
        let line = Line {
            dirs: dirs.clone(),
            ticket: attachment.ticket,
        };
        let wanted = asynchronous(attachment.stream).map_err(wire::lost)?;
        let dialing = tokio::spawn(dial_for_broker(wanted, line.clone(), dial.clone()));
        let http_line = line.clone();
        let upstream = Upstream::new(move |endpoint, protocols| {
            let line = http_line.clone();
            Box::pin(async move {
                let stream = line
                    .open(Call::Http(endpoint))
                    .await
                    .map_err(io::Error::other)?;
                Ok(Connection::new(
                    Box::new(stream),
                    protocols == Protocols::Any,
                ))
            })
        });
        Ok(Arc::new(Self {
            line,
            upstream,
            dialing,
        }))
    }

    /// Returns the broker's answer, and the connection for whatever follows it.
    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<(T, UnixStream), Failure> {
        let mut stream = self.line.open(call).await?;
        let answer: Result<T, Failure> = wire::receive(&mut stream, wire::LARGE).await?;
        Ok((answer?, stream))
    }

    pub async fn http(
        &self,
        endpoint: &Endpoint,
        mut request: Request<Body>,
        directions: &Directions,
    ) -> Result<Response<Body>, Failure> {
        request.headers_mut().remove(wire::DIRECTIONS);
        let directions = Some((wire::DIRECTIONS, wire::to_header(directions)));
        let response = http::pass(&self.upstream, endpoint, request, directions).await?;
        response
            .headers()
            .get(http::FAILURE)
            .and_then(wire::from_header)
            .map_or(Ok(response), Err)
    }
}

impl Drop for BrokerConnection {
    fn drop(&mut self) {
        self.dialing.abort();
    }
}

impl Line {
    async fn open(&self, call: Call) -> Result<UnixStream, Failure> {
        let stream = socket::connect(&wire::socket(&self.dirs)).map_err(|_| Failure::Locked)?;
        let mut stream = asynchronous(stream).map_err(wire::lost)?;
        wire::send(
            &mut stream,
            &wire::Request::As {
                ticket: self.ticket.clone(),
                call,
            },
        )
        .await?;
        Ok(stream)
    }
}

/// Ends when the broker does.
async fn dial_for_broker(mut wanted: UnixStream, line: Line, dial: Arc<dyn Dial>) {
    while let Ok(DialRequest {
        id,
        endpoint,
        purpose,
    }) = wire::receive(&mut wanted, wire::SMALL).await
    {
        let line = line.clone();
        let dial = dial.clone();
        tokio::spawn(async move {
            let dialed = dial.dial(&endpoint, purpose).await;
            let public_roots_only = dialed
                .as_ref()
                .map(|dialed| dialed.public_roots_only)
                .map_err(ToString::to_string);
            if let (Ok(mut broker), Ok(mut server)) = (
                line.open(Call::Dialed {
                    id,
                    public_roots_only,
                })
                .await,
                dialed,
            ) {
                // Each end sees a failure as its connection closing.
                let _ = tokio::io::copy_bidirectional_with_sizes(
                    &mut broker,
                    &mut server.io,
                    32 << 10,
                    32 << 10,
                )
                .await;
            }
        });
    }
}

fn asynchronous(stream: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    stream.set_nonblocking(true)?;
    stream.try_into()
}
