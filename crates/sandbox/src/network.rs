//! The supervisor's way into a sandbox's network.
//!
//! A run has two network namespaces, joined by a veth pair and to nothing else. The command lives
//! *inside*. The supervisor's listeners live in the *gateway*, so they take no port from the
//! command's own servers, not even from one that binds every address.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};

use anteroom_base::lock;
use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::protocol::{NetworkReply, NetworkRequest};

/// The gateway's own address, and the name server's. Its whole prefix is local to the gateway.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const CAPTURE_PREFIX: u8 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SocketKind {
    GatewayTcp,
    GatewayUdp,
    /// Sees attempts on ports that have no listener.
    GatewayRawTcp,
    InsideTcp4,
    InsideTcp6,
}

#[derive(Clone)]
pub struct Network(Arc<Mutex<Orders>>);

struct Orders {
    channel: Channel,
    /// Asked for ahead, in the order of their replies.
    awaited: Vec<SocketKind>,
    stock: Vec<(SocketKind, OwnedFd)>,
}

impl Network {
    pub(crate) fn new(channel: Channel) -> Self {
        Self(Arc::new(Mutex::new(Orders { channel, awaited: Vec::new(), stock: Vec::new() })))
    }

    /// Has init make these before it mounts, which spares [`Self::socket`] a round trip for each.
    pub fn order_ahead(&self, kinds: &[SocketKind]) {
        let mut orders = lock(&self.0);
        for &kind in kinds {
            // If init has ended, the next request says so.
            if orders.channel.send(&NetworkRequest::Socket(kind)).is_ok() {
                orders.awaited.push(kind);
            }
        }
    }

    /// A fresh, unbound, blocking socket, which the supervisor may bind to any port.
    pub fn socket(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        let mut orders = self.delivered();
        if let Some(place) = orders.stock.iter().position(|(stocked, _)| *stocked == kind) {
            return Ok(orders.stock.swap_remove(place).1);
        }
        orders.channel.send(&NetworkRequest::Socket(kind))?;
        orders.reply()?.ok_or_else(|| ErrorKind::InvalidData.into())
    }

    /// Makes connections to one more address arrive at the gateway's listeners.
    pub fn capture(&self, address: Ipv4Addr) -> io::Result<()> {
        let orders = self.delivered();
        orders.channel.send(&NetworkRequest::Capture(address))?;
        orders.reply().map(drop)
    }

    /// The orders, with no reply outstanding. A socket that could not be made is asked for again.
    fn delivered(&self) -> MutexGuard<'_, Orders> {
        let mut orders = lock(&self.0);
        for kind in mem::take(&mut orders.awaited) {
            if let Ok(Some(socket)) = orders.reply() {
                orders.stock.push((kind, socket));
            }
        }
        orders
    }
}

impl Orders {
    fn reply(&self) -> io::Result<Option<OwnedFd>> {
        let reply = self.channel.receive::<NetworkReply>()?;
        reply.message.map(|()| reply.descriptor).map_err(io::Error::from_raw_os_error)
    }
}
