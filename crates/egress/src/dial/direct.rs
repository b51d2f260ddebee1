//! Resolving a host once, and connecting to an address that was checked.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anteroom_policy::network::{AddressKind, Denial, Endpoint, Host, Permit};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;

use super::DialError;
use crate::capture::LOOPBACKS;

/// How long one address is tried alone before the next joins it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) async fn connect(permit: &Permit) -> Result<TcpStream, DialError> {
    let addresses = admitted(permit, resolve(permit.endpoint()).await?)?;
    let stream = first_to_answer(addresses).await?;
    super::refuse_console(stream.peer_addr()?)?;
    // This machine's own public address leads to its own servers, just as loopback does.
    if stream.local_addr()?.ip() == stream.peer_addr()?.ip() {
        permit.admit_kind(AddressKind::Private)?;
    }
    Ok(stream)
}

pub(super) async fn resolve(Endpoint { host, port }: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    Ok(match host {
        Host::Address(address) => vec![(*address, *port).into()],
        Host::Name(_) if host.is_loopback() => {
            LOOPBACKS.map(|address| (address, *port).into()).into()
        }
        Host::Name(name) => lookup_host((name.as_str(), *port)).await?.collect(),
    })
}

/// Returns the addresses that may be tried, or why none may.
fn admitted(permit: &Permit, mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Denial> {
    let mut denial = None;
    addresses.retain(|address| {
        permit
            .admit(address.ip())
            .map_err(|why| denial = Some(why))
            .is_ok()
    });
    match denial {
        Some(denial) if addresses.is_empty() => Err(denial),
        _ => Ok(addresses),
    }
}

pub(super) async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("the name has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        match tokio::time::timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return tuned(stream),
                Err(cause) => failure = cause,
            },
            Ok(None) => return Err(failure),
            Err(_still_trying) => {}
        }
    }
}

/// Turns on `TCP_NODELAY` and keep-alive. A client's own keep-alive probes end at the gateway, so
/// the server is probed from here.
fn tuned(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(60))
        .with_interval(Duration::from_secs(15));
    SockRef::from(&stream).set_tcp_keepalive(&probes)?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use anteroom_policy::network::NetworkPolicy;

    use super::*;

    #[test]
    fn only_the_admitted_addresses_of_a_mixed_answer_are_tried() {
        let policy = NetworkPolicy {
            allow_hosts: vec!["*.example".parse().unwrap()],
            ..Default::default()
        };
        let permit = policy.permit(&"a.example:443".parse().unwrap()).unwrap();
        let [private, public] =
            ["10.0.0.1:443", "1.2.3.4:443"].map(|address| address.parse().unwrap());
        assert_eq!(admitted(&permit, vec![private, public]), Ok(vec![public]));
        assert_eq!(
            admitted(&permit, vec![private]),
            Err(Denial::PrivateAddress)
        );
    }
}
