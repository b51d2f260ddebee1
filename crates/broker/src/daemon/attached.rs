//! A caller of the broker: a run's supervisor, or `anteroom mcp` outside a run.
//!
//! The caller sends requests and dials on the broker's behalf. TLS and SSH start here, so all that
//! the caller carries of a credential is ciphertext.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anteroom_base::secret::random_hex;
use anteroom_base::{ProcessId, process};
use anteroom_journal::{Caller, Scope};
use anteroom_policy::network::Endpoint;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use super::requests::reply;
use super::{AttachedCaller, Custody, Question};
use crate::http::{self, Servers};
use crate::pipeline::{CredentialOwner, Directions, Pipeline};
use crate::scrub::Scrubber;
use crate::wire::{self, Blob, Call, DialRequest};
use crate::{
    Authorities, Dial, Dialed, Dialing, Error, Exec, Failure, Name, Purpose, Run, lock, ssh,
};

pub(super) struct Attached {
    /// The kernel's word on who attached. No other process can use the ticket.
    pub pid: Option<i32>,
    seat: AttachedCaller,
    pipeline: Pipeline,
    dial: Arc<ThroughCaller>,
    upstream: Servers,
}

/// Serves the caller until its connection closes, which the kernel does when its process ends.
pub(super) async fn attach(
    custody: Arc<Custody>,
    mut stream: UnixStream,
    run: Option<Run>,
    grants: Vec<Name>,
) -> Result<(), Failure> {
    let pid = stream.peer_cred().map_err(wire::lost)?.pid();
    let (seat, credentials) = match take_seat(&custody, pid, run, grants) {
        Ok(seated) => seated,
        Err(failure) => return reply::<()>(&mut stream, Err(failure)).await,
    };
    let (wanted, mut to_ask) = mpsc::unbounded_channel();
    let dial = Arc::new(ThroughCaller {
        wanted,
        authorities: custody.authorities.clone(),
        next: AtomicU64::new(0),
        waiting: Mutex::default(),
    });
    let owner = CredentialOwner::Vault {
        custody: custody.clone(),
        seat: seat.clone(),
    };
    let pipeline = Pipeline {
        journal: seat.journal.clone(),
        caller: seat.caller.clone(),
        owner,
        programs: custody.programs.clone(),
    };
    let upstream = Servers::new(dial.clone());
    let attached = Attached {
        pid,
        seat: seat.clone(),
        pipeline,
        dial,
        upstream,
    };
    lock(&custody.callers).insert(seat.ticket.clone(), Arc::new(attached));

    let served = async {
        reply(
            &mut stream,
            Ok(wire::Attached {
                ticket: seat.ticket.clone(),
                credentials,
            }),
        )
        .await?;
        loop {
            tokio::select! {
                Some(wanted) = to_ask.recv() => wire::send(&mut stream, &wanted).await?,
                _ = stream.read_u8() => return Ok(()),
            }
        }
    };
    let served = served.await;
    lock(&custody.callers).remove(&seat.ticket);
    custody.approvals.forget_caller(&seat);
    served
}

fn take_seat(
    custody: &Custody,
    pid: Option<i32>,
    run: Option<Run>,
    grants: Vec<Name>,
) -> Result<(AttachedCaller, Vec<crate::Description>), Failure> {
    let credentials = custody.list()?;
    if let Some(unknown) = grants
        .iter()
        .find(|name| credentials.iter().all(|known| known.name != **name))
    {
        return Err((&Error::Unknown(unknown.clone())).into());
    }
    let journal = run.as_ref().map_or_else(
        || custody.journal.clone(),
        |run| custody.journal.for_run(&run.id),
    );
    let caller = identify(run, pid.unwrap_or(0).cast_unsigned())?;
    let seat = AttachedCaller {
        ticket: random_hex::<16>(),
        caller,
        journal,
    };
    let granted = grants
        .into_iter()
        .try_for_each(|name| custody.approvals.grant(&seat, name));
    granted.inspect_err(|_| custody.approvals.forget_caller(&seat))?;
    Ok((seat, credentials))
}

/// Describes the caller to the person. Outside a run, process `pid` is the MCP shim, so its parent is
/// named.
pub(crate) fn identify(run: Option<Run>, pid: u32) -> Result<Caller, Failure> {
    if let Some(Run { id, program }) = run {
        return Ok(Caller::Run { id, program });
    }
    let parent = || {
        let ProcessId {
            pid, start_time, ..
        } = ProcessId::of(process::parent_of(pid)?)?;
        let executable = process::executable_of(pid);
        let executable = executable.map_or_else(
            |_| "an unreadable program".into(),
            |path| path.display().to_string(),
        );
        Ok(Caller::Process {
            pid,
            start_time,
            executable,
        })
    };
    parent().map_err(|error: io::Error| Failure::because("cannot identify the caller", &error))
}

