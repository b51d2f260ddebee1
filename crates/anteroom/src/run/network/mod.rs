//! A run's way out: its gateway, and the credentials that are added on the way.

mod flags;
mod report;
pub(super) mod trust;

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;

use anteroom_egress::{Entrance, Injection, LocalProxy, Namespaces, Setup, Socket, control};
use anteroom_journal::Journal;
use anteroom_policy::network::Mode;
use anteroom_sandbox::{Network, SocketKind};
use anyhow::Result;

pub use self::flags::NetworkFlags;
pub use self::report::Report;
use super::Plan;
use super::broker::Brokering;

pub enum Egress {
    Serving(anteroom_egress::Egress),
    /// An unconfined run with neither a credential nor a proxy has no use for a gateway.
    Absent,
}

pub fn plan(plan: &mut Plan) -> Result<()> {
    if plan.is_confined() && plan.config.network.mode == Mode::Open {
        plan.weakened.push("--network open: any public host can receive what the run can read".into());
    }
    anteroom_broker::trust_also(plan.config.network.ca_file.as_deref())?;
    if plan.config.network.ca_file.is_some() {
        trust::set_variables(plan);
    }
    Ok(())
}

impl Egress {
    pub fn start(
        plan: &mut Plan,
        brokering: &Brokering,
        journal: &Journal,
        network: Network,
    ) -> Result<Self> {
        let injection = brokering.session().map(Injection::new).transpose()?.flatten();
        if injection.is_some() || plan.config.network.ca_file.is_some() {
            trust::install(plan, injection.as_ref())?;
        }
        let setup = Setup { dialer: brokering.dialer(), journal: journal.clone(), injection };
        if plan.is_confined() {
            let control_socket = control::socket_of(&plan.place.dirs, &plan.id);
            let entrance = Entrance::Captured { namespaces: Box::new(Sandboxed(network)), control_socket };
            return Ok(Self::Serving(anteroom_egress::Egress::start(setup, entrance)?));
        }
        if setup.injection.is_none() && plan.config.network.routing.proxy().is_none() {
            return Ok(Self::Absent);
        }
        let proxy = LocalProxy::bind()?;
        let reason = "the way to the broker and to your route";
        for name in ["HTTPS_PROXY", "https_proxy"] {
            plan.set(name, proxy.url(), reason);
        }
        plan.set("NODE_USE_ENV_PROXY", "1", reason);
        plan.weakened.push(
            "only HTTPS from clients that honour HTTPS_PROXY takes your route, or gets a credential".into(),
        );
        Ok(Self::Serving(anteroom_egress::Egress::start(setup, Entrance::Voluntary(proxy))?))
    }

    /// Lets the last connections drain while the run's files are settled.
    pub fn stop(&mut self) {
        if let Self::Serving(egress) = self {
            egress.stop();
        }
    }

    pub fn finish(self) -> Report {
        let hosts = match self {
            Self::Serving(egress) => egress.finish(),
            Self::Absent => Default::default(),
        };
        Report { hosts }
    }
}

struct Sandboxed(Network);

impl Namespaces for Sandboxed {
    fn socket(&self, kind: Socket) -> io::Result<OwnedFd> {
        self.0.socket(match kind {
            Socket::GatewayTcp => SocketKind::GatewayTcp,
            Socket::GatewayUdp => SocketKind::GatewayUdp,
            Socket::GatewayRawTcp => SocketKind::GatewayRawTcp,
            Socket::InsideTcp4 => SocketKind::InsideTcp4,
            Socket::InsideTcp6 => SocketKind::InsideTcp6,
        })
    }

    fn route_to_gateway(&self, address: Ipv4Addr) -> io::Result<()> {
        self.0.capture(address)
    }
}
