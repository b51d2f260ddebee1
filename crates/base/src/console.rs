//! Which loopback ports are a console's, so that a run's way out can refuse them.
//!
//! A console binds an abstract Unix socket that is named after its port. That name has the scope of
//! the port itself, the network namespace, whatever state folder a run uses, and it ends with the
//! process. Other systems have neither such names nor a sandbox to keep out.

use std::io;
use std::net::SocketAddr;
use std::os::unix::net::UnixDatagram;

/// While it lives, no run can reach the port.
#[derive(Debug)]
pub struct Reservation {
    _name: Option<UnixDatagram>,
}

/// Closes `port` to every run. Call it before listening, so that no connection can come first.
pub fn reserve(port: u16) -> io::Result<Reservation> {
    Ok(Reservation {
        _name: name(port)
            .as_ref()
            .map(UnixDatagram::bind_addr)
            .transpose()?,
    })
}

/// Returns true if `address` is a console's, or if the kernel will not say. Ask once connected, and
/// before sending.
pub fn is_console(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
        && name(address.port()).is_some_and(|name| {
            let found = UnixDatagram::unbound().and_then(|socket| socket.connect_addr(&name));
            !found.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        })
}

#[cfg(target_os = "linux")]
fn name(port: u16) -> Option<std::os::unix::net::SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    std::os::unix::net::SocketAddr::from_abstract_name(format!("anteroom-console-{port}")).ok()
}

#[cfg(not(target_os = "linux"))]
fn name(_port: u16) -> Option<std::os::unix::net::SocketAddr> {
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_loopback_port_is_a_consoles_for_as_long_as_it_is_reserved() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let at = |ip: &str| is_console((ip.parse::<std::net::IpAddr>().unwrap(), port).into());
        assert!(!at("127.0.0.1"));

        let reservation = reserve(port).unwrap();
        assert!(at("127.0.0.1") && at("::ffff:127.0.0.1") && at("::1"));
        assert!(!at("192.0.2.1"));

        drop(reservation);
        assert!(!at("127.0.0.1"));
    }
}
