//! What a client's first bytes say about its protocol, and about the host that it asks for.

use anteroom_policy::network::Host;
use rustls::server::Acceptor;

use crate::http::Version;

/// The longest TLS hello or HTTP request line.
const MAX_OPENING: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Opening {
    Tls(Hello),
    Http(Version),
    Ssh,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hello {
    /// A client that was given an address sends no name.
    pub name: Option<Host>,
}

/// It begins as TLS or HTTP does, but its name cannot be read, and so cannot be checked.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Unreadable;

impl Opening {
    /// Recognises the protocol from its first bytes. Returns `None` while more bytes could change
    /// the answer.
    pub fn of(bytes: &[u8]) -> Result<Option<Self>, Unreadable> {
        let opening = match bytes {
            [] | [0x14..=0x17] => None,
            // Any kind of TLS record, since a server may skip one and read the hello behind it.
            [0x14..=0x17, 3, ..] => Hello::of(bytes)?.map(Self::Tls),
            _ => Self::of_text(bytes.trim_ascii_start()),
        };
        if opening.is_none() && bytes.len() > MAX_OPENING {
            Err(Unreadable)
        } else {
            Ok(opening)
        }
    }

    /// Recognises a protocol that opens with text. Whatever a lenient server might take for HTTP
    /// counts as HTTP, and so meets a strict parser.
    fn of_text(text: &[u8]) -> Option<Self> {
        let line = text.split(|&byte| byte == b'\n').next()?;
        let word = line.split(u8::is_ascii_whitespace).next()?;
        if word.starts_with(b"SSH-") {
            return Some(Self::Ssh);
        }
        let complete = line.len() < text.len();
        let could_be_method = word
            .iter()
            .all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte));
        match line
            .trim_ascii_end()
            .rsplit(u8::is_ascii_whitespace)
            .next()?
            .to_ascii_uppercase()
        {
            _ if !could_be_method => Some(Self::Other),
            _ if !complete => None,
            last if word == b"PRI" && last == b"HTTP/2.0" => Some(Self::Http(Version::Two)),
            last if last.starts_with(b"HTTP/") => Some(Self::Http(Version::One)),
            _ => Some(Self::Other),
        }
    }
}

impl Hello {
    fn of(mut bytes: &[u8]) -> Result<Option<Self>, Unreadable> {
        let mut acceptor = Acceptor::default();
        while !bytes.is_empty() {
            acceptor.read_tls(&mut bytes).map_err(|_| Unreadable)?;
            if let Some(accepted) = acceptor.accept().map_err(|_| Unreadable)? {
                let hello = accepted.client_hello();
                let name = hello
                    .server_name()
                    .map(str::parse)
                    .transpose()
                    .map_err(|_| Unreadable)?;
                return Ok(Some(Self { name }));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::ClientConnection;

    use super::*;

    #[test]
    fn a_hello_gives_its_name_only_once_it_is_whole() {
        let mut config = anteroom_broker::Authorities::new(None)
            .unwrap()
            .connector()
            .config()
            .as_ref()
            .clone();
        config.max_fragment_size = Some(64);
        let mut client =
            ClientConnection::new(Arc::new(config), "A.example".try_into().unwrap()).unwrap();
        let mut hello = Vec::new();
        client.write_tls(&mut hello).unwrap();

        assert!((0..hello.len()).all(|length| Opening::of(&hello[..length]) == Ok(None)));
        let expected = Hello {
            name: "a.example".parse().ok(),
        };
        assert_eq!(Opening::of(&hello), Ok(Some(Opening::Tls(expected))));
        assert_eq!(
            Opening::of(&[&[0x15, 3, 1, 0, 2, 1, 90], &hello[..]].concat()),
            Err(Unreadable)
        );
    }

    #[test]
    fn a_first_line_tells_http_from_other_protocols() {
        for (bytes, opening) in [
            (
                &b"GET / HTTP/1.1\r\n"[..],
                Some(Opening::Http(Version::One)),
            ),
            (
                b"\r\nget  /a b\thttp/1.1 \n",
                Some(Opening::Http(Version::One)),
            ),
            (b"PRI * HTTP/2.0\r\n", Some(Opening::Http(Version::Two))),
            (b"SSH-2.0-x", Some(Opening::Ssh)),
            (b"GET key\r\n", Some(Opening::Other)),
            (b"\0\0\0\x08", Some(Opening::Other)),
            (b"GET / HT", None),
        ] {
            assert_eq!(Opening::of(bytes), Ok(opening), "{}", bytes.escape_ascii());
        }
    }
}
