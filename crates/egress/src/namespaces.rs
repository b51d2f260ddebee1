//! What egress needs from the sandbox.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;

use tokio::net::{TcpListener, TcpSocket, UdpSocket};

/// A run's two network namespaces. The command lives *inside*, where all of 198.18.0.0/15 is routed
/// to the *gateway*, and 198.18.0.1 is the name server. Neither has a way out. Calls may block briefly.
pub trait Namespaces: Send + Sync {
    /// Returns a fresh, unbound socket.
    fn socket(&self, kind: Socket) -> io::Result<OwnedFd>;

    /// Routes one more address from the inside to the gateway.
    fn route_to_gateway(&self, address: Ipv4Addr) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub enum Socket {
    GatewayTcp,
    GatewayUdp,
    /// A raw IPv4 socket for the TCP protocol.
    GatewayRawTcp,
    InsideTcp4,
    InsideTcp6,
}

impl dyn Namespaces {
    pub(crate) fn gateway_udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        let socket = self.nonblocking(Socket::GatewayUdp)?;
        rustix::net::bind(&socket, &address)?;
        UdpSocket::from_std(socket.into())
    }

    pub(crate) fn listen_in_gateway(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = TcpSocket::from_std_stream(self.nonblocking(Socket::GatewayTcp)?.into());
        // A rule for port 53 needs its wildcard listener beside the DNS stub's.
        socket.set_reuseport(true)?;
        listen(socket, address)
    }

    pub(crate) fn inside_tcp(&self, family_of: IpAddr) -> io::Result<TcpSocket> {
        let kind = if family_of.is_ipv4() { Socket::InsideTcp4 } else { Socket::InsideTcp6 };
        Ok(TcpSocket::from_std_stream(self.nonblocking(kind)?.into()))
    }

    pub(crate) fn nonblocking(&self, kind: Socket) -> io::Result<OwnedFd> {
        let socket = self.socket(kind)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }
}

pub(crate) fn listen(socket: TcpSocket, address: SocketAddr) -> io::Result<TcpListener> {
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}
