//! How the broker reaches the network. It has no network code of its own, so each of its calls takes
//! the approved route and passes the address guards.

use std::io;
use std::pin::Pin;

use anteroom_policy::network::Endpoint;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Dial: Send + Sync {
    /// Returns the authorities against which servers on these streams are verified.
    fn authorities(&self) -> &crate::Authorities;

    /// Opens a TCP stream to `to`. The text of an error is shown to the agent.
    fn dial<'a>(&'a self, to: &'a Endpoint, purpose: Purpose) -> Dialing<'a>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// The person bound a credential to the endpoint and approved its use, which allows the endpoint.
    /// A proxy on the way must be approved for credentials. A binding by wildcard does not
    /// name the host exactly.
    Credential { named_exactly: bool },
    /// No credential goes along, and the ordinary policy decides.
    Plain,
}

pub type Dialing<'a> = Pin<Box<dyn Future<Output = io::Result<Dialed>> + Send + 'a>>;

pub struct Dialed {
    pub io: Box<dyn Io>,
    /// The stream passes a proxy that is not approved to open TLS. A company's authority in the
    /// platform's trust store is how it would, so the certificate must be from a public one too.
    pub public_roots_only: bool,
}

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
