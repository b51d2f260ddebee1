//! Connecting to a permitted host by the person's route.

mod direct;
mod login;
mod proxy;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anteroom_base::Escaped;
use anteroom_broker::{Authorities, Dial, Dialed, Dialing, Io, Purpose};
use anteroom_policy::network::{
    Denial, Endpoint, Interception, NetworkPolicy, Permit, ProxyUrl, UnapprovedProxy,
};
use hyper::StatusCode;

use self::proxy::Proxy;
use crate::connection_log::ConnectionLog;
use crate::refusal::Stop;
use crate::{Error, lock};

/// For resolving, connecting and the proxy's answer together.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The one way out, for a run's connections and for the broker's. It takes no route from the environment.
pub struct Dialer {
    policy: Mutex<NetworkPolicy>,
    proxy: Option<Proxy>,
    authorities: Arc<Authorities>,
    /// Within a run, where the broker's own connections are noted for the receipt.
    pub(crate) log: OnceLock<Arc<ConnectionLog>>,
}

/// Why a connection could not be made. Its text is safe to show to the agent.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("{}", Escaped::new(&.0.to_string()))]
    Connect(#[from] io::Error),
    #[error("no answer within {} s", TIMEOUT.as_secs())]
    TimedOut,
    #[error("the proxy {proxy} failed: {}", Escaped::new(&cause.to_string()))]
    Proxy { proxy: ProxyUrl, cause: io::Error },
    #[error("the proxy {0} wants another login; set `proxy_login` under [network] in the config")]
    ProxyLogin(ProxyUrl),
    #[error("the proxy {proxy} answered {status}")]
    ProxyAnswered { proxy: ProxyUrl, status: StatusCode },
    #[error(
        "a client broke off TLS with the broker; it must trust the authorities in $SSL_CERT_FILE"
    )]
    Distrusted,
    #[error(transparent)]
    Unapproved(#[from] UnapprovedProxy),
}

impl Dialer {
    /// Reads `ca_file`, and the proxy's login where the route has one.
    pub fn new(policy: NetworkPolicy) -> Result<Self, Error> {
        let authorities = Arc::new(Authorities::new(policy.ca_file.as_deref())?);
        let proxy = match policy.routing.proxy() {
            Some(url) => Some(Proxy::new(
                url.clone(),
                login::read(policy.routing.login.as_ref(), url)?,
                authorities.clone(),
            )),
            None => None,
        };
        Ok(Self {
            policy: Mutex::new(policy),
            proxy,
            authorities,
            log: OnceLock::new(),
        })
    }

    pub(crate) fn policy(&self) -> MutexGuard<'_, NetworkPolicy> {
        lock(&self.policy)
    }

    pub(crate) fn permit(&self, endpoint: &Endpoint) -> Result<Permit, Denial> {
        self.policy().permit(endpoint)
    }

    pub(crate) fn proxy_for(&self, endpoint: &Endpoint) -> Option<&ProxyUrl> {
        self.proxy_to(endpoint).map(Proxy::url)
    }

    pub(crate) async fn connect(&self, permit: &Permit) -> Result<Box<dyn Io>, DialError> {
        let connecting = async {
            match self.proxy_to(permit.endpoint()) {
                Some(proxy) => {
                    if permit.endpoint().host.is_loopback() {
                        refuse_console((Ipv4Addr::LOCALHOST, permit.endpoint().port).into())?;
                    }
                    proxy.tunnel(permit).await
                }
                None => Ok(Box::new(direct::connect(permit).await?) as Box<dyn Io>),
            }
        };
        tokio::time::timeout(TIMEOUT, connecting)
            .await
            .unwrap_or(Err(DialError::TimedOut))
    }

    fn proxy_to(&self, endpoint: &Endpoint) -> Option<&Proxy> {
        self.policy().proxy_for(endpoint)?;
        self.proxy.as_ref()
    }

    async fn connect_for(&self, to: &Endpoint, purpose: Purpose) -> Result<Dialed, DialError> {
        let (permit, interception) = match purpose {
            Purpose::Plain => (self.permit(to)?, None),
            Purpose::Credential { named_exactly } => {
                let policy = self.policy();
                let approval = policy.carries_credentials(&to.clone().into())?;
                let permit = if named_exactly {
                    policy.permit_as_named(to)
                } else {
                    policy.permit_as_matched(to)
                };
                (permit?, approval.map(|approval| approval.interception))
            }
        };
        let public_roots_only = interception == Some(Interception::Refused);
        Ok(Dialed {
            io: self.connect(&permit).await?,
            public_roots_only,
        })
    }
}

/// Fails for the address of a console. Whatever a run is allowed, it must not reach the page on
/// which the person reviews it.
pub(crate) fn refuse_console(address: SocketAddr) -> Result<(), Denial> {
    if anteroom_base::console::is_console(address) {
        Err(Denial::Console)
    } else {
        Ok(())
    }
}

impl Dial for Dialer {
    fn authorities(&self) -> &Authorities {
        &self.authorities
    }

    fn dial<'a>(&'a self, to: &'a Endpoint, purpose: Purpose) -> Dialing<'a> {
        Box::pin(async move {
            let dialed = self.connect_for(to, purpose).await.map_err(Stop::from);
            if let Some(log) = self.log.get() {
                match &dialed {
                    Ok(_) => log.note_brokered(to),
                    Err(stop) => log.note_stop(to, self.proxy_for(to), stop),
                }
            }
            dialed.map_err(|stop| io::Error::other(stop.cause(to)))
        })
    }
}
