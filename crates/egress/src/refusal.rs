//! Why a connection goes no further, and how the client is told.

use std::time::Duration;

use anteroom_policy::network::{Denial, Endpoint};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::client::Client;
use crate::connection_log::MAX_CONNECTIONS;
use crate::opening::{Opening, Unreadable};
use crate::{DialError, http};

/// How long a client gets to show its protocol, and then to read the answer.
const TIMEOUT: Duration = Duration::from_secs(1);

/// Why anteroom refused a connection or a request.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    #[error("the client asked it for another host; if a proxy is set inside the run, unset it")]
    OtherName,
    #[error("the name in the client's TLS hello or HTTP request could not be read")]
    Unreadable,
    #[error("the run already has {MAX_CONNECTIONS} connections open")]
    TooMany,
    #[error(transparent)]
    #[serde(untagged)]
    Policy(#[from] Denial),
}

#[derive(Debug)]
pub(crate) enum Stop {
    Refused(Reason),
    Failed(DialError),
}

impl Reason {
    pub fn can_be_allowed(self) -> bool {
        matches!(self, Self::Policy(denial) if denial.can_be_allowed())
    }
}

impl Stop {
    /// Returns one line for the agent.
    pub fn explain(&self, endpoint: &Endpoint) -> String {
        let verb = if matches!(self, Self::Refused(_)) {
            "refused"
        } else {
            "could not reach"
        };
        format!("anteroom {verb} {endpoint}: {}", self.cause(endpoint))
    }

    /// Returns the cause in words, with the remedy where there is one.
    pub fn cause(&self, endpoint: &Endpoint) -> String {
        match self {
            Self::Refused(reason) if reason.can_be_allowed() => {
                let rule = endpoint.rule();
                format!(
                    "{reason}. The person can allow it from outside the run, with: anteroom allow {rule}"
                )
            }
            Self::Refused(reason) => reason.to_string(),
            Self::Failed(error) => error.to_string(),
        }
    }
}

impl Client {
    /// Records the stop, and says why in the client's own protocol. Any other protocol gets a reset.
    pub(crate) async fn refuse(mut self, stop: Stop) {
        self.record.stopped(&stop);
        let answer = match timeout(TIMEOUT, self.opening()).await {
            Ok(Ok(Opening::Http(version))) => {
                let _ = timeout(TIMEOUT, http::answer_with(&mut self, version, &stop)).await;
                Vec::new()
            }
            Ok(Ok(Opening::Tls(_))) => tls_alert(&stop),
            Ok(Ok(Opening::Ssh)) => ssh_disconnect(&stop.explain(&self.record.endpoint)),
            Ok(Ok(Opening::Other) | Err(Unreadable)) | Err(_) => return,
        };
        // Closing over unread bytes would reset the connection, and the answer could be lost.
        let part = async {
            self.write_all(&answer).await?;
            self.shutdown().await?;
            tokio::io::copy(&mut self, &mut tokio::io::sink()).await
        };
        let _ = timeout(TIMEOUT, part).await;
    }
}

/// Returns a fatal alert record. TLS has no room for words before a certificate is trusted.
fn tls_alert(stop: &Stop) -> Vec<u8> {
    use rustls::{AlertDescription, ContentType};
    let description = match stop {
        Stop::Refused(_) => AlertDescription::AccessDenied,
        Stop::Failed(_) => AlertDescription::InternalError,
    };
    vec![ContentType::Alert.into(), 3, 3, 0, 2, 2, description.into()]
}

/// Returns a version line and a disconnect message (RFC 4253, 6 and 11.1), whose text OpenSSH
/// prints.
fn ssh_disconnect(explanation: &str) -> Vec<u8> {
    const DISCONNECT_HOST_NOT_ALLOWED: [u8; 5] = [1, 0, 0, 0, 1];
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat();
    let payload = [
        &DISCONNECT_HOST_NOT_ALLOWED[..],
        &sized(explanation.as_bytes()),
        &sized(b""),
    ]
    .concat();
    let padding = vec![0; 16 - (5 + payload.len()) % 8];
    let packet = sized(&[&[padding.len() as u8][..], &payload, &padding].concat());
    [&b"SSH-2.0-anteroom\r\n"[..], &packet].concat()
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason)
    }
}

impl From<Unreadable> for Stop {
    fn from(_: Unreadable) -> Self {
        Self::Refused(Reason::Unreadable)
    }
}

impl From<DialError> for Stop {
    fn from(error: DialError) -> Self {
        match error {
            DialError::Denied(denial) => Self::Refused(denial.into()),
            error => Self::Failed(error),
        }
    }
}
