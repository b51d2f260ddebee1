//! One command over SSH, on a server whose host key the person pinned.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anteroom_base::TrustedPrograms;
use anteroom_base::{Escaped, Secret};
use anteroom_journal::Status;
use anteroom_policy::network::Endpoint;
use russh::client::{self, Handle, Msg};
use russh::keys::agent::client::AgentClient;
use russh::keys::{
    self, Algorithm, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate,
};
use russh::{Channel, ChannelMsg, Sig};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;

use crate::credential::Target;
use crate::pipeline::{Directions, Outcome, Pipeline, Unscrubbed, within};
use crate::scrub::Scrubber;
use crate::wire::{self, Blob, Outbox};
use crate::{Dial, Failure, Kind, Purpose, SSH_PORT};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exec {
    pub endpoint: Endpoint,
    pub user: Option<String>,
    pub command: String,
    /// The value of `GIT_PROTOCOL` for the command.
    pub git_protocol: Option<String>,
}

/// From the caller, after an [`Exec`]. A connection that closes cancels the command.
#[derive(Serialize, Deserialize)]
pub(crate) enum Input {
    Data(Blob),
    End,
}

/// To the caller. `Ended` comes last, with the exit status.
#[derive(Serialize, Deserialize)]
pub(crate) enum Output {
    Stdout(Blob),
    Stderr(Blob),
    Ended(Result<u32, Failure>),
}

impl Exec {
    pub(crate) fn target(&self) -> Target<'_> {
        Target::Ssh {
            endpoint: &self.endpoint,
            user: self.user.as_deref(),
            command: &self.command,
        }
    }
}

/// Returns the keys that a `known_hosts` file lists for the endpoint and does not revoke, in OpenSSH's
/// format. OpenSSH does the search, so its hashed names and patterns mean what they mean to `ssh`.
pub fn known_host_keys(
    programs: &TrustedPrograms,
    file: &Path,
    endpoint: &Endpoint,
) -> Result<Vec<String>, Failure> {
    let host = endpoint.host.bare();
    let name = if endpoint.port == SSH_PORT {
        host
    } else {
        format!("[{host}]:{}", endpoint.port)
    };
    let found = crate::program::blocking_command(programs, "ssh-keygen").and_then(|mut keygen| {
        keygen
            .args(["-q", "-F", &name, "-f"])
            .arg(std::path::absolute(file)?)
            .output()
    });
    let found = found
        .map_err(|error| Failure::because("give --host-key, as ssh-keygen cannot run", &error))?;
    let mut keys = Vec::new();
    let mut revoked = Vec::new();
    for line in String::from_utf8_lossy(&found.stdout).lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["@revoked", _, kind, key, ..] => revoked.push(format!("{kind} {key}")),
            [hosts, kind, key, ..] if !hosts.starts_with(['@', '#']) => {
                keys.push(format!("{kind} {key}"))
            }
            _ => {}
        }
    }
    keys.retain(|key| !revoked.contains(key));
    Ok(keys)
}

pub(crate) fn private_key(value: &Secret) -> Option<PrivateKey> {
    keys::decode_secret_key(str::from_utf8(value.expose()).ok()?, None).ok()
}

/// Takes the command through the pipeline. It runs until [`Running::serve`] ends or is dropped.
pub(crate) async fn start(
    pipeline: &Pipeline,
    dial: &dyn Dial,
    exec: &Exec,
    directions: &Directions,
) -> Result<Running, Failure> {
    let caller = pipeline
        .open(exec.target(), directions)?
        .bind()?
        .approve_caller()
        .await?;
    let approved = caller
        .approve_use(|| format!("ssh {} {}", exec.endpoint, Escaped::new(&exec.command)))
        .await?;
    let acted = approved.journal_intent().await?.act(async |_, value| {
        let Kind::Ssh { user, host_keys } = &value.kind else {
            return Err(Failure::Invalid(crate::BadCredential::SshKey.to_string()));
        };
        // A key that is in the person's agent has no value here.
        let key = private_key(&value.secret);
        within(
            Some(CONNECT_TIMEOUT),
            Raw::open(dial, exec, user, host_keys, key),
        )
        .await
    });
    Ok(acted.await?.scrub())
}

