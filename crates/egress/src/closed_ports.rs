//! Noticing connections to ports that have no listener.
//!
//! The kernel refuses those by itself, so the person would never learn which host and port the run
//! wanted. A raw socket in the gateway sees the first packet of each.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use anteroom_sandbox::SocketKind;
use etherparse::{Ipv4HeaderSlice, TcpHeaderSlice};
#[cfg(target_os = "linux")]
use socket2::{SockFilter, SockRef};
use tokio::net::UdpSocket;

use crate::capture::Capture;

/// The longest IPv4 header and the longest TCP header.
const HEADERS: usize = 120;

/// Classic BPF that keeps a tunnel's traffic away from the socket.
#[cfg(target_os = "linux")]
const ONLY_SYN: [SockFilter; 5] = [
    SockFilter::new(0xb1, 0, 0, 0),    // X = the IP header's length
    SockFilter::new(0x50, 0, 0, 13),   // A = the TCP flags
    SockFilter::new(0x45, 0, 1, 0x02), // if SYN is set,
    SockFilter::new(0x06, 0, 0, HEADERS as u32), // keep the headers,
    SockFilter::new(0x06, 0, 0, 0),    // or else nothing
];

pub(crate) fn watch(capture: &Arc<Capture>) -> io::Result<()> {
    let socket = capture.namespaces.nonblocking(SocketKind::GatewayRawTcp)?;
    #[cfg(target_os = "linux")]
    SockRef::from(&socket).attach_filter(&ONLY_SYN)?;
    // Reading a raw socket is reading datagrams.
    let socket = UdpSocket::from_std(socket.into())?;
    let capture = capture.clone();
    tokio::spawn(async move {
        let mut packet = [0; HEADERS];
        while let Ok(length) = socket.recv(&mut packet).await {
            if let Some(address) = destination(&packet[..length]) {
                capture.note_if_closed(address);
            }
        }
    });
    Ok(())
}

fn destination(packet: &[u8]) -> Option<SocketAddr> {
    let ip = Ipv4HeaderSlice::from_slice(packet).ok()?;
    let tcp = TcpHeaderSlice::from_slice(&packet[ip.slice().len()..]).ok()?;
    Some((ip.destination_addr(), tcp.destination_port()).into())
}
