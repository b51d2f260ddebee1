//! Async sockets in a run's two network namespaces.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use anteroom_sandbox::{Network, SocketKind};
use tokio::net::{TcpListener, TcpSocket, UdpSocket};

/// Each call asks init for a socket, so it may block briefly.
pub(crate) struct Namespaces(pub Network);

impl Namespaces {
    pub(crate) fn gateway_udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        let socket = self.nonblocking(SocketKind::GatewayUdp)?;
        rustix::net::bind(&socket, &address)?;
        UdpSocket::from_std(socket.into())
    }

    pub(crate) fn listen_in_gateway(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = TcpSocket::from_std_stream(self.nonblocking(SocketKind::GatewayTcp)?.into());
        // A rule for port 53 needs its wildcard listener beside the DNS stub's.
        socket.set_reuseport(true)?;
        listen(socket, address)
    }

    pub(crate) fn inside_tcp(&self, family_of: IpAddr) -> io::Result<TcpSocket> {
        let kind = if family_of.is_ipv4() {
            SocketKind::InsideTcp4
        } else {
            SocketKind::InsideTcp6
        };
        Ok(TcpSocket::from_std_stream(self.nonblocking(kind)?.into()))
    }

    pub(crate) fn nonblocking(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        let socket = self.0.socket(kind)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }
}

pub(crate) fn listen(socket: TcpSocket, address: SocketAddr) -> io::Result<TcpListener> {
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}
