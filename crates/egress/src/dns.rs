//! The DNS stub. It asks no resolver, so a look-up carries nothing out of the run.
//!
//! A name that is not allowed gets an address too. The refusal then comes with the connection, where
//! the port is known and the protocol can say why, and `allow` has no cached failure to wait out.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anteroom_policy::network::{Host, HostName};
use hickory_proto::op::{Message, MessageType, Metadata, OpCode, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;

use crate::capture::{Capture, out_of_descriptors};
use crate::lock;
use crate::names::NAME_SERVER;

pub(crate) const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(NAME_SERVER), 53);
const TTL_SECONDS: u32 = 3600;
/// Far above one question with every option.
const MAX_QUERY: usize = 1500;
const MAX_STREAMS: usize = 64;
const STREAM_LIFE: Duration = Duration::from_secs(30);

pub(crate) fn serve(capture: &Arc<Capture>) -> io::Result<()> {
    tokio::spawn(serve_datagrams(
        capture.clone(),
        capture.namespaces.gateway_udp(ADDRESS)?,
    ));
    tokio::spawn(serve_streams(
        capture.clone(),
        capture.namespaces.listen_in_gateway(ADDRESS)?,
    ));
    Ok(())
}

async fn serve_datagrams(capture: Arc<Capture>, socket: UdpSocket) {
    let mut query = [0; MAX_QUERY];
    loop {
        let Ok((length, client)) = socket.recv_from(&mut query).await else {
            continue;
        };
        if let Some(reply) = answer(&query[..length], |name| capture.address_of(name)) {
            // A client asks again for a reply that was lost.
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

async fn serve_streams(capture: Arc<Capture>, listener: TcpListener) {
    let slots = Arc::new(Semaphore::new(MAX_STREAMS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            out_of_descriptors().await;
            continue;
        };
        let capture = capture.clone();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(STREAM_LIFE, serve_stream(&capture, stream)).await;
            drop(slot);
        });
    }
}

async fn serve_stream(capture: &Capture, mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = [0; MAX_QUERY];
    loop {
        let query = buffer
            .get_mut(..stream.read_u16().await?.into())
            .ok_or(io::ErrorKind::InvalidData)?;
        stream.read_exact(query).await?;
        let reply =
            answer(query, |name| capture.address_of(name)).ok_or(io::ErrorKind::InvalidData)?;
        let length = u16::try_from(reply.len()).map_err(io::Error::other)?;
        stream
            .write_all(&[&length.to_be_bytes()[..], &reply].concat())
            .await?;
    }
}

impl Capture {
    fn address_of(&self, name: &HostName) -> Option<Ipv4Addr> {
        let host = Host::Name(name.clone());
        if host.is_loopback() {
            return Some(Ipv4Addr::LOCALHOST);
        }
        let named = || {
            self.gateway
                .dialer
                .policy()
                .allow_hosts
                .iter()
                .any(|rule| rule.pattern.exact() == Some(&host))
        };
        lock(&self.names).address_of(name, named)
    }
}

/// Returns the reply to a query, or `None` if the bytes are not one.
pub(crate) fn answer(
    query: &[u8],
    address_of: impl FnOnce(&HostName) -> Option<Ipv4Addr>,
) -> Option<Vec<u8>> {
    let query = Message::from_vec(query)
        .ok()
        .filter(|it| it.metadata.message_type == MessageType::Query)?;
    let mut reply = Message::response(query.metadata.id, query.metadata.op_code);
    reply.metadata = Metadata::response_from_request(&query.metadata);
    reply.metadata.authoritative = true;
    reply.metadata.recursion_available = true;
    reply.metadata.response_code = match (query.metadata.op_code, query.queries.as_slice()) {
        (OpCode::Query, [question]) => {
            reply.add_query(question.clone());
            match (
                question.name.to_ascii().parse::<HostName>(),
                question.query_type,
            ) {
                (Err(_), _) | (_, RecordType::PTR) => ResponseCode::NXDomain,
                (Ok(name), RecordType::A) => {
                    address_of(&name).map_or(ResponseCode::Refused, |address| {
                        let data = RData::A(address.into());
                        reply.add_answer(Record::from_rdata(
                            question.name.clone(),
                            TTL_SECONDS,
                            data,
                        ));
                        ResponseCode::NoError
                    })
                }
                // The name exists, and has no record of this type.
                (Ok(_), _) => ResponseCode::NoError,
            }
        }
        _ => ResponseCode::NotImp,
    };
    reply.to_vec().ok()
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::Query;
    use hickory_proto::rr::Name;

    use super::*;

    fn ask(name: &str, kind: RecordType) -> Message {
        let mut query = Message::query();
        query.add_query(Query::query(Name::from_ascii(name).unwrap(), kind));
        let known = |name: &HostName| (name.as_str() == "a_b.example").then_some(NAME_SERVER);
        Message::from_vec(&answer(&query.to_vec().unwrap(), known).unwrap()).unwrap()
    }

    #[test]
    fn a_name_in_any_case_has_one_ipv4_address_and_no_other_record() {
        assert_eq!(
            ask("A_b.Example.", RecordType::A).answers[0].data,
            RData::A(NAME_SERVER.into())
        );
        for kind in [RecordType::AAAA, RecordType::TXT, RecordType::HTTPS] {
            let reply = ask("a_b.example.", kind);
            assert_eq!(
                (reply.metadata.response_code, reply.answers.len()),
                (ResponseCode::NoError, 0)
            );
        }
    }

    #[test]
    fn what_is_no_host_name_does_not_exist_and_junk_gets_no_reply() {
        assert_eq!(
            ask("*.example.", RecordType::A).metadata.response_code,
            ResponseCode::NXDomain
        );
        assert_eq!(answer(b"junk", |_| None), None);
    }
}
