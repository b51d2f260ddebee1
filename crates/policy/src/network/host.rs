//! Hosts, and the `H[:P]` rules that name them.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use anteroom_base::Escaped;

use super::AddressKind;

/// The ports that a rule without one stands for.
pub const WEB_PORTS: [u16; 2] = [80, 443];

/// A port that a person typed.
pub type Port = NonZeroU16;

/// A DNS name in its one spelling: lower-case ASCII with no final dot, so safe in any header or log.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostName(String);

/// A name or a literal address. An IPv6 address is displayed in brackets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    Name(HostName),
    Address(IpAddr),
}

/// Where one connection goes, written `H:P`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HostPattern {
    Exact(Host),
    /// `*.suffix`: every name below the suffix at any depth, and not the suffix itself.
    Below(HostName),
}

/// `H[:P]` or `*.suffix[:P]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostRule {
    pub pattern: HostPattern,
    /// `None` stands for [`WEB_PORTS`].
    pub port: Option<u16>,
}

/// No variant repeats the input, which may be a URL with a password in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadHost {
    #[error("expected a host name or address, such as example.com, 10.1.2.3 or [2001:db8::1]")]
    Malformed,
    #[error(
        "expected a host, not a URL; leave out the scheme, user and path, as in example.com:8443"
    )]
    Url,
    #[error(
        "a wildcard is a whole first label, as in *.example.com; `--network open` allows any host"
    )]
    Wildcard,
    #[error("expected one exact host here, not a wildcard")]
    NotExact,
    #[error("expected a port from 1 to 65535 after the host, as in example.com:8443")]
    Port,
    #[error("link-local, multicast and cloud metadata addresses can never be allowed")]
    Forbidden,
}

/// A fault in one of several arguments. It shows the argument, unless that could be a URL.
#[derive(Debug, thiserror::Error)]
#[error("bad host{shown}: {fault}")]
pub struct BadArgument {
    shown: String,
    fault: BadHost,
}

impl HostName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn is_below(&self, suffix: &Self) -> bool {
        self.0
            .strip_suffix(&suffix.0)
            .is_some_and(|rest| rest.ends_with('.'))
    }
}

impl Host {
    /// Returns true if clients take this host for their own loopback without asking DNS (RFC 6761).
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name.0.rsplit('.').next() == Some("localhost"),
            Self::Address(address) => address.is_loopback(),
        }
    }

    /// Returns the spelling for a resolver or a certificate, in which an IPv6 address has no brackets.
    pub fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.0.clone(),
            Self::Address(address) => address.to_string(),
        }
    }
}

impl Endpoint {
    /// Returns a URL's endpoint, or `None` if it has no valid host, or neither a port nor a scheme that
    /// implies one.
    pub fn of_url(url: &url::Url) -> Option<Self> {
        Some(Self {
            host: url.host_str()?.parse().ok()?,
            port: url.port_or_known_default()?,
        })
    }

    /// Returns the shortest rule that covers this endpoint.
    pub fn rule(&self) -> HostRule {
        let port = Some(self.port).filter(|port| !WEB_PORTS.contains(port));
        HostRule {
            pattern: HostPattern::Exact(self.host.clone()),
            port,
        }
    }
}

impl HostPattern {
    pub fn matches(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Exact(exact), _) => exact == host,
            (Self::Below(suffix), Host::Name(name)) => name.is_below(suffix),
            (Self::Below(_), Host::Address(_)) => false,
        }
    }

    pub fn exact(&self) -> Option<&Host> {
        match self {
            Self::Exact(host) => Some(host),
            Self::Below(_) => None,
        }
    }
}

impl HostRule {
    /// Parses rules from a command line, whose own parser would repeat a pasted URL along with its
    /// password.
    pub fn from_arguments(typed: &[String]) -> Result<Vec<Self>, BadArgument> {
        let bad = |text: &str, fault| match fault {
            BadHost::Url => BadArgument {
                shown: String::new(),
                fault,
            },
            _ => BadArgument {
                shown: format!(" `{}`", Escaped::new(text)),
                fault,
            },
        };
        typed
            .iter()
            .map(|text| text.parse().map_err(|fault| bad(text, fault)))
            .collect()
    }

    pub fn ports(&self) -> &[u16] {
        if self.port.is_some() {
            self.port.as_slice()
        } else {
            &WEB_PORTS
        }
    }

    pub fn covers(&self, endpoint: &Endpoint) -> bool {
        self.pattern.matches(&endpoint.host) && self.ports().contains(&endpoint.port)
    }
}

