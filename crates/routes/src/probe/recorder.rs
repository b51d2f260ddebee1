//! The answer to one connection, at the origin or at a recording proxy. Nothing is ever forwarded.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anteroom_policy::network::Host;

use crate::Endpoint;

const MAX_HEAD_BYTES: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
const GRANTED: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 3\r\nConnection: close\r\n\r\n{}\n";
const REFUSED: &[u8] = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// Reads one request and answers it. Returns the host that it asks a proxy for: `None` for a
/// request to an origin, and for SOCKS or TLS, which are not spoken here.
pub(super) fn answer(mut client: TcpStream) -> Option<Host> {
    // On macOS an accepted socket takes after its listener.
    client.set_nonblocking(false).ok()?;
    client.set_read_timeout(Some(PATIENCE)).ok()?;
    let (mut head, mut chunk) = (Vec::new(), [0; 4096]);
    while head.len() < MAX_HEAD_BYTES {
        let count = client.read(&mut chunk).ok().filter(|count| *count > 0)?;
        head.extend_from_slice(&chunk[..count]);
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head).ok()?.is_complete() {
            // A client may hang up without waiting for this.
            let _ = client.write_all(if request.method == Some("CONNECT") {
                REFUSED
            } else {
                GRANTED
            });
            let authority = request
                .path?
                .splitn(4, '/')
                .take(3)
                .collect::<Vec<_>>()
                .join("/");
            return Endpoint::parse(authority.as_bytes()).map(|target| target.host);
        }
    }
    None
}
