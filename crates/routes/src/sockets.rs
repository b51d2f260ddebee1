//! Who listens on a loopback proxy's port, and where a process is connected.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, SocketAddr};

use serde::Serialize;

use crate::process::{self, Inspected};
use crate::system::{self, Socket};
use crate::{Endpoint, Process};

/// A proxy on this machine.
#[derive(Clone, Debug, Serialize)]
pub struct Listener {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    pub owner: Owner,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Owner {
    Process(Process),
    /// The process is another user's, or in another pid namespace.
    Hidden {
        user: String,
    },
    Nobody,
}

/// The TCP sockets of one network namespace.
pub(crate) struct Sockets(Vec<Socket>);

impl Sockets {
    pub fn seen_by(pid: u32) -> io::Result<Self> {
        system::sockets(pid).map(Self)
    }

    /// Returns who would accept a connection to `port` at one of these loopback addresses.
    pub fn owner(&self, addresses: &[IpAddr], port: u16) -> Owner {
        let accepts = |socket: &&Socket| {
            let bound = socket.local.ip().to_canonical();
            // A socket on `::` takes IPv4 as well.
            let covers = |to: &IpAddr| {
                bound == *to || bound.is_unspecified() && (bound.is_ipv6() || to.is_ipv4())
            };
            socket.is_listening && socket.local.port() == port && addresses.iter().any(covers)
        };
        let Some(socket) = self.0.iter().find(accepts) else {
            return Owner::Nobody;
        };
        match system::holders(socket.key).find_map(|pid| Inspected::of(pid).ok()) {
            Some(holder) => Owner::Process(holder.process),
            None => Owner::Hidden {
                user: process::user_name(socket.uid),
            },
        }
    }

    /// Returns the far end of each connection that `pid` has made and still holds.
    pub fn peers_of(&self, pid: u32) -> Vec<SocketAddr> {
        let own = system::held_by(pid);
        let listening = self.0.iter().filter(|socket| socket.is_listening);
        let served: HashSet<_> = listening.map(|socket| socket.local.port()).collect();
        let made = self
            .0
            .iter()
            .filter(|it| own.contains(&it.key) && !served.contains(&it.local.port()));
        let canonical = |peer: SocketAddr| SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let mut peers: Vec<_> = made
            .filter_map(|socket| socket.remote)
            .map(canonical)
            .collect();
        peers.sort();
        peers.dedup();
        peers
    }
}
