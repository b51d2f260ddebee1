//! The part of a proxy's URL that may be shown.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anteroom_policy::network::{Host, ProxyScheme, ProxyUrl};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use url::Url;

/// A scheme, a host and a port. It has no room for user info, so no report can hold any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Endpoint {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// Reads `[scheme://][user info@]host[:port][/path]`.
    ///
    /// `None` wherever a piece of a password could pass for the host or the port, or clients could
    /// disagree on which host is meant.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = text.trim();
        let (scheme, rest) = match text.split_once_str("://") {
            Some((name, rest)) => (Scheme::named(name)?, rest),
            None => (Scheme::Http, text),
        };
        let (user_info, address) = rest.rsplit_once_str("@").unwrap_or((b"", rest));
        // Some clients end the authority at the first of these, and others at the last `@`.
        if user_info.find_byteset(br"/?#\").is_some() {
            return None;
        }
        // Under a scheme that it does not know, `Url` keeps a port of 80.
        let url = Url::parse(&format!("proxy://{}", address.to_str().ok()?)).ok()?;
        let tail = &url[url::Position::AfterPort..];
        let host = url.host_str()?;
        // `user:p@ss` with its host forgotten has the shape of a one-label name with no port.
        let cut_short = !user_info.is_empty() && url.port().is_none() && !host.contains(['.', ':']);
        if cut_short || tail.contains(':') || tail.contains("%40") {
            return None;
        }
        Some(Self {
            scheme,
            host: host.parse().ok()?,
            port: url.port().unwrap_or(scheme.default_port()),
        })
    }

    /// Returns where a connection to this endpoint arrives, if that is this machine's loopback.
    pub(crate) fn loopback_addresses(&self) -> Option<Vec<IpAddr>> {
        let both = || vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        match self.host {
            Host::Address(address) if address.is_loopback() => Some(vec![address]),
            Host::Address(address) => address.is_unspecified().then(both),
            Host::Name(_) => self.host.is_loopback().then(both),
        }
    }
}

impl From<&ProxyUrl> for Endpoint {
    fn from(proxy: &ProxyUrl) -> Self {
        let scheme = match proxy.scheme {
            ProxyScheme::Http => Scheme::Http,
            ProxyScheme::Https => Scheme::Https,
        };
        Self {
            scheme,
            host: proxy.endpoint.host.clone(),
            port: proxy.endpoint.port,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!(
            "{}://{}:{}",
            self.scheme.name(),
            self.host,
            self.port
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Http,
    Https,
    Socks,
    Socks4,
    Socks4a,
    Socks5,
    Socks5h,
}

impl Scheme {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Socks => "socks",
            Self::Socks4 => "socks4",
            Self::Socks4a => "socks4a",
            Self::Socks5 => "socks5",
            Self::Socks5h => "socks5h",
        }
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        [
            Self::Http,
            Self::Https,
            Self::Socks,
            Self::Socks4,
            Self::Socks4a,
            Self::Socks5,
            Self::Socks5h,
        ]
        .into_iter()
        .find(|scheme| name.eq_ignore_ascii_case(scheme.name().as_bytes()))
    }

    pub(crate) fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
            _ => 1080,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: impl AsRef<[u8]>) -> Option<String> {
        Endpoint::parse(text.as_ref()).map(|endpoint| endpoint.to_string())
    }

    #[test]
    fn reads_urls_as_people_write_them() {
        for (text, endpoint) in [
            ("http://proxy.example:3128/", "http://proxy.example:3128"),
            ("proxy.example:3128", "http://proxy.example:3128"),
            (" HTTPS://Proxy.Example\r\n", "https://proxy.example:443"),
            ("https://proxy.example:80", "https://proxy.example:80"),
            ("socks5h://[0:0::1]", "socks5h://[::1]:1080"),
            ("[::1]:8080", "http://[::1]:8080"),
            ("me:p@s:s@proxy:3128", "http://proxy:3128"),
            (
                "http://proxy.example:1/?key=value",
                "http://proxy.example:1",
            ),
        ] {
            assert_eq!(shown(text).as_deref(), Some(endpoint), "{text}");
        }
        assert_eq!(
            shown(b"http://me:\xff@proxy:1").as_deref(),
            Some("http://proxy:1")
        );
    }

    #[test]
    fn shows_nothing_of_a_url_whose_host_is_in_doubt() {
        for text in [
            "http://me:12/34@proxy.example:3128",
            "http://other.example#@approved.example:3128",
            "http://me:word",
            "http://me:p@word",
            "http://me:p@1234",
            "http://me:12/34%40proxy.example",
            "proxy.example:3128:me:word",
            "word://proxy.example",
            "::1:3128",
        ] {
            assert_eq!(shown(text), None, "{text}");
        }
    }
}