/// Offers each key of the person's agent in turn, as `ssh` does.
async fn log_in_by_agent(connection: &mut Handle<Pinned>, user: &str) -> Result<bool, Failure> {
    let unusable = |error: &(dyn std::error::Error + 'static)| {
        Failure::because("cannot use the SSH agent", error)
    };
    let mut agent = AgentClient::connect_env()
        .await
        .map_err(|error| unusable(&error))?;
    for identity in agent
        .request_identities()
        .await
        .map_err(|error| unusable(&error))?
    {
        let key = identity.public_key().into_owned();
        let hash = rsa_hash(connection, key.algorithm()).await;
        let answer = connection
            .authenticate_publickey_with(user, key, hash, &mut agent)
            .await;
        if answer.map_err(|error| unusable(&error))?.success() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn rsa_hash(connection: &Handle<Pinned>, algorithm: Algorithm) -> Option<keys::HashAlg> {
    if algorithm.is_rsa() {
        connection.best_supported_rsa_hash().await.ok()??
    } else {
        None
    }
}

struct Pinned(Vec<PublicKey>);

impl client::Handler for Pinned {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        presented: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = presented else {
            return Ok(false);
        };
        Ok(self
            .0
            .iter()
            .any(|pinned| pinned.key_data() == key.key_data()))
    }
}

struct Raw {
    _connection: Handle<Pinned>,
    channel: Channel<Msg>,
    began: Instant,
}

impl Raw {
    async fn open(
        dial: &dyn Dial,
        exec: &Exec,
        user: &str,
        host_keys: &[String],
        key: Option<PrivateKey>,
    ) -> Result<Self, Failure> {
        let endpoint = &exec.endpoint;
        let began = Instant::now();
        let failed = |error| match error {
            russh::Error::UnknownKey
            | russh::Error::NoCommonAlgo {
                kind: russh::AlgorithmKind::Key,
                ..
            } => Failure::Failed(format!(
                "the host key of {endpoint} is not the one that is pinned, so nothing was sent; if the \
                     server changed its key, the person must pin the new one"
            )),
            error => Failure::because(format_args!("ssh to {endpoint} failed"), &error),
        };
        let pinned: Vec<_> = host_keys
            .iter()
            .filter_map(|key| PublicKey::from_openssh(key).ok())
            .collect();
        let mut config = client::Config::default();
        config.keepalive_interval = Some(Duration::from_secs(30));
        // Otherwise the server may choose a type of key that was not pinned.
        config.preferred.key.to_mut().retain(|offered| {
            let family = if offered.clone().is_rsa() {
                Algorithm::Rsa { hash: None }
            } else {
                offered.clone()
            };
            pinned.iter().any(|key| key.algorithm() == family)
        });

        let io = dial
            .dial(
                endpoint,
                Purpose::Credential {
                    named_exactly: true,
                },
            )
            .await;
        let io = io
            .map_err(|error| Failure::because(format_args!("cannot reach {endpoint}"), &error))?
            .io;
        let mut connection = client::connect_stream(config.into(), io, Pinned(pinned))
            .await
            .map_err(failed)?;
        let accepted = match key {
            Some(key) => {
                let hash = rsa_hash(&connection, key.algorithm()).await;
                let key = PrivateKeyWithHashAlg::new(key.into(), hash);
                connection
                    .authenticate_publickey(user, key)
                    .await
                    .map_err(failed)?
                    .success()
            }
            None => log_in_by_agent(&mut connection, user).await?,
        };
        if !accepted {
            return Err(Failure::Failed(format!(
                "authentication failed: {endpoint} refused the key for {user}"
            )));
        }
        let channel = connection.channel_open_session().await.map_err(failed)?;
        if let Some(protocol) = &exec.git_protocol {
            channel
                .set_env(false, "GIT_PROTOCOL", protocol)
                .await
                .map_err(failed)?;
        }
        channel
            .exec(true, exec.command.as_str())
            .await
            .map_err(failed)?;
        Ok(Self {
            _connection: connection,
            channel,
            began,
        })
    }
}

impl Unscrubbed for Raw {
    type Scrubbed = Running;

    fn scrub(self, scrubber: &Arc<Scrubber>, outcome: Outcome) -> Running {
        Running {
            raw: self,
            scrubber: scrubber.clone(),
            outcome,
        }
    }
}

pub(crate) struct Running {
    raw: Raw,
    scrubber: Arc<Scrubber>,
    outcome: Outcome,
}

impl Running {
    /// Carries [`Input`] and [`Output`] frames until the command or the stream ends.
    pub async fn serve(
        self,
        mut stream: UnixStream,
        timeout: Option<Duration>,
    ) -> Result<(), Failure> {
        let (mut input, output) = stream.split();
        let mut output = Outbox::new(output);
        let ended = self.relay(&mut input, &mut output, timeout).await;
        output.send(&Output::Ended(ended)).await
    }

    async fn relay(
        self,
        input: &mut (impl AsyncRead + Unpin),
        output: &mut Outbox<impl AsyncWrite + Unpin>,
        timeout: Option<Duration>,
    ) -> Result<u32, Failure> {
        let Self {
            raw:
                Raw {
                    _connection,
                    channel,
                    began,
                },
            scrubber,
            mut outcome,
        } = self;
        let (mut reader, writer) = channel.split();
        let feed = async {
            // A command may stop reading, which is no failure.
            while let Ok(frame) = wire::receive(input, wire::SMALL).await {
                let _ = match frame {
                    Input::Data(Blob(data)) => writer.data_bytes(data).await,
                    Input::End => writer.eof().await,
                };
            }
        };
        let drain = async {
            let mut stdout = scrubber.stream();
            let mut stderr = scrubber.stream();
            let mut status = None;
            while let Some(message) = reader.wait().await {
                let frame = match message {
                    ChannelMsg::Data { data } => Output::Stdout(Blob(stdout.push(data))),
                    ChannelMsg::ExtendedData { data, .. } => {
                        Output::Stderr(Blob(stderr.push(data)))
                    }
                    ChannelMsg::ExitStatus { exit_status } => {
                        status = Some(exit_status);
                        continue;
                    }
                    ChannelMsg::Failure => {
                        return Err(Failure::Failed("the server refused the command".into()));
                    }
                    ChannelMsg::Close => break,
                    _ => continue,
                };
                if let Output::Stdout(Blob(data)) | Output::Stderr(Blob(data)) = &frame {
                    outcome.size += data.len() as u64;
                }
                output.send(&frame).await?;
            }
            output.send(&Output::Stdout(Blob(stdout.finish()))).await?;
            output.send(&Output::Stderr(Blob(stderr.finish()))).await?;
            status.ok_or_else(|| {
                Failure::Failed("the command was killed, or the connection was lost".into())
            })
        };
        let deadline = async {
            let Some(timeout) = timeout else {
                return std::future::pending().await;
            };
            tokio::time::sleep_until((began + timeout).into()).await;
            Failure::TimedOut(timeout.as_secs())
        };
        let ended = tokio::select! {
            ended = drain => Some(ended),
            failure = deadline => Some(Err(failure)),
            () = feed => None,
        };
        outcome.status = match &ended {
            Some(Ok(code)) => Status::Exit(*code),
            Some(Err(failure)) => failure.status(),
            None => Status::Cancelled,
        };
        if !matches!(ended, Some(Ok(_))) {
            // Closing alone would leave the command running on the server.
            let stop = async { writer.signal(Sig::KILL).await.and(writer.close().await) };
            let _ = tokio::time::timeout(Duration::from_secs(1), stop).await;
        }
        ended.unwrap_or_else(|| Err(Failure::Failed("cancelled".into())))
    }
}