impl From<Endpoint> for HostRule {
    fn from(endpoint: Endpoint) -> Self {
        Self {
            pattern: HostPattern::Exact(endpoint.host),
            port: Some(endpoint.port),
        }
    }
}

impl FromStr for Host {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let text = text.trim();
        if text.contains(['/', '@']) {
            return Err(BadHost::Url);
        }
        if text.contains('*') {
            return Err(BadHost::NotExact);
        }
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }
        // The URL parser reads `0x7f.1` as the address that a resolver would make of it.
        match url::Host::parse(text.strip_suffix('.').unwrap_or(text))
            .map_err(|_| BadHost::Malformed)?
        {
            url::Host::Ipv4(address) => Ok(Self::Address(address.into())),
            url::Host::Ipv6(address) => Ok(Self::Address(address.to_canonical())),
            url::Host::Domain(name) if name.len() <= 253 && name.split('.').all(is_label) => {
                Ok(Self::Name(HostName(name)))
            }
            url::Host::Domain(_) => Err(BadHost::Malformed),
        }
    }
}

fn is_label(label: &str) -> bool {
    (1..=63).contains(&label.len())
        && !label.starts_with('-')
        && label
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl FromStr for HostName {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        match text.parse()? {
            Host::Name(name) => Ok(name),
            Host::Address(_) => Err(BadHost::Malformed),
        }
    }
}

impl FromStr for HostPattern {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let pattern = match text.trim().strip_prefix("*.") {
            Some(suffix) => suffix.parse().map(Self::Below),
            None => text.parse().map(Self::Exact),
        };
        pattern.map_err(|error| {
            if error == BadHost::NotExact {
                BadHost::Wildcard
            } else {
                error
            }
        })
    }
}

impl FromStr for HostRule {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let (host, port) = split_port(text)?;
        match host.parse()? {
            HostPattern::Exact(Host::Address(ip))
                if AddressKind::of(ip) == AddressKind::Forbidden =>
            {
                Err(BadHost::Forbidden)
            }
            pattern => Ok(Self { pattern, port }),
        }
    }
}

impl FromStr for Endpoint {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let (host, port) = split_port(text)?;
        Ok(Self {
            host: host.parse()?,
            port: port.ok_or(BadHost::Port)?,
        })
    }
}

fn split_port(text: &str) -> Result<(&str, Option<u16>), BadHost> {
    if text.contains(['/', '@']) {
        return Err(BadHost::Url);
    }
    match text.trim().rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => Ok((
            host,
            Some(port.parse::<Port>().map_err(|_| BadHost::Port)?.get()),
        )),
        _ => Ok((text, None)),
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(host) => host.fmt(f),
            Self::Below(suffix) => write!(f, "*.{suffix}"),
        }
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.pattern)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

serde_as_text!(HostName);
serde_as_text!(Host);
serde_as_text!(Endpoint);
serde_as_text!(HostPattern);
serde_as_text!(HostRule);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_rule_reads_as_one() {
        for (typed, canonical) in [
            (" Example.COM. ", "example.com"),
            ("bücher.example:8443\r", "xn--bcher-kva.example:8443"),
            ("*.Example.com:22", "*.example.com:22"),
            ("0x7f.1:80", "127.0.0.1:80"),
            ("::1", "[::1]"),
            ("[::1]", "[::1]"),
            ("[::ffff:10.0.0.1]:5432", "10.0.0.1:5432"),
        ] {
            assert_eq!(typed.parse::<HostRule>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn a_bad_rule_names_its_fault() {
        for (typed, fault) in [
            ("", BadHost::Malformed),
            ("a..b", BadHost::Malformed),
            ("a b", BadHost::Malformed),
            ("$(id).example", BadHost::Malformed),
            ("--network.example", BadHost::Malformed),
            ("https://example.com", BadHost::Url),
            ("*", BadHost::Wildcard),
            ("a*.example.com", BadHost::Wildcard),
            ("example.com:0", BadHost::Port),
            ("example.com:65536", BadHost::Port),
            ("169.254.1.1", BadHost::Forbidden),
        ] {
            assert_eq!(typed.parse::<HostRule>(), Err(fault), "{typed}");
        }
    }

    #[test]
    fn a_wildcard_covers_whole_labels_below_its_suffix_on_the_web_ports() {
        let rule: HostRule = "*.example.com".parse().unwrap();
        let covers = |endpoint: &str| rule.covers(&endpoint.parse().unwrap());
        assert!(covers("a.example.com:443") && covers("a.b.example.com:80"));
        assert!(
            !covers("example.com:443")
                && !covers("badexample.com:443")
                && !covers("a.example.com:22")
        );
    }
}