impl Attached {
    pub async fn serve(
        self: Arc<Self>,
        custody: &Custody,
        mut stream: UnixStream,
        call: Call,
    ) -> Result<(), Failure> {
        match call {
            Call::Dialed {
                id,
                public_roots_only,
            } => {
                let dialed = public_roots_only
                    .map(|public_roots_only| Dialed {
                        io: Box::new(stream),
                        public_roots_only,
                    })
                    .map_err(io::Error::other);
                // Whoever wanted it may have given up.
                let _ = lock(&self.dial.waiting)
                    .remove(&id)
                    .map(|waiting| waiting.send(dialed));
                Ok(())
            }
            Call::Http(endpoint) => self.serve_http(stream, endpoint).await,
            Call::Ssh(exec, directions) => self.serve_ssh(stream, &exec, &directions).await,
            Call::Scrub(Blob(text)) => {
                let scrubbed = custody.credentials().map(|all| {
                    let scrubber =
                        Scrubber::new(all.iter().flat_map(|credential| credential.private_parts()));
                    Blob(scrubber.scrub(text.into()).into())
                });
                reply(&mut stream, scrubbed).await
            }
            Call::Ask(question) => {
                // A caller cannot come by a standing approval with a question of its own wording.
                let question = Question {
                    scope: Scope::Use,
                    ..question
                };
                let answer = tokio::select! {
                    answer = custody.approvals.ask(&self.seat, question, Instant::now()) => answer,
                    _ = stream.read_u8() => return Ok(()),
                };
                reply(&mut stream, answer).await
            }
            Call::RequestCredential(wish) => {
                custody.approvals.wish(wish);
                reply(&mut stream, Ok(())).await
            }
        }
    }

    async fn serve_http(
        self: Arc<Self>,
        stream: UnixStream,
        endpoint: Endpoint,
    ) -> Result<(), Failure> {
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            let caller = self.clone();
            let endpoint = endpoint.clone();
            async move {
                let directions = request.headers_mut().remove(wire::DIRECTIONS);
                let directions = directions
                    .as_ref()
                    .and_then(wire::from_header)
                    .unwrap_or_default();
                let acted = http::act(
                    &caller.pipeline,
                    &caller.upstream,
                    &endpoint,
                    request.map(http::boxed),
                    &directions,
                );
                Ok::<_, Infallible>(
                    acted
                        .await
                        .unwrap_or_else(|failure| http::explain(&failure)),
                )
            }
        });
        let server = auto::Builder::new(TokioExecutor::new());
        let served = server
            .serve_connection_with_upgrades(TokioIo::new(stream), service)
            .await;
        served.map_err(|error| Failure::because("lost the caller", &*error))
    }

    async fn serve_ssh(
        &self,
        mut stream: UnixStream,
        exec: &Exec,
        directions: &Directions,
    ) -> Result<(), Failure> {
        // The caller sends nothing until it hears that the command runs, so a read means it has gone.
        let started = tokio::select! {
            started = ssh::start(&self.pipeline, &*self.dial, exec, directions) => started,
            _ = stream.read_u8() => return Ok(()),
        };
        reply(
            &mut stream,
            started.as_ref().map(drop).map_err(Failure::clone),
        )
        .await?;
        started?.serve(stream, directions.timeout).await
    }
}

struct ThroughCaller {
    wanted: mpsc::UnboundedSender<DialRequest>,
    authorities: Arc<Authorities>,
    next: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<io::Result<Dialed>>>>,
}

impl Dial for ThroughCaller {
    fn authorities(&self) -> &Authorities {
        &self.authorities
    }

    fn dial<'a>(&'a self, to: &'a Endpoint, purpose: Purpose) -> Dialing<'a> {
        Box::pin(async move {
            let (id, (sender, dialed)) = (
                self.next.fetch_add(1, Ordering::Relaxed),
                oneshot::channel(),
            );
            lock(&self.waiting).insert(id, sender);
            self.wanted
                .send(DialRequest {
                    id,
                    endpoint: to.clone(),
                    purpose,
                })
                .map_err(|_| io::ErrorKind::NotConnected)?;
            dialed.await.map_err(io::Error::other)?
        })
    }
}
